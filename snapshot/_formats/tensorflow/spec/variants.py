"""Ragged and sparse tensors, which TensorFlow stores as tensors of variants."""

import math
from collections.abc import Sequence

import numpy as np

from snapshot._formats.protobuf_wire import sized_field
from snapshot._formats.tensorflow.spec.datatypes import DTYPES
from snapshot._formats.tensorflow.spec.tensors import DenseReader, shape_of, variant_items
from snapshot._model.columns import even_offsets, offsets_of
from snapshot._model.python.composites import Ragged, Sparse
from snapshot._model.types import MAX_RANK, Field
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Mismatch
from snapshot._proto.tensor_bits_pb2 import TensorBits
from snapshot._proto.tensor_pb2 import DT_INT32, DT_INT64
from snapshot._text import quote

RAGGED_NAME = "RaggedTensorVariant"
SPARSE_NAME = "tensorflow::Tensor"
# How a serialized variant of each type begins.
RAGGED_OPENING = sized_field(1, RAGGED_NAME.encode())
SPARSE_OPENING = sized_field(1, SPARSE_NAME.encode())
# The rows of a batch without items are stored nowhere, so nothing else bounds them.
_MAX_EMPTY_ROWS = 1024


def infer_field(tensor: TensorBits) -> Field | str:
    """The type that a variant shows or, if it cannot be decoded, what it is."""
    batch, items = shape_of(tensor), variant_items(tensor)
    if not items:
        return "an empty batch of variants"
    name, parts = items[0].type_name, items[0].tensors
    if name == SPARSE_NAME and batch[-1:] == (3,) and items[1].tensors:
        values = DTYPES.get(items[1].tensors[0].dtype)
        if values is not None:
            return Field(values.name, None, sparse=True)
    if name == RAGGED_NAME and parts and (values := DTYPES.get(parts[-1].dtype)):
        are_scalars = not shape_of(parts[-1])
        rank = len(parts) - 1 + max(len(batch) - are_scalars, 0)
        is_narrow = len(parts) > 1 and parts[0].dtype == DT_INT32
        if rank <= MAX_RANK:
            splits_dtype = "int32" if is_narrow else "int64"
            return Field(values.name, None, ragged_rank=rank, splits_dtype=splits_dtype)
    return f"a variant of type {quote(name)}"


def read_variant(tensor: TensorBits, field: Field, reader: DenseReader) -> Array | Ragged | Sparse:
    expected = SPARSE_NAME if field.sparse else RAGGED_NAME
    items: list[list[Array]] = []
    for item in variant_items(tensor):
        if item.type_name != expected or not item.tensors:
            raise Mismatch(f"expected a variant of type {expected!r}, got {quote(item.type_name)}")
        is_position = len(items) % 3 != 1  # of a sparse tensor's three items, the second is values
        positions = item.tensors[: int(is_position)] if field.sparse else item.tensors[:-1]
        if any(part.dtype not in (DT_INT32, DT_INT64) for part in positions):
            raise Mismatch("its indices or row splits are not integers")
        items.append([reader.read(part) for part in item.tensors])
    try:
        return (_sparse if field.sparse else _ragged)(items, shape_of(tensor), field)
    except (ValueError, TypeError) as error:  # the parts disagree with each other
        raise Mismatch(str(error)) from None


def _dtype(field: Field) -> np.dtype[np.generic]:
    return np.dtype(object) if field.item.is_string else field.item.numpy


def _join(arrays: Sequence[Array], field: Field) -> Array:
    if any(array.dtype != _dtype(field) for array in arrays):
        raise ValueError(f"its values are not {field.dtype}")
    return np.concatenate(arrays) if len(arrays) > 1 else arrays[0]


def _ragged(items: list[list[Array]], batch: tuple[int, ...], field: Field) -> Array | Ragged:
    """Each item is its row splits and then its values. A batch stacks them."""
    if not items and math.prod(size or 1 for size in batch) > _MAX_EMPTY_ROWS:
        raise ValueError(f"an empty batch has shape {batch}")
    levels = [even_offsets(math.prod(batch[:axis]), batch[axis]) for axis in range(1, len(batch))]
    if not items:
        levels += [np.zeros(1, np.int64)] * (field.ragged_rank - len(levels))
        inner = (field.shape or ())[field.ragged_rank + 1 :]
        values = np.empty((0, *(size or 0 for size in inner)), _dtype(field))
    elif not batch:
        levels, values = items[0][:-1], _join(items[0][-1:], field)
    elif all(len(item) == 1 and not item[0].ndim for item in items):
        values = _join([item[0].reshape(1) for item in items], field)
    else:
        *splits, flat = zip(*items, strict=True)
        rows = [Ragged(item[-1], item[:-1]) if splits else item[0] for item in items]
        levels.append(offsets_of([len(row) for row in rows]))
        levels += [offsets_of(np.concatenate([np.diff(s) for s in level])) for level in splits]
        values = _join(flat, field)
    if not levels:
        return values
    ragged = Ragged(values, levels)
    return Ragged(values, [level.astype(field.splits_dtype) for level in ragged.nested_row_splits])


def _sparse(items: list[list[Array]], shape: tuple[int, ...], field: Field) -> Sparse:
    """Each three items are indices, values and a dense shape. A batch stacks them."""
    if shape[-1:] != (3,):
        raise ValueError(f"a sparse tensor is stored with shape {shape}")
    batch = shape[:-1]
    if not items:
        dense_shape = [*batch, *(size or 0 for size in (field.shape or ())[len(batch) :])]
        return Sparse([], np.empty(0, _dtype(field)), dense_shape)
    parts = [Sparse(*(item[0] for item in items[n : n + 3])) for n in range(0, len(items), 3)]
    values = _join([part.values for part in parts], field)
    if not batch:
        return parts[0]
    owners = np.repeat(np.arange(len(parts)), [len(part.values) for part in parts])
    inner = np.concatenate([part.indices for part in parts])
    largest = np.stack([part.dense_shape for part in parts]).max(axis=0)
    indices = np.column_stack([*np.unravel_index(owners, batch), inner])
    return Sparse(indices, values, [*batch, *largest.tolist()])
