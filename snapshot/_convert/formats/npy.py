"""One array in numpy's `.npy` format, read a few rows at a time and never unpickled."""

import io
import math
import struct
from collections.abc import Iterator
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from snapshot._model.types.dtypes import Array

_MAX_HEADER_BYTES = 1 << 20
_READ_BYTES = 4 << 20
# In Fortran order every window of rows costs a pass over the array, so the windows are larger.
_WINDOW_BYTES = 48 << 20
_MIN_SKIPPED_BYTES = 32 << 10


class StoredArray:
    """Raises `ValueError` on damage, and `NotImplementedError` for pickled objects."""

    def __init__(self, stream: Any, size: int) -> None:
        self._stream = stream
        self.shape, self._is_fortran, self.dtype = _read_header(stream)
        self._start = stream.tell()
        if self.dtype.hasobject:
            raise NotImplementedError(
                "it holds Python objects, and unpickling those could run any code; "
                "if you trust the file, load it with numpy and call snapshot.write"
            )
        if min(self.shape, default=0) < 0:
            raise ValueError(f"its shape is {self.shape}")
        expected = math.prod(self.shape) * self.dtype.itemsize
        if (found := size - self._start) != expected:
            raise ValueError(f"it has {found} bytes of data, but its shape needs {expected}")
        self._row_items = math.prod(self.shape[1:])
        self.row_bytes = self._row_items * self.dtype.itemsize

    def __len__(self) -> int:
        """An array without axes is one record."""
        return self.shape[0] if self.shape else 1

    def batches(self, rows: int, share: float = 1) -> Iterator[Array]:
        """`rows` rows at a time. `share` is this array's part of the memory in use."""
        if self._is_fortran and self._row_items > 1 and self.row_bytes:
            window = rows * max(1, int(share * _WINDOW_BYTES) // (rows * self.row_bytes))
            for first in range(0, len(self), window):
                gathered = self._gather(first, min(window, len(self) - first))
                for start in range(0, len(gathered), rows):
                    yield gathered[start : start + rows].copy()
                del gathered
            return
        for start in range(0, len(self), rows):
            count = min(rows, len(self) - start)
            yield self._read(count * self._row_items).reshape(count, *self.shape[1:])

    def _read(self, count: int) -> Array:
        if not self.dtype.itemsize:
            return np.zeros(count, self.dtype)
        size = count * self.dtype.itemsize
        if hasattr(self._stream, "read_buffer"):  # no copy, where the file is mapped
            data = self._stream.read_buffer(size)
        else:
            data = bytearray()
            while piece := self._stream.read(min(size - len(data), _READ_BYTES)):
                data += piece
        return np.frombuffer(data, self.dtype, count)

    def _gather(self, first: int, count: int) -> Array:
        """Rows of an array that stores each position within a row as one run over all rows."""
        runs = np.empty((self._row_items, count), self.dtype)
        run_bytes = len(self) * self.dtype.itemsize
        if run_bytes > _MIN_SKIPPED_BYTES:
            for position in range(len(runs)):
                self._stream.seek(self._start + position * run_bytes + first * runs.itemsize)
                runs[position] = self._read(count)
        else:
            self._stream.seek(self._start)
            step = _READ_BYTES // run_bytes
            for position in range(0, len(runs), step):
                part = runs[position : position + step]
                whole = self._read(len(part) * len(self)).reshape(len(part), len(self))
                part[:] = whole[:, first : first + count]
        return runs.reshape(*self.shape[:0:-1], count).T


def _read_header(stream: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    major, _ = npy_format.read_magic(stream)
    if major not in (1, 2, 3):
        raise NotImplementedError(f"its format version is {major}")
    size = int.from_bytes(stream.read(2 if major == 1 else 4), "little")
    if size > _MAX_HEADER_BYTES:
        raise ValueError(f"its header claims {size} bytes")
    header = stream.read(size)
    if major == 3:  # the same in UTF-8, for which numpy has no public reader
        header = header.decode().encode("ascii", "backslashreplace")
    framed = io.BytesIO(struct.pack("<I", len(header)) + header)
    try:
        return npy_format.read_array_header_2_0(framed, max_header_size=len(header))
    except (SyntaxError, TokenError, TypeError, LookupError, RecursionError, MemoryError):
        raise ValueError("its header is damaged") from None
