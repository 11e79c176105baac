"""Giving a column to the index that pandas keeps in a file's metadata."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from snapshot._arrow.metadata import PANDAS_KEY, RangeIndex, range_index
from snapshot._convert.files import InputFile, warn
from snapshot._text import quote


def find_indexes(
    found: Sequence[tuple[InputFile, Any]],
    columns: Sequence[str] | None,
    count_rows: Callable[[int], int],
) -> list[RangeIndex | None]:
    """The index of each file, or of none if some file would be left without the column."""
    indexes = [_wanted_index(schema, columns) for _, schema in found]
    for name in dict.fromkeys(index.name for index in indexes if index):
        for position, ((file, schema), index) in enumerate(zip(found, indexes, strict=True)):
            # The metadata stays as it was when a table is cut up, or joined with others.
            has_index = index and index.name == name and index.length == count_rows(position)
            if not has_index and name not in schema.names:
                reason = f"leaving out the pandas index {quote(name)}, which this file has lost"
                warn(file.path, f"{reason}; to keep it, call reset_index() before saving a frame")
                return [None] * len(found)
    return indexes


def _wanted_index(schema: Any, columns: Sequence[str] | None) -> RangeIndex | None:
    index = range_index(schema)
    return index if index and (columns is None or index.name in columns) else None


def schemas_with_indexes(
    found: Sequence[tuple[InputFile, Any]], indexes: Sequence[RangeIndex | None]
) -> list[tuple[InputFile, Any]]:
    return [
        (file, _with_index(schema, index) if index else schema)
        for (file, schema), index in zip(found, indexes, strict=True)
    ]


def _with_index(schema: Any, index: RangeIndex) -> Any:
    """The schema that pandas would have saved, had the values been unevenly spaced."""
    described = json.loads(schema.metadata[PANDAS_KEY])
    column = {"pandas_type": "int64", "numpy_type": "int64", "metadata": None}
    described["columns"].append({"name": index.name, "field_name": index.name, **column})
    described["index_columns"] = [index.name]
    metadata = schema.metadata | {PANDAS_KEY: json.dumps(described)}
    return schema.append(pa.field(index.name, pa.int64())).with_metadata(metadata)


def batches_with_index(batches: Iterable[Any], index: RangeIndex | None) -> Iterator[Any]:
    done = 0
    for batch in batches:
        if index is not None:
            values = index.start + index.step * np.arange(done, done + len(batch), dtype=np.int64)
            batch = batch.append_column(index.name, pa.array(values))
        done += len(batch)
        yield batch
