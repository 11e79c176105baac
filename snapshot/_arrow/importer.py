"""Arrow schemas and record batches as our types and columns."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import cast

import pyarrow as pa

from snapshot._arrow import buffers, origins, tags
from snapshot._arrow.builders import Member
from snapshot._arrow.field_metadata import field_attrs_in
from snapshot._arrow.lists import row_of
from snapshot._arrow.reading import LIST_TYPES, check_fields, decoded_type, read_members
from snapshot._model.columns import Column, children_of
from snapshot._model.types import Field, ListOf, Node, Struct, Unknown, with_nullable
from snapshot._model.types.field_attrs import with_field_attrs
from snapshot._model.types.join import list_of
from snapshot._model.types.mismatch import Mismatch


def import_schema(schema: pa.Schema) -> tuple[Node, Node]:
    """The type with no nulls seen, and the widest one that the nullable flags allow."""
    importer = _importer_for(schema)
    widest = Struct(importer.table.names, tuple(map(_widest, importer.table.children, schema)))
    return importer.root(importer.table), importer.root(widest)


def import_batch(batch: pa.RecordBatch) -> tuple[Node, Column]:
    """The batch's type and column, which shares its memory where it can, or a `Mismatch`."""
    importer = _importer_for(batch.schema)
    try:
        batch.validate()  # the buffers' sizes; what they hold is checked as it is read
    except (pa.ArrowInvalid, pa.ArrowIndexError) as error:
        raise buffers.invalid(error) from None
    arrays = batch.columns
    try:
        table, column = importer.read(arrays, len(batch))
    except Mismatch:
        raise _first_mismatch(importer, batch) from None
    table = _with_origins(table, importer.table, arrays)
    return importer.root(table), children_of(column)[
        0
    ] if importer.kind == tags.VALUE_ROOT else column


class _Importer:
    """What all the batches of one schema share."""

    def __init__(self, schema: pa.Schema) -> None:
        check_fields(schema)
        self._names = tuple(schema.names)
        self._hint = (
            Struct(self._names, tuple(map(tags.hint_of, schema))) if schema else tags.NO_HINT
        )
        self._attrs = field_attrs_in(schema)
        self.kind = _root_kind(schema)
        table, _ = self.read([pa.nulls(0, arrow_type) for arrow_type in schema.types], 0)
        self.table = Struct(self._names, tuple(map(_remember, table.children, schema)))

    def read(self, arrays: Sequence[pa.Array], count: int) -> tuple[Struct, Column]:
        try:
            table, column = tags.restore(self._hint, *read_members(self._names, arrays, count))
        except (pa.ArrowInvalid, pa.ArrowIndexError) as error:
            raise buffers.invalid(error) from None
        assert isinstance(table, Struct)
        return table, column

    def root(self, table: Struct) -> Node:
        if self._attrs:
            table = cast(Struct, with_field_attrs(table, self._attrs))
        match self.kind:
            case tags.VALUE_ROOT:
                return table.children[0]
            case tags.TUPLE_ROOT:
                return Struct(None, table.children)
            case tags.UNKNOWN_ROOT:
                return Unknown()
        return table


@dataclass(frozen=True)
class _SchemaKey:
    """pyarrow's own hash is slow, and its equality ignores metadata."""

    serialized: bytes
    schema: pa.Schema = field(compare=False)


def _importer_for(schema: pa.Schema) -> _Importer:
    try:
        serialized = schema.serialize().to_pybytes()
    except pa.ArrowException:  # IPC has no form for some types, such as a dictionary of another
        return _Importer(schema)
    return _cached_importer(_SchemaKey(serialized, schema))


@lru_cache(maxsize=2)
def _cached_importer(key: _SchemaKey) -> _Importer:
    return _Importer(key.schema)


def _root_kind(schema: pa.Schema) -> bytes | None:
    """What the metadata says a record is, if the columns still agree."""
    expected_names = {
        tags.VALUE_ROOT: [tags.VALUE_COLUMN],
        tags.TUPLE_ROOT: list(map(str, range(len(schema)))),
        tags.UNKNOWN_ROOT: [],
    }
    kind: bytes = (schema.metadata or {}).get(tags.KEY, b"")
    return kind if schema.names == expected_names.get(kind) else None


def _first_mismatch(importer: _Importer, batch: pa.RecordBatch) -> Mismatch:
    """Whole arrays are checked at once, so the record at fault is found by bisection."""
    found: list[Mismatch] = []

    def fails(count: int) -> bool:
        try:
            importer.read(batch.slice(0, count).columns, count)
        except Mismatch as mismatch:
            found.append(mismatch)
            return True
        return False

    count = bisect_left(range(len(batch) + 1), True, key=fails)
    found[-1].row = max(count - 1, 0)
    return found[-1]


def _remember(node: Node, like: pa.Field) -> Node:
    """The node, with an origin on each field that would otherwise be exported as another type."""
    if isinstance(node, Struct):
        if node.children and pa.types.is_struct(like.type):
            return replace(node, children=tuple(map(_remember, node.children, like.type)))
    elif not isinstance(node, Unknown):
        kept = Member(node, like).field("")
        if kept != Member(node).field(""):
            return replace(node, origin=origins.origin_of(kept))
    return node


def _with_origins(node: Struct, remembered: Struct, arrays: Sequence[pa.Array]) -> Struct:
    children = []
    for child, known, array in zip(node.children, remembered.children, arrays, strict=True):
        if isinstance(child, Struct):
            if isinstance(known, Struct) and known.children and pa.types.is_struct(array.type):
                members = [array.field(n) for n in range(len(known.children))]
                child = _with_origins(child, known, members)
        elif isinstance(child, Field | ListOf) and (origin := getattr(known, "origin", None)):
            child = replace(child, origin=origins.with_dictionaries(origin, array))
        children.append(child)
    return Struct(node.names, tuple(children), node.nullable)


def _widest(node: Node, like: pa.Field) -> Node:
    """A tensor of fixed shape stays one, since lists with room for nulls could be of any length."""
    arrow_type = decoded_type(like.type)
    is_fixed = isinstance(node, Field) and node.fixed_shape is not None
    if isinstance(node, Struct) and node.children:
        members = arrow_type if pa.types.is_struct(arrow_type) else [like] * len(node.children)
        node = replace(node, children=tuple(map(_widest, node.children, members)))
    elif isinstance(arrow_type, LIST_TYPES) and not is_fixed and (row := row_of(node)):
        assert isinstance(node, Field | ListOf)
        item = _widest(row, arrow_type.field(0))
        widened = list_of(item) if isinstance(node, Field) else ListOf(item)
        node = replace(widened, origin=node.origin)
    return with_nullable(node, like.nullable)
