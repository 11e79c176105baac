"""Other libraries' tensors as numpy arrays."""

import sys
from typing import Any

import numpy as np

from snapshot._model.python.tabular import is_instance, is_table, is_tabular
from snapshot._model.types.dtypes import NUMBERS, Array


def is_array_like(value: Any) -> bool:
    return any(hasattr(value, name) for name in ("__array__", "__array_interface__", "__dlpack__"))


def to_numpy(value: Any) -> Array:
    """The same values as a plain array, without a copy where possible."""
    if type(value) is np.ndarray:
        return value
    if "numpy.ma" in sys.modules and np.ma.is_masked(value):
        raise TypeError("a masked array would lose its mask; fill it, or store the mask beside it")
    if is_tabular(value):
        _check_plain_vector(value)
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _from_torch(value.detach().resolve_conj().resolve_neg(), torch)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value)


def _check_plain_vector(value: Any) -> None:
    """numpy would drop a table's names, and turn whatever has nulls into floats."""
    if is_table(value):
        raise TypeError("it is a table of records; pass it to write_batch")
    nulls = getattr(value, "null_count", 0)  # Arrow's is a number, and polars' a method
    has_nulls = nulls() if callable(nulls) else nulls
    if is_instance(value, "pandas.Series") and not isinstance(value.dtype, np.dtype):
        has_nulls = value.hasnans
    if has_nulls or getattr(getattr(value, "type", None), "num_fields", 0):
        raise TypeError("it is nested or has nulls; pass it as a list")


def _from_torch(tensor: Any, torch: Any) -> Array:
    name = str(tensor.dtype).removeprefix("torch.")
    if name in NUMBERS and name.startswith(("bfloat", "float8")):  # which torch cannot export
        bits = tensor.view(torch.int16 if name == "bfloat16" else torch.uint8)
        return np.asarray(bits).view(NUMBERS[name].numpy)
    return np.asarray(tensor)
