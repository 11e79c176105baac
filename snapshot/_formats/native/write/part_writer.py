"""Writing a part: batches are packed on several threads, and go in order into rolling shards."""

from collections import deque
from collections.abc import Iterator
from functools import partial

from snapshot._formats.native.folder.run_files import is_shard_file, shard_name
from snapshot._formats.native.read.shard import open_shard_file
from snapshot._formats.native.read.walk import Walk, Whole
from snapshot._formats.native.spec.entries import ShardEntry
from snapshot._formats.native.spec.schemas import encode_schema, header_contents
from snapshot._formats.native.write.packing import STREAMED_BYTES, PackedBatch, Packer
from snapshot._formats.native.write.shard_writer import ShardWriter
from snapshot._formats.sink import SinkOptions
from snapshot._model.columns import Column, size_bytes
from snapshot._model.types import Node
from snapshot._proto import native_pb2
from snapshot._storage import Folder
from snapshot._threads import Backlog
from snapshot.errors import CorruptError, SnapshotError

# Keeps the other threads busy while this one waits for the disk.
_SPARE_BATCHES = 2
_COMPRESSES = {"auto": True, "zstd": True, "none": False}


def compresses(compression: str) -> bool:
    if compression.lower() not in _COMPRESSES:
        raise ValueError(f"compression is 'zstd' or 'none' in this format, not {compression!r}")
    return _COMPRESSES[compression.lower()]


class PartWriter:
    """`identity` is the part's shard header, without what changes from shard to shard."""

    def __init__(
        self, folder: Folder, identity: native_pb2.ShardHeader, options: SinkOptions
    ) -> None:
        self._folder = folder
        self._run = folder.child(identity.run_id)
        self._identity = identity
        self._options = options
        self._new_packer = partial(
            Packer,
            compress=compresses(options.compression),
            threads=options.threads,
            bytes_elsewhere=options.bytes_elsewhere,
        )
        self._packer = self._new_packer()
        # The batches that are not yet in a shard, and the call that packs each, in step.
        self._unwritten: deque[tuple[Node, Column]] = deque()
        self._packing = Backlog[PackedBatch](options.threads)
        # Those that the batches in its shards need.
        self.features: frozenset[str] = frozenset()
        self._sealed: list[ShardEntry] = []
        self._num_records = 0
        self._shard: ShardWriter | None = None
        self._contents: list[object] = []
        self._node: Node | None = None
        self._layout = b""

    def resume(self, shards: tuple[ShardEntry, ...], features: frozenset[str]) -> None:
        """Continue after a checkpoint's shards, once all of them verify. Later work is dropped."""
        self.features = features
        for entry in shards:
            file = open_shard_file(self._folder, entry)
            walk = Walk(file, entry, first_record=self._num_records, threads=self._options.threads)
            batches = [(b.frame, len(b.records), b.raw_bytes, b.node) for b in _all_whole(walk)]
            self._num_records += entry.num_records
            if entry.index_offset:
                self._sealed.append(entry)
                continue
            assert walk.header is not None
            output = self._folder.reopen(entry.name, entry.size_bytes)
            self._shard = ShardWriter(entry.name, output, walk.header)
            for frame in walk.dictionaries:
                self._shard.count_dictionary(frame)
            for frame, num_records, raw_bytes, node in batches:
                self._shard.count_batch(frame, num_records, raw_bytes)
                self._contents = header_contents(node)
        if not self._folder.can_lock:
            return  # the other shards may be those of a writer that is about to commit
        kept = {entry.name.partition("/")[2] for entry in shards}
        for found in reversed(self._run.entries()):
            if is_shard_file(found) and found.name not in kept:
                self._run.remove(found.name)

    def write(self, node: Node, column: Column) -> None:
        threads = self._options.threads
        if (contents := header_contents(node)) != self._contents:
            self.drain()  # a shard's header has the names and attrs of all its batches
            self._seal_shard()
            self._contents = contents
        is_large = size_bytes(column) > STREAMED_BYTES  # too large to keep several in memory
        self._packing.add(self._packer.prepare(node, column))
        self._unwritten.append((node, column))
        self._append_until(0 if is_large or threads == 1 else threads + _SPARE_BATCHES)

    def drain(self) -> None:
        self._append_until(0)

    def sync(self) -> tuple[ShardEntry, ...]:
        """Make everything durable, and list it. The last shard stays open where it can."""
        if not self._folder.can_reopen:
            return self.seal()
        self.drain()
        if self._shard is not None:
            self._shard.sync()
        self._run.sync()
        return (*self._sealed, *([] if self._shard is None else [self._shard.entry]))

    def seal(self) -> tuple[ShardEntry, ...]:
        self.drain()
        self._seal_shard()
        self._run.sync()
        return tuple(self._sealed)

    def abandon(self) -> None:
        self._packing.abandon()
        self._unwritten.clear()
        if self._shard is not None:
            self._shard.abandon()
            self._shard = None

    def _append_until(self, in_flight: int) -> None:
        while len(self._packing) > in_flight:
            node, _ = self._unwritten.popleft()
            batch = self._packing.next_result()
            self.features |= batch.features
            if node is not self._node:
                self._node = node
                self._layout = encode_schema(node, as_layout=True).SerializeToString()
            shard = self._shard_for(node)
            shard.append(self._layout, batch)
            self._num_records += batch.num_records
            if shard.is_full(self._options.max_shard_bytes):
                self._seal_shard()

    def _shard_for(self, node: Node) -> ShardWriter:
        if self._shard is None:
            header = native_pb2.ShardHeader(
                schema=encode_schema(node),
                sequence=len(self._sealed),
                first_record=self._num_records,
                required_features=sorted(self.features),
            )
            header.MergeFrom(self._identity)
            name = f"{header.run_id}/{shard_name(header.sequence, header.part, header.attempt)}"
            self._shard = ShardWriter.start(name, self._folder.create(name), header)
        return self._shard

    def _seal_shard(self) -> None:
        if self._shard is not None:
            self._sealed.append(self._shard.seal())
            self._shard = None
            if self._packer.has_dictionaries:
                self._start_afresh()

    def _start_afresh(self) -> None:
        """A dictionary holds pieces of records, which must not spread to other shards."""
        self._packer = self._new_packer()
        self._packing.abandon()
        for node, column in self._unwritten:
            self._packing.add(self._packer.prepare(node, column))


def _all_whole(walk: Walk) -> Iterator[Whole]:
    for step in walk:
        if isinstance(step, SnapshotError):
            if isinstance(step, CorruptError):
                step.reason += "; this was checkpointed, so resuming would lose records"
                step.reason += " (`snapshot recover` saves the rest)"
            raise step
        yield step
