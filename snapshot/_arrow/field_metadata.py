"""Fields' attrs in the metadata of Arrow's columns, where they survive selecting and renaming.

A column holds JSON pairs of a path within it and the attrs there: `[[[], {"names": ["cat"]}]]`.
"""

import json
from contextlib import suppress

import pyarrow as pa

from snapshot._model.types import Node
from snapshot._model.types.attrs import Attrs, as_attrs
from snapshot._model.types.field_attrs import field_attrs
from snapshot._model.types.mismatch import Path
from snapshot.errors import LimitError

_KEY = b"snapshot.attrs"


def annotated(field: pa.Field, node: Node) -> pa.Field:
    """The column, with the attrs of the fields in `node`."""
    if not (attrs := field_attrs(node)):
        return field
    return field.with_metadata((field.metadata or {}) | {_KEY: json.dumps(list(attrs.items()))})


def field_attrs_in(schema: pa.Schema) -> dict[Path, Attrs]:
    """By paths that start with a column's name. Like a tag, what is malformed is passed over."""
    found: dict[Path, Attrs] = {}
    for field in schema:
        with suppress(TypeError, ValueError, RecursionError, LimitError):
            pairs = json.loads((field.metadata or {}).get(_KEY, "[]"))
            found |= {(field.name, *path): as_attrs(attrs) for path, attrs in pairs}
    return found
