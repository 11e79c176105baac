"""Arrow arrays as columns, sharing their memory wherever the layouts agree.

Each reader takes `keep`, a mask of the slots that hold real values, or None for all of them. The
others lie under a null, where Arrow allows anything, so they are never looked at.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from snapshot._arrow import buffers, variable_tensors
from snapshot._arrow.lists import as_tensors, stack
from snapshot._arrow.scalars import read_scalars, scalar_dtype
from snapshot._arrow.tags import restore
from snapshot._model import columns
from snapshot._model.columns import (
    Column,
    Lists,
    array_of,
    blank,
    even_offsets,
    group,
    items_of,
    lists_of,
    offsets_of,
)
from snapshot._model.types import (
    MAX_DEPTH,
    Field,
    ListOf,
    Node,
    Struct,
    Unknown,
    too_deep,
    with_nullable,
)
from snapshot._model.types.dtypes import Array
from snapshot._model.types.join import list_of
from snapshot._model.types.mismatch import Mismatch, within

Read: TypeAlias = tuple[Node, Column]
ENTRY_NAMES = ("key", "value")
LIST_TYPES = (
    pa.ListType,
    pa.MapType,
    pa.LargeListType,
    pa.ListViewType,
    pa.LargeListViewType,
    pa.FixedSizeListType,
)


def decoded_type(arrow_type: pa.DataType) -> pa.DataType:
    """The type under any extensions and encodings."""
    if isinstance(arrow_type, pa.BaseExtensionType):
        return decoded_type(arrow_type.storage_type)
    if isinstance(arrow_type, pa.DictionaryType | pa.RunEndEncodedType):
        return decoded_type(arrow_type.value_type)
    return arrow_type


def check_fields(fields: Iterable[pa.Field], depth: int = 1) -> None:
    """Raise `Mismatch` unless `read_array` can read these members of a schema or a struct."""
    names: Counter[str] = Counter()
    for field in fields:
        names[field.name] += 1
        with within(field.name):
            if names[field.name] > 1:
                raise Mismatch("two columns have this name; rename one")
            _check_type(decoded_type(field.type), depth + 1)


def _check_type(arrow_type: pa.DataType, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise too_deep()
    if isinstance(arrow_type, pa.StructType):
        check_fields(arrow_type, depth)
    elif isinstance(arrow_type, LIST_TYPES):
        _check_type(decoded_type(arrow_type.field(0).type), depth + 1)
    elif not pa.types.is_null(arrow_type):
        scalar_dtype(arrow_type)


def read_array(array: pa.Array, keep: Array | None = None) -> Read:
    """The type and the column of the slots marked in `keep`. Only a null seen makes it nullable."""
    if pa.types.is_null(getattr(array.type, "storage_type", array.type)):
        count = _count(array, keep)
        return Unknown(count > 0), Lists(even_offsets(count, 0), blank(0)) if count else blank(0)
    if not array.null_count:
        return _read_present(array, keep)
    valid = buffers.unpack_bits(array.buffers()[0], array.offset, len(array))
    present = valid if keep is None else valid[keep]
    node, column = _read_present(array, valid if keep is None else valid & keep)
    if present.all():
        return node, column
    offsets = offsets_of(present)
    if node.nullable:  # a dictionary has nulls both in its indices and in its values
        values = lists_of(column)
        return node, Lists(values.offsets[offsets], values.items)
    return with_nullable(node, True), Lists(offsets, column)


def _count(array: pa.Array, keep: Array | None) -> int:
    return len(array) if keep is None else int(np.count_nonzero(keep))


def _read_present(array: pa.Array, keep: Array | None) -> Read:
    match arrow_type := array.type:
        case pa.FixedShapeTensorType():
            return _read_tensors(array.storage, keep, arrow_type.shape, arrow_type.permutation)
        case pa.BaseExtensionType():
            return _read_extension(array, keep)
        case pa.StructType():
            members = [array.field(n) for n in range(arrow_type.num_fields)]
            names = tuple(field.name for field in arrow_type)
            return read_members(names, members, _count(array, keep), keep)
        case pa.FixedSizeListType():
            return _read_fixed_lists(array, keep)
        case pa.ListType() | pa.LargeListType() | pa.MapType():
            return _read_lists(array, keep)
        case pa.ListViewType() | pa.LargeListViewType():
            return _read_list_views(array, keep)
        case pa.DictionaryType():
            indices = buffers.view_values(array, scalar_dtype(arrow_type.index_type).numpy)
            return _read_at(array.dictionary, indices if keep is None else indices[keep])
        case pa.RunEndEncodedType():
            ends = buffers.view_values(array.run_ends, scalar_dtype(arrow_type.run_end_type).numpy)
            slots = np.arange(len(array)) if keep is None else np.flatnonzero(keep)
            return _read_at(array.values, np.searchsorted(ends, slots + array.offset, "right"))
    dtype = scalar_dtype(arrow_type)
    return Field(dtype.name), read_scalars(array, dtype, keep)


def read_members(
    names: tuple[str, ...], arrays: Sequence[pa.Array], count: int, keep: Array | None = None
) -> tuple[Struct, Column]:
    nodes, children = [], []
    for name, array in zip(names, arrays, strict=True):
        try:
            node, column = read_array(array, keep)
        except Mismatch as mismatch:
            mismatch.within(name)
            raise
        nodes.append(node)
        children.append(column)
    return Struct(names, tuple(nodes)), group(children, count)


def _read_extension(array: pa.Array, keep: Array | None) -> Read:
    node, column = read_array(array.storage, keep)
    name = array.type.extension_name
    if name == "arrow.bool8":
        return Field("bool"), array_of(column) != 0
    if name == variable_tensors.NAME:
        return _as_variable_tensors(array.type, node, column)
    return node, column


def _as_variable_tensors(arrow_type: pa.BaseExtensionType, node: Node, column: Column) -> Read:
    """They stay dicts of `data` and `shape` where no tensor can hold the items."""
    data, shape = (field.type for field in arrow_type.storage_type)
    if not decoded_type(data.value_type).num_fields:
        dtype = scalar_dtype(decoded_type(data.value_type))
        node, column = restore(Field(dtype.name, (None,) * shape.list_size), node, column)
    if (permutation := variable_tensors.permutation_of(arrow_type)) is None:
        return node, column
    if not isinstance(node, Field):
        raise Mismatch("a permuted tensor must have the items of its shape, none null or nested")
    return node, variable_tensors.transposed(node, column, permutation)


def _read_at(array: pa.Array, indices: Array) -> Read:
    """The values at these indices; the others may be null or invalid without effect."""
    if len(indices) and (indices.min() < 0 or indices.max() >= len(array)):
        raise buffers.invalid("an index is out of range")
    used = np.zeros(len(array), bool)
    used[indices] = True
    node, column = read_array(array, used)
    return node, columns.take(column, offsets_of(used)[indices])


def _read_lists(array: pa.Array, keep: Array | None) -> Read:
    values = array.values
    offsets = buffers.view_offsets(array, pa.types.is_large_list(array.type), len(values))
    first, last = int(offsets[0]), int(offsets[-1])
    keep_items = None
    if keep is None:
        offsets = offsets - first if first else offsets
    else:
        lengths = np.diff(offsets)
        offsets = offsets_of(lengths[keep])
        if offsets[-1] != last - first:
            keep_items = np.repeat(keep, lengths)
    item, items = read_array(values.slice(first, last - first), keep_items)
    if pa.types.is_map(array.type) and isinstance(item, Struct):
        item = Struct(ENTRY_NAMES, item.children, item.nullable)
    return _typed_lists(item, Lists(offsets, items))


def _read_list_views(array: pa.Array, keep: Array | None) -> Read:
    dtype = np.int64 if pa.types.is_large_list_view(array.type) else np.int32
    starts, lengths = (
        buffers.view(buffer, dtype, array.offset, len(array)).astype(np.int64)
        for buffer in array.buffers()[1:3]
    )
    if keep is not None:
        starts, lengths = starts[keep], lengths[keep]
    if ((lengths < 0) | (lengths > len(array.values))).any():
        raise buffers.invalid("a list's size is out of range")
    item, items = _read_at(array.values, columns.expand_ranges(starts, lengths))
    return _typed_lists(item, Lists(offsets_of(lengths), items))


def _typed_lists(item: Node, lists: Lists) -> Read:
    node = list_of(item)
    return node, as_tensors(node, lists) if isinstance(node, Field) else lists


def _read_fixed_items(array: pa.Array, keep: Array | None) -> Read:
    size = array.type.list_size
    values = array.values.slice(array.offset * size, len(array) * size)
    return read_array(values, None if keep is None else np.repeat(keep, size))


def _read_fixed_lists(array: pa.Array, keep: Array | None) -> Read:
    item, items = _read_fixed_items(array, keep)
    count, size = _count(array, keep), array.type.list_size
    node = list_of(item, size)
    if isinstance(node, Field):
        return node, stack(node, count, items_of(items))
    return node, Lists(even_offsets(count, size), items)


def _read_tensors(
    storage: pa.Array, keep: Array | None, shape: list[int], permutation: list[int] | None
) -> Read:
    item, items = _read_fixed_items(storage, keep)
    count = _count(storage, keep)
    if permutation and permutation != sorted(permutation):
        order = (
            items if isinstance(items, np.ndarray) and items.ndim == 1 else np.arange(len(items))
        )
        moved = order.reshape(count, *shape).transpose(0, *np.add(permutation, 1)).reshape(-1)
        items = moved if order is items else columns.take(items, moved)
        shape = [shape[axis] for axis in permutation]
    if isinstance(item, Field) and item.shape == () and not item.nullable:
        field = Field(item.dtype, shape)
        return field, stack(field, count, items_of(items))
    for axis in reversed(range(len(shape))):  # a tensor has no place for a null
        item = ListOf(item)
        items = Lists(even_offsets(count * math.prod(shape[:axis]), shape[axis]), items)
    return item, items
