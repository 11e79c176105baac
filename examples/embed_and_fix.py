"""Add embeddings to a text data set, fix its labels, make a mistake, and go back."""

import tempfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc

import snapshot

WORDS = [
    ["rain", "wind", "cloud", "storm", "frost", "sunshine"],
    ["goal", "match", "coach", "league", "referee", "penalty"],
]
DIMENSIONS = 64


def write_texts(path: Path) -> None:
    """Made-up sentences on two topics. One label in twenty is wrong."""
    random = np.random.default_rng(0)
    topics = random.integers(2, size=2000)
    texts = [" ".join(random.choice(WORDS[topic], 8)) for topic in topics]
    snapshot.write(path, {"text": texts, "label": topics ^ (random.random(2000) < 0.05)})


def embed(columns: dict[str, Any]) -> dict[str, Any]:
    """Counts hashed words. A real model would be called in the same way."""
    vectors = np.zeros((len(columns["text"]), DIMENSIONS), np.float32)
    for vector, text in zip(vectors, columns["text"], strict=True):
        for word in text.split():
            vector[zlib.crc32(word.encode()) % DIMENSIONS] += 1
    return {"embedding": vectors / np.linalg.norm(vectors, axis=1, keepdims=True)}


def main(path: Path) -> None:
    write_texts(path)
    # With resume=True, a run that is killed goes on from its last checkpoint.
    with snapshot.edit(path, message="embed the texts", resume=True) as edit:
        edit.add_fields(embed, reads=["text"])

    with snapshot.edit(path, message="trust the nearest topic") as edit:
        columns = edit.snapshot.select("embedding", "label")[:]
        vectors, labels = columns["embedding"], columns["label"]
        centres = np.stack([vectors[labels == topic].mean(axis=0) for topic in (0, 1)])
        nearest = (vectors @ centres.T).argmax(axis=1)
        wrong = np.flatnonzero(nearest != labels)
        edit.update(wrong, {"label": nearest[wrong]})
    print(f"Fixed {len(wrong)} labels")
    snapshot.tag(path, "clean")

    with snapshot.edit(path, message="a mistake") as edit:
        edit.delete(pc.field("label") == 1)
    with snapshot.edit(path, message="undo it") as edit:
        edit.restore("clean")

    for revision in snapshot.history(path):
        print(revision.number, revision.operation, revision.num_records, revision.message, sep="\t")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary) / "texts")
