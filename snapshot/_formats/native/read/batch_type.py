"""Which of a batch's tensors hold which of its fields."""

import math
from collections.abc import Iterator

import numpy as np

from snapshot._cached import cached_property
from snapshot._formats.native.read.stored_columns import (
    CodedStrings,
    StoredArray,
    StoredColumn,
    StoredGroup,
    StoredLists,
)
from snapshot._formats.native.read.table import TensorTable
from snapshot._formats.native.spec.statistics import is_scalar
from snapshot._model.columns import Column, Group, Lists, arrays, layout, map_arrays
from snapshot._model.columns.check import check_column
from snapshot._model.columns.conform import conform
from snapshot._model.columns.selection import Selection, project, project_column
from snapshot._model.types import Node, Struct, leaves
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Mismatch, Path, describe_path

_MAX_PROJECTIONS = 64


class BatchType:
    """What many batches share. `coded` has the tensors that hold the codes of strings."""

    def __init__(self, node: Node, coded: frozenset[int]) -> None:
        self.node = node
        self.coded = coded
        # An empty column, each of whose arrays stands for a tensor by its identity.
        self.template = map_arrays(np.copy, layout.empty(node))
        self.numbers: dict[int, int] = {}
        self.num_tensors = 0
        for array in arrays(self.template):
            self.numbers[id(array)] = self.num_tensors
            self.num_tensors += 2 if self.num_tensors in coded else 1
        self._projections: dict[Selection, Projection] = {}
        whole = self.project(None)
        if {number for number, like in whole.tensors if like is _CODES} != coded:
            raise ValueError("its codes are not those of strings")

    def project(self, selection: Selection) -> "Projection":
        projection = self._projections.get(selection)
        if projection is None:
            if len(self._projections) >= _MAX_PROJECTIONS:
                self._projections.clear()
            projection = self._projections[selection] = Projection(self, selection)
        return projection

    @cached_property
    def scalar_fields(self) -> dict[Path, int]:
        """Where each is in a batch's statistics."""
        paths = (path for path, node in leaves(self.node) if is_scalar(node))
        return {path: position for position, path in enumerate(paths)}

    def field_tensors(self) -> Iterator[tuple[Path, list[int]]]:
        """The numbers of each field's tensors."""
        for path, column in _field_columns(self.node, self.template, ()):
            numbers = [self.numbers[id(array)] for array in arrays(column)]
            yield path, list(range(numbers[0], numbers[-1] + 1))


_CODES = np.empty(0, np.int32)


class Projection:
    """Some fields of a type of batch: their type, their stored column, and its tensors in order."""

    def __init__(self, whole: BatchType, selection: Selection) -> None:
        self.node = project(whole.node, selection)
        # The number of each in the batch, and an array of its dtype and row shape.
        self.tensors: list[tuple[int, Array]] = []
        self.column = self._mirror(project_column(whole.node, whole.template, selection), whole)

    def _mirror(self, column: Column, whole: BatchType) -> StoredColumn:
        if isinstance(column, Group):
            return StoredGroup(tuple(self._mirror(child, whole) for child in column.children))
        if not isinstance(column, Lists):
            return self._array(whole.numbers[id(column)], column)
        number, items = whole.numbers[id(column.offsets)], column.items
        if number in whole.coded and holds_byte_strings(column):
            codes = self._array(number, _CODES)
            offsets = self._array(number + 1, column.offsets)
            return CodedStrings(codes, StoredLists(offsets, self._mirror(items, whole)))
        return StoredLists(self._array(number, column.offsets), self._mirror(items, whole))

    def _array(self, number: int, like: Array) -> StoredArray:
        self.tensors.append((number, like))
        row_shape = like.shape[1:]
        return StoredArray(len(self.tensors) - 1, like.dtype, row_shape, math.prod(row_shape))


def holds_byte_strings(lists: Lists) -> bool:
    items = lists.items
    return isinstance(items, np.ndarray) and items.ndim == 1 and items.dtype == np.uint8


def _field_columns(node: Node, column: Column, path: Path) -> Iterator[tuple[Path, Column]]:
    if not isinstance(node, Struct):
        yield path, column
    elif node.children:
        group = column.items if isinstance(column, Lists) else column
        assert isinstance(group, Group)
        for (key, member), child in zip(node.members.items(), group.children, strict=True):
            yield from _field_columns(member, child, (*path, key))


def widen(column: Column, stored: Node, wanted: Node, table: TensorTable, first: int) -> Column:
    """Rows of a batch as the snapshot's type, which may be wider."""
    if stored is wanted or stored == wanted:
        return column
    check_values(stored, column, table, first)  # converting them relies on it
    return conform(column, stored, wanted)


def check_values(node: Node, column: Column, table: TensorTable, first: int) -> None:
    try:
        check_column(node, column)
    except Mismatch as mismatch:
        reason = f"{describe_path(mismatch.path)} does not decode: {mismatch.reason}"
        raise table.damage(first, reason) from None
