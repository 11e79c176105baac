"""A view with other dtypes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from snapshot._formats.source import FlatTensor, Source
from snapshot._model.columns import Column, Group, layout
from snapshot._model.columns.collect import collect
from snapshot._model.columns.conform import conform
from snapshot._model.columns.numbers import can_convert, convert
from snapshot._model.columns.selection import (
    Selection,
    compose,
    node_at,
    path_in_source,
    project,
    replace_at,
    select,
)
from snapshot._model.columns.strings import can_convert_strings
from snapshot._model.types import Field, ListOf, Node, Struct, describe, is_numeric_tensor
from snapshot._model.types.dtypes import Array, DType, dtype_of
from snapshot._model.types.mismatch import Mismatch, Path, describe_path
from snapshot._views.base import View

# About this much is held in both dtypes at a time.
_PIECE_BYTES = 4 << 20


class Cast(View):
    def __init__(self, source: Source, dtypes: Mapping[Path, Any]) -> None:
        root = source.root
        for path, dtype in dtypes.items():
            root = replace_at(root, path, _with_dtype(node_at(root, path), dtype_of(dtype), path))
        super().__init__(source, root)

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        if self._has_large_records:
            indices = range(start, len(self) if stop is None else stop)
            return (self._large_record(index, selection) for index in indices)
        position = start

        def cast_next(piece: Column) -> Column:
            nonlocal position
            position += len(piece)
            return self._cast(piece, selection, range(position - len(piece), position))

        return map(cast_next, self.source.scan(start, stop, selection))

    def take(self, indices: Array, selection: Selection = None) -> Column:
        if self._has_large_records:
            records = (self._large_record(index, selection) for index in indices.tolist())
            return collect(records, len(indices))
        step = max(1, _PIECE_BYTES // max(1, self.mean_record_bytes()))
        shares = (indices[start : start + step] for start in range(0, len(indices), step))
        pieces = (self._cast(self.source.take(s, selection), selection, s) for s in shares)
        return collect(pieces, len(indices))

    def read(self, start: int, stop: int, selection: Selection = None) -> Column:
        if stop - start == 1 and not self._has_large_records:
            return self._cast(
                self.source.read(start, stop, selection), selection, range(start, stop)
            )
        return super().read(start, stop, selection)

    def open_tensor(self, index: int, path: Path) -> FlatTensor | None:
        tensor = self.source.open_tensor(index, path)
        before, after = node_at(self.source.root, path), node_at(self.root, path)
        if not (tensor and is_numeric_tensor(before) and is_numeric_tensor(after)):
            return tensor

        def cast(items: Array) -> Array:
            try:
                return convert(items, before.item, after.item, rounding=True)
            except Mismatch as mismatch:
                mismatch.path, mismatch.row = path, 0
                raise mismatch.to_error(index) from None

        return tensor if before == after else replace(tensor, casts=(*tensor.casts, cast))

    @cached_property
    def _has_large_records(self) -> bool:
        return self.can_seek and self.mean_record_bytes() > _PIECE_BYTES

    def _large_record(self, index: int, selection: Selection, path: Path = ()) -> Column:
        """The column of one record's part at `path`, with each tensor cast a piece at a time."""
        node = node_at(project(self.root, selection), path)
        if isinstance(node, Struct) and node.children and not node.nullable:
            paths = ((*path, key) for key in node.members)
            return Group(tuple(self._large_record(index, selection, inner) for inner in paths))
        if is_numeric_tensor(node) and not node.nullable:
            tensor = self.open_tensor(index, path_in_source(selection, path))
            assert tensor is not None
            return _read_in_pieces(tensor, node)
        part = compose(selection, select([path]))
        column = self._cast(self.source.read(index, index + 1, part), part, range(index, index + 1))
        for _ in path:
            assert isinstance(column, Group)
            (column,) = column.children
        return column

    def _cast(self, column: Column, selection: Selection, records: range | Array) -> Column:
        before, after = project(self.source.root, selection), project(self.root, selection)
        try:
            return conform(column, before, after, rounding=True)
        except Mismatch as mismatch:
            row, mismatch.row = mismatch.row or 0, 0
            raise mismatch.to_error(int(records[row])) from None


def _read_in_pieces(tensor: FlatTensor, field: Field) -> Column:
    size = tensor.size
    step = max(_PIECE_BYTES // field.item.numpy.itemsize if tensor.casts else size, 1)
    pieces = (tensor.read(start, min(start + step, size)) for start in range(0, size or 1, step))
    shapes, offsets = np.array([tensor.shape], np.int64), np.array([0, size])
    items = collect(pieces, size)
    assert isinstance(items, np.ndarray)
    return layout.pack_tensors(field, layout.Tensors(shapes, offsets, items))


def _with_dtype(node: Node, dtype: DType, path: Path) -> Node:
    if isinstance(node, ListOf):
        return ListOf(_with_dtype(node.item, dtype, path), node.nullable)
    if isinstance(node, Field):
        can = can_convert_strings if node.item.is_string else can_convert
        if can(node.item, dtype):
            return replace(node, dtype=dtype.name, origin=None)
    raise TypeError(f"cannot cast {describe_path(path)} from {describe(node)} to {dtype.name}")
