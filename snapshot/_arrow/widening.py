"""Dtypes that Arrow lacks, as wider ones that it has, and back to the very same bits."""

from functools import cache

import numpy as np

from snapshot._arrow.scalars import time_dtype
from snapshot._model.columns.numbers import convert
from snapshot._model.types.dtypes import NUMBERS, Array, DType
from snapshot._model.types.mismatch import Mismatch

_QUIET_NAN = 0x7FC00000


def wider_dtype(dtype: DType) -> DType:
    if dtype.is_number:
        if dtype.kind == "float":
            return NUMBERS["float32"]
        return NUMBERS["uint8" if dtype.name.startswith("u") else "int8"]
    if dtype.kind == "timedelta" and dtype.unit in "YM":  # which have no length in seconds
        return NUMBERS["int64"]
    is_date = dtype.kind == "datetime" and dtype.unit in "YMW" and not dtype.zone
    return time_dtype(dtype, "D" if is_date else "s")


def widen(values: Array, dtype: DType) -> Array:
    wide = wider_dtype(dtype)
    if dtype.name == "bfloat16":
        return np.left_shift(values.view(np.uint16), 16, dtype=np.uint32).view(np.float32)
    if dtype.kind == "float":
        return _float32_bits(dtype)[values.view(np.uint8)].view(np.float32)
    return convert(values, dtype, wide) if wide.unit else values.astype(wide.numpy)


def narrow(values: Array, dtype: DType) -> Array:
    """Undo `widen`, or raise `Mismatch` if it could not have given these values."""
    wide = wider_dtype(dtype)
    if dtype.kind != "float":
        return convert(values, wide, dtype) if wide.kind == dtype.kind else values.view(dtype.numpy)
    bits = values.view(np.uint32)
    if dtype.name == "bfloat16":
        narrowed = (bits >> 16).astype(np.uint16).view(dtype.numpy)
    else:
        with np.errstate(all="ignore"):
            codes = values.astype(dtype.numpy).view(np.uint8)
        has_payload = bits >> 8 == _QUIET_NAN >> 8
        narrowed = np.where(has_payload, bits.astype(np.uint8), codes).view(dtype.numpy)
    if (widen(narrowed, dtype).view(np.uint32) != bits).any():
        raise Mismatch(f"{dtype.name} cannot hold the values")
    return narrowed


@cache
def _float32_bits(dtype: DType) -> Array:
    """The float32 for each code of a one-byte float. A NaN has its code as its payload."""
    codes = np.arange(256, dtype=np.uint8)
    with np.errstate(invalid="ignore"):
        floats = codes.view(dtype.numpy).astype(np.float32)
    return np.where(np.isnan(floats), codes | np.uint32(_QUIET_NAN), floats.view(np.uint32))
