"""Records as a flat row of named tensors, for the targets that hold no nesting."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from snapshot._arrow.tags import VALUE_COLUMN
from snapshot._convert.flows import Flow
from snapshot._model.columns import Column, Lists, children_of, cut, even_offsets, lists_of
from snapshot._model.columns.conform import conform
from snapshot._model.types import Field, ListOf, Node, Struct, describe, with_nullable
from snapshot._model.types.mismatch import Mismatch, Path, describe_path
from snapshot._text import quote
from snapshot.errors import UnsupportedError

_PIECE_ROWS = 1 << 16
LEAVE_OUT = "leave the field out with columns= (--columns)"


def refusal(path: Path, target: str, what: str, cure: str = "") -> UnsupportedError:
    cures = f"{cure}, or {LEAVE_OUT}" if cure else LEAVE_OUT
    return UnsupportedError(f"{describe_path(path)}: {target} cannot hold {what}; {cures}")


@dataclass(frozen=True)
class Leaf:
    path: Path
    field: Field  # dense, and not nullable

    @property
    def name(self) -> str:
        return "/".join(map(str, self.path)) if self.path else VALUE_COLUMN


class Flattener:
    """Gives each field the type that the target stores it in, and a name such as `image/width`.

    `stored` is given each field as a tensor, and returns that type or raises a `refusal`. A
    source's type may allow nulls or sizes that its records never have, so those are only refused
    where they are met.
    """

    def __init__(
        self, flow: Flow, target: str, stored: Callable[[Leaf], Field], *, has_nulls: bool
    ) -> None:
        self._flow, self._target, self._stored, self._has_nulls = flow, target, stored, has_nulls
        self.leaves: list[Leaf] = []
        self._root = self._plan(flow.widest, ())
        self._check_names()

    def pieces(self, max_bytes: int) -> Iterator[list[Any]]:
        """A column for each leaf. Where the target has nulls, every one of them is nullable."""
        position = 0
        for node, batch in self._flow.batches:
            for piece in cut(batch, max_bytes, _PIECE_ROWS):
                try:
                    column = conform(piece, node, self._root)
                except Mismatch as mismatch:
                    raise self.misfit(mismatch, position) from None
                columns = _leaf_columns(self._root, column)
                yield [c if self._has_nulls else c.items for c in columns]
                position += len(piece)

    def misfit(self, mismatch: Mismatch, first_record: int) -> UnsupportedError:
        reason = mismatch.to_error(first_record).reason
        cure = f"cast or filter the records first, or {LEAVE_OUT}"
        return UnsupportedError(f"{self._target} cannot hold {reason}; {cure}")

    def _plan(self, node: Node, path: Path) -> Node:
        nullable = node.nullable and self._has_nulls
        if isinstance(node, Struct) and node.children:
            children = (self._plan(child, (*path, key)) for key, child in node.members.items())
            return Struct(node.names, tuple(children), nullable)
        tensor = _as_tensor(node)
        if tensor is None:
            what = "an empty dict or tuple" if isinstance(node, Struct) else describe(node)
            raise refusal(path, self._target, what)
        self.leaves.append(Leaf(path, self._stored(Leaf(path, tensor))))
        return replace(self.leaves[-1].field, nullable=nullable)

    def _check_names(self) -> None:
        paths: dict[str, Path] = {}
        for leaf in self.leaves:
            if paths.setdefault(leaf.name, leaf.path) != leaf.path:
                raise refusal(leaf.path, self._target, f"a second field named {quote(leaf.name)}")


def _as_tensor(node: Node) -> Field | None:
    if isinstance(node, Field):
        return Field(node.dtype, node.shape) if node.is_dense else None
    if isinstance(node, ListOf):
        row = _as_tensor(node.item)
        return None if row is None or row.shape is None else Field(row.dtype, (None, *row.shape))
    # Any type will do for a field that has no values.
    return None if isinstance(node, Struct) else Field("int64")


def _leaf_columns(node: Node, column: Column) -> Iterator[Lists]:
    """Each as a nullable column, which is also null wherever a dict above it is."""
    if node.nullable:
        lists = lists_of(column)
        for inner in _leaf_columns(with_nullable(node, False), lists.items):
            yield Lists(inner.offsets[lists.offsets], inner.items)
    elif isinstance(node, Struct):
        for child, member in zip(node.children, children_of(column), strict=True):
            yield from _leaf_columns(child, member)
    else:
        yield _never_null(column)


def _never_null(column: Column) -> Lists:
    return Lists(even_offsets(len(column), 1), column)
