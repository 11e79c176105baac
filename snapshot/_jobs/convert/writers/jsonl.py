"""A stream as JSON Lines: one object for each record, with tensors as nested lists."""

import base64
import json
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa

from snapshot._arrow.tags import VALUE_COLUMN
from snapshot._jobs.convert.flows import Flow
from snapshot._model.columns import cut
from snapshot._model.decode import is_stacked, to_values
from snapshot._model.dtypes import Array, DType
from snapshot._model.types import Field, ListOf, Node, Struct, with_nullable

COMPRESSIONS = ("none", "gzip", "zstd", "bz2")

# Python's objects are many times the size of the arrays that they come from.
_PIECE_BYTES = 256 << 10
_PIECE_ROWS = 4096
_EPOCH = np.datetime64(0, "s")
_SPELLINGS: dict[str, Callable[[Any], str]] = {
    "text": str,
    "bytes": lambda value: base64.b64encode(value).decode(),
    "decimal": "{:f}".format,
}
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def write_jsonl(flow: Flow, sink: Any, compression: str) -> int:
    count = 0
    plain = compression == "none"
    with nullcontext(sink) if plain else pa.CompressedOutputStream(sink, compression) as stream:
        for node, column in flow.batches:
            for piece in cut(column, _PIECE_BYTES, _PIECE_ROWS):
                records = _values(node, piece)
                if not isinstance(node, Struct) or flow.widest.nullable:
                    records = [{VALUE_COLUMN: record} for record in records]
                stream.write("".join([_encode(record) + "\n" for record in records]).encode())
                count += len(piece)
    return count


def _values(node: Node, column: Any) -> Sequence[Any]:
    """One value for each row, made only of what JSON has."""
    if node.nullable:
        present = _values(with_nullable(node, False), column.items)
        return [present[a] if b > a else None for a, b in pairwise(column.offsets.tolist())]
    if isinstance(node, ListOf):
        items = _values(node.item, column.items)
        return [items[a:b] for a, b in pairwise(column.offsets.tolist())]
    if isinstance(node, Struct) and node.children:
        rows = zip(*map(_values, node.children, column.children), strict=True)
        # A tuple becomes an object too, since an array of mixed types would not read back.
        return [dict(zip(node.members, row, strict=True)) for row in rows]
    if isinstance(node, Struct):
        return [{}] * len(column)
    if not isinstance(node, Field):
        return to_values(node, column)
    if is_stacked(node):
        return list(_plain(column, node.item))
    values = to_values(node, column)
    if node.is_dense:
        return [_plain(value, node.item) for value in values]
    if node.sparse:
        return [
            {
                "indices": value.indices.tolist(),
                "values": _plain(value.values, node.item),
                "dense_shape": np.asarray(value.dense_shape).tolist(),
            }
            for value in values
        ]
    return [_nest(_plain(v.flat_values, node.item), v.nested_row_splits) for v in values]


def _nest(items: list[Any], nested_splits: Sequence[Array]) -> list[Any]:
    for splits in reversed(nested_splits):
        items = [items[a:b] for a, b in pairwise(splits.tolist())]
    return items


def _plain(value: Any, dtype: DType) -> Any:
    """A tensor as nested lists, or a scalar as itself."""
    if dtype.is_string:
        spell = _SPELLINGS[dtype.kind]
        is_tensor = isinstance(value, np.ndarray)
        return np.frompyfunc(spell, 1, 1)(value).tolist() if is_tensor else spell(value)
    array = np.asarray(value)
    if dtype.kind == "complex":
        return np.stack([array.real, array.imag], axis=-1).tolist()
    if dtype.is_number:
        return array.tolist()
    spelled: Any
    if dtype.kind == "datetime":
        spelled = np.datetime_as_string(array, timezone="UTC" if dtype.zone else "naive")
    elif dtype.kind == "time":
        spelled = np.strings.replace(np.datetime_as_string(_EPOCH + array), "1970-01-01T", "")
    else:
        spelled = array.astype(np.int64)
    return np.where(np.isnat(array), np.array(None), np.asarray(spelled).astype(object)).tolist()
