"""Opening a shard, and finding its batches."""

from array import array
from bisect import bisect_right
from copy import copy
from itertools import accumulate, chain

from snapshot._formats.native.read.batch import StoredBatch
from snapshot._formats.native.read.batch_type import BatchType
from snapshot._formats.native.read.table import Place
from snapshot._formats.native.spec import frames, zstd
from snapshot._formats.native.spec.entries import FieldMap, ShardEntry, top_names
from snapshot._formats.native.spec.features import check_features
from snapshot._formats.native.spec.frames import Frame, parse, read_frame, scan_frames
from snapshot._formats.native.spec.outline import read_extent, read_outline
from snapshot._formats.native.spec.schemas import decode_schema
from snapshot._formats.protobuf_wire import field_spans
from snapshot._model.columns.selection import project, select
from snapshot._model.types import Node, Struct
from snapshot._model.types.field_attrs import without_attrs
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Mismatch
from snapshot._proto import native_pb2, snapshot_pb2
from snapshot._storage import Bytes, File, Folder
from snapshot.errors import CorruptError, NotFoundError, SnapshotError

_MAX_CACHED_TYPES = 32
_BATCHES_FIELD = native_pb2.ShardIndex.BATCHES_FIELD_NUMBER
# Starts the name of a field that was dropped or replaced. No real name can hold a lone surrogate.
_UNUSED = "\ud800"
# Estimates of the memory that an open shard, and each of its batches, takes.
_SHARD_BYTES, _BATCH_BYTES = 3 << 10, 320


class Types:
    """Decodes the types in headers and batches, of which a snapshot has few distinct ones.

    Given the snapshot's `root`, it also checks that each batch's type is within it.
    """

    def __init__(self, root: Node | None = None) -> None:
        self._root = root
        self._headers: dict[bytes, Node] = {}
        self._layouts: dict[tuple[object, ...], tuple[Node, BatchType]] = {}

    def of_header(self, header: native_pb2.ShardHeader, path: str) -> Node:
        check_features(header.required_features, path)
        key = header.schema.SerializeToString()
        node = self._headers.get(key)
        if node is None:
            if len(self._headers) >= _MAX_CACHED_TYPES:
                self._headers.clear()
            node = self._headers[key] = decode_schema(header.schema, path)
        return node

    def of_batch(
        self,
        batch: snapshot_pb2.SnapshotTensorMetadata,
        named: Node,
        path: str,
        fields: FieldMap | None,
    ) -> BatchType:
        layout, coded = batch.layout, frozenset([strings.tensor for strings in batch.coded_strings])
        found = self._layouts.get(key := (id(named), layout, coded, fields))
        if found is None:
            node = decode_schema(parse(native_pb2.Schema, layout, path), path, names_from=named)
            if len(self._layouts) >= _MAX_CACHED_TYPES:
                self._layouts.clear()
            # Holding `named` keeps its id from being reused.
            found = self._layouts[key] = named, self._admit(node, coded, path, fields)
        return found[1]

    def _admit(
        self, node: Node, coded: frozenset[int], path: str, fields: FieldMap | None
    ) -> BatchType:
        try:
            if fields is not None:
                node = _renamed(node, fields)
                self._check_supplied(node, fields.names)
            elif self._root is not None and without_attrs(node) == without_attrs(self._root):
                node = self._root  # so that later comparisons are by identity
            elif self._root is not None and join(self._root, node) != self._root:
                raise Mismatch("it is wider")
            return BatchType(node, coded)
        except (Mismatch, ValueError, OverflowError) as error:
            reason = f"a batch's type disagrees with the schema: {error}"
            raise CorruptError(reason, file=path) from None

    def _check_supplied(self, node: Node, names: tuple[str, ...]) -> None:
        if self._root is not None:
            selection = select((name,) for name in names)
            wanted = project(self._root, selection)
            if join(wanted, project(node, selection)) != wanted:
                raise Mismatch("it is wider")


def _renamed(node: Node, fields: FieldMap) -> Node:
    """A batch's type, under the names that the snapshot has for its fields now."""
    names, stored = dict(zip(fields.stored_names, fields.names, strict=True)), top_names(node)
    if not (isinstance(node, Struct) and stored and names.keys() <= set(stored)):
        raise Mismatch("it lacks a field")
    return Struct(tuple(names.get(name, _UNUSED + name) for name in stored), node.children)


def load_batch(
    payload: Bytes,
    frame_offset: int,
    named: Node,
    types: Types,
    place: Place,
    fields: FieldMap | None,
) -> StoredBatch:
    path = place.file.path
    metadata = parse(snapshot_pb2.SnapshotTensorMetadata, payload, path, frame_offset)
    if metadata.num_records != len(place.records) or not place.records:
        raise place.damage("a batch's record count disagrees with the index", frame_offset)
    return StoredBatch(metadata, types.of_batch(metadata, named, path, fields), frame_offset, place)


class Dictionaries:
    """The zstd dictionaries in a shard's index. Those that an outline left out are read on use."""

    __slots__ = ("_extents", "_file", "_loaded", "size_bytes")

    def __init__(self, file: File, index: native_pb2.ShardIndex) -> None:
        self._file = file
        self._loaded = dictionaries_of(index)
        extents = (found.content_extent for found in index.dictionaries if not found.content)
        self._extents = {extent.checksum: copy(extent) for extent in extents}
        sizes = (len(d.content) + d.content_extent.size_bytes for d in index.dictionaries)
        self.size_bytes = 3 * sum(sizes)  # zstd keeps a copy, and tables of its own

    def find(self, checksum: int) -> zstd.Dictionary | None:
        if checksum not in self._loaded and checksum in self._extents:
            content = read_extent(self._file, self._extents[checksum])
            self._loaded[checksum] = zstd.Dictionary(content)
        return self._loaded.get(checksum)


def dictionaries_of(index: native_pb2.ShardIndex) -> dict[int, zstd.Dictionary]:
    """By their checksums."""
    found = (zstd.Dictionary(entry.content) for entry in index.dictionaries if entry.content)
    return {dictionary.checksum: dictionary for dictionary in found}


def open_shard_file(folder: Folder, entry: ShardEntry, *, mapped: bool = False) -> File:
    try:
        return folder.open(entry.name, mapped=mapped)
    except NotFoundError as error:
        reason = (
            "the shard is missing; if the snapshot was edited or overwritten since, open it again"
        )
        raise CorruptError(reason, file=error.file, offset=0) from None


def check_size(file: File, entry: ShardEntry) -> None:
    """An unsealed shard may have grown since it was listed."""
    if file.size < entry.size_bytes or (entry.index_offset and file.size > entry.size_bytes):
        reason = f"the shard has {file.size} bytes, but the metadata lists {entry.size_bytes}"
        raise CorruptError(reason, file=file.path, offset=min(file.size, entry.size_bytes))


def read_index(file: File, entry: ShardEntry) -> native_pb2.ShardIndex:
    """The index of the very shard that `entry` lists. An unsealed one is scanned to make it."""
    check_size(file, entry)
    if entry.index_offset:
        file.will_read([(0, 1), (entry.index_offset, entry.size_bytes - entry.index_offset)])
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
        if last.kind == frames.DICTIONARY:
            index.dictionaries.add(frame_offset=last.offset, content=last.payload)
        elif last.kind == frames.BATCH:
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

    __slots__ = (
        "_dictionaries",
        "_fields",
        "_file",
        "_index",
        "_named",
        "_spans",
        "_types",
        "starts",
    )

    def __init__(self, folder: Folder, entry: ShardEntry, first_record: int, types: Types) -> None:
        try:
            # A resumed writer cuts an unsealed shard, which would crash whoever maps it.
            file = open_shard_file(folder, entry, mapped=bool(entry.index_offset))
            # From a store, one large request is quicker than several small ones.
            outline = None if file.mapping is None else read_outline(file, entry)
            index = outline or read_index(file, entry)
            self._named = types.of_header(read_header(file, index), file.path)
        except SnapshotError as error:
            error.records = range(first_record, first_record + entry.num_records)
            raise
        self._file = file
        self._types = types
        self._fields = entry.fields
        self._dictionaries = Dictionaries(file, index)
        # Each batch's first record, and then the end of the last.
        self.starts = list(accumulate((b.num_records for b in index.batches), initial=first_record))
        # An index is large, so one that is in a map stays there instead of on the heap.
        is_in_map = file.mapping is not None and outline is None
        self._index: Bytes = (
            frames.payload_of(file.view[entry.index_offset :])
            if is_in_map
            else index.SerializeToString()
        )
        self._spans = array("Q", chain.from_iterable(field_spans(self._index, _BATCHES_FIELD)))

    @property
    def num_batches(self) -> int:
        return len(self.starts) - 1

    @property
    def size_bytes(self) -> int:
        """Roughly, in memory."""
        index_bytes = len(self._index) if isinstance(self._index, bytes) else 0
        return (
            _SHARD_BYTES
            + _BATCH_BYTES * len(self.starts)
            + self._dictionaries.size_bytes
            + index_bytes
        )

    def find(self, record: int) -> int:
        return bisect_right(self.starts, record) - 1

    def load(self, number: int) -> StoredBatch:
        start, stop = self._spans[2 * number : 2 * number + 2]
        batch = parse(native_pb2.ShardIndex.Batch, self._index[start:stop], self._file.path)
        place = Place(self._file, range(*self.starts[number : number + 2]), self._dictionaries.find)
        return load_batch(
            batch.tensor_metadata, batch.frame_offset, self._named, self._types, place, self._fields
        )
