"""The bytes of a record file, with the compression that wraps the whole file undone."""

import zlib
from abc import ABC, abstractmethod
from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import StrEnum
from functools import partial
from typing import Any

import numpy as np
from isal import isal_zlib

from snapshot._formats.protobuf_wire import read_varint
from snapshot._formats.tensorflow.spec import snappy_blocks
from snapshot._formats.tensorflow.spec.snappy_blocks import OPENING_BYTES, SIZE_BYTES
from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array
from snapshot._storage import File
from snapshot._threads import Task
from snapshot.errors import CorruptError, SnapshotError

_MAX_DEFLATE_RATIO = 1040  # no valid stream expands by more
_MAX_STEP_BYTES = 1 << 20
# ISA-L inflates three times as fast as zlib, but with twice the state, which tells where
# thousands of files are read side by side, each through a small window.
_MIN_ISAL_WINDOW_BYTES = 64 << 10
# A deflated file is read in pieces, of which this many make a window.
_PIECES_PER_WINDOW = 4
_NOTHING = np.empty(0, np.uint8)


class Codec(StrEnum):
    NONE = "none"
    GZIP = "gzip"
    ZLIB = "zlib"
    SNAPPY = "snappy"


class Stream(ABC):
    """A reader for one thread, which holds about `window` bytes between reads and no descriptor.

    A read is short only where the bytes end. If that is before the file does, `damage` says why.
    """

    def __init__(self, file: File, size: int, window: int, max_ratio: int) -> None:
        self.path = file.path
        self.window = window
        self.offset = 0
        self.max_size = size * max_ratio
        self.damage: CorruptError | None = None
        self.is_cut = False  # whether the damage is only that the file ends too soon
        self._file = file
        self._size = size

    @property
    def position(self) -> int:
        """How far into the file the reads have come."""
        return self.offset

    @abstractmethod
    def read(self, size: int) -> Array: ...

    @abstractmethod
    def unread(self, tail: Array) -> None:
        """Take back the end of the last read."""

    @abstractmethod
    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[Array]:
        """The bytes of each `(offset, size)`, given in order."""

    def rest(self) -> None:  # noqa: B027
        """Let go of what is past the window and can be had again."""


def open_stream(file: File, size: int, codec: Codec, window: int, threads: int = 1) -> Stream:
    """A stream of the file's first `size` bytes.

    With several `threads`, those decompress the next few windows while the caller works.
    """
    if codec is Codec.NONE:
        return _Plain(file, size, window, 1)
    if codec is Codec.SNAPPY:
        return _Snappy(file, size, window, threads)
    if threads > 1:
        return _DeflateAhead(file, size, window, codec, threads)
    return _Deflate(file, size, window, codec)


class _Plain(Stream):
    def read(self, size: int) -> Array:
        size = min(size, self._size - self.offset)
        if not size:
            return _NOTHING
        data = self._file.read(self.offset, size)
        self.offset += size
        return np.frombuffer(data, np.uint8)

    def unread(self, tail: Array) -> None:
        self.offset -= len(tail)

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[Array]:
        return [np.frombuffer(data, np.uint8) for data in self._file.read_many(ranges)]


class _Compressed(Stream):
    def __init__(self, file: File, size: int, window: int, max_ratio: int) -> None:
        super().__init__(file, size, window, max_ratio)
        self._held: deque[Array] = deque()  # the bytes from `offset` to `_produced`
        self._produced = 0

    @abstractmethod
    def _produce(self, wanted: int) -> Array | None:
        """Some more bytes, perhaps none yet; None at the end."""

    @abstractmethod
    def _approach(self, offset: int) -> None:
        """Make sure that `_produced` is not past `offset`, and is near it if that is cheap."""

    def read(self, size: int) -> Array:
        data = allocate(min(size, self.max_size - self.offset))
        filled = 0
        while filled < len(data) and (chunk := self._next(len(data) - filled)) is not None:
            data[filled : filled + len(chunk)] = chunk
            filled += len(chunk)
        return data[:filled]

    def read_chunks(self, size: int) -> list[Array]:
        """Like `read`, but without the copy that joins them."""
        chunks, stop = [], self.offset + size
        while self.offset < stop and (chunk := self._next(stop - self.offset)) is not None:
            chunks.append(chunk)
        return chunks

    def _next(self, limit: int) -> Array | None:
        while not self._held:
            if self.damage or (chunk := self._produce(min(limit, _MAX_STEP_BYTES))) is None:
                return None
            self._produced += len(chunk)
            if self._produced > self.offset:  # which a seek may have put ahead
                self._held.append(chunk[self.offset - self._produced :])
        chunk = self._held.popleft()
        if len(chunk) > limit:
            self._held.appendleft(chunk[limit:])
        self.offset += min(len(chunk), limit)
        return chunk[:limit]

    def unread(self, tail: Array) -> None:
        if len(tail):
            self._held.appendleft(tail.copy() if len(tail) <= self.window else tail)
            self.offset -= len(tail)

    def read_ranges(self, ranges: Sequence[tuple[int, int]]) -> list[Array]:
        pieces = []
        for offset, size in ranges:
            self._seek(offset)
            pieces.append(self.read(size))
        return pieces

    def _seek(self, offset: int) -> None:
        if self.offset <= offset < self._produced:
            while self.offset < offset:
                self._next(offset - self.offset)
        else:
            self._held.clear()
            self._approach(offset)
            self.offset = offset

    def _fail(self, reason: str, offset: int | None = None, *, is_cut: bool = False) -> None:
        self.damage = CorruptError(reason, file=self.path, offset=offset)
        self.is_cut = is_cut


class _Deflate(_Compressed):
    """Gzip or zlib. A resumed save leaves several streams in a file, end to end."""

    def __init__(self, file: File, size: int, window: int, codec: Codec) -> None:
        super().__init__(file, size, window, _MAX_DEFLATE_RATIO)
        self._codec = codec
        self._library: Any = isal_zlib if window >= _MIN_ISAL_WINDOW_BYTES else zlib
        self._suspect_from: int | None = None
        self._piece_bytes = window // _PIECES_PER_WINDOW
        self._early_pieces: dict[int, memoryview] = {}  # by where they start in the file
        self._restart()

    @property
    def position(self) -> int:
        return self._input_end - len(self._input)

    def read_early(self) -> None:
        """Read the window of input after the one that another thread is inflating."""
        due = range(self._input_end, self._size, self._piece_bytes)[: 2 * _PIECES_PER_WINDOW]
        for start in self._early_pieces.keys() - due:  # that thread got there first
            self._early_pieces.pop(start, None)
        with suppress(SnapshotError):  # it comes again when its piece is due
            for start in due[_PIECES_PER_WINDOW:]:
                if start not in self._early_pieces:
                    self._early_pieces[start] = self._read_piece(start)

    def _read_piece(self, start: int) -> memoryview:
        return self._file.read(start, min(self._piece_bytes, self._size - start))

    def _restart(self) -> None:
        self._inflater: Any = None
        self._input = memoryview(b"")
        self._input_end = self._produced = 0

    def _approach(self, offset: int) -> None:
        if offset < self._produced:
            self._restart()

    def _produce(self, wanted: int) -> Array | None:
        if not self._input and self._input_end < self._size:
            early = self._early_pieces.pop(self._input_end, None)
            self._input = early or self._read_piece(self._input_end)
            self._input_end += len(self._input)
        if self._inflater is None:
            if not self._input:
                return None
            self._inflater = self._library.decompressobj(31 if self._codec is Codec.GZIP else 15)
        position, fed = self.position, self._input
        if self._suspect_from is not None:
            fed = fed[: max(self._suspect_from - position, 1)]
        if self._produced < self.offset:
            wanted = min(self.offset - self._produced, _MAX_STEP_BYTES)
        try:
            chunk = self._inflater.decompress(fed, wanted)
        except self._library.error:
            return self._find_damage(position)
        left = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
        self._input = self._input[len(fed) - len(left) :]
        if self._inflater.eof:
            self._inflater = None
        elif not chunk and not fed:
            self._fail(f"the {self._codec} stream is cut short", self._size, is_cut=True)
        return np.frombuffer(chunk, np.uint8)

    def _find_damage(self, position: int) -> Array | None:
        """A call that fails returns nothing, so go over its input again a byte at a time."""
        if self._suspect_from is not None:
            self._fail(f"the {self._codec} stream is damaged, here or before", position)
            return None
        self._suspect_from = max(position - 8, 0)  # ISA-L takes in a few bytes early
        self._library = zlib
        self._restart()
        return _NOTHING


class _DeflateAhead(_Compressed):
    """Deflate can only be undone in order, so one other thread keeps a window ahead."""

    def __init__(self, file: File, size: int, window: int, codec: Codec, threads: int) -> None:
        super().__init__(file, size, window, _MAX_DEFLATE_RATIO)
        self._source = _Deflate(file, size, window, codec)
        self._chunks = _inflate_ahead(self._source, threads)

    @property
    def position(self) -> int:
        return self._source.position

    def _approach(self, offset: int) -> None:
        assert offset >= self._produced, "a stream that works ahead is read from front to back"

    def _produce(self, wanted: int) -> Array | None:
        if (chunk := next(self._chunks, None)) is None:
            self.damage, self.is_cut = self._source.damage, self._source.is_cut
        return chunk


def _inflate_ahead(source: _Deflate, threads: int) -> Iterator[Array]:
    inflate = partial(source.read_chunks, source.window)
    task = Task(inflate, threads)
    while chunks := task.result():
        task = Task(inflate, threads)
        source.read_early()
        yield from chunks


class _Snappy(_Compressed):
    """Takes the blocks that other threads have expanded, and goes on alone where they stop."""

    def __init__(self, file: File, size: int, window: int, threads: int) -> None:
        super().__init__(file, size, window, snappy_blocks.MAX_RATIO)
        # Where each block seen so far starts, in the stream and in the file.
        self._offsets, self._positions = array("q", [0]), array("q", [0])
        self._block = 0
        self._input, self._input_start = memoryview(b""), 0
        self._ahead: Iterator[tuple[int, Array]] = iter(())
        self._max_held_bytes = window
        if threads > 1:
            self._ahead = snappy_blocks.expand_ahead(file, size, window, threads)
            self._max_held_bytes *= snappy_blocks.MAX_BLOCK_WINDOWS

    @property
    def position(self) -> int:
        return self._positions[self._block]

    def _approach(self, offset: int) -> None:
        self._ahead = iter(())
        self._block = bisect_right(self._offsets, offset) - 1
        self._produced = self._offsets[self._block]
        self.damage = None

    def rest(self) -> None:
        if len(self._input) > 2 * self.window:
            self._input = memoryview(b"")
        if self._block and self._produced - self._offsets[self._block - 1] > self._max_held_bytes:
            self._held.clear()
            self._approach(self.offset)

    def _read_input(self, position: int, size: int, wanted: int) -> memoryview:
        start = position - self._input_start
        if start < 0 or start + size > len(self._input):
            ahead = min(max(size + OPENING_BYTES, wanted), self._size - position)
            self._input, self._input_start, start = self._file.read(position, ahead), position, 0
        return self._input[start : start + size]

    def _produce(self, wanted: int) -> Array | None:
        if (position := self.position) == self._size:
            return None
        if ready := next(self._ahead, None):
            size, chunk = ready
            self._advance(size, len(chunk))
            return chunk
        opening = self._read_input(position, OPENING_BYTES, wanted)
        size = int.from_bytes(opening[:SIZE_BYTES], "big")
        if position + SIZE_BYTES + size > self._size:
            self._fail("the file ends inside a snappy block", position, is_cut=True)
            return None
        try:
            expanded, chunk = read_varint(opening, SIZE_BYTES)[0], _NOTHING
            is_passed_over = self._produced + expanded < self.offset
            if not is_passed_over:
                block = self._read_input(position + SIZE_BYTES, size, wanted)
                chunk = snappy_blocks.expand_snappy(block)
        except ValueError:
            self._fail("a snappy block is damaged", position)
            return None
        self._advance(size, expanded)
        self._produced += expanded * is_passed_over
        return chunk

    def _advance(self, size: int, expanded: int) -> None:
        """Go on to the next block, after one of these sizes."""
        self._block += 1
        if self._block == len(self._offsets):
            self._offsets.append(self._offsets[-1] + expanded)
            self._positions.append(self._positions[-1] + SIZE_BYTES + size)
