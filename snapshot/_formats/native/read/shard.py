"""Opening a shard, and finding its batches."""

from bisect import bisect_right
from itertools import accumulate

from snapshot._formats.native.read.batch import BatchType, StoredBatch
from snapshot._formats.native.read.pages import Access
from snapshot._formats.native.spec import frames
from snapshot._formats.native.spec.features import check_features
from snapshot._formats.native.spec.frames import Frame, parse, read_frame, scan_frames
from snapshot._formats.native.spec.manifest import ShardEntry
from snapshot._formats.native.spec.schemas import decode_schema
from snapshot._model.types import Node
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Mismatch
from snapshot._proto import native_pb2, snapshot_pb2
from snapshot._storage import File
from snapshot.errors import CorruptError, SnapshotError

_MAX_CACHED_TYPES = 32


class Types:
    """Decodes the types in headers and batches, of which a snapshot has few distinct ones.

    Given the snapshot's `root`, it also checks that each batch's type is within it.
    """

    def __init__(self, root: Node | None = None) -> None:
        self._root = root
        self._headers: dict[bytes, Node] = {}
        self._layouts: dict[tuple[int, bytes], tuple[Node, BatchType]] = {}

    def of_header(self, header: native_pb2.ShardHeader, path: str) -> Node:
        check_features(header.required_features, path)
        key = header.schema.SerializeToString()
        node = self._headers.get(key)
        if node is None:
            if len(self._headers) >= _MAX_CACHED_TYPES:
                self._headers.clear()
            node = self._headers[key] = decode_schema(header.schema, path)
        return node

    def of_batch(self, layout: bytes, named: Node, path: str) -> BatchType:
        found = self._layouts.get((id(named), layout))
        if found is None:
            node = decode_schema(parse(native_pb2.Schema, layout, path), path, names_from=named)
            if len(self._layouts) >= _MAX_CACHED_TYPES:
                self._layouts.clear()
            # Holding `named` keeps its id from being reused.
            found = self._layouts[id(named), layout] = named, self._admit(node, path)
        return found[1]

    def _admit(self, node: Node, path: str) -> BatchType:
        try:
            if self._root is not None and node == self._root:
                node = self._root  # so that later comparisons are by identity
            elif self._root is not None and join(self._root, node) != self._root:
                raise Mismatch("it is wider")
            return BatchType(node)
        except (Mismatch, ValueError, OverflowError) as error:
            reason = f"a batch's type disagrees with the schema: {error}"
            raise CorruptError(reason, file=path) from None


def load_batch(
    payload: bytes, frame_offset: int, named: Node, types: Types, access: Access
) -> StoredBatch:
    path = access.file.path
    metadata = parse(snapshot_pb2.SnapshotTensorMetadata, payload, path, frame_offset)
    if metadata.num_records != len(access.records) or not access.records:
        raise access.damage("a batch's record count disagrees with the index", frame_offset)
    return StoredBatch(metadata, types.of_batch(metadata.layout, named, path), frame_offset, access)


def check_size(file: File, entry: ShardEntry) -> None:
    """An unsealed shard may have grown since it was listed."""
    if file.size < entry.size_bytes or (entry.index_offset and file.size > entry.size_bytes):
        reason = f"the shard has {file.size} bytes, but the metadata lists {entry.size_bytes}"
        raise CorruptError(reason, file=file.path, offset=min(file.size, entry.size_bytes))


def read_index(file: File, entry: ShardEntry) -> native_pb2.ShardIndex:
    """The index of the very shard that `entry` lists. An unsealed one is scanned to make it."""
    check_size(file, entry)
    if entry.index_offset:
        last = read_frame(file, entry.index_offset, entry.size_bytes - entry.index_offset)
        index = parse(native_pb2.ShardIndex, last.payload, file.path, last.offset)
    else:
        last, index = _scan_index(file, entry)
    if last.checksum != entry.checksum:
        reason = "this is not the shard that the metadata lists: it was swapped or replaced"
        raise CorruptError(reason, file=file.path, offset=last.offset)
    if sum(batch.num_records for batch in index.batches) != entry.num_records:
        reason = "the shard's record count disagrees with the metadata"
        raise CorruptError(reason, file=file.path, offset=last.offset)
    return index


def _scan_index(file: File, entry: ShardEntry) -> tuple[Frame, native_pb2.ShardIndex]:
    last = header = read_frame(file, 0)
    index = native_pb2.ShardIndex(header_size_bytes=header.end, header_checksum=header.checksum)
    for last in scan_frames(file, entry.size_bytes):
        if last.kind == frames.BATCH:
            batch = parse(snapshot_pb2.SnapshotTensorMetadata, last.payload, file.path, last.offset)
            index.batches.add(
                frame_offset=last.offset,
                num_records=batch.num_records,
                tensor_metadata=last.payload,
            )
    return last, index


def read_header(file: File, index: native_pb2.ShardIndex) -> native_pb2.ShardHeader:
    frame = read_frame(file, 0, index.header_size_bytes)
    if frame.checksum != index.header_checksum:
        raise CorruptError("the header belongs to another shard", file=file.path, offset=0)
    return parse(native_pb2.ShardHeader, frame.payload, file.path, 0)


class Shard:
    """An open shard whose records are numbered from `first_record`."""

    def __init__(self, file: File, entry: ShardEntry, first_record: int, types: Types) -> None:
        try:
            index = read_index(file, entry)
            self._named = types.of_header(read_header(file, index), file.path)
        except SnapshotError as error:
            error.records = range(first_record, first_record + entry.num_records)
            raise
        self._file = file
        self._types = types
        self._batches = index.batches
        self.index_bytes = index.ByteSize()
        # Each batch's first record, and then the end of the last.
        self.starts = list(accumulate((b.num_records for b in index.batches), initial=first_record))

    def find(self, record: int) -> int:
        return bisect_right(self.starts, record) - 1

    def load(self, number: int, *, verify: bool, threads: int) -> tuple[StoredBatch, int]:
        """A batch, and the size of its index."""
        entry = self._batches[number]
        access = Access(self._file, verify, threads, range(*self.starts[number : number + 2]))
        payload = entry.tensor_metadata
        return load_batch(payload, entry.frame_offset, self._named, self._types, access), len(
            payload
        )
