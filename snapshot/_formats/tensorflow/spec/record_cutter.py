"""Cutting a stream into records, each a fixed number of frames.

A frame is a u64 length and a payload. In a TFRecord file, which is what version 2 is, a checksum
follows each of the two.
"""

import struct
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from snapshot._formats.protobuf_wire import MAX_MESSAGE_BYTES
from snapshot._formats.tensorflow.spec.checksums import checksum, count_intact
from snapshot._formats.tensorflow.spec.cursor import unaligned
from snapshot._formats.tensorflow.spec.streams import Codec, Stream
from snapshot._model.types.dtypes import Array
from snapshot.errors import CorruptError

LENGTH = struct.Struct("<Q")
HEAD_BYTES = 24  # enough of a file to tell its codec


def starts_with_checked_length(head: bytes) -> bool:
    return len(head) >= 12 and checksum(head[:8]) == int.from_bytes(head[8:12], "little")


def tfrecord_codec(head: bytes) -> Codec:
    """A length can look like any magic number, so a plain file is known by its checksum."""
    if starts_with_checked_length(head):
        return Codec.NONE
    if head.startswith(b"\x1f\x8b\x08"):
        return Codec.GZIP
    if len(head) > 1 and head[0] & 0x8F == 0x08 and int.from_bytes(head[:2], "big") % 31 == 0:
        return Codec.ZLIB
    return Codec.SNAPPY if head.startswith(b"\0") and any(head[4:8]) else Codec.NONE


@dataclass(frozen=True)
class Frames:
    """Whole records in one buffer. `starts` and `stops` bound the payloads, a row per record."""

    data: Array
    starts: Array
    stops: Array
    edges: Array  # of the records, framing included

    def __len__(self) -> int:
        return len(self.starts)


@dataclass(frozen=True)
class Framing:
    per_record: int
    has_checksums: bool
    verify: bool = True

    @property
    def header_bytes(self) -> int:
        return 12 if self.has_checksums else 8

    @property
    def trailer_bytes(self) -> int:
        return 4 if self.has_checksums else 0

    def split(self, data: Array) -> Frames:
        """The records that `data` starts with, up to the first that is incomplete or damaged."""
        edges = self._find_edges(data)
        # The frames of an incomplete record will be read again, so they must stay as they are.
        count = (len(edges) - 1) // self.per_record * self.per_record
        edges = edges[: count + 1]
        if count and self.has_checksums and self.verify:
            ends = np.empty(2 * count, np.int64)  # of each length, and of each payload
            np.add(edges[:-1], LENGTH.size, out=ends[::2])
            np.subtract(edges[1:], self.trailer_bytes, out=ends[1::2])
            count = count_intact(data, ends) // 2
        edges = edges[: count - count % self.per_record + 1]
        starts = (edges[:-1] + self.header_bytes).reshape(-1, self.per_record)
        stops = (edges[1:] - self.trailer_bytes).reshape(-1, self.per_record)
        return Frames(data, starts, stops, edges[:: self.per_record])

    def _find_edges(self, data: Array) -> Array:
        """Where each whole frame starts, and where the last one ends."""
        overhead = self.header_bytes + self.trailer_bytes
        first = _walk(data, 0, overhead, self.per_record)
        if len(first) <= self.per_record:
            return first
        # Records often all have the sizes of the first, which is quicker to check than to find.
        lengths = unaligned(data, "<u8")
        # A column for each record, since numpy is slow on many short rows.
        guess = first[:-1, None] + np.arange(len(data) // first[-1]) * first[-1]
        right = (lengths[guess] == lengths[guess[:, :1]]).all(axis=0)
        count = len(right) if right.all() else int(right.argmin())
        rest = _walk(data, count * int(first[-1]), overhead, len(data))
        return np.concatenate([guess[:, :count].T.reshape(-1), rest])


def _walk(data: Array, at: int, overhead: int, max_frames: int) -> Array:
    edges = [at]
    view, length_at, add = data.data, LENGTH.unpack_from, edges.append
    with suppress(struct.error, OverflowError):  # cheaper than a test for each frame
        for _ in range(max_frames):
            at += length_at(view, at)[0] + overhead
            add(at)
    if edges[-1] > len(data):
        edges.pop()
    return np.array(edges, np.int64)


class FrameReader:
    """Reads every whole record before a file's damage, and then raises."""

    def __init__(self, stream: Stream, framing: Framing, *, allow_cut: bool = False) -> None:
        self._stream = stream
        self._framing = framing
        self._allow_cut = allow_cut
        self._record_bytes = 1

    def read(self) -> tuple[int, Frames] | None:
        """About a window of records and their offset in the stream; None at the end."""
        stream = self._stream
        offset = stream.offset
        size = max(stream.window // self._record_bytes, 1) * self._record_bytes
        while True:
            data = stream.read(size)
            frames = self._framing.split(data)
            stream.unread(data[frames.edges[-1] :])
            if len(frames):
                self._record_bytes = int(frames.edges[-1]) // len(frames)
                stream.rest()
                return offset, frames
            needed, lack = self._examine(data, offset)
            if len(data) < size or offset + needed > stream.max_size:
                self._end(lack if len(data) else None, offset)
                return None
            del data, frames
            size = max(needed + min(stream.window, needed), size * 5 // 4)

    def _examine(self, data: Array, offset: int) -> tuple[int, str]:
        """Raise if the first record is damaged. Else, the size it needs and what it lacks."""
        framing, at = self._framing, 0
        for count in range(framing.per_record):
            start = at + framing.header_bytes
            if count and at == len(data):
                return start, f"the last record has only {count} of its {framing.per_record} parts"
            if start > len(data):
                return start, "the file ends inside a record"
            if framing.has_checksums and not starts_with_checked_length(data[at:start].tobytes()):
                raise self._corrupt("a record's length does not match its checksum", offset + at)
            (length,) = LENGTH.unpack_from(data.data, at)
            if length > MAX_MESSAGE_BYTES:
                raise self._corrupt(f"a record claims {length} bytes, past 2 GiB", offset + at)
            stop = start + length
            if stop + framing.trailer_bytes > len(data):
                return stop + framing.trailer_bytes, "the file ends inside a record"
            stored = int.from_bytes(data[stop : stop + 4].tobytes(), "little")
            if framing.has_checksums and framing.verify and checksum(data[start:stop]) != stored:
                raise self._corrupt("a record does not match its checksum", offset + at)
            at = stop + framing.trailer_bytes
        raise AssertionError("`split` passed over a sound record")

    def _end(self, lack: str | None, offset: int) -> None:
        damage = self._stream.damage
        if damage and not (self._allow_cut and self._stream.is_cut):
            raise damage
        if lack and not self._allow_cut:
            raise self._corrupt(lack, offset)

    def _corrupt(self, reason: str, offset: int) -> CorruptError:
        return CorruptError(reason, file=self._stream.path, offset=offset)
