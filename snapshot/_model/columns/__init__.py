"""Many records' values, held column-wise. Three shapes of column carry every type:

- an array, with one row along its first axis for each value;
- `Lists`, where each value is a run of another column's rows;
- `Group`, where each value is one row from each of several columns.

`layout` says which of them a type uses. Nothing here knows about types. Code that knows a column's
type, and so its shape, says which with `array_of`, `lists_of`, `runs_of` or `children_of`.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar, cast

import numpy as np

from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array, as_bytes

# Below this mean size, ranges are gathered through an index instead of copied one by one.
_MIN_COPIED_RANGE_ITEMS = 64
_MIN_ARROW_TAKE_ROWS = 1024

if TYPE_CHECKING:
    import pyarrow as pa
    import typing_extensions  # `typing` takes a default only from Python 3.13

    _Item_co = typing_extensions.TypeVar("_Item_co", covariant=True, default="Column")
else:
    _Item_co = TypeVar("_Item_co", covariant=True)


@dataclass(frozen=True, slots=True)
class Lists(Generic[_Item_co]):
    """Value `i` is `items[offsets[i]:offsets[i + 1]]`. Offsets are int64, 0 to `len(items)`."""

    offsets: Array
    items: _Item_co

    def __len__(self) -> int:
        return len(self.offsets) - 1


@dataclass(frozen=True, slots=True)
class Group:
    """One or more columns of one length."""

    children: tuple["Column", ...]

    def __len__(self) -> int:
        return len(self.children[0])


Column: TypeAlias = Array | Lists["Column"] | Group
Runs: TypeAlias = Lists[Array]  # strings of bytes, or vectors of numbers
Items: TypeAlias = Array | Runs  # numbers or strings, one to a row


def array_of(column: Column) -> Array:
    assert isinstance(column, np.ndarray)
    return column


def lists_of(column: Column) -> Lists:
    assert isinstance(column, Lists)
    return column


def runs_of(column: Column) -> Runs:
    assert isinstance(column, Lists) and isinstance(column.items, np.ndarray)
    return cast(Runs, column)


def items_of(column: Column) -> Items:
    return column if isinstance(column, np.ndarray) else runs_of(column)


def children_of(column: Column) -> tuple[Column, ...]:
    """Undo `group`."""
    if isinstance(column, Group):
        return column.children
    assert not array_of(column).size
    return ()


def blank(length: int) -> Array:
    """The column of values that hold nothing, such as `()`."""
    return np.empty((length, 0), np.uint8)


def group(children: Sequence[Column], length: int) -> Column:
    return Group(tuple(children)) if children else blank(length)


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def even_offsets(count: int, length: int) -> Array:
    return np.arange(count + 1, dtype=np.int64) * length


def arrays(column: Column) -> Iterator[Array]:
    """The column's arrays, depth first, with offsets before their items."""
    if isinstance(column, Lists):
        yield column.offsets
        yield from arrays(column.items)
    elif isinstance(column, Group):
        for child in column.children:
            yield from arrays(child)
    else:
        yield column


def map_arrays(function: Callable[[Array], Array], column: Column) -> Column:
    """A column of the same shape, with each array replaced, in the order of `arrays`."""
    if isinstance(column, Lists):
        return Lists(function(column.offsets), map_arrays(function, column.items))
    if isinstance(column, Group):
        return Group(tuple(map_arrays(function, child) for child in column.children))
    return function(column)


def size_bytes(column: Column) -> int:
    return sum(array.nbytes for array in arrays(column))


def rows(column: Column, start: int, stop: int) -> Column:
    """Rows `start` to `stop`, sharing memory with the column."""
    if isinstance(column, Lists):
        offsets = column.offsets[start : stop + 1]
        first, last = int(offsets[0]), int(offsets[-1])
        return Lists(offsets - first if first else offsets, rows(column.items, first, last))
    if isinstance(column, Group):
        return Group(tuple(rows(child, start, stop) for child in column.children))
    return column[start:stop]


def take(column: Column, indices: Array) -> Column:
    """A copy of those rows, in that order."""
    if isinstance(column, Lists):
        starts = column.offsets[indices]
        lengths = column.offsets[indices + 1] - starts
        if isinstance(column.items, np.ndarray) and len(indices) >= _MIN_ARROW_TAKE_ROWS:
            return Lists(
                offsets_of(lengths), _take_runs(runs_of(column), indices, int(lengths.sum()))
            )
        return Lists(offsets_of(lengths), take_ranges(column.items, starts, lengths))
    if isinstance(column, Group):
        return Group(tuple(take(child, indices) for child in column.children))
    return column.take(indices, axis=0)


def compress(column: Column, is_kept: Array) -> Column:
    """A copy of the rows that a mask keeps. Quicker than `take` where those are most of a batch."""
    if isinstance(column, Group):
        return Group(tuple(compress(child, is_kept) for child in column.children))
    indices = np.flatnonzero(is_kept)
    if isinstance(column, Lists):
        return take(column, indices)
    shape = (len(indices), *column.shape[1:])
    kept = allocate(math.prod(shape), column.dtype).reshape(shape)
    return column.take(indices, axis=0, out=kept, mode="clip")  # "raise" would copy twice


def _take_runs(lists: Runs, indices: Array, num_items: int) -> Array:
    """The items of those rows. Arrow copies each run whole, which numpy has no way to do."""
    import pyarrow as pa

    items = lists.items
    runs = to_binary(Lists(lists.offsets * items[:1].nbytes, items))
    rows = pa.py_buffer(np.ascontiguousarray(indices, np.int64))
    taken = from_binary(runs.take(pa.Array.from_buffers(pa.int64(), len(indices), [None, rows])))
    return taken.items.view(items.dtype).reshape(num_items, *items.shape[1:])


def to_binary(strings: Runs, *, is_text: bool = False) -> "pa.LargeBinaryArray":
    """The strings in Arrow, for its kernels. They share their memory if it is contiguous."""
    import pyarrow as pa

    offsets = pa.py_buffer(np.ascontiguousarray(strings.offsets))
    arrow_type = pa.large_string() if is_text else pa.large_binary()
    buffers = [None, offsets, pa.py_buffer(as_bytes(strings.items))]
    return pa.Array.from_buffers(arrow_type, len(strings), buffers)


def from_binary(strings: "pa.LargeBinaryArray") -> Runs:
    """Undo `to_binary`, for a kernel's result: it is no slice, and has no nulls."""
    _, offset_bytes, data = strings.buffers()
    offsets = np.frombuffer(offset_bytes, np.int64, len(strings) + 1)
    return Lists(offsets, np.frombuffer(data, np.uint8, offsets[-1]))


def take_ranges(column: Column, starts: Array, lengths: Array) -> Column:
    """A copy of those runs of rows, end to end."""
    if isinstance(column, np.ndarray) and lengths.sum() > _MIN_COPIED_RANGE_ITEMS * len(starts):
        bounds = zip(starts.tolist(), (starts + lengths).tolist(), strict=True)
        return np.concatenate([column[start:stop] for start, stop in bounds])
    return take(column, expand_ranges(starts, lengths))


def expand_ranges(starts: Array, lengths: Array | int) -> Array:
    """Every index within the ranges, in order. One number is the length of them all."""
    if isinstance(lengths, int):
        return (starts[:, None] + np.arange(lengths)).reshape(-1)
    offsets = offsets_of(lengths)
    indices: Array = np.repeat(starts - offsets[:-1], lengths)
    indices += np.arange(offsets[-1])
    return indices


def concat(columns: Sequence[Column]) -> Column:
    """One or more columns of one type, end to end."""
    first = columns[0]
    if len(columns) == 1:
        return first
    if isinstance(first, Lists):
        lists = cast("Sequence[Lists]", columns)
        lengths = np.concatenate([piece.offsets[1:] - piece.offsets[:-1] for piece in lists])
        return Lists(offsets_of(lengths), concat([piece.items for piece in lists]))
    if isinstance(first, Group):
        return Group(tuple(map(concat, zip(*map(children_of, columns), strict=True))))
    return np.concatenate(cast("Sequence[Array]", columns))


def interleave(pieces: Sequence[Column], order: Array) -> Column:
    """`take(concat(pieces), order)` for distinct indices, copying fixed-size rows only once."""
    first, edges = pieces[0], offsets_of([len(piece) for piece in pieces])
    if isinstance(first, Lists) or len(order) < edges[-1]:
        return take(concat(pieces), order)
    if isinstance(first, Group):
        children = zip(*map(children_of, pieces), strict=True)
        return Group(tuple(interleave(child, order) for child in children))
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    shape = (len(order), *first.shape[1:])
    result = allocate(math.prod(shape), first.dtype).reshape(shape)
    if result.size:
        row = np.dtype(f"V{result[:1].nbytes}")  # as one item, a row moves in one copy
        result_rows = as_bytes(result).view(row)
        for piece, start in zip(map(array_of, pieces), edges.tolist(), strict=False):
            result_rows[places[start : start + len(piece)]] = as_bytes(piece).view(row)
    return result


def cut(column: Column, max_bytes: int, max_rows: int) -> Iterator[Column]:
    """The column in pieces within both bounds; a row over `max_bytes` is a piece of its own."""
    start, length = 0, len(column)
    while start < length:
        stop = min(start + max_rows, length)
        budget = _bytes_before(column, start) + max_bytes
        if _bytes_before(column, stop) > budget:
            stops = range(start + 1, stop)
            stop = start + max(
                1, bisect_right(stops, budget, key=lambda n: _bytes_before(column, n))
            )
        yield column if stop - start == length else rows(column, start, stop)
        start = stop


def _bytes_before(column: Column, row: int) -> int:
    if isinstance(column, Lists):
        return 8 * row + _bytes_before(column.items, int(column.offsets[row]))
    if isinstance(column, Group):
        return sum(_bytes_before(child, row) for child in column.children)
    return column[:row].nbytes
