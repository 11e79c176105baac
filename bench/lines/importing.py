"""Converting data sets as they lie on a disk, against copying their files."""

import io
import shutil
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import snapshot
from bench import disk, names, tables
from bench.data import Scratch
from bench.goals import Goal
from bench.lines.line import Question, StandaloneLine
from bench.results import Measurement, Metric
from bench.timing import Rounds, clock, race

_IMAGES, _CLASSES, _SHARDS = 1_000, 20, 4
_MEAN_IMAGE_BYTES = 110_000  # as in ImageNet


def image_folder(scale: float, scratch: Scratch, rounds: Rounds) -> Measurement:
    def write(path: Path) -> None:
        for key, _, image in _images(scale):
            (path / key).parent.mkdir(parents=True, exist_ok=True)
            (path / f"{key}.jpg").write_bytes(image)

    source = scratch.file("images", write, keep=False)
    return _against_copying(source, ("image", "label"), scale, scratch, rounds)


def tar_shards(scale: float, scratch: Scratch, rounds: Rounds) -> Measurement:
    def write(path: Path) -> None:
        path.mkdir()
        samples = list(_images(scale))
        for number, rows in enumerate(np.array_split(range(len(samples)), _SHARDS)):
            with tarfile.open(path / f"{number:06d}.tar", "w") as shard:
                for key, label, image in (samples[row] for row in rows):
                    _add(shard, f"{key}.cls", b"%d" % label)
                    _add(shard, f"{key}.jpg", image)

    source = scratch.file("tars", write, keep=False)
    return _against_copying(source, ("jpg", "cls"), scale, scratch, rounds)


def _images(scale: float) -> Iterator[tuple[str, int, bytes]]:
    """Keys, labels and noise, which compresses no more than JPEG does."""
    random, count = np.random.default_rng(0), max(int(_IMAGES * scale), _CLASSES)
    for number in range(count):
        label = number * _CLASSES // count
        size = int(_MEAN_IMAGE_BYTES * random.uniform(0.2, 1.8))
        yield f"{label:02d}/{number:06d}", label, random.bytes(size)


def _add(shard: tarfile.TarFile, name: str, data: bytes) -> None:
    member = tarfile.TarInfo(name)
    member.size = len(data)
    shard.addfile(member, io.BytesIO(data))


def _against_copying(
    source: Path, fields: tuple[str, str], scale: float, scratch: Scratch, rounds: Rounds
) -> Measurement:
    snapshot.convert(source, checked := scratch.output("checked"))
    with snapshot.open(checked) as snap:
        pairs = zip(snap, _images(scale), strict=True)
        is_same = all(
            (r[fields[0]], r[fields[1]]) == (image, label) for r, (_, label, image) in pairs
        )
        table = snap.to_arrow()
    tables.check(is_same, "the records differ from the files")
    disk.remove(checked)

    def copy(target: Path, *, syncs: bool) -> None:
        shutil.copytree(source, target, copy_function=shutil.copyfile)
        if syncs:
            disk.sync(target)

    def run(make: Callable[[Path], object], number: int) -> dict[Metric, float]:
        target = scratch.output("made")
        disk.warm(source)
        figures = clock(partial(make, target))
        disk.remove(target)
        return figures

    makers: dict[str, Callable[[Path], object]] = {
        names.OURS: partial(snapshot.convert, source),
        names.COPY: partial(copy, syncs=True),
        names.FROM_MEMORY: lambda target: snapshot.write(target, table),
        names.UNSYNCED_COPY: partial(copy, syncs=False),
    }
    return race({name: partial(run, make) for name, make in makers.items()}, rounds)


_GOALS = (Goal("within", 2, names.COPY),)
QUESTIONS = (
    Question(
        "How long does it take to bring in a data set?",
        {
            "convert-images": StandaloneLine("Convert a folder of images", image_folder, _GOALS),
            "convert-tars": StandaloneLine("Convert WebDataset's tar shards", tar_shards, _GOALS),
        },
        "The data is 1,000 files of 110 kB on average. A conversion is synced to the disk, and so "
        "is each file of the copy that it is judged against.",
    ),
)
