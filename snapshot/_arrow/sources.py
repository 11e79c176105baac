"""Other libraries' tables as one kind of stream."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import pyarrow as pa

from snapshot._arrow import tags
from snapshot._arrow.data_frames import from_pandas
from snapshot._arrow.metadata import range_index
from snapshot._model.python.tabular import is_instance
from snapshot._text import quote

Stream: TypeAlias = tuple[pa.Schema, Iterator[pa.RecordBatch]]

# Nulls, bits and dictionaries are copied as they are read, so a larger batch is read in slices.
_MAX_BATCH_BYTES = 32 << 20
_DATASET_BATCH_ROWS = 1000
_HUGGING_FACE_ARRAY = "datasets.features.features.Array"


def open_stream(data: Any) -> Stream:
    """The schema and the batches of anything that `is_tabular`."""
    schema, batches = _open(data)
    # Unlike a file, a table may have been sorted since, so its rows' labels cannot be known.
    if index := range_index(schema):
        reason = f"leaving out the pandas index {quote(index.name)}, which is not a column"
        warnings.warn(f"{reason}; to keep it, write the table's to_pandas()", stacklevel=2)
    return schema, (piece for batch in batches for piece in _slices(batch))


def _open(data: Any) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    if is_instance(data, "pandas.DataFrame"):
        data = from_pandas(data)
    elif is_instance(data, "pandas.Series"):
        frame = data.reset_index(drop=True).to_frame(tags.VALUE_COLUMN)
        data = from_pandas(frame).replace_schema_metadata({tags.KEY: tags.VALUE_ROOT})
    elif is_instance(data, "polars.LazyFrame"):
        data = data.collect()
    elif is_instance(data, "pyarrow.dataset.Dataset"):
        data = data.scanner(batch_readahead=1, fragment_readahead=1).to_reader()
    elif is_instance(data, "pyarrow.dataset.Scanner"):
        data = data.to_reader()
    elif is_instance(data, "datasets.Dataset"):
        return _open_hugging_face(data)

    if isinstance(data, pa.RecordBatch):
        return data.schema, [data]
    if isinstance(data, pa.Table):
        return data.schema, data.to_batches()
    if isinstance(data, pa.RecordBatchReader):
        return data.schema, data
    if isinstance(data, pa.Array | pa.ChunkedArray):
        return _open_column(data)
    if not hasattr(data, "__arrow_c_stream__"):
        return _open_c_array(data)
    try:
        reader = pa.RecordBatchReader.from_stream(data)
    except pa.ArrowInvalid as error:
        if "non-struct" not in str(error):
            raise
        return _open_column(pa.chunked_array(data))
    return reader.schema, reader


def _open_c_array(data: Any) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    array = pa.array(data)
    if not pa.types.is_struct(array.type) or array.null_count:
        return _open_column(array)
    batch = pa.record_batch(data)  # unlike the array, it keeps the schema's metadata
    return batch.schema, [batch]


def _open_column(column: pa.Array | pa.ChunkedArray) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    """A lone column, each of whose values is a record."""
    schema = pa.schema({tags.VALUE_COLUMN: column.type}, {tags.KEY: tags.VALUE_ROOT})
    return schema, pa.Table.from_arrays([column], schema=schema).to_batches()


def _open_hugging_face(dataset: Any) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    """Its table is not its content: `shuffle`, `select` and `filter` only change an index."""
    stored = dataset.data.schema
    schema = pa.schema(field.with_type(_shaped_type(field.type)) for field in stored)

    def shaped(batch: pa.RecordBatch) -> pa.RecordBatch:
        arrays = [
            array if array.type == target else array.storage.cast(target)
            for array, target in zip(batch.columns, schema.types, strict=True)
        ]
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    tables = dataset.with_format("arrow").iter(_DATASET_BATCH_ROWS)
    return schema, (shaped(b) for table in tables for b in table.combine_chunks().to_batches())


def _shaped_type(arrow_type: pa.DataType) -> pa.DataType:
    """`Array2D` and its like are stored as lists of any length; give them their sizes."""
    if not getattr(arrow_type, "extension_name", "").startswith(_HUGGING_FACE_ARRAY):
        return arrow_type
    shaped = arrow_type.storage_type
    for _ in arrow_type.shape:
        shaped = shaped.value_type
    for size in reversed(arrow_type.shape):
        shaped = pa.large_list(shaped) if size is None else pa.list_(shaped, size)
    return shaped


def _slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    if len(batch) < 2 or batch.get_total_buffer_size() <= _MAX_BATCH_BYTES:
        yield batch
        return
    # A dictionary counts in full towards every slice, however short.
    size_bytes = batch.nbytes - batch.slice(0, 0).nbytes
    step = max(1, len(batch) * _MAX_BATCH_BYTES // max(size_bytes, 1))
    for start in range(0, len(batch), step):
        yield batch.slice(start, step)
