"""safetensors files: the length of a JSON header, the header, and then the tensors' bytes.

Its library opens only local files, and has no bfloat16 for numpy, so files are read here.
"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from snapshot._convert.files import InputFile
from snapshot._convert.formats.array_trees import ArrayTreeFormat, LazyArray, Tree
from snapshot._model.python.arrays import to_numpy
from snapshot._model.types.dtypes import NUMBERS, Array
from snapshot._storage import File
from snapshot._text import quote

_LENGTH_BYTES = 8
_MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_DTYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


class Safetensors(ArrayTreeFormat):
    name = "safetensors"
    title = "safetensors"
    suffixes = "safetensors"

    @contextmanager
    def open(self, file: InputFile) -> Iterator[Tree]:
        with file.reading(self.title):
            stored = file.folder.open(file.name, mapped=True)
            header, start = _read_header(stored)
            tree = Tree(file.path, attrs={(): header.pop("__metadata__", None) or {}})
            for name in sorted(header):
                tree.arrays[name,] = _stored_array(stored, start, name, header[name])
            yield tree

    def tree_of(self, data: Any) -> Tree:
        tree = Tree("the safetensors file", attrs={(): data.metadata() or {}})
        for name in sorted(data.keys()):
            tensor = data.get_slice(name)
            read = partial(_read_slice, tensor)
            tree.arrays[name,] = _array(tensor.get_dtype(), tuple(tensor.get_shape()), read)
        return tree


def _read_header(file: File) -> tuple[dict[str, Any], int]:
    """The header, and where the data starts."""
    size = int.from_bytes(file.read(0, _LENGTH_BYTES), "little")
    if size > _MAX_HEADER_BYTES:
        raise ValueError(f"its header claims {size} bytes")
    try:
        header = json.loads(bytes(file.read(_LENGTH_BYTES, size)))
    except RecursionError:
        header = None
    if not (isinstance(header, dict) and isinstance(header.get("__metadata__") or {}, dict)):
        raise ValueError("its header is damaged")
    return header, _LENGTH_BYTES + size


def _array(code: str, shape: tuple[int, ...], read: Any) -> LazyArray:
    if code not in _DTYPES:
        return LazyArray.unreadable(f"dtype {quote(code)} is not supported")
    return LazyArray(shape, NUMBERS[_DTYPES[code]].numpy, read)


def _stored_array(file: File, data_start: int, name: str, entry: Any) -> LazyArray:
    try:
        code, shape, (start, stop) = entry["dtype"], tuple(entry["shape"]), entry["data_offsets"]
        is_intact = all(type(number) is int and number >= 0 for number in (*shape, start, stop))
    except (TypeError, KeyError):
        is_intact = False
    if not is_intact:
        raise ValueError(f"its header is damaged at {quote(name)}")
    file.check_range(data_start + start, stop - start)

    def read(rows: Any) -> Array:
        first, count = (rows.start, rows.stop - rows.start) if shape else (0, 1)
        data = file.read(data_start + start + first * array.row_bytes, count * array.row_bytes)
        return np.frombuffer(data, array.dtype).reshape((count, *shape[1:]) if shape else ())

    array = _array(str(code), shape, read)
    if not array.obstacle and stop - start != math.prod(shape) * array.dtype.itemsize:
        raise ValueError(f"{quote(name)} has {stop - start} bytes, which do not make shape {shape}")
    return array


def _read_slice(tensor: Any, rows: Any) -> Array:
    return to_numpy(tensor[rows])
