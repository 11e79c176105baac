"""JPEGs to shuffled batches, three ways. Worker processes import this, so it stays light.

The peers make the same calls to Pillow as `decode_images`, so all give the same pixels.
"""

import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from PIL import Image, ImageOps

import snapshot

SIZE = (224, 224)
BATCH_SIZE = 64
_SHUFFLE_BUFFER = 1_000

# Given the data's place, a worker's number and how many there are: its images and labels.
Loader = Callable[[Path, int, int], Iterator[tuple[Any, Any]]]


def from_snapshot(path: Path, worker: int, workers: int) -> Iterator[tuple[Any, Any]]:
    with snapshot.open(path, threads=1 if workers > 1 else None) as snap:
        view = snap.decode_images("jpeg", size=SIZE)
        for batch in view.batches(BATCH_SIZE, shuffle=True, rank=worker, world_size=workers):
            yield batch["jpeg"], batch["label"]


def from_webdataset(path: Path, worker: int, workers: int) -> Iterator[tuple[Any, Any]]:
    import webdataset

    shards = [str(shard) for shard in sorted(path.iterdir())[worker::workers]]
    samples = webdataset.WebDataset(shards, shardshuffle=False).shuffle(_SHUFFLE_BUFFER)
    yield from samples.to_tuple("jpg", "cls").map_tuple(_decode, int).batched(BATCH_SIZE)


def from_files(path: Path, worker: int, workers: int) -> Iterator[tuple[Any, Any]]:
    files = sorted(path.glob("*/*.jpg"))
    order = np.random.default_rng(0).permutation(len(files))[worker::workers]
    for start in range(0, len(order), BATCH_SIZE):
        batch = [files[number] for number in order[start : start + BATCH_SIZE]]
        images = [_decode(file.read_bytes()) for file in batch]
        yield np.stack(images), np.array([int(file.parent.name) for file in batch])


def count(loader: Loader, path: Path, workers: int, worker: int) -> int:
    return sum(len(labels) for _, labels in loader(path, worker, workers))


def digests(loader: Loader, path: Path, workers: int, worker: int) -> list[tuple[int, int]]:
    """Each image's hash, with its label."""
    batches = loader(path, worker, workers)
    pairs = (pair for batch in batches for pair in zip(*batch, strict=True))
    return [(xxhash.xxh3_64_intdigest(image), int(label)) for image, label in pairs]


def _decode(data: bytes) -> Any:
    image = Image.open(io.BytesIO(data))
    image.draft(None, SIZE)
    ImageOps.exif_transpose(image, in_place=True)
    rgb = image if image.mode == "RGB" else image.convert("RGB")
    return np.asarray(ImageOps.fit(rgb, SIZE, Image.Resampling.BILINEAR))
