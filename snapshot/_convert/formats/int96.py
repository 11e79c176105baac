"""Choosing the unit for Parquet's INT96 timestamps, which Spark, Hive and Impala write.

They hold nanoseconds over any range of years. In 64 bits, pyarrow lets a distant time wrap around
and drops the digits that a unit has no room for, both in silence.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from snapshot._convert.files import InputFile
from snapshot._model.types.dtypes import Array
from snapshot.errors import LimitError

# Opens a file so that its INT96 values come in a unit.
Opener: TypeAlias = Callable[[InputFile, str], AbstractContextManager[Any]]

_NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6}
_BATCH_ROWS = 1 << 14


def int96_columns(parquet: Any) -> dict[int, str]:
    """The position of each INT96 leaf, and the column that it is in."""
    paths, schema = parquet.reader.column_paths, parquet.schema
    return {
        leaf: path[0]
        for leaf, path in enumerate(paths)
        if schema.column(leaf).physical_type == "INT96"
    }


def exact_unit(leaves: list[tuple[InputFile, list[int]]], open_file: Opener) -> str:
    """The finest unit that holds every value of these files' INT96 leaves."""
    units = list(_NANOSECONDS)
    for file, positions in leaves:
        with open_file(file, "ms") as coarse, open_file(file, "ns") as fine:
            pairs = zip(_times(coarse, positions), _times(fine, positions), strict=True)
            for milliseconds, wrapped in pairs:
                units = [unit for unit in units if _holds(unit, milliseconds, wrapped)]
        if not units:
            reason = (
                "the INT96 timestamps span more years than 64 bits hold at their precision; "
                "leave out the distant or the precise ones with columns= (--columns)"
            )
            raise LimitError(reason, file=file.path)
    return units[0]


def _holds(unit: str, milliseconds: Array, wrapped_nanoseconds: Array) -> bool:
    step = _NANOSECONDS[unit]
    remainders = wrapped_nanoseconds - milliseconds * _NANOSECONDS["ms"]  # both wrap alike
    if (remainders % step).any():
        return False
    if not len(milliseconds):
        return True
    for extreme, pick in (milliseconds.min(), np.min), (milliseconds.max(), np.max):
        time = int(extreme) * _NANOSECONDS["ms"] + int(pick(remainders[milliseconds == extreme]))
        if abs(time // step) > np.iinfo(np.int64).max:
            return False
    return True


def _times(parquet: Any, leaves: list[int]) -> Iterator[Array]:
    for group in range(parquet.num_row_groups):
        for batch in parquet.reader.iter_batches(_BATCH_ROWS, [group], leaves):
            for column in batch.columns:
                yield from _times_in(column)


def _times_in(array: Any) -> Iterator[Array]:
    array = getattr(array, "storage", array).drop_null()
    if pa.types.is_timestamp(array.type):
        yield array.cast(pa.int64()).to_numpy()
    elif pa.types.is_struct(array.type):
        for member in array.flatten():
            yield from _times_in(member)
    else:
        yield from _times_in(array.values)
