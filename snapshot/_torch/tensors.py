"""Arrays as PyTorch's tensors, which are always writable."""

from typing import Any

import numpy as np
import torch

from snapshot._model.python.decode import writable
from snapshot._model.types.dtypes import Array

_NUMPY_KINDS = "biufc"
# Types that numpy gets from ml_dtypes, and that PyTorch therefore takes only as bits.
_BY_BITS = ("bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")
_USER_DEFINED = 2  # as a value of `np.dtype.isbuiltin`


def adopt(array: Array) -> Any:
    """A tensor over the array, if it is writable. Nothing else may use the array afterwards.

    An array of a type that PyTorch lacks, such as times, stays an array.
    """
    if not array.flags.writeable:
        array = array.copy()
    dtype = array.dtype
    if dtype.isbuiltin != _USER_DEFINED:
        return torch.from_numpy(array) if dtype.kind in _NUMPY_KINDS else array
    if dtype.name in _BY_BITS:
        return torch.from_numpy(array.view(f"i{dtype.itemsize}")).view(getattr(torch, dtype.name))
    return array


def copy_of(array: Array) -> Any:
    return adopt(array.copy())


def list_of(values: list[Any]) -> list[Any]:
    """The values, with a tensor for each array."""
    if not values or not all(_is_array(v) and v.dtype == values[0].dtype for v in values):
        return list(map(_convert, values))
    # With one storage for all, a worker hands them over in one piece of shared memory.
    flat = adopt(np.concatenate([value.reshape(-1) for value in values]))
    if isinstance(flat, np.ndarray):
        return list(map(writable, values))
    parts = flat.split([value.size for value in values])
    return [part.view(value.shape) for part, value in zip(parts, values, strict=True)]


def stack(values: list[Any]) -> Any:
    """One field's values as a tensor, if they are numbers of one shape, and otherwise a list."""
    first = values[0]
    if all(isinstance(v, torch.Tensor) and v.shape == first.shape for v in values):
        return torch.stack(values)
    if all(isinstance(value, int | float | complex) for value in values):
        return adopt(np.array(values))
    if all(_is_array(v) and v.shape == first.shape and v.dtype != object for v in values):
        return adopt(np.stack(values))
    return list_of(values)


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and not isinstance(value, str | bytes)


def _convert(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _convert(member) for key, member in value.items()}
    if isinstance(value, list):
        return list_of(value)
    if isinstance(value, tuple):
        return tuple(map(_convert, value))
    if not _is_array(value):
        return writable(value)
    converted = adopt(np.array(value))
    return value if isinstance(converted, np.ndarray) and not value.ndim else converted
