"""Text, bytes and decimals: items that are Python objects, stored as strings of bytes."""

import decimal
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from snapshot._model.columns import Lists, Runs, offsets_of, to_binary
from snapshot._model.types.dtypes import DType
from snapshot._model.types.mismatch import Mismatch
from snapshot._text import quote

_MIN_BULK_STRINGS = 32


def encode_string(value: Any, dtype: DType) -> bytes:
    if dtype.kind == "text" and isinstance(value, str):
        try:
            return value.encode()
        except UnicodeEncodeError:
            raise Mismatch(f"{quote(value)} is not valid Unicode; store it as bytes") from None
    if dtype.kind == "bytes" and isinstance(value, bytes | bytearray | memoryview):
        data = bytes(value)
        if dtype.width and len(data) != dtype.width:
            raise Mismatch(f"expected {dtype.width} bytes, got {len(data)}")
        return data
    if dtype.kind == "decimal" and isinstance(value, decimal.Decimal | int):
        return _encode_decimal(decimal.Decimal(value), dtype)
    raise Mismatch(f"expected {dtype.name}, got {type(value).__name__}")


def _encode_decimal(value: decimal.Decimal, dtype: DType) -> bytes:
    exact = decimal.Context(dtype.precision, traps=[decimal.Inexact, decimal.InvalidOperation])
    try:
        unscaled = int(exact.quantize(exact.scaleb(value, dtype.scale), 1))
    except (ArithmeticError, ValueError):
        raise Mismatch(f"{dtype.name} cannot hold {quote(value)}") from None
    return unscaled.to_bytes(dtype.width, "little", signed=True)


def pack_strings(strings: Sequence[bytes]) -> Runs:
    lengths = np.fromiter(map(len, strings), np.int64, len(strings))
    return Lists(offsets_of(lengths), np.frombuffer(b"".join(strings), np.uint8))


def decode_strings(strings: Runs, dtype: DType) -> list[Any]:
    if len(strings) >= _MIN_BULK_STRINGS and dtype.kind != "decimal":
        # Arrow makes the objects three times as fast as a loop does.
        values: list[Any] = to_binary(strings, is_text=dtype.kind == "text").to_pylist()
        return values
    bounds = pairwise(strings.offsets.tolist())
    data = np.ascontiguousarray(strings.items).data
    if dtype.kind == "text":
        return [str(data[start:stop], "utf-8") for start, stop in bounds]
    if dtype.kind == "decimal":
        numbers = (int.from_bytes(data[a:b], "little", signed=True) for a, b in bounds)
        return [decimal.Decimal(f"{number}E{-dtype.scale}") for number in numbers]
    return [bytes(data[start:stop]) for start, stop in bounds]


def can_convert_strings(source: DType, target: DType) -> bool:
    kinds = {source.kind, target.kind}
    return kinds <= {"text", "bytes"} or kinds == {"decimal"}


def convert_strings(strings: Runs, source: DType, target: DType) -> Runs:
    """The same strings in the target type. Text and bytes convert through UTF-8."""
    if source == target:
        return strings
    if not can_convert_strings(source, target):
        raise Mismatch(f"expected {target.name}, got {source.name}")
    if target.name == "bytes":
        return strings
    converted = []
    for row, value in enumerate(decode_strings(strings, source)):
        try:
            if source.kind != target.kind:
                value = value.encode() if source.kind == "text" else value.decode()
            converted.append(encode_string(value, target))
        except UnicodeDecodeError:
            raise Mismatch(f"{quote(value)} is not valid UTF-8", row) from None
        except Mismatch as mismatch:
            raise Mismatch(mismatch.reason, row) from None
    return pack_strings(converted)
