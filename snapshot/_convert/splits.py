"""Choosing one split of a source, or marking each record with its own."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from snapshot._convert.discovery import names
from snapshot._convert.files import InputFile, warn
from snapshot._convert.flows import Batch, Flow
from snapshot._convert.tables import Table
from snapshot._model.columns import Group, Lists, even_offsets, layout
from snapshot._model.types import Field, Node, Struct, describe
from snapshot._text import quote, shorten
from snapshot.errors import SchemaError

Splits = dict[str, list[InputFile]]


def chosen_split(splits: Splits, name: str, path: str) -> str:
    """The split of that name or, failing that, the one that has another word for it."""
    if name in splits:
        return name
    alike = [split for split in splits if names.usual_name(split) == names.usual_name(name)]
    if len(alike) == 1:
        return alike[0]
    found = f"its splits are {_listed(splits)}" if splits else "it has no splits"
    raise ValueError(f"{path} has no split {quote(name)}; {found}")


def warn_of_joining(splits: Splits, path: str) -> None:
    example = max(splits, key=lambda split: "train" in split)
    warn(
        path,
        f"joining the splits {_listed(splits)}; to take one, pass split={quote(example)} "
        "(--split), and to mark each record with its own, split_field='split' (--split-field)",
    )


def _listed(splits: Splits) -> str:
    return shorten(", ".join(sorted(splits)), 500)


def marked_table(table: Table, field: str, splits: list[str | None]) -> Table:
    """With a last column that holds the split of each of its parts."""
    if field in table.schema.names:
        raise _taken(field)
    schema = table.schema.append(pa.field(field, pa.string()))

    def marked(part: Iterator[Any], split: str | None) -> Iterator[Any]:
        for batch in part:
            marks = pa.repeat(pa.scalar(split, pa.string()), len(batch))
            yield pa.record_batch([*batch.columns, marks], schema=schema)

    return table.with_parts(schema, list(map(marked, table.parts, splits)))


def marked_flow(flow: Flow, field: str, split: str | None) -> Flow:
    mark = Field("text", nullable=split is None)
    text = np.frombuffer((split or "").encode(), np.uint8)

    def with_mark(node: Node) -> Node:
        if not isinstance(node, Struct) or node.names is None:
            raise SchemaError(f"split_field needs records that are dicts, not {describe(node)}")
        if field in node.names:
            raise _taken(field)
        return replace(node, names=(*node.names, field), children=(*node.children, mark))

    def marked(batch: Batch) -> Batch:
        node, column = batch
        count = len(column)
        if split is None:
            marks = layout.with_nulls(np.zeros(count, bool), layout.empty(Field("text")))
        else:
            marks = Lists(even_offsets(count, len(text)), np.tile(text, count))
        members = column.children if isinstance(column, Group) else ()
        return with_mark(node), Group((*members, marks))

    return Flow(map(marked, flow.batches), with_mark(flow.narrowest), with_mark(flow.widest))


def _taken(field: str) -> SchemaError:
    return SchemaError(f"the records already have a field {quote(field)}; use another split_field")
