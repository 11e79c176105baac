"""Many runs of items from many tensors, by array arithmetic: from runs to pages to values.

Run `i` is `counts[i]` items from `starts[i]` in the tensor `tensors[i]`, all of one dtype. Where
every run has the same length, `counts` is that number.
"""

import numpy as np

from snapshot._formats.native.read.pieces import (
    Counts,
    cut_at_pages,
    decode_pieces,
    mapped_ranges,
    pick,
    verify_unread,
)
from snapshot._formats.native.read.run import read_items
from snapshot._formats.native.read.table import (
    ADDRESS,
    BASE,
    OFFSET,
    SCHEME,
    STEP,
    Scheme,
    TensorTable,
)
from snapshot._formats.native.spec.encodings import LINEAR
from snapshot._model.columns import expand_ranges, offsets_of
from snapshot._model.types.dtypes import Array
from snapshot._storage.addresses import MAX_ITEM_BYTES, copy_from_addresses


def gather(table: TensorTable, tensors: Array, starts: Array, counts: Counts) -> Array:
    """The items of the runs, end to end. There is at least one run, and all are within range."""
    schemes = table.column(SCHEME, tensors)
    if are_equal(schemes):
        return _gather_alike(table, table.schemes[schemes[0]], tensors, starts, counts)
    order = schemes.argsort(kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(schemes[order])) + 1)
    items = np.concatenate([gather(table, tensors[g], starts[g], _of(counts, g)) for g in groups])
    places = np.empty_like(order)
    places[order] = offsets_of(np.broadcast_to(_of(counts, order), len(order)))[:-1]
    size = items.itemsize
    picked: Array = pick(items.view(np.uint8), places * size, counts * size).view(items.dtype)
    return picked


def are_equal(numbers: Array) -> bool:
    """For a few hundred integers, in a third of the time that numpy takes."""
    data = numbers.tobytes()
    return data.endswith(data[: -numbers.itemsize])


def _of(counts: Counts, runs: Array) -> Counts:
    return counts if isinstance(counts, int) else counts[runs]


def _gather_alike(
    table: TensorTable, scheme: Scheme, tensors: Array, starts: Array, counts: Counts
) -> Array:
    encoding = scheme.encoding
    try:
        codes = _read_codes(table, scheme, tensors, starts, counts)
        if scheme.decode is None:
            return codes.view(encoding.dtype)
        base, step = (_for_each_item(table.column(at, tensors), counts) for at in (BASE, STEP))
        is_flat = isinstance(step, int) and not step and encoding.code_size
        needs_positions = encoding.name == LINEAR and not is_flat
        positions = expand_ranges(starts, counts) if needs_positions else range(0)
        return scheme.decode(codes, positions, base, step, table.entries.array)
    except ValueError:
        _find_culprit(table, tensors, starts, counts)
        raise


def _for_each_item(values: Array, counts: Counts) -> int | Array:
    """A value of each run, for each of its items; or the one value that all have."""
    return int(values[0]) if are_equal(values) else values.repeat(counts)


def _find_culprit(table: TensorTable, tensors: Array, starts: Array, counts: Counts) -> None:
    """Read the runs one by one, so that the error names its file and its records."""
    for tensor, start, stop in np.stack([tensors, starts, starts + counts], axis=1).tolist():
        read_items(table, tensor, start, stop)


def _read_codes(
    table: TensorTable, scheme: Scheme, tensors: Array, starts: Array, counts: Counts
) -> Array:
    size = scheme.encoding.code_size
    if not size or not (counts if isinstance(counts, int) else np.count_nonzero(counts)):
        return np.empty(0, np.uint8)
    if not scheme.is_in_place:
        return decode_pieces(table, scheme.codec, cut_at_pages(table, tensors, starts, counts))
    if not table.is_all_read():
        verify_unread(table, cut_at_pages(table, tensors, starts, counts))
    if size > 1:
        starts, counts = starts * size, counts * size
    if isinstance(counts, int) and counts <= MAX_ITEM_BYTES:
        # Safe because each run lies within its tensor, as the stored columns check, and each
        # tensor within its map, which the table checks and keeps alive.
        return copy_from_addresses(table.column(ADDRESS, tensors) + starts, counts)
    lows = table.column(OFFSET, tensors) + starts
    return np.frombuffer(b"".join(mapped_ranges(table, tensors, lows, lows + counts)), np.uint8)
