"""Other libraries' tensors as numpy arrays."""

import sys
import warnings
from typing import Any

import numpy as np

from snapshot._model.python.tabular import is_instance, is_table, is_tabular
from snapshot._model.types.dtypes import NUMBERS, Array

_PANDAS_VECTORS = ("pandas.Series", "pandas.Index", "pandas.api.extensions.ExtensionArray")
# Their channels would pass for those of RGB, RGBA or LA.
_MISLEADING_MODES = ("CMYK", "YCbCr", "HSV", "LAB", "RGBa", "La")


def is_array_like(value: Any) -> bool:
    return any(hasattr(value, name) for name in ("__array__", "__array_interface__", "__dlpack__"))


def to_numpy(value: Any) -> Array:
    """The same values as a plain array, without a copy where possible."""
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return np.asarray(value)
    if is_instance(value, "PIL.Image.Image"):
        return _from_image(value)
    if is_tabular(value) or _is_pandas_vector(value):
        _check_plain_vector(value)
    if "numpy.ma" in sys.modules and np.ma.is_masked(value):
        raise TypeError("a masked array would lose its mask; fill it, or store the mask beside it")
    if isinstance(value, np.ndarray) and (unit := _unit_of(value)):
        _warn(f"an array's unit, {unit}, is not stored", "np.asarray(array)")
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return _from_torch(value.detach().resolve_conj().resolve_neg(), torch)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value)


def _from_image(image: Any) -> Array:
    if image.mode in ("P", "PA"):
        raise TypeError(
            "a palette image would lose its colours; pass image.convert('RGBA') or 'RGB' for "
            "the colours, or np.asarray(image) for the indices"
        )
    if image.mode in _MISLEADING_MODES:
        _warn(f"an image's mode, {image.mode}, is not stored", "np.asarray(image)")
    elif "transparency" in image.info and "A" not in image.mode:
        _warn("an image's transparent colour is not stored", "np.asarray(image)")
    array = np.asarray(image)
    return array.view(np.uint8) != 0 if image.mode == "1" else array  # PIL's true is 255


def _unit_of(array: Array) -> str:
    """As astropy and unyt attach one."""
    return str(getattr(array, "unit", None) or getattr(array, "units", None) or "")


def _warn(loss: str, spelling: str) -> None:
    warnings.warn(f"{loss}; convert it first, or pass {spelling} if that is meant", stacklevel=2)


def _is_pandas_vector(value: Any) -> bool:
    return any(is_instance(value, name) for name in _PANDAS_VECTORS)


def _check_plain_vector(value: Any) -> None:
    """numpy would drop a table's names, and turn whatever has nulls into floats."""
    if is_table(value):
        raise TypeError("it is a table of records; pass it to write_batch")
    nulls = getattr(value, "null_count", 0)  # Arrow's is a number, and polars' a method
    has_nulls = nulls() if callable(nulls) else nulls
    if _is_pandas_vector(value) and not isinstance(value.dtype, np.dtype):
        has_nulls = value.isna().any()
    if has_nulls or getattr(getattr(value, "type", None), "num_fields", 0):
        raise TypeError(
            "it is nested or has nulls; pass a list of Python values, with None for null"
        )


def _from_torch(tensor: Any, torch: Any) -> Array:
    name = str(tensor.dtype).removeprefix("torch.")
    if name in NUMBERS and name.startswith(("bfloat", "float8")):  # which torch cannot export
        bits = tensor.view(torch.int16 if name == "bfloat16" else torch.uint8)
        return np.asarray(bits).view(NUMBERS[name].numpy)
    return np.asarray(tensor)
