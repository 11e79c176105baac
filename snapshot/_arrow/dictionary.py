"""The dictionary of one exported column. It only grows, so IPC files accept it as deltas."""

import numpy as np
import pyarrow as pa

from snapshot._arrow import buffers
from snapshot._arrow.scalars import has_large_offsets, has_offsets, scalar_buffers, scalar_dtype
from snapshot._model.columns import Items
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Mismatch


class _Growing:
    """An array that is only appended to, so that all its earlier states share its memory."""

    def __init__(self, initial: Array) -> None:
        self.array = self._reserved = initial

    def extend(self, values: Array) -> None:
        start, stop = len(self.array), len(self.array) + len(values)
        if stop > len(self._reserved):
            self._reserved = np.resize(self.array, 2 * stop)
        self._reserved[start:stop] = values
        self.array = self._reserved[:stop]


class Dictionary:
    def __init__(self, arrow_type: pa.DictionaryType) -> None:
        self._value_type = value_type = arrow_type.value_type
        self._index_dtype = scalar_dtype(arrow_type.index_type).numpy
        self._max_entries = int(np.iinfo(self._index_dtype).max) + 1
        self._is_large = has_large_offsets(value_type)
        # Entries are told apart by their bytes, which keeps -0.0 and each NaN as they are.
        if has_offsets(value_type):
            self._key_type = pa.large_binary() if self._is_large else pa.binary()
        else:
            self._key_type = pa.binary(value_type.byte_width)
        self._clear()

    def _clear(self) -> None:
        self._codes: dict[bytes, int] = {}
        self._data = _Growing(np.empty(0, np.uint8))
        self._offsets = _Growing(np.zeros(1, np.int64 if self._is_large else np.int32))
        self._append([])

    def encode(self, values: Items) -> Array:
        """Each value's index in `entries`, which gains those that are new."""
        data = scalar_buffers(values, self._value_type, None)
        encoded = pa.Array.from_buffers(
            self._key_type, len(values), [None, *data]
        ).dictionary_encode()
        keys = encoded.dictionary.to_pylist()
        if len(keys) > self._max_entries:
            raise Mismatch(f"it has more distinct values than {self._index_dtype} can index")
        if new := [key for key in keys if key not in self._codes]:
            if not self._has_room_for(new):
                self._clear()
                new = keys
            self._append(new)
        codes = np.fromiter(map(self._codes.__getitem__, keys), self._index_dtype, len(keys))
        return codes[buffers.view_values(encoded, np.int32)]

    def _has_room_for(self, keys: list[bytes]) -> bool:
        size_bytes = len(self._data.array) + sum(map(len, keys))
        has_indices = len(self._codes) + len(keys) <= self._max_entries
        return has_indices and (self._is_large or size_bytes <= buffers.MAX_INT32)

    def _append(self, keys: list[bytes]) -> None:
        self._codes.update((key, code) for code, key in enumerate(keys, len(self._codes)))
        lengths = np.fromiter(map(len, keys), np.int64, len(keys))
        self._offsets.extend(len(self._data.array) + lengths.cumsum())
        self._data.extend(np.frombuffer(b"".join(keys), np.uint8))
        parts = [self._offsets, self._data] if has_offsets(self._value_type) else [self._data]
        data = [buffers.wrap(part.array) for part in parts]
        self.entries = pa.Array.from_buffers(self._value_type, len(self._codes), [None, *data])
