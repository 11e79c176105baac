"""Telling what kind of data a caller has handed over, and reading the tabular kinds as columns."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from snapshot._api.read.snapshot import Snapshot
from snapshot._model.columns import concat, layout, map_arrays
from snapshot._model.columns.conform import conform
from snapshot._model.python.intake import Typed
from snapshot._model.python.tabular import is_instance, is_tabular
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Mismatch

_IN_MEMORY_CLASSES = (
    "pyarrow.Table",
    "pyarrow.RecordBatch",
    "pandas.DataFrame",
    "polars.DataFrame",
)


@dataclass(frozen=True)
class Feed:
    """Records that a source format has already turned into columns."""

    batches: Iterator[Typed]
    attrs: dict[str, Any] | None


def check_records(records: Any) -> None:
    """Refuse what `write` would misread."""
    if isinstance(records, Feed):
        return
    is_iterable = isinstance(records, Iterable) or hasattr(records, "__getitem__")
    if isinstance(records, str | bytes) or not (is_iterable or is_tabular(records)):
        raise TypeError(f"expected records, columns or a table, not {type(records).__name__}")
    if _iterates_over_names(records):
        raise TypeError(
            f"iterating a {type(records).__name__} gives only its members' names; to store them "
            "as columns, pass {name: group[name] for name in group}"
        )
    if isinstance(records, tuple) and all(isinstance(r, np.ndarray) and r.ndim for r in records):
        lengths, shapes = {len(array) for array in records}, {array.shape for array in records}
        if len(lengths) == 1 and len(shapes) > 1:
            raise TypeError(
                "this tuple could be records or columns; pass records as a list, and columns "
                "as a dict or as zip(*columns)"
            )


def _iterates_over_names(data: Any) -> bool:
    """Whether it acts like a dict without being a `Mapping`, as a Zarr group does."""
    if isinstance(data, Mapping | Iterator) or is_tabular(data):
        return False
    if not all(hasattr(type(data), name) for name in ("keys", "__getitem__", "__iter__")):
        return False
    first = next(iter(data), None)
    return isinstance(first, str) and first in data.keys()  # noqa: SIM118


class OpenTable:
    """Anything that `is_tabular`. A stream may open just once, and shows its attrs only then."""

    def __init__(self, data: Any) -> None:
        from snapshot import _arrow

        self._data = data
        self._num_records = 0
        # Whether it is all there already. A stream may reuse its buffers from batch to batch.
        self.is_in_memory = any(is_instance(data, name) for name in _IN_MEMORY_CLASSES)
        with self._counting_rows():
            self._schema, self._batches = _arrow.open_stream(data)

    @property
    def attrs(self) -> dict[str, Any] | None:
        """None unless it is a snapshot, or has some."""
        from snapshot import _arrow

        if isinstance(self._data, Snapshot):
            return self._data.attrs
        return _arrow.attrs_of(self._data, self._schema) or None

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


def attrs_of(data: Any) -> dict[str, Any] | None:
    """The attrs that come with the data, if it is of a kind that has any."""
    return data.attrs if isinstance(data, Snapshot | Feed | OpenTable) else None


def arrow_column(data: Any) -> Typed:
    """An Arrow array or a series as one column. Through numpy, nulls would turn it into floats."""
    pieces = OpenTable(data).held_columns()
    joined = reduce(join, [node for node, _ in pieces])
    return joined, concat([conform(column, node, joined) for node, column in pieces])
