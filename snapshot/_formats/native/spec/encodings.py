"""Lossless ways to turn a tensor's items into small codes. Any item can be decoded on its own.

| Encoding | Item `i` |
|---|---|
| plain | `code[i]` itself |
| linear | `base + step * i + code[i]`: small integers, constants, counters and offsets |
| dictionary | `entries[code[i]]` |
| decimal | `(base + code[i]) / 10 ** exponent`: floats that were rounded to a few digits |
"""

from dataclasses import dataclass
from typing import Any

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

# As arrays, which numpy divides by sooner than it does by Python's numbers.
_POWERS_OF_TEN = {
    dtype.itemsize: [np.array(10.0**exponent, dtype) for exponent in range(most + 1)]
    for dtype, (most, _) in DECIMAL_LIMITS.items()
}
_CODE_SIZES = {LINEAR: (0, 1, 2, 4), DICTIONARY: (1, 2), DECIMAL: (1, 2, 4)}
_FEW_ITEMS = 1 << 16  # whose temporaries stay in the cache


@dataclass(frozen=True, slots=True)
class Encoding:
    """What the tensors of a field tend to share. Each has a base, a step or entries of its own."""

    name: str
    dtype: np.dtype[Any]  # of the items
    code_size: int
    exponent: int = 0

    def decode(
        self,
        codes: Any,
        positions: range | Array,
        base: int | Array,
        step: int | Array,
        entries: Array | None = None,
    ) -> Array:
        """The items at `positions`. `base` and `step` are signed; as arrays, one for each item.

        For a dictionary they say which of `entries` are the tensor's: `step` of them from `base`.
        """
        name, size = self.name, self.code_size
        if name == PLAIN:
            return np.frombuffer(codes, self.dtype)
        numbers = np.frombuffer(codes, UNSIGNED[size]) if size else np.zeros(len(positions), "u1")
        if name == DICTIONARY:
            assert entries is not None
            return self._look_up(numbers, entries, base, step)
        dtype = UNSIGNED[self.dtype.itemsize] if name == LINEAR else self.dtype
        if len(numbers) < _FEW_ITEMS:
            items = numbers.astype(dtype)
        else:
            items = allocate(len(numbers), dtype)
            items[:] = numbers
        if name == LINEAR and (isinstance(step, np.ndarray) or step):
            if isinstance(positions, range):
                positions = np.arange(positions.start, positions.stop)
            base = positions * step + base
        if isinstance(base, np.ndarray) or base:
            items += np.asarray(base).astype(dtype)
        if name == LINEAR:
            return items.view(self.dtype)
        items /= _POWERS_OF_TEN[dtype.itemsize][self.exponent]
        return items

    def _look_up(
        self, codes: Array, entries: Array, first: int | Array, count: int | Array
    ) -> Array:
        if (codes >= count).any():
            raise ValueError("a code is not in its dictionary")
        entries = entries.view(self.dtype)
        if isinstance(first, np.ndarray):
            return entries.take(codes + first)
        items = allocate(len(codes), self.dtype)
        for start in range(0, len(codes), _FEW_ITEMS):  # `take` widens its indices
            part = slice(start, start + _FEW_ITEMS)
            entries[first:].take(codes[part], out=items[part], mode="wrap")  # "raise" would copy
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
