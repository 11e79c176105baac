"""Which records a subset holds: a sequence of indices, computed wherever it need not be stored."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapshot._model.types.dtypes import Array
from snapshot._views.randomness import MAX_SORTED_LENGTH, mix_bits, random_keys, sorted_at_random


class Rows(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def at(self, positions: Array) -> Array:
        """The indices at these positions. Both are int64."""

    @abstractmethod
    def lookup(self) -> Callable[[int], int]:
        """A function that is `at` for one position, and much quicker at that."""

    def between(self, start: int, stop: int) -> Array:
        return self.at(np.arange(start, stop))

    def count_below(self, bounds: Array) -> Array | None:
        """How many of the indices lie below each bound. None unless they ascend."""
        return None


@dataclass(frozen=True)
class Span(Rows):
    indices: range

    def __len__(self) -> int:
        return len(self.indices)

    def at(self, positions: Array) -> Array:
        indices: Array = positions * self.indices.step + self.indices.start
        return indices

    def lookup(self) -> Callable[[int], int]:
        return self.indices.__getitem__

    def count_below(self, bounds: Array) -> Array | None:
        start, step = self.indices.start, self.indices.step
        return np.clip(-((start - bounds) // step), 0, len(self)) if step > 0 else None


@dataclass(frozen=True, eq=False)
class Listed(Rows):
    indices: Array

    def __len__(self) -> int:
        return len(self.indices)

    def at(self, positions: Array) -> Array:
        return self.indices.take(positions)

    def lookup(self) -> Callable[[int], int]:
        return self.indices.data.__getitem__

    def between(self, start: int, stop: int) -> Array:
        return self.indices[start:stop]

    def count_below(self, bounds: Array) -> Array | None:
        ascends = (self.indices[1:] > self.indices[:-1]).all()
        return self.indices.searchsorted(bounds) if ascends else None


class _Shuffled(Rows):
    """A Feistel network on the cells of the smallest square that has `length` of them.

    Each round's function is a table as long as the square's side, so that one position takes four
    look-ups. What lands in one of the few cells past the end goes through again.
    """

    def __init__(self, length: int, labels: tuple[object, ...]) -> None:
        self._length, self._labels = length, labels
        self._side = math.isqrt(length - 1) + 1
        cells = np.arange(self._side, dtype=np.uint64)
        self._tables = [
            (mix_bits(cells + key) % self._side).astype(np.int64)
            for key in random_keys(4, length, *labels)
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shuffled, (self._length, self._labels)

    def __len__(self) -> int:
        return self._length

    def at(self, positions: Array) -> Array:
        scramble = _feistel(self._side, *self._tables)
        indices: Array = scramble(positions)
        while len(outside := np.flatnonzero(indices >= self._length)):
            indices[outside] = scramble(indices[outside])
        return indices

    def lookup(self) -> Callable[[int], int]:
        length, scramble = self._length, _feistel(self._side, *(t.data for t in self._tables))

        def index_at(position: int) -> int:
            while (position := scramble(position)) >= length:
                pass
            return position

        return index_at


def _feistel(side: int, first: Any, second: Any, third: Any, fourth: Any) -> Callable[[Any], Any]:
    """A permutation of the cells, for one or for an array of them."""

    def scramble(cell: Any) -> Any:
        row, column = divmod(cell, side)
        row = (row + first[column]) % side
        column = (column + second[row]) % side
        row = (row + third[column]) % side
        return row * side + (column + fourth[row]) % side

    return scramble


@dataclass(frozen=True)
class _Composed(Rows):
    outer: Rows
    inner: Rows

    def __len__(self) -> int:
        return len(self.inner)

    def at(self, positions: Array) -> Array:
        return self.outer.at(self.inner.at(positions))

    def lookup(self) -> Callable[[int], int]:
        outer, inner = self.outer.lookup(), self.inner.lookup()
        return lambda position: outer(inner(position))


def span(indices: range) -> Span:
    """The step of fewer than two indices means nothing, and need not even fit an int64."""
    if len(indices) < 2:
        return Span(range(indices.start, indices.start + 1) if indices else range(0))
    return Span(indices)


def shuffled(length: int, *labels: object) -> Rows:
    """A permutation of `range(length)` that the labels fix, for good."""
    if length <= MAX_SORTED_LENGTH:
        return Listed(sorted_at_random(length, random_keys(1, length, *labels)[0]))
    return _Shuffled(length, labels)


def compose_rows(outer: Rows, inner: Rows) -> Rows:
    """Those of `outer` at the positions `inner`. They are listed only if either already is."""
    if isinstance(outer, Span) and isinstance(inner, Span):
        start, step = outer.indices.start, outer.indices.step
        ours = inner.indices
        return span(range(start + step * ours.start, start + step * ours.stop, step * ours.step))
    if isinstance(outer, Listed) or isinstance(inner, Listed):
        return Listed(outer.at(inner.between(0, len(inner))))
    if isinstance(outer, _Composed) and isinstance(outer.inner, Span) and isinstance(inner, Span):
        return _Composed(outer.outer, compose_rows(outer.inner, inner))
    return _Composed(outer, inner)
