"""How long each value of a column is."""

import numpy as np

from snapshot._model.columns import Column, Lists, children_of, items_of, lists_of
from snapshot._model.columns.layout import Form, form_of
from snapshot._model.types import Field, ListOf, Node, Struct
from snapshot._model.types.dtypes import Array


def has_lengths(node: Node) -> bool:
    if isinstance(node, Field) and node.shape == ():
        return node.item.kind in ("text", "bytes")
    return not isinstance(node, Struct)


def lengths_of(node: Node, column: Column) -> Array:
    """As `Source.lengths` defines them, for a column without nulls."""
    if isinstance(node, ListOf):
        return _counts(column)
    if not isinstance(node, Field):
        return np.zeros(len(column), np.int64)
    if node.sparse:
        return _first_sizes(children_of(column)[2])
    if node.ragged_rank:
        return _counts(children_of(column)[1]) - 1
    if node.fixed_shape:
        return np.full(len(column), node.fixed_shape[0], np.int64)
    if form_of(node) is Form.SHAPED:
        return _first_sizes(children_of(column)[0])
    return _counts(column)


def _counts(column: Column) -> Array:
    counts: Array = np.diff(lists_of(column).offsets)
    return counts


def _first_sizes(column: Column) -> Array:
    shapes = items_of(column)
    if not isinstance(shapes, Lists):
        return shapes[:, 0].copy()
    sizes = np.zeros(len(shapes), np.int64)
    has_axes = _counts(shapes) > 0
    sizes[has_axes] = shapes.items[shapes.offsets[:-1][has_axes]]
    return sizes
