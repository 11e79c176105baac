"""Proving that a column from outside holds what its type says."""

import codecs

import numpy as np

from snapshot._model.columns import (
    Column,
    Items,
    Lists,
    Runs,
    array_of,
    children_of,
    lists_of,
    runs_of,
)
from snapshot._model.columns.layout import Form, fit_shapes, form_of, unpack_tensors
from snapshot._model.types import MAX_RANK, Field, ListOf, Node, Struct
from snapshot._model.types.dtypes import Array, DType
from snapshot._model.types.mismatch import Mismatch, within

_TEXT_CHUNK_BYTES = 1 << 20


def check_column(node: Node, column: Column) -> None:
    """Raise `Mismatch` unless every row decodes. Offsets must already be in order and in range."""
    if node.nullable:
        lists = lists_of(column)
        _require((np.diff(lists.offsets) <= 1).all(), "a row has several values")
        column = lists.items
    if isinstance(node, Struct) and node.children:
        for (key, member), child in zip(node.members.items(), children_of(column), strict=True):
            with within(key):
                check_column(member, child)
    elif isinstance(node, ListOf):
        check_column(node.item, lists_of(column).items)
    elif isinstance(node, Field) and node.is_dense:
        _check_tensors(node, column)
    elif isinstance(node, Field):
        for part, child in zip(node.parts, children_of(column), strict=True):
            _check_tensors(part, child)
        (_check_sparse if node.sparse else _check_ragged)(node, *children_of(column))
    elif not isinstance(node, Struct):
        _require(not len(column), "it has values but no type")


def _require(condition: object, reason: str) -> None:
    if not condition:
        raise Mismatch(reason)


def _check_tensors(field: Field, column: Column) -> None:
    if form_of(field) is Form.STACKED:
        return
    if field.shape in ((), (None,)):  # the offsets are all there is to the shape
        items = lists_of(column).items if field.shape else column
        if isinstance(items, Lists):
            _check_strings(runs_of(items), field.item)
        return
    tensors = unpack_tensors(field, column)
    fit_shapes(field, tensors.shapes)
    counts = _item_counts(tensors.shapes)
    _require((counts == np.diff(tensors.offsets)).all(), "a shape disagrees with its item count")
    if isinstance(tensors.items, Lists):
        _check_strings(tensors.items, field.item)


def _item_counts(shapes: Items) -> Array:
    """As floats, which do not wrap around."""
    sizes = shapes.items if isinstance(shapes, Lists) else shapes
    _require((sizes >= 0).all(), "a size is negative")
    if not isinstance(shapes, Lists):
        counts: Array = shapes.prod(axis=1, dtype=np.float64)
        return counts
    ranks = np.diff(shapes.offsets)
    _require((ranks <= MAX_RANK).all(), f"a tensor has more than {MAX_RANK} dimensions")
    counts = np.ones(len(shapes))
    np.multiply.at(counts, np.repeat(np.arange(len(shapes)), ranks), sizes)
    return counts


def _check_strings(strings: Runs, dtype: DType) -> None:
    if dtype.width:
        _require((np.diff(strings.offsets) == dtype.width).all(), "an item has the wrong size")
    data = strings.items
    if dtype.kind != "text" or not len(data) or data.max() < 0x80:
        return
    starts = strings.offsets[strings.offsets < len(data)]
    _require((data[starts] & 0xC0 != 0x80).all(), "the text is not valid UTF-8")
    decoder = codecs.getincrementaldecoder("utf-8")()
    try:
        for start in range(0, len(data), _TEXT_CHUNK_BYTES):
            decoder.decode(data[start : start + _TEXT_CHUNK_BYTES].tobytes())
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        raise Mismatch("the text is not valid UTF-8") from None


def _check_ragged(field: Field, values: Column, *levels: Column) -> None:
    shapes = unpack_tensors(field.parts[0], values).shapes
    if isinstance(shapes, Lists):
        _require(np.diff(shapes.offsets).all(), "ragged values are a scalar")
        counts = shapes.items[shapes.offsets[:-1]]
    else:
        counts = shapes[:, 0]
    for level in map(runs_of, reversed(levels)):
        lengths = np.diff(level.offsets)
        _require(lengths.all(), "row splits are empty")
        firsts, lasts = level.offsets[:-1], level.offsets[1:] - 1
        rising = level.items[1:] >= level.items[:-1]
        rising[lasts[:-1]] = True
        spans = not level.items[firsts].any() and (level.items[lasts] == counts).all()
        _require(spans and rising.all(), "row splits disagree with their values")
        counts = lengths - 1


def _check_sparse(field: Field, indices: Column, values: Column, dense_shapes: Column) -> None:
    fit_shapes(field, runs_of(dense_shapes))
    counts, ranks = np.diff(lists_of(values).offsets), np.diff(lists_of(dense_shapes).offsets)
    expected = np.stack([counts, ranks], axis=1)
    shapes = array_of(children_of(indices)[0])
    _require((shapes == expected).all(), "sparse indices disagree with their values")
