"""One pass over a snapshot's shards, held to the counts that its folder claims."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from snapshot._formats.base import METADATA_NAME
from snapshot._formats.tensorflow.folder_layout import FolderLayout, Kind, Shard
from snapshot._formats.tensorflow.read import positions
from snapshot._formats.tensorflow.read.blocks import BLOCK_BYTES, Block
from snapshot._formats.tensorflow.read.interleave import interleave
from snapshot._formats.tensorflow.read.records import RecordFile
from snapshot._threads import Task
from snapshot.errors import CorruptError

# What the shards that are read side by side share, and the least that one of them gets.
_ALL_WINDOWS_BYTES = 16 << 20
_MIN_WINDOW_BYTES = 4 << 10
_MAX_READ_AHEAD_BYTES = 16 << 20


def share_out(layout: FolderLayout, cycle_length: int | None) -> tuple[int, int]:
    """How many shards are read side by side, and the window of each."""
    slots = 1 if layout.kind is Kind.LEGACY else cycle_length or len(layout.shards)
    slots = max(min(slots, len(layout.shards)), 1)
    return slots, min(max(_ALL_WINDOWS_BYTES // slots, _MIN_WINDOW_BYTES), BLOCK_BYTES)


def check_file_count(layout: FolderLayout, number: int, count: int) -> None:
    if count < (claimed := layout.files[number].num_records or 0):
        reason = f"the chunk holds {count} records, but its name claims {claimed}"
        raise CorruptError(reason, file=layout.path_of(number))


def check_shard_counts(layout: FolderLayout, counts: Sequence[int], stride: int | None) -> None:
    if sum(counts) < (claimed := layout.num_records or 0):
        reason = f"it claims {claimed} records, but the shards hold {sum(counts)}"
        raise CorruptError(reason, file=layout.folder.path_of(METADATA_NAME))
    if stride and layout.is_finished:
        positions.check_none_missing(layout, counts, stride)


@dataclass(frozen=True)
class Reading:
    """How a snapshot is read. `stride` is that of its position column, if it has one."""

    layout: FolderLayout
    verify: bool
    cycle_length: int | None
    stride: int | None

    def blocks(self, start: int, threads: int) -> Iterator[Block]:
        """The records from `start` on, read one block ahead of the caller."""
        pid, blocks = os.getpid(), self._blocks(start)
        task = _read_ahead(blocks, threads)
        while block := task():
            is_huge = len(block.data) > _MAX_READ_AHEAD_BYTES
            task = _read_ahead(blocks, 1 if is_huge else threads)
            start += len(block)
            yield block
            del block  # or a huge record would outlive the reading of the next
            if pid != os.getpid():  # the thread that was reading ahead did not survive the fork
                pid, blocks = os.getpid(), self._blocks(start)
                task = _read_ahead(blocks, threads)

    def _blocks(self, skipped: int) -> Iterator[Block]:
        slots, window = share_out(self.layout, self.cycle_length)
        readers = [_ShardReader(self, shard, window) for shard in self.layout.shards]
        for block in interleave((reader.read for reader in readers), slots):
            if skipped < len(block):
                yield block[skipped:]
            skipped = max(skipped - len(block), 0)
            del block
        check_shard_counts(self.layout, [reader.count for reader in readers], self.stride)


def _read_ahead(blocks: Iterator[Block], threads: int) -> Callable[[], Block | None]:
    return Task(lambda: next(blocks, None), threads).result


class _ShardReader:
    """Not a generator, whose variables would keep a block alive for each of thousands of shards."""

    def __init__(self, reading: Reading, shard: Shard, window: int) -> None:
        self.count = 0
        self._reading = reading
        self._id = shard.id
        self._window = window
        self._unread = shard.files
        self._file: RecordFile | None = None

    def read(self) -> Block | None:
        layout, verify, stride = self._reading.layout, self._reading.verify, self._reading.stride
        while self._unread:
            number = self._unread[0]
            if self._file is None:
                self._file = RecordFile(layout, number, window=self._window, verify=verify)
            if block := self._file.read():
                if stride:
                    positions.check_positions(layout, block, self._id + self.count * stride, stride)
                self.count += len(block)
                return block
            check_file_count(layout, number, self.count)  # a chunk is a shard of its own
            self._file, self._unread = None, self._unread[1:]
        return None
