"""Query a snapshot with SQL, and write the answer as another snapshot. Needs duckdb."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

import snapshot


def documents(count: int) -> Iterator[dict[str, Any]]:
    """Made-up tokenized documents."""
    random = np.random.default_rng(0)
    for _ in range(count):
        yield {
            "language": str(random.choice(["en", "fr", "ja"])),
            "tokens": random.integers(50_000, size=random.integers(5, 200), dtype=np.int32),
            "embedding": random.standard_normal(16, np.float32),
        }


def main(folder: Path) -> None:
    snapshot.write(folder / "corpus", documents(2000))

    with snapshot.open(folder / "corpus") as corpus:
        # duckdb reads only the columns and the records that each query needs.
        duckdb.register("corpus", corpus.to_dataset())
        duckdb.sql("""
            select language, count(*) as documents, round(avg(len(tokens)), 1) as mean_tokens
            from corpus group by language order by language
        """).show()

        long_french = duckdb.sql("from corpus where language = 'fr' and len(tokens) > 100")
        snapshot.write(folder / "long_french", long_french)

    with snapshot.open(folder / "long_french") as subset:
        print(f"Kept {len(subset)} documents; their embeddings stack to", end=" ")
        print(subset[:]["embedding"].shape)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
