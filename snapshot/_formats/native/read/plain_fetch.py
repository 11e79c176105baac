"""Single values of a batch whose tensors are all plain and mapped: each is a slice of the map.

Finding it is nearly all the work, so a page that was read before costs no further call. The row
must be one of the batch's own: unlike `run.py`, nothing here checks that.
"""

import struct
from collections.abc import Callable
from typing import Any, TypeAlias

from snapshot._formats.native.read.run import verify_page, verify_run
from snapshot._formats.native.read.stored_columns import StoredArray
from snapshot._formats.native.read.table import TENSOR_BYTES, TensorTable, unpack_pages

# Given where a batch's tensors start in the table, and a row of that batch.
Fetch: TypeAlias = Callable[[int, int], Any]

_OFFSET_BYTES = 8
_unpack_bounds = struct.Struct("<2q").unpack_from


def stacked(table: TensorTable, column: StoredArray) -> Fetch:
    """A row of an array. It has at least one item."""
    tensors, places, is_unread = table.tensors, table.places, table.is_unread
    number, count, shape, dtype = column.tensor, column.row_items, column.row_shape, column.dtype
    size, is_flat = dtype.itemsize, len(shape) == 1

    def fetch_scalar(first: int, row: int) -> Any:
        tensor = first + number
        offset, first_page, page_items, _ = unpack_pages(tensors.view, tensor * TENSOR_BYTES)
        if is_unread.view[first_page + row // page_items]:
            verify_run(table, tensor, size, row, row + 1)
        return places[tensor].file.arrays[dtype][offset // size + row]

    def fetch_array(first: int, row: int) -> Any:
        tensor, start = first + number, row * count
        offset, first_page, page_items, length = unpack_pages(tensors.view, tensor * TENSOR_BYTES)
        if (within := start % page_items) + count > page_items:
            verify_run(table, tensor, size, start, start + count)
        elif is_unread.view[page := first_page + start // page_items]:
            skipped = (start - within) * size
            verify_page(table, tensor, page, offset, length * size, skipped, page_items * size)
        at = offset // size + start
        items = places[tensor].file.arrays[dtype][at : at + count]
        return items if is_flat else items.reshape(shape)

    return fetch_array if shape else fetch_scalar


def lists(
    table: TensorTable,
    offsets: StoredArray,
    items: StoredArray,
    to_value: Callable[[bytes], Any] | None,
) -> Fetch:
    """A row of lists: an array or, given `to_value`, what that makes of its bytes."""
    tensors, places, is_unread = table.tensors, table.places, table.is_unread
    dtype, size = items.dtype, items.dtype.itemsize

    def fetch(first: int, row: int) -> Any:
        tensor, unread = first + offsets.tensor, is_unread.view
        file = places[tensor].file
        offset, first_page, page_items, _ = unpack_pages(tensors.view, tensor * TENSOR_BYTES)
        if unread[first_page + row // page_items] or row % page_items + 2 > page_items:
            verify_run(table, tensor, _OFFSET_BYTES, row, row + 2)
        start, stop = _unpack_bounds(file.view, offset + row * _OFFSET_BYTES)

        tensor = first + items.tensor
        offset, first_page, page_items, length = unpack_pages(tensors.view, tensor * TENSOR_BYTES)
        if not 0 <= start <= stop <= length:
            raise table.bad_offsets(tensor)
        if start < stop and (
            unread[first_page + start // page_items]
            or stop - start + start % page_items > page_items
        ):
            verify_run(table, tensor, size, start, stop)
        if to_value is not None:
            return to_value(file.view[offset + start : offset + stop].tobytes())
        return file.arrays[dtype][offset // size + start : offset // size + stop]

    return fetch
