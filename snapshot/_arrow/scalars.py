"""Arrow's flat types, such as numbers, times and strings: their dtypes, and both conversions."""

import numpy as np
import pyarrow as pa

from snapshot._arrow import buffers
from snapshot._model.columns import Items, Lists, Runs, even_offsets, runs_of
from snapshot._model.columns.check import check_column
from snapshot._model.types import Field
from snapshot._model.types.dtypes import Array, DType, as_bytes, dtype_of, named_dtype
from snapshot._model.types.mismatch import Mismatch
from snapshot._text import escape, shorten

ARROW_UNITS = ("s", "ms", "us", "ns")
_NUMBERS = ["bool", "float16", "float32", "float64"]
_NUMBERS += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_TYPES = {name: pa.from_numpy_dtype(np.dtype(name)) for name in _NUMBERS} | {
    "text": pa.large_string(),
    "bytes": pa.large_binary(),
    "datetime64[D]": pa.date32(),
}
# Other types that hold the same values, which a column gets back if it came in as one of them.
_ALTERNATIVES = {"text": pa.string(), "bytes": pa.binary(), "datetime64[D]": pa.date64()}
_VIEWS = {"text": pa.string_view(), "bytes": pa.binary_view()}
_NAMES = {t.id: name for types in (_TYPES, _ALTERNATIVES, _VIEWS) for name, t in types.items()}
_DAY_MS = 86_400_000
_NAT = np.iinfo(np.int64).min
_NAT_32 = np.iinfo(np.int32).min
_TEXT = Field("text")


def scalar_dtype(arrow_type: pa.DataType) -> DType:
    """The dtype that holds a flat Arrow type's values, or a `Mismatch`."""
    name = _NAMES.get(arrow_type.id, "")
    if pa.types.is_timestamp(arrow_type):
        zone = f", {arrow_type.tz}" if arrow_type.tz else ""
        name = f"datetime64[{arrow_type.unit}{zone}]"
    elif pa.types.is_duration(arrow_type):
        name = f"timedelta64[{arrow_type.unit}]"
    elif pa.types.is_time(arrow_type):
        name = f"time64[{arrow_type.unit}]"
    elif pa.types.is_decimal(arrow_type):
        name = f"decimal({arrow_type.precision}, {arrow_type.scale})"
    elif pa.types.is_fixed_size_binary(arrow_type):
        name = f"bytes[{arrow_type.byte_width}]" if arrow_type.byte_width else "bytes"
    if (dtype := named_dtype(name)) is None:
        raise Mismatch(f"the Arrow type {escape(shorten(str(arrow_type), 200))} cannot be stored")
    return dtype


def has_arrow_type(dtype: DType) -> bool:
    return dtype.name in _TYPES or dtype.is_string or dtype.unit in ARROW_UNITS


def scalar_type(dtype: DType, like: pa.DataType | None = None) -> pa.DataType:
    """Arrow's type for a dtype that has one: `like`, if that holds the same values."""
    if like is not None and like == _ALTERNATIVES.get(dtype.name):
        return like
    match dtype.kind:
        case _ if dtype.name in _TYPES:
            return _TYPES[dtype.name]
        case "datetime":
            return pa.timestamp(dtype.unit, dtype.zone or None)
        case "timedelta":
            return pa.duration(dtype.unit)
        case "time":
            return (pa.time32 if dtype.unit in ("s", "ms") else pa.time64)(dtype.unit)
        case "decimal" if like and pa.types.is_decimal(like) and scalar_dtype(like) == dtype:
            return like
        case "decimal":
            family = pa.decimal128 if dtype.width == 16 else pa.decimal256
            return family(dtype.precision, dtype.scale)
    return pa.binary(dtype.width)


def has_offsets(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.binary()) or has_large_offsets(arrow_type)


def has_large_offsets(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.large_string(), pa.large_binary())


def read_scalars(array: pa.Array, dtype: DType, keep: Array | None) -> Items:
    """The values in the slots marked in `keep`, none of which is null."""
    if dtype.is_string and not pa.types.is_decimal(array.type):
        return _read_strings(array, dtype, keep)
    if dtype.kind == "bool":
        values = buffers.unpack_bits(array.buffers()[1], array.offset, len(array))
    elif dtype.kind == "decimal":
        values = _view_rows(array).view(np.int32)
    else:
        stored = f"i{array.type.byte_width}" if dtype.unit else dtype.numpy
        values = buffers.view_values(array, stored)
    if keep is not None:
        values = values[keep]
    if dtype.kind == "decimal":
        values = _resize_integers(values, dtype.width)
        return Lists(even_offsets(len(values), dtype.width), as_bytes(values))
    return _read_times(values, array.type).view(dtype.numpy) if dtype.unit else values


def _view_rows(array: pa.Array) -> Array:
    """A row of bytes for each value of a fixed width."""
    width = array.type.byte_width
    data = buffers.view(array.buffers()[1], np.uint8, array.offset * width, len(array) * width)
    return data.reshape(len(array), width)


def _read_strings(array: pa.Array, dtype: DType, keep: Array | None) -> Runs:
    if pa.types.is_fixed_size_binary(array.type):
        rows = _view_rows(array) if keep is None else _view_rows(array)[keep]
        return Lists(even_offsets(len(rows), dtype.width), rows.reshape(-1))
    if not has_offsets(array.type):  # views, which only Arrow's own kernel gathers quickly
        views = array.view(pa.binary_view())
        views.validate(full=True)
        array = views.cast(pa.large_binary())
    buffer = array.buffers()[2]
    data = buffers.view(buffer, np.uint8, 0, 0 if buffer is None else buffer.size)
    offsets = buffers.view_offsets(array, has_large_offsets(array.type), len(data))
    strings = runs_of(buffers.gather_runs(offsets, data, keep))
    if dtype.kind == "text":
        check_column(_TEXT, strings)
    return strings


def _read_times(ticks: Array, arrow_type: pa.DataType) -> Array:
    if ticks.itemsize == 4:
        return np.where(ticks == _NAT_32, _NAT, ticks.astype(np.int64))
    if not pa.types.is_date64(arrow_type):
        return ticks
    days, rest = np.divmod(ticks, _DAY_MS)
    if rest[ticks != _NAT].any():
        raise buffers.invalid("a date64 is not a whole number of days")
    return np.where(ticks == _NAT, _NAT, days)


def _resize_integers(words: Array, width: int) -> Array:
    """Rows of little-endian int32 words, each row one signed integer, as rows of `width` bytes."""
    count = width // 4
    if words.shape[1] < count:
        signs = np.repeat(words[:, -1:] >> 31, count - words.shape[1], axis=1)
        return np.concatenate([words, signs], axis=1)
    if (words[:, count:] != words[:, count - 1 : count] >> 31).any():
        raise Mismatch("a decimal has more digits than its precision allows")
    return words[:, :count]


def scalar_buffers(values: Items, arrow_type: pa.DataType, filled: Array | None) -> list[pa.Buffer]:
    """The buffers that follow the validity bits, with the values in the slots that are `filled`."""
    if isinstance(values, Lists):
        if has_offsets(arrow_type):
            offsets = buffers.wrap_offsets(values.offsets, filled, has_large_offsets(arrow_type))
            return [offsets, buffers.wrap(values.items)]
        values = _fixed_width_rows(values, arrow_type)
    elif values.dtype.kind in "Mm":
        values = _arrow_ticks(values.view(np.int64), arrow_type)
    slots = buffers.scatter(values, filled)
    return [buffers.pack_bits(slots) if slots.dtype == bool else buffers.wrap(slots)]


def _fixed_width_rows(strings: Runs, arrow_type: pa.DataType) -> Array:
    rows = as_bytes(strings.items).reshape(len(strings), scalar_dtype(arrow_type).width)
    if pa.types.is_decimal(arrow_type):
        return _resize_integers(rows.view(np.int32), arrow_type.byte_width)
    return rows


def _arrow_ticks(ticks: Array, arrow_type: pa.DataType) -> Array:
    is_date64 = pa.types.is_date64(arrow_type)
    if arrow_type.byte_width == 8 and not is_date64:
        return ticks
    is_nat = ticks == _NAT
    limit = np.iinfo(np.int64).max // _DAY_MS if is_date64 else buffers.MAX_INT32
    if (np.abs(ticks[~is_nat]) > limit).any():
        raise Mismatch(f"a value is out of the range of Arrow's {arrow_type}")
    if is_date64:
        return np.where(is_nat, _NAT, ticks * _DAY_MS)
    return np.where(is_nat, _NAT_32, ticks).astype(np.int32)


def time_dtype(dtype: DType, unit: str) -> DType:
    """The same kind of time in another unit."""
    return dtype_of(dtype.name.replace(f"[{dtype.unit}", f"[{unit}"))
