"""A tensor whose rows have one shape is also a list of those rows. Both views share memory."""

import math

import numpy as np

from snapshot._model.columns import (
    Column,
    Items,
    Lists,
    array_of,
    even_offsets,
    lists_of,
    offsets_of,
    runs_of,
)
from snapshot._model.columns.layout import Tensors, pack_tensors, unpack_tensors
from snapshot._model.types import Field, ListOf, Node


def row_of(node: Node) -> Node | None:
    """What a list holds, or the rows of a tensor if they have a fixed shape."""
    if isinstance(node, ListOf):
        return node.item
    if isinstance(node, Field) and node.is_dense and node.shape and None not in node.shape[1:]:
        return Field(node.dtype, node.shape[1:])
    return None


def as_lists(node: Node, column: Column) -> Lists:
    """The column of a node that has a `row_of`, as lists of such rows."""
    if not isinstance(node, Field) or node.shape == (None,):
        return lists_of(column)
    row = row_of(node)
    assert isinstance(row, Field)
    if isinstance(column, np.ndarray):
        count, length = column.shape[:2]
        return Lists(even_offsets(count, length), column.reshape(count * length, *column.shape[2:]))
    tensors = unpack_tensors(node, column)
    offsets = offsets_of(array_of(tensors.shapes)[:, 0])
    return Lists(offsets, stack(row, int(offsets[-1]), tensors.items))


def as_tensors(field: Field, lists: Lists) -> Column:
    """Undo `as_lists`. Raises `Mismatch` if a list's length does not fit the field."""
    if field.shape == (None,):
        return lists
    row = row_of(field)
    assert isinstance(row, Field) and row.fixed_shape is not None
    shapes = np.empty((len(lists), 1 + len(row.fixed_shape)), np.int64)
    shapes[:, 0], shapes[:, 1:] = np.diff(lists.offsets), row.fixed_shape
    offsets = lists.offsets * math.prod(row.fixed_shape)
    return pack_tensors(field, Tensors(shapes, offsets, flatten(row, lists.items)))


def flatten(field: Field, column: Column) -> Items:
    """All the items of a field of fixed shape."""
    if isinstance(column, np.ndarray):
        return column.reshape(-1)
    return runs_of(lists_of(column).items if field.shape else column)


def stack(field: Field, count: int, items: Items) -> Column:
    """Undo `flatten`."""
    assert field.fixed_shape is not None
    if isinstance(items, np.ndarray):
        return items.reshape(count, *field.fixed_shape)
    return Lists(even_offsets(count, math.prod(field.fixed_shape)), items) if field.shape else items
