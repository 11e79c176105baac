"""A source seen through a selection and casts. Every way of reading goes through here."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeGuard, cast

import numpy as np

from snapshot._api.read.tensor import LazyTensor
from snapshot._formats.base import FlatTensor, Source
from snapshot._model.columns import Column, Group, layout
from snapshot._model.columns.collect import collect
from snapshot._model.columns.conform import conform
from snapshot._model.columns.numbers import can_convert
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
from snapshot._model.python.decode import to_columns, to_values
from snapshot._model.types import Field, ListOf, Node, Struct, describe
from snapshot._model.types.dtypes import Array, DType, dtype_of
from snapshot._model.types.mismatch import Mismatch, Path, describe_path
from snapshot.errors import CorruptError, SchemaError, SnapshotError

_CAST_PIECE_BYTES = 4 << 20


@dataclass(frozen=True)
class View:
    source: Source
    selection: Selection
    nodes: tuple[Node, ...]  # the selected type, and then the type after each cast

    @classmethod
    def of(cls, source: Source) -> "View":
        return cls(source, None, (source.root,))

    @property
    def node(self) -> Node:
        return self.nodes[-1]

    def select(self, paths: list[Path]) -> "View":
        for path in paths:
            node_at(self.node, path)  # names a field that is not there
        chosen = select(paths)
        nodes = tuple(project(node, chosen) for node in self.nodes)
        return View(self.source, compose(self.selection, chosen), nodes)

    def cast(self, dtypes: Mapping[Path, Any]) -> "View":
        node = self.node
        for path, dtype in dtypes.items():
            node = replace_at(node, path, _with_dtype(node_at(node, path), dtype_of(dtype), path))
        return replace(self, nodes=(*self.nodes, node))

    def scan(self, start: int = 0, stop: int | None = None) -> Iterator[Column]:
        if self._casts_large_records:
            return map(self._cast_record, range(start, len(self.source) if stop is None else stop))
        pieces = self.source.scan(self.selection, start, stop)
        if not self.nodes[1:]:
            return pieces
        position = start

        def cast_next(piece: Column) -> Column:
            nonlocal position
            position += len(piece)
            return self._cast(piece, range(position - len(piece), position))

        return map(cast_next, pieces)

    def read(self, start: int, stop: int) -> Column:
        if start == stop:
            return layout.empty(self.node)
        if self.nodes[1:]:
            return collect(self.scan(start, stop), stop - start)
        return self.source.read(self.selection, start, stop)

    def take(self, indices: Array) -> Column:
        if not len(indices):
            return layout.empty(self.node)
        if not self.nodes[1:]:
            return self.source.take(self.selection, indices)
        if self._casts_large_records:
            return collect(map(self._cast_record, indices.tolist()), len(indices))
        step = max(1, _CAST_PIECE_BYTES // max(1, self.source.mean_record_bytes()))
        shares = (indices[start : start + step] for start in range(0, len(indices), step))
        pieces = (self._cast(self.source.take(self.selection, share), share) for share in shares)
        return collect(pieces, len(indices))

    def record_reader(self) -> Callable[[int], Any]:
        if not self.nodes[1:]:
            return self.source.record_reader(self.selection)

        def read_record(index: int) -> Any:
            return to_values(self.node, self._cast_record(index))[0]

        return read_record

    def tensor(self, index: int, path: Path) -> LazyTensor | None:
        fields = [node_at(node, path) for node in self.nodes]
        dtypes = [field.item for field in fields if _is_numeric_tensor(field)]
        if not dtypes:
            raise TypeError(
                f"{describe_path(path)} is {describe(fields[-1])}, not a numeric tensor"
            )
        stored = self.open_tensor(index, path)

        def refuse(mismatch: Mismatch) -> SchemaError:
            mismatch.path = path
            return mismatch.to_error(index)

        return None if stored is None else LazyTensor(stored, dtypes, refuse)

    def open_tensor(self, index: int, path: Path) -> FlatTensor | None:
        """The stored tensor, before any cast; None where the record has a null."""
        source_path = path_in_source(self.selection, path)
        tensor = self.source.open_tensor(index, source_path)
        if tensor is not None:
            return tensor
        value = self.source.record_reader(select([source_path]))(index)
        for key in path:
            value = None if value is None else value[0 if isinstance(key, int) else key]
        if value is None:
            return None
        items = value.reshape(-1)
        return FlatTensor(value.shape, lambda start, stop: items[start:stop])

    def to_columns(self, column: Column) -> Any:
        with self.decoding():
            return to_columns(self.node, column)

    def to_records(self, column: Column) -> list[Any]:
        with self.decoding():
            return to_values(self.node, column)

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except SnapshotError:
            raise
        except (ValueError, IndexError) as error:
            raise self.undecodable(error) from error

    def undecodable(self, error: Exception) -> SnapshotError:
        """Only data that was read unverified, or was wrong when it was summed, fails this late."""
        return CorruptError(f"a stored value does not decode: {error}", file=self.source.path)

    @cached_property
    def _casts_large_records(self) -> bool:
        can_split = bool(self.nodes[1:]) and self.source.can_seek
        return can_split and self.source.mean_record_bytes() > _CAST_PIECE_BYTES

    def _cast_record(self, index: int, path: Path = ()) -> Column:
        """One record's column. A large one's tensors are never held in both dtypes."""
        node = node_at(self.node, path)
        if self._casts_large_records and not node.nullable:
            if isinstance(node, Struct) and node.children:
                return Group(tuple(self._cast_record(index, (*path, key)) for key in node.members))
            if _is_numeric_tensor(node):
                array = np.asarray(self.tensor(index, path))
                shapes, offsets = np.array([array.shape], np.int64), np.array([0, array.size])
                return layout.pack_tensors(node, layout.Tensors(shapes, offsets, array.reshape(-1)))
        part = self.select([path]) if path else self
        column: Any = part._cast(self.source.read(part.selection, index, index + 1), [index])
        for _ in path:
            (column,) = column.children
        return cast(Column, column)

    def _cast(self, column: Column, records: Any) -> Column:
        try:
            for source, target in pairwise(self.nodes):
                column = conform(column, source, target, rounding=True)
        except Mismatch as mismatch:
            row, mismatch.row = mismatch.row or 0, 0
            raise mismatch.to_error(int(records[row])) from None
        return column


def _is_numeric_tensor(node: Node) -> TypeGuard[Field]:
    return isinstance(node, Field) and node.is_dense and not node.item.is_string


def _with_dtype(node: Node, dtype: DType, path: Path) -> Node:
    if isinstance(node, ListOf):
        return ListOf(_with_dtype(node.item, dtype, path), node.nullable)
    if isinstance(node, Field):
        can = can_convert_strings if node.item.is_string else can_convert
        if can(node.item, dtype):
            return replace(node, dtype=dtype.name, origin=None)
    raise TypeError(f"cannot cast {describe_path(path)} from {describe(node)} to {dtype.name}")
