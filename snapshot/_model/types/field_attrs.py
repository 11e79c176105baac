"""The attrs of all the fields in a type, taken out of it and put back.

Paths pass through lists, so attrs keep their place when a tensor is seen as a list of its rows.
"""

import operator
from collections.abc import Mapping
from dataclasses import replace

from snapshot._model.types import Field, ListOf, Node, Struct
from snapshot._model.types.attrs import NO_ATTRS, Attrs, join_attrs
from snapshot._model.types.mismatch import Mismatch, Path


def field_attrs(node: Node, path: Path = ()) -> dict[Path, Attrs]:
    """Those of each field that has any."""
    if isinstance(node, ListOf):
        return field_attrs(node.item, path)
    if isinstance(node, Struct):
        found: dict[Path, Attrs] = {}
        for key, child in node.members.items():
            found |= field_attrs(child, (*path, key))
        return found
    return {path: node.attrs} if isinstance(node, Field) and node.attrs else {}


def with_field_attrs(node: Node, attrs: Mapping[Path, Attrs], path: Path = ()) -> Node:
    """The type with these attrs and no others. It is the same object if it already had them."""
    if isinstance(node, ListOf):
        item = with_field_attrs(node.item, attrs, path)
        return node if item is node.item else replace(node, item=item)
    if isinstance(node, Struct):
        members = node.members.items()
        children = tuple(with_field_attrs(child, attrs, (*path, key)) for key, child in members)
        is_same = all(map(operator.is_, children, node.children))
        return node if is_same else replace(node, children=children)
    if isinstance(node, Field) and node.attrs != (own := attrs.get(path, NO_ATTRS)):
        return replace(node, attrs=own)
    return node


def without_attrs(node: Node) -> Node:
    return with_field_attrs(node, {})


def with_attrs_of(node: Node, other: Node) -> Node:
    """`node`, whose fields also have the attrs of their namesakes in `other`, or a `Mismatch`."""
    if not (added := field_attrs(other)):
        return node
    return with_field_attrs(node, join_field_attrs(field_attrs(node), added))


def join_field_attrs(left: Mapping[Path, Attrs], right: Mapping[Path, Attrs]) -> dict[Path, Attrs]:
    joined = dict(left)
    for path, attrs in right.items():
        try:
            joined[path] = join_attrs(joined.get(path, NO_ATTRS), attrs)
        except Mismatch as mismatch:
            mismatch.path = path
            raise
    return joined
