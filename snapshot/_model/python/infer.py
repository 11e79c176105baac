"""The type of a Python value."""

import datetime
import decimal
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np

from snapshot._model.python.coerce import PYTHON_NUMBERS, array_dtype, as_array, as_composite
from snapshot._model.python.composites import Ragged
from snapshot._model.types import (
    MAX_DEPTH,
    MAX_NODES,
    Field,
    ListOf,
    Node,
    Struct,
    Unknown,
    too_deep,
)
from snapshot._model.types.dtypes import Array
from snapshot._model.types.join import join, list_of
from snapshot._model.types.mismatch import Mismatch, within
from snapshot._text import quote
from snapshot.errors import LimitError

_NUMBER_ORDER = list(PYTHON_NUMBERS.values())
_DECIMAL_DTYPE = "decimal(38, 18)"


@dataclass
class NodeCount:
    """Refuses a type that has too many nodes before the rest of them are made."""

    count: int = 1

    def add(self, count: int) -> None:
        self.count += count
        if self.count > MAX_NODES:
            raise LimitError(f"a record has more than {MAX_NODES} fields, which is the limit")


def infer(value: Any) -> Node:
    return _infer(value, 1, NodeCount())


def join_items(items: Iterable[Node]) -> Node:
    """The type of a list's items, given that of each."""
    joined: Node = Unknown()
    for item in items:
        joined = join(joined, item, _wider_number)
    return joined


def _infer(value: Any, depth: int, nodes: NodeCount) -> Node:
    if depth > MAX_DEPTH:
        raise too_deep()
    if value is None:
        return Unknown(nullable=True)
    if isinstance(value, Mapping | tuple):
        return _infer_struct(value, depth, nodes)
    if isinstance(value, list):
        return _infer_list(value, depth, nodes)
    if (dtype := _scalar_dtype(value)) is not None:
        return Field(dtype)
    if (composite := as_composite(value)) is None:
        return _infer_array(as_array(value), depth, nodes)
    if isinstance(composite, Ragged):
        values, levels = composite.flat_values, composite.nested_row_splits
        shape = (None,) * (len(levels) + 1) + values.shape[1:]
        dtype = array_dtype(values).name
        return Field(dtype, shape, ragged_rank=len(levels), splits_dtype=levels[0].dtype)
    return Field(array_dtype(composite.values).name, composite.dense_shape.tolist(), sparse=True)


def _infer_struct(
    value: Mapping[Any, Any] | tuple[Any, ...], depth: int, nodes: NodeCount
) -> Struct:
    nodes.add(len(value))
    names = None if isinstance(value, tuple) else check_names(value)
    children = []
    for key, member in enumerate(value) if isinstance(value, tuple) else value.items():
        with within(key):
            children.append(_infer(member, depth + 1, nodes))
    return Struct(names, tuple(children))


def check_names(members: Mapping[Any, Any]) -> tuple[str, ...]:
    for name in members:
        if not isinstance(name, str):
            raise Mismatch(f"a dict's keys must be str, unlike {quote(name)}")
        if not name.isascii() and name.encode(errors="replace").decode() != name:
            raise Mismatch(f"the key {quote(name)} is not valid Unicode")
    return tuple(map(str.__str__, members))  # a str enum's value, not its name


def _infer_list(values: list[Any], depth: int, nodes: NodeCount) -> Node:
    types = set(map(type, values))
    if types <= {*PYTHON_NUMBERS, str, bytes, type(None)}:  # one of each type tells it all
        samples: Any = {type(value): value for value in values}.values()
    else:
        samples = {id(value): value for value in values}.values()
    # The items share one type, so only the largest counts.
    counts = [NodeCount(nodes.count) for _ in samples]
    item = join_items(map(_infer, samples, repeat(depth + 1), counts))
    nodes.count = max((found.count for found in counts), default=nodes.count)
    return list_of(item, len(values))


def _wider_number(left: str, right: str) -> str:
    """`[1, 2.5]` is a list of floats. Whether each value fits is checked when it is stored."""
    if left in _NUMBER_ORDER and right in _NUMBER_ORDER:
        return max(left, right, key=_NUMBER_ORDER.index)
    return left


def _infer_array(array: Array, depth: int, nodes: NodeCount) -> Node:
    if array.dtype == object:
        if array.shape == (0,):
            return ListOf(Unknown())
        if not all(isinstance(item, str | bytes | decimal.Decimal) for item in array.flat):
            return _infer(array.tolist(), depth + 1, nodes)
        if array.size:
            return Field(_scalar_dtype(array.flat[0]), array.shape)
    return Field(array_dtype(array).name, array.shape)


def _scalar_dtype(value: Any) -> str | None:
    for python_type, name in PYTHON_NUMBERS.items():
        if isinstance(value, python_type):
            return name
    match value:
        case str():
            return "text"
        case bytes() | bytearray() | memoryview():
            return "bytes"
        case decimal.Decimal():
            return _DECIMAL_DTYPE
        case datetime.datetime():
            unit = "ns" if getattr(value, "nanosecond", 0) else "us"
            return f"datetime64[{unit}, UTC]" if value.tzinfo else f"datetime64[{unit}]"
        case datetime.date():
            return "datetime64[D]"
        case datetime.timedelta():
            return "timedelta64[ns]" if getattr(value, "nanoseconds", 0) else "timedelta64[us]"
        case datetime.time():
            return "time64[us]"
        case np.generic():
            return array_dtype(np.asarray(value)).name
    return None
