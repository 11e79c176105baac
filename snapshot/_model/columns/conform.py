"""Giving a column another type that holds the same values."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from snapshot._model.columns import (
    Column,
    Group,
    Items,
    Lists,
    children_of,
    even_offsets,
    group,
    layout,
    lists_of,
    offsets_of,
    runs_of,
)
from snapshot._model.columns.layout import Tensors, pack_tensors, unpack_tensors
from snapshot._model.columns.numbers import convert
from snapshot._model.columns.strings import convert_strings
from snapshot._model.types import Field, ListOf, Node, Struct, Unknown, with_nullable
from snapshot._model.types.dtypes import Array
from snapshot._model.types.join import check_keys, differs, item_of
from snapshot._model.types.mismatch import Mismatch, within


def conform(column: Column, source: Node, target: Node, *, rounding: bool = False) -> Column:
    """A column of type `source` as one of type `target`, sharing memory where it can.

    Always works if `target` is a join of `source`. Otherwise raises `Mismatch` at the first value
    that does not fit; `rounding` lets numbers lose precision.
    """
    if source is target or source == target:
        return column
    if not len(column):
        return layout.empty(target)
    if source.nullable or target.nullable:
        return _conform_nullable(column, source, target, rounding)
    if isinstance(source, Struct) and isinstance(target, Struct):
        return _conform_struct(column, source, target, rounding)
    if isinstance(source, Field) and isinstance(target, Field):
        return _conform_field(column, source, target, rounding)
    if isinstance(target, ListOf) and (item := item_of(source)) is not None:
        lists = _as_rows(column, source) if isinstance(source, Field) else lists_of(column)
        with counting_rows(lists.offsets):
            return Lists(lists.offsets, conform(lists.items, item, target.item, rounding=rounding))
    if isinstance(source, ListOf) and isinstance(target, Field) and target.is_dense:
        return _stack_lists(lists_of(column), source, target, rounding)
    raise differs(target, source)


@contextmanager
def counting_rows(offsets: Array) -> Iterator[None]:
    """Report a mismatch in an item at the row that holds the item."""
    try:
        yield
    except Mismatch as mismatch:
        mismatch.row = int(np.searchsorted(offsets, mismatch.row or 0, "right")) - 1
        raise


def _conform_nullable(column: Column, source: Node, target: Node, rounding: bool) -> Column:
    lists = lists_of(column) if source.nullable else Lists(even_offsets(len(column), 1), column)
    if not target.nullable and len(lists.items) < len(lists):
        raise Mismatch("it is None, but not nullable", int(np.diff(lists.offsets).argmin()))
    with counting_rows(lists.offsets):
        plain_source, plain_target = with_nullable(source, False), with_nullable(target, False)
        values = conform(lists.items, plain_source, plain_target, rounding=rounding)
    return Lists(lists.offsets, values) if target.nullable else values


def _conform_struct(column: Column, source: Struct, target: Struct, rounding: bool) -> Column:
    if (source.names is None) != (target.names is None):
        raise differs(target, source)
    check_keys(target.members, source.members)
    found = dict(zip(source.members, children_of(column), strict=True))
    children = []
    for key, member in target.members.items():
        with within(key):
            children.append(conform(found[key], source.members[key], member, rounding=rounding))
    return group(children, len(column))


def _conform_field(column: Column, source: Field, target: Field, rounding: bool) -> Column:
    if (source.ragged_rank, source.sparse) != (target.ragged_rank, target.sparse):
        raise differs(target, source)
    if not source.is_dense:
        _check_outer_shape(column, target)
        parts = zip(children_of(column), source.parts, target.parts, strict=True)
        return Group(tuple(conform(*part, rounding=rounding) for part in parts))
    tensors = unpack_tensors(source, column)
    with counting_rows(tensors.offsets):
        items: Items
        if isinstance(tensors.items, Lists):
            items = convert_strings(tensors.items, source.item, target.item)
        else:
            items = convert(tensors.items, source.item, target.item, rounding=rounding)
    return pack_tensors(target, replace(tensors, items=items))


def _check_outer_shape(column: Column, field: Field) -> None:
    """Check the sizes of a ragged or sparse field that its parts' types do not carry."""
    if field.sparse:
        layout.fit_shapes(field, runs_of(children_of(column)[2]))
    elif field.shape is not None and field.shape[0] is not None:
        counts = np.diff(lists_of(children_of(column)[1]).offsets) - 1
        if (wrong := counts != field.shape[0]).any():
            row = int(wrong.argmax())
            raise Mismatch(f"expected {field.shape[0]} rows, got {counts[row]}", row)


def _as_rows(column: Column, field: Field) -> Lists:
    """Each tensor as the list of its rows."""
    tensors = unpack_tensors(field, column)
    assert isinstance(tensors.shapes, np.ndarray) and field.shape
    counts = tensors.shapes[:, 0]
    shapes = np.repeat(tensors.shapes[:, 1:], counts, axis=0)
    row_tensors = Tensors(shapes, offsets_of(shapes.prod(axis=1)), tensors.items)
    return Lists(offsets_of(counts), pack_tensors(Field(field.dtype, field.shape[1:]), row_tensors))


def _stack_lists(lists: Lists, source: ListOf, target: Field, rounding: bool) -> Column:
    """Each list as one tensor, if its items agree in shape."""
    inner = _inner_shape(source.item) if target.shape is None else target.shape[1:]
    if target.shape == ():
        raise differs(target, source)
    row_field = Field(target.dtype, inner)
    counts = np.diff(lists.offsets)
    with counting_rows(lists.offsets):
        stacked = conform(lists.items, source.item, row_field, rounding=rounding)
        row_tensors = unpack_tensors(row_field, stacked)
        assert isinstance(row_tensors.shapes, np.ndarray)
        shapes = np.empty((len(lists), 1 + len(inner)), np.int64)
        shapes[:] = [0, *(size or 0 for size in inner)]
        shapes[:, 0] = counts
        shapes[counts > 0, 1:] = row_tensors.shapes[lists.offsets[:-1][counts > 0]]
        uneven = (np.repeat(shapes[:, 1:], counts, axis=0) != row_tensors.shapes).any(axis=1)
        if uneven.any():
            raise Mismatch("the list is not rectangular", int(uneven.argmax()))
    offsets = row_tensors.offsets[lists.offsets]
    return pack_tensors(target, Tensors(shapes, offsets, row_tensors.items))


def _inner_shape(item: Node) -> tuple[None, ...]:
    """A shape that admits any value of a list's item."""
    if isinstance(item, ListOf):
        return (None, *_inner_shape(item.item))
    if isinstance(item, Unknown | Struct):
        return ()
    return (None,) * len(item.shape or ())
