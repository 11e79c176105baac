"""Our types in Arrow's metadata, for the fields that would not come back the same without them.

A column's tag is JSON that follows its type, without names: `{"dict": [...]}`, `{"tuple": [...]}`,
`{"list": ...}` or the arguments of a `Field`, and null wherever Arrow's type says it all. Tables
get edited with their metadata left in place, so a tag is only ever a hint.
"""

import json
from dataclasses import replace
from typing import Any

import pyarrow as pa

from snapshot._arrow.lists import as_lists, row_of
from snapshot._arrow.standins import has_nat, lift, stand_in
from snapshot._model.columns import Column, Group, Lists, array_of, blank, children_of, lists_of
from snapshot._model.types import Field, ListOf, Node, Struct, Unknown, with_nullable
from snapshot._model.types.join import list_of
from snapshot._model.types.mismatch import Mismatch

KEY = b"snapshot"
# What the key holds in a schema's metadata, where the columns are not the members of a dict.
TUPLE_ROOT, VALUE_ROOT, UNKNOWN_ROOT = b"tuple", b"value", b"unknown"
VALUE_COLUMN = "value"
# Stands in for a dict or tuple without members, which Parquet cannot hold.
PRESENCE = Field("bool")

NO_HINT = Unknown()
_FIELD_DEFAULTS = {
    "dtype": None,
    "shape": (),
    "nullable": False,
    "ragged_rank": 0,
    "splits_dtype": "int64",
    "sparse": False,
}


def member_names(struct: Struct) -> tuple[str, ...]:
    return tuple(map(str, struct.members))


def tagged(field: pa.Field, node: Node) -> pa.Field:
    if (tag := _describe(node)) is None:
        return field
    return field.with_metadata({KEY: json.dumps(tag, separators=(",", ":"))})


def _describe(node: Node) -> Any:
    if isinstance(node, Struct):
        members = list(map(_describe, node.children))
        if node.names is None:
            return {"tuple": members}
        return {"dict": members} if any(members) or not members else None
    if isinstance(node, ListOf):
        item = _describe(node.item)
        reads_as_tensor = isinstance(list_of(with_nullable(node.item, False)), Field)
        return {"list": item} if item or reads_as_tensor else None
    if isinstance(node, Field) and (node.item.unit or stand_in(node)):
        return {k: getattr(node, k) for k, v in _FIELD_DEFAULTS.items() if getattr(node, k) != v}
    return None


def hint_of(field: pa.Field) -> Node:
    """The type that a column's tag describes, without names, and `NO_HINT` where it is silent."""
    try:
        return _parse(json.loads((field.metadata or {}).get(KEY, "null")))
    except (TypeError, ValueError, RecursionError):
        return NO_HINT


def _parse(tag: Any) -> Node:
    match tag:
        case {"dict": list(members)}:
            return Struct(("",) * len(members), tuple(map(_parse, members)))
        case {"tuple": list(members)}:
            return Struct(None, tuple(map(_parse, members)))
        case {"list": item}:
            return ListOf(_parse(item))
        case {"dtype": str(), **others} if others.keys() <= _FIELD_DEFAULTS.keys():
            field = Field(**tag)
            return replace(field, nullable=bool(field.nullable), sparse=bool(field.sparse))
    return NO_HINT


def restore(hint: Node, node: Node, column: Column) -> tuple[Node, Column]:
    """A column read from Arrow as the hint describes it, wherever the two agree."""
    if isinstance(hint, Unknown):
        return node, column
    nulls_are_nat = has_nat(hint) and not hint.nullable
    if node.nullable and not nulls_are_nat:
        lists = lists_of(column)
        node, values = restore(hint, with_nullable(node, False), lists.items)
        return with_nullable(node, True), Lists(lists.offsets, values)
    if isinstance(hint, Struct):
        return _restore_struct(hint, node, column)
    if isinstance(hint, ListOf):
        if (row := row_of(node)) is None:
            return node, column
        lists = as_lists(node, column)
        item, items = restore(hint.item, row, lists.items)
        return ListOf(item), Lists(lists.offsets, items)
    field = with_nullable(hint, False)
    try:
        return field, lift(field, node, column)
    except (Mismatch, ValueError, OverflowError):  # the last two for sizes that numpy refuses
        return node, column


def _restore_struct(hint: Struct, node: Node, column: Column) -> tuple[Node, Column]:
    if not hint.children:
        agrees = node == PRESENCE and array_of(column).all()
        return (hint, blank(len(column))) if agrees else (node, column)
    if not isinstance(node, Struct) or len(node.children) != len(hint.children):
        return node, column
    members = map(restore, hint.children, node.children, children_of(column))
    children, columns = zip(*members, strict=True)
    is_tuple = hint.names is None and node.names == member_names(hint)
    return Struct(None if is_tuple else node.names, children), Group(columns)
