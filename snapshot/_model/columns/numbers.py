"""Changing the dtype of an array without silently changing its values."""

import warnings
from bisect import bisect_left
from typing import Any

import numpy as np

from snapshot._model.types.dtypes import Array, DType
from snapshot._model.types.mismatch import Mismatch
from snapshot._text import quote

_CHUNK_ITEMS = 1 << 18  # keeps the temporaries of a check in the cache


def can_convert(source: DType, target: DType) -> bool:
    """Whether values of one type can mean the same in the other."""
    if source.is_number and target.is_number:
        return source.kind != "complex" or target.kind == "complex"
    if source.is_string or target.is_string:
        return source == target
    if {source.kind, target.kind} == {"time", "timedelta"}:
        return True  # numpy has one type for both
    return source.kind == target.kind and (bool(target.zone) or not source.zone)


def convert(values: Array, source: DType, target: DType, *, rounding: bool = False) -> Array:
    """`values` in the target type. With `rounding` they may lose precision, but never overflow."""
    if not can_convert(source, target):
        raise Mismatch(f"expected {target.name}, got {source.name}")
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    if target.kind == "time" and source.kind != "time":
        _check_time_of_day(values, target)
    if values.dtype == target.numpy:
        return values
    flat = values.reshape(-1)
    result = np.empty(len(flat), target.numpy)
    with np.errstate(all="ignore"):
        for start in range(0, len(flat), _CHUNK_ITEMS):
            chunk = _widen(flat[start : start + _CHUNK_ITEMS], source)
            converted = result[start : start + _CHUNK_ITEMS]
            try:
                converted[:] = chunk.astype(target.numpy)
            except OverflowError:  # for times, from numpy 2.5 on; until then they wrap
                raise _misfit(values, start + _first_overflow(chunk, target), target) from None
            if target.is_builtin and _always_fits(chunk.dtype, target.numpy):
                continue
            fits = _fits(chunk, _widen(converted, target), target, rounding)
            if not fits.all():
                raise _misfit(values, start + int(fits.argmin()), target)
    return result.reshape(values.shape)


def _misfit(values: Array, item: int, target: DType) -> Mismatch:
    row = item // (values.size // len(values)) if values.ndim else None
    return Mismatch(f"{target.name} cannot hold {quote(values.item(item))}", row)


def _first_overflow(values: Array, target: DType) -> int:
    def overflows_by(last: int) -> bool:
        try:
            values[: last + 1].astype(target.numpy)
        except OverflowError:
            return True
        return False

    return bisect_left(range(len(values)), True, key=overflows_by)


def _check_time_of_day(values: Array, target: DType) -> None:
    outside = (values < np.timedelta64(0, "D")) | (values >= np.timedelta64(1, "D"))
    if outside.any():
        row = int(np.argwhere(outside)[0, 0]) if values.ndim else None
        raise Mismatch(f"{target.name} cannot hold {values[outside][0]}", row)


def _widen(values: Array, dtype: DType) -> Array:
    """The same values in one of numpy's own types, which all convert into each other."""
    if dtype.kind == "bool":
        return values.astype(np.uint8)
    if dtype.is_builtin:
        return values
    return values.astype(np.float32 if dtype.kind == "float" else np.int8)


def _always_fits(source: np.dtype[Any], target: np.dtype[Any]) -> bool:
    if source.kind in "Mm":
        return False
    # numpy calls int64 to float64 safe.
    loses_digits = source.kind in "iu" and source.itemsize == 8 and target.kind in "fc"
    return np.can_cast(source, target, "safe") and not loses_digits


def _fits(before: Array, after: Array, target: DType, rounding: bool) -> Any:
    if target.kind in ("bool", "int"):
        whole = np.trunc(before) if before.dtype.kind == "f" else before
        fits = _in_range(whole, target)
        return fits if rounding else fits & (whole == before)
    if not target.is_number:
        if rounding and np.can_cast(after.dtype, before.dtype, "safe"):  # to a coarser unit
            return np.ones(len(before), bool)
        return after.astype(before.dtype).view(np.int64) == before.astype(np.int64)
    if rounding:
        fits = np.isfinite(after) | ~np.isfinite(before)
        # The smallest floats have no infinity: they saturate, or turn it into NaN.
        if target.numpy.itemsize == 1:
            import ml_dtypes

            limits = ml_dtypes.finfo(target.numpy)
            half_step = 2.0 ** (int(np.log2(float(limits.max))) - limits.nmant - 1)
            fits &= ~(abs(before) >= float(limits.max) + half_step)
            fits |= after == before
            fits &= np.isnan(after) == np.isnan(before)
        return fits
    with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
        fits = (after == before) & (after.astype(before.dtype) == before)
    if before.dtype.kind in "iu":
        return fits & (after.real < np.float64(int(np.iinfo(before.dtype).max) + 1))
    return fits | (np.isnan(after) & np.isnan(before))


def _in_range(whole: Array, target: DType) -> Array:
    low, high = 0, 1
    if target.kind == "int":
        unsigned, _, bits = target.name.partition("int")
        low = 0 if unsigned else -(1 << int(bits) - 1)
        high = low + (1 << int(bits)) - 1
    if whole.dtype.kind == "f":
        whole = whole.astype(np.float64)  # where high + 1, a power of two, is exact
    return (whole >= low) & (whole < high + 1)
