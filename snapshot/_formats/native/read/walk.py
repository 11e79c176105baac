"""The one walk over a shard's batches, behind validation, recovery, resuming and watching."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from snapshot._formats.native.read.batch import LARGE_BATCH_BYTES, StoredBatch
from snapshot._formats.native.read.shard import (
    Types,
    dictionaries_of,
    load_batch,
    read_header,
    read_index,
)
from snapshot._formats.native.read.table import Place, TensorTable
from snapshot._formats.native.spec import frames, zstd
from snapshot._formats.native.spec.entries import ShardEntry
from snapshot._formats.native.spec.frames import Frame, frame_size, parse, read_frame, scan_frames
from snapshot._formats.native.spec.outline import make_outline
from snapshot._model.columns import Column, size_bytes
from snapshot._model.types import Node
from snapshot._proto import native_pb2, snapshot_pb2
from snapshot._storage import File
from snapshot._text import quote
from snapshot._threads import map_ahead, read_ahead
from snapshot.errors import CorruptError, SnapshotError, UnsupportedError

_MAX_SHARD_RECORDS = 1 << 48


@dataclass(frozen=True)
class Whole:
    """A batch of which every byte was verified."""

    frame: Frame
    records: range
    node: Node
    column: Column
    raw_bytes: int


class _Found(NamedTuple):
    """A batch whose index is sound."""

    frame: Frame
    batch: StoredBatch
    table: TensorTable


class Walk:
    """Iterates over a shard's whole batches and, between them, an error for each damaged stretch.

    With `entry`, the shard must also be exactly the one listed. `names` stands in for a damaged
    header. Records are numbered from `first_record`; an error's `records` are those it costs,
    where that is known.
    """

    def __init__(
        self,
        file: File,
        entry: ShardEntry | None = None,
        *,
        types: Types | None = None,
        names: Node | None = None,
        first_record: int = 0,
        threads: int = 1,
    ) -> None:
        self._file = file
        self._entry = entry
        self._types = types or Types()
        self._names = names
        self._first_record = first_record
        self._threads = threads
        # Set as the walk finds them intact.
        self.header: Frame | None = None
        self.index: Frame | None = None
        self.dictionaries: list[Frame] = []
        self._known_dictionaries: dict[int, zstd.Dictionary] = {}
        self._has_sought_index = False

    def __iter__(self) -> Iterator[Whole | SnapshotError]:
        def size_of(step: _Found | SnapshotError) -> int:
            return step.batch.size_bytes if isinstance(step, _Found) else 0

        return map_ahead(
            _audit,
            self._steps(),
            lambda step: size_of(step) > LARGE_BATCH_BYTES,
            size_of=size_of,
            threads=self._threads,
            concurrent_reads=self._file.concurrent_reads,
        )

    def _steps(self) -> Iterator[_Found | SnapshotError]:
        entry = self._entry
        end = self._file.size
        found = scan_frames(self._file, end)
        if entry is not None:
            end = end if entry.index_offset else min(end, entry.size_bytes)
            try:
                found = self._listed_frames(entry, read_index(self._file, entry))
            except SnapshotError as error:
                yield self._locate(error, 0, entry.num_records)
                found = scan_frames(self._file, end)
        offset = record = 0
        for frame in found:
            try:
                start, step = self._load(frame)
            except UnsupportedError as error:
                yield error  # the bytes are intact, so what follows is no gap
                return
            except SnapshotError as error:
                yield error  # the gap that it leaves says what it costs
                continue
            if start < offset or frame.first_record < record:
                continue
            if start > offset or frame.first_record > record:
                yield self._gap(offset, start, record, frame.first_record)
            offset, record = frame.end, frame.first_record
            if step is not None:
                record += len(step.batch)
                yield step
        num_records = record if entry is None else entry.num_records
        if offset < end or record < num_records:
            yield self._gap(offset, end, record, num_records)

    def _listed_frames(self, entry: ShardEntry, index: native_pb2.ShardIndex) -> Iterator[Frame]:
        """The frames that are intact, and are what the index says they are."""
        with suppress(CorruptError):
            read_header(self._file, index)
            yield read_frame(self._file, 0, index.header_size_bytes)
        self._known_dictionaries, self._has_sought_index = dictionaries_of(index), True
        listed = sorted([*index.dictionaries, *index.batches], key=attrgetter("frame_offset"))
        reads = (partial(self._listed_frame, found) for found in listed)
        yield from filter(None, read_ahead(reads, self._file.concurrent_reads))
        if entry.index_offset:
            yield read_frame(self._file, entry.index_offset, entry.size_bytes - entry.index_offset)

    def _listed_frame(self, listed: Any) -> Frame | None:
        is_batch = isinstance(listed, native_pb2.ShardIndex.Batch)
        kind, payload = (
            (frames.BATCH, listed.tensor_metadata)
            if is_batch
            else (frames.DICTIONARY, listed.content)
        )
        with suppress(CorruptError):
            frame = read_frame(self._file, listed.frame_offset, frame_size(payload))
            is_same = (frame.kind, frame.payload) == (kind, payload)
            if is_same and (
                not is_batch or _count_records(frame, self._file.path) == listed.num_records
            ):
                return frame
        return None

    def _find_dictionary(self, checksum: int) -> zstd.Dictionary | None:
        """If a dictionary's own frame is damaged, its copy in the shard's index stands in."""
        if checksum not in self._known_dictionaries and not self._has_sought_index:
            self._has_sought_index = True
            for frame in scan_frames(self._file, self._file.size):
                if frame.kind == frames.INDEX:
                    index = parse(
                        native_pb2.ShardIndex, frame.payload, self._file.path, frame.offset
                    )
                    self._known_dictionaries |= dictionaries_of(index)
        return self._known_dictionaries.get(checksum)

    def _load(self, frame: Frame) -> tuple[int, _Found | None]:
        """Where the frame's part of the file starts, and the batch that it describes, if any."""
        path = self._file.path
        if frame.kind == frames.HEADER and not frame.offset:
            header = parse(native_pb2.ShardHeader, frame.payload, path, 0)
            self._names, self.header = self._types.of_header(header, path), frame
            return 0, None
        if frame.kind == frames.INDEX:
            _check_outline(frame, path)
            self.index = frame
            return frame.offset, None
        if frame.kind == frames.DICTIONARY:
            dictionary = zstd.Dictionary(frame.payload)
            self._known_dictionaries.setdefault(dictionary.checksum, dictionary)
            self.dictionaries.append(frame)
            return frame.offset, None
        if frame.kind not in (frames.BATCH, frames.HEADER):
            reason = f"a frame of kind {quote(frame.kind)} needs a newer release"
            raise UnsupportedError(reason, file=path, offset=frame.offset)
        count = _count_records(frame, path)
        if frame.kind != frames.BATCH or self._names is None:
            reason = "a batch has no header to name its fields, or a header is out of place"
            raise CorruptError(reason, file=path, offset=frame.offset)
        first = self._first_record + frame.first_record
        place = Place(self._file, range(first, first + count), self._find_dictionary)
        fields = self._entry.fields if self._entry else None
        batch = load_batch(frame.payload, frame.offset, self._names, self._types, place, fields)
        table = TensorTable(verify=True, threads=self._threads)
        batch.add_to(table, batch.type.project(None))
        return batch.metadata.record_offset, _Found(frame, batch, table)

    def _gap(self, start: int, stop: int, first: int, end: int) -> SnapshotError:
        reason = f"bytes {start} to {stop - 1} are damaged" if stop > start else "data is missing"
        return self._locate(CorruptError(reason, file=self._file.path, offset=start), first, end)

    def _locate(self, error: SnapshotError, first: int, end: int) -> SnapshotError:
        error.records = range(self._first_record + first, self._first_record + end)
        return error


def _check_outline(frame: Frame, path: str) -> None:
    """Readers trust an outline in place of its index."""
    index = parse(native_pb2.ShardIndex, frame.payload, path, frame.offset)
    with suppress(DecodeError, ValueError):
        if not index.outline or index.outline == make_outline(index, frame.offset):
            return
    raise CorruptError("the index disagrees with its outline", file=path, offset=frame.offset)


def _count_records(frame: Frame, path: str) -> int:
    count = parse(snapshot_pb2.SnapshotTensorMetadata, frame.payload, path).num_records
    if frame.first_record + count > _MAX_SHARD_RECORDS:
        raise CorruptError("a batch claims too many records", file=path, offset=frame.offset)
    return count


def _audit(step: _Found | SnapshotError) -> Whole | SnapshotError:
    if isinstance(step, SnapshotError):
        return step
    frame, batch, table = step
    try:
        column = batch.audit(table, 0)
    except SnapshotError as error:
        error.records = batch.place.records
        return error
    return Whole(frame, batch.place.records, batch.type.node, column, size_bytes(column))
