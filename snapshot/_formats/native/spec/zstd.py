"""zstd, for many small frames at once and with every output size known beforehand."""

import threading
from typing import Any

import numpy as np
import zstandard

from snapshot._storage import Bytes

_LEVEL = 1
_MAX_WINDOW_BYTES = 8 << 20


class _Contexts(threading.local):
    """Sharing a context between threads crashes the process."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(_LEVEL)
        self.decompressor = zstandard.ZstdDecompressor(max_window_size=_MAX_WINDOW_BYTES)


_contexts = _Contexts()


def compress_pages(data: Bytes, page_bytes: int) -> list[Any]:
    """One frame for each page of `data`, made without taking the GIL in between."""
    if len(data) <= page_bytes:
        return [_contexts.compressor.compress(data)]
    starts = np.arange(0, len(data), page_bytes, dtype=np.uint64)
    segments = np.stack([starts, np.minimum(len(data) - starts, page_bytes)], axis=1)
    pages = zstandard.BufferWithSegments(data, segments.tobytes())
    frames = _contexts.compressor.multi_compress_to_buffer(pages)
    return [frames[number] for number in range(len(frames))]


def decompress(frame: Bytes, size: int) -> bytes:
    """The `size` bytes in one frame, or a `ValueError`."""
    try:
        # Otherwise the frame's own claim would decide how much is allocated.
        if zstandard.frame_content_size(frame) != size:
            raise ValueError("a page has the wrong size")
        return _contexts.decompressor.decompress(frame, allow_extra_data=False)
    except zstandard.ZstdError as error:
        raise ValueError(f"a page does not decompress: {error}") from error


def decompress_into(frames: Bytes, output: memoryview) -> None:
    """Fill `output` exactly from consecutive frames, or raise `ValueError`."""
    try:
        reader = _contexts.decompressor.stream_reader(frames, read_across_frames=True)
        if reader.readinto(output) != len(output) or reader.read(1):
            raise ValueError("a page has the wrong size")
    except zstandard.ZstdError as error:
        raise ValueError(f"a page does not decompress: {error}") from error


def declared_size(frame: Bytes) -> int | None:
    try:
        return zstandard.frame_content_size(frame)
    except zstandard.ZstdError:
        return None
