"""Reading many mapped files at once, by the addresses of their bytes in memory."""

import sys
from collections.abc import Callable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

# numpy's limit on an array's size leaves room for every address only if items are this small.
MAX_ITEM_BYTES = 16 << 10
# Addresses are counted from here, since no array can start at 0.
ORIGIN = 1


def copy_from_addresses(addresses: npt.NDArray[np.int64], size: int) -> npt.NDArray[np.uint8]:
    """`size` bytes from each address, end to end, in one call however many maps they are in.

    Addresses count from `ORIGIN`. Nothing is checked: the caller makes sure that the bytes lie
    within arrays that it keeps alive.
    """
    # Touch each address first: in so simple a copy, the processor overlaps the cache misses.
    _memory(1).take(addresses)
    return _memory(size).pick(addresses).view(np.uint8)


class _Reads(NamedTuple):
    """Methods of an array, without the array, since printing that would crash the process."""

    pick: Callable[[Any], npt.NDArray[Any]]
    take: Callable[[Any], npt.NDArray[Any]]


@lru_cache(maxsize=256)
def _memory(size: int) -> _Reads:
    """All memory from `ORIGIN`, as items that overlap."""
    interface = {
        "version": 3,
        "data": (ORIGIN, True),
        "shape": (sys.maxsize // size,),
        "strides": (1,),
        "typestr": f"|V{size}",
    }
    items = np.asarray(SimpleNamespace(__array_interface__=interface))
    return _Reads(items.__getitem__, items.take)
