"""Writing and reading a whole workload."""

import mmap
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from bench import disk, names, tables
from bench.data import Data
from bench.formats import ARRAY_RECORD, IPC, LANCE, OURS, PARQUET, VORTEX, Format
from bench.limits import bare_of
from bench.results import Measurement, Metric
from bench.timing import Contender, Rounds, clock, race

_COLUMNAR = (OURS, IPC, PARQUET, LANCE, VORTEX)


def write(data: Data, rounds: Rounds) -> Measurement:
    ours = data.scratch.output("checked")
    OURS.write(data, ours)
    for format in _COLUMNAR:
        # A peer's stored file came from the very call that is timed.
        _check_scan(format, ours if format is OURS else format.file(data), data)
    disk.remove(ours)
    contenders = {f.name: writing(partial(f.write, data), data) for f in _COLUMNAR}
    return race({**contenders, names.BARE_ZSTD: writing(bare_of(data).write, data)}, rounds)


def size(data: Data, rounds: Rounds) -> Measurement:
    for format in _COLUMNAR:
        _check_scan(format, format.file(data), data)
    sizes = {format.name: disk.size(format.file(data)) for format in (*_COLUMNAR, ARRAY_RECORD)}
    bare = bare_of(data)
    sizes |= {names.BARE_ZSTD: sum(map(len, bare.blocks)), names.MEMCPY: bare.rows.nbytes}
    return {"size": {name: [size] for name, size in sizes.items()}}


def other_size(data: Data, rounds: Rounds) -> Measurement:
    formats = (OURS, PARQUET, VORTEX)
    # As numpy, since `to_arrow` widens bfloat16.
    OURS.check_taken(OURS.open(OURS.file(data)).take(range(len(data))), data.table)
    for format in (PARQUET, VORTEX):
        _check_scan(format, format.file(data), data)
    sizes = {format.name: disk.size(format.file(data)) for format in formats}
    sizes[names.MEMCPY] = data.table.nbytes
    return {"size": {name: [size] for name, size in sizes.items()}}


def scan(data: Data, rounds: Rounds) -> Measurement:
    def scanning(format: Format) -> Contender:
        path = format.file(data)
        _check_scan(format, path, data)
        return reading(partial(format.scan, path), path, disk.warm)

    contenders = {format.name: scanning(format) for format in _COLUMNAR}
    return race(contenders | read_limits(data), rounds)


def cold_scan(data: Data, rounds: Rounds) -> Measurement:
    def scanning(format: Format) -> Contender:
        path = format.file(data)
        _check_scan(format, path, data)
        return reading(lambda: _touch(format.scan(path)), path, disk.evict)

    contenders = {format.name: scanning(format) for format in _COLUMNAR}
    ours = OURS.file(data)
    contenders[names.BARE_READ] = reading(partial(disk.warm, ours), ours, disk.evict)
    return race(contenders, rounds)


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


def _check_scan(format: Format, path: Path, data: Data) -> None:
    tables.check_equal(format.scan(path), data.table, format.name)


def _touch(table: pa.Table) -> pa.Table:
    """Read a byte of every page: a table that only maps its file has not been read yet."""
    for chunk in (chunk for column in table.columns for chunk in column.chunks):
        for buffer in filter(None, chunk.buffers()):
            np.frombuffer(buffer, np.uint8)[:: mmap.PAGESIZE].sum()
    return table
