"""Cutting a scan into batches, without knowing its length."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

from snapshot._api.read.batching.options import BatchOptions
from snapshot._model import columns
from snapshot._model.columns import Column

T = TypeVar("T")


def in_batches(pieces: Iterable[Column], batch_size: int) -> Iterator[Column]:
    return map(columns.concat, _regroup(pieces, batch_size))


def deal_pieces(pieces: Iterable[Column], options: BatchOptions) -> Iterator[Column]:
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
