"""A shard's deleted rows, as a compressed bitmap."""

import numpy as np
import zstandard

from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.entries import Deletions
from snapshot._formats.native.spec.frames import checksum
from snapshot._model.types.dtypes import Array
from snapshot._storage import Bytes


def encode_bitmap(rows: Array, num_records: int) -> Deletions:
    """For distinct rows. It has no file yet."""
    bits = np.zeros(-(-num_records // 8), np.uint8)
    np.bitwise_or.at(bits, rows >> 3, (1 << (rows & 7)).astype(np.uint8))
    data = zstandard.compress(bits.data, 1)
    return Deletions("", 0, len(data), checksum(data), len(rows), data)


def decode_bitmap(data: Bytes, listed: Deletions, num_records: int) -> Array:
    """The rows in ascending order, or a `ValueError`."""
    if checksum(data) != listed.checksum:
        raise ValueError("its checksum does not match")
    bits = np.frombuffer(zstd.decompress(data, -(-num_records // 8), None), np.uint8)
    used = np.flatnonzero(bits != 0)
    found = np.flatnonzero(np.unpackbits(bits[used], bitorder="little").view(bool))
    rows: Array = used[found >> 3] * 8 + (found & 7)
    if len(rows) != listed.num_rows or rows[-1] >= num_records:
        raise ValueError("it disagrees with the metadata")
    return rows
