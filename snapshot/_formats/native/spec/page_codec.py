"""From a tensor's codes to its stored pages, and back. Every page decodes on its own.

Before zstd, a page may go through two filters. Deltas replace each code with its difference from
the one `delta_stride` before it. Planes put all the codes' highest bytes together, and likewise
the bytes below those. The low bytes are often noise, and are then left together and uncompressed.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from snapshot._formats.native.spec import features, zstd
from snapshot._formats.native.spec.encodings import UNSIGNED
from snapshot._model.columns import offsets_of
from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array
from snapshot._proto import native_pb2 as pb
from snapshot._storage import Bytes
from snapshot._text import quote
from snapshot.errors import LimitError, UnsupportedError

RAW, ZSTD, FILTERED_ZSTD = "raw", "zstd", "filtered-zstd"
PAGE_TABLE = np.dtype([("size", "<u4"), ("checksum", "<u8")])
MAX_PAGE_BYTES = 1 << 20
MIN_ZSTD_FRAME_BYTES = 9
_MAX_EMPTY_ROWS = 1 << 24
# From here on, adding whole rows is faster than numpy's running sum.
LONG_STRIDE = 32
# Undoing filters takes several passes, so it goes by stretches that stay in the cache.
_CACHED_BYTES = 1 << 20


def check_empty_rows(shape: tuple[int, ...]) -> None:
    """Rows without items take no space, so nothing else bounds their number."""
    if shape[0] > _MAX_EMPTY_ROWS and 0 in shape:
        raise LimitError(f"a batch has more than {_MAX_EMPTY_ROWS} empty values, the limit")


@dataclass(frozen=True, slots=True)
class PageCodec:
    """Decoding raises `ValueError` if a page is not what it should be."""

    code_size: int
    is_compressed: bool = False
    delta_stride: int = 0
    compressed_planes: int = 0  # the highest ones; 0 if the codes are not split
    dictionary: zstd.Dictionary | None = None

    @property
    def is_filtered(self) -> bool:
        """Whether it has deltas or planes. Then only pages of one length are coded together."""
        return bool(self.delta_stride or self.compressed_planes)

    @property
    def low_bytes(self) -> int:
        """Those of each code that are in no plane, and so not compressed."""
        return self.code_size - self.compressed_planes if self.compressed_planes else 0

    @property
    def features(self) -> set[str]:
        uses = {
            features.DELTA: self.delta_stride,
            features.PLANES: self.compressed_planes,
            features.ZSTD_DICTIONARY: self.dictionary,
        }
        return {feature for feature, is_used in uses.items() if is_used}

    def describe(self, pages: pb.Pages) -> None:
        pages.codec = FILTERED_ZSTD if self.features else ZSTD if self.is_compressed else RAW
        pages.delta_stride, pages.compressed_planes = self.delta_stride, self.compressed_planes
        if self.dictionary is not None:
            pages.zstd_dictionary = self.dictionary.checksum

    def encode(self, codes: Array, page_codes: int, effort: int) -> tuple[Bytes, Array]:
        """The stored pages of the bytes in `codes`, end to end, and the size of each."""
        page_bytes = page_codes * self.code_size
        if not self.is_compressed:
            return codes.data, np.diff([*range(0, len(codes), page_bytes), len(codes)])
        whole = len(codes) - len(codes) % page_bytes
        if self.is_filtered and 0 < whole < len(codes):
            data, sizes = self.encode(codes[:whole], page_codes, effort)
            last, size = self.encode(codes[whole:], page_codes, effort)
            return b"".join([data, last]), np.append(sizes, size)
        page_codes = min(page_codes, len(codes) // self.code_size)
        raw, rest = self.filter(codes, page_codes)
        frame_bytes = page_codes * (self.code_size - self.low_bytes)
        frames = zstd.compress_pages(rest.data, frame_bytes, self.dictionary, effort)
        sizes = np.fromiter(map(len, frames), np.int64, len(frames))
        if raw is None:
            return b"".join(frames), sizes
        return _interleave(raw, frames, sizes).data, sizes + raw.shape[1]

    def filter(self, codes: Array, page_codes: int) -> tuple[Array | None, Array]:
        """For pages of one length: a row of low bytes for each, and the bytes to compress."""
        if not self.is_filtered:
            return None, codes
        pages = codes.view(UNSIGNED[self.code_size]).reshape(-1, page_codes)
        if stride := self.delta_stride:
            deltas = allocate(pages.size, pages.dtype).reshape(pages.shape)
            deltas[:, :stride] = pages[:, :stride]
            np.subtract(pages[:, stride:], pages[:, :-stride], out=deltas[:, stride:])
            pages = deltas
        if not self.compressed_planes:
            return None, pages.reshape(-1).view(np.uint8)
        raw = _split_low(pages, self.low_bytes) if self.low_bytes else None
        return raw, _split_planes(pages, range(self.low_bytes, self.code_size))

    def decode(self, pages: Sequence[Bytes], output: Array) -> None:
        """Fill the bytes of `output` with the pages' codes. Filtered pages have one length."""
        starts = offsets_of(np.fromiter(map(len, pages), np.int64, len(pages)))[:-1]
        self.decode_joined(b"".join(pages), starts, output)

    def decode_joined(self, data: Bytes, starts: Array, output: Array) -> None:
        """`decode` for pages that lie end to end, and start at those offsets."""
        if not self.is_compressed:
            output.data[:] = data
            return
        if not self.is_filtered:
            zstd.decompress_into(data, output, self.dictionary)
            return
        pages = output.view(UNSIGNED[self.code_size]).reshape(len(starts), -1)
        step, view = max(_CACHED_BYTES // pages[0].nbytes, 1), memoryview(data)
        edges = pairwise([*starts[::step].tolist(), len(data)])
        for first, (start, stop) in zip(range(0, len(pages), step), edges, strict=True):
            some = slice(first, first + step)
            self._unfilter(view[start:stop], starts[some] - start, pages[some])

    def _unfilter(self, data: Bytes, starts: Array, pages: Array) -> None:
        if self.compressed_planes:
            self._decode_planes(data, starts, pages)
        else:
            zstd.decompress_into(data, pages.reshape(-1).view(np.uint8), self.dictionary)
        if self.delta_stride:
            _sum_rows(pages.reshape(len(starts), -1, self.delta_stride))

    def _decode_planes(self, data: Bytes, starts: Array, pages: Array) -> None:
        count, page_codes = pages.shape
        raw: Any = b""
        if raw_bytes := self.low_bytes * page_codes:
            if starts[-1] + raw_bytes + MIN_ZSTD_FRAME_BYTES > len(data):
                raise ValueError("a page has the wrong size")
            raw = stretches(np.frombuffer(data, np.uint8), raw_bytes + self.code_size)[starts]
            view, ends = memoryview(data), [*starts[1:].tolist(), len(data)]
            spans = zip((starts + raw_bytes).tolist(), ends, strict=True)
            data = b"".join([view[start:stop] for start, stop in spans])
        planes = zstd.decompress_many(data, pages.size * self.compressed_planes, self.dictionary)
        _merge(raw, list(planes.reshape(count, -1, page_codes).swapaxes(0, 1)), pages)

    def merge(self, low: Sequence[Bytes], planes: Sequence[Array]) -> Array:
        """The bytes of some codes, given stretches of their low bytes and each of their planes."""
        codes = allocate(len(planes[0]), UNSIGNED[self.code_size])
        _merge(b"".join([*low, bytes(self.code_size)]), [p[None] for p in planes], codes[None])
        return codes.view(np.uint8)

    def has_size(self, page: Bytes, num_codes: int) -> bool:
        """Whether a page says that it holds that many codes."""
        if not self.is_compressed:
            return len(page) == num_codes * self.code_size
        raw_bytes = num_codes * self.low_bytes
        return zstd.declared_size(page[raw_bytes:]) == num_codes * self.code_size - raw_bytes


def _interleave(raw: Array, frames: list[Any], frame_sizes: Array) -> Array:
    """Each row of low bytes, followed by its frame."""
    width = raw.shape[1]
    edges = offsets_of(frame_sizes + width)
    stored = allocate(edges[-1])
    stretches(stored, width)[edges[:-1]] = raw.view(f"V{width}")[:, 0]
    view = stored.data
    for start, stop, frame in zip(
        (edges[:-1] + width).tolist(), edges[1:].tolist(), frames, strict=True
    ):
        view[start:stop] = frame
    return stored


def stretches(data: Array, size: int) -> Array:
    """The `size` bytes from each offset as one item, so that indexing moves them in one copy."""
    return np.ndarray(len(data) - size + 1, f"V{size}", data, strides=(1,))


def _split_low(pages: Array, low_bytes: int) -> Array:
    """That many of each code's lowest bytes, with a row for each page."""
    low = allocate(pages.size * low_bytes).reshape(len(pages), -1)
    if low_bytes in UNSIGNED:
        np.copyto(low.view(UNSIGNED[low_bytes]), pages, "unsafe")
    else:
        for at in range(low_bytes):
            low[:, at::low_bytes] = pages.view(np.uint8)[:, at :: pages.itemsize]
    return low


def view_low(rows: Any, low_bytes: int, pages: Array) -> Array:
    """Undo `_split_low`, perhaps with junk in the higher bytes. Each row has a code to spare."""
    size = low_bytes if low_bytes in UNSIGNED else pages.itemsize
    strides = (memoryview(rows).nbytes // len(pages), low_bytes)
    return np.ndarray(pages.shape, UNSIGNED[size], rows, 0, strides)


def _split_planes(pages: Array, positions: range) -> Array:
    """The planes of those bytes of the codes, page by page."""
    split = allocate(pages.size * len(positions)).reshape(len(pages), len(positions), -1)
    bytes_of_codes = pages.view(np.uint8).reshape(*pages.shape, -1)
    for plane, at in enumerate(positions):
        # Narrowing keeps the lowest byte, and is several times faster than a strided copy.
        np.copyto(split[:, plane], bytes_of_codes[:, :, at] if at else pages, "unsafe")
    return split.reshape(-1)


def _merge(low_rows: Any, planes: Sequence[Array], pages: Array) -> None:
    """Fill the pages with codes, from a row of low bytes for each and the planes above those."""
    low_bytes = pages.itemsize - len(planes)
    lowest, *others = [view_low(low_rows, low_bytes, pages), *planes] if low_bytes else planes
    if pages.itemsize == 2:  # these three passes take half as long as one strided copy
        pages[:] = others[0]
        pages *= 256
        pages |= lowest
        return
    pages[:] = lowest
    bytes_of_codes = pages.view(np.uint8).reshape(*pages.shape, -1)
    for at, plane in enumerate(others, pages.itemsize - len(others)):
        bytes_of_codes[:, :, at] = plane


def _sum_rows(pages: Array) -> None:
    """Replace each row of each page with the sum of the rows up to it."""
    _, num_rows, stride = pages.shape
    if stride < LONG_STRIDE:
        np.cumsum(pages, axis=1, dtype=pages.dtype, out=pages)
        return
    # First within groups of rows and then across them, which takes few calls.
    group = math.isqrt(num_rows // 2) or 1
    grouped = num_rows - num_rows % group
    groups = pages[:, :grouped].reshape(len(pages), -1, group, stride)
    _accumulate(groups.transpose(2, 0, 1, 3))
    totals = groups[:, :-1, -1].copy()
    _accumulate(totals.swapaxes(0, 1))
    groups[:, 1:] += totals[:, :, None]
    _accumulate(pages[:, grouped - 1 :].swapaxes(0, 1))


def _accumulate(arrays: Array) -> None:
    for before, array in pairwise(arrays):
        np.add(array, before, array)


def parse_codec(
    pages: pb.Pages, code_size: int, find_dictionary: Callable[[int], zstd.Dictionary | None]
) -> PageCodec:
    """A tensor's codec, or a `ValueError` if it does not suit the codes."""
    if pages.codec in (RAW, ZSTD):
        return PageCodec(code_size, pages.codec == ZSTD)
    if pages.codec != FILTERED_ZSTD:
        raise UnsupportedError(f"the codec {quote(pages.codec)} needs a newer release")
    dictionary = None
    if pages.HasField("zstd_dictionary") and not (
        dictionary := find_dictionary(pages.zstd_dictionary)
    ):
        raise ValueError("its zstd dictionary is missing")
    codec = PageCodec(code_size, True, pages.delta_stride, pages.compressed_planes, dictionary)
    if codec.is_filtered and (code_size not in UNSIGNED or codec.compressed_planes > code_size):
        raise ValueError("a tensor's filters do not suit its codes")
    return codec
