"""Random access to 50 fields, as the snapshot grows. Each size is read by a process of its own."""

import math
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

import snapshot
from bench import disk, names, tables, wide
from bench.data import Scratch
from bench.floor.reading import Reading
from bench.floor.recording import replay
from bench.floor.stored import Stored
from bench.goals import MAX_HEAP_BYTES, Goal
from bench.lines.access import CHECK_SEED, TAKE_SIZE
from bench.lines.line import CompoundLine, Question
from bench.results import Measurement, Metric
from bench.timing import Contender, Rounds, clock_each, race
from bench.workloads import Columns
from snapshot._formats.sink import DEFAULT_BATCH_BYTES

_FEW = 100
_SHARD_RECORDS = 1_024
_SMALL_CACHE_BYTES = 4 << 20
_FEW_BATCHES, _MANY_BATCHES, _HUGE = "100 batches", "2,000 batches", "20 GB"
_FEW_SHARDS, _MANY_SHARDS = "100 shards", "20,000 shards"
_MISSES = "2,000 batches, cache of 4 MiB"

_FETCH, _TAKE, _FIRST_FETCH = "one record", "256 records", "one record, first read"
# The shape of each case's indices in a round.
_CASES = {_FETCH: (160,), _TAKE: (3, TAKE_SIZE), _FIRST_FETCH: (160,)}

Cases = dict[str, Measurement]


@dataclass(frozen=True)
class _Size:
    copies: int
    max_cache_bytes: int | None = None


def batches(scale: float, scratch: Scratch, rounds: Rounds, *, compression: str) -> Cases:
    count = math.ceil(_FEW * scale)
    columns = wide.columns(count * DEFAULT_BATCH_BYTES // wide.RECORD_BYTES)
    base = _write(scratch, columns, compression=compression)
    tables.check(len(Stored(base).batches) == count, "the batches are not of the usual size")
    sizes = {
        _FEW_BATCHES: _Size(1),
        _MANY_BATCHES: _Size(20),
        _HUGE: _Size(math.ceil(20e9 * scale / disk.size(base))),
        _MISSES: _Size(20, _SMALL_CACHE_BYTES),
    }
    return _compare(base, columns, sizes, scratch, rounds)


def shards(scale: float, scratch: Scratch, rounds: Rounds, *, compression: str) -> Cases:
    count = math.ceil(_FEW * scale)
    columns = wide.columns(count * _SHARD_RECORDS)
    limits = {"max_batch_bytes": _SHARD_RECORDS * wide.RECORD_BYTES, "max_shard_bytes": 1}
    base = _write(scratch, columns, compression=compression, **limits)
    tables.check(len(list(base.rglob("*.shard"))) == count, "not one shard for each batch")
    sizes = {_FEW_SHARDS: _Size(1), _MANY_SHARDS: _Size(200)}
    return _compare(base, columns, sizes, scratch, rounds)


def _write(scratch: Scratch, columns: Columns, **options: Any) -> Path:
    return scratch.file("base", lambda path: snapshot.write(path, columns, **options), keep=False)


class _Reader:
    def __init__(self, path: Path, size: _Size, base: Columns) -> None:
        self.process = ProcessPoolExecutor(
            1, get_context("spawn"), wide.open_snapshot, (path, size.max_cache_bytes)
        )
        self._size, self._base = size, base
        self._base_length = len(next(iter(base.values())))
        self._length = size.copies * self._base_length

    def warm_up(self, rounds: Rounds) -> Future[None]:
        """Read the records that are to be timed, and then one of every batch.

        In that order, tables that do not all fit are gone again when their turn comes.
        """
        timed = [_draw(self._length, c, n) for c in (_FETCH, _TAKE) for n in range(rounds.count)]
        step = self._base_length // min(_FEW, self._base_length // _SHARD_RECORDS)
        indices = np.concatenate([*timed, np.arange(0, self._length, step)], axis=None)
        return self.process.submit(wide.warm_up, [] if self._size.max_cache_bytes else indices)

    def check(self) -> None:
        indices = _draw(self._length, _FETCH, CHECK_SEED)[:16]
        expected = {name: c[indices % self._base_length] for name, c in self._base.items()}
        records = list(self.process.map(wide.read, indices.tolist()))
        taken = self.process.submit(wide.read, indices).result()
        for found in tables.from_records(records), tables.from_columns(taken):
            tables.check_equal(found, tables.from_columns(expected), names.OURS)

    def run(self, case: str, number: int) -> dict[Metric, float]:
        indices = _draw(self._length, case, number)
        requests = list(indices) if case == _TAKE else indices.tolist()
        figures = self.process.submit(wide.time_reads, requests).result()
        # The heap only ever peaks higher, so the last case has it all.
        return figures if case == _FIRST_FETCH else {"time": figures["time"]}


def _compare(
    base: Path, columns: Columns, sizes: Mapping[str, _Size], scratch: Scratch, rounds: Rounds
) -> Cases:
    with ExitStack() as stack:
        readers = {}
        for number, (name, size) in enumerate(sizes.items()):
            wide.repeat(base, path := scratch.output(str(number)), copies=size.copies)
            readers[name] = _Reader(path, size, columns)
            stack.enter_context(readers[name].process)
        for warming in [reader.warm_up(rounds) for reader in readers.values()]:
            warming.result()
        for reader in readers.values():
            reader.check()

        measurements = {}
        for case in _CASES:
            disk.warm(base)
            contenders: dict[str, Contender] = {
                name: partial(reader.run, case) for name, reader in readers.items()
            }
            if case != _FIRST_FETCH:
                contenders[names.FLOOR] = _floor(base, columns, case)
            measurements[case] = race(contenders, rounds)
        return measurements


def _floor(base: Path, columns: Columns, case: str) -> Contender:
    floor, length = Reading(base), len(next(iter(columns.values())))
    floor.verifies_raw = False
    floor.records([0, length - 1], columns)

    def run(number: int) -> dict[Metric, float]:
        indices = _draw(length, case, number)
        requests = indices[:1] if case == _TAKE else indices[:, None]
        return clock_each(replay, list(map(floor.records, requests.tolist())))

    return run


def _draw(length: int, case: str, number: int) -> Any:
    rng = np.random.default_rng([list(_CASES).index(case), number])
    return rng.integers(length, size=_CASES[case])


def _lines(
    key: str, title: str, measure: Callable[..., Cases], small: str, *large: str
) -> dict[str, CompoundLine]:
    goals = tuple(
        goal
        for name in large
        for goal in (
            Goal("within", 1.5, small, name, but={_TAKE: 2}, only=(_FETCH, _TAKE)),
            Goal("under", MAX_HEAP_BYTES, of=name, metric="heap", only=(_FIRST_FETCH,)),
        )
    )
    return {
        f"{key}-zstd": CompoundLine(f"{title}, zstd", partial(measure, compression="zstd"), goals),
        f"{key}-raw": CompoundLine(
            f"{title}, uncompressed", partial(measure, compression="none"), goals
        ),
    }


QUESTIONS = (
    Question(
        "Does random access slow down as a snapshot grows?",
        _lines("any-size", "50 fields", batches, _FEW_BATCHES, _MANY_BATCHES, _HUGE),
        "A batch holds 8 MiB. An open snapshot keeps up to 256 MiB of tables that locate its "
        "pages. The column with a cache of 4 MiB shows what a read costs when they do not fit, so "
        "that nearly every read has to load one. The floor is that of the smallest size.",
    ),
    Question(
        "Does random access slow down with many shards?",
        _lines("any-shards", "50 fields in many shards", shards, _FEW_SHARDS, _MANY_SHARDS),
        "Each shard holds one batch of 1 MiB.",
    ),
)
