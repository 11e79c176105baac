"""A stream as a Parquet file."""

import base64
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from snapshot._convert.tables import Table
from snapshot._convert.writers.categories import CategoryCounter

COMPRESSIONS = ("zstd", "snappy", "gzip", "lz4", "brotli", "none")

# A row group waits in memory until it is whole.
_ROW_GROUP_BYTES = 32 << 20
_ROW_GROUP_ROWS = 1 << 20


def write_parquet(table: Table, sink: Any, compression: str) -> int:
    _check_readable(table.schema)
    count, size, waiting = 0, 0, []
    categories = CategoryCounter(table.schema)
    with pq.ParquetWriter(
        sink, table.schema, compression=compression, write_page_checksum=True
    ) as writer:
        for batch in filter(len, table.batches):
            if not batch.num_columns:
                raise pa.ArrowNotImplementedError("the records have no fields")
            categories.add(batch)
            waiting.append(batch)
            count, size = count + len(batch), size + batch.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(waiting), _ROW_GROUP_ROWS)
                size, waiting = 0, []
        if waiting:
            writer.write_table(pa.Table.from_batches(waiting), _ROW_GROUP_ROWS)
        if (schema := categories.sufficient_schema()) != table.schema:
            # Parquet has no index types. Readers take them from this note, which is written last.
            writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(schema.serialize())})
    return count


def _check_readable(schema: Any) -> None:
    """pyarrow writes some schemas that it refuses to read, such as very deep ones."""
    trial = pa.BufferOutputStream()
    pq.ParquetWriter(trial, schema).close()
    pq.read_schema(pa.BufferReader(trial.getvalue()))
