"""One stored batch: a column whose arrays are still in the file."""

from collections.abc import Callable
from typing import Any

from snapshot._formats.native.read.pages import Access, StoredTensor
from snapshot._formats.native.spec.frames import checksum
from snapshot._formats.native.spec.record_framing import padding, tensor_framing
from snapshot._model.columns import Column, Group, Lists, arrays, layout, map_arrays
from snapshot._model.columns.check import check_column
from snapshot._model.columns.conform import conform
from snapshot._model.columns.selection import Selection
from snapshot._model.types import Node
from snapshot._model.types.mismatch import Mismatch, describe_path
from snapshot._proto.snapshot_pb2 import SnapshotTensorMetadata
from snapshot.errors import LimitError, UnsupportedError

# A batch past this is not read ahead of its turn.
LARGE_BATCH_BYTES = 16 << 20


class BatchType:
    """A batch's type, and the arrays that hold it."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.template = layout.empty(node)
        self.num_tensors = sum(1 for _ in arrays(self.template))


class StoredBatch:
    def __init__(
        self, metadata: SnapshotTensorMetadata, shape: BatchType, frame_offset: int, access: Access
    ) -> None:
        self.node = shape.node
        self.access = access
        self.first_record = access.records.start
        self.offset = metadata.record_offset
        self._end = frame_offset
        self._framing_checksum = metadata.framing_checksum
        # The functions that fetch one record of this batch, compiled on first use.
        self.fetchers: dict[Selection, Callable[[int], Any]] = {}
        try:
            if len(metadata.tensor_metadata) != shape.num_tensors:
                raise ValueError("it has the wrong number of tensors")
            entries = iter(metadata.tensor_metadata)
            self.column = map_arrays(
                lambda like: StoredTensor(next(entries), like, access), shape.template
            )
            _check_lengths(self.column, len(access.records))
        except (LimitError, UnsupportedError) as error:
            error.file, error.offset, error.records = access.file.path, frame_offset, access.records
            raise
        except ValueError as error:
            raise access.damage(f"a batch's index is wrong: {error}", frame_offset) from error
        self.raw_bytes = sum(tensor.size_bytes for tensor in arrays(self.column))

    def __len__(self) -> int:
        return len(self.access.records)

    @property
    def is_large(self) -> bool:
        return self.raw_bytes > LARGE_BATCH_BYTES

    def audit(self) -> Column:
        """Check every byte of the batch, and that it decodes; return its column."""
        whole = [] if self.is_large else [(self.offset, self._end - self.offset)]
        with self.access.file.holding(whole):
            self._audit_framing()
            for tensor in arrays(self.column):
                tensor.audit()
            column = read_rows(self.column, 0, len(self))
        for stored, found in zip(arrays(self.column), arrays(column), strict=True):
            if len(stored) != len(found):
                raise self.access.damage("some items belong to no record", stored.offset)
        _check_values(self.node, column, self.column)
        return column

    def _audit_framing(self) -> None:
        gaps, expected, offset = [], [], self.offset
        for tensor in arrays(self.column):
            framing = tensor_framing(tensor.dtype, tensor.shape, tensor.size_bytes)
            if tensor.offset != offset + len(framing):
                framing = padding(offset + len(framing)) + framing
            if tensor.offset != offset + len(framing):
                raise self.access.damage("a tensor is not where its index says", offset)
            gaps.append((offset, len(framing)))
            expected.append(framing)
            offset = tensor.offset + tensor.stored_bytes
        if offset != self._end:
            raise self.access.damage("a batch does not end where its index starts", offset)
        for (start, _), found, framing in zip(
            gaps, self.access.file.read_many(gaps), expected, strict=True
        ):
            if found != framing:
                raise self.access.damage("a tensor's framing is damaged", start)
        if checksum(b"".join(expected)) != self._framing_checksum:
            raise self.access.damage("the framing's checksum does not match", self.offset)


def widen(column: Column, stored: Node, wanted: Node, origin: Any) -> Column:
    """Rows of the stored column `origin` as the snapshot's type, which may be wider."""
    if stored == wanted:
        return column
    _check_values(stored, column, origin)  # converting them relies on it
    return conform(column, stored, wanted)


def _check_values(node: Node, column: Column, origin: Any) -> None:
    try:
        check_column(node, column)
    except Mismatch as mismatch:
        reason = f"{describe_path(mismatch.path)} does not decode: {mismatch.reason}"
        tensor = next(arrays(origin))
        raise tensor.access.damage(reason, tensor.offset) from None


def _check_lengths(column: Any, length: int | None) -> None:
    if isinstance(column, Group):
        for child in column.children:
            _check_lengths(child, length)
            length = len(child)
        return
    found = len(column.offsets) - 1 if isinstance(column, Lists) else len(column)
    if found < 0 or length not in (None, found):
        raise ValueError("its tensors differ in length")
    if isinstance(column, Lists):
        _check_lengths(column.items, None)


def read_rows(column: Any, start: int, stop: int) -> Column:
    """Those rows of a stored column."""
    if isinstance(column, Lists):
        offsets = column.offsets.rows(start, stop + 1)
        first, last = int(offsets[0]), int(offsets[-1])
        if first < 0 or last > len(column.items) or (offsets[1:] < offsets[:-1]).any():
            raise bad_offsets(column.offsets)
        return Lists(offsets - first if first else offsets, read_rows(column.items, first, last))
    if isinstance(column, Group):
        return Group(tuple(read_rows(child, start, stop) for child in column.children))
    rows: Column = column.rows(start, stop)
    return rows


def bad_offsets(offsets: StoredTensor) -> Exception:
    return offsets.access.damage("offsets are out of order or out of range", offsets.offset)
