"""Preprocess once, and again only when an input file or the key changes."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import snapshot


def main(folder: Path) -> None:
    corpus = folder / "corpus.txt"

    def tokenize() -> Iterator[dict[str, object]]:
        print("  tokenizing")
        for line in corpus.read_text().splitlines():
            yield {"text": line, "tokens": np.frombuffer(line.encode(), np.uint8)}

    def load() -> None:
        with snapshot.cache(folder / "cache", tokenize, key="bytes-v1", inputs=[corpus]) as snap:
            print(f"  {len(snap)} records, fingerprint {snap.metadata.graph_hash}")

    corpus.write_text("one line\nand another\n")
    print("The first call produces the records:")
    load()
    print("The second only opens them:")
    load()
    corpus.write_text("one line\nand another\nand a third\n")
    print("An edited input is noticed:")
    load()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
