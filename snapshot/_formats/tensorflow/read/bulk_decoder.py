"""A component of many records at once, where it is laid out the way TensorFlow writes it.

Anything else raises `Irregular` or `Mismatch`, and is left to `tensors` to read or refuse.
"""

import math

import numpy as np
from google.protobuf.message import DecodeError

from snapshot._formats.protobuf_wire import number_field, prefix
from snapshot._formats.tensorflow.spec.cursor import Cursor, Irregular, require
from snapshot._formats.tensorflow.spec.datatypes import DTYPES, list_name, listed_bytes, to_items
from snapshot._formats.tensorflow.spec.tensors import MAX_EXTENT, tensor_header
from snapshot._formats.tensorflow.spec.variants import RAGGED_OPENING
from snapshot._model.columns import (
    Column,
    Group,
    Items,
    Lists,
    Runs,
    expand_ranges,
    lists_of,
    offsets_of,
)
from snapshot._model.columns.check import check_column
from snapshot._model.columns.layout import Tensors, pack_tensors
from snapshot._model.types import MAX_RANK, Field
from snapshot._model.types.dtypes import VARIANT_CODE, Array, DType
from snapshot._proto.tensor_bits_pb2 import TensorBits

_CONTENT = 4
_VARINT_LISTS = {"int_val", "int64_val", "uint32_val", "uint64_val", "half_val", "bool_val"}


def read_column(tensors: Cursor, code: int, field: Field) -> Column:
    if code != VARIANT_CODE:
        return _dense(tensors, code, field)
    if field.sparse:
        raise Irregular(0)
    if not tensors.skip(tensor_header(VARIANT_CODE, (), 0)):
        raise Irregular(0)
    content = tensors.field(_CONTENT)
    tensors.finish()
    variants = content.sized()
    content.finish()
    if not variants.skip(RAGGED_OPENING):
        raise Irregular(0)
    values, *levels = (field,) if field.is_dense else field.parts
    parts = [_dense(variants.field(3), part.item.code, part) for part in (*levels, values)]
    variants.finish()
    if field.is_dense:
        return parts[0]
    column = Group((parts[-1], *parts[:-1]))
    check_column(field, column)
    if field.shape is not None and field.shape[0] is not None:
        require(np.diff(lists_of(column.children[1]).offsets) == field.shape[0] + 1)
    return column


def _dense(tensors: Cursor, code: int, field: Field) -> Column:
    dtype, shape = DTYPES[code], field.fixed_shape
    if shape is not None and not dtype.is_string:
        size = math.prod(shape) * dtype.numpy.itemsize
        if 0 < size <= len(tensors.data) and tensors.skip(tensor_header(code, shape, size)):
            require(tensors.remaining == size)
            return to_items(tensors.gather(), dtype).reshape(len(tensors), *shape)
    if tensors.skip(tensor_header(code, (), 0)):
        shapes = np.empty((len(tensors), 0), np.int64)
    else:
        tensors.expect(number_field(1, code))
        shapes = _shapes(tensors.field(2))
    counts, has_items = shapes.prod(axis=1), tensors.remaining > 0
    first = tensors.at[has_items.argmax()]
    items: Items
    if has_items.any() and tensors.data[first] != prefix(_CONTENT, 0)[0]:
        items = _listed_numbers(tensors, has_items, counts, dtype)
    elif dtype.is_string:
        items = _strings(tensors.field(_CONTENT, has_items), counts)
    else:
        items = _numbers(tensors.field(_CONTENT, has_items), counts, dtype)
    tensors.finish()
    return pack_tensors(field, Tensors(shapes, offsets_of(counts), items))


def _shapes(messages: Cursor) -> Array:
    """A row of sizes for each TensorShapeProto, which must all have one rank."""
    axes: list[Array] = []
    while messages.remaining.any():
        if len(axes) == MAX_RANK:
            raise Irregular(0)
        dim = messages.field(2)
        has_size = dim.remaining > 0  # zero is left out
        dim.expect(b"\x08", has_size)
        axes.append(dim.varint(has_size))
        dim.finish()
    if not axes:
        return np.empty((len(messages), 0), np.int64)
    shapes = np.stack(axes, axis=1)
    with np.errstate(over="ignore"):
        require(np.maximum(shapes, 1).prod(axis=1, dtype=np.float64) < MAX_EXTENT)
    return shapes


def _numbers(contents: Cursor, counts: Array, dtype: DType) -> Array:
    require(contents.remaining == counts * dtype.numpy.itemsize)
    return to_items(contents.gather(), dtype)


def _listed_numbers(tensors: Cursor, has_items: Array, counts: Array, dtype: DType) -> Array:
    if dtype.is_string:
        raise Irregular(0)
    name = list_name(dtype)
    number = TensorBits.DESCRIPTOR.fields_by_name[name].number
    lists = tensors.field(number, has_items)
    if name not in _VARINT_LISTS:
        return _numbers(lists, counts, dtype)
    # Lists that are joined make one list, which the protobuf runtime decodes in one call.
    joined, filled = lists.gather(), lists.remaining > 0
    require(filled == (counts > 0))
    edges, is_last_byte = offsets_of(lists.remaining[filled]), joined < 0x80
    require(is_last_byte[edges[1:] - 1])
    require(np.add.reduceat(is_last_byte, edges[:-1], dtype=np.int32) == counts[filled])
    try:
        tensor = TensorBits.FromString(b"".join([prefix(number, len(joined)), joined.data]))
    except DecodeError:
        raise Irregular(0) from None
    return to_items(listed_bytes(tensor, dtype), dtype)


def _strings(contents: Cursor, counts: Array) -> Runs:
    """Each content is the lengths of its strings, and then their bytes."""
    require(counts <= contents.remaining)
    offsets = offsets_of(counts)
    lengths = contents.varint() if (counts == 1).all() else _string_lengths(contents, counts)
    ends = offsets_of(lengths)
    require(lengths <= len(contents.data))
    require(np.diff(ends[offsets]) == contents.remaining)
    return Lists(ends, contents.gather())


def _string_lengths(contents: Cursor, counts: Array) -> Array:
    """Step over a run of `counts` numbers in each content."""
    filled = counts > 0
    if not filled.any():
        return np.empty(0, np.int64)
    searched = np.minimum(contents.remaining, 5 * counts)
    positions = expand_ranges(contents.at, searched)
    is_last_byte = contents.data[positions] < 0x80
    before = offsets_of(is_last_byte)[offsets_of(searched)]
    require(np.diff(before) >= counts)
    ends = positions[is_last_byte][expand_ranges(before[:-1], counts)] + 1
    offsets = offsets_of(counts[filled])
    starts = np.roll(ends, 1)
    starts[offsets[:-1]] = contents.at[filled]
    contents.at = contents.at.copy()
    contents.at[filled] = ends[offsets[1:] - 1]
    return Cursor(contents.data, starts, ends).varint()
