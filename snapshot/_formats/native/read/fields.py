"""Finding single fields in a stored column."""

import math
from collections.abc import Iterator
from typing import Any

from snapshot._formats.native.read.batch import read_rows
from snapshot._formats.native.read.fetch import compile_bounds
from snapshot._formats.source import FlatTensor
from snapshot._model.columns import Lists
from snapshot._model.columns.layout import Form, form_of
from snapshot._model.types import Field, Node, Struct
from snapshot._model.types.mismatch import Path


def field_columns(node: Node, column: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Each field's part of the column."""
    if not isinstance(node, Struct):
        yield path, column
    elif node.children:
        children = (column.items if node.nullable else column).children
        for (key, member), child in zip(node.members.items(), children, strict=True):
            yield from field_columns(member, child, (*path, key))


def flat_tensor(node: Node, column: Any, path: Path, row: int) -> FlatTensor | None:
    """One row's numeric tensor or a string's bytes, unread; None if the batch has none there."""
    if node.nullable:
        row, stop = compile_bounds(column)(row)
        if row == stop:
            return None
        column = column.items
    if isinstance(node, Struct):
        position = list(node.members).index(path[0])
        return flat_tensor(node.children[position], column.children[position], path[1:], row)
    if not isinstance(node, Field):
        return None
    if form_of(node) is Form.STACKED:
        tensor, shape, first = column, column.shape[1:], row * column.row_items
    else:
        lists = column.children[1] if form_of(node) is Form.SHAPED else column
        tensor, (first, stop) = lists.items, compile_bounds(lists)(row)
        shape = (stop - first,)
        if form_of(node) is Form.SHAPED:
            sizes: Any = read_rows(column.children[0], row, row + 1)
            shape = tuple((sizes.items if isinstance(sizes, Lists) else sizes[0]).tolist())
        if math.prod(shape) != stop - first or min(shape, default=0) < 0:
            raise tensor.access.damage("a shape disagrees with its item count", tensor.offset)
    return FlatTensor(shape, lambda start, stop: tensor.items(first + start, first + stop))
