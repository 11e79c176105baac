"""Random access. In a round everyone gets the same indices, and every round has new ones."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from bench import disk, names
from bench.data import Data
from bench.formats import (
    ARRAY_RECORD,
    IPC,
    IPC_WHOLE,
    LANCE,
    OURS,
    OURS_RAW,
    VORTEX,
    Format,
    Reader,
)
from bench.limits import PAGE_BYTES, bare_of
from bench.results import Measurement, Metric
from bench.timing import Contender, Rounds, clock, drain, race

_FETCHES = 300
_COLD_FETCHES = 50
_TAKES, _TAKE_SIZE = 4, 256
_CHECKED_FETCHES = 100
# No round has this number, so the checks use indices of their own.
_CHECK_SEED = 2**32

_ZSTD = (OURS, LANCE, ARRAY_RECORD, VORTEX, IPC)
_RAW = (OURS_RAW, LANCE, ARRAY_RECORD, VORTEX, IPC_WHOLE)


def fetch(data: Data, rounds: Rounds, *, raw: bool) -> Measurement:
    def requests(seed: int) -> list[int]:
        return _single_indices(data, seed, _FETCHES)

    def fetching(format: Format) -> Contender:
        return _serving(_checked_reader(format, data).fetch, requests, format.file(data))

    contenders = {format.name: fetching(format) for format in (_RAW if raw else _ZSTD)}
    bare = bare_of(data)
    name, limit = (names.MEMCPY, bare.copy_one) if raw else (names.BARE_ZSTD, bare.decompress_one)
    limit(0)  # compresses its pages on first use
    return race({**contenders, name: _serving(limit, requests)}, rounds)


def take(data: Data, rounds: Rounds, *, raw: bool) -> Measurement:
    def requests(seed: int, order: Callable[[Any], Any] = lambda indices: indices) -> list[Any]:
        return list(map(order, data.draw(seed, _TAKES, _TAKE_SIZE)))

    def taking(format: Format) -> Contender:
        reader, ordered = format.open(format.file(data)), partial(requests, order=format.order)
        for indices in ordered(_CHECK_SEED):
            format.check_taken(reader.take(indices), data.table.take(indices))
        return _serving(reader.take, ordered, format.file(data))

    contenders = {format.name: taking(format) for format in (_RAW if raw else _ZSTD)}
    bare = bare_of(data)
    name, limit = (names.MEMCPY, bare.copy_some) if raw else (names.BARE_ZSTD, bare.decompress_some)
    limit(requests(_CHECK_SEED)[0])  # compresses its pages on first use
    return race({**contenders, name: _serving(limit, requests)}, rounds)


def cold_fetch(data: Data, rounds: Rounds) -> Measurement:
    def cold(path: Path, open_and_fetch: Callable[[list[int]], None]) -> Contender:
        def run(number: int) -> dict[Metric, float]:
            indices = _single_indices(data, number, _COLD_FETCHES)
            disk.evict(path)
            return clock(partial(open_and_fetch, indices), per=len(indices))

        return run

    def fetching(format: Format) -> Contender:
        _checked_reader(format, data)
        path = format.file(data)
        return cold(path, lambda indices: drain(map(format.open(path).fetch, indices)))

    shard = max(disk.files(OURS.file(data)), key=disk.size)

    def read_pages(indices: Iterable[int]) -> None:
        stride, length = disk.size(shard) // len(data), max(PAGE_BYTES, data.record_bytes)
        with shard.open("rb") as file:
            drain(os.pread(file.fileno(), length, index * stride) for index in indices)

    contenders = {format.name: fetching(format) for format in _ZSTD}
    return race({**contenders, names.BARE_READ: cold(shard, read_pages)}, rounds)


def _single_indices(data: Data, seed: int, count: int) -> list[int]:
    indices: list[int] = data.draw(seed, 1, count)[0].tolist()
    return indices


def _checked_reader(format: Format, data: Data) -> Reader:
    reader = format.open(format.file(data))
    for index in _single_indices(data, _CHECK_SEED, _CHECKED_FETCHES):
        format.check_fetched(reader.fetch(index), data.table.slice(index, 1))
    return reader


def _serving(
    serve: Callable[[Any], object],
    requests: Callable[[int], Sequence[Any]],
    path: Path | None = None,
) -> Contender:
    def run(number: int) -> dict[Metric, float]:
        prepared = requests(number)
        if path is not None:
            disk.warm(path)
        return clock(lambda: drain(map(serve, prepared)), per=len(prepared))

    return run
