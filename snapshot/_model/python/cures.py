"""What `schema=` would have to say for a value that an inferred type refused."""

import numpy as np

from snapshot._model.types import Field, ListOf, Node, Struct
from snapshot._model.types.join import item_of
from snapshot._model.types.mismatch import Path

_OPTIONAL = "to let a field be absent, pass schema= in which it is nullable"


def cure(expected: Node, found: Node, path: Path) -> str | None:
    """Advice for the place at which two types conflict; None if no schema would take both."""
    if isinstance(expected, ListOf) or isinstance(found, ListOf):
        left, right = item_of(expected), item_of(found)
        return cure(left, right, path) if left and right else None
    if isinstance(expected, Field) and isinstance(found, Field):
        return _field_cure(expected, found)
    if not (path and isinstance(expected, Struct) and isinstance(found, Struct)):
        return None
    left, right = expected.members.get(path[0]), found.members.get(path[0])
    if left and right:
        return cure(left, right, path[1:])
    return None if expected.names is None else _OPTIONAL


def _field_cure(expected: Field, found: Field) -> str | None:
    if not (expected.is_dense and found.is_dense):
        return None
    needs = []
    if expected.dtype != found.dtype:
        if not all(field.item.is_number and field.item.is_builtin for field in (expected, found)):
            return None
        needs.append(f"the dtype {np.promote_types(expected.item.numpy, found.item.numpy).name!r}")
    if len(expected.shape or ()) != len(found.shape or ()):
        needs.append("shape=None")
    return f"to store both, pass schema= with {' and '.join(needs)} for it" if needs else None
