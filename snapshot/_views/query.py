"""A source as an Arrow table, of which a query reads only some columns and some records."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from snapshot._arrow import Exporter, expressions, pruning, with_attrs
from snapshot._arrow.exporter import top_level
from snapshot._arrow.expressions import Names
from snapshot._cached import cached_property
from snapshot._formats.source import Source
from snapshot._model.columns import Column
from snapshot._model.columns.collect import coalesce
from snapshot._model.columns.selection import Selection, node_at, select
from snapshot._model.types import Node, Struct
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path

# Each table costs a fixed time to make and to filter, so small pieces are joined.
_MIN_TABLE_BYTES = 1 << 20


class Table:
    """Its columns are those of `to_arrow`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._columns = top_level(source.root)
        self._is_one_value = self._columns is not getattr(source.root, "members", None)

    @cached_property
    def schema(self) -> pa.Schema:
        return with_attrs(Exporter(self.source.root).schema, self.source.attrs)

    def matches(self, condition: pc.Expression) -> Array:
        """The indices of the records of which the condition is true."""
        fields = expressions.fields_read(condition, self.schema)
        found = [indices for _, _, indices in self._sift(condition, fields)]
        return np.concatenate([np.empty(0, np.int64), *found])

    def count(self, condition: pc.Expression) -> int:
        fields = expressions.fields_read(condition, self.schema)
        return sum(len(indices) for _, _, indices in self._sift(condition, fields))

    def scan(self, names: list[str], condition: pc.Expression | None) -> Iterator[pa.Table]:
        """Tables with at least these columns, of the records of which the condition is true."""
        if condition is not None:
            return self._scan_matches(names, condition)
        reader = _Reader(self, [(name,) for name in names])
        return reader.tables(self.source.scan(0, None, reader.selection))

    def path_of(self, names: Names) -> Path:
        """The field that holds an Arrow column or struct member, which may be part of a tensor."""
        node, path = self.source.root, []
        for name in names[1:] if self._is_one_value else names:
            if not isinstance(node, Struct) or not node.children:
                break
            path.append(key := int(name) if node.names is None else name)
            node = node.members[key]
        return tuple(path)

    def _scan_matches(self, names: list[str], condition: pc.Expression) -> Iterator[pa.Table]:
        """The condition's fields are read first, and the other columns only for the matches."""
        fields = expressions.fields_read(condition, self.schema)
        if self.source.is_computed or not (self.source.can_seek and fields):
            fields += [(name,) for name in names]  # going back for them would cost as much again
        known = set(fields)
        early = [name for name in dict.fromkeys(names) if (name,) in known]
        late = [(name,) for name in names if (name,) not in known]
        reader = _Reader(self, late) if late else None
        for table, rows, indices in self._sift(condition, fields):
            table = table.select(early)
            if early and len(rows) < len(table):
                table = table.take(rows)
            if reader is None:
                yield table
            else:
                yield from _beside(
                    table, reader.tables(self.source.scan_at(indices, reader.selection))
                )

    def _sift(
        self, condition: pc.Expression, fields: list[Names]
    ) -> Iterator[tuple[pa.Table, Array, Array]]:
        """Tables of the fields, each with the rows that match and their indices in the source."""
        if not self._columns:  # a snapshot without a type has no records
            return
        reader = _Reader(self, fields or [(self.schema.names[0],)])
        for start, stop in self._possible_runs(condition, fields, reader.schema):
            for table in reader.tables(self.source.scan(start, stop, reader.selection)):
                (mask,) = expressions.evaluate({"mask": condition}, table).columns
                rows = pc.indices_nonzero(mask.cast(pa.bool_())).to_numpy().view(np.int64)
                if len(rows):
                    yield table, rows, rows + start
                start += len(table)

    def _possible_runs(
        self, condition: pc.Expression, fields: list[Names], schema: pa.Schema
    ) -> list[tuple[int, int | None]]:
        """The bounds of the runs of records that statistics do not rule out."""
        paths = {names: self.path_of(names) for names in fields}
        nodes = {names: node_at(self.source.root, path) for names, path in paths.items()}
        ordered = {names: node for names, node in nodes.items() if pruning.has_order(node)}
        statistics = self.source.statistics([paths[n] for n in ordered]) if ordered else None
        if statistics is None or not statistics.fields:
            return [(0, None)]
        known = {
            names: (node, statistics.fields[paths[names]])
            for names, node in ordered.items()
            if paths[names] in statistics.fields
        }
        possible = pruning.possible_zones(condition, schema, statistics.starts, known)
        edges = statistics.starts[np.flatnonzero(np.diff(possible, prepend=False, append=False))]
        return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


class _Reader:
    """Makes tables of some fields, under the names that they have in the whole table."""

    def __init__(self, table: Table, fields: Iterable[Names]) -> None:
        self._source = table.source
        self.selection = select(map(table.path_of, fields))
        self._exporter = Exporter(_with_old_names(self._source.root, self.selection))
        self.schema = self._exporter.schema

    def tables(self, pieces: Iterable[Column]) -> Iterator[pa.Table]:
        for piece in coalesce(pieces, _MIN_TABLE_BYTES):
            with self._source.decoding():
                batches = list(self._exporter.batches(piece))
            yield pa.Table.from_batches(batches, self.schema)


def _beside(table: pa.Table, parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Each part, with the table's columns for the same rows."""
    done = 0
    for part in parts:
        columns = [*part.columns, *table.slice(done, len(part)).columns]
        yield pa.table(columns, schema=pa.schema([*part.schema, *table.schema]))
        done += len(part)


def _with_old_names(node: Node, selection: Selection) -> Node:
    """`project`, but a tuple becomes a dict, so that its members are not renumbered."""
    if selection is None or not isinstance(node, Struct):
        return node
    names = tuple(str(key) for key, _ in selection)
    children = tuple(_with_old_names(node.members[key], inner) for key, inner in selection)
    return replace(node, names=names, children=children)
