"""What a table keeps beside its columns: a snapshot's attrs, and pandas' attrs and index."""

import json
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from snapshot._model.python.tabular import is_instance
from snapshot._text import quote

PANDAS_KEY = b"pandas"
_ATTRS_KEY = b"snapshot.attrs"
_PANDAS_ATTRS_KEY = b"PANDAS_ATTRS"


def with_attrs(schema: pa.Schema, attrs: Mapping[str, Any]) -> pa.Schema:
    """The schema, such that `attrs_in` finds these attrs and no others."""
    text = json.dumps(attrs)
    if text == json.dumps(attrs_in(schema)):
        return schema
    return schema.with_metadata((schema.metadata or {}) | {_ATTRS_KEY: text})


def attrs_in(schema: pa.Schema) -> dict[str, Any]:
    """The attrs of the snapshot or the pandas frame that a table was made from."""
    for key in _ATTRS_KEY, _PANDAS_ATTRS_KEY:
        if (attrs := _object_at(schema, key)) is not None:
            return attrs
    attrs = (_object_at(schema, PANDAS_KEY) or {}).get("attributes")
    return attrs if isinstance(attrs, dict) else {}


def attrs_of(data: Any, schema: pa.Schema) -> dict[str, Any]:
    """The attrs that come with anything that `is_tabular`, given the schema of its stream."""
    if is_instance(data, "pandas.DataFrame") or is_instance(data, "pandas.Series"):
        return _storable(data.attrs)
    return attrs_in(data.dataset_schema if is_instance(data, "pyarrow.dataset.Scanner") else schema)


def _storable(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    """pandas allows any object in attrs, which is no reason to refuse the frame."""
    kept: dict[str, Any] = {}
    for key, value in attrs.items():
        try:
            kept |= json.loads(json.dumps({key: value}, default=_from_numpy))
        except (TypeError, ValueError, RecursionError):
            reason = f"leaving out {quote(key)} of the frame's attrs, which JSON cannot hold"
            cure = "make it a string to keep it, or pass attrs= to choose what is stored"
            warnings.warn(f"{reason}; {cure}", stacklevel=2)
    return kept


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufU":
        return value.tolist()
    raise TypeError(f"JSON has no {type(value).__name__}")


@dataclass(frozen=True)
class RangeIndex:
    """Evenly spaced integers, which pandas saves as their bounds instead of as a column."""

    name: str
    start: int
    step: int
    length: int


def range_index(schema: pa.Schema) -> RangeIndex | None:
    """The table's index, if it has a name that no column has."""
    match _object_at(schema, PANDAS_KEY):
        case {
            "columns": list(),
            "index_columns": [
                {
                    "name": str() | int() as name,
                    "start": int(start),
                    "stop": int(stop),
                    "step": int(step),
                }
            ],
        } if step and max(abs(start), abs(stop), abs(step)) < 1 << 63:
            if str(name) not in schema.names:
                return RangeIndex(str(name), start, step, max(0, -((start - stop) // step)))
    return None


def _object_at(schema: pa.Schema, key: bytes) -> dict[str, Any] | None:
    try:
        value = json.loads((schema.metadata or {}).get(key, "null"))
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None
