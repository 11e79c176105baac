"""One field's value as what JSON has, for `head --json` and JSON Lines alike."""

import base64
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from snapshot._model.types import Field
from snapshot._model.types.dtypes import Array, DType

_EPOCH = np.datetime64(0, "s")
_SPELLINGS: dict[str, Callable[[Any], str]] = {
    "text": str,
    "bytes": lambda value: base64.b64encode(value).decode(),
    "decimal": "{:f}".format,
}


def field_to_json(node: Field, value: Any) -> Any:
    if node.is_dense:
        return tensor_to_json(value, node.item)
    if node.sparse:
        return {
            "indices": value.indices.tolist(),
            "values": tensor_to_json(value.values, node.item),
            "dense_shape": np.asarray(value.dense_shape).tolist(),
        }
    return _nest(tensor_to_json(value.flat_values, node.item), value.nested_row_splits)


def _nest(items: list[Any], nested_splits: Sequence[Array]) -> list[Any]:
    for splits in reversed(nested_splits):
        items = [items[a:b] for a, b in pairwise(splits.tolist())]
    return items


def tensor_to_json(value: Any, dtype: DType) -> Any:
    """A tensor as nested lists, or a scalar as itself."""
    if dtype.is_string:
        spell = _SPELLINGS[dtype.kind]
        is_tensor = isinstance(value, np.ndarray)
        return np.frompyfunc(spell, 1, 1)(value).tolist() if is_tensor else spell(value)
    array = np.asarray(value)
    if dtype.kind == "complex":
        return np.stack([array.real, array.imag], axis=-1).tolist()
    if dtype.is_number:
        return array.tolist()
    spelled: Any
    if dtype.kind == "datetime":
        spelled = np.datetime_as_string(array, timezone="UTC" if dtype.zone else "naive")
    elif dtype.kind == "time":
        spelled = np.strings.replace(np.datetime_as_string(_EPOCH + array), "1970-01-01T", "")
    else:
        spelled = array.astype(np.int64)
    return np.where(np.isnat(array), np.array(None), np.asarray(spelled).astype(object)).tolist()
