"""The narrowest type that holds the values of two others.

Sizes loosen to "varies" and nodes to nullable. Rank, structure and dtype never change. Attrs
add up, and must agree where both fields have a key.
"""

import operator
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import TypeAlias

from snapshot._model.types import (
    Field,
    ListOf,
    Node,
    Shape,
    Struct,
    Unknown,
    describe,
    with_nullable,
)
from snapshot._model.types.attrs import join_attrs
from snapshot._model.types.field_attrs import without_attrs
from snapshot._model.types.mismatch import Key, Mismatch

# Picks the dtype where two differ.
DTypeRule: TypeAlias = Callable[[str, str], str]


def refuse_dtype(left: str, right: str) -> str:
    raise Mismatch(f"expected {left}, got {right}")


def keep_dtype(left: str, right: str) -> str:
    """For values that will be converted, and checked, one by one."""
    return left


def join(left: Node, right: Node, dtype_rule: DTypeRule = refuse_dtype) -> Node:
    if left is right:
        return left
    nullable = left.nullable or right.nullable
    if isinstance(right, Unknown):
        return with_nullable(left, nullable)
    if isinstance(left, Unknown):
        return with_nullable(right, nullable)
    if isinstance(left, Struct) or isinstance(right, Struct):
        return with_nullable(_join_structs(left, right, dtype_rule), nullable)
    joined: Field | ListOf
    if isinstance(left, Field) and isinstance(right, Field):
        joined = _join_fields(left, right, dtype_rule)
    else:
        joined = _join_lists(left, right, dtype_rule)
    agree = left.origin == right.origin or (dtype_rule is keep_dtype and right.origin is None)
    origin = left.origin if agree else None
    if origin and right.origin and not origin.dictionaries:
        origin = right.origin
    if joined.nullable == nullable and joined.origin is origin:
        return joined
    return replace(joined, nullable=nullable, origin=origin)


def is_within(node: Node, bound: Node) -> bool:
    """Whether `bound` holds every value of `node`, or a `Mismatch` if the two do not even join."""
    return without_attrs(join(bound, node)) == without_attrs(bound)


def list_of(item: Node, length: int | None = None) -> Field | ListOf:
    """The type of a list: a tensor if it is a rectangular block of numbers."""
    if isinstance(item, Field) and item.item.is_number and not item.nullable:  # noqa: SIM102
        if item.fixed_shape is not None:
            return Field(item.dtype, (length, *item.fixed_shape), attrs=item.attrs)
    return ListOf(item)


def item_of(node: Node) -> Node | None:
    """What a list holds, or a tensor when it is seen as the list of its rows."""
    if isinstance(node, ListOf):
        return node.item
    if isinstance(node, Field) and node.is_dense and node.shape:
        return Field(node.dtype, node.shape[1:], attrs=node.attrs)
    return None


def check_keys(expected: Collection[Key], found: Collection[Key]) -> None:
    for key in expected:
        if key not in found:
            raise Mismatch("it is missing").within(key)
    for key in found:
        if key not in expected:
            raise Mismatch("the schema has no such field").within(key)


def differs(expected: Node, found: Node) -> Mismatch:
    expected, found = with_nullable(expected, False), with_nullable(found, False)
    return Mismatch(f"expected {describe(expected)}, got {describe(found)}")


def _join_structs(left: Node, right: Node, dtype_rule: DTypeRule) -> Struct:
    if not isinstance(left, Struct) or not isinstance(right, Struct):
        raise differs(left, right)
    if (left.names is None) != (right.names is None):
        raise differs(left, right)
    if left.names != right.names or len(left.children) != len(right.children):
        check_keys(left.members, right.members)
    children = []
    for key, child in left.members.items():
        try:
            children.append(join(child, right.members[key], dtype_rule))
        except Mismatch as mismatch:
            mismatch.within(key)
            raise
    # The same object where nothing changed, so that callers can tell without a comparison.
    is_same = all(map(operator.is_, children, left.children))
    return left if is_same else Struct(left.names, tuple(children))


def _join_fields(left: Field, right: Field, dtype_rule: DTypeRule) -> Field:
    if left == right:
        return left
    if (left.ragged_rank, left.sparse) != (right.ragged_rank, right.sparse):
        if left.ragged_rank and right.ragged_rank:
            raise Mismatch(f"expected ragged_rank {left.ragged_rank}, got {right.ragged_rank}")
        raise differs(left, right)
    shape: Shape | None = None
    if left.shape is not None and right.shape is not None:
        if len(left.shape) != len(right.shape):
            raise differs(left, right)
        shape = tuple(a if a == b else None for a, b in zip(left.shape, right.shape, strict=True))
    dtype, splits_dtype = (
        a if a == b else dtype_rule(a, b)
        for a, b in [(left.dtype, right.dtype), (left.splits_dtype, right.splits_dtype)]
    )
    attrs = join_attrs(left.attrs, right.attrs)
    is_same = (dtype, shape, splits_dtype) == (left.dtype, left.shape, left.splits_dtype)
    if is_same and attrs is left.attrs:
        return left
    return replace(left, dtype=dtype, shape=shape, splits_dtype=splits_dtype, attrs=attrs)


def _join_lists(left: Field | ListOf, right: Field | ListOf, rule: DTypeRule) -> Field | ListOf:
    for tensor, other in (left, right), (right, left):
        # `[]` is an empty tensor of any rank.
        if isinstance(tensor, Field) and tensor.is_dense and item_of(other) == Unknown():
            if tensor.shape is None:
                return tensor
            if tensor.shape:
                return replace(tensor, shape=(None, *tensor.shape[1:]))
    left_item, right_item = item_of(left), item_of(right)
    if left_item is None or right_item is None:
        raise differs(left, right)
    item = join(left_item, right_item, rule)
    return left if isinstance(left, ListOf) and item is left.item else ListOf(item)
