"""A tensor that is read only where it is sliced."""

import math
import operator
from typing import Any

import numpy as np

from snapshot._formats.source import FlatTensor
from snapshot._model.types.dtypes import Array, read_only

_PIECE_BYTES = 8 << 20
# Rows this large are read one by one, sooner than read along with the rows between them.
_SKIPPED_BYTES = 64 << 10


class LazyTensor:
    """One record's tensor, with `shape`, `dtype`, numpy's basic slicing and `__array__`."""

    def __init__(self, tensor: FlatTensor, dtype: np.dtype[Any]) -> None:
        self._tensor = tensor
        self.shape = tensor.shape
        self.dtype = dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<lazy tensor {self.dtype}{list(self.shape)}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self[...], dtype, copy=copy or None)

    def __getitem__(self, key: Any) -> Any:
        keys = key if isinstance(key, tuple) else (key,)
        if not all(map(_is_basic, keys)):
            raise TypeError("a lazy tensor takes integers, slices, `...` and None as indices")
        # numpy checks the key, and tells the shape of the result, without any memory behind it.
        like = np.broadcast_to(np.empty((), bool), self.shape)[key]
        axes = [k for k in keys if k is not None]
        if ... not in axes:
            axes.append(...)
        at = axes.index(...)
        axes[at : at + 1] = [slice(None)] * (self.ndim - len(axes) + 1)
        picks = [range(size)[k] for size, k in zip(self.shape, axes, strict=True)]
        ranges = [range(p, p + 1) if isinstance(p, int) else p for p in picks]
        result = read_only(self._read(ranges).reshape(like.shape))
        return result if isinstance(like, np.ndarray) else result[()]

    def _read(self, ranges: list[range]) -> Array:
        shape = tuple(map(len, ranges))
        if 0 in shape:
            return np.empty(shape, self.dtype)
        first = sum(r[0] * math.prod(self.shape[axis + 1 :]) for axis, r in enumerate(ranges))
        if not self._tensor.casts and _is_one_run(ranges, self.shape):
            return self._tensor.read_stored(first, first + math.prod(shape))
        if not ranges:
            return self._tensor.read(0, 1)
        result = np.empty(shape, self.dtype)
        self._fill(result, ranges, 0)
        return result

    def _fill(self, result: Array, ranges: list[range], first: int) -> None:
        """Fill in, a piece at a time, from the sub-tensor that starts at item `first`."""
        rows, inner = ranges[0], ranges[1:]
        row_shape = self.shape[self.ndim - len(inner) :]
        row_items = math.prod(row_shape)
        row_bytes = row_items * self.dtype.itemsize
        if row_bytes > _PIECE_BYTES or (len(rows) == 1 and inner):
            for position, row in enumerate(rows):
                self._fill(result[position], inner, first + row * row_items)
            return
        stride_bytes = abs(rows.step) * row_bytes
        count = (
            1 if stride_bytes - row_bytes >= _SKIPPED_BYTES else _PIECE_BYTES // stride_bytes or 1
        )
        for start in range(0, len(rows), count):
            part = rows[start : start + count]
            low, high = min(part[0], part[-1]), max(part[0], part[-1]) + 1
            block = self._tensor.read_stored(first + low * row_items, first + high * row_items)
            picked = block.reshape(-1, *row_shape)[:: rows.step, *map(_as_slice, inner)]
            result[start : start + count] = self._tensor.cast(picked)


def _is_basic(key: Any) -> bool:
    if key is None or key is ... or isinstance(key, slice):
        return True
    return isinstance(key, int | np.integer) and not isinstance(key, bool)


def _is_one_run(ranges: list[range], shape: tuple[int, ...]) -> bool:
    """Whether the items lie side by side: single rows, then one run of them, then whole axes."""
    axis = next((axis for axis, r in enumerate(ranges) if len(r) > 1), len(ranges))
    whole = all(map(operator.eq, ranges[axis + 1 :], map(range, shape[axis + 1 :])))
    return whole and all(r.step == 1 for r in ranges[axis : axis + 1])


def _as_slice(positions: range) -> slice:
    return slice(positions.start, None if positions.stop < 0 else positions.stop, positions.step)
