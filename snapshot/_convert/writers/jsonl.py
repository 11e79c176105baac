"""A stream as JSON Lines: one object for each record, with tensors as nested lists."""

import json
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

from snapshot._arrow.tags import VALUE_COLUMN
from snapshot._convert.flows import Flow, as_flow
from snapshot._convert.tables import Table
from snapshot._convert.writers.base import FileWriter, Settings, TargetFormat
from snapshot._convert.writers.text_files import COMPRESSIONS, SUFFIXES, compressing
from snapshot._display.json_spelling import field_to_json, tensor_to_json
from snapshot._model.columns import Column, array_of, children_of, cut, lists_of
from snapshot._model.python.decode import is_stacked, to_values
from snapshot._model.types import Field, ListOf, Node, Struct, with_nullable

# Python's objects are many times the size of the arrays that they come from.
_PIECE_BYTES = 256 << 10
_PIECE_ROWS = 4096
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def _encode(stream: Table | Flow, settings: Settings) -> Iterator[FileWriter]:
    yield partial(_write, as_flow(stream), settings.compression)


FORMAT = TargetFormat(_encode, COMPRESSIONS, SUFFIXES)


def _write(flow: Flow, compression: str, sink: Any) -> int:
    count = 0
    with compressing(sink, compression) as stream:
        for node, column in flow.batches:
            for piece in cut(column, _PIECE_BYTES, _PIECE_ROWS):
                records = _values(node, piece)
                if not isinstance(node, Struct) or flow.widest.nullable:
                    records = [{VALUE_COLUMN: record} for record in records]
                stream.write("".join([_to_json(record) + "\n" for record in records]).encode())
                count += len(piece)
    return count


def _values(node: Node, column: Column) -> Sequence[Any]:
    """One value for each row, made only of what JSON has."""
    if node.nullable:
        lists = lists_of(column)
        present = _values(with_nullable(node, False), lists.items)
        return [present[a] if b > a else None for a, b in pairwise(lists.offsets.tolist())]
    if isinstance(node, ListOf):
        lists = lists_of(column)
        items = _values(node.item, lists.items)
        return [items[a:b] for a, b in pairwise(lists.offsets.tolist())]
    if isinstance(node, Struct) and node.children:
        rows = zip(*map(_values, node.children, children_of(column)), strict=True)
        # A tuple becomes an object too, since an array of mixed types would not read back.
        return [dict(zip(node.members, row, strict=True)) for row in rows]
    if isinstance(node, Struct):
        return [{}] * len(column)
    if not isinstance(node, Field):
        return to_values(node, column)
    if is_stacked(node):
        return list(tensor_to_json(array_of(column), node.item))
    return [field_to_json(node, value) for value in to_values(node, column)]
