"""From JPEGs to batches for training."""

import io
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

import snapshot
from bench import disk, image_loaders, names, tables
from bench.data import Scratch
from bench.goals import Goal
from bench.image_loaders import BATCH_SIZE, Loader
from bench.limits import CORES
from bench.lines.line import Question, StandaloneLine
from bench.results import Measurement, Metric
from bench.timing import Rounds, clock, race

_WEBDATASET, _FILES, _ON_THREADS = "WebDataset", "plain files", "snapshot, in one process"
_BATCHES_PER_CORE = 3
_WIDTH, _HEIGHT = 500, 375  # the most common size in ImageNet
_LABELS = 10
_ROUNDS = 7


def jpeg_batches(scale: float, scratch: Scratch, rounds: Rounds) -> Measurement:
    jpegs = _photographs(max(round(_BATCHES_PER_CORE * scale), 1) * BATCH_SIZE * CORES)
    writers = {"snapshot": _write_snapshot, "shards": _write_shards, "files": _write_files}
    ours, shards, files = (
        scratch.file(name, partial(write, jpegs), keep=False) for name, write in writers.items()
    )
    loaders: dict[str, tuple[Loader, Path, int]] = {
        names.OURS: (image_loaders.from_snapshot, ours, CORES),
        _WEBDATASET: (image_loaders.from_webdataset, shards, CORES),
        _FILES: (image_loaders.from_files, files, CORES),
        _ON_THREADS: (image_loaders.from_snapshot, ours, 1),
    }

    def run(loader: Loader, path: Path, workers: int, number: int) -> dict[Metric, float]:
        disk.warm(path)
        count = partial(image_loaders.count, loader, path, workers)
        return clock(lambda: sum(pool.map(count, range(workers))), per=len(jpegs))

    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        found = [
            sorted(chain(*pool.map(partial(image_loaders.digests, *how), range(how[-1]))))
            for how in loaders.values()
        ]
        tables.check(len(found[0]) == len(jpegs), "not every image once")
        tables.check(all(other == found[0] for other in found), "the images or labels differ")
        contenders = {name: partial(run, *how) for name, how in loaders.items()}
        return race(contenders, rounds.at_most(_ROUNDS))


def _photographs(count: int) -> list[bytes]:
    """Parts of the two photographs that come with scikit-learn."""
    from sklearn.datasets import load_sample_images

    photographs, rng, jpegs = load_sample_images().images, np.random.default_rng(0), []
    for number in range(count):
        pixels = photographs[number % len(photographs)]
        top, left = rng.integers([len(pixels) - _HEIGHT, len(pixels[0]) - _WIDTH])
        part = Image.fromarray(pixels[top : top + _HEIGHT, left : left + _WIDTH])
        part.save(file := io.BytesIO(), "JPEG", quality=90)
        jpegs.append(file.getvalue())
    return jpegs


def _write_snapshot(jpegs: list[bytes], path: Path) -> None:
    snapshot.write(path, ({"jpeg": jpeg, "label": n % _LABELS} for n, jpeg in enumerate(jpegs)))


def _write_shards(jpegs: list[bytes], path: Path) -> None:
    import webdataset

    path.mkdir()
    for shard in range(CORES):
        with webdataset.TarWriter(str(path / f"{shard}.tar")) as writer:
            for n in range(shard, len(jpegs), CORES):
                writer.write({"__key__": str(n), "jpg": jpegs[n], "cls": n % _LABELS})


def _write_files(jpegs: list[bytes], path: Path) -> None:
    for number, jpeg in enumerate(jpegs):
        folder = path / str(number % _LABELS)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.jpg").write_bytes(jpeg)


QUESTIONS = (
    Question(
        "How fast do JPEGs become batches?",
        {
            "jpeg-batches": StandaloneLine(
                "One image, in shuffled batches of 224 by 224",
                jpeg_batches,
                (Goal("within", 1, (_WEBDATASET, _FILES)),),
            )
        },
        "The JPEGs are photographs of 500 by 375. Each contender has one process for each core, "
        "and makes the same calls to Pillow, which take nearly all of the time. In one process, "
        "snapshot decodes on its threads instead.",
    ),
)
