"""Callers' tables as columns. pyarrow is loaded only once there is one to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np

from snapshot._model.columns import concat, layout, map_arrays
from snapshot._model.columns.conform import conform
from snapshot._model.python.intake import Typed
from snapshot._model.python.tabular import is_instance
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Mismatch

_IN_MEMORY_CLASSES = (
    "pyarrow.Table",
    "pyarrow.RecordBatch",
    "pandas.DataFrame",
    "polars.DataFrame",
)


class OpenTable:
    """Anything that `is_tabular`. A stream may open just once, and shows its attrs only then."""

    def __init__(self, data: Any) -> None:
        from snapshot import _arrow

        self.data = data
        self._num_records = 0
        # Whether it is all there already. A stream may reuse its buffers from batch to batch.
        self.is_in_memory = any(is_instance(data, name) for name in _IN_MEMORY_CLASSES)
        with self._counting_rows():
            self._schema, self._batches = _arrow.open_stream(data)

    @property
    def attrs(self) -> dict[str, Any] | None:
        """None unless it has some."""
        from snapshot import _arrow

        return _arrow.attrs_of(self.data, self._schema) or None

    def columns(self) -> Iterator[Typed]:
        """At least one column, so that the type is known."""
        from snapshot import _arrow

        is_empty = True
        with self._counting_rows():
            for batch in self._batches:
                yield _arrow.import_batch(batch)
                self._num_records += len(batch)
                is_empty = False
            if is_empty:
                node, _ = _arrow.import_schema(self._schema)
                yield node, layout.empty(node)

    def held_columns(self) -> list[Typed]:
        """All the `columns`, copied where they might not last."""
        if self.is_in_memory:
            return list(self.columns())
        return [(node, map_arrays(np.array, column)) for node, column in self.columns()]

    @contextmanager
    def _counting_rows(self) -> Iterator[None]:
        """Make a `Mismatch` count rows from the table's first."""
        try:
            yield
        except Mismatch as mismatch:
            mismatch.row = self._num_records + (mismatch.row or 0)
            raise


def arrow_column(data: Any) -> Typed:
    """An Arrow array or a series as one column. Through numpy, nulls would turn it into floats."""
    pieces = OpenTable(data).held_columns()
    joined = reduce(join, [node for node, _ in pieces])
    return joined, concat([conform(column, node, joined) for node, column in pieces])
