"""Records as JSON values, with each field spelled as `convert` does in JSON Lines."""

import base64
from itertools import pairwise
from typing import Any

import numpy as np

from snapshot._formats.base import FlatTensor
from snapshot._model.dtypes import DType
from snapshot._model.types import Field, ListOf, Node, Struct
from snapshot._preview.excerpts import as_flat, first_items, is_string, num_items
from snapshot._preview.spelling import spell_item, string_start

# What is kept of a value that is too large to print.
_START_ITEMS = 100


def to_json(node: Node, value: Any, max_items: int) -> Any:
    if value is None:
        return None
    if isinstance(node, Struct):
        members = {key: to_json(n, value[key], max_items) for key, n in node.members.items()}
        return list(members.values()) if node.names is None else members
    if isinstance(node, ListOf):
        return [to_json(node.item, item, max_items) for item in value]
    assert isinstance(node, Field)
    if node.sparse:
        parts = zip(("indices", "values", "dense_shape"), node.parts, strict=True)
        return {name: _tensor(getattr(value, name), part.item) for name, part in parts}
    if node.ragged_rank:
        rows = _tensor(value.flat_values, node.item)
        for splits in reversed(value.nested_row_splits):
            rows = [rows[start:stop] for start, stop in pairwise(splits.tolist())]
        return rows
    if is_string(node):
        return _string(value, node.item, max_items)
    if isinstance(value, np.ndarray | FlatTensor) and num_items(as_flat(value)) > max_items:
        start = _tensor(first_items(as_flat(value), _START_ITEMS), node.item)
        return {"truncated": True, "shape": value.shape, "start": start}
    return _tensor(value, node.item)


def _string(value: Any, dtype: DType, max_items: int) -> Any:
    size = num_items(value) if isinstance(value, FlatTensor) else len(value)
    if size <= max_items:
        return _item(value, dtype)
    start = string_start(value, dtype, _START_ITEMS)[:_START_ITEMS]
    return {"truncated": True, "size_bytes": size, "start": _item(start, dtype)}


def _tensor(value: Any, dtype: DType) -> Any:
    if isinstance(value, str | bytes):
        return _item(value, dtype)
    array = np.asarray(value)
    if dtype.kind == "complex":
        return np.stack([array.real, array.imag], axis=-1).tolist()
    if dtype.is_number:
        return array.tolist()
    items = [_item(item, dtype) for item in array.reshape(-1)]
    return np.array(items, object).reshape(array.shape).tolist()


def _item(item: Any, dtype: DType) -> Any:
    if dtype.kind == "text":
        return item
    if dtype.kind == "bytes":
        return base64.b64encode(item).decode()
    if not dtype.is_string and np.isnat(item):
        return None
    return int(item.astype(np.int64)) if dtype.kind == "timedelta" else spell_item(item, dtype)
