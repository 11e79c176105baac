"""Turning a tensor's items into the codes of an encoding, if that makes them smaller."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from snapshot._formats.native.spec import features
from snapshot._formats.native.spec.encodings import (
    DECIMAL,
    DECIMAL_LIMITS,
    DICTIONARY,
    LINEAR,
    MAX_ENCODED_BYTES,
    PLAIN,
    UNSIGNED,
    Encoding,
)
from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array, as_bytes
from snapshot._proto import native_pb2 as pb

_MIN_ITEMS = 16
_MAX_DICTIONARY_ITEMS = 1 << 14
_SAMPLE_ITEMS = 4096
_CHUNK_ITEMS = 1 << 16  # whose temporaries stay in the cache


@dataclass(frozen=True)
class Encoded:
    encoding: Encoding
    codes: Array  # their bytes
    base: int = 0
    step: int = 0
    entries: bytes = b""

    @property
    def features(self) -> set[str]:
        return {features.DECIMAL} if self.encoding.name == DECIMAL else set()

    def describe(self, pages: pb.Pages) -> None:
        pages.encoding = self.encoding.name
        if self.encoding.name != PLAIN:
            pages.code_size_bytes, pages.exponent = self.encoding.code_size, self.encoding.exponent
            pages.base, pages.step, pages.dictionary = self.base, self.step, self.entries


# Given a tensor's items as a vector. None if the encoding would not make them smaller.
Encoder: TypeAlias = Callable[[Array], Encoded | None]


def as_plain(items: Array) -> Encoded:
    return Encoded(Encoding(PLAIN, items.dtype, items.itemsize), as_bytes(items))


def above_minimum(items: Array) -> Encoded | None:
    return _around_line(items, 0) if _may_shrink(items, "iuMm") else None


def along_slope(items: Array) -> Encoded | None:
    """For integers that rise, such as offsets and times."""
    if not _may_shrink(items, "iuMm"):
        return None
    integers = _as_integers(items)
    sample = integers[:: len(integers) // _MIN_ITEMS]
    step = round((int(integers[-1]) - int(integers[0])) / (len(integers) - 1))
    return _around_line(items, step) if step and (sample[1:] >= sample[:-1]).all() else None


def as_decimals(items: Array) -> Encoded | None:
    if items.dtype not in DECIMAL_LIMITS or not _may_shrink(items, "f"):
        return None
    max_exponent, exact_bits = DECIMAL_LIMITS[items.dtype]
    sample = items[:: len(items) // 256 or 1]
    with np.errstate(all="ignore"):
        for exponent in range(max_exponent + 1):
            if _decimals(sample, exponent, exact_bits) and (
                found := _decimals(items, exponent, exact_bits)
            ):
                return found
    return None


def by_dictionary(items: Array) -> Encoded | None:
    if items.itemsize < 4 or len(items) < _SAMPLE_ITEMS or not _may_shrink(items, items.dtype.kind):
        return None
    bits = items.view(UNSIGNED[items.itemsize])
    sample = np.sort(bits[:: len(bits) // _SAMPLE_ITEMS])
    if np.count_nonzero(sample[1:] != sample[:-1]) > 0.75 * len(sample):
        return None
    import pyarrow as pa  # has a hash table, which numpy lacks

    buffers = [None, pa.py_buffer(bits)]
    coded = pa.Array.from_buffers(
        pa.from_numpy_dtype(bits.dtype), len(bits), buffers
    ).dictionary_encode()
    count = len(coded.dictionary)
    if count > min(_MAX_DICTIONARY_ITEMS, len(bits) // 32):
        return None
    entries = np.frombuffer(coded.dictionary.buffers()[1], bits.dtype, count).tobytes()
    code_size = 1 if count <= 256 else 2
    codes = np.frombuffer(coded.indices.buffers()[1], np.int32, len(bits)).astype(
        UNSIGNED[code_size]
    )
    return Encoded(Encoding(DICTIONARY, items.dtype, code_size), as_bytes(codes), entries=entries)


def _may_shrink(items: Array, kinds: str) -> bool:
    has_size = len(items) >= _MIN_ITEMS and items.nbytes <= MAX_ENCODED_BYTES
    return has_size and items.itemsize in (2, 4, 8) and items.dtype.kind in kinds


def _as_integers(items: Array) -> Array:
    return items if items.dtype.kind in "iu" else items.view(np.int64)


def _fit(low: int, high: int) -> tuple[int, int]:
    """The size of the codes for that range, and their base: 0 if possible, which saves a pass."""
    code_size = next((size for size in (0, 1, 2, 4) if high - low < 1 << 8 * size), 8)
    return code_size, 0 if code_size and low >= 0 and high < 1 << 8 * code_size else low


def _around_line(items: Array, step: int) -> Encoded | None:
    integers, unsigned = _as_integers(items), UNSIGNED[items.itemsize]
    modulus = 1 << 8 * items.itemsize
    if step:
        line = np.arange(len(items), dtype=np.uint64).astype(unsigned, copy=False)
        line *= unsigned.type(step % modulus)
        integers = np.subtract(integers.view(unsigned), line, out=line).view(f"<i{items.itemsize}")
    code_size, base = _fit(int(integers.min()), int(integers.max()))
    if code_size >= items.itemsize:
        return None
    codes = allocate(len(items) * code_size)
    if code_size:
        narrow = codes.view(UNSIGNED[code_size])
        np.copyto(narrow, integers, casting="unsafe")  # keeps the low bytes
        if base:
            narrow -= narrow.dtype.type(base % (1 << 8 * code_size))
    return Encoded(Encoding(LINEAR, items.dtype, code_size), codes, base % modulus, step % modulus)


def _scaled(floats: Array, exponent: int) -> Array | None:
    """The floats times a power of ten, if dividing these integers by it gives the same bits."""
    scaled = floats * 10.0**exponent
    np.rint(scaled, out=scaled)
    scaled += 0.0  # as an integer, -0.0 has no sign
    bits = UNSIGNED[floats.itemsize]
    is_exact = np.array_equal((scaled / 10.0**exponent).view(bits), floats.view(bits))
    return scaled if is_exact else None


def _decimals(items: Array, exponent: int, exact_bits: int) -> Encoded | None:
    ends = _scaled(np.array([items.min(), items.max()]), exponent)
    # So that the base, the codes and their sums are all exact as floats. A NaN fails too.
    if ends is None or not (np.abs(ends) < 1 << exact_bits - 1).all():
        return None
    code_size, base = _fit(int(ends[0]), int(ends[1]))
    code_size = max(code_size, 1)
    if code_size >= items.itemsize:
        return None
    codes = allocate(len(items), UNSIGNED[code_size])
    for start in range(0, len(items), _CHUNK_ITEMS):
        scaled = _scaled(items[start : start + _CHUNK_ITEMS], exponent)
        if scaled is None:
            return None
        codes[start : start + _CHUNK_ITEMS] = scaled - base if base else scaled
    encoding = Encoding(DECIMAL, items.dtype, code_size, exponent)
    return Encoded(encoding, codes.view(np.uint8), base % (1 << 64))
