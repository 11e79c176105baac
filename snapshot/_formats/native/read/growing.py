"""An array that grows at its end, while other threads read it."""

from typing import Any

import numpy as np
import numpy.typing as npt


class Growing:
    """Rows past those written hold anything. Growing replaces `array` and `view`."""

    __slots__ = ("array", "view")

    def __init__(self, dtype: Any, row_shape: tuple[int, ...] = (), room: int = 0) -> None:
        self.array = np.empty((room, *row_shape), dtype)
        # The same rows. It gives Python's integers several times faster than the array does.
        self.view: Any = self.array.data

    def reserve(self, start: int, stop: int) -> npt.NDArray[Any]:
        """Those rows, which hold anything until they are written. Any after them are forgotten."""
        if stop > len(self.array):
            grown = np.empty((max(stop, 2 * start), *self.array.shape[1:]), self.array.dtype)
            grown[:start] = self.array[:start]
            self.array, self.view = grown, grown.data
        return self.array[start:stop]
