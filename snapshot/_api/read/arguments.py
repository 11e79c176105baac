"""Checking the fields, indices, masks and shares that callers name."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from snapshot._model.columns.selection import as_path
from snapshot._model.python.tabular import is_instance
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Key, Path
from snapshot._text import quote
from snapshot._views.rows import Listed, Rows, span

_SHARE_TOLERANCE = 1e-6


def as_paths(call: str, fields: Iterable[Key | Path | list[Key | Path]]) -> list[Path]:
    names = chain.from_iterable(name if isinstance(name, list) else [name] for name in fields)
    if paths := list(map(as_path, names)):
        return paths
    raise ValueError(f"{call} needs at least one field")


def as_integer(name: str, value: Any) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"{name} is an integer, not {quote(value)}")
    return operator.index(value)


def as_flag(name: str, value: Any) -> bool:
    if not (isinstance(value, int | np.bool_ | np.integer) and value in (0, 1)):
        raise TypeError(f"{name} is True or False, not {quote(value)}")
    return bool(value)


def as_position(index: int, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range for {length} records")
    return index % length


def as_positions(indices: Any, length: int) -> Array:
    """A new int64 array, in which nothing counts from the end."""
    if type(indices) is np.ndarray and indices.ndim == 1 and indices.dtype.kind == "i":
        positions = indices.astype(np.int64)
        # The usual case, in few steps. As unsigned numbers, negative ones are out of range too.
        if len(positions) and 0 <= positions[positions.view(np.uint64).argmax()] < length:
            return positions
    array = _as_array(indices)
    if array.ndim == 1 and not array.size:
        return np.empty(0, np.int64)
    if array.ndim != 1 or not (array.dtype.kind in "iu" or _are_huge_integers(array)):
        hint = "; for a mask, use subset" if array.dtype == bool and array.ndim == 1 else ""
        found = _describe(indices, array)
        raise TypeError(f"indices are a sequence of integers, not {found}{hint}")
    lowest = int(array[array.argmin()])  # on few indices, several times quicker than `min`
    as_position(lowest, length), as_position(int(array[array.argmax()]), length)
    positions = array.astype(np.int64)
    return positions % length if lowest < 0 else positions


def as_rows(call: str, rows: Any, length: int) -> Rows:
    """What `subset` takes."""
    if isinstance(rows, slice):
        return span(range(length)[rows])
    if isinstance(rows, range) and rows:
        first, last = as_position(rows[0], length), as_position(rows[-1], length)
        if (rows[0] < 0) == (rows[-1] < 0):
            return span(range(first, last + (1 if rows.step > 0 else -1), rows.step))
    if _has_masked(rows) and rows.dtype != bool:
        raise TypeError("some indices are masked; to leave them out, pass indices.compressed()")
    array = _as_array(rows)
    if array.dtype == bool:
        return Listed(np.flatnonzero(as_mask(array, length)))
    if not array.ndim:
        found = type(rows).__name__
        hint = "; for a condition, use filter" if found in ("Expression", "function") else ""
        raise TypeError(f"{call} takes indices, a mask, a slice or a range, not {found}{hint}")
    return Listed(as_positions(array, length))


def as_mask(mask: Any, length: int) -> Array:
    array = _as_array(mask)
    if array.ndim != 1 or (array.size and array.dtype != bool):
        raise TypeError(f"a mask has a bool for each record, unlike {_describe(mask, array)}")
    if len(array) != length:
        raise ValueError(f"the mask has {len(array)} values, but there are {length} records")
    return array.astype(bool, copy=False)


def as_shares(shares: Any) -> list[float]:
    if not isinstance(shares, Mapping) or not all(isinstance(s, Real) for s in shares.values()):
        example = "{'train': 0.9, 'test': 0.1}"
        raise TypeError(f"shares are a dict of numbers, such as {example}, not {quote(shares)}")
    for name, share in shares.items():
        if not 0 <= share <= 1:
            raise ValueError(f"the share of {quote(name)} is {share}, which is not from 0 to 1")
    if abs((total := math.fsum(shares.values())) - 1) > _SHARE_TOLERANCE:
        raise ValueError(f"the shares must sum to 1, but sum to {total:.9g}")
    return list(map(float, shares.values()))


def as_weights(weights: Any, sizes: Sequence[int]) -> list[Fraction]:
    """One for each of the snapshots with these numbers of records."""
    is_list = isinstance(weights, Iterable) and not isinstance(weights, Mapping | set)
    values: list[Any] = list(weights) if is_list else [None]
    if not all(isinstance(value, Real) for value in values):
        raise TypeError(f"weights are a list of numbers, such as [0.7, 0.3], not {quote(weights)}")
    if len(values) != len(sizes):
        raise ValueError(f"there are {len(values)} weights for {len(sizes)} snapshots")
    for number, (value, size) in enumerate(zip(values, sizes, strict=True)):
        if not 0 <= value < math.inf:
            raise ValueError(f"a weight is finite and not negative, unlike {value}")
        if value and not size:
            raise ValueError(f"snapshot {number} has a weight of {value}, but no records")
    if not any(values):
        raise ValueError("at least one weight must be above 0")
    return [Fraction(float(value)) for value in values]


def as_image_size(size: Any) -> tuple[int, int]:
    if not isinstance(size, tuple | list) or len(size) != 2:
        raise TypeError(f"size is a height and a width, such as (224, 224), not {quote(size)}")
    height, width = as_integer("the height", size[0]), as_integer("the width", size[1])
    if min(height, width) < 1:
        raise ValueError(f"the height and the width must be at least 1, not {height} and {width}")
    return height, width


def _as_array(values: Any) -> Array:
    """A mask with nulls, as Arrow and data frames make, comes back with False in their place."""
    if isinstance(values, set | frozenset):
        raise TypeError("a set has no order; pass sorted(indices)")
    if _has_masked(values) and values.dtype == bool:
        values = values.filled(False)
    is_lazy = not (isinstance(values, Sequence) or hasattr(values, "__array__"))
    array = np.asarray(list(values) if is_lazy and isinstance(values, Iterable) else values)
    if array.dtype == object and array.ndim == 1 and all(map(_is_truth_or_null, array)):
        return np.array([isinstance(item, bool | np.bool_) and item for item in array], bool)
    return array


def _has_masked(values: Any) -> bool:
    return is_instance(values, "numpy.ma.MaskedArray") and bool(values.mask.any())


def _is_truth_or_null(item: Any) -> bool:
    is_null = item is None or is_instance(item, "pandas.api.typing.NAType")
    return is_null or isinstance(item, bool | np.bool_)


def _are_huge_integers(array: Array) -> bool:
    return array.dtype == object and all(type(item) is int for item in array)


def _describe(given: Any, array: Array) -> str:
    return f"{array.dtype} of shape {array.shape}" if array.ndim else type(given).__name__
