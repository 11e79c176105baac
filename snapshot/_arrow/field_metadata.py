"""Fields' attrs in the metadata of Arrow's columns, where they survive selecting and renaming.

A column holds JSON pairs of a path within it and the attrs there: `[[[], {"names": ["cat"]}]]`.
"""

import json
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa

from snapshot._model.types import Node
from snapshot._model.types.attrs import Attrs, as_attrs
from snapshot._model.types.field_attrs import field_attrs
from snapshot._model.types.mismatch import Key, Path
from snapshot.errors import LimitError

_KEY = b"snapshot.attrs"


def annotated(field: pa.Field, node: Node) -> pa.Field:
    """The column, with the attrs of the fields in `node`."""
    return _with_pairs(field, list(field_attrs(node).items()))


def annotated_schema(schema: pa.Schema, attrs: Mapping[Path, Attrs]) -> pa.Schema:
    """The schema, with attrs by paths that start with a column's name."""
    pairs: dict[Key, list[tuple[Path, Attrs]]] = defaultdict(list)
    for path, own in attrs.items():
        pairs[path[0]].append((path[1:], own))
    return pa.schema([_with_pairs(field, pairs[field.name]) for field in schema], schema.metadata)


def _with_pairs(field: pa.Field, pairs: list[tuple[Path, Attrs]]) -> pa.Field:
    if not pairs:
        return field
    return field.with_metadata((field.metadata or {}) | {_KEY: json.dumps(pairs)})


def field_attrs_in(schema: pa.Schema) -> dict[Path, Attrs]:
    """By paths that start with a column's name. Like a tag, what is malformed is passed over."""
    found: dict[Path, Attrs] = {}
    for field in schema:
        with suppress(TypeError, ValueError, RecursionError, LimitError):
            pairs = json.loads((field.metadata or {}).get(_KEY, "[]"))
            found |= {(field.name, *path): as_attrs(attrs) for path, attrs in pairs}
    return found
