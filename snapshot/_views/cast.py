"""A view with other dtypes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import starmap
from typing import Any, TypeGuard

import numpy as np

from snapshot._cached import cached_property
from snapshot._formats.source import FlatTensor, Source
from snapshot._formats.statistics import Statistics
from snapshot._model.columns import Column, Group, layout
from snapshot._model.columns.collect import collect
from snapshot._model.columns.conform import conform
from snapshot._model.columns.numbers import can_convert, convert
from snapshot._model.columns.selection import (
    Selection,
    node_at,
    project,
    replace_nodes,
)
from snapshot._model.columns.strings import can_convert_strings
from snapshot._model.types import Field, ListOf, Node, Struct, describe, is_numeric_tensor
from snapshot._model.types.dtypes import Array, DType, dtype_of
from snapshot._model.types.mismatch import Mismatch, Path, describe_path
from snapshot._views.base import Records, View, numbered

# About this much is held in both dtypes at a time.
_PIECE_BYTES = 4 << 20


class Cast(View):
    def __init__(self, source: Source, dtypes: Mapping[Path, Any]) -> None:
        nodes = {
            path: _with_dtype(node_at(source.root, path), dtype_of(dtype), path)
            for path, dtype in dtypes.items()
        }
        super().__init__(source, replace_nodes(source.root, nodes))
        self._paths = set(nodes)
        growths = (_growth(node_at(source.root, path), node) for path, node in nodes.items())
        self.growth *= max(growths, default=1)

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        if self._has_large_records:
            return (self._large_record(index, selection) for index in range(len(self))[start:stop])
        return self._cast_all(self.source.scan(start, stop, selection), selection, start)

    def scan_at(self, indices: Array, selection: Selection = None) -> Iterator[Column]:
        if self._has_large_records:
            return (self._large_record(index, selection) for index in indices.tolist())
        return self._cast_all(self.source.scan_at(indices, selection), selection, indices)

    def take(self, indices: Array, selection: Selection = None) -> Column:
        if self._has_large_records:
            return collect(self.scan_at(indices, selection), len(indices))
        step = max(1, _PIECE_BYTES // max(1, self.mean_record_bytes()))
        shares = (indices[start : start + step] for start in range(0, len(indices), step))
        pieces = (self._cast(self.source.take(s, selection), s, selection) for s in shares)
        return collect(pieces, len(indices))

    def read(self, start: int, stop: int, selection: Selection = None) -> Column:
        if stop - start == 1 and not self._has_large_records:
            piece = self.source.read(start, stop, selection)
            return self._cast(piece, range(start, stop), selection)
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

    def statistics(self, paths: Sequence[Path]) -> Statistics | None:
        return self.source.statistics([path for path in paths if path not in self._paths])

    @cached_property
    def _has_large_records(self) -> bool:
        return self.can_seek and not self.is_computed and self.mean_record_bytes() > _PIECE_BYTES

    def _large_record(self, index: int, selection: Selection) -> Column:
        """The column of one record, with each tensor cast a piece at a time."""
        return self._large_part(index, self.root, selection, ())

    def _large_part(self, index: int, node: Node, selection: Selection, path: Path) -> Column:
        if _is_plain_tensor(node):
            tensor = self.open_tensor(index, path)
            assert tensor is not None
            return _read_in_pieces(tensor, node)
        if not _is_plain_struct(node):
            return self._read_part(index, selection, path)
        wanted = dict.fromkeys(node.members) if selection is None else dict(selection)
        found = {
            key: self._large_part(index, member, inner, (*path, key))
            for key, inner in wanted.items()
            if _is_plain_tensor(member := node.members[key]) or _is_plain_struct(member)
        }
        if rest := tuple((key, inner) for key, inner in wanted.items() if key not in found):
            group = self._read_part(index, rest, path)
            assert isinstance(group, Group)
            found.update(zip(dict(rest), group.children, strict=True))
        return Group(tuple(found[key] for key in wanted))

    def _read_part(self, index: int, selection: Selection, path: Path) -> Column:
        """The column of what `selection` keeps of one record's part at `path`."""
        for key in reversed(path):
            selection = ((key, selection),)
        piece = self.source.read(index, index + 1, selection)
        column = self._cast(piece, range(index, index + 1), selection)
        for _ in path:
            assert isinstance(column, Group)
            (column,) = column.children
        return column

    def _cast_all(
        self, pieces: Iterator[Column], selection: Selection, records: int | Array
    ) -> Iterator[Column]:
        return starmap(partial(self._cast, selection=selection), numbered(pieces, records))

    def _cast(self, column: Column, records: Records, selection: Selection) -> Column:
        before, after = project(self.source.root, selection), project(self.root, selection)
        try:
            return conform(column, before, after, rounding=True)
        except Mismatch as mismatch:
            row, mismatch.row = mismatch.row or 0, 0
            raise mismatch.to_error(int(records[row])) from None


def _is_plain_tensor(node: Node) -> TypeGuard[Field]:
    return is_numeric_tensor(node) and not node.nullable


def _is_plain_struct(node: Node) -> TypeGuard[Struct]:
    return isinstance(node, Struct) and bool(node.children) and not node.nullable


def _growth(before: Node, after: Node) -> int:
    if isinstance(before, ListOf) and isinstance(after, ListOf):
        return _growth(before.item, after.item)
    assert isinstance(before, Field) and isinstance(after, Field)
    return max(after.item.numpy.itemsize // before.item.numpy.itemsize, 1)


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
