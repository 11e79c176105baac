"""Random numbers that depend on their labels alone: not on the machine, nor on numpy's generators.

Shuffles and splits are made of these, so they must never change.
"""

import hashlib
from typing import Any

import numpy as np

from snapshot._model.types.dtypes import Array

MAX_SORTED_LENGTH = 4096  # a Feistel network on few bits would favour some orders
_POSITION_BITS = 24


def random_keys(count: int, *labels: object) -> Array:
    digest = hashlib.shake_128(":".join(map(str, labels)).encode()).digest(8 * count)
    return np.frombuffer(digest, "<u8")


def mix_bits(values: Any) -> Any:
    """SplitMix64's finalizer."""
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> 31


def sorted_at_random(length: int, key: np.uint64) -> Array:
    positions = np.arange(length, dtype=np.uint64)
    # With the position in its low bits each key is unique, so every way of sorting agrees.
    keys = mix_bits(positions + key) << _POSITION_BITS | positions
    order: Array = (np.sort(keys) & (1 << _POSITION_BITS) - 1).astype(np.int64)
    return order
