"""Columns whose arrays are still in the file. They mirror the shapes of a `Column`.

One serves every batch of its type: `first` is where that batch's tensors start in the table. In
`gather`, run `i` is `counts[i]` rows from `starts[i]` in the batch at `firsts[i]`.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from snapshot._formats.native.read.gather import are_equal, gather
from snapshot._formats.native.read.pieces import Counts
from snapshot._formats.native.read.run import read_items
from snapshot._formats.native.read.table import ADDRESS, NUM_ROWS, TensorTable
from snapshot._formats.native.spec.encodings import MAX_ENCODED_BYTES
from snapshot._model.columns import Column, Group, Lists, even_offsets, offsets_of, take
from snapshot._model.types.dtypes import Array
from snapshot._storage.addresses import MAX_ITEM_BYTES, copy_from_addresses


@dataclass(frozen=True, slots=True)
class StoredArray:
    tensor: int  # counted from the batch's first
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    row_items: int

    @property
    def counted_by(self) -> tuple[int, int]:
        """The tensor that tells the column's length, and how many more rows it has."""
        return self.tensor, 0

    def check_lengths(self, table: TensorTable, first: int) -> None:
        """Raise `ValueError` unless the parts of the column agree in length."""

    def read(self, table: TensorTable, first: int, start: int, stop: int) -> Array:
        items = read_items(
            table, first + self.tensor, start * self.row_items, stop * self.row_items
        )
        return items.reshape(stop - start, *self.row_shape)

    def gather(self, table: TensorTable, firsts: Array, starts: Array, counts: Counts) -> Array:
        if isinstance(counts, int) and table.is_all_plain and table.is_all_read():
            # Nothing is left to verify or decode, so go straight to the copy that `gather` ends in,
            # which is safe for the reasons given there.
            row_bytes = self.row_items * self.dtype.itemsize
            if 0 < counts * row_bytes <= MAX_ITEM_BYTES:
                addresses = table.tensors.array[self.tensor :, ADDRESS][firsts] + starts * row_bytes
                data = copy_from_addresses(addresses, counts * row_bytes)
                return np.ndarray((len(starts) * counts, *self.row_shape), self.dtype, data)
        tensors = firsts + self.tensor
        if not self.row_shape:
            return gather(table, tensors, starts, counts)
        items = gather(table, tensors, starts * self.row_items, counts * self.row_items)
        num_rows = len(starts) * counts if isinstance(counts, int) else int(counts.sum())
        return items.reshape(num_rows, *self.row_shape)


@dataclass(frozen=True, slots=True)
class StoredLists:
    offsets: StoredArray
    items: "StoredColumn"

    @property
    def counted_by(self) -> tuple[int, int]:
        return self.offsets.tensor, 1

    def check_lengths(self, table: TensorTable, first: int) -> None:
        if length_of(self, table, first) < 0:
            raise ValueError("its tensors differ in length")
        self.items.check_lengths(table, first)

    def read(self, table: TensorTable, first: int, start: int, stop: int) -> Lists:
        offsets = self.offsets.read(table, first, start, stop + 1)
        low, high = int(offsets[0]), int(offsets[-1])
        is_in_range = low >= 0 and high <= length_of(self.items, table, first)
        if not is_in_range or np.count_nonzero(offsets[1:] < offsets[:-1]):
            raise table.bad_offsets(first + self.offsets.tensor)
        return Lists(offsets - low if low else offsets, self.items.read(table, first, low, high))

    def gather(self, table: TensorTable, firsts: Array, starts: Array, counts: Counts) -> Lists:
        # As unsigned numbers, negative offsets are out of range too.
        offsets = self.offsets.gather(table, firsts, starts, counts + 1).view(np.uint64)
        is_one_each = isinstance(counts, int) and counts == 1
        if is_one_each:
            lows, highs = befores, afters = offsets[::2], offsets[1::2]
        else:
            edges = offsets_of(np.broadcast_to(counts + 1, len(firsts)))
            lows, highs = offsets[edges[:-1]], offsets[edges[1:] - 1]
            befores, afters = np.delete(offsets, edges[1:] - 1), np.delete(offsets, edges[:-1])
        wrong = highs > _lengths_of(self.items, table, firsts).view(np.uint64)
        if True in wrong.tobytes() or True in (afters < befores).tobytes():  # quicker than `any`
            wrong[np.arange(len(lows)).repeat(counts)[afters < befores]] = True
            raise table.bad_offsets(int(firsts[wrong.argmax()]) + self.offsets.tensor)
        spans = (highs - lows).view(np.int64)
        span = int(spans[0]) if are_equal(spans) else None
        items = self.items.gather(
            table, firsts, lows.view(np.int64), spans if span is None else span
        )
        if is_one_each and span is not None:
            return Lists(even_offsets(len(spans), span), items)
        return Lists(offsets_of((afters - befores).view(np.int64)), items)


@dataclass(frozen=True, slots=True)
class StoredGroup:
    children: tuple["StoredColumn", ...]

    @property
    def counted_by(self) -> tuple[int, int]:
        return self.children[0].counted_by

    def check_lengths(self, table: TensorTable, first: int) -> None:
        if len({length_of(child, table, first) for child in self.children}) > 1:
            raise ValueError("its tensors differ in length")
        for child in self.children:
            child.check_lengths(table, first)

    def read(self, table: TensorTable, first: int, start: int, stop: int) -> Group:
        return Group(tuple([child.read(table, first, start, stop) for child in self.children]))

    def gather(self, table: TensorTable, firsts: Array, starts: Array, counts: Counts) -> Group:
        return Group(
            tuple([child.gather(table, firsts, starts, counts) for child in self.children])
        )


@dataclass(frozen=True, slots=True)
class CodedStrings:
    """Strings that repeat. Each is the one of `values` that its code names."""

    codes: StoredArray
    values: StoredLists

    @property
    def counted_by(self) -> tuple[int, int]:
        return self.codes.counted_by

    def check_lengths(self, table: TensorTable, first: int) -> None:
        self.values.check_lengths(table, first)

    def read(self, table: TensorTable, first: int, start: int, stop: int) -> Column:
        codes, num_values = (
            self.codes.read(table, first, start, stop),
            length_of(self.values, table, first),
        )
        if np.count_nonzero((codes < 0) | (codes >= num_values)):
            raise self._bad_code(table, first)
        values = self.values.read(table, first, 0, num_values)
        lengths = np.diff(values.offsets)
        may_be_huge = len(codes) * int(lengths.max(initial=0)) > MAX_ENCODED_BYTES
        if may_be_huge and lengths[codes].sum() > MAX_ENCODED_BYTES:
            raise self._too_large(table, first)
        return take(values, codes)

    def gather(self, table: TensorTable, firsts: Array, starts: Array, counts: Counts) -> Lists:
        codes = self.codes.gather(table, firsts, starts, counts).astype(np.int64)
        if not len(codes):
            return Lists(np.zeros(1, np.int64), np.empty(0, np.uint8))
        homes = firsts.repeat(counts)
        wrong = (codes < 0) | (codes >= _lengths_of(self.values, table, homes))
        if np.count_nonzero(wrong):
            raise self._bad_code(table, int(homes[wrong.argmax()]))
        if not isinstance(counts, int) or counts > 1:
            self._check_sizes(table, firsts, counts, codes)
        return self.values.gather(table, homes, codes, 1)

    def _check_sizes(self, table: TensorTable, firsts: Array, counts: Counts, codes: Array) -> None:
        """Without this, a run of many codes for one long string could ask for any memory."""
        if (counts * _lengths_of(self.values.items, table, firsts)).max() <= MAX_ENCODED_BYTES:
            return
        bounds = self.values.offsets.gather(table, firsts.repeat(counts), codes, 2)
        sizes = np.bincount(np.arange(len(firsts)).repeat(counts), bounds[1::2] - bounds[::2])
        if sizes.max() > MAX_ENCODED_BYTES:
            raise self._too_large(table, int(firsts[sizes.argmax()]))

    def _too_large(self, table: TensorTable, first: int) -> Exception:
        return table.damage(first + self.codes.tensor, "coded strings pass their size limit")

    def _bad_code(self, table: TensorTable, first: int) -> Exception:
        return table.damage(first + self.codes.tensor, "a code names no string")


StoredColumn: TypeAlias = StoredArray | StoredLists | StoredGroup | CodedStrings


def length_of(column: StoredColumn, table: TensorTable, first: int) -> int:
    tensor, surplus = column.counted_by
    return table.num_rows(first + tensor) - surplus


def _lengths_of(column: StoredColumn, table: TensorTable, firsts: Array) -> Array:
    tensor, surplus = column.counted_by
    lengths: Array = table.tensors.array[tensor:, NUM_ROWS][firsts]  # the slice saves a sum
    return lengths - surplus if surplus else lengths
