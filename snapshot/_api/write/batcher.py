"""Gathering a caller's records and columns into batches of one type for a sink."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from snapshot._api.tables import arrow_column
from snapshot._api.write.interrupts import interrupts_held
from snapshot._formats.sink import DEFAULT_BATCH_BYTES, Sink
from snapshot._model import columns
from snapshot._model.columns import Column, layout
from snapshot._model.columns.conform import conform
from snapshot._model.python.encode import BORROWED_BYTES
from snapshot._model.python.intake import Intake
from snapshot._model.types import Node, Unknown
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Mismatch

_MAX_BATCH_RECORDS = 1 << 20
_MAX_PIECES = 4096
# Each array in a batch has a fixed cost, so records with many fields get larger batches.
_MIN_ARRAY_BYTES = 4 << 10
_MAX_WIDE_BATCH_BYTES = 16 << 20
# Shorter columns are copied, so that the caller need not wait while they are compressed.
_MIN_BORROWED_BATCHES = 4


class Batcher:
    """A refusal or Ctrl-C leaves it whole. Any other failure sets `is_broken`, which is final."""

    def __init__(self, sink: Sink, node: Node, bound: Node | None, batch_bytes: int | None) -> None:
        self._sink = sink
        self._intake = Intake(node, bound, is_new=sink.existing in (None, Unknown()))
        self._context = self._intake.context
        self._asked_batch_bytes = batch_bytes
        self._cells: list[Any] = []
        self._pieces: list[tuple[Node, Column]] = []
        self._piece_bytes = self._piece_records = 0
        self._num_in_columns = sink.num_resumed
        self.is_broken = self._is_changing = False
        self._adopted = node
        self._size_batches()

    @property
    def node(self) -> Node:
        return self._intake.node

    @property
    def num_records(self) -> int:
        return self._num_in_columns + len(self._cells)

    def add_record(self, record: Any) -> None:
        context = self._context
        before = context.size_bytes
        try:
            cell = self._encode(record)
        except Mismatch:
            cell = self._encode_wider(record, before)
        if context.size_bytes < self._cell_limit:
            self._cells.append(cell)
            return
        borrows = context.size_bytes - before >= BORROWED_BYTES
        with self._changing():
            if borrows:  # so it must be stored now, and alone, which saves joining it to others
                self._assemble_cells()
                self._emit()
            self._cells.append(cell)
            self._adopt(self.node)
            if borrows:
                self._emit()
                self._sink.drain()

    def _encode_wider(self, record: Any, size_bytes: int) -> Any:
        """The cell of a record that needs a wider type. The cells so far stay as they are."""
        try:
            encoder = self._intake.widened_for(record)
        except Mismatch as mismatch:
            mismatch.row = 0
            raise mismatch.to_error(self.num_records) from None
        finally:
            self._context.size_bytes = size_bytes
        self._sink.check(encoder.node)
        with self._changing():
            self._intake.encoder, self._encode = encoder, encoder.encode
        return encoder.encode(record)

    def read_columns(self, batch: Any) -> tuple[Node, Column]:
        return self._intake.read_columns(batch, arrow_column)

    def add_columns(self, batches: Sequence[tuple[Node, Column]], *, stays: bool = False) -> None:
        """Add all of them or none.

        With `stays`, they are not changed before the next `drain`, and may be a whole data set, so
        Ctrl-C can stop after any batch.
        """
        batches = [self._intake.completed(*batch) for batch in batches]
        node = self._admit(batches)
        total_bytes = sum(columns.size_bytes(column) for _, column in batches)
        with nullcontext() if stays else self._changing():
            with self._changing():
                self._adopt(node)
            borrows = stays or total_bytes >= _MIN_BORROWED_BATCHES * self._batch_bytes
            for found, column in batches:
                for piece in self._cut(column):
                    with self._changing():
                        piece = conform(columns.map_arrays(_contiguous, piece), found, node)
                        self._add_callers_piece(piece, borrows)
            if borrows and not stays:
                self._sink.drain()

    def _add_callers_piece(self, piece: Column, borrows: bool) -> None:
        is_batch = 2 * columns.size_bytes(piece) >= self._batch_bytes
        if is_batch:
            self._emit()
        self._add_piece(piece if is_batch and borrows else columns.map_arrays(np.array, piece))
        if is_batch:
            self._emit()

    def _admit(self, batches: Sequence[tuple[Node, Column]]) -> Node:
        """The type that holds the batches too, once all their values are known to fit it."""
        node, first_record = self.node, self.num_records
        try:
            for found, column in batches:
                node = self._intake.joined(node, found)
                if self._intake.bound is not None and found != node:
                    for piece in self._cut(column):
                        conform(columns.map_arrays(_contiguous, piece), found, node)
                        first_record += len(piece)
                else:
                    first_record += len(column)
        except Mismatch as mismatch:
            raise mismatch.to_error(first_record) from None
        self._sink.check(node)
        return node

    def checkpoint(self) -> None:
        with self._changing():
            self._assemble_cells()
            self._emit()
            self._sink.checkpoint(self.node)

    def finalize(self) -> None:
        with self._changing():
            self._assemble_cells()
            self._emit()
            self._sink.finalize(self.node)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        if self._is_changing:
            yield
            return
        with interrupts_held():
            self._is_changing = True
            try:
                yield
            except BaseException:
                self.is_broken = True
                raise
            finally:
                self._is_changing = False

    def _adopt(self, node: Node) -> None:
        """Assemble the cells, and go on with an encoder and a batch size made for this type."""
        self._assemble_cells()
        if node is not self._adopted:
            self._adopted = node
            self._intake.adopt(node)
            self._size_batches()

    def _size_batches(self) -> None:
        self._encode = self._intake.encoder.encode
        num_arrays = sum(1 for _ in columns.arrays(layout.empty(self.node)))
        wide_bytes = min(num_arrays * _MIN_ARRAY_BYTES, _MAX_WIDE_BATCH_BYTES)
        self._batch_bytes = self._asked_batch_bytes or max(DEFAULT_BATCH_BYTES, wide_bytes)
        # A record that borrows must always reach the limit, so that it is stored at once.
        self._cell_limit = min(self._batch_bytes, BORROWED_BYTES)

    def _cut(self, column: Column) -> Iterator[Column]:
        """A last sliver is evened out, or it would be a batch of its own, with its own trial."""
        cut = partial(columns.cut, max_bytes=self._batch_bytes, max_rows=_MAX_BATCH_RECORDS)
        start, length = 0, len(column)
        for piece in cut(column):
            if 0 < 4 * (length - start - len(piece)) < len(piece):
                middle = (start + length) // 2
                yield from cut(columns.rows(column, start, middle))
                yield from cut(columns.rows(column, middle, length))
                return
            yield piece
            start += len(piece)

    def _assemble_cells(self) -> None:
        cells, self._cells = self._cells, []
        self._context.size_bytes = 0
        if cells:
            self._add_piece(self._intake.encoder.assemble(cells))

    def _add_piece(self, piece: Column) -> None:
        self._pieces.append((self.node, piece))
        self._piece_bytes += columns.size_bytes(piece)
        self._piece_records += len(piece)
        self._num_in_columns += len(piece)
        is_full = 4 * self._piece_bytes >= 3 * self._batch_bytes
        if is_full or self._piece_records >= _MAX_BATCH_RECORDS or len(self._pieces) >= _MAX_PIECES:
            self._emit()

    def _emit(self) -> None:
        pieces, self._pieces = self._pieces, []
        self._piece_bytes = self._piece_records = 0
        if pieces:
            conformed = [conform(piece, node, self.node) for node, piece in pieces]
            self._sink.write(self.node, columns.concat(conformed))


def _contiguous(array: Array) -> Array:
    """In C order and this machine's byte order; a copy only if it was not."""
    return np.ascontiguousarray(
        array, array.dtype.newbyteorder("=") if not array.dtype.isnative else None
    )
