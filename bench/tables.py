"""Arrow tables as the common ground on which results of every library are compared."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class WrongResultError(Exception):
    """A contender's result is not the workload's data, so its time would mean nothing."""


def from_columns(columns: Mapping[str, Any]) -> pa.Table:
    """A table in types that every peer stores: tensors become flat lists."""
    return pa.table({name: _to_array(column) for name, column in columns.items()})


def from_records(records: Sequence[Mapping[str, Any]]) -> pa.Table:
    return from_columns({name: [record[name] for record in records] for name in records[0]})


def check(is_right: bool, what: str) -> None:
    if not is_right:
        raise WrongResultError(what)


def check_equal(actual: pa.Table, expected: pa.Table, who: str) -> None:
    """Require the same values of the same dtypes, in whichever list or string layout."""
    names = sorted(actual.column_names)
    check(names == sorted(expected.column_names), f"{who} returned the columns {names}")
    for name in names:
        is_equal = _contents(actual[name]) == _contents(expected[name])
        check(is_equal, f"{who} returned other values for {name!r}")


def _to_array(column: Any) -> pa.Array:
    if not isinstance(column[0], np.ndarray):
        return pa.array(column)
    if column[0].dtype.name == "bfloat16":
        column = column.view(np.uint16)  # Arrow has no such type, so the peers store its bits
    if isinstance(column, np.ndarray) and column.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(column.reshape(-1), column[0].size)
    offsets = np.cumsum([0, *(item.size for item in column)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, np.concatenate(column, axis=None))


def _contents(column: pa.ChunkedArray) -> list[pa.ChunkedArray]:
    if isinstance(column.type, pa.BaseExtensionType):
        column = pa.chunked_array([c.storage for c in column.chunks], column.type.storage_type)
    if pa.types.is_nested(column.type):
        return [pc.list_value_length(column).cast(pa.int64()), pc.list_flatten(column)]
    return [column if pa.types.is_primitive(column.type) else column.cast(pa.large_binary())]
