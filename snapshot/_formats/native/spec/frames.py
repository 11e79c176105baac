"""Frames: the checksummed messages in a shard, which can be found again without any index."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeVar

from google.protobuf.message import DecodeError, Message
from xxhash import xxh3_64_intdigest as checksum

from snapshot._storage import Bytes, File
from snapshot.errors import CorruptError, LimitError

__all__ = ["checksum"]

M = TypeVar("M", bound=Message)

MAGIC = b"\x89SNP"
HEADER, DICTIONARY, BATCH, INDEX = b"HEAD", b"DICT", b"BTCH", b"INDX"
MARKER_BYTES = 16
MAX_PAYLOAD_BYTES = 1 << 30

# Magic, kind, the shard's marker, own offset, first record, payload size.
_PREFIX = struct.Struct(f"<4s4s{MARKER_BYTES}sQQQ")
_CHECKSUM = struct.Struct("<Q")
PAYLOAD_OFFSET = _PREFIX.size
_OVERHEAD_BYTES = _PREFIX.size + _CHECKSUM.size
_SCAN_BYTES = 8 << 20


@dataclass(frozen=True)
class Frame:
    kind: bytes
    marker: bytes
    offset: int
    first_record: int
    payload: bytes
    checksum: int

    @property
    def end(self) -> int:
        return self.offset + frame_size(self.payload)


def encode_frame(
    kind: bytes, marker: bytes, offset: int, first_record: int, payload: bytes
) -> tuple[Frame, bytes]:
    if len(payload) > MAX_PAYLOAD_BYTES:
        raise LimitError(f"a batch's index would pass {MAX_PAYLOAD_BYTES} bytes, the limit")
    body = _PREFIX.pack(MAGIC, kind, marker, offset, first_record, len(payload)) + payload
    frame = Frame(kind, marker, offset, first_record, payload, checksum(body))
    return frame, body + _CHECKSUM.pack(frame.checksum)


def frame_size(payload: bytes) -> int:
    return _OVERHEAD_BYTES + len(payload)


def payload_of(frame: memoryview) -> memoryview:
    return frame[_PREFIX.size : -_CHECKSUM.size]


def read_frame(file: File, offset: int, size: int | None = None) -> Frame:
    """The frame at `offset`. Knowing its size saves a read."""
    if size is None:
        size = _OVERHEAD_BYTES + _PREFIX.unpack(file.read(offset, _PREFIX.size))[-1]
    if 0 <= size - _OVERHEAD_BYTES <= MAX_PAYLOAD_BYTES:
        data = file.read(offset, size)
        magic, kind, marker, own_offset, first_record, payload_size = _PREFIX.unpack_from(data)
        body, (expected,) = data[: -_CHECKSUM.size], _CHECKSUM.unpack(data[-_CHECKSUM.size :])
        in_place = (magic, own_offset, payload_size) == (MAGIC, offset, size - _OVERHEAD_BYTES)
        if in_place and checksum(body) == expected:
            return Frame(kind, marker, offset, first_record, bytes(payload_of(data)), expected)
    raise CorruptError("the shard's header or index is damaged", file=file.path, offset=offset)


def scan_frames(file: File, end: int) -> Iterator[Frame]:
    """Every intact frame before `end`, whatever lies between them.

    The first one's marker is random, so records that hold frame-like bytes cannot pass for more.
    """
    marker = None
    for start in range(0, end, _SCAN_BYTES):
        window = bytes(file.read(start, min(_SCAN_BYTES + _PREFIX.size, end - start)))
        at = -1
        while 0 <= (at := window.find(MAGIC, at + 1)) < _SCAN_BYTES:
            if at + _PREFIX.size > len(window):
                break
            _, _, found_marker, own_offset, _, _ = _PREFIX.unpack_from(window, at)
            if own_offset != start + at or marker not in (None, found_marker):
                continue
            try:
                frame = read_frame(file, own_offset)
            except CorruptError:
                continue
            if frame.end <= end:
                marker = frame.marker
                yield frame


def parse(kind: type[M], data: Bytes, path: str, offset: int | None = None) -> M:
    try:
        return kind.FromString(bytes(data))
    except (DecodeError, UnicodeDecodeError) as error:
        raise CorruptError(f"not a valid {kind.__name__}", file=path, offset=offset) from error
