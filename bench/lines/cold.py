"""Reading files that are not in the page cache."""

import mmap
import os
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest as checksum

import snapshot
from bench import disk, names, tables
from bench.data import Data
from bench.floor.reading import Reading
from bench.floor.recording import Calls, replay
from bench.floor.stored import Stored
from bench.formats import OURS, OURS_RAW, Format
from bench.goals import Goal
from bench.lines.access import ZSTD_FORMATS, checked_reader, single_indices
from bench.lines.bulk import COLUMNAR, check_scan, reading
from bench.lines.line import Question, WorkloadLine
from bench.results import Measurement, Metric
from bench.timing import Contender, Rounds, clock, drain, race
from snapshot._formats.base import METADATA_NAME
from snapshot._formats.native.read.shard import open_shard_file, read_index
from snapshot._formats.native.spec.manifest import read_manifest
from snapshot._storage import locate

_FETCHES = 50
_COLUMN = "score"
_STORED = "the column's stored bytes"
_BLOCKS = "the disk blocks that hold them"


def scan(data: Data, rounds: Rounds) -> Measurement:
    def scanning(format: Format) -> Contender:
        path = format.file(data)
        check_scan(format, path, data)
        return reading(lambda: _touch(format.scan(path)), path, disk.evict)

    contenders = {format.name: scanning(format) for format in COLUMNAR}
    ours = OURS.file(data)
    contenders[names.BARE_READ] = reading(partial(disk.warm, ours), ours, disk.evict)
    return race(contenders, rounds)


def fetch(data: Data, rounds: Rounds) -> Measurement:
    indices = [single_indices(data, number, _FETCHES) for number in range(rounds.count)]

    def fetching(format: Format) -> Contender:
        checked_reader(format, data)
        path = format.file(data)

        def run(number: int) -> dict[Metric, float]:
            wanted = indices[number]
            disk.evict(path)
            return clock(lambda: drain(map(format.open(path).fetch, wanted)), per=len(wanted))

        return run

    extents = [list(_extents(data, wanted)) for wanted in indices]
    folder = locate(OURS.file(data), None)
    entry = max(read_manifest(folder).shards, key=lambda entry: entry.size_bytes)
    shard = OURS.file(data) / entry.name
    # Where a shard ends with an outline of its index, that is enough.
    outline_bytes = read_index(open_shard_file(folder, entry), entry).outline_size_bytes
    index_bytes = outline_bytes or entry.size_bytes - entry.index_offset

    def read_pages(number: int) -> dict[Metric, float]:
        disk.evict(shard)
        with shard.open("rb") as file:
            read, unread = partial(os.pread, file.fileno()), chain(*extents[number])
            return clock(lambda: [read(*extent) for extent in unread], per=_FETCHES)

    def read_indexes() -> None:
        (OURS.file(data) / METADATA_NAME).read_bytes()
        with shard.open("rb", buffering=0) as file:
            checksum(os.pread(file.fileno(), index_bytes, entry.size_bytes - index_bytes))

    # A mapped file cannot be evicted, so the floor decodes the same pages in a copy.
    copy = data.scratch.file("cold-copy", partial(shutil.copytree, OURS.file(data)), keep=False)

    def read_and_decode(number: int) -> dict[Metric, float]:
        """One job, because decoding is slower after a wait for the disk than in a loop."""
        floor = Reading(copy)
        calls: Calls = [read_indexes]
        with shard.open("rb") as file:
            for index, unread in zip(indices[number], extents[number], strict=True):
                calls += [partial(os.pread, file.fileno(), *extent) for extent in unread]
                calls += chain.from_iterable(floor.records([index]))
            disk.evict(OURS.file(data))
            return clock(partial(replay, [calls]), per=_FETCHES)

    contenders = {format.name: fetching(format) for format in ZSTD_FORMATS}
    return race({**contenders, names.BARE_READ: read_pages, names.FLOOR: read_and_decode}, rounds)


def column(data: Data, rounds: Rounds, *, format: Format) -> Measurement:
    path = format.file(data)

    def read() -> pa.Table:
        with snapshot.open(path) as snap:
            return _touch(snap.select(_COLUMN).to_arrow())

    tables.check_equal(read(), data.table.select([_COLUMN]), names.OURS)
    position = sorted(data.columns).index(_COLUMN)
    tensors = [batch.tensors[position] for batch in Stored(path).batches]
    stored = sum(len(tensor.stored) for tensor in tensors)
    # The disk is read in whole blocks, so each batch's share of the column is rounded outwards.
    spans = (tensor.pages.offset % mmap.PAGESIZE + len(tensor.stored) for tensor in tensors)
    blocks = sum(-(-span // mmap.PAGESIZE) for span in spans)
    contenders: dict[str, Contender] = {
        names.OURS: counting(read, path),
        _STORED: lambda _: {"read": stored},
        _BLOCKS: lambda _: {"read": blocks * mmap.PAGESIZE},
    }
    return race(contenders, rounds)


def counting(read: Callable[[], object], path: Path) -> Contender:
    """Counts the bytes that come from the disk."""

    def run(number: int) -> dict[Metric, float]:
        disk.evict(path)
        before = disk.bytes_read()
        read()
        return {"read": disk.bytes_read() - before}

    return run


def _extents(data: Data, indices: list[int]) -> Iterator[set[tuple[int, int]]]:
    """For each record: the size and offset of each field's pages, if no earlier one has them."""
    floor = Reading(OURS.file(data))
    seen: set[tuple[int, int]] = set()
    for index in indices:
        runs = ([page for page, _, _ in span.pieces] for span in floor.spans(index))
        found = {(sum(len(page.stored) for page in run), run[0].offset) for run in runs if run}
        yield found - seen
        seen |= found


def _touch(table: pa.Table) -> pa.Table:
    """Read a byte of every page: a table that only maps its file has not been read yet."""
    for chunk in (chunk for column in table.columns for chunk in column.chunks):
        for buffer in filter(None, chunk.buffers()):
            np.frombuffer(buffer, np.uint8)[:: mmap.PAGESIZE].sum()
    return table


QUESTIONS = (
    Question(
        "How fast is reading from a cold disk?",
        {
            "cold-scan": WorkloadLine("Open and read all to Arrow, cold cache", scan),
            "cold-fetch": WorkloadLine(
                "One random record, cold cache",
                fetch,
                (Goal("within", 1, tuple(format.name for format in ZSTD_FORMATS[1:])),),
            ),
            **{
                f"cold-column-{key}": WorkloadLine(
                    f"One small column, {label}",
                    partial(column, format=format),
                    (Goal("within", 4, _STORED, metric="read"),),
                    ("samples",),
                )
                for key, label, format in (
                    ("zstd", "zstd", OURS),
                    ("raw", "uncompressed", OURS_RAW),
                )
            },
        },
    ),
)
