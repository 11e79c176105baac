"""Parquet files as one stream, with the columns that their folders' names stand for."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from snapshot._convert.files import BATCH_BYTES, InputFile
from snapshot._convert.formats.base import Request, TableFormat
from snapshot._convert.formats.int96 import exact_unit, int96_columns
from snapshot._convert.formats.pandas_index import (
    batches_with_index,
    find_indexes,
    schemas_with_indexes,
)
from snapshot._convert.tables import Table, common_schema, fit

_MAX_BATCH_ROWS = 1 << 16
_TRIAL_ROWS = 8
_BUFFER_BYTES = 128 << 10  # for each column
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Parquet(TableFormat):
    name = "parquet"
    title = "Parquet"
    suffixes = r"parquet|parq|pq"
    magic = (b"PAR1\x15", b"PARE")
    rank = 0

    def read_table(self, files: list[InputFile], request: Request) -> Table:
        return _read_parquet(files, request)


@dataclass(frozen=True)
class _Footer:
    file: InputFile
    schema: Any
    num_rows: int
    int96_columns: dict[int, str]


def _read_parquet(files: list[InputFile], request: Request) -> Table:
    columns = request.names
    partitions = _partition_values(files)
    footers = [_read_footer(file, "ns") for file in files]
    unit = exact_unit(_int96_leaves(footers, columns), _open)
    if unit != "ns":
        footers = [_read_footer(file, unit) for file in files]
    found = [
        (footer.file, _with_partitions(footer.schema, values))
        for footer, values in zip(footers, partitions, strict=True)
    ]
    indexes = find_indexes(found, columns, lambda position: footers[position].num_rows)
    joins = request.joins_columns
    schema = common_schema(schemas_with_indexes(found, indexes), columns, joins=joins)
    done, total = 0, sum(footer.num_rows for footer in footers)

    def part(file: InputFile, values: dict[str, Any], index: Any) -> Iterator[Any]:
        nonlocal done
        stored = _read_file(file, schema.names, unit, request.threads)
        for batch in batches_with_index(stored, index):
            for name in values.keys() - batch.schema.names:
                batch = batch.append_column(name, pa.repeat(values[name], len(batch)))
            yield fit(batch, schema, file)
            request.progress(done := done + len(batch), total)

    parts = map(part, files, partitions, indexes)
    return Table.of_parts(schema, parts, [footer.schema for footer in footers])


def _read_footer(file: InputFile, int96_unit: str) -> _Footer:
    with _open(file, int96_unit) as parquet:
        return _Footer(
            file, parquet.schema_arrow, parquet.metadata.num_rows, int96_columns(parquet)
        )


def _int96_leaves(
    footers: list[_Footer], columns: Sequence[str] | None
) -> list[tuple[InputFile, list[int]]]:
    wanted, found = set(columns or ()), []
    for footer in footers:
        if leaves := [
            n for n, name in footer.int96_columns.items() if not wanted or name in wanted
        ]:
            found.append((footer.file, leaves))
    return found


def _with_partitions(schema: Any, values: dict[str, Any]) -> Any:
    for name, value in values.items():
        if name not in schema.names:
            schema = schema.append(pa.field(name, value.type))
    return schema


@contextmanager
def _open(file: InputFile, int96_unit: str) -> Iterator[Any]:
    with file.reading("Parquet"), file.open() as stream:
        # By default pyarrow loads whole row groups, and ignores checksums.
        yield pq.ParquetFile(
            stream,
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=int96_unit,
        )


def _read_file(
    file: InputFile, names: Sequence[str], int96_unit: str, threads: int
) -> Iterator[Any]:
    with _open(file, int96_unit) as parquet:
        # `columns=` would take a dot in a name for a path.
        wanted, paths = set(names), parquet.reader.column_paths
        leaves = [position for position, path in enumerate(paths) if path[0] in wanted]
        for group in range(parquet.num_row_groups):
            metadata = parquet.metadata.row_group(group)
            if not metadata.num_rows:
                continue
            read = partial(
                parquet.reader.iter_batches,
                row_groups=[group],
                column_indices=leaves,
                use_threads=threads > 1,
            )
            chunks = list(map(metadata.column, leaves))
            row_bytes = sum(map(_decoded_bytes, chunks)) / metadata.num_rows
            if any(chunk.physical_type.endswith("BYTE_ARRAY") for chunk in chunks):
                # A long string that repeats is stored once, so only a trial shows its weight.
                trial = next(read(_TRIAL_ROWS))
                row_bytes = max(row_bytes, (trial.nbytes - trial[:0].nbytes) / len(trial))
            count = 0
            for batch in read(min(int(BATCH_BYTES / (row_bytes + 1)) + 1, _MAX_BATCH_ROWS)):
                batch.validate(full=True)
                count += len(batch)
                yield batch
            if count != metadata.num_rows:
                raise ValueError(f"row group {group} has {count} of its {metadata.num_rows} rows")


def _decoded_bytes(chunk: Any) -> int:
    """While being decoded, even a one-byte value takes four and two levels of two."""
    return int(max(chunk.total_uncompressed_size, 8 * chunk.num_values))


def _partition_values(files: list[InputFile]) -> list[dict[str, Any]]:
    """What folders such as `year=2024` say of each file's rows."""
    places = [dict(_key_and_value(name) for name in f.parents if "=" in name) for f in files]
    values: list[dict[str, Any]] = [{} for _ in files]
    for key in dict.fromkeys(key for place in places for key in place):
        array = pa.array([place.get(key) for place in places], pa.string())
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", t) for t in array.drop_null().to_pylist()):
            array = array.cast(pa.int64())
        for found, value in zip(values, array, strict=True):
            found[key] = value
    return values


def _key_and_value(name: str) -> tuple[str, str | None]:
    key, _, value = name.partition("=")
    return unquote(key), None if value == _HIVE_NULL else unquote(value)
