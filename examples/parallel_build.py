"""Preprocess files on every core, fail on a bad one, and resume once it is mended."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import snapshot


def tokenize(file: Path) -> Iterator[dict[str, object]]:
    print(f"  tokenizing {file.name}", flush=True)
    for line in file.read_text(encoding="utf-8").splitlines():
        yield {"text": line, "tokens": np.frombuffer(line.encode(), np.uint8)}


def main(folder: Path) -> None:
    files = [folder / f"book-{number}.txt" for number in range(4)]
    for file in files:
        file.write_text("".join(f"line {n} of {file.name}\n" for n in range(1000)))
    files[-1].write_bytes(b"\xff is not UTF-8")
    dispatcher = snapshot.DispatcherConfig(work_dir=folder / "work", fault_tolerant_mode=True)

    def build() -> None:
        snapshot.build(folder / "train", tokenize, files, retries=0, dispatcher=dispatcher)

    print("The first build fails:", flush=True)
    try:
        build()
    except snapshot.SnapshotError as error:
        print(f"  {str(error).splitlines()[0]} {error.__cause__}")

    files[-1].write_text("now it is\n")
    print("The second does only what had not finished:", flush=True)
    build()
    with snapshot.open(folder / "train") as snap:
        print(snap)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
