"""Files that were exported from snapshots of different types, which Arrow's types may hide."""

import warnings
from collections.abc import Sequence

import pyarrow as pa

from snapshot._arrow import import_schema, tags
from snapshot._convert.files import InputFile
from snapshot._model.types import Node
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Mismatch
from snapshot._text import quote


def warn_of_other_tags(found: Sequence[tuple[InputFile, pa.Schema]], names: Sequence[str]) -> None:
    """All files are read by the first one's tags. Warn once if another's records would change."""
    (first_file, first), *others = found
    for file, schema in others:
        if changed := _first_change(first, schema, names):
            warnings.warn(
                f"{first_file.path} and {file.path} were exported with different types for "
                f"{changed}, and the first is used; convert them separately to keep both",
                stacklevel=2,
            )
            return


def _first_change(first: pa.Schema, other: pa.Schema, names: Sequence[str]) -> str | None:
    if _tag_of(first) != _tag_of(other) and tags.UNKNOWN_ROOT not in map(_tag_of, (first, other)):
        return "their records"
    shared = set(first.names) & set(other.names)
    for name in filter(shared.__contains__, names):
        left, right = first.field(name), other.field(name)
        if _tag_of(left) != _tag_of(right) and not _have_one_type(left, right):
            return f"the column {quote(name)}"
    return None


def _tag_of(item: pa.Schema | pa.Field) -> bytes | None:
    return (item.metadata or {}).get(tags.KEY)


def _have_one_type(left: pa.Field, right: pa.Field) -> bool:
    """Tags also differ in what an append would loosen, such as nulls and sizes."""
    try:
        join(_narrowest_type(left), _narrowest_type(right))
    except Mismatch:
        return False
    return True


def _narrowest_type(field: pa.Field) -> Node:
    return import_schema(pa.schema([field]))[0]
