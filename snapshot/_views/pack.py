"""A view of one field's documents, packed into records of one length."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from snapshot._formats.source import Source
from snapshot._model.columns import Column, Group, Lists, Runs, array_of, children_of, offsets_of
from snapshot._model.columns.collect import collect
from snapshot._model.columns.layout import fixed_bytes, unpack_tensors, without_nulls
from snapshot._model.columns.lengths import lengths_of
from snapshot._model.columns.selection import Selection, map_field, node_at, project, select
from snapshot._model.python.encode import Context, encoder_for
from snapshot._model.types import Field, Node, Struct, describe, dtype_codes, is_numeric_tensor
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Mismatch, Path, describe_path
from snapshot._text import quote
from snapshot._threads import read_ahead
from snapshot._views.base import View
from snapshot._views.pack_plans import CutPlan, Segments, WholePlan

_ADDED_FIELDS = ("segment_ids", "positions")
_MAX_LENGTH = 2**31 - 1
_PIECE_ITEMS = 1 << 18
# Of a document with more items, only the part that is needed is read.
_MAX_WHOLLY_READ_ITEMS = 1 << 16


class Packed(View):
    def __init__(
        self, source: Source, path: Path, length: int, separator: Any, whole: bool
    ) -> None:
        self._path, self._field = path, _field_to_pack(source.root, path)
        if not 1 <= length <= _MAX_LENGTH:
            raise ValueError(f"length must be from 1 to {_MAX_LENGTH}, not {length}")
        self._name = path[-1] if path and isinstance(path[-1], str) else "tokens"
        if self._name in _ADDED_FIELDS:
            raise ValueError(f"cannot pack {describe_path(path)}: pack adds a field of that name")
        self._separator = None if separator is None else _as_item(separator, self._field)
        items = Field(self._field.dtype, (length,), attrs=self._field.attrs)
        counts = Field("int32", (length,))
        super().__init__(source, Struct((self._name, *_ADDED_FIELDS), (items, counts, counts)))
        offsets = offsets_of(source.lengths(path) + (separator is not None))
        self.plan = (WholePlan if whole else CutPlan)(offsets, length)
        self._piece_records = max(_PIECE_ITEMS // length, 1)
        codes = tuple(dtype_codes(self.root))
        self.metadata = replace(source.metadata, graph_hash="", dtype=codes, num_elements=len(self))
        self.is_whole, self.growth = False, 1

    def __len__(self) -> int:
        return len(self.plan)

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        return self._pieces(range(len(self))[start:stop], selection)

    def scan_at(self, indices: Array, selection: Selection = None) -> Iterator[Column]:
        return self._pieces(indices, selection)

    def take(self, indices: Array, selection: Selection = None) -> Column:
        return collect(self._pieces(indices, selection), len(indices))

    def lengths(self, path: Path) -> Array:
        return np.full(len(self), self.plan.length, np.int64)

    def indices(self) -> Array:
        return np.arange(len(self))

    def mean_record_bytes(self) -> int:
        return fixed_bytes(self.root) or 0

    def block_record_bytes(self) -> int:
        return self.mean_record_bytes()

    def stored_path(self, path: Path) -> Path:
        return self.source.stored_path(self._path)

    def _pieces(self, records: Sequence[int] | Array, selection: Selection) -> Iterator[Column]:
        step = self._piece_records
        shares = (np.asarray(records[n : n + step]) for n in range(0, len(records), step))
        threads = self.threads if len(records) > step and self.concurrent_reads == 1 else 0
        return read_ahead((partial(self._pack, share, selection) for share in shares), threads)

    def _pack(self, records: Array, selection: Selection) -> Column:
        segments = self.plan.segments(records)
        rows, sizes = segments.rows, segments.sizes
        firsts, edges = rows.searchsorted(np.arange(len(records) + 1)), offsets_of(sizes)
        positions = np.arange(edges[-1], dtype=np.int32)
        positions -= np.repeat(edges[:-1].astype(np.int32), sizes)
        ids = (np.arange(1, len(rows) + 1) - firsts[rows]).astype(np.int32)
        makers: dict[str, Callable[[], Array]] = {
            self._name: lambda: self._items(segments, edges, positions),
            "segment_ids": lambda: np.repeat(ids, sizes),
            "positions": lambda: positions,
        }
        names = list(makers) if selection is None else [str(name) for name, _ in selection]
        filled = np.diff(edges[firsts])
        return Group(tuple(_padded(makers[name](), filled, self.plan.length) for name in names))

    def _items(self, segments: Segments, edges: Array, positions: Array) -> Array:
        """The segments' items, end to end."""
        offsets, documents = self.plan.offsets, segments.documents
        lengths = offsets[documents + 1] - offsets[documents] - (self._separator is not None)
        items, starts = self._read(segments, lengths)
        if not len(items):  # there are only separators
            items = np.zeros(1, items.dtype)
        found: Array = items.take(np.repeat(starts, segments.sizes) + positions, mode="clip")
        if self._separator is not None:
            found[edges[1:][segments.starts + segments.sizes > lengths] - 1] = self._separator
        return found

    def _read(self, segments: Segments, lengths: Array) -> tuple[Array, Array]:
        """Items among which the segments lie, and where each segment starts in them."""
        is_long = (lengths > _MAX_WHOLLY_READ_ITEMS) & (self.can_seek and not self.is_computed)
        is_short, starts = ~is_long, segments.starts.copy()
        parts = [np.empty(0, self._field.item.numpy)]
        if is_short.any():
            documents, numbers = np.unique(segments.documents[is_short], return_inverse=True)
            found = self._read_documents(documents)
            starts[is_short] += found.offsets[numbers]
            parts = [found.items]
        total = len(parts[0])
        for number in np.flatnonzero(is_long).tolist():
            tensor = self.source.open_tensor(int(segments.documents[number]), self._path)
            assert tensor is not None
            start = int(starts[number])
            parts.append(tensor.read(start, min(start + int(segments.sizes[number]), tensor.size)))
            starts[number], total = total, total + len(parts[-1])
        return parts[0] if len(parts) == 1 else np.concatenate(parts), starts

    def _read_documents(self, documents: Array) -> Runs:
        selection, first, last = select([self._path]), int(documents[0]), int(documents[-1])
        if last - first < len(documents):
            column = self.source.read(first, last + 1, selection)
        else:
            column = self.source.take(documents, selection)
        node, offsets = project(self.source.root, selection), self.plan.offsets
        lengths = map_field(lengths_of, node, column, self._path)
        planned = offsets[documents + 1] - offsets[documents] - (self._separator is not None)
        if len(changed := documents[lengths != planned]):
            mismatch = Mismatch("its length has changed since pack was called")
            mismatch.path = self._path
            raise mismatch.to_error(int(changed[0]))
        while isinstance(node, Struct):
            node, column = node.children[0], children_of(without_nulls(node, column))[0]
        items = unpack_tensors(self._field, without_nulls(node, column)).items
        return Lists(offsets_of(lengths), array_of(items))


def _field_to_pack(root: Node, path: Path) -> Field:
    node = node_at(root, path)
    if is_numeric_tensor(node) and len(node.shape or ()) == 1:
        return node
    raise TypeError(f"cannot pack {describe_path(path)}: it is {describe(node)}, not 1-D numbers")


def _as_item(separator: Any, field: Field) -> Any:
    encoder = encoder_for(Field(field.dtype), Context(converts=True))
    try:
        return encoder.assemble([encoder.encode(separator)])
    except Mismatch as mismatch:
        reason = f"the separator {quote(separator)} does not fit the field: {mismatch.reason}"
        raise ValueError(reason) from None


def _padded(items: Array, filled: Array, length: int) -> Array:
    """Rows that begin with `filled` of the items each, and end with zeros."""
    if len(items) == len(filled) * length:
        return items.reshape(-1, length)
    rows = np.zeros((len(filled), length), items.dtype)
    rows[np.arange(length) < filled[:, None]] = items
    return rows
