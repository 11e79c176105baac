"""Strings that repeat, as codes for their distinct values."""

import numpy as np

from snapshot._formats.native.spec.encodings import MAX_ENCODED_BYTES
from snapshot._model.columns import Lists, Runs, from_binary, runs_of, take, to_binary
from snapshot._model.types.dtypes import Array

_MIN_STRINGS = 4096
_SAMPLE_STRINGS = 2048
_MAX_DISTINCT_SHARE = 0.25


def code_strings(strings: Lists) -> tuple[Array, Runs] | None:
    """An int32 code for each string, and the distinct ones; None if too few repeat."""
    data = strings.items
    if not isinstance(data, np.ndarray) or data.ndim != 1 or data.dtype != np.uint8:
        return None
    if len(strings) < _MIN_STRINGS or not 0 < len(data) <= MAX_ENCODED_BYTES:
        return None
    sample = take(strings, np.arange(0, len(strings), len(strings) // _SAMPLE_STRINGS))
    if len(_distinct(runs_of(sample))[1]) > 0.9 * len(sample):
        return None
    codes, values = _distinct(runs_of(strings))
    return (codes, values) if len(values) <= _MAX_DISTINCT_SHARE * len(strings) else None


def _distinct(strings: Runs) -> tuple[Array, Runs]:
    coded = to_binary(strings).dictionary_encode()  # Arrow has a hash table, which numpy lacks
    codes = np.frombuffer(coded.indices.buffers()[1], np.int32, len(strings))
    return codes, from_binary(coded.dictionary)
