"""The floor of writing: it is told each tensor's scheme, and trains no dictionary."""

import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zstandard
from xxhash import xxh3_64_intdigest as checksum

from bench import disk, tables
from bench.floor.decoding import bases_of, by_length, read_codes, read_items
from bench.floor.recording import Calls, Recorder, replay
from bench.floor.stored import Page, Scheme, Span, Stored, Tensor
from bench.limits import CORES
from bench.timing import drain

_LEVEL = 1
_ENTROPY_ONLY = zstandard.ZstdCompressionParameters(
    strategy=zstandard.STRATEGY_FAST, min_match=7, hash_log=6, window_log=17
)


class Writing:
    """Each core encodes, compresses, checksums and writes its share of the batches."""

    def __init__(self, path: Path) -> None:
        self._descriptor = -1
        self._threads: list[Calls] = [[] for _ in range(CORES)]
        recorders = [Recorder() for _ in range(CORES)]
        for number, batch in enumerate(Stored(path).batches):
            recorder, calls = recorders[number % CORES], self._threads[number % CORES]
            for tensor in batch.tensors:
                if tensor.scheme.code_size:
                    _pack(recorder, tensor)
                    calls += [*recorder.finish(), partial(self._append, tensor.stored)]

    def write(self, path: Path) -> None:
        with path.open("ab") as file:
            self._descriptor = file.fileno()
            replay(self._threads)
        disk.sync(path)

    def _append(self, stored: memoryview) -> None:
        os.write(self._descriptor, stored)


def _pack(recorder: Recorder, tensor: Tensor) -> None:
    span, scheme = Span.whole(tensor), tensor.scheme
    pages, codes = [page for page, _, _ in span.pieces], _encode(recorder, span)
    if scheme.is_compressed:
        for run, rows in by_length(pages, codes):
            _compress(recorder, run, _filter(recorder, scheme, rows))
    recorder.do(_checksum_each, [tensor.stored, *(page.stored for page in pages)])


def _encode(recorder: Recorder, span: Span) -> Any:
    scheme = span.tensor.scheme
    if scheme.encoding in ("plain", "dictionary"):  # finding a dictionary's codes is left out
        return read_codes(Recorder(), [span])
    items = read_items(Recorder(), [span])
    spare = recorder.array(len(items), items.dtype)
    if scheme.exponent:
        recorder.do(np.multiply, items, items.dtype.type(10**scheme.exponent), spare)
        items = recorder.do(np.rint, spare, spare)
    if (bases := bases_of([span], items.dtype)).any():
        items = recorder.do(np.subtract, items, bases, spare)
    codes = recorder.array(len(items), f"u{scheme.code_size}")
    recorder.do(np.copyto, codes, items, "unsafe")
    return codes


def _filter(recorder: Recorder, scheme: Scheme, pages: Any) -> Any:
    """The bytes that zstd gets, with a row for each page."""
    if stride := scheme.delta_stride:
        deltas = recorder.array(pages.size, pages.dtype).reshape(pages.shape)
        recorder.do(np.copyto, deltas[:, :stride], pages[:, :stride])
        recorder.do(np.subtract, pages[:, stride:], pages[:, :-stride], deltas[:, stride:])
        pages = deltas
    if not scheme.compressed_planes:
        return pages.view(np.uint8)
    _copy_low(recorder, np.ascontiguousarray(pages).reshape(-1), scheme.low_bytes)
    shifted = recorder.array(pages.size, pages.dtype).reshape(pages.shape)
    planes = recorder.array(pages.size * scheme.compressed_planes, np.uint8)
    planes = planes.reshape(len(pages), -1, pages.shape[1])
    for plane, at in enumerate(range(scheme.low_bytes, scheme.code_size)):
        source = recorder.do(np.right_shift, pages, 8 * at, shifted) if at else pages
        recorder.do(np.copyto, planes[:, plane], source, "unsafe")
    return planes.reshape(len(pages), -1)


def _copy_low(recorder: Recorder, codes: Any, low_bytes: int) -> None:
    low = recorder.array(len(codes) * low_bytes, np.uint8)
    if low_bytes in (1, 2, 4):
        recorder.do(np.copyto, low.view(f"u{low_bytes}"), codes, "unsafe")
    else:
        for at in range(low_bytes):
            recorder.do(np.copyto, low[at::low_bytes], codes.view(np.uint8)[at :: codes.itemsize])


def _compress(recorder: Recorder, pages: Sequence[Page], rows: Any) -> None:
    if dictionary := pages[0].tensor.scheme.zstd_dictionary:
        loaded = zstandard.ZstdCompressionDict(dictionary)
        choices = [zstandard.ZstdCompressor(_LEVEL, loaded, write_dict_id=False)]
    else:
        choices = [
            zstandard.ZstdCompressor(_LEVEL),
            zstandard.ZstdCompressor(compression_params=_ENTROPY_ONLY),
        ]
    # A snapshot does not record its settings, so take those that give the nearest size.
    stored_bytes = len(pages[0].frame)
    compressor = min(choices, key=lambda c: abs(len(c.compress(rows[0])) - stored_bytes))
    frames = recorder.do(compressor.multi_compress_to_buffer, list(rows))
    is_alike = frames.size() <= 1.25 * sum(len(page.frame) for page in pages)
    tables.check(is_alike, "the floor compresses worse than snapshot; it may lack a new filter")


def _checksum_each(parts: Sequence[memoryview]) -> None:
    drain(map(checksum, parts))
