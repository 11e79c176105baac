"""Records as JSON values, with each field spelled as `convert` does in JSON Lines."""

from typing import Any

import numpy as np

from snapshot._display.excerpts import as_flat, first_items, is_string
from snapshot._display.json_spelling import field_to_json, tensor_to_json
from snapshot._display.spelling import string_start
from snapshot._formats.source import FlatTensor
from snapshot._model.types import Field, ListOf, Node, Struct
from snapshot._model.types.dtypes import DType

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
    if is_string(node):
        return _string(value, node.item, max_items)
    if isinstance(value, np.ndarray | FlatTensor) and as_flat(value).size > max_items:
        start = tensor_to_json(first_items(as_flat(value), _START_ITEMS), node.item)
        return {"truncated": True, "shape": value.shape, "start": start}
    return field_to_json(node, value)


def _string(value: Any, dtype: DType, max_items: int) -> Any:
    size = value.size if isinstance(value, FlatTensor) else len(value)
    if size <= max_items:
        return tensor_to_json(value, dtype)
    start = string_start(value, dtype, _START_ITEMS)[:_START_ITEMS]
    return {"truncated": True, "size_bytes": size, "start": tensor_to_json(start, dtype)}
