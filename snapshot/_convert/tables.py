"""Arrow data on its way through a conversion."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import pyarrow as pa

from snapshot._arrow.field_metadata import annotated_schema, field_attrs_in
from snapshot._convert.files import BATCH_BYTES, InputFile, first_line
from snapshot._convert.type_tags import warn_of_other_tags
from snapshot._model.types import Node
from snapshot._model.types.attrs import Attrs
from snapshot._model.types.field_attrs import join_field_attrs
from snapshot._model.types.mismatch import Mismatch, Path
from snapshot._text import quote
from snapshot.errors import SchemaError

JOIN_ADVICE = "for nulls where a file lacks a column, pass join_columns=True (--join-columns)"
_MAX_SUGGESTED_NAMES = 10


@dataclass(frozen=True)
class Table:
    """A stream of record batches that all have one schema."""

    schema: Any
    batches: Iterator[Any]
    # The same batches, and the schema as stored, for each file that it is read from.
    parts: Sequence[Iterator[Any]] = ()
    schemas: Sequence[Any] = ()
    # Gives the records the types that the source declares beyond its Arrow schema.
    refine: Callable[[Node], Node] | None = None

    @classmethod
    def of_parts(
        cls, schema: Any, parts: Iterable[Iterator[Any]], schemas: Sequence[Any] = ()
    ) -> "Table":
        parts = list(parts)
        return cls(schema, chain.from_iterable(parts), parts, schemas)

    def with_parts(self, schema: Any, parts: Iterable[Iterator[Any]]) -> "Table":
        return replace(Table.of_parts(schema, parts, self.schemas), refine=self.refine)


def pick_columns(
    found: Sequence[tuple[str, Sequence[str]]], wanted: Sequence[str] | None, *, joins: bool = False
) -> list[str]:
    """The columns to read, given each file's path and column names. `joins` lets files differ."""
    if joins and len(found) > 1:
        found = [(found[0][0], list(dict.fromkeys(name for _, names in found for name in names)))]
    first_path, first_names = found[0]
    for path, names in found:
        known = set(names)
        if wanted is None and (odd := known ^ set(first_names)):
            reason = (
                f"only one of this file and {first_path} has the column {quote(min(odd))}; name "
                f"the columns that all files share with columns= (--columns), or, {JOIN_ADVICE}"
            )
            raise SchemaError(reason, file=path)
        for name in wanted or ():
            if name not in known:
                shown = [*map(quote, names[:_MAX_SUGGESTED_NAMES])]
                shown += ["..."] * (len(names) > _MAX_SUGGESTED_NAMES)
                raise KeyError(f"{path} has no column {quote(name)}; it has {', '.join(shown)}")
    return list(first_names if wanted is None else wanted)


def common_schema(
    found: Sequence[tuple[InputFile, Any]], wanted: Sequence[str] | None, *, joins: bool = False
) -> Any:
    """The schema that holds the wanted columns of every file."""
    names = pick_columns([(file.path, schema.names) for file, schema in found], wanted, joins=joins)
    common = None
    attrs: dict[Path, Attrs] = {}
    for file, schema in found:
        places = {name: schema.get_all_field_indices(name) for name in names}
        if repeated := [name for name in names if len(places[name]) > 1]:
            reason = f"two columns are named {quote(repeated[0])}; pick others with columns="
            raise SchemaError(f"{reason} (--columns)", file=file.path)
        fields = [schema.field(n) if places[n] else pa.field(n, pa.null()) for n in names]
        schema = pa.schema(fields, schema.metadata)
        try:
            if common is not None and not common.equals(schema):
                common = pa.unify_schemas([common, schema], promote_options="permissive")
            attrs = join_field_attrs(attrs, field_attrs_in(schema))
        except Mismatch as mismatch:
            reason = f"it does not fit the files before it: {mismatch.to_error()}"
            raise SchemaError(reason, file=file.path) from None
        except pa.ArrowException as error:
            reason = f"its types do not fit those of the files before it: {first_line(error)}"
            raise SchemaError(reason, file=file.path) from None
        common = schema if common is None else common
    warn_of_other_tags(found, names)
    return annotated_schema(common, attrs)


def fit(batch: Any, schema: Any, file: InputFile) -> Any:
    """One file's batch in the common schema."""
    arrays, names = [], set(batch.schema.names)
    for field in schema:
        array = batch[field.name] if field.name in names else pa.nulls(len(batch), field.type)
        try:
            if _count_decimals(array.type) > _count_decimals(field.type):
                raise pa.ArrowInvalid("floats would round its decimals")  # pyarrow calls that safe
            arrays.append(array if array.type == field.type else array.cast(field.type))
        except pa.ArrowException as error:
            reason = f"column {quote(field.name)} does not fit the type that it has in other files"
            raise SchemaError(f"{reason}: {first_line(error)}", file=file.path) from None
    return pa.record_batch(arrays, schema=schema) if arrays else batch


def _count_decimals(kind: Any) -> int:
    members = (kind.field(position).type for position in range(kind.num_fields))
    return int(pa.types.is_decimal(kind)) + sum(map(_count_decimals, members))


def in_pieces(batch: Any) -> Iterator[Any]:
    """Slices of about `BATCH_BYTES`, since a file may hold all its rows in one batch."""
    rows = max(1, len(batch) * BATCH_BYTES // max(batch.get_total_buffer_size(), 1))
    for start in range(0, len(batch), rows):
        yield batch.slice(start, rows)
