"""The public face of a record's type."""

from collections.abc import Iterator, Mapping
from typing import Any

from snapshot._model.columns.selection import as_path, node_at
from snapshot._model.types import (
    MAX_DEPTH,
    Field,
    ListOf,
    Node,
    Struct,
    Unknown,
    check_limits,
    leaves,
    too_deep,
    with_nullable,
)
from snapshot._model.types.mismatch import Key, Path
from snapshot._text import quote

_MAX_SHOWN_MEMBERS = 50


class Schema:
    """The type of a snapshot's records, written the way a record is.

    Dicts and tuples are structure, `[item]` is a list, and each leaf is a `Field`, or `None` where
    a record always holds `None`. Nest a `Schema(..., nullable=True)` for a part that may be absent.
    """

    def __init__(self, structure: Any, *, nullable: bool = False) -> None:
        root = _parse(structure, 1)
        self._root = with_nullable(root, True) if nullable else root
        check_limits(root)

    @property
    def fields(self) -> dict[Path, "Field | Schema"]:
        """Every leaf by its path, depth first. A list is one leaf, described by a `Schema`."""
        return {path: _public(node) for path, node in leaves(self._root)}

    @property
    def nullable(self) -> bool:
        return self._root.nullable

    def __getitem__(self, name: Key | Path) -> "Field | Schema":
        return _public(node_at(self._root, as_path(name)))

    def __iter__(self) -> Iterator[Key]:
        """The top level's keys, or positions."""
        return iter(self._root.members if isinstance(self._root, Struct) else ())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and _unordered(self._root) == _unordered(other._root)

    def __hash__(self) -> int:
        return hash(_unordered(self._root))

    def __repr__(self) -> str:
        spelled = _spell(self._root)
        return spelled if spelled.startswith("Schema(") else f"Schema({spelled})"


def root_of(structure: Any) -> Node:
    """The tree behind a `Schema`, or behind anything that `Schema` accepts."""
    return Schema(structure)._root


def _public(node: Node) -> Field | Schema:
    return node if isinstance(node, Field) else Schema(node)


def _parse(structure: Any, depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise too_deep()
    match structure:
        case Field() | Struct() | ListOf() | Unknown():
            return structure
        case Schema():
            return structure._root
        case None:
            return Unknown(nullable=True)
        case Mapping() if all(isinstance(name, str) for name in structure):
            children = tuple(_parse(child, depth + 1) for child in structure.values())
            return Struct(tuple(structure), children)
        case tuple():
            return Struct(None, tuple(_parse(child, depth + 1) for child in structure))
        case list() if len(structure) <= 1:
            return ListOf(_parse(structure[0], depth + 1) if structure else Unknown())
    raise TypeError(
        "a schema is made of Fields, dicts with str keys, tuples and lists of one item, "
        f"not {quote(structure)}"
    )


def _unordered(node: Node) -> object:
    """A form that ignores the order of dict keys, as records do."""
    if isinstance(node, Struct):
        members = frozenset((key, _unordered(child)) for key, child in node.members.items())
        return node.names is None, members, node.nullable
    return (_unordered(node.item), node.nullable) if isinstance(node, ListOf) else node


def _spell(node: Node) -> str:
    match node:
        case Field():
            return repr(node)
        case Unknown():
            return "None"
        case ListOf():
            text = "[]" if node.item == Unknown() else f"[{_spell(node.item)}]"
        case Struct():
            members = [_spell(child) for child in node.children[:_MAX_SHOWN_MEMBERS]]
            if node.names is not None:
                members = [f"{quote(k)}: {v}" for k, v in zip(node.names, members, strict=False)]
            if len(node.children) > _MAX_SHOWN_MEMBERS:
                members.append("...")
            text = ", ".join(members)
            if node.names is not None:
                text = f"{{{text}}}"
            else:
                text = f"({text},)" if len(members) == 1 else f"({text})"
    return f"Schema({text}, nullable=True)" if node.nullable else text
