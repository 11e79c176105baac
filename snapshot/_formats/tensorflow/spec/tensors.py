"""One TensorProto at a time: the header that TensorFlow writes, and reading any spelling."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from snapshot._formats.protobuf_wire import number_field, prefix, read_varint, sized_field
from snapshot._formats.tensorflow.spec.datatypes import (
    DTYPES,
    describe_code,
    list_name,
    listed_bytes,
    to_items,
)
from snapshot._model.types import MAX_RANK
from snapshot._model.types.dtypes import VARIANT_CODE, Array
from snapshot._model.types.mismatch import Mismatch
from snapshot._proto.tensor_bits_pb2 import TensorBits, VariantBits

# Even a tensor without items must have sizes that numpy can multiply.
MAX_EXTENT = 1 << 53


@lru_cache(maxsize=4096)
def shape_field(shape: tuple[int, ...]) -> bytes:
    """A TensorShapeProto as field 2, where both TensorProto and TensorMetadata have it."""
    dims = (number_field(1, size) if size else b"" for size in shape)
    return sized_field(2, b"".join(sized_field(2, dim) for dim in dims))


@lru_cache(maxsize=4096)
def tensor_header(code: int, shape: tuple[int, ...], size: int) -> bytes:
    """What makes a TensorProto of `size` bytes of content."""
    return number_field(1, code) + shape_field(shape) + (prefix(4, size) if size else b"")


def parse_tensor(payload: Any, code: int) -> TensorBits:
    try:
        tensor = TensorBits.FromString(payload)
    except DecodeError:
        raise Mismatch("it is not a TensorProto") from None
    if tensor.dtype != code:
        raise Mismatch(f"expected {describe_code(code)}, got {describe_code(tensor.dtype)}")
    return tensor


def shape_of(tensor: TensorBits) -> tuple[int, ...]:
    shape = tuple(dim.size for dim in tensor.tensor_shape.dim)
    if len(shape) > MAX_RANK:
        raise Mismatch(f"a tensor has more than {MAX_RANK} dimensions")
    extent = math.prod(size or 1 for size in shape)
    if tensor.tensor_shape.unknown_rank or min(shape, default=0) < 0 or extent > MAX_EXTENT:
        raise Mismatch(f"no tensor can have shape {shape}")
    return shape


def variant_items(tensor: TensorBits) -> list[VariantBits]:
    assert tensor.dtype == VARIANT_CODE
    count, content = math.prod(shape_of(tensor)), tensor.tensor_content
    items = _split_strings(content, count) if content else tensor.variant_val
    if len(items) != count:
        raise Mismatch(f"a tensor of {count} variants holds {len(items)}")
    try:
        return [VariantBits.FromString(item) for item in items]
    except DecodeError:
        raise Mismatch("a variant is damaged") from None


def _split_strings(content: bytes, count: int) -> list[bytes]:
    """All the lengths come first, and then all the bytes."""
    lengths, at = [], 0
    try:
        for _ in range(count):
            length, at = read_varint(content, at)
            lengths.append(length)
    except ValueError:
        raise Mismatch(f"it holds fewer than the {count} strings of its shape") from None
    if at + sum(lengths) != len(content):
        raise Mismatch("its strings disagree with their lengths")
    return [content[at : (at := at + length)] for length in lengths]


class DenseReader:
    """Reads dense tensors. A list that is too short is padded, up to a total for them all."""

    def __init__(self, max_padding_bytes: int) -> None:
        self._padding_left = max_padding_bytes

    def read(self, tensor: TensorBits) -> Array:
        dtype = DTYPES.get(tensor.dtype)
        if dtype is None:
            raise Mismatch(f"expected numbers or strings, got {describe_code(tensor.dtype)}")
        shape, content = shape_of(tensor), tensor.tensor_content
        count = math.prod(shape)
        if dtype.is_string:
            strings: Sequence[bytes] = getattr(tensor, list_name(dtype))
            strings = _split_strings(content, count) if content else strings
            items = np.fromiter(strings, object, len(strings))
        else:
            stored = np.frombuffer(content, np.uint8) if content else listed_bytes(tensor, dtype)
            if len(stored) % dtype.numpy.itemsize:
                raise Mismatch(f"{len(stored)} bytes are no whole number of {dtype.name} items")
            items = to_items(stored, dtype)
        if len(items) > count or (content and len(items) < count):
            raise Mismatch(f"a tensor of shape {shape} holds {len(items)} items")
        return (items if len(items) == count else self._pad(items, count)).reshape(shape)

    def _pad(self, items: Array, count: int) -> Array:
        """Repeat the last item or, without one, zero."""
        are_strings = items.dtype == object
        last = items[-1:] if len(items) else np.full(1, b"" if are_strings else 0, items.dtype)
        missing = count - len(items)
        self._padding_left -= missing * (64 + len(last[0]) if are_strings else items.itemsize)
        if self._padding_left < 0:
            raise Mismatch(f"a tensor of {count} items holds only {len(items)}")
        return np.concatenate([items, last.repeat(missing)])
