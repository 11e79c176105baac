"""Named arrays in nested groups as records: one for each position along the first axis.

HDF5, Zarr and safetensors each only say what arrays they hold, and how to read some rows of one.
"""

import json
import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from snapshot._cached import cached_property
from snapshot._convert.files import BATCH_BYTES, InputFile, warn
from snapshot._convert.flows import Batch, Flow
from snapshot._convert.formats.base import Contents, Request, Source, SourceFormat, agreed_attrs
from snapshot._convert.formats.numpy_files import column_of, type_of
from snapshot._convert.tables import pick_columns
from snapshot._model.columns import Column, Group
from snapshot._model.types import Field, Node, Struct, Unknown
from snapshot._model.types.attrs import as_attrs
from snapshot._model.types.dtypes import Array
from snapshot._model.types.field_attrs import with_field_attrs
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Mismatch, Path, describe_path
from snapshot._text import quote
from snapshot.errors import SchemaError, UnsupportedError

_MAX_BATCH_ROWS = 1 << 16
# Nothing tells the size of strings and the like before they are read.
_MAX_VARYING_BATCH_ROWS = 256
# Rows that share chunks are read together, up to this size. Past it, a chunk is decoded again.
_MAX_WINDOW_BYTES = 128 << 20


@dataclass(frozen=True)
class LazyArray:
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    # Takes a slice of rows, or `...` for an array without axes.
    read: Callable[[Any], Any]
    chunk_rows: int = 1
    # The type of one item, where the dtype does not tell.
    item: Field | None = None
    # Why it cannot be read, which only matters if it is wanted.
    obstacle: str | None = None

    @classmethod
    def unreadable(cls, obstacle: str) -> "LazyArray":
        return cls((), np.dtype(bool), np.empty, obstacle=obstacle)

    def __len__(self) -> int:
        """An array without axes is one record."""
        return self.shape[0] if self.shape else 1

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize


@dataclass(frozen=True)
class Tree:
    name: str  # for messages
    # Both by path. An array at `()` is the whole record.
    arrays: dict[Path, LazyArray] = field(default_factory=dict)
    attrs: dict[Path, Mapping[str, Any]] = field(default_factory=dict)


class ArrayTreeFormat(SourceFormat):
    @abstractmethod
    def open(self, file: InputFile) -> AbstractContextManager[Tree]:
        """The file's arrays. Errors in reading them become ours as they leave the block."""

    @abstractmethod
    def tree_of(self, data: Any) -> Tree:
        """The arrays of one of the library's open objects."""

    def read(self, source: Source, request: Request) -> Contents:
        survey = _Survey()
        for file in source.files:
            with self.open(file) as tree:
                survey.add(_chosen(tree, request.columns))

        def batches() -> Iterator[Batch]:
            done = 0
            for file, node in zip(source.files, survey.types_of_trees, strict=True):
                with self.open(file) as tree:
                    for column in _columns(_chosen(tree, request.columns), node):
                        yield node, column
                        request.progress(done := done + len(column), survey.count)

        return survey.contents(batches())

    def read_object(self, data: Any) -> Contents:
        survey, tree = _Survey(), self.tree_of(data)
        survey.add(tree)
        (node,) = survey.types_of_trees
        return survey.contents((node, column) for column in _columns(tree, node))


def _chosen(tree: Tree, paths: list[Path] | None) -> Tree:
    """The arrays that `paths` lead to or into."""
    if paths is None or () in tree.arrays:
        return tree
    arrays = tree.arrays
    for path in paths:
        for depth, key in enumerate(path):
            if path[:depth] in arrays:
                break
            names = dict.fromkeys(str(p[depth]) for p in arrays if p[:depth] == path[:depth])
            pick_columns([(tree.name, list(names))], [str(key)])
    wanted = {p for p in arrays for path in paths if p[: len(path)] == path[: len(p)]}
    return Tree(
        tree.name,
        {path: array for path, array in arrays.items() if path in wanted},
        {p: attrs for p, attrs in tree.attrs.items() if p in wanted or p not in arrays},
    )


class _Survey:
    """The type, the attrs and the number of the records in some trees."""

    def __init__(self) -> None:
        self.count = 0
        self._root: Node = Unknown()
        self._types: list[Node] = []
        self._attrs: list[dict[str, Any]] = []
        self._field_attrs: dict[Path, list[dict[str, Any]]] = defaultdict(list)

    def add(self, tree: Tree) -> None:
        types = {path: _type_of(path, array, tree.name) for path, array in tree.arrays.items()}
        self.count += _length(tree)
        self._types.append(_nested(types))
        try:
            self._root = join(self._root, self._types[-1])
        except Mismatch as mismatch:
            reason = f"it does not fit the files before it: {mismatch.to_error()}"
            raise SchemaError(reason, file=tree.name) from None
        others: dict[str, Any] = {}
        for path, stored in tree.attrs.items():
            attrs = _as_json(stored, tree.name)
            if is_field := isinstance(types.get(path), Field):
                self._field_attrs[path].append(attrs)
            if not (is_field and path):
                others |= {"/".join(map(str, (*path, key))): attrs[key] for key in attrs}
        self._attrs.append(others)

    @cached_property
    def types_of_trees(self) -> list[Node]:
        """Each with the attrs that all the trees agree on. Ask once they have all been added."""
        agreed = {path: as_attrs(agreed_attrs(each)) for path, each in self._field_attrs.items()}
        return [with_field_attrs(node, agreed) for node in self._types]

    def contents(self, batches: Iterator[Batch]) -> Contents:
        root = join(self._root, self.types_of_trees[0])
        return Contents(Flow(batches, root, root), agreed_attrs(self._attrs))


def _length(tree: Tree) -> int:
    if not tree.arrays:
        raise UnsupportedError("it holds no arrays", file=tree.name)
    (first, length), *others = ((path, len(array)) for path, array in tree.arrays.items())
    for path, other in others:
        if other != length:
            reason = (
                f"{describe_path(first)} has {length} rows, but {describe_path(path)} has {other}; "
                "pick arrays of one length with convert's columns= (--columns)"
            )
            raise SchemaError(reason, file=tree.name)
    return length


def _type_of(path: Path, array: LazyArray, name: str) -> Node:
    try:
        if array.obstacle:
            raise NotImplementedError(array.obstacle)
        if array.item:
            return replace(array.item, shape=(*array.shape[1:], *(array.item.shape or ())))
        return type_of(array.dtype, array.shape[1:])
    except NotImplementedError as error:
        reason = f"{describe_path(path)}: {error}; pick others with convert's columns= (--columns)"
        raise UnsupportedError(reason, file=name) from None


def _nested(types: dict[Path, Node]) -> Node:
    if () in types:
        return types[()]
    groups: dict[str, dict[Path, Node]] = defaultdict(dict)
    for path, node in types.items():
        groups[str(path[0])][path[1:]] = node
    return Struct(tuple(groups), tuple(map(_nested, groups.values())))


def _as_json(attrs: Mapping[str, Any], name: str) -> dict[str, Any]:
    kept = {}
    for key in attrs:
        try:
            kept[key] = json.loads(json.dumps(attrs[key], default=_plain))
        except (TypeError, ValueError, OSError):
            warn(name, f"leaving out the attribute {quote(key)}, which JSON cannot hold")
    return kept


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufSUO":
        return value.astype(float).tolist() if value.dtype.kind == "f" else value.tolist()
    raise TypeError(f"JSON has no {type(value).__name__}")


def _columns(tree: Tree, root: Node) -> Iterator[Column]:
    arrays = tree.arrays.values()
    row_bytes = max(1, sum(array.row_bytes for array in arrays))
    is_varying = any(array.dtype.hasobject for array in arrays)
    most = _MAX_VARYING_BATCH_ROWS if is_varying else _MAX_BATCH_ROWS
    step = max(1, min(BATCH_BYTES // row_bytes, most))
    limit = max(step, _MAX_WINDOW_BYTES // row_bytes)
    windows = {path: _Window(array, step, limit) for path, array in tree.arrays.items()}
    start, length = 0, _length(tree)
    while start < length:
        stop = min(window.move_to(start) for window in windows.values())
        try:
            yield _column(root, (), {path: w.rows(start, stop) for path, w in windows.items()})
        except Mismatch as mismatch:
            raise SchemaError(mismatch.to_error(start).reason, file=tree.name) from None
        start = stop


def _column(node: Node, path: Path, rows: dict[Path, Array]) -> Column:
    if path not in rows:
        assert isinstance(node, Struct)
        return Group(tuple(_column(n, (*path, key), rows) for key, n in node.members.items()))
    try:
        return column_of(node, rows[path])
    except Mismatch as mismatch:
        mismatch.path = path
        raise


class _Window:
    """The rows of an array that are in memory: whole chunks, so that each is decoded once."""

    def __init__(self, array: LazyArray, step: int, limit: int) -> None:
        self._array = array
        self._size = min(math.ceil(step / array.chunk_rows) * array.chunk_rows, limit)
        self._start = self._stop = 0
        self._rows: Array = np.empty(0)

    def move_to(self, row: int) -> int:
        """Hold that row, and say where the rows that are held end."""
        if row >= self._stop:
            array, self._rows = self._array, np.empty(0)
            self._start, self._stop = row, min(row + self._size, len(array))
            if array.shape:
                self._rows = array.read(slice(row, self._stop))
            else:
                self._rows = np.asarray(array.read(...), array.dtype)[None]
        return self._stop

    def rows(self, start: int, stop: int) -> Array:
        return self._rows[start - self._start : stop - self._start]
