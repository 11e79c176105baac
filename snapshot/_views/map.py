"""A view of what a function makes of each record."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from snapshot._formats.source import Source
from snapshot._model.columns import Column, concat, cut, rows, size_bytes
from snapshot._model.columns.collect import collect
from snapshot._model.columns.selection import Selection, project, project_column
from snapshot._model.python.decode import to_values
from snapshot._model.types import Node, Unknown, check_limits, dtype_codes
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Mismatch, Path, schema_errors
from snapshot._threads import map_threaded, read_ahead
from snapshot._views.base import Records, View, numbered
from snapshot._views.functions import BatchFunction, Function, RecordFunction, WrongCount
from snapshot.errors import SchemaError

_SAMPLED_RECORDS = 16
_MAX_SAMPLE_BYTES = 64 << 20
# One call, or one thread's turn, takes at most this many records, and about this much in or out.
_MAX_CALL_RECORDS = 1024
_CALL_BYTES = 4 << 20


class Mapped(View):
    """Its records count as large as their inputs, since a function's results need not repeat."""

    def __init__(self, source: Source, function: Function, root: Node | None) -> None:
        self._function = function
        self._is_inferred = root is None
        root = _infer(source, function) if root is None else root
        super().__init__(source, root)
        self.metadata = replace(source.metadata, graph_hash="", dtype=tuple(dtype_codes(root)))
        self.is_whole, self.is_computed = False, True

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        return self._stream(self.source.scan(start, stop), start, selection)

    def scan_at(self, indices: Array, selection: Selection = None) -> Iterator[Column]:
        return self._stream(self.source.scan_at(indices), indices, selection)

    def read(self, start: int, stop: int, selection: Selection = None) -> Column:
        if stop - start == 1:
            return self._apply(self.source.read(start, stop), range(start, stop), selection)
        if not 0 < stop - start <= _MAX_CALL_RECORDS:
            return super().read(start, stop, selection)
        return self._apply_on_threads(self.source.read(start, stop), start, selection)

    def take(self, indices: Array, selection: Selection = None) -> Column:
        if len(indices) > _MAX_CALL_RECORDS:
            return collect(self.scan_at(indices, selection), len(indices))
        return self._apply_on_threads(self.source.take(indices), indices, selection)

    def record_reader(self, selection: Selection = None) -> Callable[[int], Any]:
        if not isinstance(self._function, RecordFunction):
            return super().record_reader(selection)
        read_input, apply = self.source.record_reader(), self._function.applier(self.root)
        node = project(self.root, selection)

        def read_record(index: int) -> Any:
            try:
                result = apply(read_input(index), index)
            except Mismatch as mismatch:
                raise self._misfit(mismatch, index) from None
            return to_values(node, project_column(self.root, result, selection))[0]

        return read_record

    def lengths(self, path: Path) -> Array:
        return Source.lengths(self, path)

    def _apply_on_threads(
        self, column: Column, records: int | Array, selection: Selection
    ) -> Column:
        shares = 1 if isinstance(self._function, BatchFunction) else self.threads
        parts = numbered(cut(column, _CALL_BYTES, -(-len(column) // shares)), records)
        results = map_threaded(
            lambda part: self._apply(*part, selection), list(parts), self.threads
        )
        whole: Column = concat(results)
        return whole

    def _stream(
        self, pieces: Iterator[Column], records: int | Array, selection: Selection
    ) -> Iterator[Column]:
        """Calls start small, since nothing yet tells how large the results are."""
        count = _SAMPLED_RECORDS

        def split(piece: Column) -> Iterator[Column]:
            while len(piece):
                part = next(cut(piece, _CALL_BYTES, count))
                piece = rows(piece, len(part), len(piece))
                yield part

        parts = numbered(chain.from_iterable(map(split, pieces)), records)
        calls = (partial(self._apply, *part, None) for part in parts)
        for result in read_ahead(calls, self.threads):
            fitting = len(result) * _CALL_BYTES // max(size_bytes(result), 1)
            count = min(max(fitting, 1), _MAX_CALL_RECORDS)
            yield project_column(self.root, result, selection)

    def _apply(self, column: Column, records: Records, selection: Selection) -> Column:
        try:
            result = self._function.apply(self.source, column, records, self.root)
        except Mismatch as mismatch:
            raise self._misfit(mismatch, int(records[mismatch.row or 0])) from None
        selected: Column = project_column(self.root, result, selection)
        return selected

    def _misfit(self, mismatch: Mismatch, record: int) -> SchemaError:
        if self._is_inferred and not isinstance(mismatch, WrongCount):
            mismatch.reason += "; the first records set the type, unless map is given schema="
        mismatch.row = 0
        return mismatch.to_error(record)


def _infer(source: Source, function: Function) -> Node:
    count = _SAMPLED_RECORDS
    if source.can_seek:  # otherwise even the length costs a pass
        affordable = max(_MAX_SAMPLE_BYTES // max(source.mean_record_bytes(), 1), 1)
        count = min(count, affordable, len(source))
    pieces = list(source.scan(0, count)) if count else []
    if not pieces:
        return Unknown()
    with schema_errors(0):
        root = function.infer(source, concat(pieces))
    check_limits(root)
    return root
