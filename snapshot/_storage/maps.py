"""Memory-mapped local files, and what the kernel is told about their use."""

import ctypes
import mmap
import os
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from weakref import WeakValueDictionary

import numpy as np
import numpy.typing as npt

from snapshot._storage.base import File

# Linux cuts each request to read ahead down to the device's window, which is seldom below this.
_WINDOW_BYTES = 128 << 10

# A map that callers' arrays keep alive is used again, since the kernel allows only so many.
_maps: WeakValueDictionary[tuple[int, int, int], npt.NDArray[np.uint8]] = WeakValueDictionary()

if sys.platform != "win32":
    _madvise = ctypes.CDLL(None).madvise
    _madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)


class MappedFile(File):
    """Once it is read by ranges, the disk is asked only for what is touched or hinted at.

    Until then the kernel reads ahead as usual, which suits whoever just takes the `mapping`.
    """

    def __init__(self, path: str, status: os.stat_result) -> None:
        identity = (status.st_dev, status.st_ino, status.st_size)
        self.mapping = _maps.get(identity)
        if self.mapping is None:
            import pyarrow as pa  # Python's own maps each keep a descriptor open

            with pa.memory_map(os.fsencode(path)) as source:
                self.mapping = _maps[identity] = np.frombuffer(source.read_buffer(), np.uint8)
            self.mapping.flags.writeable = False
        self._bytes = self.mapping.data
        self._address = self.mapping.ctypes.data
        self._reads_ahead = True
        self.path = path
        self.size = len(self._bytes)

    def read(self, offset: int, size: int) -> memoryview:
        self.check_range(offset, size)
        if self._reads_ahead:
            self._reads_ahead = False
            if sys.platform != "win32":
                _madvise(self._address, self.size, mmap.MADV_RANDOM)
        return self._bytes[offset : offset + size]

    def will_read(self, ranges: Iterable[tuple[int, int]]) -> None:
        if sys.platform == "win32":
            return
        for offset, size in ranges:
            if offset < 0 or size <= 0:
                continue
            stop = min(offset + size, self.size)
            for start in range(offset - offset % mmap.PAGESIZE, stop, _WINDOW_BYTES):
                length = min(stop - start, _WINDOW_BYTES)
                _madvise(self._address + start, length, mmap.MADV_WILLNEED)

    def holding(self, ranges: Iterable[tuple[int, int]]) -> AbstractContextManager[None]:
        self.will_read(ranges)
        return nullcontext()
