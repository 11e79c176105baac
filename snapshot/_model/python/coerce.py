"""A caller's value as an array of a known dtype, or a `Mismatch` that says why not.

Python's numbers and times have no width of their own, so they take the field's dtype if it holds
them. An array keeps its dtype, unless `converts` allows an exact conversion.
"""

import datetime
from typing import Any

import numpy as np

from snapshot._model.columns.numbers import convert
from snapshot._model.python.arrays import is_array_like, to_numpy
from snapshot._model.python.composites import Ragged, Sparse
from snapshot._model.types import MAX_RANK
from snapshot._model.types.dtypes import Array, DType, dtype_of
from snapshot._model.types.mismatch import Mismatch
from snapshot._text import quote

# From narrow to wide.
PYTHON_NUMBERS = {bool: "bool", int: "int64", float: "float64", complex: "complex128"}
_KIND_ORDER = ["bool", "int", "float", "complex"]
_PYTHON_TIMES = (datetime.date, datetime.time, datetime.timedelta)


def as_array(value: Any) -> Array:
    if not is_array_like(value):
        raise Mismatch(f"a value of type {type(value).__name__} cannot be stored")
    try:
        return to_numpy(value)
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        raise Mismatch(f"cannot read the {type(value).__name__} as an array: {error}") from error


def array_dtype(array: Array) -> DType:
    if array.dtype == object:
        return dtype_of("text" if array.size and isinstance(array.flat[0], str) else "bytes")
    try:
        return dtype_of(array.dtype)
    except TypeError as error:
        raise Mismatch(str(error)) from None


def as_composite(value: Any) -> Ragged | Sparse | None:
    """A checked `Ragged` or `Sparse` from anything with their attributes, as TensorFlow's have."""
    try:
        if hasattr(value, "nested_row_splits"):
            return Ragged(value.flat_values, value.nested_row_splits)
        if hasattr(value, "dense_shape"):
            return Sparse(value.indices, value.values, value.dense_shape)
    except (TypeError, ValueError) as error:
        raise Mismatch(str(error)) from error
    return None


def to_tensor(value: Any, dtype: DType, converts: bool, depth: int = 0) -> Array:
    """The value as an array of `dtype`; for strings, as an array of objects still to be encoded."""
    if isinstance(value, list) or (converts and isinstance(value, tuple)):
        if depth >= MAX_RANK:
            raise Mismatch(f"a tensor has at most {MAX_RANK} dimensions")
        return _list_to_tensor(value, dtype, converts, depth)
    if isinstance(value, np.generic) or is_array_like(value):
        return _array_to_tensor(as_array(value), dtype, converts, depth)
    if value is None:
        raise Mismatch("it is None, but not nullable")
    if dtype.is_string:
        boxed = np.empty((), object)
        boxed[()] = value
        return boxed
    if isinstance(value, tuple(PYTHON_NUMBERS)):
        return _python_numbers([value], dtype, converts).reshape(())
    if isinstance(value, _PYTHON_TIMES):
        return _python_time(value, dtype)
    raise Mismatch(f"expected {dtype.name}, got {type(value).__name__}")


def _array_to_tensor(array: Array, dtype: DType, converts: bool, depth: int) -> Array:
    if array.dtype == object and not dtype.is_string:
        tensor = to_tensor(array.tolist(), dtype, converts, depth + 1)
        return tensor if array.size else tensor.reshape(array.shape)
    found = array_dtype(array)
    if dtype.is_string and found.is_string:
        return array.astype(object, copy=False)
    if not array.size and converts:
        return np.empty(array.shape, object if dtype.is_string else dtype.numpy)
    if dtype.is_string or found.is_string or (found.numpy != dtype.numpy and not converts):
        raise Mismatch(f"expected {dtype.name}, got {found.name}")
    return convert(array, found, dtype)


def _list_to_tensor(values: Any, dtype: DType, converts: bool, depth: int) -> Array:
    types = set(map(type, values))
    if dtype.is_string and types <= {str, bytes}:
        return np.fromiter(values, object, len(values))
    if not dtype.is_string and types <= PYTHON_NUMBERS.keys():
        return _python_numbers(values, dtype, converts)
    rows = [to_tensor(value, dtype, converts, depth + 1) for value in values]
    if len({row.shape for row in rows}) > 1:
        raise Mismatch("the list is not rectangular")
    return np.stack(rows)


def _python_numbers(values: Any, dtype: DType, converts: bool) -> Array:
    if not values:
        return np.empty(0, dtype.numpy)
    names = {
        next(name for base, name in PYTHON_NUMBERS.items() if issubclass(found, base))
        for found in set(map(type, values))
    }
    widest = dtype_of(max(names, key=list(PYTHON_NUMBERS.values()).index))
    if not dtype.is_number or (not converts and not _keeps_kind(widest, dtype)):
        raise Mismatch(f"expected {dtype.name}, got {widest.name}")
    if "int64" in names and widest.kind != "int":  # mixed in, integers must still be exact
        _python_numbers([value for value in values if isinstance(value, int)], dtype, converts)
    try:
        array = np.array(values, widest.numpy)
    except OverflowError:
        array = _huge_integers(values, dtype)
    rounding = widest.kind in ("float", "complex") and dtype.kind in ("float", "complex")
    return convert(array, dtype_of(array.dtype), dtype, rounding=rounding)


def _keeps_kind(found: DType, dtype: DType) -> bool:
    """Whether a Python number may take the dtype unasked: 1 is also 1.0, but True is not 1."""
    if found.kind == "bool":
        return dtype.kind == "bool"
    return _KIND_ORDER.index(found.kind) <= _KIND_ORDER.index(dtype.kind)


def _huge_integers(values: Any, dtype: DType) -> Array:
    for wide in (np.uint64, np.float64):
        try:
            array = np.array(values, wide)
        except OverflowError:
            continue
        if array.tolist() == list(values):
            return array
    huge = max(values, key=abs)
    shown = quote(huge) if huge.bit_length() < 200 else f"an integer of {huge.bit_length()} bits"
    raise Mismatch(f"{dtype.name} cannot hold {shown}")


def _python_time(value: Any, dtype: DType) -> Array:
    if value != value:  # pandas' NaT, which passes for a datetime
        if dtype.kind not in ("datetime", "timedelta"):
            raise Mismatch(f"expected {dtype.name}, got NaT")
        return np.array("NaT", dtype.numpy)
    has_zone = getattr(value, "tzinfo", None) is not None
    kind = "datetime" if isinstance(value, datetime.date) else type(value).__name__.lower()
    if kind != dtype.kind or has_zone != bool(dtype.zone):
        zone = "with" if has_zone else "without"
        raise Mismatch(f"expected {dtype.name}, got {type(value).__name__} {zone} a time zone")
    if hasattr(value, "to_numpy"):  # pandas has nanoseconds
        array = np.asarray(value.to_numpy())
    elif kind == "datetime":
        array = np.asarray(np.datetime64(value.replace(tzinfo=None) if has_zone else value))
        if has_zone:
            array = np.asarray(array - np.timedelta64(value.utcoffset()))
    else:
        if kind == "time":
            value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
        array = np.asarray(np.timedelta64(value))
        if array.item() != value:
            raise Mismatch(f"{dtype.name} cannot hold {quote(value)}")
    return convert(array, dtype_of(array.dtype), dtype)
