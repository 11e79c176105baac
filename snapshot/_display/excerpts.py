"""Reading records while leaving their large values on disk.

A large tensor stands in its record as a `FlatTensor`; so does a long string, as its bytes.
"""

import math
from collections.abc import Iterator
from itertools import groupby
from typing import Any, TypeGuard

from snapshot._formats.source import FlatTensor, Source
from snapshot._model.columns import cut
from snapshot._model.columns.selection import Selection, select
from snapshot._model.types import Field, Node, Struct, is_numeric_tensor, leaves
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path
from snapshot._views.select import Selected

_PIECE_BYTES = 1 << 20
_PIECE_RECORDS = 256


def is_string(node: Node) -> TypeGuard[Field]:
    return isinstance(node, Field) and node.shape == () and node.item.kind in ("text", "bytes")


def as_flat(value: Any) -> FlatTensor:
    return value if isinstance(value, FlatTensor) else FlatTensor.of(value)


def first_items(tensor: FlatTensor, count: int) -> Array:
    return tensor.read(0, min(count, tensor.size))


def first_records(source: Source, count: int, max_items: int) -> Iterator[Any]:
    """Up to `count` records, in which no value of more than `max_items` is read if it need not."""
    if source.can_seek:
        count = min(count, len(source))
    if source.is_computed or not source.can_seek:
        yield from _read_records(source, 0, count)
        return
    suspects = [path for path, node in leaves(source.root) if _may_be_large(node, max_items)]
    for start in range(0, count, _PIECE_RECORDS):
        indices = range(start, min(start + _PIECE_RECORDS, count))
        opened = ((index, _open_large(source, index, suspects, max_items)) for index in indices)
        for _, group in groupby(opened, key=lambda pair: list(pair[1])):
            run = dict(group)
            yield from _read_around(source, min(run), list(run.values()))


def field_values(node: Node, record: Any) -> Iterator[Any]:
    """The value of each of `leaves(node)`; None within a null."""
    if not isinstance(node, Struct):
        yield record
        return
    for key, member in node.members.items():
        yield from field_values(member, None if record is None else record[key])


def _may_be_large(node: Node, max_items: int) -> bool:
    if is_numeric_tensor(node):
        return node.fixed_shape is None or math.prod(node.fixed_shape) > max_items
    return is_string(node)


def _read_records(source: Source, start: int, stop: int) -> Iterator[Any]:
    for piece in source.scan(start, stop):
        for part in cut(piece, _PIECE_BYTES, _PIECE_RECORDS):
            yield from source.to_records(part)


def _open_large(source: Source, index: int, paths: list[Path], max_items: int) -> dict[Path, Any]:
    opened = ((path, source.open_tensor(index, path)) for path in paths)
    return {path: value for path, value in opened if value and value.size > max_items}


def _read_around(source: Source, start: int, large: list[dict[Path, Any]]) -> Iterator[Any]:
    """Consecutive records, given each one's large values, which lie at the same paths in all."""
    holders = {path[:depth] for path in large[0] for depth in range(len(path))}

    def small_parts(node: Node, path: Path) -> Iterator[Path]:
        if isinstance(node, Struct) and path in holders:
            for key, member in node.members.items():
                yield from small_parts(member, (*path, key))
        elif path not in large[0]:
            yield path

    parts = list(small_parts(source.root, ()))
    if not parts:
        yield from (_assemble(source.root, (), found) for found in large)
        return
    selection, records = (
        select(parts),
        _read_records(Selected(source, parts), start, start + len(large)),
    )
    for found, record in zip(large, records, strict=True):
        small = dict(zip(parts, _selected_values(record, selection), strict=True))
        yield _assemble(source.root, (), found | small)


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
