"""Naming fields, and cutting a type or a column down to some of them."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from snapshot._model.columns import Column, Group, Lists, children_of, lists_of
from snapshot._model.columns.layout import without_nulls
from snapshot._model.types import Node, Struct
from snapshot._model.types.dtypes import Array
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


def replace_nodes(root: Node, nodes: Mapping[Path, Node]) -> Node:
    """`root`, with these nodes at their paths."""
    if () in nodes or not nodes:
        return nodes.get((), root)
    assert isinstance(root, Struct)
    below: dict[Key, dict[Path, Node]] = {key: {} for key in root.members}
    for path, node in nodes.items():
        below[path[0]][path[1:]] = node
    return replace(root, children=tuple(map(replace_nodes, root.children, below.values())))


def select(paths: Iterable[Path]) -> Selection:
    """The selection of these paths: a dict's members in the order given, a tuple's in its own."""
    below: dict[Key, list[Path]] = {}
    for path in paths:
        if not path:
            return None
        below.setdefault(path[0], []).append(path[1:])
    keys = sorted(below) if all(isinstance(key, int) for key in below) else below
    return tuple((key, select(below[key])) for key in keys)


def paths_in_source(selection: Selection) -> Callable[[Path], Path]:
    """A function from a path to what it was before `selection`, which renumbers tuples."""
    if selection is None:
        return lambda path: path
    members = {
        position if isinstance(key, int) else key: (key, paths_in_source(inner))
        for position, (key, inner) in enumerate(selection)
    }

    def translate(path: Path) -> Path:
        if not path:
            return path
        key, translate_rest = members[path[0]]
        return (key, *translate_rest(path[1:]))

    return translate


def complement(node: Node, selection: Selection, path: Path = ()) -> list[Path]:
    """The paths of all that a selection leaves out."""
    if selection is None or not isinstance(node, Struct):
        return []
    selected, paths = dict(selection), []
    for key, member in node.members.items():
        inner = (*path, key)
        paths += complement(member, selected[key], inner) if key in selected else [inner]
    return paths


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


def project_column(node: Node, column: Column, selection: Selection) -> Column:
    """The column of `project(node, selection)`. Its arrays are not touched."""
    if selection is None or not isinstance(node, Struct):
        return column
    children = children_of(without_nulls(node, column))
    chosen = ((node.positions[key], inner) for key, inner in selection)
    kept = Group(tuple(project_column(node.children[n], children[n], s) for n, s in chosen))
    return Lists(lists_of(column).offsets, kept) if node.nullable else kept


def map_field(
    function: Callable[[Node, Column], Array], node: Node, column: Column, path: Path
) -> Array:
    """A number for each row of a column that holds only the field at `path`, and 0 for a null.

    `function` makes them from the field's type and its values, without the nulls.
    """
    values = without_nulls(node, column)
    if path and isinstance(node, Struct):
        numbers = map_field(function, node.children[0], children_of(values)[0], path[1:])
    else:
        numbers = function(node, values)
    if len(numbers) == len(column):
        return numbers
    spread = np.zeros(len(column), numbers.dtype)
    spread[np.diff(lists_of(column).offsets) > 0] = numbers
    return spread
