"""Memory-mapped local files, and what the kernel is told about their use."""

import ctypes
import mmap
import os
import sys
from collections.abc import Hashable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
import numpy.typing as npt

from snapshot._storage.base import File

if sys.platform != "win32":
    import resource

    _madvise = ctypes.CDLL(None).madvise
    _madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    _mincore = ctypes.PyDLL(None).mincore  # too quick to be worth giving up the GIL for
    _mincore.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.POINTER(ctypes.c_ubyte))

Mapping: TypeAlias = npt.NDArray[np.uint8]

# Linux cuts each request to read ahead down to the device's window, which is seldom below this.
_WINDOW_BYTES = 128 << 10
# Asking whether a small range is cached takes longer than reading it if it is. So that is asked
# only until this many in a row have been.
_PROBES_AFTER_A_MISS = 16
_ALWAYS_PROBED_BYTES = 32 << 10
# The ranges that follow a miss will mostly miss too, so this many are fetched without asking.
_HINTS_AFTER_A_MISS = 32

# A map that callers' arrays keep alive is used again, since the kernel allows only so many.
_maps: WeakValueDictionary[Hashable, Mapping] = WeakValueDictionary()


def map_file(path: str, status: os.stat_result) -> Mapping | None:
    """The file's bytes, or None if it cannot be mapped or the process has no room to spare."""
    identity = _identity(status)
    if (mapping := _maps.get(identity)) is not None:
        return mapping
    import pyarrow as pa  # Python's own maps each keep a descriptor open

    try:
        if not _has_room(status.st_size):
            return None
        with pa.memory_map(os.fsencode(path)) as source:
            # Arrow has the disk fetch what is read, so read one byte and take the map behind it.
            first_byte = source.read_buffer(1)
            mapping = np.frombuffer(first_byte.parent or first_byte, np.uint8)
            identity = _identity(os.fstat(source.fileno()))  # the path may have a new file by now
    except OSError:  # if plain reads fail too, they will say why
        return None
    mapping.flags.writeable = False
    _maps[identity] = mapping
    return mapping


def _identity(status: os.stat_result) -> Hashable:
    if not status.st_ino:  # some mounts number no file
        return object()
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _has_room(size: int) -> bool:
    """Maps leave half of each limit alone, since at either one every allocation fails."""
    if sys.platform != "linux":
        return True
    if len(_maps) >= _max_map_count() // 2:
        return False
    max_bytes, _ = resource.getrlimit(resource.RLIMIT_AS)
    if max_bytes == resource.RLIM_INFINITY:
        return True
    used_pages = int(Path("/proc/self/statm").read_text().split()[0])
    return used_pages * mmap.PAGESIZE + size <= max_bytes // 2


@cache
def _max_map_count() -> int:
    try:
        return int(Path("/proc/sys/vm/max_map_count").read_text())
    except OSError:
        return 65_530  # the kernel's default


class _Arrays(dict[np.dtype[Any], npt.NDArray[Any]]):
    __slots__ = ("_mapping",)

    def __init__(self, mapping: Mapping) -> None:
        self._mapping = mapping

    def __missing__(self, dtype: np.dtype[Any]) -> npt.NDArray[Any]:
        count = len(self._mapping) // dtype.itemsize
        return self.setdefault(dtype, np.frombuffer(self._mapping, dtype, count))


class MappedFile(File):
    """Once it is read by ranges, the disk is asked only for what is touched or hinted at.

    Until then the kernel reads ahead as usual, which suits whoever just takes the `mapping`.
    """

    def __init__(self, path: str, mapping: Mapping) -> None:
        self.mapping = mapping
        self.view = mapping.data
        self.address = mapping.ctypes.data
        self.arrays = _Arrays(mapping)
        self._reads_ahead = True
        self._hints_left, self._probes_left = 0, _PROBES_AFTER_A_MISS
        self.path = path
        self.size = len(self.view)

    def read(self, offset: int, size: int) -> memoryview:
        self.check_range(offset, size)
        if self._reads_ahead:
            self._reads_ahead = False
            if sys.platform != "win32":
                _madvise(self.address, self.size, mmap.MADV_RANDOM)
        return self.view[offset : offset + size]

    def will_read(self, ranges: Iterable[tuple[int, int]]) -> None:
        if sys.platform == "win32":
            return
        for offset, size in ranges:
            if offset < 0 or size <= 0:
                continue
            stop = min(offset + size, self.size)
            for start in range(offset - offset % mmap.PAGESIZE, stop, _WINDOW_BYTES):
                length = min(stop - start, _WINDOW_BYTES)
                _madvise(self.address + start, length, mmap.MADV_WILLNEED)

    def prefetch(self, offset: int, size: int) -> None:
        if self._hints_left:
            self._hints_left -= 1
        elif not self._probes_left and size < _ALWAYS_PROBED_BYTES:
            return
        elif self.is_in_memory(offset, size):
            self._probes_left = max(self._probes_left - 1, 0)
            self.is_cold &= self._probes_left > 0
            return
        else:
            self._hints_left, self._probes_left = _HINTS_AFTER_A_MISS, _PROBES_AFTER_A_MISS
            self.is_cold = True
        self.will_read([(offset, size)])

    def is_in_memory(self, offset: int, size: int) -> bool:
        if sys.platform == "win32":
            return True
        found = ctypes.c_ubyte()
        for address in self.address + offset, self.address + offset + size - 1:
            if _mincore(address - address % mmap.PAGESIZE, 1, found) or not found.value & 1:
                return False
        return True

    def holding(self, ranges: Iterable[tuple[int, int]]) -> AbstractContextManager[None]:
        self.will_read(ranges)
        return nullcontext()
