"""What the machine can do with a workload's bytes when there is no format around them."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

from bench import disk
from bench.data import Data

CORES = len(os.sched_getaffinity(0))
_BLOCK_BYTES = 1 << 20
_LEVEL = 1

_pool = ThreadPoolExecutor(CORES)


class Bare:
    """The bytes of a workload's Arrow buffers, cut into as many equal rows as it has records.

    Bulk work goes in blocks of 1 MiB on every core, into memory that is already there.
    """

    def __init__(self, data: Data) -> None:
        buffers = [b for column in data.table.columns for c in column.chunks for b in c.buffers()]
        flat = np.concatenate([np.frombuffer(b, np.uint8) for b in buffers if b is not None])
        self.rows = flat[: len(data) * data.record_bytes].reshape(len(data), -1)
        self._rows_per_block = max(_BLOCK_BYTES // data.record_bytes, 1)
        self._output = np.ones_like(self.rows)

    @cached_property
    def blocks(self) -> list[bytes]:
        compressor = zstandard.ZstdCompressor(_LEVEL)
        return [compressor.compress(rows) for rows in _cut(self.rows, self._rows_per_block)]

    def write(self, path: Path) -> None:
        def compress(block: Any) -> bytes:
            return zstandard.compress(block, _LEVEL)

        with path.open("wb") as file:
            file.writelines(_pool.map(compress, _cut(self.rows, self._rows_per_block)))
        disk.sync(path)

    def decompress_all(self) -> Any:
        def decompress(frame: bytes, output: Any) -> None:
            zstandard.ZstdDecompressor().stream_reader(frame).readinto(output)

        list(_pool.map(decompress, self.blocks, _cut(self._output, self._rows_per_block)))
        return self._output

    def copy_all(self) -> Any:
        outputs, inputs = (np.array_split(rows, CORES) for rows in (self._output, self.rows))
        list(_pool.map(np.copyto, outputs, inputs))
        return self._output


@lru_cache(maxsize=1)
def bare_of(data: Data) -> Bare:
    return Bare(data)


def _cut(rows: Any, step: int) -> list[Any]:
    return [rows[start : start + step].reshape(-1) for start in range(0, len(rows), step)]
