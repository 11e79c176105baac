"""Dictionary columns that, over all their batches, have more entries than their indices number."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

_WIDE_INDEX = pa.int32()
# Any other values are read back without a dictionary.
_STRINGS = (pa.string(), pa.binary(), pa.large_string(), pa.large_binary())


class CategoryCounter:
    """Each batch may have a dictionary of its own, but Parquet's readers join them."""

    def __init__(self, schema: Any) -> None:
        self._schema = schema
        self._watched = [n for n, kind in enumerate(schema.types) if _widened(kind) != kind]
        # By the column, and the dictionary's position in it.
        self._entries: dict[tuple[int, int], list[Any]] = defaultdict(list)
        self._outgrown: set[int] = set()

    def add(self, table: Any) -> None:
        for batch in table.to_batches():
            self._add(batch)

    def _add(self, batch: Any) -> None:
        for column in set(self._watched) - self._outgrown:
            for position, array in enumerate(_narrow_dictionaries(batch.column(column))):
                known = self._entries[column, position]
                if known and known[0].equals(array.dictionary):
                    continue
                known[:] = [pa.chunked_array([*known, array.dictionary]).unique()]
                if len(known[0]) > np.iinfo(str(array.type.index_type)).max + 1:
                    self._outgrown.add(column)

    def sufficient_schema(self) -> Any:
        """The schema, with wider indices in the columns that need them."""
        fields = [
            _widened_field(field) if column in self._outgrown else field
            for column, field in enumerate(self._schema)
        ]
        return pa.schema(fields, self._schema.metadata)


def _is_narrow(kind: Any) -> bool:
    if not pa.types.is_dictionary(kind) or kind.value_type not in _STRINGS:
        return False
    return bool(kind.index_type.bit_width < _WIDE_INDEX.bit_width)


def _narrow_dictionaries(array: Any) -> Iterator[Any]:
    array = getattr(array, "storage", array)
    if _is_narrow(array.type):
        yield array
    elif pa.types.is_struct(array.type):
        for position in range(array.type.num_fields):
            yield from _narrow_dictionaries(array.field(position))
    elif array.type.num_fields == 1:
        yield from _narrow_dictionaries(array.values)


def _widened_field(field: Any) -> Any:
    return field.with_type(_widened(field.type))


def _widened(kind: Any) -> Any:
    match kind:
        case pa.DictionaryType() if _is_narrow(kind):
            return pa.dictionary(_WIDE_INDEX, kind.value_type, kind.ordered)
        case pa.BaseExtensionType() if (
            storage := _widened(kind.storage_type)
        ) != kind.storage_type:
            return storage
        case pa.StructType():
            return pa.struct(map(_widened_field, kind))
        case pa.MapType():
            key, item = map(_widened_field, (kind.key_field, kind.item_field))
            return pa.map_(key, item, kind.keys_sorted)
        case pa.ListType():
            return pa.list_(_widened_field(kind.value_field))
        case pa.LargeListType():
            return pa.large_list(_widened_field(kind.value_field))
        case pa.FixedSizeListType():
            return pa.list_(_widened_field(kind.value_field), kind.list_size)
    return kind
