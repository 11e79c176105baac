"""Changing a snapshot's messages and making the checksums match, as a faulty writer might."""

from snapshot._formats.native.spec import frames
from snapshot._proto.native_pb2 import ShardIndex
from snapshot._proto.snapshot_pb2 import SnapshotMetadataRecord, SnapshotTensorMetadata
from tests import spec_reader


def seal_metadata(body):
    return b"\x81\x7d" + frames.checksum(body).to_bytes(8, "little") + body


def forge_metadata(folder, change):
    path = folder / "snapshot.metadata"
    record = SnapshotMetadataRecord.FromString(path.read_bytes()[10:])
    change(record)
    path.write_bytes(seal_metadata(record.SerializeToString()))


def forge_batch(folder, change):
    """Call `change(batch, data)` on the only batch and its shard's bytes, then sum them anew."""
    (shard,) = spec_reader.read_metadata(folder).manifest.shards
    data = bytearray((folder / shard.name).read_bytes())
    index = ShardIndex.FromString(
        spec_reader.read_frame(bytes(data), shard.index_offset, b"INDX")[0]
    )
    (entry,) = index.batches
    batch = SnapshotTensorMetadata.FromString(entry.tensor_metadata)
    del data[entry.frame_offset :]
    change(batch, data)
    for tensor in batch.tensor_metadata:
        _sum_pages(tensor.pages, data)
    entry.tensor_metadata = batch.SerializeToString()
    marker = bytes(data[8:24])
    data += frames.encode_frame(b"BTCH", marker, len(data), 0, entry.tensor_metadata)[1]
    last, ending = frames.encode_frame(
        b"INDX", marker, len(data), shard.num_records, index.SerializeToString()
    )
    (folder / shard.name).write_bytes(data + ending)

    def relist(record):
        (listed,) = record.manifest.shards
        listed.index_offset, listed.size_bytes, listed.checksum = (
            last.offset,
            last.end,
            last.checksum,
        )

    forge_metadata(folder, relist)


def _sum_pages(pages, data):
    table, offset = bytearray(pages.table), pages.offset
    for at in range(0, len(table) - 11, 12):
        size = int.from_bytes(table[at : at + 4], "little")
        table[at + 4 : at + 12] = frames.checksum(data[offset : offset + size]).to_bytes(
            8, "little"
        )
        offset += size
    pages.table, pages.checksum = bytes(table), frames.checksum(data[pages.offset : offset])
