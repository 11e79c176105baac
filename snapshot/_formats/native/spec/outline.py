"""The outline that ends a large index: the same, with the places of its bulk instead of the bulk.

Page tables and zstd dictionaries are nearly all of an index, and most reads need few of them.
"""

import struct

from snapshot._formats.native.spec import frames
from snapshot._formats.native.spec.entries import ShardEntry
from snapshot._formats.native.spec.frames import checksum, parse
from snapshot._proto.native_pb2 import Extent, ShardIndex
from snapshot._proto.snapshot_pb2 import SnapshotTensorMetadata
from snapshot._storage import File
from snapshot.errors import CorruptError

_MIN_INDEX_BYTES = 512 << 10
_MAX_OUTLINE_SHARE = 0.5
_MAX_KEPT_TABLE_BYTES = 256
# The outline's size and checksum as protobuf fields, and then the frame's own checksum.
_ENDING = struct.Struct("<BQBQQ")
_SIZE_TAG, _CHECKSUM_TAG = 0x71, 0x79


def add_outline(index: ShardIndex, frame_offset: int) -> None:
    """Give the index, which will be in a frame at that offset, an outline if that pays."""
    size_bytes = index.ByteSize()
    if size_bytes >= _MIN_INDEX_BYTES:
        outline = make_outline(index, frame_offset)
        if len(outline) <= _MAX_OUTLINE_SHARE * size_bytes:
            index.outline, index.outline_size_bytes = outline, len(outline)
            index.outline_checksum = checksum(outline)


def make_outline(index: ShardIndex, frame_offset: int) -> bytes:
    payload, position = index.SerializeToString(), 0

    def locate(data: bytes) -> Extent:
        nonlocal position
        position = payload.index(data, position)
        offset = frame_offset + frames.PAYLOAD_OFFSET + position
        return Extent(offset=offset, size_bytes=len(data), checksum=checksum(data))

    outline = ShardIndex(
        header_size_bytes=index.header_size_bytes, header_checksum=index.header_checksum
    )
    for batch in index.batches:
        metadata = SnapshotTensorMetadata.FromString(batch.tensor_metadata)
        for tensor in metadata.tensor_metadata:
            if len(table := tensor.pages.table) > _MAX_KEPT_TABLE_BYTES:
                tensor.pages.table_extent.CopyFrom(locate(table))
                tensor.pages.ClearField("table")
        outline.batches.add(
            frame_offset=batch.frame_offset,
            num_records=batch.num_records,
            tensor_metadata=metadata.SerializeToString(),
        )
    for dictionary in index.dictionaries:
        extent = locate(dictionary.content)
        outline.dictionaries.add(frame_offset=dictionary.frame_offset, content_extent=extent)
    return outline.SerializeToString()


def read_outline(file: File, entry: ShardEntry) -> ShardIndex | None:
    """None unless the very shard that `entry` lists ends with an intact outline."""
    end = entry.size_bytes - _ENDING.size
    if entry.size_bytes - entry.index_offset < _MIN_INDEX_BYTES or file.size != entry.size_bytes:
        return None
    size_tag, size, checksum_tag, expected, frame_checksum = _ENDING.unpack(
        file.read(end, _ENDING.size)
    )
    is_ours = (size_tag, checksum_tag, frame_checksum) == (_SIZE_TAG, _CHECKSUM_TAG, entry.checksum)
    if not is_ours or size > end - entry.index_offset:
        return None
    file.will_read([(0, 1), (end - size, size)])
    data = file.read(end - size, size)
    if checksum(data) != expected:
        return None
    outline = parse(ShardIndex, data, file.path, end - size)
    return (
        outline
        if sum(batch.num_records for batch in outline.batches) == entry.num_records
        else None
    )


def read_extent(file: File, extent: Extent) -> bytes:
    file.will_read([(extent.offset, extent.size_bytes)])
    data = bytes(file.read(extent.offset, extent.size_bytes))
    if checksum(data) != extent.checksum:
        raise CorruptError("the shard's index is damaged", file=file.path, offset=extent.offset)
    return data
