"""Single records, through functions that are compiled once for each type of batch.

The common kinds of field go straight from their codes to a value; the rest take the general way.
"""

import math
from typing import Any

import numpy as np

from snapshot._formats.native.read import plain_fetch
from snapshot._formats.native.read.batch_type import widen
from snapshot._formats.native.read.integers import read_bounds, read_integer
from snapshot._formats.native.read.plain_fetch import Fetch
from snapshot._formats.native.read.run import read_codes, read_items
from snapshot._formats.native.read.stored_columns import (
    CodedStrings,
    StoredArray,
    StoredColumn,
    StoredGroup,
    StoredLists,
    length_of,
)
from snapshot._formats.native.read.table import TensorTable
from snapshot._formats.native.spec.encodings import signed
from snapshot._formats.source import FlatTensor
from snapshot._model.columns import Lists, items_of
from snapshot._model.columns.layout import Form, form_of
from snapshot._model.python.decode import to_values
from snapshot._model.types import Field, Node, Struct

_ZERO = np.int64(0)


def compile_fetch(
    table: TensorTable, column: StoredColumn, stored: Node, wanted: Node, are_plain: bool
) -> Fetch:
    """The function that gives a row's value as type `wanted`.

    With `are_plain`, it serves only batches for whose tensors `TensorTable.are_plain` holds.
    """
    if isinstance(stored, Struct) and isinstance(wanted, Struct):
        if isinstance(column, StoredGroup):
            return _struct(table, column, stored, wanted, are_plain)
    elif isinstance(stored, Field) and isinstance(wanted, Field) and stored.is_dense:
        if stored.nullable:
            fetch = _nullable(table, column, stored)
        else:
            fetch = _field(table, column, stored, are_plain)
        if fetch is not None:
            return fetch

    def fetch_any(first: int, row: int) -> Any:
        found = column.read(table, first, row, row + 1)
        return to_values(wanted, widen(found, stored, wanted, table, first))[0]

    return fetch_any


def _struct(
    table: TensorTable, column: StoredGroup, stored: Struct, wanted: Struct, are_plain: bool
) -> Fetch:
    children = dict(zip(stored.members, column.children, strict=True))
    members = [
        (key, compile_fetch(table, children[key], stored.members[key], member, are_plain))
        for key, member in wanted.members.items()
    ]

    def fetch_dict(first: int, row: int) -> dict[Any, Any]:
        record = {}
        for key, fetch in members:
            record[key] = fetch(first, row)
        return record

    if wanted.names is None:
        return lambda first, row: tuple([fetch(first, row) for _, fetch in members])
    return fetch_dict


def _nullable(table: TensorTable, column: StoredColumn, field: Field) -> Fetch | None:
    if not isinstance(column, StoredLists):
        return None  # a nullable uint8 is stored like a string, and so may be coded
    offsets, fetch = column.offsets.tensor, _field(table, column.items, field, are_plain=False)
    if fetch is None:
        return None

    def fetch_or_none(first: int, row: int) -> Any:
        start, stop = read_bounds(table, first + offsets, row)
        return fetch(first, start) if stop > start else None

    return fetch_or_none


def _field(table: TensorTable, column: StoredColumn, field: Field, are_plain: bool) -> Fetch | None:
    """For a dense field, nulls aside."""
    if isinstance(column, StoredArray):
        return (plain_fetch.stacked if are_plain and column.row_items else _stacked)(table, column)
    if isinstance(column, CodedStrings):
        return _coded(table, column, field)
    if not (isinstance(column, StoredLists) and isinstance(column.items, StoredArray)):
        return None
    if field.item.kind == "decimal":
        return None
    to_string = bytes.decode if field.item.kind == "text" else bytes
    to_value = None if form_of(field) is Form.FLAT else to_string
    if are_plain:
        return plain_fetch.lists(table, column.offsets, column.items, to_value)
    offsets, tensor = column.offsets.tensor, column.items.tensor

    def fetch_run(first: int, row: int) -> Any:
        start, stop = read_bounds(table, first + offsets, row)
        if to_value is None:
            return read_items(table, first + tensor, start, stop)
        data, _, _, _ = read_codes(table, first + tensor, start, stop)  # bytes are always plain
        return to_value(bytes(data))

    return fetch_run


def _coded(table: TensorTable, column: CodedStrings, field: Field) -> Fetch | None:
    codes = _stacked(table, column.codes)
    fetch = _field(table, column.values, field, are_plain=False)
    return fetch and (lambda first, row: fetch(first, int(codes(first, row))))


def _stacked(table: TensorTable, column: StoredArray) -> Fetch:
    tensor, count, shape = column.tensor, column.row_items, column.row_shape

    def fetch_items(first: int, row: int) -> Any:
        return read_items(table, first + tensor, start := row * count, start + count)

    if len(shape) == 1:
        return fetch_items
    if shape:
        return lambda first, row: fetch_items(first, row).reshape(shape)
    if column.dtype != np.int64:
        return lambda first, row: read_items(table, first + tensor, row, row + 1)[0]

    def fetch_integer(first: int, row: int) -> Any:
        value = read_integer(table, first + tensor, row)
        if not -(2**63) <= value < 2**63:
            value = signed(value)
        return _ZERO + value  # several times quicker than `np.int64(value)`

    return fetch_integer


def flat_tensor(
    table: TensorTable, first: int, node: Node, column: StoredColumn, row: int
) -> FlatTensor | None:
    """A row's one field, unread. None for a null, and for what cannot be read in part."""
    if node.nullable and isinstance(column, StoredLists):
        row, stop = _checked_bounds(table, first, column, row)
        if row == stop:
            return None
        column = column.items
    if isinstance(node, Struct) and isinstance(column, StoredGroup):
        return flat_tensor(table, first, node.children[0], column.children[0], row)
    if not isinstance(node, Field):
        return None
    if isinstance(column, StoredArray):
        array, shape, start = column, column.row_shape, row * column.row_items
    else:
        lists = column.children[1] if isinstance(column, StoredGroup) else column
        if not (isinstance(lists, StoredLists) and isinstance(lists.items, StoredArray)):
            return None
        array, (start, stop) = lists.items, _checked_bounds(table, first, lists, row)
        shape = (stop - start,)
        if isinstance(column, StoredGroup):
            sizes = items_of(column.children[0].read(table, first, row, row + 1))
            shape = tuple((sizes.items if isinstance(sizes, Lists) else sizes[0]).tolist())
        if math.prod(shape) != stop - start or min(shape, default=0) < 0:
            raise table.damage(first + array.tensor, "a shape disagrees with its item count")
    tensor = first + array.tensor
    return FlatTensor(shape, lambda low, high: read_items(table, tensor, start + low, start + high))


def _checked_bounds(
    table: TensorTable, first: int, lists: StoredLists, row: int
) -> tuple[int, int]:
    start, stop = read_bounds(table, first + lists.offsets.tensor, row)
    if not 0 <= start <= stop <= length_of(lists.items, table, first):
        raise table.bad_offsets(first + lists.offsets.tensor)
    return start, stop
