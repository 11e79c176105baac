"""Admitting a caller's records and columns, while their type is enforced or inferred."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from snapshot._model.columns import Column, Lists, blank, children_of, group, lists_of
from snapshot._model.columns.layout import with_nulls
from snapshot._model.python.arrays import is_array_like
from snapshot._model.python.coerce import array_dtype, as_array
from snapshot._model.python.cures import cure
from snapshot._model.python.encode import Context, Encoder, encoder_for
from snapshot._model.python.infer import NodeCount, check_names
from snapshot._model.python.tabular import is_tabular
from snapshot._model.types import (
    MAX_DEPTH,
    Field,
    ListOf,
    Node,
    Struct,
    Unknown,
    check_limits,
    too_deep,
    with_nullable,
)
from snapshot._model.types.dtypes import Array
from snapshot._model.types.field_attrs import with_attrs_of
from snapshot._model.types.join import is_within, join, keep_dtype
from snapshot._model.types.mismatch import Key, Mismatch, within

Typed: TypeAlias = tuple[Node, Column]


class Intake:
    """Holds `node`, the type of everything admitted so far, and widens it as far as `bound`.

    Without a bound the type is inferred. With one, values are converted to its dtypes. If it
    `is_new`, no earlier job has fixed the type, so a refusal may advise a schema.
    """

    def __init__(self, node: Node, bound: Node | None, *, is_new: bool = False) -> None:
        self.bound = bound
        self.context = Context(converts=bound is not None)
        self._is_new = is_new
        self._bound_encoder = None if bound is None else encoder_for(bound, Context(True))
        self.adopt(node)

    @property
    def node(self) -> Node:
        return self.encoder.node

    def adopt(self, node: Node) -> None:
        self.encoder: Encoder = encoder_for(node, self.context)

    def widened_for(self, value: Any) -> Encoder:
        """A successor to `encoder` that takes a value which it refused, or a `Mismatch`."""
        if self._bound_encoder is not None:
            self._bound_encoder.encode(value)
        found = self.encoder.type_of(value)
        with self._advising(self.node, found):
            node = join(self.node, found, keep_dtype)
            check_limits(node)
            encoder = self.encoder.widened(node)
            encoder.encode(value)
        return encoder

    def joined(self, node: Node, found: Node) -> Node:
        """`node`, widened for a column of type `found` as far as the bound allows."""
        with self._advising(node, found):
            if self.bound is None:
                joined = join(node, found)
            else:
                joined = with_attrs_of(_loosen_nulls(node, found, self.bound), found)
        if joined is not node:
            check_limits(joined)
        return joined

    def completed(self, found: Node, column: Column) -> Typed:
        """The column, with nulls for the fields that it lacks and that the bound lets be null."""
        return (found, column) if self.bound is None else _add_nulls(found, column, self.bound)

    def read_columns(
        self, columns: Any, read_tabular: Callable[[Any], Typed] | None = None
    ) -> Typed:
        """The type and the column of a batch, given as `take` returns one."""
        reader = _ColumnReader(read_tabular, self._is_new, NodeCount())
        return reader.read(columns, self.node, self.bound, 1)

    @contextmanager
    def _advising(self, node: Node, found: Node) -> Iterator[None]:
        try:
            yield
        except Mismatch as mismatch:
            if self._is_new and self.bound is None and (advice := cure(node, found, mismatch.path)):
                mismatch.reason += f"; {advice}"
            raise


def _add_nulls(found: Node, column: Column, bound: Node) -> Typed:
    if isinstance(found, Field | Unknown):
        return found, column
    if found.nullable:
        lists = lists_of(column)
        node, items = _add_nulls(with_nullable(found, False), lists.items, bound)
        return with_nullable(node, True), Lists(lists.offsets, items)
    if isinstance(found, ListOf) and isinstance(bound, ListOf):
        lists = lists_of(column)
        node, items = _add_nulls(found.item, lists.items, bound.item)
        return replace(found, item=node), Lists(lists.offsets, items)
    if not (isinstance(found, Struct) and isinstance(bound, Struct)) or found.names is None:
        return found, column
    members = {
        name: _add_nulls(child, values, bound.members.get(name, child))
        for name, child, values in zip(
            found.names, found.children, children_of(column), strict=True
        )
    }
    for name in bound.names or ():
        if name not in members and bound.members[name].nullable:
            nulls = with_nulls(np.zeros(len(column), bool), blank(0))
            members[name] = Unknown(nullable=True), nulls
    node = Struct(tuple(members), tuple(child for child, _ in members.values()))
    return node, group([member for _, member in members.values()], len(column))


def _loosen_nulls(node: Node, found: Node, bound: Node) -> Node:
    """`node`, but as the bound has it wherever `found` has nulls that `node` does not admit."""
    if isinstance(node, Struct) and isinstance(found, Struct) and isinstance(bound, Struct):
        children = tuple(
            _loosen_nulls(child, found.members.get(key, child), bound.members[key])
            for key, child in node.members.items()
        )
        nullable = node.nullable or (found.nullable and bound.nullable)
        is_same = nullable == node.nullable and all(map(operator.is_, children, node.children))
        return node if is_same else Struct(node.names, children, nullable)
    try:
        widened = join(node, found, keep_dtype)
        if is_within(widened, bound):
            return widened
    except Mismatch:
        pass  # converting the column will name the record, if its values really do not fit
    return with_nullable(node, node.nullable or (found.nullable and bound.nullable))


@dataclass(frozen=True)
class _ColumnReader:
    read_tabular: Callable[[Any], Typed] | None  # for columns that are Arrow arrays or series
    is_new: bool
    nodes: NodeCount

    def read(self, columns: Any, node: Node, bound: Node | None, depth: int) -> Typed:
        if depth > MAX_DEPTH:
            raise too_deep()
        if isinstance(columns, Mapping | tuple):
            return self._read_struct(columns, node, bound, depth)
        if self.read_tabular is not None and is_tabular(columns):
            return self.read_tabular(columns)
        if is_array_like(columns):
            return _read_array(as_array(columns), node, bound, self.is_new)
        if isinstance(columns, Sequence) and not isinstance(columns, str | bytes | bytearray):
            return _read_values(columns, node, bound, self.is_new)
        raise Mismatch(f"a column is an array or a list, not {type(columns).__name__}")

    def _read_struct(self, columns: Any, node: Node, bound: Node | None, depth: int) -> Typed:
        self.nodes.add(len(columns))
        names = None if isinstance(columns, tuple) else check_names(columns)
        read: dict[Key, Typed] = {}
        for key in range(len(columns)) if names is None else names:
            inner_bound = None if bound is None else _member(bound, key)
            with within(key):
                read[key] = self.read(
                    columns[key], _member(node, key) or Unknown(), inner_bound, depth + 1
                )
        # An empty dict or tuple has no rows to count, so it takes the others' length.
        lengths = {key: len(read[key][1]) for key in read if _counts_rows(columns[key])}
        length = next(iter(lengths.values()), 0)
        for key, found in lengths.items():
            if found != length:
                raise Mismatch(f"it has {found} rows, but the first column has {length}").within(
                    key
                )
        members = [
            column if key in lengths else _repeat_empty(child, length)
            for key, (child, column) in read.items()
        ]
        return Struct(names, tuple(child for child, _ in read.values())), group(members, length)


def _read_array(array: Array, node: Node, bound: Node | None, is_new: bool) -> Typed:
    if not array.ndim:
        raise Mismatch("a column needs one row for each record, but this is a scalar")
    if array.dtype == object or (dtype := array_dtype(array)).is_string:
        return _read_values(list(array), node, bound, is_new)
    if isinstance(node, Field) and not node.item.is_string and node.item.numpy == dtype.numpy:
        dtype = node.item  # numpy has no time zones, nor times of day
    return Field(dtype.name, array.shape[1:]), array


def _member(node: Node, key: Key) -> Node | None:
    return node.members.get(key) if isinstance(node, Struct) else None


def _counts_rows(columns: Any) -> bool:
    if isinstance(columns, Mapping | tuple):
        return any(map(_counts_rows, columns if isinstance(columns, tuple) else columns.values()))
    return True


def _repeat_empty(node: Node, length: int) -> Column:
    assert isinstance(node, Struct)
    return group([_repeat_empty(child, length) for child in node.children], length)


def _read_values(values: Sequence[Any], node: Node, bound: Node | None, is_new: bool) -> Typed:
    if isinstance(node, Unknown) and bound is None and {*map(type, values)} >= {int, float}:
        node = Field("float64", nullable=node.nullable)  # as `[1, 2.5]` is within a record
    intake = Intake(node, bound, is_new=is_new)
    cells: list[Any] = []
    try:
        for value in values:
            try:
                cells.append(intake.encoder.encode(value))
            except Mismatch:
                intake.encoder = intake.widened_for(value)
                cells.append(intake.encoder.encode(value))
    except Mismatch as mismatch:
        mismatch.row = len(cells)
        raise
    return intake.node, intake.encoder.assemble(cells)
