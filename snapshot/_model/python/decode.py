"""Columns as the Python values that callers see. Arrays are read-only views of the column."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, repeat
from typing import Any

import numpy as np

from snapshot._model.columns import Column, Lists, array_of, children_of, lists_of, runs_of
from snapshot._model.columns.layout import Form, form_of, unpack_tensors
from snapshot._model.columns.strings import decode_strings
from snapshot._model.python.composites import Ragged, Sparse
from snapshot._model.types import Field, ListOf, Node, Struct
from snapshot._model.types.dtypes import Array, read_only


def is_stacked(node: Node) -> bool:
    """Whether callers get the node's column as one array."""
    return isinstance(node, Field) and not node.nullable and form_of(node) is Form.STACKED


def compile_columns(node: Node) -> Callable[[Any], Any]:
    """The function from a column to the structure of one record, with all rows at each field."""
    if isinstance(node, Struct) and not node.nullable:
        return partial(_members, node.names, list(map(compile_columns, node.children)))
    if is_stacked(node):
        return read_only
    if isinstance(node, Field) and not node.nullable and form_of(node) is Form.STRING:
        return partial(decode_strings, dtype=node.item)
    return partial(to_values, node)


def _members(
    names: tuple[str, ...] | None, functions: list[Callable[[Any], Any]], column: Column
) -> Any:
    members = map(operator.call, functions, children_of(column))
    return tuple(members) if names is None else dict(zip(names, members, strict=True))


def to_values(node: Node, column: Column) -> list[Any]:
    """One Python value for each row."""
    if not node.nullable:
        return _present_values(node, column)
    lists = lists_of(column)
    values = _present_values(node, lists.items)
    if len(values) == len(column):
        return values
    return [values[a] if b > a else None for a, b in pairwise(lists.offsets.tolist())]


def _present_values(node: Node, column: Column) -> list[Any]:
    if isinstance(node, Struct):
        members = map(to_values, node.children, children_of(column))
        rows = zip(*members, strict=True) if node.children else repeat((), len(column))
        if node.names is None:
            return list(rows)
        return list(map(dict, map(zip, repeat(node.names), rows)))
    if isinstance(node, ListOf):
        lists = lists_of(column)
        return _split(to_values(node.item, lists.items), lists.offsets)
    if not isinstance(node, Field):
        return [None] * len(column)
    if node.is_dense:
        return _tensors(node, column)
    composite = Sparse._from_checked if node.sparse else Ragged._from_checked
    return list(map(composite, *map(_tensors, node.parts, children_of(column))))


def _split(items: Sequence[Any] | Array, offsets: Array) -> list[Any]:
    return [items[start:stop] for start, stop in pairwise(offsets.tolist())]


def _tensors(field: Field, column: Column) -> list[Any]:
    form = form_of(field)
    if form is Form.STACKED:
        return list(read_only(array_of(column)))
    if form is Form.STRING:
        return decode_strings(runs_of(column), field.item)
    tensors = unpack_tensors(field, column)
    items = tensors.items
    if isinstance(items, Lists):
        items = np.fromiter(decode_strings(items, field.item), object, len(items))
    flat = _split(read_only(items), tensors.offsets)
    if field.shape is not None and len(field.shape) == 1:
        return flat
    if isinstance(tensors.shapes, Lists):
        shapes = _split(tensors.shapes.items.tolist(), tensors.shapes.offsets)
    else:
        shapes = tensors.shapes.tolist()
    return [t.reshape(shape) if shape else t[0] for t, shape in zip(flat, shapes, strict=True)]


def writable(value: Any) -> Any:
    """The value with a writable copy of each of its arrays."""
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, dict):
        return {key: writable(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(writable, value))
    if isinstance(value, Ragged):
        return Ragged._from_checked(*map(np.copy, (value.flat_values, *value.nested_row_splits)))
    if isinstance(value, Sparse):
        return Sparse._from_checked(*map(np.copy, (value.indices, value.values, value.dense_shape)))
    return value
