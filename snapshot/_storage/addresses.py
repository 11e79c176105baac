"""Reading many mapped files at once, by the addresses of their bytes in memory."""

import sys
from functools import lru_cache
from types import SimpleNamespace

import numpy as np
import numpy.typing as npt

# numpy's limit on an array's size leaves room for every address only if items are this small.
MAX_ITEM_BYTES = 16 << 10


def copy_from_addresses(addresses: npt.NDArray[np.int64], size: int) -> npt.NDArray[np.uint8]:
    """`size` bytes from each address, end to end, in one call however many maps they are in.

    Nothing is checked. The caller makes sure that they lie within arrays that it keeps alive.
    """
    return np.asarray(_memory(size))[addresses - 1].view(np.uint8)


@lru_cache(maxsize=256)
def _memory(size: int) -> SimpleNamespace:
    """All memory from address 1, as items that overlap. It is no array, so nothing can print it."""
    interface = {
        "version": 3,
        "data": (1, True),
        "shape": (sys.maxsize // size,),
        "strides": (1,),
        "typestr": f"|V{size}",
    }
    return SimpleNamespace(__array_interface__=interface)
