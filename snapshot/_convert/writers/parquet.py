"""A stream as a Parquet file."""

from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from snapshot._convert.tables import Table

COMPRESSIONS = ("zstd", "snappy", "gzip", "lz4", "brotli", "none")

# A row group waits in memory until it is whole.
_ROW_GROUP_BYTES = 32 << 20
_ROW_GROUP_ROWS = 1 << 20


def write_parquet(table: Table, sink: Any, compression: str) -> int:
    count, size, waiting = 0, 0, []
    with pq.ParquetWriter(
        sink, table.schema, compression=compression, write_page_checksum=True
    ) as writer:
        for batch in filter(len, table.batches):
            if not batch.num_columns:
                raise pa.ArrowNotImplementedError("the records have no fields")
            waiting.append(batch)
            count, size = count + len(batch), size + batch.nbytes
            if size >= _ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(waiting), _ROW_GROUP_ROWS)
                size, waiting = 0, []
        if waiting:
            writer.write_table(pa.Table.from_batches(waiting), _ROW_GROUP_ROWS)
    return count
