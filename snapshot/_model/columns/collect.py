"""Joining pieces of a column as they arrive, so that the whole is never held twice."""

from collections.abc import Iterable, Iterator
from typing import TypeAlias

import numpy as np

from snapshot._model.columns import (
    Column,
    Group,
    Lists,
    array_of,
    children_of,
    concat,
    lists_of,
    size_bytes,
)
from snapshot._model.types.dtypes import Array, as_bytes


def collect(pieces: Iterable[Column], length: int) -> Column:
    """The pieces end to end. There is at least one, and together they have `length` rows."""
    whole: _Collector | None = None
    for piece in pieces:
        if whole is None:
            if len(piece) == length:
                return piece
            whole = _collector(piece, length)
        whole.add(piece)
    assert whole is not None
    return whole.finish()


def coalesce(pieces: Iterable[Column], min_bytes: int) -> Iterator[Column]:
    """The same rows, with small pieces joined until they have `min_bytes`."""
    held: list[Column] = []
    held_bytes = 0
    for piece in pieces:
        held.append(piece)
        held_bytes += size_bytes(piece)
        if held_bytes >= min_bytes:
            yield concat(held)
            held, held_bytes = [], 0
    if held:
        yield concat(held)


def _collector(like: Column, length: int | None) -> "_Collector":
    if isinstance(like, Lists):
        return _ListsCollector(like)
    if isinstance(like, Group):
        return _GroupCollector(like, length)
    return _GrowingArray(like) if length is None else _SizedArray(like, length)


class _SizedArray:
    def __init__(self, like: Array, length: int) -> None:
        self._array = np.empty((length, *like.shape[1:]), like.dtype)
        self._length = 0

    def add(self, piece: Column) -> None:
        self._array[self._length : self._length + len(piece)] = array_of(piece)
        self._length += len(piece)

    def finish(self) -> Array:
        return self._array[: self._length]


class _GrowingArray:
    def __init__(self, like: Array) -> None:
        self._dtype, self._row_shape = like.dtype, like.shape[1:]
        self._bytes = bytearray()
        self._length = 0

    def add(self, piece: Column) -> None:
        self._bytes += as_bytes(array_of(piece)).data
        self._length += len(piece)

    def finish(self) -> Array:
        items = np.frombuffer(self._bytes, np.uint8).view(self._dtype)
        return items.reshape(self._length, *self._row_shape)


class _ListsCollector:
    def __init__(self, like: Lists) -> None:
        self._offsets = _GrowingArray(like.offsets)
        self._offsets.add(like.offsets[:1])
        self._items = _collector(like.items, None)
        self._num_items = 0

    def add(self, piece: Column) -> None:
        piece = lists_of(piece)
        self._offsets.add(piece.offsets[1:] + self._num_items)
        self._items.add(piece.items)
        self._num_items += len(piece.items)

    def finish(self) -> Lists:
        return Lists(self._offsets.finish(), self._items.finish())


class _GroupCollector:
    def __init__(self, like: Group, length: int | None) -> None:
        self._children = [_collector(child, length) for child in like.children]

    def add(self, piece: Column) -> None:
        for collector, child in zip(self._children, children_of(piece), strict=True):
            collector.add(child)

    def finish(self) -> Group:
        return Group(tuple(collector.finish() for collector in self._children))


_Collector: TypeAlias = _SizedArray | _GrowingArray | _ListsCollector | _GroupCollector
