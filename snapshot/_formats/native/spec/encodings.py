"""Lossless ways to turn a tensor's items into small codes. Any item can be decoded on its own.

| Encoding | Item `i` |
|---|---|
| plain | `code[i]` itself |
| linear | `base + step * i + code[i]`: small integers, constants, counters and offsets |
| dictionary | `entries[code[i]]` |
| decimal | `(base + code[i]) / 10 ** exponent`: floats that were rounded to a few digits |
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array
from snapshot._proto import native_pb2 as pb
from snapshot._text import quote
from snapshot.errors import UnsupportedError

PLAIN, LINEAR, DICTIONARY, DECIMAL = "plain", "linear", "dictionary", "decimal"
# Codes can take no space at all, so this bounds what a small file can make a reader allocate.
MAX_ENCODED_BYTES = 32 << 20
UNSIGNED = {size: np.dtype(f"<u{size}") for size in (1, 2, 4, 8)}
# For each float: the powers of ten, and the bits of the integers, that it holds exactly.
DECIMAL_LIMITS: dict[np.dtype[Any], tuple[int, int]] = {
    np.dtype("f4"): (10, 24),
    np.dtype("f8"): (22, 53),
}

# A signed base or step: one for all the items, or one for each.
Term: TypeAlias = int | Array
# From codes, their positions, a base, a step and all dictionaries' entries, to the items. For a
# dictionary, the tensor's own entries are `step` of them from `base`.
Decoder: TypeAlias = Callable[[Any, range | Array, Term, Term, Array], Array]

_CODE_SIZES = {LINEAR: (0, 1, 2, 4), DICTIONARY: (1, 2), DECIMAL: (1, 2, 4)}
_FEW_ITEMS = 1 << 16  # whose temporaries stay in the cache


@dataclass(frozen=True, slots=True)
class Encoding:
    """What the tensors of a field tend to share. Each has a base, a step or entries of its own."""

    name: str
    dtype: np.dtype[Any]  # of the items
    code_size: int
    exponent: int = 0

    def decoder(self) -> Decoder | None:
        """None if the codes are the items. It may get just a few, so it looks nothing up."""
        if self.name == PLAIN:
            return None
        return {LINEAR: _linear, DICTIONARY: _dictionary, DECIMAL: _decimal}[self.name](self)


def _linear(encoding: Encoding) -> Decoder:
    code_dtype, is_integer = UNSIGNED.get(encoding.code_size), encoding.dtype.kind in "iu"
    dtype = encoding.dtype if is_integer else UNSIGNED[encoding.dtype.itemsize]

    def decode(codes: Any, positions: range | Array, base: Term, step: Term, _: Array) -> Array:
        if code_dtype is None:
            items = np.zeros(len(positions), dtype)
        else:
            items = _widened(np.frombuffer(codes, code_dtype), dtype)
        if not isinstance(step, int) or step:
            if isinstance(positions, range):
                positions = np.arange(positions.start, positions.stop)
            base = positions * step + base
        if not isinstance(base, int) or base:
            items += np.asarray(base).astype(dtype)
        return items if is_integer else items.view(encoding.dtype)

    return decode


def _decimal(encoding: Encoding) -> Decoder:
    dtype, code_dtype = encoding.dtype, UNSIGNED[encoding.code_size]
    power = np.array(10.0**encoding.exponent, dtype)  # numpy divides by an array sooner

    def decode(codes: Any, positions: range | Array, base: Term, step: Term, _: Array) -> Array:
        items = _widened(np.frombuffer(codes, code_dtype), dtype)
        if not isinstance(base, int) or base:
            items += np.asarray(base).astype(dtype)
        items /= power
        return items

    return decode


def _dictionary(encoding: Encoding) -> Decoder:
    dtype, code_dtype = encoding.dtype, UNSIGNED[encoding.code_size]

    def decode(codes: Any, _: range | Array, first: Term, count: Term, entries: Array) -> Array:
        numbers, entries = np.frombuffer(codes, code_dtype), entries.view(dtype)
        if (numbers >= count).any():
            raise ValueError("a code is not in its dictionary")
        if not isinstance(first, int):
            found: Array = entries.take(numbers + first)
            return found
        items = allocate(len(numbers), dtype)
        for start in range(0, len(numbers), _FEW_ITEMS):  # `take` widens its indices
            part = slice(start, start + _FEW_ITEMS)
            entries[first:].take(numbers[part], out=items[part], mode="wrap")  # "raise" would copy
        return items

    return decode


def _widened(numbers: Array, dtype: np.dtype[Any]) -> Array:
    if len(numbers) < _FEW_ITEMS:
        return numbers.astype(dtype)
    items = allocate(len(numbers), dtype)
    items[:] = numbers
    return items


def parse_encoding(pages: pb.Pages, dtype: np.dtype[Any]) -> Encoding:
    """A tensor's encoding, or a `ValueError` if it does not suit the dtype."""
    name, code_size = pages.encoding, pages.code_size_bytes
    if name == PLAIN:
        return Encoding(PLAIN, dtype, dtype.itemsize)
    if name not in _CODE_SIZES:
        raise UnsupportedError(f"the encoding {quote(name)} needs a newer release")
    suits = dtype.itemsize in (2, 4, 8) and dtype.itemsize > code_size
    if name == DECIMAL:
        suits = suits and dtype in DECIMAL_LIMITS and pages.exponent <= DECIMAL_LIMITS[dtype][0]
    if not suits or code_size not in _CODE_SIZES[name]:
        raise ValueError(f"the {name} encoding does not suit its tensor")
    return Encoding(name, dtype, code_size, pages.exponent)


def parse_line(pages: pb.Pages, encoding: Encoding, size_bytes: int) -> tuple[int, int]:
    """The signed base and step of a tensor that is not plain, or a `ValueError`."""
    base, step = pages.base, pages.step
    in_range = encoding.name != LINEAR or max(base, step) < 1 << 8 * encoding.dtype.itemsize
    if size_bytes > MAX_ENCODED_BYTES or not in_range:
        raise ValueError(f"the {encoding.name} encoding does not suit its tensor")
    return signed(base), signed(step)


def signed(number: int) -> int:
    """The int64 that has the same low 64 bits."""
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)
