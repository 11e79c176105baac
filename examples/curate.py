"""Filter two crawls, remove duplicates, and split what is left. No record is copied."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

import snapshot


def crawl(seed: int) -> Iterator[dict[str, Any]]:
    """Made-up pages, many of which turn up twice."""
    random = np.random.default_rng(seed)
    for page in random.integers(3000, size=2000):
        text = f"This is page {page}."
        yield {
            "site": f"site{page % 200}.example",
            "text": text,
            "html": f"<p>{text}</p>",
            "quality": random.random(),
        }


def main(folder: Path) -> None:
    snapshot.write(folder / "may", crawl(5))
    snapshot.write(folder / "june", crawl(6))

    with snapshot.open(folder / "may") as may, snapshot.open(folder / "june") as june:
        pages = snapshot.concat([may, june]).drop("html")
        good = pages.filter(pc.field("quality") > 0.3)
        _, firsts = np.unique(good.select("text")[:]["text"], return_index=True)
        unique = good.subset(np.sort(firsts))
        # With by=, no site has pages on both sides.
        shares = unique.split({"train": 0.9, "test": 0.1}, by="site")

        print(f"{len(pages)} pages, {len(good)} good, {len(unique)} unique")
        for name, share in shares.items():
            print(f"{name}: {len(share)} pages, starting with {share[0]['text']!r}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
