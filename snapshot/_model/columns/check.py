"""Proving that a column from outside holds what its type says."""

import codecs
from typing import Any

import numpy as np

from snapshot._model.columns import Lists
from snapshot._model.columns.layout import Form, fit_shapes, form_of, unpack_tensors
from snapshot._model.types import MAX_RANK, Field, ListOf, Node, Struct
from snapshot._model.types.dtypes import Array, DType
from snapshot._model.types.mismatch import Mismatch, within

_TEXT_CHUNK_BYTES = 1 << 20


def check_column(node: Node, column: Any) -> None:
    """Raise `Mismatch` unless every row decodes. Offsets must already be in order and in range."""
    if node.nullable:
        _require((np.diff(column.offsets) <= 1).all(), "a row has several values")
        column = column.items
    if isinstance(node, Struct) and node.children:
        for (key, member), child in zip(node.members.items(), column.children, strict=True):
            with within(key):
                check_column(member, child)
    elif isinstance(node, ListOf):
        check_column(node.item, column.items)
    elif isinstance(node, Field) and node.is_dense:
        _check_tensors(node, column)
    elif isinstance(node, Field):
        for part, child in zip(node.parts, column.children, strict=True):
            _check_tensors(part, child)
        (_check_sparse if node.sparse else _check_ragged)(node, *column.children)
    elif not isinstance(node, Struct):
        _require(not len(column), "it has values but no type")


def _require(condition: Any, reason: str) -> None:
    if not condition:
        raise Mismatch(reason)


def _check_tensors(field: Field, column: Any) -> None:
    if form_of(field) is Form.STACKED:
        return
    if field.shape in ((), (None,)):  # the offsets are all there is to the shape
        items = column.items if field.shape else column
        if isinstance(items, Lists):
            _check_strings(items, field.item)
        return
    tensors = unpack_tensors(field, column)
    fit_shapes(field, tensors.shapes)
    counts = _item_counts(tensors.shapes)
    _require((counts == np.diff(tensors.offsets)).all(), "a shape disagrees with its item count")
    if isinstance(tensors.items, Lists):
        _check_strings(tensors.items, field.item)


def _item_counts(shapes: Array | Lists) -> Array:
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


def _check_strings(strings: Lists, dtype: DType) -> None:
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


def _check_ragged(field: Field, values: Any, *levels: Lists) -> None:
    shapes = unpack_tensors(field.parts[0], values).shapes
    if isinstance(shapes, Lists):
        _require(np.diff(shapes.offsets).all(), "ragged values are a scalar")
        counts = shapes.items[shapes.offsets[:-1]]
    else:
        counts = shapes[:, 0]
    for level in reversed(levels):
        lengths = np.diff(level.offsets)
        _require(lengths.all(), "row splits are empty")
        firsts, lasts = level.offsets[:-1], level.offsets[1:] - 1
        rising = level.items[1:] >= level.items[:-1]
        rising[lasts[:-1]] = True
        spans = not level.items[firsts].any() and (level.items[lasts] == counts).all()
        _require(spans and rising.all(), "row splits disagree with their values")
        counts = lengths - 1


def _check_sparse(field: Field, indices: Any, values: Lists, dense_shapes: Lists) -> None:
    fit_shapes(field, dense_shapes)
    expected = np.stack([np.diff(values.offsets), np.diff(dense_shapes.offsets)], axis=1)
    _require((indices.children[0] == expected).all(), "sparse indices disagree with their values")
