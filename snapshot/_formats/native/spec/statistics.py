"""The minimum, maximum and null count that a batch keeps of each scalar field."""

import sys
from collections.abc import Iterator
from itertools import pairwise
from typing import TypeGuard

import numpy as np

from snapshot._model.columns import Column, Items, Lists, Runs, children_of, items_of, to_binary
from snapshot._model.columns.layout import without_nulls
from snapshot._model.types import Field, Node, Struct
from snapshot._model.types.dtypes import Array, DType
from snapshot._proto import native_pb2 as pb

_MAX_BOUND_BYTES = 64
# Up to here, comparing the strings' beginnings in Python is quick, and copies no large string.
_FEW_STRINGS = 4096
_SURROGATES = range(0xD800, 0xE000)


def is_scalar(node: Node) -> TypeGuard[Field]:
    return isinstance(node, Field) and node.fixed_shape == ()


def measure(node: Node, column: Column) -> list[pb.FieldStatistics]:
    return [_measure(field.item, values, len(column)) for field, values in _scalars(node, column)]


def are_valid_bounds(found: pb.FieldStatistics, dtype: DType) -> bool:
    """Whether the bounds, if there are any, are values of that type."""
    if not found.HasField("minimum"):
        return True
    bounds = found.minimum, found.maximum
    if dtype.kind == "text":
        return all(bound.decode(errors="ignore").encode() == bound for bound in bounds)
    size = dtype.width if dtype.is_string else dtype.numpy.itemsize
    return not size or all(len(bound) == size for bound in bounds)


def _scalars(node: Node, column: Column) -> Iterator[tuple[Field, Items]]:
    """Each scalar field, with its values other than nulls."""
    values = without_nulls(node, column)
    if isinstance(node, Struct) and node.children:
        for member, child in zip(node.children, children_of(values), strict=True):
            yield from _scalars(member, child)
    elif is_scalar(node):
        yield node, items_of(values)


def _are_nan(values: Array) -> Array:
    with np.errstate(invalid="ignore"):  # some releases of ml_dtypes warn of a signalling NaN
        is_nan: Array = np.isnan(values)
    return is_nan


def _measure(dtype: DType, values: Items, num_records: int) -> pb.FieldStatistics:
    found = pb.FieldStatistics(null_count=num_records - len(values))
    bounds = None
    if isinstance(values, Lists):
        if len(values) and dtype.kind != "decimal" and dtype.width <= _MAX_BOUND_BYTES:
            bounds = _string_bounds(values, is_text=dtype.kind == "text")
    else:
        if dtype.kind not in ("bool", "int") and (is_nan := _are_nan(values)).any():
            found.has_nan, values = True, values[~is_nan]
        if len(values) and dtype.kind != "complex":
            ends = np.array([values.min(), values.max()], values.dtype)
            if dtype.kind == "float":
                ends[ends == 0] = 0  # which zero is the smaller depends on the machine
            bounds = ends[:1].tobytes(), ends[1:].tobytes()
    if bounds is not None:
        found.minimum, found.maximum = bounds
    return found


def _string_bounds(strings: Runs, *, is_text: bool) -> tuple[bytes, bytes] | None:
    if len(strings) <= _FEW_STRINGS:
        data, spans = np.asarray(strings.items).data, pairwise(strings.offsets.tolist())
        starts = [bytes(data[start:stop][: _MAX_BOUND_BYTES + 1]) for start, stop in spans]
        low, high = min(starts), max(starts)
    else:
        import pyarrow.compute as pc

        ends = pc.min_max(to_binary(strings))
        low, high = ends["min"].as_py(), ends["max"].as_py()
    above = high if len(high) <= _MAX_BOUND_BYTES else _successor(_cut(high, is_text), is_text)
    return None if above is None else (_cut(low, is_text), above)


def _cut(string: bytes, is_text: bool) -> bytes:
    start = string[:_MAX_BOUND_BYTES]
    return start.decode(errors="ignore").encode() if is_text else start


def _successor(start: bytes, is_text: bool) -> bytes | None:
    """A short string above all that begin like this, if there is one."""
    if not is_text:
        start = start.rstrip(b"\xff")
        return start[:-1] + bytes([start[-1] + 1]) if start else None
    text = start.decode().rstrip(chr(sys.maxunicode))
    if not text:
        return None
    code = ord(text[-1]) + 1
    return (text[:-1] + chr(_SURROGATES.stop if code in _SURROGATES else code)).encode()
