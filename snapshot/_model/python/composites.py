"""Ragged and sparse tensors, as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from snapshot._model.python.arrays import to_numpy
from snapshot._model.types.dtypes import Array


def _as_values(values: Any) -> Array:
    if not isinstance(values, list | tuple):
        return to_numpy(values)
    array, objects = np.asarray(values), np.array(values, object)
    if array.dtype.kind in "SU":  # numpy's own strings drop trailing NULs, and absorb numbers
        return objects
    pairs = zip(objects.flat, array.reshape(-1).tolist(), strict=True)
    if array.dtype.kind in "fc" and any(isinstance(a, int) and a != b for a, b in pairs):
        raise ValueError("no one dtype holds all these values; pass them as an array")
    return array


def _as_integers(values: Any, name: str) -> Array:
    array = to_numpy(values)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {array.dtype}")
    return array if array.dtype == np.int32 else array.astype(np.int64, copy=False)


def _same(left: Array, right: Array) -> bool:
    return left.shape == right.shape and bool((left == right).all())


@dataclass(frozen=True, init=False, eq=False)
class Ragged:
    """A tensor whose rows differ in length, as in `tf.RaggedTensor`.

    Row `i` of a level spans `splits[i]:splits[i + 1]` of the next; the outermost level is first.
    """

    flat_values: Array
    nested_row_splits: tuple[Array, ...]

    def __init__(
        self, flat_values: npt.ArrayLike, nested_row_splits: Sequence[npt.ArrayLike]
    ) -> None:
        levels = [_as_integers(splits, "nested_row_splits") for splits in nested_row_splits]
        if len({splits.dtype for splits in levels}) > 1:
            levels = [splits.astype(np.int64) for splits in levels]
        vars(self).update(flat_values=_as_values(flat_values), nested_row_splits=tuple(levels))
        self.check()

    @classmethod
    def _from_checked(cls, flat_values: Array, *nested_row_splits: Array) -> Self:
        ragged = cls.__new__(cls)
        vars(ragged).update(flat_values=flat_values, nested_row_splits=nested_row_splits)
        return ragged

    def check(self) -> None:
        """Raise `ValueError` unless the arrays agree with each other."""
        if not self.nested_row_splits or not self.flat_values.ndim:
            raise ValueError("a Ragged needs at least one level of row splits, over an array")
        count = len(self.flat_values)
        for splits in reversed(self.nested_row_splits):
            if splits.ndim != 1 or not len(splits):
                raise ValueError("nested_row_splits must be a sequence of non-empty 1-D arrays")
            if splits[0] != 0 or splits[-1] != count or (splits[1:] < splits[:-1]).any():
                raise ValueError(f"row splits must rise from 0 to {count}, the next level's length")
            count = len(splits) - 1

    def to_list(self) -> list[Any]:
        """The rows as nested Python lists."""
        rows: list[Any] = self.flat_values.tolist()
        for splits in reversed(self.nested_row_splits):
            rows = [rows[start:stop] for start, stop in pairwise(splits)]
        return rows

    def __len__(self) -> int:
        return len(self.nested_row_splits[0]) - 1

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Ragged)
            and len(self.nested_row_splits) == len(other.nested_row_splits)
            and all(map(_same, self.nested_row_splits, other.nested_row_splits))
            and _same(self.flat_values, other.flat_values)
        )


@dataclass(frozen=True, init=False, eq=False)
class Sparse:
    """A tensor in coordinate form, as in `tf.SparseTensor`: `values[i]` sits at `indices[i]`."""

    indices: Array
    values: Array
    dense_shape: Array

    def __init__(
        self, indices: npt.ArrayLike, values: npt.ArrayLike, dense_shape: npt.ArrayLike
    ) -> None:
        shape = _as_integers(dense_shape, "dense_shape").astype(np.int64, copy=False)
        cells = _as_integers(indices, "indices").astype(np.int64, copy=False)
        if cells.shape == (0,):
            cells = cells.reshape(0, shape.size)
        vars(self).update(indices=cells, values=_as_values(values), dense_shape=shape)
        self.check()

    @classmethod
    def _from_checked(cls, indices: Array, values: Array, dense_shape: Array) -> Self:
        sparse = cls.__new__(cls)
        vars(sparse).update(indices=indices, values=values, dense_shape=dense_shape)
        return sparse

    def check(self) -> None:
        """Raise `ValueError` unless the arrays agree with each other."""
        if self.values.ndim != 1 or self.dense_shape.ndim != 1:
            raise ValueError("a Sparse's values and dense_shape must be 1-D")
        expected = (len(self.values), len(self.dense_shape))
        if self.indices.shape != expected:
            raise ValueError(f"indices must have shape {expected}, not {self.indices.shape}")
        outside = (self.indices < 0) | (self.indices >= self.dense_shape)
        if outside.any() or (self.dense_shape < 0).any():
            raise ValueError(f"indices must lie within dense_shape {self.dense_shape.tolist()}")

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Sparse)
            and _same(self.indices, other.indices)
            and _same(self.values, other.values)
            and _same(self.dense_shape, other.dense_shape)
        )
