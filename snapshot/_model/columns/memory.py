"""Memory for the arrays that reading fills."""

from typing import Any

import numpy as np

from snapshot._model.types.dtypes import Array

# malloc reuses smaller blocks well, and larger ones should go back to the system when dropped.
_POOLED_BYTES = range(256 << 10, 16 << 20)


def allocate(count: int, dtype: Any = np.uint8) -> Array:
    """Like `np.empty`, but batch-sized arrays come from Arrow's pool.

    It reuses memory and maps huge pages, where malloc would fault in every 4 KiB anew.
    """
    size_bytes = int(count) * np.dtype(dtype).itemsize
    if size_bytes not in _POOLED_BYTES:
        return np.empty(count, dtype)
    import pyarrow as pa

    array: Array = np.frombuffer(pa.allocate_buffer(size_bytes), np.uint8).view(dtype)
    return array
