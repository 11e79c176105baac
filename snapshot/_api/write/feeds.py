"""Telling what kind of data a caller has handed over, and reading the tabular kinds as columns."""

from collections.abc import Iterable, Iterator, Mapping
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


def attrs_of(data: Any) -> dict[str, Any] | None:
    """The attrs that come with the data. None unless it is a snapshot, or a table with some."""
    if isinstance(data, Snapshot | Feed):
        return data.attrs
    if not is_tabular(data):
        return None
    from snapshot import _arrow

    return _arrow.attrs_of(data) or None


def is_in_memory(data: Any) -> bool:
    """Whether a table is all there already. A stream may reuse its buffers from batch to batch."""
    classes = ("pyarrow.Table", "pyarrow.RecordBatch", "pandas.DataFrame", "polars.DataFrame")
    return any(is_instance(data, name) for name in classes)


def arrow_columns(data: Any) -> Iterator[Typed]:
    """At least one column, so that the type is known. A `Mismatch` counts rows from the first."""
    from snapshot import _arrow

    num_records, is_empty = 0, True
    try:
        schema, batches = _arrow.open_stream(data)
        for batch in batches:
            yield _arrow.import_batch(batch)
            num_records, is_empty = num_records + len(batch), False
        if is_empty:
            node, _ = _arrow.import_schema(schema)
            yield node, layout.empty(node)
    except Mismatch as mismatch:
        mismatch.row = num_records + (mismatch.row or 0)
        raise


def held_arrow_columns(data: Any) -> list[Typed]:
    """All of `arrow_columns`, copied where they might not last."""
    if is_in_memory(data):
        return list(arrow_columns(data))
    return [(node, map_arrays(np.array, column)) for node, column in arrow_columns(data)]


def arrow_column(data: Any) -> Typed:
    """An Arrow array or a series as one column. Through numpy, nulls would turn it into floats."""
    pieces = held_arrow_columns(data)
    joined = reduce(join, [node for node, _ in pieces])
    return joined, concat([conform(column, node, joined) for node, column in pieces])
