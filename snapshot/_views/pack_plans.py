"""Which items of which documents each packed record holds. These plans must never change.

Places count items in all the documents joined, separators included. `offsets` has the place at
which each document starts, and then the end.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from snapshot._model.columns import expand_ranges, offsets_of
from snapshot._model.types.dtypes import Array

# Whole documents are fitted among neighbours that fill this many records.
_WINDOW_RECORDS = 1 << 14
_TRIED_PAIRS = 32
# A fit that fills less of its records than this is tried a second way.
_GOOD_FILL = 0.98
# Short segments that are fitted apart are chosen to fill this much, as no fit is perfect.
_AIMED_FILL = 0.995

# Sizes that share a record, and the number of such records.
_Pattern = tuple[list[int], int]


@dataclass(frozen=True)
class Segments:
    """Runs of items, none of them empty, in the order in which some records hold them."""

    rows: Array  # which of the records
    documents: Array
    starts: Array  # within the document
    sizes: Array


class Plan(ABC):
    def __init__(self, offsets: Array, length: int) -> None:
        self.offsets, self.length = offsets, length

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def segments(self, records: Array) -> Segments: ...


class CutPlan(Plan):
    """The joined documents, cut at every multiple of the length."""

    def __len__(self) -> int:
        return int(self.offsets[-1]) // self.length

    def segments(self, records: Array) -> Segments:
        offsets, begins = self.offsets, records * self.length
        firsts = offsets.searchsorted(begins, "right") - 1
        counts = offsets.searchsorted(begins + self.length) - firsts
        rows, documents = np.repeat(np.arange(len(records)), counts), expand_ranges(firsts, counts)
        places = np.maximum(offsets[documents], begins[rows])
        sizes = np.minimum(offsets[documents + 1], begins[rows] + self.length) - places
        kept = sizes > 0
        return Segments(
            rows[kept], documents[kept], (places - offsets[documents])[kept], sizes[kept]
        )


class WholePlan(Plan):
    """A document that is too long fills records of its own, and its rest is fitted like others."""

    def __init__(self, offsets: Array, length: int) -> None:
        super().__init__(offsets, length)
        marks = np.arange(0, offsets[-1], length * _WINDOW_RECORDS)
        edges = np.unique(np.append(offsets.searchsorted(marks), len(offsets) - 1)).tolist()
        windows = [_fit(offsets[start : stop + 1], length) for start, stop in pairwise(edges)]
        nothing = np.empty(0, np.int64)
        self._places = np.concatenate([nothing, *(places for places, _ in windows)])
        self._bounds = offsets_of(np.concatenate([nothing, *(counts for _, counts in windows)]))

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def segments(self, records: Array) -> Segments:
        firsts = self._bounds[records]
        counts = self._bounds[records + 1] - firsts
        places = self._places[expand_ranges(firsts, counts)]
        documents = self.offsets.searchsorted(places, "right") - 1
        sizes = np.minimum(self.offsets[documents + 1] - places, self.length)
        rows = np.repeat(np.arange(len(records)), counts)
        return Segments(rows, documents, places - self.offsets[documents], sizes)


def _fit(offsets: Array, length: int) -> tuple[Array, Array]:
    """The place of each segment, record by record, and how many segments each record has.

    Segments keep their order within a record, and records have the order of their first segments.
    """
    cuts = -(-np.diff(offsets) // length)
    places = np.repeat(offsets[:-1], cuts) + expand_ranges(np.zeros_like(cuts), cuts) * length
    sizes = np.diff(places, append=offsets[-1])
    slot_sizes: list[int] = []
    slot_counts: list[int] = []
    for pattern, repeats in _best_patterns(sizes, length):
        slot_sizes += pattern * repeats
        slot_counts += [len(pattern)] * repeats
    records = np.empty_like(places)
    slots = np.repeat(np.arange(len(slot_counts)), slot_counts)
    records[sizes.argsort(kind="stable")] = slots[np.argsort(slot_sizes, kind="stable")]
    leaders = np.unique(records, return_index=True)[1][records]
    return places[leaders.argsort(kind="stable")], np.unique(leaders, return_counts=True)[1]


def _best_patterns(sizes: Array, length: int) -> list[_Pattern]:
    """Where few segments fill a record, the long ones use up short ones that fit better together.

    So the shortest, of which a record takes one more than of the rest, are also fitted apart.
    """
    together = list(_Stock(sizes).patterns(length))
    if sizes.sum() >= _GOOD_FILL * length * _num_records(together):
        return together
    ascending = np.sort(sizes)
    means = ascending.cumsum() / np.arange(1, len(sizes) + 1)
    per_record = length // means[np.count_nonzero(sizes < length) - 1] + 1
    num_short = np.count_nonzero(means * per_record <= _AIMED_FILL * length)
    parts = np.split(ascending, [num_short])
    apart = [pattern for part in parts for pattern in _Stock(part).patterns(length)]
    return min(together, apart, key=_num_records)


def _num_records(patterns: list[_Pattern]) -> int:
    return sum(repeats for _, repeats in patterns)


class _Stock:
    """How many segments of each size are still to be fitted."""

    def __init__(self, sizes: Array) -> None:
        distinct, counts = np.unique(sizes, return_counts=True)
        self._sizes: list[int] = distinct.tolist()
        self._counts: dict[int, int] = dict(zip(self._sizes, counts.tolist(), strict=True))

    def patterns(self, length: int) -> Iterator[_Pattern]:
        while self._sizes:
            pattern = [self._sizes[-1]]
            self._remove(pattern[0], 1)
            room = length - pattern[0]
            while chosen := self._choose(room):
                for size in chosen:
                    self._remove(size, 1)
                pattern += chosen
                room -= sum(chosen)
            needs = Counter(pattern).items()
            more = min(self._counts[size] // count for size, count in needs)
            for size, count in needs if more else ():
                self._remove(size, count * more)
            yield pattern, 1 + more

    def _choose(self, room: int) -> list[int]:
        """The largest size that fits or, if they leave less room, two of about half of it."""
        sizes = self._sizes
        if not (fitting := bisect_right(sizes, room)):
            return []
        best = [sizes[fitting - 1]]
        if room > 2 * best[0]:
            return best * min(self._counts[best[0]], max(room // best[0] - 2, 1))
        middle = bisect_right(sizes, room // 2)
        for small in reversed(sizes[max(middle - _TRIED_PAIRS, 0) : middle]):
            if sum(best) == room:
                break
            large = sizes[bisect_right(sizes, room - small) - 1]
            if small + large > sum(best) and (small != large or self._counts[small] > 1):
                best = [large, small]
        return best

    def _remove(self, size: int, count: int) -> None:
        self._counts[size] -= count
        if not self._counts[size]:
            del self._sizes[bisect_left(self._sizes, size)]
