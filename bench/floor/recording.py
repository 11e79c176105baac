"""Calls that are made once to find their arguments, and then again against the clock."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import zstandard

from bench.limits import CORES
from bench.timing import drain

Calls: TypeAlias = list[Callable[[], object]]

_pool = ThreadPoolExecutor(CORES)


class Recorder:
    """Records one thread's calls. Each recording uses the memory of the one before."""

    def __init__(self) -> None:
        self._calls: Calls = []
        self._buffers: dict[int, Any] = {}
        self._buffers_used = 0
        self._decompressors: dict[bytes, zstandard.ZstdDecompressor] = {}

    def do(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._calls.append(partial(function, *arguments, **options))
        return self._calls[-1]()

    def array(self, count: int, dtype: Any) -> Any:
        number, size = self._buffers_used, count * np.dtype(dtype).itemsize
        self._buffers_used += 1
        if number not in self._buffers or len(self._buffers[number]) < size:
            self._buffers[number] = np.empty(size, np.uint8)
        return self._buffers[number][:size].view(dtype)

    def decompressor(self, dictionary: bytes) -> zstandard.ZstdDecompressor:
        if dictionary not in self._decompressors:
            loaded = zstandard.ZstdCompressionDict(dictionary) if dictionary else None
            self._decompressors[dictionary] = zstandard.ZstdDecompressor(loaded)
        return self._decompressors[dictionary]

    def finish(self) -> Calls:
        calls, self._calls, self._buffers_used = self._calls, [], 0
        return calls


def replay(threads: Sequence[Calls]) -> None:
    if len(threads) == 1:
        _make(threads[0])
    else:
        drain(_pool.map(_make, threads))


def _make(calls: Calls) -> None:
    for recorded in calls:
        recorded()
