"""The `schema=` option."""

from typing import Any

from snapshot._model.types import Node, Unknown
from snapshot._model.types.mismatch import schema_errors
from snapshot._model.types.schema import root_of


def schema_bounds(schema: Any) -> tuple[Node, Node] | None:
    """The narrowest and the widest type that a given schema stands for.

    They differ for Arrow's, whose nullable flags allow nulls without promising any.
    """
    if schema is None:
        return None
    if not hasattr(schema, "__arrow_c_schema__"):
        root = root_of(schema)
        return None if root == Unknown() else (root, root)  # as an empty snapshot has
    import pyarrow as pa

    from snapshot import _arrow

    with schema_errors():
        return _arrow.import_schema(pa.schema(schema))
