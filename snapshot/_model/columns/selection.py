"""Naming fields, and cutting a type or a column down to some of them."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeAlias

from snapshot._model.columns import Group, Lists
from snapshot._model.types import Node, Struct
from snapshot._model.types.mismatch import Key, Path, describe_path
from snapshot._text import quote

# The members to keep, each with a selection of its own. None keeps everything.
Selection: TypeAlias = "tuple[tuple[Key, Selection], ...] | None"

_MAX_SUGGESTED_KEYS = 10


def as_path(name: Key | Path) -> Path:
    path = name if isinstance(name, tuple) else (name,)
    if not all(isinstance(key, str | int) for key in path):
        raise TypeError(f"a field is named by a key or a tuple of keys, not {quote(name)}")
    return path


def node_at(root: Node, path: Path) -> Node:
    node = root
    for key in path:
        members = node.members if isinstance(node, Struct) else {}
        if key not in members:
            known = [quote(other) for other in list(members)[:_MAX_SUGGESTED_KEYS]]
            known += ["..."] * (len(members) > _MAX_SUGGESTED_KEYS)
            hint = f"; that level has {', '.join(known)}" if known else ""
            raise KeyError(f"there is no {describe_path(path)}{hint}")
        node = members[key]
    return node


def replace_at(root: Node, path: Path, node: Node) -> Node:
    if not path:
        return node
    assert isinstance(root, Struct)
    members = root.members | {path[0]: replace_at(root.members[path[0]], path[1:], node)}
    return replace(root, children=tuple(members.values()))


def select(paths: Iterable[Path]) -> Selection:
    """The selection of these paths: a dict's members in the order given, a tuple's in its own."""
    below: dict[Key, list[Path]] = {}
    for path in paths:
        if not path:
            return None
        below.setdefault(path[0], []).append(path[1:])
    keys = sorted(below) if all(isinstance(key, int) for key in below) else below
    return tuple((key, select(below[key])) for key in keys)


def path_in_source(selection: Selection, path: Path) -> Path:
    """The path before `selection` was applied, which renumbers the members of tuples."""
    if selection is None or not path:
        return path
    key = selection[path[0]][0] if isinstance(path[0], int) else path[0]
    return (key, *path_in_source(dict(selection)[key], path[1:]))


def compose(first: Selection, second: Selection) -> Selection:
    """The one selection that has the effect of both in turn."""
    if first is None or second is None:
        return first or second
    inner_of = dict(first)
    renamed = ((first[key][0] if isinstance(key, int) else key, inner) for key, inner in second)
    return tuple((key, compose(inner_of[key], inner)) for key, inner in renamed)


def project(node: Node, selection: Selection) -> Node:
    if selection is None or not isinstance(node, Struct):
        return node
    names = None if node.names is None else tuple(str(key) for key, _ in selection)
    children = tuple(project(node.members[key], inner) for key, inner in selection)
    return Struct(names, children, node.nullable)


def project_column(node: Node, column: Any, selection: Selection) -> Any:
    """The column of `project(node, selection)`. Its arrays are not touched, so may be lazy."""
    if selection is None or not isinstance(node, Struct):
        return column
    group = column.items if node.nullable else column
    children = dict(zip(node.members, group.children, strict=True))
    kept = Group(tuple(project_column(node.members[k], children[k], s) for k, s in selection))
    return Lists(column.offsets, kept) if node.nullable else kept
