"""One pass over a snapshot's shards, held to the counts that its folder claims."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from snapshot._formats.base import METADATA_NAME
from snapshot._formats.tensorflow.folder_layout import FolderLayout, Kind, Shard
from snapshot._formats.tensorflow.read import positions
from snapshot._formats.tensorflow.read.blocks import BLOCK_BYTES, Block, scale_for
from snapshot._formats.tensorflow.read.interleave import interleave
from snapshot._formats.tensorflow.read.records import RecordFile
from snapshot._formats.tensorflow.spec.streams import Codec
from snapshot._threads import Task
from snapshot.errors import CorruptError, SnapshotError

# What the shards that are read side by side share, and the least that one of them gets.
_ALL_WINDOWS_BYTES = 16 << 20
_MIN_WINDOW_BYTES = 4 << 10
_MIN_THREADED_WINDOW_BYTES = 256 << 10  # a snappy block of TensorFlow's
_MAX_READ_AHEAD_BYTES = 16 << 20


def share_out(layout: FolderLayout, cycle_length: int | None) -> tuple[int, int]:
    """How many shards are read side by side, and the window of each."""
    slots = 1 if layout.kind is Kind.LEGACY else cycle_length or len(layout.shards)
    slots = max(min(slots, len(layout.shards)), 1)
    window = min(max(_ALL_WINDOWS_BYTES // slots, _MIN_WINDOW_BYTES), BLOCK_BYTES)
    return slots, window * scale_for(len(layout.codes) // slots)


@dataclass
class Checks:
    """What the shards are held to as they are read. These raise at the first damage."""

    layout: FolderLayout
    window: int
    stride: int | None
    verify: bool
    threads: int = 1  # that decompress each file

    def open_file(self, number: int) -> RecordFile:
        return RecordFile(
            self.layout, number, window=self.window, verify=self.verify, threads=self.threads
        )

    def check_positions(self, block: Block, shard_id: int, count: int) -> None:
        """`count` records of the shard came before the block."""
        if self.stride:
            first = shard_id + count * self.stride
            positions.check_positions(self.layout, block, first, self.stride)

    def sound_part(self, block: Block) -> tuple[Block, SnapshotError | None]:
        """The records to hand on, and the damage that follows them."""
        return block, None

    def end_file(self, number: int, count: int, damage: SnapshotError | None) -> None:
        if damage:
            raise damage

    def check_counts(self, counts: Sequence[int]) -> None:
        if sum(counts) < (claimed := self.layout.num_records or 0):
            reason = f"it claims {claimed} records, but the shards hold {sum(counts)}"
            raise CorruptError(reason, file=self.layout.folder.path_of(METADATA_NAME))
        if self.stride and self.layout.is_finished:
            positions.check_none_missing(self.layout, counts, self.stride)


class ShardReader:
    """Not a generator, whose variables would keep a block alive for each of thousands of shards."""

    def __init__(self, shard: Shard, checks: Checks) -> None:
        self.count = 0
        self.file: RecordFile | None = None
        self._id = shard.id
        self._checks = checks
        self._unread = shard.files
        self._count_before_file = 0

    def read(self) -> Block | None:
        """The next records; None after the shard's last file."""
        while self._unread:
            number = self._unread[0]
            try:
                block, damage = self._read_file(number)
            except SnapshotError as error:
                block, damage = None, error
            self.count += len(block or ())
            if damage or block is None:
                self._checks.end_file(number, self.count - self._count_before_file, damage)
                self.file, self._unread = None, self._unread[1:]
                self._count_before_file = self.count
            if block:
                return block
        return None

    def _read_file(self, number: int) -> tuple[Block | None, SnapshotError | None]:
        self.file = self.file or self._checks.open_file(number)
        if block := self.file.read():
            self._checks.check_positions(block, self._id, self.count)
            return self._checks.sound_part(block)
        layout = self._checks.layout
        # Only a chunk's name has a count, and a chunk is a shard of its own.
        if self.count < (claimed := layout.files[number].num_records or 0):
            reason = f"the chunk holds {self.count} records, but its name claims {claimed}"
            raise CorruptError(reason, file=layout.path_of(number))
        return None, None


@dataclass(frozen=True)
class Reading:
    """How a snapshot is read. `stride` is that of its position column, if it has one."""

    layout: FolderLayout
    verify: bool
    cycle_length: int | None
    stride: int | None

    def blocks(self, start: int, threads: int) -> Iterator[Block]:
        """The records from `start` on, while other threads work ahead of the caller."""
        pid, blocks = os.getpid(), self._start(start, threads)
        while block := next(blocks, None):
            start += len(block)
            yield block
            del block  # or a huge record would outlive the reading of the next
            if pid != os.getpid():  # the threads that were working ahead did not survive the fork
                pid, blocks = os.getpid(), self._start(start, threads)

    def _start(self, start: int, threads: int) -> Iterator[Block]:
        """Decompressing frees the interpreter, so it is the best work to give other threads."""
        slots, window = share_out(self.layout, self.cycle_length)
        checks = Checks(self.layout, window, self.stride, self.verify)
        has_room = threads > 1 and window >= _MIN_THREADED_WINDOW_BYTES
        if has_room and self.layout.files and checks.open_file(0).codec is not Codec.NONE:
            return _read_all(replace(checks, threads=max(threads // slots, 2)), slots, start)
        return _one_ahead(_read_all(checks, slots, start), threads)


def _read_all(checks: Checks, slots: int, skipped: int) -> Iterator[Block]:
    readers = [ShardReader(shard, checks) for shard in checks.layout.shards]
    for block in interleave((r.read for r in readers), slots, len(checks.layout.codes)):
        if skipped < len(block):
            yield block[skipped:]
        skipped = max(skipped - len(block), 0)
        del block
    checks.check_counts([reader.count for reader in readers])


def _one_ahead(blocks: Iterator[Block], threads: int) -> Iterator[Block]:
    task = Task(lambda: next(blocks, None), threads)
    while block := task.result():
        is_huge = len(block.data) > _MAX_READ_AHEAD_BYTES
        task = Task(lambda: next(blocks, None), 1 if is_huge else threads)
        yield block
        del block
