"""Raw snappy blocks. A file of them has each after its size, as a big-endian u32."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from snapshot._formats.protobuf_wire import MAX_MESSAGE_BYTES, read_varint
from snapshot._model.types.dtypes import Array
from snapshot._storage import File
from snapshot._threads import Task, compute_ahead

MAX_RATIO = 22  # no valid block expands by more
SIZE_BYTES = 4
OPENING_BYTES = SIZE_BYTES + 5  # a block starts with its expanded size, as a varint
# TensorFlow gives a large tensor a block of its own. Those past this size are not worked on ahead.
MAX_BLOCK_WINDOWS = 4


@cache
def snappy() -> Any:
    import pyarrow as pa

    return pa.Codec("snappy")


def expand_snappy(block: Any) -> Array:
    """One block's content, or a `ValueError`."""
    size, _ = read_varint(block, 0)
    if size > min(MAX_RATIO * len(block), MAX_MESSAGE_BYTES):
        raise ValueError(f"a snappy block of {len(block)} bytes claims to hold {size}")
    try:
        # Not from Arrow's pool, where each thread would fault in memory of its own.
        return np.frombuffer(snappy().decompress(block, size, asbytes=True), np.uint8)
    except OSError:
        raise ValueError("a snappy block is damaged") from None


def expand_ahead(file: File, size: int, window: int, threads: int) -> Iterator[tuple[int, Array]]:
    """Each block's stored size and content, while other threads expand the next few windows.

    It stops short of a block that is damaged or too large, and does not say why.
    """
    calls = (partial(_expand_all, run) for run in _read_runs(file, size, window))
    with suppress(ValueError):
        for expanded in compute_ahead(calls, threads):
            yield from expanded


def _expand_all(blocks: list[memoryview]) -> list[tuple[int, Array]]:
    return [(len(block), expand_snappy(block)) for block in blocks]


def _read_runs(file: File, size: int, window: int) -> Iterator[list[memoryview]]:
    """The stored blocks, in runs of half a window, so that two threads can share the first."""
    read = partial(_read_blocks, file, size, window)
    # Only a store is read ahead. For a disk, one more thread would hold up those that expand.
    position, reading = 0, Task(partial(read, 0), file.concurrent_reads)
    run, run_bytes = list[memoryview](), 0
    while blocks := reading.result():
        position += sum(SIZE_BYTES + len(block) for block in blocks)
        reading = Task(partial(read, position), file.concurrent_reads)
        for block in blocks:
            run.append(block)
            run_bytes += read_varint(block, 0)[0]
            if 2 * run_bytes >= window:
                yield run
                run, run_bytes = [], 0
    yield run


def _read_blocks(file: File, size: int, window: int, position: int) -> list[memoryview]:
    """The next whole blocks, as many as one read brings."""
    left, limit = size - position, MAX_BLOCK_WINDOWS * window
    if not left:
        return []
    data = file.read(position, min(window, left))
    first_stop = SIZE_BYTES + int.from_bytes(data[:SIZE_BYTES], "big")
    if len(data) < first_stop <= min(limit, left):
        data = file.read(position, first_stop)
    blocks, start = [], SIZE_BYTES
    with suppress(ValueError):  # also at the end of the data
        while read_varint(data, start)[0] <= limit:
            stop = start + int.from_bytes(data[start - SIZE_BYTES : start], "big")
            if stop > len(data):
                break
            blocks.append(data[start:stop])
            start = stop + SIZE_BYTES
    return blocks
