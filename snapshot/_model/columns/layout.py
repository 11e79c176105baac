"""Which shape of column each type uses.

| Type | Column |
|---|---|
| nullable | `Lists` of no item for a null and one for a value |
| `Struct` | `Group` of the members; `blank` if it has none, as is `Unknown` |
| `ListOf` | `Lists` of the item |
| ragged or sparse `Field` | `Group` of its `parts` |
| dense `Field` | as its `Form` says |

The items of a tensor are a 1-D array or, for strings, `Lists` of uint8.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from snapshot._model.columns import (
    Column,
    Group,
    Items,
    Lists,
    array_of,
    blank,
    children_of,
    even_offsets,
    group,
    items_of,
    lists_of,
    offsets_of,
    runs_of,
)
from snapshot._model.types import Field, ListOf, Node, Struct, describe, with_nullable
from snapshot._model.types.dtypes import Array, DType
from snapshot._model.types.mismatch import Mismatch


class Form(Enum):
    STACKED = auto()  # fixed shape and item size: one array
    STRING = auto()  # a scalar string: the items themselves
    FLAT = auto()  # the item count tells the shape: `Lists` of items
    SHAPED = auto()  # a `Group` of the shapes, and `Lists` of items


def form_of(field: Field) -> Form:
    if field.fixed_shape is None:
        return Form.FLAT if field.shape == (None,) else Form.SHAPED
    if not field.item.is_string:
        return Form.STACKED
    return Form.FLAT if field.shape else Form.STRING


@dataclass(frozen=True)
class Tensors:
    """A column of dense tensors in the one form that suits them all."""

    shapes: Items  # int64: a row per tensor, or `Lists` where the rank varies
    offsets: Array
    items: Items  # flat, in C order


def unpack_tensors(field: Field, column: Column) -> Tensors:
    """Take apart the column of a dense field, nulls aside."""
    form = form_of(field)
    if form is Form.SHAPED:
        sizes, flat = children_of(column)
        lists = lists_of(flat)
        return Tensors(items_of(sizes), lists.offsets, items_of(lists.items))
    if field.fixed_shape is None:
        lists = lists_of(column)
        return Tensors(np.diff(lists.offsets)[:, None], lists.offsets, items_of(lists.items))
    count, shape = len(column), field.fixed_shape
    shapes = np.broadcast_to(np.array(shape, np.int64), (count, len(shape)))
    if form is Form.FLAT:
        lists = lists_of(column)
        return Tensors(shapes, lists.offsets, items_of(lists.items))
    items = array_of(column).reshape(-1) if form is Form.STACKED else runs_of(column)
    return Tensors(shapes, even_offsets(count, math.prod(shape)), items)


def pack_tensors(field: Field, tensors: Tensors) -> Column:
    """The column of a dense field, nulls aside. Raises `Mismatch` if a shape does not fit."""
    shapes = fit_shapes(field, tensors.shapes)
    match form_of(field):
        case Form.STACKED:
            assert isinstance(tensors.items, np.ndarray) and field.fixed_shape is not None
            return tensors.items.reshape(len(shapes), *field.fixed_shape)
        case Form.STRING:
            return tensors.items
        case Form.FLAT:
            return Lists(tensors.offsets, tensors.items)
        case Form.SHAPED:
            return Group((shapes, Lists(tensors.offsets, tensors.items)))


def fit_shapes(field: Field, shapes: Items) -> Items:
    """Check the shapes against the field's, and hold them as it does."""
    count = len(shapes)
    if isinstance(shapes, np.ndarray):
        shapes = Lists(even_offsets(count, shapes.shape[1]), shapes.reshape(-1))
    if field.shape is None:
        return shapes
    wrong = np.diff(shapes.offsets) != len(field.shape)
    if not wrong.any():
        table: Array = shapes.items.reshape(count, len(field.shape))
        expected = np.array([-1 if size is None else size for size in field.shape], np.int64)
        wrong = ((table != expected) & (expected >= 0)).any(axis=1)
        if not wrong.any():
            return table
    row = int(wrong.argmax())
    found = tuple(shapes.items[shapes.offsets[row] : shapes.offsets[row + 1]].tolist())
    raise wrong_shape(field, found, row)


def wrong_shape(field: Field, shape: tuple[int | None, ...], row: int | None = None) -> Mismatch:
    return Mismatch(f"expected {describe(with_nullable(field, False))}, got shape {shape}", row)


def fixed_bytes(node: Node) -> int | None:
    """The size of each value, if the type fixes it. A null counts as a value."""
    if isinstance(node, Struct):
        sizes = list(map(fixed_bytes, node.children))
        return None if None in sizes else sum(filter(None, sizes))
    if isinstance(node, Field) and form_of(node) is Form.STACKED:
        return math.prod(node.fixed_shape or ()) * node.item.numpy.itemsize
    return None


def with_nulls(valid: Array, values: Column) -> Lists:
    """A nullable column, from whether each row has a value and those values alone."""
    return Lists(offsets_of(valid), values)


def without_nulls(node: Node, column: Column) -> Column:
    """The values of a column of that type, other than its nulls."""
    return lists_of(column).items if node.nullable else column


def no_items(dtype: DType) -> Items:
    items = np.empty(0, dtype.numpy)
    return Lists(np.zeros(1, np.int64), items) if dtype.is_string else items


def empty(node: Node) -> Column:
    """The column of no values."""
    no_offsets = np.zeros(1, np.int64)
    column: Column = blank(0)
    if isinstance(node, Struct):
        column = group([empty(child) for child in node.children], 0)
    elif isinstance(node, ListOf):
        column = Lists(no_offsets, empty(node.item))
    elif isinstance(node, Field) and not node.is_dense:
        column = Group(tuple(map(empty, node.parts)))
    elif isinstance(node, Field) and form_of(node) is Form.STACKED:
        column = np.empty((0, *(node.fixed_shape or ())), node.item.numpy)
    elif isinstance(node, Field):
        no_shapes = Lists(no_offsets, np.empty(0, np.int64))
        column = pack_tensors(node, Tensors(no_shapes, no_offsets, no_items(node.item)))
    return Lists(no_offsets, column) if node.nullable else column
