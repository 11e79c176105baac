"""Columns as Arrow arrays, sharing their memory wherever the layouts agree.

A builder is made once for a type. It may be given `like`, the Arrow type that the column came in
as, and follows that only as far as it suits every value that the type can have.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from snapshot._arrow import buffers, origins
from snapshot._arrow.dictionary import Dictionary
from snapshot._arrow.lists import as_lists, flatten, row_of
from snapshot._arrow.reading import ENTRY_NAMES, LIST_TYPES, check_fields, read_array
from snapshot._arrow.scalars import has_arrow_type, scalar_buffers, scalar_type
from snapshot._arrow.standins import StandIn, has_nat, stand_in
from snapshot._arrow.tags import PRESENCE, member_names
from snapshot._model.columns import Column, array_of, children_of, items_of, lists_of
from snapshot._model.columns.layout import without_nulls
from snapshot._model.types import Field, ListOf, Node, Struct, with_nullable
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Key, Mismatch


@dataclass(frozen=True, slots=True)
class _Slots:
    """Where a column's values go. Our columns leave out nulls, but Arrow keeps room for them."""

    length: int
    filled: Array | None = None  # None where all are
    validity: pa.Buffer | None = None

    def spread(self, size: int) -> Array | None:
        return None if self.filled is None else np.repeat(self.filled, size)


class Member:
    """Builds a column, a struct's member or a list's item: a node, with its nulls."""

    def __init__(self, node: Node, like: pa.Field | None = None) -> None:
        origin = node.origin if isinstance(node, Field | ListOf) else None
        if origin is not None:
            like = origins.stored_field(origin)
        self._node = node
        self.values = _builder_for(with_nullable(node, False), None if like is None else like.type)
        is_null = pa.types.is_null(self.values.type)
        self._nullable = like is None or like.nullable or node.nullable or is_null
        self._nat_is_null = self._nullable and has_nat(node)
        if origin is not None:
            stored = origins.stored_dictionaries(origin)
            if len(stored) == len(self.values.dictionaries):
                for builder, categories in zip(self.values.dictionaries, stored, strict=True):
                    builder.seed(categories)

    def field(self, name: str) -> pa.Field:
        return pa.field(name, self.values.type, self._nullable)

    def build(self, column: Column, filled: Array | None = None) -> pa.Array:
        """The array, with the column's rows in the slots that are `filled`."""
        length = len(column if filled is None else filled)
        has_nulls = False
        if self._node.nullable:
            lists = lists_of(column)
            if len(lists.items) < len(lists):
                has_nulls, filled = True, buffers.scatter(np.diff(lists.offsets) > 0, filled)
            column = lists.items
        if self._nat_is_null and (is_nat := np.isnat(times := array_of(column))).any():
            has_nulls, filled, column = True, buffers.scatter(~is_nat, filled), times[~is_nat]
        validity = buffers.pack_bits(filled) if has_nulls and filled is not None else None
        return self.values.build(column, _Slots(length, filled, validity))


class _Builder(ABC):
    type: pa.DataType
    dictionaries: Sequence["_Dictionary"] = ()

    @abstractmethod
    def build(self, column: Column, slots: _Slots) -> pa.Array: ...

    def _array(
        self, slots: _Slots, data: Sequence[pa.Buffer], children: list[pa.Array] | None = None
    ) -> pa.Array:
        return pa.Array.from_buffers(
            self.type, slots.length, [slots.validity, *data], children=children
        )


def _builder_for(node: Node, like: pa.DataType | None) -> _Builder:
    if isinstance(like, pa.BaseExtensionType) and not isinstance(like, pa.FixedShapeTensorType):
        storage = _builder_for(node, like.storage_type)
        return _Extension(like, storage) if storage.type == like.storage_type else storage
    if isinstance(like, pa.DictionaryType) and origins.is_kept(like) and _suits_dictionary(node):
        assert isinstance(node, Field)
        return _Dictionary(node, like)
    if isinstance(like, pa.DictionaryType | pa.RunEndEncodedType):
        return _builder_for(node, like.value_type)
    if isinstance(node, Struct):
        return _Struct(node, like) if node.children else _Presence()
    if isinstance(node, ListOf):
        return _Map(node, like) if _suits_map(node, like) else _List(node, like)
    if not isinstance(node, Field):
        return _Null()
    if isinstance(like, LIST_TYPES) and _suits_lists(node):
        is_fixed = isinstance(like, pa.FixedSizeListType) and node.fixed_shape
        return _FixedList(node, like) if is_fixed else _List(node, like)
    if standing := stand_in(node):
        return _Lowered(standing)
    if node.shape:
        return _Tensor(node) if node.fixed_shape else _List(node, None)
    return _Scalar(node, like)


def _suits_dictionary(node: Node) -> bool:
    is_scalar = isinstance(node, Field) and node.shape == () and not stand_in(node)
    return is_scalar and node != Field("bool")


def _suits_lists(field: Field) -> bool:
    """Whether nested lists read back as this tensor, from Parquet too."""
    if row_of(field) is None or not (field.item.is_number and has_arrow_type(field.item)):
        return False
    return all(size is None or 0 < size <= buffers.MAX_INT32 for size in field.shape or ())


def _suits_map(node: ListOf, like: pa.DataType | None) -> bool:
    entry = node.item
    if not isinstance(like, pa.MapType) or not isinstance(entry, Struct) or entry.nullable:
        return False
    if entry.names != ENTRY_NAMES:
        return False
    return not Member(entry.children[0], like.key_field).field("").nullable


class _Null(_Builder):
    type = pa.null()

    def build(self, column: Column, slots: _Slots) -> pa.Array:
        return pa.nulls(slots.length)


class _Scalar(_Builder):
    def __init__(self, field: Field, like: pa.DataType | None = None) -> None:
        self.type = scalar_type(field.item, like)

    def build(self, column: Column, slots: _Slots) -> pa.Array:
        return self._array(slots, scalar_buffers(items_of(column), self.type, slots.filled))


class _Presence(_Scalar):
    def __init__(self) -> None:
        super().__init__(PRESENCE)

    def build(self, column: Column, slots: _Slots) -> pa.Array:
        return super().build(np.ones(len(column), bool), slots)


class _Dictionary(_Builder):
    def __init__(self, field: Field, like: pa.DictionaryType) -> None:
        values = scalar_type(field.item, like.value_type)
        self.type = pa.dictionary(like.index_type, values, like.ordered)
        self.dictionaries = [self]
        self._field = field
        self._dictionary = Dictionary(self.type)

    def seed(self, categories: pa.Array) -> None:
        """Start with these entries, in their order, if they are of the column's type."""
        with suppress(Mismatch):
            check_fields([pa.field("", categories.type)])
            node, column = read_array(categories)
            if with_nullable(node, False) == self._field:
                self._dictionary.encode(items_of(without_nulls(node, column)))

    def build(self, column: Column, slots: _Slots) -> pa.Array:
        indices = buffers.scatter(self._dictionary.encode(items_of(column)), slots.filled)
        entries, validity = self._dictionary.entries, slots.validity
        if not len(entries):  # then not even a filler index is in range
            validity = buffers.pack_bits(np.zeros(slots.length, bool))
        data = [validity, buffers.wrap(indices)]
        return pa.DictionaryArray.from_buffers(self.type, slots.length, data, entries)


class _Extension(_Builder):
    def __init__(self, arrow_type: pa.BaseExtensionType, storage: _Builder) -> None:
        self.type, self.dictionaries, self._storage = arrow_type, storage.dictionaries, storage

    def build(self, column: Column, slots: _Slots) -> pa.Array:
        return self.type.wrap_array(self._storage.build(column, slots))


class _Lowered(_Builder):
    def __init__(self, standing: StandIn) -> None:
        self._lower = standing.lower
        self._builder = _builder_for(standing.node, standing.like)
        self.type = self._builder.type

    def build(self, column: Column, slots: _Slots) -> pa.Array:
        return self._builder.build(self._lower(column), slots)


class _Struct(_Builder):
    def __init__(self, struct: Struct, like: pa.DataType | None) -> None:
        likes = {field.name: field for field in like} if isinstance(like, pa.StructType) else {}
        self._keys, names = list(struct.members), member_names(struct)
        self._members = list(map(Member, struct.children, map(likes.get, names)))
        self.type = pa.struct(map(Member.field, self._members, names))
        self.dictionaries = [d for member in self._members for d in member.values.dictionaries]

    def build(self, column: Column, slots: _Slots) -> pa.Array:
        arrays = build_members(self._keys, self._members, children_of(column), slots.filled)
        return self._array(slots, [], arrays)


def build_members(
    keys: Sequence[Key], members: Sequence[Member], columns: Sequence[Column], filled: Array | None
) -> list[pa.Array]:
    arrays = []
    for key, member, column in zip(keys, members, columns, strict=True):
        try:
            arrays.append(member.build(column, filled))
        except Mismatch as mismatch:
            mismatch.within(key)
            raise
    return arrays


class _List(_Builder):
    """Also a `fixed_size_list` of anything but numbers, since our type does not hold its length."""

    def __init__(self, node: Field | ListOf, like: pa.DataType | None) -> None:
        row = row_of(node)
        assert row is not None
        self._node = node
        self._items = Member(row, like.field(0) if isinstance(like, LIST_TYPES) else None)
        self._is_large = not isinstance(like, pa.ListType | pa.MapType)
        self.type = (pa.large_list if self._is_large else pa.list_)(self._items.field("item"))
        self.dictionaries = self._items.values.dictionaries

    def build(self, column: Column, slots: _Slots) -> pa.Array:
        lists = as_lists(self._node, column)
        offsets = buffers.wrap_offsets(lists.offsets, slots.filled, self._is_large)
        return self._array(slots, [offsets], [self._items.build(lists.items)])


class _Map(_List):
    def __init__(self, node: ListOf, like: pa.MapType) -> None:
        entry = [like.key_field.with_name("key"), like.item_field.with_name("value")]
        super().__init__(node, pa.list_(pa.struct(entry)))
        self.type = pa.map_(*self._items.values.type, like.keys_sorted)


class _FixedList(_Builder):
    def __init__(self, field: Field, like: pa.FixedSizeListType) -> None:
        assert field.fixed_shape
        self._size, self._row_shape = field.fixed_shape[0], field.fixed_shape[1:]
        self._items = Member(Field(field.dtype, self._row_shape), like.value_field)
        self.type = pa.list_(self._items.field("item"), self._size)

    def build(self, column: Column, slots: _Slots) -> pa.Array:
        rows = array_of(column).reshape(-1, *self._row_shape)
        items = self._items.build(rows, slots.spread(self._size))
        return self._array(slots, [], [items])


class _Tensor(_Builder):
    def __init__(self, field: Field) -> None:
        assert field.fixed_shape
        self._field, self._size = field, math.prod(field.fixed_shape)
        self._items = _Scalar(field)
        self.type = pa.fixed_shape_tensor(self._items.type, field.fixed_shape)

    def build(self, column: Column, slots: _Slots) -> pa.Array:
        item_slots = _Slots(slots.length * self._size, slots.spread(self._size))
        items = self._items.build(flatten(self._field, column), item_slots)
        storage = pa.Array.from_buffers(
            self.type.storage_type, slots.length, [slots.validity], children=[items]
        )
        return self.type.wrap_array(storage)
