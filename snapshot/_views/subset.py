"""A view of some records, in any order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from snapshot._formats.source import FlatTensor, Source
from snapshot._formats.statistics import Statistics
from snapshot._model.columns import Column
from snapshot._model.columns.selection import Selection
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path
from snapshot._views.base import View
from snapshot._views.rows import Rows, Span, compose_rows

# A scan computes few indices before its first piece, and more each time after that.
_FIRST_PLANNED_RECORDS = 1 << 15
_MAX_PLANNED_RECORDS = 1 << 20
# A longer read is streamed, and so has the help of threads.
_MAX_TAKEN_RECORDS = 4096
_OFFSET_BYTES = 8


class Subset(View):
    """The records of `source` at `rows`. A subset of a subset reads from what that one reads."""

    def __init__(self, source: Source, rows: Rows) -> None:
        self._given_rows = rows
        if isinstance(source, Subset):
            rows = compose_rows(source.rows, rows)
            source = source.source
        super().__init__(source, source.root)
        self.rows: Rows = rows
        self.metadata = replace(source.metadata, num_elements=len(rows))
        self.is_whole = False
        is_run = isinstance(rows, Span) and rows.indices.step == 1
        self._first = rows.lookup()(0) if is_run and len(rows) else None

    def __len__(self) -> int:
        return len(self.rows)

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        start, stop, _ = slice(start, stop).indices(len(self))
        if self._first is not None and start < stop:
            return self.source.scan(self._first + start, self._first + stop, selection)
        plans = (self.rows.between(*bounds) for bounds in _growing_runs(start, stop))
        return chain.from_iterable(self.source.scan_at(plan, selection) for plan in plans)

    def scan_at(self, indices: Array, selection: Selection = None) -> Iterator[Column]:
        return self.source.scan_at(self.rows.at(indices), selection)

    def read(self, start: int, stop: int, selection: Selection = None) -> Column:
        if self._first is not None:
            return self.source.read(self._first + start, self._first + stop, selection)
        if 0 < stop - start <= _MAX_TAKEN_RECORDS:
            return self.source.take(self.rows.between(start, stop), selection)
        return super().read(start, stop, selection)

    def take(self, indices: Array, selection: Selection = None) -> Column:
        return self.source.take(self.rows.at(indices), selection)

    def record_reader(self, selection: Selection = None) -> Callable[[int], Any]:
        read_record, index_at = self.source.record_reader(selection), self.rows.lookup()
        return lambda position: read_record(index_at(position))

    def open_tensor(self, index: int, path: Path) -> FlatTensor | None:
        return self.source.open_tensor(self.rows.lookup()(index), path)

    def lengths(self, path: Path) -> Array:
        # A few records can be less to read than the offsets of them all.
        is_small = len(self) * self.mean_record_bytes() < len(self.source) * _OFFSET_BYTES
        if is_small or self.is_computed:
            return Source.lengths(self, path)
        return self.source.lengths(path).take(self.rows.between(0, len(self)))

    def statistics(self, paths: Sequence[Path]) -> Statistics | None:
        found = self.source.statistics(paths) if len(self) else None
        if found is None or (starts := self.rows.count_below(found.starts)) is None:
            return None
        return found.narrowed(starts)

    def indices(self) -> Array:
        return self._given_rows.between(0, len(self))


def _growing_runs(start: int, stop: int) -> Iterator[tuple[int, int]]:
    count = _FIRST_PLANNED_RECORDS
    while start < stop:
        yield start, min(start + count, stop)
        start, count = start + count, min(8 * count, _MAX_PLANNED_RECORDS)
