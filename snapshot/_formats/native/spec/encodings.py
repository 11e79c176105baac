"""Lossless ways to shrink a tensor's items to small codes. Any item can be decoded on its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array
from snapshot._proto import native_pb2 as pb
from snapshot._text import quote
from snapshot.errors import UnsupportedError

# Codes can take no space at all, so this bounds what a small file can make a reader allocate.
MAX_ENCODED_BYTES = 32 << 20

_MIN_ENCODED_ITEMS = 16
_MAX_DICTIONARY_ITEMS = 1 << 14
_SAMPLE_ITEMS = 4096
_LOOKUP_ITEMS = 1 << 16  # `take` widens its indices, which should stay in the cache
_UNSIGNED = {size: np.dtype(f"<u{size}") for size in (1, 2, 4, 8)}


@dataclass(frozen=True, slots=True)
class Plain:
    """The items themselves."""

    name: ClassVar[str] = "plain"
    code_size: int

    def decode(self, codes: Any, dtype: np.dtype[Any], positions: range | Array) -> Array:
        return np.frombuffer(codes, dtype)


@dataclass(frozen=True, slots=True)
class Linear:
    """Item `i` is `base + step * i + code[i]`, wrapping around as unsigned integers do.

    That covers small integers, constants, counters, and offsets, which stay near a line.
    """

    name: ClassVar[str] = "linear"
    code_size: int
    base: int
    step: int

    def decode(self, codes: Any, dtype: np.dtype[Any], positions: range | Array) -> Array:
        unsigned = _UNSIGNED[dtype.itemsize]
        if self.code_size:
            items = allocate(len(codes) // self.code_size, unsigned)
            items[:] = np.frombuffer(codes, _UNSIGNED[self.code_size])
        else:
            items = np.zeros(len(positions), unsigned)
        if self.step:
            if isinstance(positions, range):
                positions = np.arange(positions.start, positions.stop)
            items += positions.astype(unsigned) * unsigned.type(self.step)
        if self.base:
            items += unsigned.type(self.base)
        return items.view(dtype)


@dataclass(frozen=True, slots=True)
class Dictionary:
    """Item `i` is `entries[code[i]]`."""

    name: ClassVar[str] = "dictionary"
    code_size: int
    entries: Array  # as unsigned integers

    def decode(self, codes: Any, dtype: np.dtype[Any], positions: range | Array) -> Array:
        indices = np.frombuffer(codes, _UNSIGNED[self.code_size])
        if len(indices) <= _LOOKUP_ITEMS:
            return self.entries.take(indices).view(dtype)
        if indices.max() >= len(self.entries):
            raise IndexError("a code is not in the dictionary")
        items = allocate(len(indices), self.entries.dtype)
        for start in range(0, len(indices), _LOOKUP_ITEMS):
            part = slice(start, start + _LOOKUP_ITEMS)
            self.entries.take(indices[part], out=items[part], mode="wrap")  # "raise" would copy
        return items.view(dtype)


Encoding: TypeAlias = Plain | Linear | Dictionary


def candidates(items: Array) -> Iterator[tuple[Encoding, Array]]:
    """Encodings that make the flat `items` smaller, each with its codes."""
    size = items.itemsize
    if size not in (2, 4, 8) or len(items) < _MIN_ENCODED_ITEMS or items.nbytes > MAX_ENCODED_BYTES:
        return
    narrowest = size
    if items.dtype.kind in "iuMm":
        integers = items if items.dtype.kind in "iu" else items.view(np.int64)
        for step in dict.fromkeys([0, _slope(integers)]):
            if linear := _fit_line(integers, step, narrowest):
                narrowest = linear[0].code_size
                yield linear
    if narrowest > 2 and (dictionary := _build_dictionary(items.view(_UNSIGNED[size]))):
        yield dictionary


def _slope(integers: Array) -> int:
    """The mean step of a rising sequence, and otherwise 0."""
    sample = integers[:: len(integers) // _MIN_ENCODED_ITEMS]
    if (sample[1:] < sample[:-1]).any():
        return 0
    return round((int(integers[-1]) - int(integers[0])) / (len(integers) - 1))


def _fit_line(integers: Array, step: int, size_to_beat: int) -> tuple[Linear, Array] | None:
    unsigned, modulus = _UNSIGNED[integers.itemsize], 1 << 8 * integers.itemsize
    if step:
        line = np.arange(len(integers)).astype(unsigned) * unsigned.type(step % modulus)
        integers = (integers.view(unsigned) - line).view(f"<i{integers.itemsize}")
    low, high = int(integers.min()), int(integers.max())
    code_size = next(size for size in (0, 1, 2, 4, 8) if high - low < 1 << 8 * size)
    if code_size >= size_to_beat:
        return None
    codes = np.empty(0, np.uint8)
    if code_size:
        if low >= 0 and high < 1 << 8 * code_size:
            low = 0  # saves a pass on either side
        codes = (integers - low if low else integers).astype(_UNSIGNED[code_size])
    return Linear(code_size, low % modulus, step % modulus), codes


def _build_dictionary(bits: Array) -> tuple[Dictionary, Array] | None:
    if len(bits) < _SAMPLE_ITEMS:
        return None
    sample = np.sort(bits[:: len(bits) // _SAMPLE_ITEMS])
    if np.count_nonzero(sample[1:] != sample[:-1]) > 0.75 * len(sample):
        return None
    import pyarrow as pa  # has a hash table, which numpy lacks

    array = pa.Array.from_buffers(
        pa.from_numpy_dtype(bits.dtype), len(bits), [None, pa.py_buffer(bits)]
    )
    encoded = array.dictionary_encode()
    count = len(encoded.dictionary)
    if count > min(_MAX_DICTIONARY_ITEMS, len(bits) // 32):
        return None
    entries = np.frombuffer(encoded.dictionary.buffers()[1], bits.dtype, count)
    code_size = 1 if count <= 256 else 2
    codes = np.frombuffer(encoded.indices.buffers()[1], np.int32, len(bits))
    return Dictionary(code_size, entries), codes.astype(_UNSIGNED[code_size])


def describe_encoding(encoding: Encoding, pages: pb.Pages) -> None:
    pages.encoding = encoding.name
    if not isinstance(encoding, Plain):
        pages.code_size_bytes = encoding.code_size
    if isinstance(encoding, Linear):
        pages.base, pages.step = encoding.base, encoding.step
    if isinstance(encoding, Dictionary):
        pages.dictionary = encoding.entries.tobytes()


def parse_encoding(pages: pb.Pages, dtype: np.dtype[Any], size_bytes: int) -> Encoding:
    """The encoding of a tensor of that size, or a `ValueError` if it cannot be one."""
    name, code_size, item_size = pages.encoding, pages.code_size_bytes, dtype.itemsize
    if name == Plain.name:
        return Plain(item_size)
    if name not in (Linear.name, Dictionary.name):
        raise UnsupportedError(f"the encoding {quote(name)} needs a newer release")
    if item_size in _UNSIGNED and code_size < item_size and size_bytes <= MAX_ENCODED_BYTES:
        if name == Dictionary.name and code_size in (1, 2):
            return Dictionary(code_size, np.frombuffer(pages.dictionary, _UNSIGNED[item_size]))
        in_range = max(pages.base, pages.step) < 1 << 8 * item_size
        if name == Linear.name and code_size in (0, 1, 2, 4) and in_range:
            return Linear(code_size, pages.base, pages.step)
    raise ValueError(f"the {name} encoding does not suit its tensor")
