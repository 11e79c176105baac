"""Fetching single records, through functions compiled once for each batch.

The common kinds of field go straight from pages to a value; the rest take the general way.
"""

import struct
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from snapshot._formats.native.read.batch import bad_offsets, read_rows, widen
from snapshot._formats.native.read.pages import StoredTensor
from snapshot._formats.native.spec.encodings import Linear
from snapshot._model.columns import Lists
from snapshot._model.columns.layout import Form, form_of
from snapshot._model.python.decode import to_values
from snapshot._model.types import Field, Node, Struct

Fetch: TypeAlias = Callable[[int], Any]

_UINT64_MASK = (1 << 64) - 1
_OFFSET_PAIR = struct.Struct("<2q")


def compile_fetch(column: Any, stored: Node, wanted: Node) -> Fetch:
    """A function from a row of a stored column to its value as type `wanted`."""
    if isinstance(stored, Struct) and isinstance(wanted, Struct):
        if stored.children and not stored.nullable:
            return _struct(column, stored, wanted)
    elif isinstance(stored, Field) and isinstance(wanted, Field) and not stored.nullable:
        fetch = _field(column, stored)
        if fetch is not None:
            return fetch

    def fetch_any(row: int) -> Any:
        return to_values(wanted, widen(read_rows(column, row, row + 1), stored, wanted, column))[0]

    return fetch_any


def _struct(column: Any, stored: Struct, wanted: Struct) -> Fetch:
    children = dict(zip(stored.members, column.children, strict=True))
    members = [
        (key, compile_fetch(children[key], stored.members[key], member))
        for key, member in wanted.members.items()
    ]

    def fetch_dict(row: int) -> dict[Any, Any]:
        record = {}
        for key, fetch in members:
            record[key] = fetch(row)
        return record

    if wanted.names is None:
        return lambda row: tuple([fetch(row) for _, fetch in members])
    return fetch_dict


def _field(column: Any, field: Field) -> Fetch | None:
    if not field.is_dense:
        return None
    form = form_of(field)
    if form is Form.STACKED:
        return _stacked(column)
    if form is Form.FLAT and not field.item.is_string:
        bounds, items = compile_bounds(column), column.items.items
        return lambda row: items(*bounds(row))
    if form is Form.STRING and field.item.kind != "decimal" and column.items.is_plain:
        bounds, codes = compile_bounds(column), column.items.codes
        if field.item.kind == "text":
            return lambda row: str(codes(*bounds(row)), "utf-8")
        return lambda row: bytes(codes(*bounds(row)))
    return None


def _stacked(tensor: StoredTensor) -> Fetch:
    items, count, shape = tensor.items, tensor.row_items, tensor.shape[1:]
    if tensor.mapped is not None and tensor.is_plain:
        array = np.frombuffer(tensor.mapped, tensor.dtype).reshape(tensor.shape)
        codes, row_bytes = tensor.codes, count * array.itemsize

        def fetch_mapped(row: int) -> Any:
            codes(row * row_bytes, (row + 1) * row_bytes)  # verifies them
            return array[row]

        return fetch_mapped
    if shape:
        return lambda row: items(row * count, (row + 1) * count).reshape(shape)
    if isinstance(tensor.encoding, Linear) and tensor.dtype == np.int64:
        integer = _integer(tensor)
        return lambda row: np.int64(integer(row))
    return lambda row: items(row, row + 1)[0]


def _integer(tensor: StoredTensor) -> Callable[[int], int]:
    """One item of an int64 vector, in Python's arithmetic, which beats numpy's on one value."""
    if not isinstance(tensor.encoding, Linear):
        return lambda row: int(tensor.items(row, row + 1)[0])
    codes, size = tensor.codes, tensor.encoding.code_size
    base, step = tensor.encoding.base + (1 << 63), tensor.encoding.step

    def integer(row: int) -> int:
        code = int.from_bytes(codes(row * size, (row + 1) * size), "little")
        return (base + step * row + code & _UINT64_MASK) - (1 << 63)

    return integer


def compile_bounds(lists: Lists) -> Callable[[int], tuple[int, int]]:
    """Where a row's items start and stop."""
    offsets, num_items = lists.offsets, len(lists.items)
    codes, is_plain = offsets.codes, offsets.is_plain
    # Two reads of a compressed page would decode it twice.
    integer = _integer(offsets) if offsets.mapped is not None else None

    def bounds(row: int) -> tuple[int, int]:
        if is_plain:
            start, stop = _OFFSET_PAIR.unpack(codes(8 * row, 8 * row + 16))
        elif integer is not None:
            start, stop = integer(row), integer(row + 1)
        else:
            start, stop = offsets.items(row, row + 2).tolist()
        if not 0 <= start <= stop <= num_items:
            raise bad_offsets(offsets)
        return start, stop

    return bounds
