"""A stream as a `.npy` or `.npz` file, which numpy loads without unpickling anything.

An array's header holds its length and the width of its strings. Those are known only at the end,
so the columns wait in a temporary file.
"""

import math
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.lib import format as npy_format

from snapshot._convert.flows import Flow, as_flow
from snapshot._convert.tables import Table
from snapshot._convert.writers.base import FileWriter, Settings, TargetFormat
from snapshot._convert.writers.flat import Flattener, Leaf, refusal
from snapshot._convert.writers.waiting_arrays import Spool, WaitingArray
from snapshot._model.types import Field, describe
from snapshot._model.types.dtypes import as_bytes
from snapshot._model.types.mismatch import Mismatch
from snapshot._storage.staging import scratch_folder
from snapshot.errors import UnsupportedError

_NAME = "a numpy array"
_PIECE_BYTES = 4 << 20
_MAX_HEADER_BYTES = 10_000  # `np.load` refuses more
_HEADER_ALIGNMENT = 64
_ZIP_METHODS = {"none": zipfile.ZIP_STORED, "deflate": zipfile.ZIP_DEFLATED}

_Store = Callable[[Sequence[WaitingArray], Settings, Any], None]


def _encode(store: _Store, stream: Table | Flow, settings: Settings) -> Iterator[FileWriter]:
    flattener = Flattener(as_flow(stream), _NAME, _array_type, has_nulls=False)
    yield partial(_write, flattener, store, settings)


def _array_type(leaf: Leaf) -> Field:
    field, dtype = leaf.field, leaf.field.item
    if field.shape is None:
        raise refusal(leaf.path, _NAME, describe(field), "give it one shape")
    if not dtype.is_builtin:
        raise refusal(leaf.path, _NAME, dtype.name, "cast it to a wider type")
    if dtype.kind in ("decimal", "time"):
        raise refusal(leaf.path, _NAME, dtype.name, "store it as numbers or text")
    if "\0" in leaf.name:
        raise refusal(leaf.path, _NAME, "a name with a NUL in it")
    return field


def _write(flattener: Flattener, store: _Store, settings: Settings, sink: Any) -> int:
    count = 0
    with scratch_folder() as scratch, closing(Spool(scratch)) as spool:
        arrays = [WaitingArray(leaf, spool) for leaf in flattener.leaves]
        for columns in flattener.pieces(_PIECE_BYTES):
            try:
                for array, column in zip(arrays, columns, strict=True):
                    array.add(column)
            except Mismatch as mismatch:
                raise flattener.misfit(mismatch, count) from None
            count += len(columns[0])
        spool.rewind()
        store(arrays, settings, sink)
    return count


def _store_npz(arrays: Sequence[WaitingArray], settings: Settings, sink: Any) -> None:
    with zipfile.ZipFile(sink, "w", _ZIP_METHODS[settings.compression]) as archive:
        for array in arrays:
            with archive.open(f"{array.name}.npy", "w", force_zip64=True) as member:
                _store_npy([array], settings, member)


def _store_npy(arrays: Sequence[WaitingArray], settings: Settings, sink: Any) -> None:
    """One field is a plain array, and several are a structured one."""
    record = np.dtype([(str(n), array.dtype, array.shape) for n, array in enumerate(arrays)])
    sink.write(_header(arrays))
    step = max(1, _PIECE_BYTES // max(record.itemsize, 1))
    for blocks in zip(*(array.blocks(step) for array in arrays), strict=True):
        rows = blocks[0]
        if len(blocks) > 1:
            rows = np.empty(len(rows), record)
            for position, block in enumerate(blocks):
                rows[str(position)] = block
        sink.write(as_bytes(rows).data)


def _header(arrays: Sequence[WaitingArray]) -> bytes:
    """numpy's own function for this takes no name outside Latin-1."""
    first = arrays[0]
    description: Any = first.dtype.str
    shape = (first.count, *first.shape)
    if len(arrays) > 1:
        description, shape = [(a.name, a.dtype.str, a.shape) for a in arrays], (first.count,)
    text = ascii({"descr": description, "fortran_order": False, "shape": shape})
    start = npy_format.magic(1, 0)
    total = math.ceil((len(start) + 2 + len(text) + 1) / _HEADER_ALIGNMENT) * _HEADER_ALIGNMENT
    size = total - len(start) - 2
    if size > _MAX_HEADER_BYTES:
        raise UnsupportedError(f"numpy would not load {len(arrays)} fields in one .npy; use .npz")
    return start + size.to_bytes(2, "little") + f"{text:<{size - 1}}\n".encode()


NPY = TargetFormat(partial(_encode, _store_npy), ("none",))
NPZ = TargetFormat(partial(_encode, _store_npz), tuple(_ZIP_METHODS))
