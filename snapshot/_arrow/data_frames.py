"""pandas frames, both ways. Ordinary columns go through pyarrow; tensors sit shaped in cells."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, time, timedelta
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from snapshot._arrow.exporter import Exporter, top_level, top_level_columns
from snapshot._model.columns import Column, Group
from snapshot._model.columns.layout import empty
from snapshot._model.python.arrays import is_array_like
from snapshot._model.python.composites import Ragged, Sparse
from snapshot._model.python.decode import to_values
from snapshot._model.python.intake import Intake
from snapshot._model.types import Field, Node, Struct, Unknown
from snapshot._model.types.mismatch import Mismatch, within
from snapshot.errors import UnsupportedError

_PYARROW_REFUSALS = (pa.ArrowException, TypeError, ValueError, OverflowError)


def to_pandas(node: Node, pieces: Iterable[Column]) -> Any:
    """A frame with a column for each member of the records."""
    try:
        import pandas as pd
    except ImportError as error:
        hint = "pip install 'tensor-snapshot[pandas]'"
        raise ImportError(f"to_pandas needs pandas, from the `pandas` extra: {hint}") from error
    pieces = list(pieces) or [empty(node)]
    members = zip(*(top_level_columns(node, piece) for piece in pieces), strict=True)
    series = {
        str(key): _to_series(str(key), child, columns)
        for (key, child), columns in zip(top_level(node).items(), members, strict=True)
    }
    return pd.DataFrame(series, copy=True)  # a frame gets edited, but our buffers are read-only


def _to_series(name: str, node: Node, pieces: Iterable[Column]) -> Any:
    import pandas as pd

    if not _is_ordinary(node):
        values = [value for piece in pieces for value in to_values(node, piece)]
        is_complex = node in (Field("complex64"), Field("complex128"))
        dtype = node.item.numpy if isinstance(node, Field) and is_complex else object
        return pd.Series(np.fromiter(values, dtype, len(values)), dtype=dtype)
    exporter = Exporter(Struct((name,), (node,)))
    chunks = [batch[0] for piece in pieces for batch in exporter.batches(Group((piece,)))]
    column = pa.chunked_array(chunks)
    if pa.types.is_dictionary(column.type):  # the chunks' dictionaries become one
        column = column.cast(pa.dictionary(pa.int32(), column.type.value_type, column.type.ordered))
    try:
        series = column.to_pandas(types_mapper=_masked_dtype if node.nullable else None)
    except KeyError as error:  # how pandas 2 refuses a time zone
        raise UnsupportedError(f"pandas cannot hold the data: {error!r}") from error
    return series.rename(None)


def _is_ordinary(node: Node) -> bool:
    """Whether pandas has a dtype for the column, other than that of objects."""
    if not isinstance(node, Field) or node.shape != () or not node.is_dense:
        return False
    # Python's `time`, which pyarrow gives, has no nanoseconds.
    return node.item.kind != "complex" and node.dtype != "time64[ns]"


def _masked_dtype(arrow_type: pa.DataType) -> Any:
    """pandas' own nullable type, where pyarrow would give floats or objects."""
    import pandas as pd

    if pa.types.is_integer(arrow_type):
        return pd.api.types.pandas_dtype(str(arrow_type).title().replace("Uint", "UInt"))
    return pd.BooleanDtype() if pa.types.is_boolean(arrow_type) else None


def from_pandas(frame: Any) -> pa.Table:
    """The frame as a table, with its index first if that is more than the rows' positions."""
    fields, arrays = [], []
    for label, series in [*_index_columns(frame), *frame.items()]:
        with within(str(label)):
            field, array = _from_series(series)
        fields.append(field.with_name(str(label)))
        arrays.append(array)
    if not fields:
        return pa.Table.from_struct_array(pa.Array.from_buffers(pa.struct([]), len(frame), [None]))
    return pa.Table.from_arrays(arrays, schema=pa.schema(fields))


def _index_columns(frame: Any) -> list[tuple[Any, Any]]:
    index = frame.index
    # Filtering, sampling and joining leave such an index behind, in any order.
    if index.nlevels == 1 and index.name is None and (index.dtype.kind in "iu" or index.empty):
        return []
    columns = []
    for level, name in enumerate(index.names):
        values = index.get_level_values(level).to_series(index=index)
        if name is None:
            name = "index" if index.nlevels == 1 else f"level_{level}"
        if name not in frame.columns or not values.equals(frame[name]):
            columns.append((name, values))
    return columns


def _from_series(series: Any) -> tuple[pa.Field, pa.Array | pa.ChunkedArray]:
    """Each converter covers for the other; if both refuse, ours can name the record."""
    cells = series.dropna().to_numpy() if series.dtype == object else np.empty(0)
    if not _are_alike(cells):
        return _convert_cells(series)
    prefers_ours = len(cells) > 0 and _holds_tensors(cells[0])
    if not prefers_ours:
        with suppress(*_PYARROW_REFUSALS):
            return _convert_with_pyarrow(series)
    try:
        return _convert_cells(series)
    except Mismatch:
        if prefers_ours:
            with suppress(*_PYARROW_REFUSALS):
                return _convert_with_pyarrow(series)
        raise


def _are_alike(values: Any) -> bool:
    """Whether pyarrow would keep them all.

    It makes text among bytes bytes, and a datetime among dates a date, at any depth. It also drops
    the zone of a time, and the nanoseconds of pandas' own objects.
    """
    types = set(map(type, values))
    if types == {list}:
        return _are_alike(_present(chain.from_iterable(values)))
    if types == {dict}:
        members = defaultdict(list)
        for value in values:
            for key, member in value.items():
                members[key].append(member)
        return all(_are_alike(_present(member)) for member in members.values())
    if len(types) != 1:
        return types <= {int, float}
    if isinstance(values[0], time):
        return not any(value.tzinfo for value in values)
    if isinstance(values[0], datetime):
        is_finer = any(getattr(value, "nanosecond", 0) for value in values)
        return not is_finer and len({value.tzinfo is None for value in values}) == 1
    if isinstance(values[0], timedelta):
        return not any(getattr(value, "nanoseconds", 0) for value in values)
    return True


def _present(values: Iterable[Any]) -> Any:
    import pandas as pd

    cells = np.fromiter(values, object)
    return cells[pd.notna(cells)]


def _holds_tensors(cell: Any) -> bool:
    """Whether pyarrow would refuse the cell, or lose its shape or structure."""
    if isinstance(cell, dict | list):
        return any(map(_holds_tensors, cell.values() if isinstance(cell, dict) else cell))
    return isinstance(cell, tuple | Ragged | Sparse) or is_array_like(cell)


def _convert_with_pyarrow(series: Any) -> tuple[pa.Field, pa.Array | pa.ChunkedArray]:
    # A float column's NaNs stay NaNs, so that it remains one array.
    is_float = isinstance(series.dtype, np.dtype) and series.dtype.kind == "f"
    array = pa.array(series, from_pandas=not is_float)
    return pa.field("", array.type), array


def _convert_cells(series: Any) -> tuple[pa.Field, pa.Array]:
    cells = series.to_numpy()
    if cells.dtype == object:
        cells = [
            None if absent else cell for cell, absent in zip(cells, series.isna(), strict=True)
        ]
    node, column = Intake(Unknown(), None).read_columns(cells)
    batch = Exporter(Struct(("",), (node,))).batch(Group((column,)))
    return batch.field(0), batch.column(0)
