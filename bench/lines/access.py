"""Random access. In a round everyone gets the same indices, and every round has new ones."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench import disk, names
from bench.data import Data
from bench.floor.reading import Reading
from bench.floor.recording import replay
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
from bench.goals import Goal
from bench.lines.line import Question, WorkloadLine
from bench.results import Measurement, Metric
from bench.timing import Contender, Rounds, clock_each, race

TAKE_SIZE = 256
# No round has this number, so the checks use indices of their own.
CHECK_SEED = 2**32
ZSTD_FORMATS = (OURS, LANCE, ARRAY_RECORD, VORTEX, IPC)

_RAW_FORMATS = (OURS_RAW, LANCE, ARRAY_RECORD, VORTEX, IPC_WHOLE)
_FETCHES, _CHECKED_FETCHES = 400, 30
_TAKES = 16
# Recording a floor's calls takes far longer than making them.
_FLOOR_TAKES = 4


def fetch(data: Data, rounds: Rounds, *, formats: Sequence[Format]) -> Measurement:
    requests = partial(single_indices, data, count=_FETCHES)
    contenders = {
        format.name: serving(checked_reader(format, data).fetch, requests, format.file(data))
        for format in formats
    }
    path = formats[0].file(data)
    floor = _checked_floor(path, data)
    contenders[names.FLOOR] = serving(
        replay, lambda seed: [floor.records([index]) for index in requests(seed)], path
    )
    return race(contenders, rounds)


def take(data: Data, rounds: Rounds, *, formats: Sequence[Format]) -> Measurement:
    def taking(format: Format) -> Contender:
        reader = _checked_taker(format, data)
        if format in (OURS_RAW, IPC_WHOLE):  # so that every page is mapped, and ours verified
            for indices in np.array_split(np.arange(len(data)), 16):
                reader.take(format.order(indices))
        return serving(reader.take, partial(_batches, data, format, _TAKES), format.file(data))

    contenders = {format.name: taking(format) for format in formats}
    path = formats[0].file(data)
    floor = _checked_floor(path, data)
    floor.verifies_raw = False

    def recorded(seed: int) -> list[Any]:
        return list(map(floor.records, data.draw(seed, _FLOOR_TAKES, TAKE_SIZE).tolist()))

    return race({**contenders, names.FLOOR: serving(replay, recorded, path)}, rounds)


def first_take(data: Data, rounds: Rounds) -> Measurement:
    """The first batch from a file that was just opened."""

    def taking(format: Format) -> Contender:
        _checked_taker(format, data)
        path, requests = format.file(data), partial(_batches, data, format, 1)
        return lambda number: serving(format.open(path).take, requests, path)(number)

    def run_floor(number: int) -> dict[Metric, float]:
        floor = Reading(path := OURS_RAW.file(data))
        calls = floor.records(single_indices(data, number, TAKE_SIZE))
        floor.stored.unmap_pages()
        disk.warm(path)
        return clock_each(replay, [calls])

    contenders = {format.name: taking(format) for format in _RAW_FORMATS}
    return race({**contenders, names.FLOOR: run_floor}, rounds)


def single_indices(data: Data, seed: int, count: int) -> list[int]:
    indices: list[int] = data.draw(seed, 1, count)[0].tolist()
    return indices


def checked_reader(format: Format, data: Data) -> Reader:
    reader = format.open(format.file(data))
    for index in single_indices(data, CHECK_SEED, _CHECKED_FETCHES):
        format.check_fetched(reader.fetch(index), data.table.slice(index, 1))
    return reader


def serving(
    serve: Callable[[Any], object], requests: Callable[[int], Sequence[Any]], path: Path
) -> Contender:
    def run(number: int) -> dict[Metric, float]:
        prepared = requests(number)
        disk.warm(path)
        return clock_each(serve, prepared)

    return run


def _batches(data: Data, format: Format, count: int, seed: int) -> list[Any]:
    return list(map(format.order, data.draw(seed, count, TAKE_SIZE)))


def _checked_taker(format: Format, data: Data) -> Reader:
    reader = format.open(format.file(data))
    for indices in _batches(data, format, 2, CHECK_SEED):
        format.check_taken(reader.take(indices), data.table.take(indices))
    return reader


def _checked_floor(path: Path, data: Data) -> Reading:
    floor, indices = Reading(path), single_indices(data, CHECK_SEED, _CHECKED_FETCHES)
    floor.records(indices, data.columns)
    for index in indices:
        floor.records([index], data.columns)
    return floor


_BEATS_PEERS = Goal("within", 1, (names.ARRAY_RECORD, names.LANCE, names.VORTEX))

QUESTIONS = (
    Question(
        "How fast is one random record?",
        {
            "fetch-zstd": WorkloadLine(
                "One random record, zstd",
                partial(fetch, formats=ZSTD_FORMATS),
                (Goal("within", 1.5, names.ARRAY_RECORD, but={"rows": 3, "images": 2}),),
            ),
            "fetch-raw": WorkloadLine(
                "One random record, uncompressed",
                partial(fetch, formats=_RAW_FORMATS),
                (Goal("within", 0.75, names.ARRAY_RECORD), _BEATS_PEERS),
            ),
        },
    ),
    Question(
        "How fast is a batch of random records?",
        {
            "take-zstd": WorkloadLine(
                "256 random records, zstd",
                partial(take, formats=ZSTD_FORMATS),
                (Goal("within", 1.25, names.ARRAY_RECORD, but={"rows": 2, "images": 1.5}),),
            ),
            "take-raw": WorkloadLine(
                "256 random records, uncompressed",
                partial(take, formats=_RAW_FORMATS),
                (Goal("within", 1.5, names.IPC, but={"rows": 3}), _BEATS_PEERS),
            ),
            "take-first": WorkloadLine("The first 256 after opening, uncompressed", first_take),
        },
        "An uncompressed page is verified when it is first read. The uncompressed rows are for "
        "pages that have been read before, as in a second epoch. In the first batch after opening, "
        "each library reads its indexes, and `snapshot` verifies every page that it touches.",
    ),
)
