"""A snapshot's columns as Arrow record batches."""

from collections.abc import Iterator

import pyarrow as pa

from snapshot._arrow import tags
from snapshot._arrow.builders import Member, build_members
from snapshot._arrow.field_metadata import annotated
from snapshot._model.columns import Column, children_of, rows
from snapshot._model.columns.check import check_column
from snapshot._model.types import Node, Struct, Unknown
from snapshot._model.types.field_attrs import without_attrs
from snapshot._model.types.mismatch import Key, Mismatch, describe_path
from snapshot.errors import CorruptError, LimitError


def top_level(node: Node) -> dict[Key, Node]:
    """A table's columns: the members of a record or, failing that, the whole record as one."""
    if _has_columns(node):
        assert isinstance(node, Struct)
        return node.members
    return {} if node == Unknown() else {tags.VALUE_COLUMN: node}


def top_level_columns(node: Node, column: Column) -> tuple[Column, ...]:
    if _has_columns(node):
        return children_of(column)
    return () if node == Unknown() else (column,)


def _has_columns(node: Node) -> bool:
    return isinstance(node, Struct) and bool(node.children) and not node.nullable


def _root_metadata(node: Node) -> dict[bytes, bytes] | None:
    if not _has_columns(node):
        return {tags.KEY: tags.UNKNOWN_ROOT if node == Unknown() else tags.VALUE_ROOT}
    return {tags.KEY: tags.TUPLE_ROOT} if isinstance(node, Struct) and node.names is None else None


class Exporter:
    """Makes the batches of one stream, in one thread: dictionaries carry over between them."""

    def __init__(self, node: Node) -> None:
        self._node = node
        children = top_level(node)
        self._keys = list(children)
        self._members = [Member(without_attrs(child)) for child in children.values()]
        fields = map(Member.field, self._members, map(str, children))
        tagged = map(tags.tagged, fields, children.values())
        self.schema = pa.schema(map(annotated, tagged, children.values()), _root_metadata(node))

    def batch(self, column: Column) -> pa.RecordBatch:
        try:
            check_column(self._node, column)
        except Mismatch as mismatch:
            raise CorruptError(f"{describe_path(mismatch.path)}: {mismatch.reason}") from None
        try:
            columns = top_level_columns(self._node, column)
            arrays = build_members(self._keys, self._members, columns, None)
        except Mismatch as mismatch:
            raise LimitError(f"{describe_path(mismatch.path)}: {mismatch.reason}") from None
        return pa.RecordBatch.from_arrays(arrays, schema=self.schema)

    def batches(self, column: Column) -> Iterator[pa.RecordBatch]:
        """One batch, or as many as the narrow offsets or indices of an original type need."""
        try:
            batch = self.batch(column)
        except LimitError:
            if len(column) < 2:
                raise
        else:
            yield batch
            return
        middle = len(column) // 2
        yield from self.batches(rows(column, 0, middle))
        yield from self.batches(rows(column, middle, len(column)))
