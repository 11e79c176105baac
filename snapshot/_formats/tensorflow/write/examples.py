"""Columns as the records of a TFRecord file, each a `tf.train.Example`.

Every step makes one part of the message for all the records at once, as `Lists` of bytes.
"""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from snapshot._formats.protobuf_wire import MAX_MESSAGE_BYTES, sized_field
from snapshot._formats.tensorflow.spec.checksums import checksum
from snapshot._model.columns import Lists, Runs, even_offsets, from_binary, offsets_of, to_binary
from snapshot._model.columns.layout import unpack_tensors
from snapshot._model.types import Field
from snapshot._model.types.dtypes import Array, as_bytes
from snapshot.errors import LimitError

# The field of a `Feature` that holds each dtype.
_KINDS = {"bytes": 1, "float32": 2, "int64": 3}
_FIRST = 1  # a list's `value`, an entry's `key`, `Features.feature` and `Example.features`
_ENTRY_VALUE = 2


def encode_examples(features: Mapping[str, tuple[Field, Lists]]) -> Runs:
    """Framed records, from nullable columns of bytes, float32 or int64. A null is left out."""
    entries = [_entries(name, field, column) for name, (field, column) in features.items()]
    examples = _sized(_FIRST, _joined(*entries))
    lengths = np.diff(examples.offsets)
    if lengths.max(initial=0) > MAX_MESSAGE_BYTES:
        raise LimitError(f"a record takes {lengths.max()} bytes as an Example; the limit is 2 GiB")
    distinct, places = np.unique(lengths.astype("<u8"), return_inverse=True)
    length_checksums = _checksums(_each_item(distinct))[places]
    return _joined(
        _each_item(lengths.astype("<u8")),
        _each_item(length_checksums),
        examples,
        _each_item(_checksums(examples)),
    )


def _entries(name: str, field: Field, column: Lists) -> Runs:
    tensors = unpack_tensors(field, column.items)
    if isinstance(tensors.items, Lists):
        values = _grouped(_sized(_FIRST, tensors.items), tensors.offsets)
    else:
        numbers = (_varints if field.dtype == "int64" else _each_item)(tensors.items)
        values = _sized(_FIRST, _grouped(numbers, tensors.offsets))
    feature = _sized(_KINDS[field.dtype], values)
    entries = _joined(sized_field(_FIRST, name.encode()), _sized(_ENTRY_VALUE, feature))
    return _grouped(_sized(_FIRST, entries), column.offsets)


def _each_item(numbers: Array) -> Runs:
    return Lists(even_offsets(len(numbers), numbers.itemsize), as_bytes(numbers))


def _grouped(strings: Runs, offsets: Array) -> Runs:
    """Each run of strings as one."""
    return Lists(strings.offsets[offsets], strings.items)


def _varints(numbers: Array) -> Runs:
    """Each number gets as many bytes as the largest needs, and the unused ones are then dropped."""
    largest = int(numbers.view(np.uint64).max(initial=0))
    rest = numbers.astype(np.min_scalar_type(largest))
    width = max(1, -(-largest.bit_length() // 7))
    groups = np.empty((len(rest), width), np.uint8)
    is_used = np.ones((len(rest), width), bool)
    lengths = np.ones(len(rest), np.uint8)
    for place in range(width - 1):
        low, rest = rest.astype(np.uint8), rest >> 7
        is_used[:, place + 1] = goes_on = rest != 0
        groups[:, place] = low | goes_on.view(np.uint8) << 7
        lengths += goes_on
    groups[:, -1] = rest
    return Lists(offsets_of(lengths), groups.reshape(-1).compress(is_used.reshape(-1)))


def _sized(field_number: int, contents: Runs) -> Runs:
    tag = bytes([field_number << 3 | 2])
    return _joined(tag, _varints(np.diff(contents.offsets)), contents)


def _joined(*parts: bytes | Runs) -> Runs:
    """For each row, its strings end to end. Plain bytes are the same in every row."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def to_arrow(part: bytes | Runs) -> Any:
        return pa.scalar(part, pa.large_binary()) if isinstance(part, bytes) else to_binary(part)

    return from_binary(pc.binary_join_element_wise(*map(to_arrow, parts), to_arrow(b"")))


def _checksums(strings: Runs) -> Array:
    data, bounds = strings.items.data, strings.offsets.tolist()
    return np.array([checksum(data[a:b]) for a, b in pairwise(bounds)], "<u4")
