"""Reading one data file of any record version and codec as blocks."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache

import numpy as np
from google.protobuf.message import DecodeError

from snapshot._formats.protobuf_wire import number_field, prefix, read_varint, sized_field
from snapshot._formats.tensorflow.folder_layout import FolderLayout
from snapshot._formats.tensorflow.read.blocks import PLACE, Block
from snapshot._formats.tensorflow.spec.cursor import Cursor, Irregular
from snapshot._formats.tensorflow.spec.datatypes import DTYPES
from snapshot._formats.tensorflow.spec.record_cutter import (
    HEAD_BYTES,
    FrameReader,
    Frames,
    Framing,
    tfrecord_codec,
)
from snapshot._formats.tensorflow.spec.snappy_blocks import expand_snappy
from snapshot._formats.tensorflow.spec.streams import Codec, open_stream
from snapshot._model.columns import offsets_of
from snapshot._model.types.dtypes import Array
from snapshot._proto.snapshot_pb2 import SnapshotTensorMetadata
from snapshot.errors import CorruptError

_MAX_CACHED_FRAME_BYTES = 1024


class RecordFile:
    """Reads every whole record before the file's damage, and then raises.

    Unless `strict`, the files of an unfinalized snapshot may end anywhere.
    """

    def __init__(
        self,
        layout: FolderLayout,
        number: int,
        *,
        window: int,
        verify: bool,
        strict: bool = False,
        threads: int = 1,
    ) -> None:
        listed = layout.files[number]
        file = layout.folder.open(listed.name)
        if file.size < listed.size or (file.size > listed.size and layout.is_finished):
            raise CorruptError("the file changed after the snapshot was opened", file=file.path)
        head = bytes(file.read(0, min(HEAD_BYTES, listed.size))) if listed.size else b""
        version = layout.metadata.version
        self._number = number
        self._codes = layout.codes
        self._is_packed = version == 1 and _is_packed(head)
        self.codec = tfrecord_codec(head) if version == 2 else _old_codec(head, version)
        num_frames = len(self._codes) if version == 2 else 1 + self._is_packed
        self._framing = Framing(num_frames, has_checksums=version == 2, verify=verify)
        self.stream = open_stream(file, listed.size, self.codec, window, threads)
        allow_cut = not (strict or layout.is_finished)
        self._reader = FrameReader(self.stream, self._framing, allow_cut=allow_cut)
        self._damage: CorruptError | None = None

    def read(self) -> Block | None:
        """The next records, about a window of them; None at the end."""
        if self._damage:
            raise self._damage
        if (found := self._reader.read()) is None:
            return None
        offset, frames = found
        places = np.empty(len(frames), PLACE)
        places["file"] = self._number
        places["offset"] = offset + frames.edges[:-1]
        places["size"] = np.diff(frames.edges)
        block, reason = self._to_block(frames, places)
        if reason:
            offset += int(frames.edges[len(block)])
            self._damage = CorruptError(reason, file=self.stream.path, offset=offset)
        return block if len(block) else self.read()

    def fetch(self, places: Array) -> Block:
        """The records at these places, which are distinct and in stored order."""
        starts, stops = places["offset"], places["offset"] + places["size"]
        apart = starts[1:] != stops[:-1]
        starts, stops = starts[np.append(True, apart)], stops[np.append(apart, True)]
        ranges = list(zip(starts.tolist(), (stops - starts).tolist(), strict=True))
        pieces = self.stream.read_ranges(ranges)
        self.stream.rest()
        frames = self._framing.split(pieces[0] if len(pieces) == 1 else np.concatenate(pieces))
        if np.array_equal(np.diff(frames.edges), places["size"]):
            block, reason = self._to_block(frames, places)
            if not reason:
                return block
        raise CorruptError("the file changed after the snapshot was opened", file=self.stream.path)

    def _to_block(self, frames: Frames, places: Array) -> tuple[Block, str | None]:
        """The records before the first bad one, and what is wrong with that."""
        if self._framing.has_checksums:
            return Block(frames.data, frames.starts, frames.stops, places), None
        if self._is_packed:
            return _unpack(frames, places, self._codes)
        return _split_records(frames, places, len(self._codes))


def _is_gzip(head: bytes) -> bool:
    # Byte 8 of a plain file opens a protobuf field, whatever its length looks like.
    return head.startswith(b"\x1f\x8b\x08") and head[8:9] != b"\x0a"


def _old_codec(head: bytes, version: int) -> Codec:
    if _is_gzip(head):
        return Codec.GZIP
    return Codec.SNAPPY if version == 0 and any(head[4:5]) else Codec.NONE


def _is_packed(head: bytes) -> bool:
    """Whether a version 1 file holds shapes and a snappy block for each record."""
    with suppress(ValueError):
        _, at = read_varint(head, 9)
        return not _is_gzip(head) and head[at : at + 1] == b"\x12"
    return False


def _split_records(frames: Frames, places: Array, width: int) -> tuple[Block, str | None]:
    """Find the tensors in frames that each hold a SnapshotRecord."""
    count, reason = len(frames), None
    while True:
        records = Cursor(frames.data, frames.starts[:count, 0], frames.stops[:count, 0])
        try:
            tensors = [records.field(1) for _ in range(width)]
            records.finish()
        except Irregular as irregular:
            count, reason = irregular.row, f"a record is not a list of {width} tensors"
            continue
        starts = np.stack([tensor.at for tensor in tensors], axis=1)
        stops = np.stack([tensor.stops for tensor in tensors], axis=1)
        return Block(frames.data, starts, stops, places[:count]), reason


def _unpack(frames: Frames, places: Array, codes: tuple[int, ...]) -> tuple[Block, str | None]:
    """Respell the records of version 1 with snappy as TensorProtos."""
    view, data, sizes, reason = frames.data.data, bytearray(), [], None
    for (a, b), (a_stop, b_stop) in zip(frames.starts.tolist(), frames.stops.tolist(), strict=True):
        try:
            parse = _cached_headers if a_stop - a <= _MAX_CACHED_FRAME_BYTES else _headers
            headers, total = parse(bytes(view[a:a_stop]), codes)
            content = expand_snappy(view[b:b_stop]).data
            if len(content) != total:
                raise ValueError(f"a record holds {len(content)} bytes, but lists {total}")
        except ValueError as error:
            reason = str(error)
            break
        for header, start, stop in headers:
            data += header
            data += content[start:stop]
            sizes.append(len(header) + stop - start)
    edges = offsets_of(sizes)
    starts, stops = edges[:-1].reshape(-1, len(codes)), edges[1:].reshape(-1, len(codes))
    return Block(np.frombuffer(data, np.uint8), starts, stops, places[: len(starts)]), reason


def _headers(frame: bytes, codes: Sequence[int]) -> tuple[list[tuple[bytes, int, int]], int]:
    """What makes a TensorProto of each part of a snappy block, that part's range, and the total."""
    try:
        tensors = SnapshotTensorMetadata.FromString(frame).tensor_metadata
    except DecodeError:
        raise ValueError("a record's list of shapes is damaged") from None
    if len(tensors) != len(codes) or any(tensor.tensor_size_bytes < 0 for tensor in tensors):
        raise ValueError(f"a record is not a list of {len(codes)} tensors")
    headers, total = [], 0
    for code, tensor in zip(codes, tensors, strict=True):
        header, size = b"", tensor.tensor_size_bytes
        if code in DTYPES and not DTYPES[code].is_string:
            shape = tensor.tensor_shape.SerializeToString()
            header = number_field(1, code) + sized_field(2, shape) + prefix(4, size)
        headers.append((header, total, total + size))
        total += size
    return headers, total


_cached_headers = lru_cache(maxsize=256)(_headers)
