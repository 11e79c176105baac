"""The least that reading a compressed TensorFlow folder takes: the libraries' calls alone."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import google_crc32c
import pyarrow as pa
from isal import isal_zlib

from bench.limits import CORES
from snapshot._formats.protobuf_wire import read_varint

_GZIP_STEP_BYTES = 512 << 10

_pool = ThreadPoolExecutor(CORES)


class Floor:
    """Decompresses a folder's one file from memory, and takes the CRC-32C of what comes out.

    No record is found or decoded. Snappy's blocks are shared among the cores. Gzip can only be
    inflated in order, so another core takes its checksums.
    """

    def __init__(self, folder: Path, codec: str) -> None:
        (path,) = folder.rglob("*.snapshot")
        stored = memoryview(path.read_bytes())
        self._codec = codec
        self._pieces = _snappy_blocks(stored) if codec == "snappy" else _steps(stored)

    def run(self) -> int:
        """The number of bytes that came out."""
        if self._codec == "snappy":
            return sum(_pool.map(_expand, (self._pieces[n::CORES] for n in range(CORES))))
        inflated = map(isal_zlib.decompressobj(31).decompress, self._pieces)
        return sum(_pool.map(_checksum, inflated))


def _steps(stored: memoryview) -> list[memoryview]:
    return [stored[n : n + _GZIP_STEP_BYTES] for n in range(0, len(stored), _GZIP_STEP_BYTES)]


def _snappy_blocks(stored: memoryview) -> list[memoryview]:
    blocks = []
    while stored:
        stop = 4 + int.from_bytes(stored[:4], "big")
        blocks.append(stored[4:stop])
        stored = stored[stop:]
    return blocks


def _expand(blocks: list[memoryview]) -> int:
    snappy = pa.Codec("snappy")
    contents = (snappy.decompress(b, read_varint(b, 0)[0], asbytes=True) for b in blocks)
    return sum(map(_checksum, contents))


def _checksum(content: bytes) -> int:
    google_crc32c.value(content)
    return len(content)
