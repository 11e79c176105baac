"""A stream as a Parquet file, or as several."""

import base64
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from snapshot._arrow import with_attrs
from snapshot._convert.files import BATCH_BYTES
from snapshot._convert.flows import Flow, as_table
from snapshot._convert.tables import Table
from snapshot._convert.writers.base import FileWriter, Settings, TargetFormat, cut_into_files
from snapshot._convert.writers.categories import CategoryCounter

# A row group waits in memory until it has this much, which the fourth batch reaches.
_ROW_GROUP_BYTES = 7 * BATCH_BYTES // 2
_ROW_GROUP_ROWS = 1 << 20


def _encode(stream: Table | Flow, settings: Settings) -> Iterator[FileWriter]:
    table = as_table(stream)
    schema = with_attrs(table.schema, settings.attrs)
    _check_readable(schema)
    batches: Iterator[Any] = filter(len, table.batches)
    group_bytes = settings.piece_bytes(_ROW_GROUP_BYTES)
    if settings.max_shard_bytes:
        batches = (piece for batch in batches for piece in _halved(batch, group_bytes))
    write = partial(_write, schema, settings.compression)
    return cut_into_files(_row_groups(batches, group_bytes), write, settings.max_shard_bytes)


FORMAT = TargetFormat(
    _encode,
    ("zstd", "snappy", "gzip", "lz4", "brotli", "none"),
    options=("max_shard_bytes",),
    has_attrs=True,
    shard_path="part-{}.parquet",
)


def _halved(batch: Any, max_bytes: int) -> Iterator[Any]:
    """Slices of at most that size, or of one row. Each slice counts its dictionaries in full."""
    if len(batch) < 2 or batch.nbytes - batch[:0].nbytes <= max_bytes:
        yield batch
    else:
        yield from _halved(batch[: len(batch) // 2], max_bytes)
        yield from _halved(batch[len(batch) // 2 :], max_bytes)


def _row_groups(batches: Iterator[Any], min_bytes: int) -> Iterator[Any]:
    size, waiting = 0, []
    for batch in batches:
        if not batch.num_columns:
            raise pa.ArrowNotImplementedError("the records have no fields")
        waiting.append(batch)
        size += batch.nbytes
        if size >= min_bytes:
            yield pa.Table.from_batches(waiting)
            size, waiting = 0, []
    if waiting:
        yield pa.Table.from_batches(waiting)


def _write(schema: Any, compression: str, row_groups: Iterator[Any], sink: Any) -> int:
    count, categories = 0, CategoryCounter(schema)
    with pq.ParquetWriter(
        sink, schema, compression=compression, write_page_checksum=True
    ) as writer:
        for row_group in row_groups:
            categories.add(row_group)
            writer.write_table(row_group, _ROW_GROUP_ROWS)
            count += len(row_group)
            del row_group  # before the next one is gathered
        if (sufficient := categories.sufficient_schema()) != schema:
            # Parquet has no index types. Readers take them from this note, which is written last.
            note = base64.b64encode(sufficient.serialize())
            writer.add_key_value_metadata({"ARROW:schema": note})
    return count


def _check_readable(schema: Any) -> None:
    """pyarrow writes some schemas that it refuses to read, such as very deep ones."""
    trial = pa.BufferOutputStream()
    pq.ParquetWriter(trial, schema).close()
    pq.read_schema(pa.BufferReader(trial.getvalue()))
