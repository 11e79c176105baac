"""Cutting one order of the records into batches, and dealing them out to ranks."""

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from functools import partial
from itertools import chain, islice
from typing import Literal, TypeVar, cast

import numpy as np

from snapshot._api.read.shuffle import BLOCK_BYTES, BlockOrder, Permutation, Window
from snapshot._formats.source import Source
from snapshot._model import columns
from snapshot._model.columns import Column, layout
from snapshot._model.types.dtypes import Array
from snapshot._threads import map_threaded, read_ahead

# Positions are permuted this many at a time, to spread numpy's cost per call.
_PERMUTED_RECORDS = 1 << 14
_READ_AHEAD_BYTES = 32 << 20
# Twice what a window of records of the mean size can take.
_MAX_WINDOW_BYTES = 32 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class BatchOptions:
    batch_size: int
    shuffle: bool | Literal["block"]
    seed: int
    epoch: int
    rank: int
    world_size: int
    start: int
    drop_last: bool

    def __post_init__(self) -> None:
        for field in fields(self):
            if field.type is int:
                value = getattr(self, field.name)
                if not hasattr(value, "__index__"):
                    raise TypeError(f"{field.name} is an integer, not {value!r}")
                vars(self)[field.name] = operator.index(value)
        if self.shuffle not in (False, True, "block"):
            raise ValueError(f"shuffle is False, True or 'block', not {self.shuffle!r}")
        if self.batch_size < 1:
            raise ValueError(f"batch_size must be at least 1, not {self.batch_size}")
        if not 0 <= self.rank < self.world_size:
            raise ValueError(f"rank {self.rank} is not within a world_size of {self.world_size}")
        if self.start < 0:
            raise ValueError(f"start must not be negative, but is {self.start}")

    def starts(self, length: int) -> range:
        """Where in the order each of this rank's batches starts."""
        round_size = self.batch_size * self.world_size
        stop = length - (length - self.start) % round_size if self.drop_last else length
        return range(self.start + self.rank * self.batch_size, stop, round_size)


def read_batches(source: Source, options: BatchOptions) -> Iterator[Column]:
    if options.start and options.start > len(source):
        raise ValueError(f"start is {options.start}, but there are {len(source)} records")
    # Records this large are as quick to read one by one, and a window of them would be huge.
    if options.shuffle == "block" and source.block_record_bytes() < BLOCK_BYTES:
        return _block_shuffled(source, options)
    if options.shuffle:
        return _shuffled(source, options)
    if options.world_size == 1 or not source.can_seek:
        return _deal(source.scan(options.start), options)
    length = len(source)
    spans = ((start, min(start + options.batch_size, length)) for start in options.starts(length))
    batch_bytes = max(options.batch_size * source.mean_record_bytes(), 1)
    ahead = max(source.threads, source.concurrent_reads)
    ahead = max(1, min(ahead, _READ_AHEAD_BYTES // batch_bytes))
    return read_ahead((partial(source.read, *span) for span in spans), ahead)


def _shuffled(source: Source, options: BatchOptions) -> Iterator[Column]:
    length, size = len(source), options.batch_size
    permutation = Permutation(length, options.seed, options.epoch)
    starts, step = options.starts(length), max(_PERMUTED_RECORDS // size, 1)
    for first in range(0, len(starts), step):
        positions = np.add.outer(starts[first : first + step], np.arange(min(size, length))).ravel()
        indices = permutation[positions[positions < length]]
        for start in range(0, len(indices), size):
            yield source.take(indices[start : start + size])


def _block_shuffled(source: Source, options: BatchOptions) -> Iterator[Column]:
    length = len(source)
    order = BlockOrder(length, source.block_record_bytes(), options.seed, options.epoch)
    size = order.window_records
    # Each window, with how many of its records come before the start.
    windows = (
        (order.window(number), max(options.start - number * size, 0))
        for number in range(options.start // size, -(-length // size))
    )
    if source.is_computed:  # so that a rank computes its own records, and only a batch at a time
        indices = (window.indices()[skipped:] for window, skipped in windows)
        return map(source.take, cast("Iterator[Array]", _deal(indices, options)))
    reads = (partial(_read_window, source, *window, options.batch_size) for window in windows)
    # A window that is read ahead has one thread, and so only one request in flight.
    ahead = 1 if source.concurrent_reads > 1 else min(source.threads, 2)
    return _deal(chain.from_iterable(read_ahead(reads, ahead)), options)


def _read_window(source: Source, window: Window, skipped: int, batch_size: int) -> Iterator[Column]:
    """The window's records: read at once or, if they prove too large, a batch at a time."""
    if pieces := _read_runs(source, window.runs):
        return hand_over([columns.interleave(pieces, window.order[skipped:])])
    indices = window.indices()[skipped:]
    return (source.take(indices[n : n + batch_size]) for n in range(0, len(indices), batch_size))


def _read_runs(source: Source, runs: list[range]) -> list[Column] | None:
    """The runs' records, or None as soon as they take far more memory than the mean foretold."""
    limit = _MAX_WINDOW_BYTES * source.growth
    if (record_bytes := layout.fixed_bytes(source.root)) is not None:
        if record_bytes * sum(map(len, runs)) > limit:  # an edit has added large fields
            return None
        return map_threaded(lambda r: source.read(r.start, r.stop), runs, source.concurrent_reads)
    sizes: list[int] = []  # shared by the threads

    def read_run(run: range) -> list[Column]:
        pieces, scan = [], source.scan(run.start, run.stop)
        while sum(sizes) <= limit and (piece := next(scan, None)) is not None:
            pieces.append(piece)
            sizes.append(columns.size_bytes(piece))
        return pieces

    found = map_threaded(read_run, runs, source.concurrent_reads)
    return list(chain.from_iterable(found)) if sum(sizes) <= limit else None


def _deal(pieces: Iterable[Column], options: BatchOptions) -> Iterator[Column]:
    """This rank's batches from a stream of pieces whose length is found only at its end."""
    batches = _regroup(pieces, options.batch_size)
    if not options.drop_last:
        yield from map(columns.concat, islice(batches, options.rank, None, options.world_size))
        return
    ours: list[Column] = []
    for number, parts in enumerate(batches):
        if number % options.world_size == options.rank:
            ours = parts
        if (number + 1) % options.world_size == 0 and sum(map(len, parts)) == options.batch_size:
            yield columns.concat(_emptied(ours))


def _regroup(pieces: Iterable[Column], size: int) -> Iterator[list[Column]]:
    """The parts of each batch."""
    parts: list[Column] = []
    wanted = size
    for piece in pieces:
        start, length = 0, len(piece)
        while start < length:
            stop = min(start + wanted, length)
            parts.append(columns.rows(piece, start, stop))
            wanted, start = wanted - (stop - start), stop
            if start == length:
                del piece
            if not wanted:
                wanted = size
                yield _emptied(parts)
    if parts:
        yield _emptied(parts)


def _emptied(parts: list[Column]) -> list[Column]:
    """Move the items to a new list, so that a waiting generator does not keep them alive."""
    moved = parts.copy()
    parts.clear()
    return moved


def hand_over(items: list[T]) -> Iterator[T]:
    """Iterate without keeping what was handed out, so that dropping a large record frees it."""
    items.reverse()
    while items:
        yield items.pop()
