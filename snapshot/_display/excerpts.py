"""Reading records while leaving their large values on disk.

A large tensor stands in its record as a `FlatTensor`; so does a long string, as its bytes.
"""

import math
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any, TypeGuard

import numpy as np

from snapshot._formats.base import FlatTensor
from snapshot._model.columns import cut
from snapshot._model.columns.numbers import convert
from snapshot._model.columns.selection import Selection, node_at, path_in_source, select
from snapshot._model.types import Field, Node, Struct, leaves
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Mismatch, Path
from snapshot._preview.view import View

_PIECE_BYTES = 1 << 20
_PIECE_RECORDS = 256


def is_tensor(node: Node) -> TypeGuard[Field]:
    """Whether values are dense arrays, or scalars, of numbers or times."""
    return isinstance(node, Field) and node.is_dense and not node.item.is_string


def is_string(node: Node) -> TypeGuard[Field]:
    return isinstance(node, Field) and node.shape == () and node.item.kind in ("text", "bytes")


def as_flat(value: Any) -> FlatTensor:
    if isinstance(value, FlatTensor):
        return value
    items = np.asarray(value).reshape(-1)
    return FlatTensor(np.shape(value), lambda start, stop: items[start:stop])


def num_items(tensor: FlatTensor) -> int:
    return math.prod(tensor.shape)


def first_items(tensor: FlatTensor, count: int) -> Array:
    return tensor.read(0, min(count, num_items(tensor)))


def open_value(view: View, index: int, path: Path) -> FlatTensor | None:
    """A tensor or string of a source that can seek, unread; None for a null."""
    stored = view.source.open_tensor(index, path_in_source(view.selection, path))
    fields = (node_at(node, path) for node in view.nodes)
    dtypes = [field.item for field in fields if is_tensor(field)]
    if stored is None or len(set(dtypes)) < 2:
        return stored

    def read(start: int, stop: int) -> Array:
        items = stored.read(start, stop)
        try:
            for source, target in pairwise(dtypes):
                items = convert(items, source, target, rounding=True)
        except Mismatch as mismatch:
            mismatch.path, mismatch.row = path, 0
            raise mismatch.to_error(index) from None
        return items

    return FlatTensor(stored.shape, read)


def first_records(view: View, count: int, max_items: int) -> Iterator[Any]:
    """Up to `count` records, in which no value of more than `max_items` is read if it need not."""
    if not view.source.can_seek:
        yield from _read_records(view, 0, count)
        return
    suspects = [path for path, node in leaves(view.node) if _may_be_large(node, max_items)]
    count = min(count, len(view.source))
    for start in range(0, count, _PIECE_RECORDS):
        indices = range(start, min(start + _PIECE_RECORDS, count))
        opened = ((index, _open_large(view, index, suspects, max_items)) for index in indices)
        for _, group in groupby(opened, key=lambda pair: list(pair[1])):
            run = dict(group)
            yield from _read_around(view, min(run), list(run.values()))


def field_values(node: Node, record: Any) -> Iterator[Any]:
    """The value of each of `leaves(node)`; None within a null."""
    if not isinstance(node, Struct):
        yield record
        return
    for key, member in node.members.items():
        yield from field_values(member, None if record is None else record[key])


def _may_be_large(node: Node, max_items: int) -> bool:
    if is_tensor(node):
        return node.fixed_shape is None or math.prod(node.fixed_shape) > max_items
    return is_string(node)


def _read_records(view: View, start: int, stop: int) -> Iterator[Any]:
    for piece in view.scan(start, stop):
        for part in cut(piece, _PIECE_BYTES, _PIECE_RECORDS):
            yield from view.to_records(part)


def _open_large(view: View, index: int, paths: list[Path], max_items: int) -> dict[Path, Any]:
    opened = ((path, open_value(view, index, path)) for path in paths)
    return {path: value for path, value in opened if value and num_items(value) > max_items}


def _read_around(view: View, start: int, large: list[dict[Path, Any]]) -> Iterator[Any]:
    """Consecutive records, given each one's large values, which lie at the same paths in all."""
    holders = {path[:depth] for path in large[0] for depth in range(len(path))}

    def small_parts(node: Node, path: Path) -> Iterator[Path]:
        if isinstance(node, Struct) and path in holders:
            for key, member in node.members.items():
                yield from small_parts(member, (*path, key))
        elif path not in large[0]:
            yield path

    parts = list(small_parts(view.node, ()))
    if not parts:
        yield from (_assemble(view.node, (), found) for found in large)
        return
    selection, records = select(parts), _read_records(view.select(parts), start, start + len(large))
    for found, record in zip(large, records, strict=True):
        small = dict(zip(parts, _selected_values(record, selection), strict=True))
        yield _assemble(view.node, (), found | small)


def _selected_values(record: Any, selection: Selection) -> Iterator[Any]:
    """The value at each selected path. Selecting renumbers tuples, so this goes by order."""
    if selection is None:
        yield record
        return
    members = record.values() if isinstance(record, dict) else record
    for member, (_, inner) in zip(members, selection, strict=True):
        yield from _selected_values(member, inner)


def _assemble(node: Node, path: Path, found: dict[Path, Any]) -> Any:
    if path in found or not isinstance(node, Struct):
        return found[path]
    members = {key: _assemble(member, (*path, key), found) for key, member in node.members.items()}
    return tuple(members.values()) if node.names is None else members
