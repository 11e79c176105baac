"""Compute expressions: which fields one reads, and its value for each record."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyarrow import acero

from snapshot._text import shorten

# A column's name, and then those of the struct members below it.
Names: TypeAlias = tuple[str, ...]

# How an expression spells what may refer to a field by its position, or to all of a struct.
_BY_POSITION = ("FieldPath(", "struct_field(")
# Each try binds the whole expression, so with more than these, all that it may name are read.
_MAX_TRIED_FIELDS = 32


def result_type(expression: pc.Expression, schema: pa.Schema) -> pa.DataType:
    """Raises if the expression does not suit the schema."""
    scanner = ds.InMemoryDataset([], schema).scanner(columns={"result": expression})
    return scanner.projected_schema.field(0).type


def check_filter(expression: object, schema: pa.Schema) -> None:
    if not isinstance(expression, pc.Expression):
        raise TypeError(
            f"a filter is a pyarrow.compute expression, not {type(expression).__name__}"
        )
    found = checked_type(expression, schema)
    if not (pa.types.is_boolean(found) or pa.types.is_null(found)):
        raise TypeError(f"a filter is true or false, but {_spell(expression)} is {found}")


def checked_type(expression: pc.Expression, schema: pa.Schema) -> pa.DataType:
    """`result_type`, with Python's errors for a caller's mistakes."""
    try:
        return result_type(expression, schema)
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError) as error:
        raise TypeError(f"cannot compute {_spell(expression)}: {error}") from None
    except pa.ArrowInvalid as error:
        if str(error).startswith("No match for"):
            missing = str(error).removeprefix("No match for ").partition(" in ")[0]
            known = shorten(", ".join(map(repr, schema.names)), 200) or "no fields"
            raise KeyError(f"there is no {missing}; the top level has {known}") from None
        raise ValueError(f"cannot compute {_spell(expression)}: {error}") from None


def fields_read(expression: pc.Expression, schema: pa.Schema) -> list[Names]:
    """The fields without which the expression does not bind, since pyarrow does not list them."""
    text = str(expression)
    if any(marker in text for marker in _BY_POSITION):
        return [(name,) for name in schema.names]
    # Only a field whose name is in the text can be among them.
    suspects = [field for field in schema if field.name in text]

    def is_needed(names: Names) -> bool:
        try:
            result_type(expression, pa.schema(_without(suspects, names)))
        except pa.ArrowException:
            return True
        return False

    def needed_among(fields: Sequence[pa.Field], above: Names) -> Iterator[Names]:
        named = [field for field in fields if field.name in text]
        if len(named) > _MAX_TRIED_FIELDS:
            yield from ((*above, field.name) for field in named)
            return
        for field in named:
            if is_needed(names := (*above, field.name)):
                members = list(field.type) if pa.types.is_struct(field.type) else []
                yield from list(needed_among(members, names)) or [names]

    return list(needed_among(suspects, ()))


def evaluate(expressions: Mapping[str, pc.Expression], table: pa.Table) -> pa.Table:
    """A column for each expression, computed on the caller's thread."""
    steps = [
        acero.Declaration("table_source", acero.TableSourceNodeOptions(table)),
        acero.Declaration(
            "project", acero.ProjectNodeOptions(list(expressions.values()), list(expressions))
        ),
    ]
    return acero.Declaration.from_sequence(steps).to_table(use_threads=False)


def _without(fields: Sequence[pa.Field], names: Names) -> list[pa.Field]:
    first, *rest = names
    if not rest:
        return [field for field in fields if field.name != first]
    return [
        field.with_type(pa.struct(_without(list(field.type), tuple(rest))))
        if field.name == first
        else field
        for field in fields
    ]


def _spell(expression: pc.Expression) -> str:
    return shorten(str(expression), 200)
