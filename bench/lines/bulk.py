"""Writing and reading a whole workload, and the size of its files."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from bench import disk, names, tables
from bench.data import Data
from bench.floor.reading import Reading
from bench.floor.recording import replay
from bench.floor.writing import Writing
from bench.formats import (
    ARRAY_RECORD,
    IPC,
    IPC_WHOLE,
    LANCE,
    OURS,
    OURS_RAW,
    PARQUET,
    VORTEX,
    Format,
)
from bench.goals import Goal
from bench.limits import bare_of
from bench.lines.line import Question, WorkloadLine
from bench.other_workloads import OTHER_WORKLOADS
from bench.results import Measurement, Metric
from bench.timing import Contender, Rounds, clock, race

COLUMNAR = (OURS, IPC, PARQUET, LANCE, VORTEX)


def size(data: Data, rounds: Rounds) -> Measurement:
    for format in COLUMNAR:
        check_scan(format, format.file(data), data)
    return _sizes(data, (*COLUMNAR, ARRAY_RECORD))


def other_size(data: Data, rounds: Rounds) -> Measurement:
    # As numpy, since `to_arrow` widens bfloat16.
    OURS.check_taken(OURS.open(OURS.file(data)).take(range(len(data))), data.table)
    for format in (PARQUET, VORTEX):
        check_scan(format, format.file(data), data)
    return _sizes(data, (OURS, PARQUET, VORTEX))


def write(data: Data, rounds: Rounds) -> Measurement:
    ours = data.scratch.file("from-arrow", partial(OURS.write, data), keep=False)
    for format in COLUMNAR:
        # A peer's stored file came from the very call that is timed.
        check_scan(format, ours if format is OURS else format.file(data), data)
    contenders = {f.name: writing(partial(f.write, data), data) for f in COLUMNAR}
    return race({**contenders, names.FLOOR: writing(Writing(ours).write, data)}, rounds)


def scan(data: Data, rounds: Rounds, *, formats: Sequence[Format]) -> Measurement:
    def scanning(format: Format) -> Contender:
        path = format.file(data)
        check_scan(format, path, data)
        return reading(partial(format.scan, path), path, disk.warm)

    contenders = {format.name: scanning(format) for format in formats}
    floor = Reading(ours := formats[0].file(data))
    calls = floor.everything(data.columns)

    def prepare(path: Path) -> None:
        floor.stored.unmap_pages()
        disk.warm(path)

    return race({**contenders, names.FLOOR: reading(partial(replay, calls), ours, prepare)}, rounds)


def writing(write: Callable[[Path], object], data: Data, *, per: int = 1) -> Contender:
    def run(number: int) -> dict[Metric, float]:
        path = data.scratch.output("written")
        figures = clock(partial(write, path), per=per)
        # Outputs that pile up would have later writes time the supply of new memory.
        disk.remove(path)
        return figures

    return run


def reading(read: Callable[[], object], path: Path, prepare: Callable[[Path], None]) -> Contender:
    def run(number: int) -> dict[Metric, float]:
        prepare(path)
        return clock(read)

    return run


def read_limits(data: Data, *, per: int = 1) -> dict[str, Contender]:
    bare = bare_of(data)
    tables.check(np.array_equal(bare.decompress_all(), bare.rows), "bare zstd lost bytes")
    return {
        names.BARE_ZSTD: lambda _: clock(bare.decompress_all, per=per),
        names.MEMCPY: lambda _: clock(bare.copy_all, per=per),
    }


def check_scan(format: Format, path: Path, data: Data) -> None:
    """Several lines read the same file, which is checked only for the first."""
    if path not in data.checked_files:
        format.check_scanned(format.scan(path), data)
        data.checked_files.add(path)


def _sizes(data: Data, formats: Sequence[Format]) -> Measurement:
    sizes = {format.name: disk.size(format.file(data)) for format in formats}
    sizes[names.IN_MEMORY] = data.table.nbytes
    return {"size": {name: [size] for name, size in sizes.items()}}


_PEERS = (names.ARRAY_RECORD, names.LANCE, names.PARQUET, names.VORTEX)

QUESTIONS = (
    Question(
        "How small are the files?",
        {
            "size": WorkloadLine(
                "Size on disk",
                size,
                (Goal("within", 1, (*_PEERS, names.IPC), metric="size", but={"images": 0.85}),),
            ),
            "size-other": WorkloadLine(
                "Size of other data",
                other_size,
                (Goal("within", 1.1, (names.PARQUET, names.VORTEX), metric="size"),),
                tuple(OTHER_WORKLOADS),
            ),
        },
    ),
    Question(
        "How fast is writing?",
        {
            "write": WorkloadLine(
                "Write an Arrow table, synced", write, (Goal("faster", 1.5, names.IPC),)
            )
        },
    ),
    Question(
        "How fast is reading everything?",
        {
            "scan": WorkloadLine(
                "Open and read all to Arrow",
                partial(scan, formats=COLUMNAR),
                (Goal("faster", 1.5, names.IPC, but={"images": 1.1}),),
            ),
            "scan-raw": WorkloadLine(
                "Open and read all, uncompressed",
                partial(scan, formats=(OURS_RAW, IPC_WHOLE, PARQUET, LANCE, VORTEX, ARRAY_RECORD)),
                (Goal("within", 1, names.VORTEX), Goal("within", 1, _PEERS)),
            ),
        },
        "Uncompressed Arrow IPC only maps its file, and reads none of the data. `snapshot` also "
        "returns views of a map, but first verifies every byte.",
    ),
)
