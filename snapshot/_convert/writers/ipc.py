"""A stream as an Arrow IPC file or stream."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import pyarrow as pa

from snapshot._arrow import with_attrs
from snapshot._convert.flows import Flow, as_table
from snapshot._convert.tables import Table
from snapshot._convert.writers.base import FileWriter, Settings, TargetFormat

_LOOKAHEAD_BYTES = 32 << 20


def _encode(stream: Table | Flow, settings: Settings) -> Iterator[FileWriter]:
    table = as_table(stream)
    table = Table(with_attrs(table.schema, settings.attrs), table.batches)
    yield partial(_write, table, settings.compression, settings.name.endswith(".arrows"))


# None comes first, and so is the default, because only then can readers map the file.
FORMAT = TargetFormat(_encode, ("none", "zstd", "lz4"), has_attrs=True)


def _write(table: Table, compression: str, as_stream: bool, sink: Any) -> int:
    options = pa.ipc.IpcWriteOptions(
        compression=None if compression == "none" else compression,
        allow_64bit=True,
        emit_dictionary_deltas=True,
    )
    batches: Iterator[Any] = filter(len, table.batches)
    count = 0
    if not as_stream and any(map(_has_dictionary, table.schema.types)):
        batches = _with_growing_dictionaries(batches)
    start = pa.ipc.new_stream if as_stream else pa.ipc.new_file
    with start(sink, table.schema, options=options) as writer:
        for batch in batches:
            writer.write_batch(batch)
            count += len(batch)
    return count


def _has_dictionary(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    members = (kind.field(position).type for position in range(kind.num_fields))
    return pa.types.is_dictionary(kind) or any(map(_has_dictionary, members))


def _with_growing_dictionaries(batches: Iterator[Any]) -> Iterator[Any]:
    """A file's dictionary may gain entries from batch to batch, but never be replaced.

    pyarrow takes even the growth of an empty one for a replacement. So the first batches share
    their dictionaries, and one that is still empty after those gets an entry that no row uses.
    """
    first, size = [], 0
    while size < _LOOKAHEAD_BYTES and (batch := next(batches, None)) is not None:
        first.append(batch)
        size += batch.nbytes
    if not first:
        return
    table = _unified(pa.Table.from_batches(first))
    previous = [column.chunk(0)[:0] for column in table.columns]
    if size >= _LOOKAHEAD_BYTES:
        previous = list(map(_with_some_entry, previous))
    batches = chain(iter(table.to_batches()), batches)
    del first, table
    for batch in batches:
        arrays = list(map(_continue_dictionaries, previous, batch.columns))
        yield pa.record_batch(arrays, schema=batch.schema)
        previous = [array[:0] for array in arrays]


def _with_some_entry(array: Any) -> Any:
    if not pa.types.is_dictionary(array.type) or len(array.dictionary):
        return array
    kind = array.type.value_type
    zeroed = pa.Array.from_buffers(kind, 1, [None, *pa.nulls(1, kind).buffers()[1:]])
    return pa.DictionaryArray.from_arrays(array.indices, zeroed, ordered=array.type.ordered)


def _continue_dictionaries(previous: Any, array: Any) -> Any:
    if not _has_dictionary(array.type):
        return array
    return _unified(pa.chunked_array([previous, array])).chunk(1)


def _unified(chunked: Any) -> Any:
    try:
        return chunked.unify_dictionaries()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        reason = "a file has one dictionary for each column, unlike a stream (.arrows)"
        raise pa.ArrowInvalid(f"{reason}: {error}") from error
