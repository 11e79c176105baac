"""What can be told about a field without reading its values."""

from collections.abc import Iterable, Sequence

import numpy as np

from snapshot._formats.native.read.batch import StoredBatch
from snapshot._formats.native.read.stored_columns import (
    CodedStrings,
    StoredArray,
    StoredColumn,
    StoredLists,
    length_of,
)
from snapshot._formats.native.read.table import TensorTable
from snapshot._formats.native.spec.statistics import is_scalar
from snapshot._formats.statistics import UNKNOWN_COUNT, FieldStatistics, Statistics
from snapshot._model.columns import Column, Group, Lists, blank, offsets_of
from snapshot._model.columns.lengths import lengths_of
from snapshot._model.columns.selection import map_field, node_at, select
from snapshot._model.columns.strings import pack_strings
from snapshot._model.types import Field, Node, Struct, with_nullable
from snapshot._model.types.dtypes import Array, DType
from snapshot._model.types.mismatch import Path
from snapshot._proto import native_pb2 as pb


def read_statistics(
    batches: Iterable[StoredBatch], root: Node, paths: Sequence[Path]
) -> Statistics | None:
    """Each batch is a zone. None if no batch has statistics for these fields."""
    dtypes = {path: node.item for path in paths if is_scalar(node := node_at(root, path))}
    found: dict[Path, list[pb.FieldStatistics | None]] = {path: [] for path in dtypes}
    lengths = []
    for batch in batches:
        lengths.append(len(batch))
        for path, dtype in dtypes.items():
            found[path].append(batch.statistics_of(path, dtype))
    fields = {path: _join(zones, dtypes[path]) for path, zones in found.items() if any(zones)}
    return Statistics(offsets_of(lengths), fields) if fields else None


def _join(zones: list[pb.FieldStatistics | None], dtype: DType) -> FieldStatistics:
    has_bounds = [zone is not None and zone.HasField("minimum") for zone in zones]
    blank_value = bytes(dtype.width if dtype.is_string else dtype.numpy.itemsize)

    def bounds(name: str) -> Column:
        pairs = zip(zones, has_bounds, strict=True)
        values = [getattr(zone, name) if is_known else blank_value for zone, is_known in pairs]
        return (
            pack_strings(values)
            if dtype.is_string
            else np.frombuffer(b"".join(values), dtype.numpy)
        )

    return FieldStatistics(
        bounds("minimum"),
        bounds("maximum"),
        np.array(has_bounds),
        np.array([UNKNOWN_COUNT if zone is None else zone.null_count for zone in zones], np.int64),
        np.array([zone is None or zone.has_nan for zone in zones]),
    )


def read_lengths(batch: StoredBatch, path: Path, table: TensorTable) -> Array:
    """As `Source.lengths` defines them, from the offsets and shapes alone."""
    projection = batch.type.project(select([path]))
    first = batch.add_to(table, projection)
    outline = _outline(projection.column, projection.node, table, first)
    return map_field(lengths_of, projection.node, outline, path)


def _outline(column: StoredColumn, node: Node, table: TensorTable, first: int) -> Column:
    """The column of one field, with nothing in place of the items that its lengths do not need."""
    if isinstance(column, StoredLists):
        inner = column.items
        if not node.nullable:
            return Lists(_offsets(column, table, first), blank(length_of(inner, table, first)))
        values = _outline(inner, with_nullable(node, False), table, first)
        return Lists(_offsets(column, table, first), values)
    length = length_of(column, table, first)
    if isinstance(column, StoredArray):
        return blank(length)
    if isinstance(column, CodedStrings):
        return column.read(table, first, 0, length)
    if isinstance(node, Struct):
        return Group((_outline(column.children[0], node.children[0], table, first),))
    # One part tells the size: a sparse tensor's shape, a ragged one's splits, or the shape.
    assert isinstance(node, Field)
    telling = 2 if node.sparse else 1 if node.ragged_rank else 0
    parts = enumerate(column.children)
    return Group(
        tuple(
            part.read(table, first, 0, length) if n == telling else blank(length)
            for n, part in parts
        )
    )


def _offsets(lists: StoredLists, table: TensorTable, first: int) -> Array:
    offsets = lists.offsets.read(table, first, 0, length_of(lists.offsets, table, first))
    spans_all = offsets[0] == 0 and offsets[-1] == length_of(lists.items, table, first)
    if not spans_all or (offsets[1:] < offsets[:-1]).any():
        raise table.bad_offsets(first + lists.offsets.tensor)
    return offsets
