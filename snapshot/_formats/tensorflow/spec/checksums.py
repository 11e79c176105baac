"""The masked CRC-32C that follows each length and each payload in a TFRecord file."""

from typing import Any

import google_crc32c
import numpy as np

from snapshot._formats.tensorflow.spec.cursor import unaligned
from snapshot._model.types.dtypes import Array

_MASK_DELTA = 0xA282EAD8
# Feeding a message and then `crc ^ _RESET` returns CRC-32C to its initial state.
_RESET = 0x9BE09BAB
# Above this mean size a call for each piece costs less than copying read-only data.
_MAX_CHAINED_PIECE_BYTES = 2048


def mask(crc: Any) -> Any:
    """Of one checksum, or of a uint32 array of them."""
    return ((crc >> 15 | crc << 17) + _MASK_DELTA) & 0xFFFFFFFF


def checksum(data: Any) -> int:
    return int(mask(google_crc32c.value(data)))


def count_intact(data: Array, ends: Array) -> int:
    """How many pieces, from the first, match their checksums.

    `data` is piece, checksum, piece, checksum and so on. Each piece ends at one of `ends`. If all
    match, their checksums in `data` may have been overwritten.
    """
    data = data[: ends[-1] + 4]
    masked = unaligned(data, "<u4")[ends]
    rotated = masked - np.uint32(_MASK_DELTA)
    stored = rotated << 15 | rotated >> 17
    if data.flags.writeable or len(data) < _MAX_CHAINED_PIECE_BYTES * len(ends):
        # With each checksum made to reset the state, one call checks every piece: a wrong one
        # leaves a remainder that the pieces after it carry to the end.
        chain = data if data.flags.writeable else data.copy()
        unaligned(chain, "<u4")[ends] = stored ^ np.uint32(_RESET)
        if not google_crc32c.value(chain):
            return len(ends)
        unaligned(chain, "<u4")[ends] = masked
    view, stops = data.data, ends.tolist()
    starts = [0, *(ends[:-1] + 4).tolist()]
    found = [google_crc32c.value(view[a:b]) for a, b in zip(starts, stops, strict=True)]
    wrong = stored != np.array(found, np.uint32)
    return int(wrong.argmax()) if wrong.any() else len(ends)
