"""Arrow's `variable_shape_tensor`, whose items may be stored with the axes in another order."""

import re

import numpy as np
import pyarrow as pa

from snapshot._model.columns import Column, array_of, expand_ranges, items_of, take
from snapshot._model.columns.layout import Tensors, pack_tensors, unpack_tensors
from snapshot._model.types import Field

NAME = "arrow.variable_shape_tensor"
_PERMUTATION = re.compile(r", ndim=\d+, permutation=\[([\d,]+)\]")


def permutation_of(arrow_type: pa.BaseExtensionType) -> list[int] | None:
    """Which stored axis each axis is, unless they are in order."""
    # pyarrow shows this type's parameters only in its text.
    match = _PERMUTATION.search(str(arrow_type))
    axes = list(map(int, match[1].split(","))) if match else []
    return None if axes == sorted(axes) else axes


def transposed(field: Field, column: Column, permutation: list[int]) -> Column:
    """Each tensor of the column, as `np.transpose` would give it."""
    tensors = unpack_tensors(field, column)
    stored = array_of(tensors.shapes)
    strides = np.ones_like(stored)
    strides[:, :-1] = stored[:, :0:-1].cumprod(axis=1)[:, ::-1]
    # Axis by axis, each position gives way to those along that axis, until all are of single items.
    rows = np.flatnonzero(np.diff(tensors.offsets))
    positions = tensors.offsets[rows]
    for axis in permutation:
        sizes = stored[rows, axis]
        rows, steps = rows.repeat(sizes), expand_ranges(np.zeros_like(sizes), sizes)
        positions = positions.repeat(sizes) + steps * strides[rows, axis]
    items = items_of(take(tensors.items, positions))
    return pack_tensors(field, Tensors(stored[:, permutation], tensors.offsets, items))
