"""`.npy` and `.npz` files as records: one for each position along the first axis."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from snapshot._convert.files import BATCH_BYTES, InputFile, Meter
from snapshot._convert.flows import Batch, Flow
from snapshot._convert.formats.base import Contents, Request, Source, SourceFormat
from snapshot._convert.formats.npy import StoredArray
from snapshot._convert.tables import pick_columns
from snapshot._model.columns import Column, Group, group
from snapshot._model.columns.conform import conform
from snapshot._model.python.intake import Intake
from snapshot._model.types import Field, Node, Struct, Unknown
from snapshot._model.types.dtypes import Array
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Mismatch
from snapshot._progress import Progress
from snapshot._text import quote
from snapshot.errors import SchemaError

_MAX_BATCH_ROWS = 1 << 16


class _NumpyFormat(SourceFormat):
    rank = 0

    def read(self, source: Source, request: Request) -> Contents:
        return Contents(read_arrays(source.files, request.names, request.progress))


class Npy(_NumpyFormat):
    name = "npy"
    title = ".npy"
    suffixes = "npy"
    magic = (b"\x93NUMPY",)


class Npz(_NumpyFormat):
    name = "npz"
    title = ".npz"
    suffixes = "npz"


def read_arrays(files: list[InputFile], columns: Sequence[str] | None, progress: Progress) -> Flow:
    root: Node = Unknown()
    for file in files:
        with _open(file, columns) as arrays:
            node = _record_type(arrays)
        try:
            root = join(root, node)
        except Mismatch as mismatch:
            reason = f"it does not fit the files before it: {mismatch.to_error()}"
            raise SchemaError(reason, file=file.path) from None

    def batches() -> Iterator[Batch]:
        meter = Meter(progress, files)
        for file in files:
            try:
                yield from _read_file(file, columns, meter)
            except Mismatch as mismatch:
                raise SchemaError(mismatch.reason, file=file.path) from None

    return Flow(batches(), root, root)


def _read_file(file: InputFile, columns: Sequence[str] | None, meter: Meter) -> Iterator[Batch]:
    with _open(file, columns) as arrays:
        row_bytes = max(1, sum(array.row_bytes for array in arrays.values()))
        rows = min(max(1, BATCH_BYTES // row_bytes), _MAX_BATCH_ROWS)
        length, done = max(map(len, arrays.values())), 0
        streams = (array.batches(rows, array.row_bytes / row_bytes) for array in arrays.values())
        node = _record_type(arrays)
        for parts in zip(*streams, strict=True):
            if isinstance(node, Struct) and None not in arrays:
                yield node, Group(tuple(map(column_of, node.children, parts)))
            else:
                yield node, column_of(node, parts[0])
            meter.advance(file.size * (done + rows) // length - file.size * done // length)
            done += rows


@contextmanager
def _open(
    file: InputFile, columns: Sequence[str] | None
) -> Iterator[dict[str | None, StoredArray]]:
    """The arrays by name. That of a `.npy` file has none."""
    with file.reading("numpy data"), file.open(mapped=True) as stream, ExitStack() as members:
        if file.head(2) != b"PK":
            yield {None: StoredArray(stream, file.size)}
            return
        archive = members.enter_context(zipfile.ZipFile(stream))
        stored = {
            info.filename.removesuffix(".npy"): info
            for info in archive.infolist()
            if info.filename.endswith(".npy") and not info.filename.startswith("__MACOSX/")
        }
        if not stored:
            raise NotImplementedError("the archive holds no arrays")
        arrays: dict[str | None, StoredArray] = {}
        for name in pick_columns([(file.path, list(stored))], columns):
            try:
                member = members.enter_context(archive.open(stored[name]))
                arrays[name] = StoredArray(member, stored[name].file_size)
            except RuntimeError as error:  # pickled or encrypted
                raise NotImplementedError(f"array {quote(name)}: {error}") from None
        _check_lengths(arrays, file)
        yield arrays


def _check_lengths(arrays: dict[str | None, StoredArray], file: InputFile) -> None:
    (first, length), *others = ((name, len(array)) for name, array in arrays.items())
    for name, other in others:
        if other != length:
            reason = (
                f"array {quote(first)} has {length} rows, but {quote(name)} has {other}; "
                "pick arrays of one length with columns= (--columns)"
            )
            raise SchemaError(reason, file=file.path)


def type_of(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Node:
    if dtype.names is not None:
        children = (type_of(dtype[name].base, shape + dtype[name].shape) for name in dtype.names)
        return Struct(dtype.names, tuple(children))
    try:
        return Field(_native(dtype), shape)
    except TypeError as error:
        raise NotImplementedError(str(error)) from None


def column_of(node: Node, array: Array) -> Column:
    if isinstance(node, Struct):
        return group([column_of(n, array[key]) for key, n in node.members.items()], len(array))
    array = array.astype(_native(array.dtype), order="C", copy=False)
    if isinstance(node, Field) and node.item.is_string:
        stored = node if array.dtype.kind in "UT" else replace(node, dtype="bytes")  # as in HDF5
        column = Intake(stored, stored).read_columns(array.astype(object))[1]
        return conform(column, stored, node)
    return Intake(node, node).read_columns(list(array))[1] if array.dtype.hasobject else array


def _native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def _record_type(arrays: dict[str | None, StoredArray]) -> Node:
    children = tuple(type_of(array.dtype, array.shape[1:]) for array in arrays.values())
    return children[0] if None in arrays else Struct(tuple(map(str, arrays)), children)
