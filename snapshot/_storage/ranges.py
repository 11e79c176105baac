"""Reading an object through ranged requests: few of them, and several at once."""

import os
import secrets
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np

from snapshot._storage.base import File
from snapshot._storage.retries import attempt
from snapshot._storage.stores import Handle, Store
from snapshot._threads import Pool
from snapshot.errors import CorruptError

CONCURRENT_READS = 16
MAX_REQUEST_BYTES = 8 << 20
# Fetching this much that nobody wants costs less than another request.
MAX_GAP_BYTES = 128 << 10

# When an object has shrunk, pyarrow's S3 client reports a full read and leaves the rest of the
# buffer as it was. So each request asks for a little more, into bytes that hold this.
_CANARY = secrets.token_bytes(8)

# Not the shared pool, whose workers may not wait for each other, yet do most of the reading.
_pool = Pool(CONCURRENT_READS, "snapshot-request")


class ChangedError(CorruptError):
    """An object is no longer the one that was opened."""


@dataclass
class Span:
    """One request, and the stretches of the file that it fills buffers with."""

    start: int
    stop: int
    targets: list[tuple[int, memoryview]]


def _plan(targets: Iterable[tuple[int, memoryview]]) -> list[Span]:
    """Cut long stretches, and join near ones."""
    spans: list[Span] = []
    for offset, buffer in targets:
        for skipped in range(0, len(buffer), MAX_REQUEST_BYTES):
            piece = buffer[skipped : skipped + MAX_REQUEST_BYTES]
            start, stop = offset + skipped, offset + skipped + len(piece)
            last = spans[-1] if spans else None
            if (
                last is not None
                and last.start <= start <= last.stop + MAX_GAP_BYTES
                and stop - last.start <= MAX_REQUEST_BYTES
            ):
                last.stop = max(last.stop, stop)
                last.targets.append((start, piece))
            else:
                spans.append(Span(start, stop, [(start, piece)]))
    return spans


class RemoteFile(File):
    concurrent_reads = CONCURRENT_READS

    def __init__(self, store: Store, key: str, path: str) -> None:
        self._store = store
        self._key = key
        self.path = path
        self._handle = attempt(partial(store.open, key), "open the file", path)
        self._pid = os.getpid()
        self.size = self._handle.size
        # For each `holding` under way, the offsets and bytes of its ranges.
        self._held: dict[object, tuple[list[int], list[memoryview]]] = {}

    def read(self, offset: int, size: int) -> memoryview:
        return self.read_many([(offset, size)])[0]

    def read_many(self, ranges: Sequence[tuple[int, int]]) -> list[memoryview]:
        """Each range gets a buffer of its own, which is aligned and keeps no other bytes alive."""
        buffers, missing = [], []
        for offset, size in ranges:
            self.check_range(offset, size)
            buffers.append(buffer := np.empty(size, np.uint8).data)
            if not self._fill_from_held(offset, buffer):
                missing.append((offset, buffer))
        _pool.map(self._fetch, _plan(missing))
        return [buffer.toreadonly() for buffer in buffers]

    @contextmanager
    def holding(self, ranges: Iterable[tuple[int, int]]) -> Iterator[None]:
        wanted, token = sorted(ranges), object()
        self._held[token] = [offset for offset, _ in wanted], self.read_many(wanted)
        try:
            yield
        finally:
            del self._held[token]

    def _fill_from_held(self, offset: int, buffer: memoryview) -> bool:
        for offsets, contents in list(self._held.values()):
            if (number := bisect_right(offsets, offset) - 1) >= 0:
                data = contents[number][offset - offsets[number] :]
                if len(data) >= len(buffer):
                    buffer[:] = data[: len(buffer)]
                    return True
        return False

    def _fetch(self, span: Span) -> None:
        data = self._download(span.start, span.stop)
        for offset, buffer in span.targets:
            buffer[:] = data[offset - span.start :][: len(buffer)]

    def _download(self, start: int, stop: int) -> memoryview:
        data = attempt(partial(self._request, start, stop), "read the file", self.path)
        # No canary fits past the end. This also ends each pass over a file with a check of it.
        if stop + len(_CANARY) > self.size:
            attempt(self._open_again, "read the file", self.path)
        return data[: stop - start]

    def _request(self, start: int, stop: int) -> memoryview:
        if self._pid != os.getpid():
            self._handle, self._pid = self._open_again(), os.getpid()
        data = np.empty(stop - start + len(_CANARY), np.uint8).data
        data[-len(_CANARY) :] = _CANARY
        asked = data[: self.size - start]
        try:
            count = self._handle.read_into(start, asked)
            if count != len(asked) or asked[stop - start :] == _CANARY:
                raise ConnectionError("the store sent fewer bytes than it was asked for")
        except Exception:
            self._handle = self._open_again()  # or say what became of the object
            raise
        return data

    def _open_again(self) -> Handle:
        handle = self._store.open(self._key)
        if (handle.size, handle.version) != (self.size, self._handle.version):
            raise ChangedError("the file was replaced or cut while open", file=self.path)
        return handle
