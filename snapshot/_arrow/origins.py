"""What an `ArrowOrigin` holds: a field's type and its dictionaries, each as Arrow IPC."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from snapshot._arrow import buffers
from snapshot._arrow.reading import LIST_TYPES, check_fields
from snapshot._model.types import ArrowOrigin
from snapshot._model.types.mismatch import Mismatch

# Dictionaries are stored in the metadata and in each shard's header, so a field's must stay small.
MAX_DICTIONARY_ENTRIES = 1 << 16
MAX_DICTIONARY_BYTES = 1 << 20
_UNREADABLE = (pa.ArrowException, OSError, ValueError, Mismatch)


def origin_of(field: pa.Field) -> ArrowOrigin:
    return ArrowOrigin(pa.schema([field.with_name("")]).serialize().to_pybytes())


def stored_field(origin: ArrowOrigin) -> pa.Field | None:
    try:
        [field] = pa.ipc.read_schema(pa.py_buffer(origin.type))
        check_fields([field])
    except _UNREADABLE:
        return None
    return field


def with_dictionaries(origin: ArrowOrigin, array: pa.Array) -> ArrowOrigin | None:
    """The origin with the array's dictionaries, or None if they are too large to keep."""
    dictionaries = list(_dictionaries_in(array))
    num_entries = sum(map(len, dictionaries))
    if not num_entries:
        return origin
    if num_entries > MAX_DICTIONARY_ENTRIES:
        return None
    row = pa.RecordBatch.from_arrays(
        list(map(_as_one_list, dictionaries)), [""] * len(dictionaries)
    )
    if pa.ipc.get_record_batch_size(row) > MAX_DICTIONARY_BYTES:
        return None
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, row.schema) as stream:
        stream.write_batch(row)
    return ArrowOrigin(origin.type, sink.getvalue().to_pybytes())


def stored_dictionaries(origin: ArrowOrigin) -> list[pa.Array]:
    """The field's dictionaries, depth first."""
    if not origin.dictionaries:
        return []
    try:
        [row] = pa.ipc.open_stream(origin.dictionaries)
        row.validate(full=True)
        return [column.values for column in row.columns if pa.types.is_large_list(column.type)]
    except _UNREADABLE:
        return []


def _dictionaries_in(array: pa.Array) -> Iterator[pa.Array]:
    if isinstance(array.type, pa.DictionaryType):
        if is_kept(array.type):
            yield array.dictionary
    elif isinstance(array.type, pa.BaseExtensionType):
        yield from _dictionaries_in(array.storage)
    elif isinstance(array.type, pa.StructType):
        for position in range(array.type.num_fields):
            yield from _dictionaries_in(array.field(position))
    elif isinstance(array.type, LIST_TYPES):
        yield from _dictionaries_in(array.values)


def is_kept(arrow_type: pa.DictionaryType) -> bool:
    """Whether a dictionary of such values is exported as one again: they must be plain bytes."""
    values = arrow_type.value_type
    is_wrapped = isinstance(values, pa.BaseExtensionType | pa.DictionaryType)
    is_empty = values in (pa.null(), pa.binary(0))
    return not (is_wrapped or is_empty or pa.types.is_nested(values) or values == pa.bool_())


def _as_one_list(array: pa.Array) -> pa.Array:
    offsets = buffers.wrap(np.array([0, len(array)], np.int64))
    return pa.Array.from_buffers(pa.large_list(array.type), 1, [None, offsets], children=[array])
