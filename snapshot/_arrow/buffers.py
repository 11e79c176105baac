"""Arrow's buffers as numpy arrays and back, without a copy unless bits must be packed."""

from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from snapshot._model.columns import Column, Lists, offsets_of, rows, take_ranges
from snapshot._model.types.dtypes import Array, as_bytes
from snapshot._model.types.mismatch import Mismatch

MAX_INT32 = 2**31 - 1


def view(buffer: Any, dtype: npt.DTypeLike, start: int, count: int) -> Array:
    if not count:  # Arrow may leave out the buffers of an empty array
        return np.empty(0, dtype)
    return np.frombuffer(buffer, dtype, count, start * np.dtype(dtype).itemsize)


def view_values(array: pa.Array, dtype: npt.DTypeLike) -> Array:
    return view(array.buffers()[1], dtype, array.offset, len(array))


def view_offsets(array: pa.Array, is_large: bool, num_items: int) -> Array:
    """A list or string array's offsets as int64, proved to rise and to stay within its items."""
    if not len(array):
        return np.zeros(1, np.int64)
    stored = view(
        array.buffers()[1], np.int64 if is_large else np.int32, array.offset, len(array) + 1
    )
    if stored[0] < 0 or stored[-1] > num_items or (stored[1:] < stored[:-1]).any():
        raise invalid("its offsets are out of order or out of range")
    return stored.astype(np.int64, copy=False)


def invalid(reason: object) -> Mismatch:
    return Mismatch(f"the Arrow data is invalid: {reason}")


def unpack_bits(buffer: pa.Buffer | None, start: int, count: int) -> Array:
    first, skipped = divmod(start, 8)
    packed = view(buffer, np.uint8, first, (skipped + count + 7) // 8 if count else 0)
    return np.unpackbits(packed, bitorder="little")[skipped : skipped + count].view(bool)


def pack_bits(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def wrap(array: Array) -> pa.Buffer:
    """A buffer over the array's memory, or over a copy if Arrow could not read that in place."""
    return pa.py_buffer(as_bytes(array if array.flags.aligned else array.copy()))


def wrap_offsets(offsets: Array, filled: Array | None, is_large: bool) -> pa.Buffer:
    """The offsets in Arrow's width, with an empty run for each slot that is not `filled`."""
    if not is_large and offsets[-1] > MAX_INT32:
        raise Mismatch("it is too long for the 32-bit offsets of its Arrow type")
    if filled is not None:
        offsets = offsets[offsets_of(filled)]
    return wrap(offsets.astype(np.int64 if is_large else np.int32, copy=False))


def scatter(values: Array, filled: Array | None) -> Array:
    """The values in the slots that are `filled`, and zeros in the others."""
    if filled is None:
        return values
    slots = np.zeros((len(filled), *values.shape[1:]), values.dtype)
    slots[filled] = values
    return slots


def gather_runs(offsets: Array, items: Column, keep: Array | None) -> Lists:
    """The runs marked in `keep`. They are copied only if a dropped run holds items."""
    first, last = int(offsets[0]), int(offsets[-1])
    if keep is None:
        return Lists(offsets - first if first else offsets, rows(items, first, last))
    lengths = np.diff(offsets)[keep]
    kept = offsets_of(lengths)
    if kept[-1] == last - first:
        return Lists(kept, rows(items, first, last))
    return Lists(kept, take_ranges(items, offsets[:-1][keep], lengths))
