"""Columns that wait on the disk until it is known what numpy array they make."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapshot._convert.writers.flat import Leaf
from snapshot._model.columns import Column, Lists, Runs, arrays, items_of, rows
from snapshot._model.columns.layout import fit_shapes, unpack_tensors
from snapshot._model.columns.strings import decode_strings
from snapshot._model.types import Field
from snapshot._model.types.dtypes import Array, as_bytes
from snapshot._model.types.mismatch import Mismatch
from snapshot._storage import Folder

_NAME = "columns"


@dataclass(frozen=True, slots=True)
class _Place:
    offset: int
    size: int
    dtype: np.dtype[Any]


class Spool:
    """One file for all the fields, which may be more than a process can have files open."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._output = folder.create(_NAME)

    def put(self, items: Array) -> _Place:
        place = _Place(self._output.size, items.nbytes, items.dtype)
        self._output.write(as_bytes(items).data)
        return place

    def rewind(self) -> None:
        """Call this between the last `put` and the first `get`."""
        self._output.finish()
        self._file = self._folder.open(_NAME)

    def get(self, place: _Place) -> Array:
        return np.frombuffer(self._file.read(place.offset, place.size), place.dtype)

    def close(self) -> None:
        self._output.abandon()


class WaitingArray:
    """One field. The first record settles any size that its type leaves open."""

    def __init__(self, leaf: Leaf, spool: Spool) -> None:
        self.name, self.count = leaf.name, 0
        self.shape = tuple(size or 0 for size in leaf.field.shape or ())
        self._leaf, self._spool = leaf, spool
        self._width = 1  # of the longest string
        self._pieces: list[tuple[int, list[_Place]]] = []

    @property
    def dtype(self) -> np.dtype[Any]:
        item = self._leaf.field.item
        if item.is_string:
            return np.dtype(f"{'U' if item.kind == 'text' else 'S'}{self._width}")
        return item.numpy

    def add(self, column: Column) -> None:
        """Raises `Mismatch` at a value that the array would not give back."""
        field = self._leaf.field
        tensors = unpack_tensors(field, column)
        assert isinstance(tensors.shapes, np.ndarray)
        if not self.count:
            self.shape = tuple(tensors.shapes[0].tolist())
        try:
            if field.fixed_shape is None:
                fit_shapes(Field(field.dtype, self.shape), tensors.shapes)
            if isinstance(tensors.items, Lists):
                self._measure(tensors.items)
        except Mismatch as mismatch:
            mismatch.path = self._leaf.path
            raise
        self._pieces.append((len(column), [*map(self._spool.put, arrays(tensors.items))]))
        self.count += len(column)

    def blocks(self, max_rows: int) -> Iterator[Array]:
        """The array, from its start. Fields that were added together are cut alike."""
        size = math.prod(self.shape)
        for count, places in self._pieces:
            parts = [*map(self._spool.get, places)]
            items = Lists(*parts) if self._leaf.field.item.is_string else parts[0]
            for start in range(0, count, max_rows):
                length = min(max_rows, count - start)
                block = items_of(rows(items, start * size, (start + length) * size))
                if isinstance(block, Lists):
                    block = np.array(decode_strings(block, self._leaf.field.item), self.dtype)
                yield block.reshape(length, *self.shape)

    def _measure(self, strings: Runs) -> None:
        lengths = np.diff(strings.offsets)
        filled = np.flatnonzero(lengths)
        if not (last_bytes := strings.items[strings.offsets[filled + 1] - 1]).all():
            row = int(filled[last_bytes.argmin()]) // math.prod(self.shape)
            raise Mismatch("it ends in a NUL, which numpy takes for padding", row)
        if self._leaf.field.item.kind == "text" and len(filled):
            starts_character = strings.items & 0xC0 != 0x80
            lengths = np.add.reduceat(starts_character, strings.offsets[filled], dtype=np.int64)
        self._width = max(self._width, int(lengths.max(initial=0)))
