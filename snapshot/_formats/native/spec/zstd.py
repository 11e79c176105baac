"""zstd, for many small frames at once and with every output size known beforehand."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import zstandard

from snapshot._formats.native.spec.frames import checksum
from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array
from snapshot._storage import Bytes

# How hard to look for repeats. Above 0, these are zstd's own levels.
ENTROPY_ONLY, QUICK, THOROUGH = 0, 1, 3
_MAX_WINDOW_BYTES = 8 << 20
_MAX_CONTEXTS = 64
# With so small a table it finds little but long runs, and leaves the rest to Huffman's codes.
_ENTROPY_PARAMETERS = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, min_match=7, hash_log=6, window_log=17
)
# Builds that use the system's libzstd, such as conda-forge's, lack it.
_COMPRESSES_MANY = "multi_compress_to_buffer" in zstandard.backend_features


class Dictionary:
    """What the pages of a field have in common, so that small ones compress as well as large."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.checksum = checksum(content)
        self.loaded = zstandard.ZstdCompressionDict(content)

    @classmethod
    def train(cls, samples: Sequence[bytes], size_bytes: int, effort: int) -> "Dictionary | None":
        try:
            trained = zstandard.train_dictionary(
                size_bytes, list(samples), k=200, d=8, f=16, accel=4, level=effort
            )
        except zstandard.ZstdError:  # the samples have nothing in common, or nothing else
            return None
        return cls(trained.as_bytes())


class _Decompressors(dict[Dictionary | None, zstandard.ZstdDecompressor]):
    def __missing__(self, dictionary: Dictionary | None) -> zstandard.ZstdDecompressor:
        if len(self) >= _MAX_CONTEXTS:
            self.clear()
        made = zstandard.ZstdDecompressor(
            dict_data=dictionary.loaded if dictionary else None, max_window_size=_MAX_WINDOW_BYTES
        )
        return self.setdefault(dictionary, made)


class _Contexts(threading.local):
    """Sharing a context between threads crashes the process."""

    def __init__(self) -> None:
        self.compressors = {
            ENTROPY_ONLY: zstandard.ZstdCompressor(compression_params=_ENTROPY_PARAMETERS),
            QUICK: zstandard.ZstdCompressor(QUICK),
            THOROUGH: zstandard.ZstdCompressor(THOROUGH),
        }
        self.decompressors = _Decompressors()


_contexts = _Contexts()


def compress_pages(
    data: Bytes, page_bytes: int, dictionary: Dictionary | None, effort: int
) -> list[Any]:
    """One frame for each page of `data`, made without taking the GIL in between if possible."""
    compressor = _contexts.compressors[effort]
    if dictionary is not None:
        compressor = zstandard.ZstdCompressor(effort, dictionary.loaded, write_dict_id=False)
    if len(data) <= page_bytes or not _COMPRESSES_MANY:
        starts = range(0, len(data), page_bytes)
        return [compressor.compress(data[start : start + page_bytes]) for start in starts]
    offsets = np.arange(0, len(data), page_bytes, dtype=np.uint64)
    segments = np.stack([offsets, np.minimum(len(data) - offsets, page_bytes)], axis=1)
    pages = zstandard.BufferWithSegments(data, segments.tobytes())
    frames = compressor.multi_compress_to_buffer(pages)
    return list(map(frames.__getitem__, range(len(frames))))


def decompress(frame: Bytes, size: int, dictionary: Dictionary | None) -> bytes:
    """The `size` bytes in one frame, or a `ValueError`."""
    try:
        # Otherwise the frame's own claim would decide how much is allocated.
        if zstandard.frame_content_size(frame) != size:
            raise ValueError("a page has the wrong size")
        # The last is `allow_extra_data`. By name, it would double the cost of a small frame.
        return _contexts.decompressors[dictionary].decompress(frame, 0, False, False)
    except zstandard.ZstdError as error:
        raise ValueError(f"a page does not decompress: {error}") from error


def decompress_many(frames: Bytes, size: int, dictionary: Dictionary | None) -> Array:
    """The `size` bytes in consecutive frames, or a `ValueError`."""
    if dictionary is not None:
        decompress_into(frames, output := allocate(size), dictionary)
        return output
    import pyarrow as pa

    # zstandard takes the GIL back after each frame, so it stalls while another thread runs Python.
    # Arrow does not, but it has no dictionaries.
    try:
        return np.frombuffer(pa.decompress(frames, size, "zstd"), np.uint8)
    except OSError as error:
        raise ValueError(f"a page does not decompress: {error}") from error


def decompress_into(frames: Bytes, output: Array, dictionary: Dictionary | None) -> None:
    """`decompress_many`, to fill the bytes of `output`."""
    if dictionary is None:
        output[:] = decompress_many(frames, len(output), None)
        return
    try:
        reader = _contexts.decompressors[dictionary].stream_reader(frames, read_across_frames=True)
        if reader.readinto(output.data) != len(output) or reader.read(1):
            raise ValueError("a page has the wrong size")
    except zstandard.ZstdError as error:
        raise ValueError(f"a page does not decompress: {error}") from error


def declared_size(frame: Bytes) -> int | None:
    try:
        return zstandard.frame_content_size(frame)
    except zstandard.ZstdError:
        return None
