"""Many runs of codes, cut at the edges of their pages, and the reading of those pages."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from snapshot._formats.native.read.table import (
    FIRST_PAGE,
    NUM_ITEMS,
    OFFSET,
    PAGE_ITEMS,
    TensorTable,
)
from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.frames import checksum
from snapshot._formats.native.spec.page_codec import PageCodec, stretches
from snapshot._model.columns import offsets_of
from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array
from snapshot._storage import File
from snapshot._threads import map_threaded

# The length of each run, or the one length that all have.
Counts: TypeAlias = int | Array

# Handing less than this to another thread costs more than it saves.
_MIN_TASK_BYTES = 128 << 10
# What a task decodes should stay in the cache while its filters are undone.
_MAX_TASK_BYTES = 1 << 20
# Where less than this share of a page is wanted, only that is put together from its planes.
_SMALL_SHARE = 1 / 4


class Pieces(NamedTuple):
    """Each is `counts` codes from `starts` in its page."""

    tensors: Array
    pages: Array
    starts: Array
    counts: Counts


class _Pages:
    """Some pages as they are stored. Reading them verifies nothing."""

    def __init__(self, table: TensorTable, tensors: Array, numbers: Array) -> None:
        self._table, self._tensors, self._numbers = table, tensors, numbers
        self.stored = _stored_pages(table, tensors, numbers)

    def verify(self, part: slice) -> None:
        table, numbers = self._table, self._numbers[part]
        if table.verify:
            found = np.fromiter(map(checksum, self.stored[part]), np.uint64, len(numbers))
            if np.count_nonzero(wrong := found != table.checksums.array[numbers]):
                raise table.bad_page(int(self._tensors[part][wrong][0]), int(numbers[wrong][0]))
        table.is_unread.array[numbers] = 0

    def decode(self, codec: PageCodec, sizes: Array) -> Array:
        """Their codes, end to end. `sizes` has the bytes of each one's codes."""
        cuts = ((sizes[1:] != sizes[:-1]).nonzero()[0] + 1).tolist() if codec.is_filtered else ()
        return self.expand(lambda part, out: codec.decode(self.stored[part], out), sizes, cuts)

    def expand(
        self, decode: Callable[[slice, Array], None], sizes: Array, cuts: Iterable[int] = ()
    ) -> Array:
        """Verify the pages and have `decode` fill their bytes, in parts that span no cut."""
        edges, threads = offsets_of(sizes), self._table.threads
        output = allocate(total := int(edges[-1]))
        num_tasks = max(min(threads, total // _MIN_TASK_BYTES), -(-total // _MAX_TASK_BYTES))
        bounds = {len(sizes) * task // num_tasks for task in range(num_tasks + 1)}.union(cuts)

        def fill(part: slice) -> None:
            self.verify(part)
            decode(part, output[edges[part.start] : edges[part.stop]])

        parts = [slice(*pair) for pair in pairwise(sorted(bounds))]
        map_threaded(fill, parts, min(threads, num_tasks))
        return output


def cut_at_pages(table: TensorTable, tensors: Array, starts: Array, counts: Counts) -> Pieces:
    page_items = table.column(PAGE_ITEMS, tensors)
    numbers, starts = np.divmod(starts, page_items)
    pages, stops = numbers + table.column(FIRST_PAGE, tensors), starts + counts
    if isinstance(counts, int) and not np.count_nonzero(stops > page_items):
        return Pieces(tensors, pages, starts, counts)
    spans: Array = ((stops - 1) // page_items + 1) * (stops > starts)
    runs = np.arange(len(spans)).repeat(spans)
    numbers = np.arange(len(runs)) - (spans.cumsum() - spans)[runs]
    page_items = page_items[runs]
    skipped = numbers * page_items
    lows = np.maximum(starts[runs] - skipped, 0)
    highs = np.minimum(stops[runs] - skipped, page_items)
    return Pieces(tensors[runs], pages[runs] + numbers, lows, highs - lows)


def verify_unread(table: TensorTable, pieces: Pieces) -> None:
    unread = table.is_unread.array.take(pieces.pages).nonzero()[0]
    if len(unread):
        _Pages(table, pieces.tensors[unread], pieces.pages[unread]).verify(slice(None))


def decode_pieces(table: TensorTable, codec: PageCodec, pieces: Pieces) -> Array:
    """Their codes, end to end. Raises `ValueError` if a page does not decode."""
    tensors, numbers, starts, counts = pieces
    page_items, size = table.column(PAGE_ITEMS, tensors), codec.code_size
    skipped = (numbers - table.column(FIRST_PAGE, tensors)) * page_items
    lengths = np.minimum(page_items, table.column(NUM_ITEMS, tensors) - skipped)
    if isinstance(counts, int) and not np.count_nonzero(lengths != counts):
        return _Pages(table, tensors, numbers).decode(codec, lengths * size)
    # Pages of one length come together, because filters need that.
    keys = lengths << 40 | numbers if codec.is_filtered else numbers
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    pages, lengths = _Pages(table, tensors[firsts], numbers[firsts]), lengths[firsts]
    are_small = isinstance(counts, int) and counts * len(starts) < _SMALL_SHARE * lengths.sum()
    if are_small and codec.compressed_planes and not codec.delta_stride:
        return _pick_from_planes(codec, pages, lengths, places, pieces)
    codes = pages.decode(codec, lengths * size)
    return pick(codes, ((lengths.cumsum() - lengths)[places] + starts) * size, counts * size)


def _pick_from_planes(
    codec: PageCodec, pages: _Pages, lengths: Array, places: Array, pieces: Pieces
) -> Array:
    """`lengths` counts each page's codes, and `places` says which page has each piece."""
    low, num_planes, stored = codec.low_bytes, codec.compressed_planes, pages.stored
    frame_starts = (lengths * low).tolist()

    def decode(part: slice, output: Array) -> None:
        frames = [page[at:] for page, at in zip(stored[part], frame_starts[part], strict=True)]
        zstd.decompress_into(b"".join(frames), output, codec.dictionary)

    expanded = pages.expand(decode, sizes := lengths * num_planes)
    starts, plane_bytes = (sizes.cumsum() - sizes)[places] + pieces.starts, lengths[places]
    planes = [pick(expanded, starts + at * plane_bytes, pieces.counts) for at in range(num_planes)]
    low_starts = zip(places.tolist(), (pieces.starts * low).tolist(), strict=True)
    size = pieces.counts * low
    return codec.merge([stored[page][at : at + size] for page, at in low_starts], planes)


def _stored_pages(table: TensorTable, tensors: Array, pages: Array) -> list[memoryview]:
    edges = table.edges.array
    shifts = table.column(OFFSET, tensors) - edges[table.column(FIRST_PAGE, tensors)]
    lows, highs = edges[pages] + shifts, edges[pages + 1] + shifts
    first = table.places[tensors[0]].file
    if first.mapping is not None and first.is_in_memory(int(lows[0]), int(highs[0] - lows[0])):
        return mapped_ranges(table, tensors, lows, highs)  # then the others most likely are too
    files = [table.places[tensor].file for tensor in tensors.tolist()]
    ranges = list(zip(lows.tolist(), (highs - lows).tolist(), strict=True))
    by_file: dict[File, set[tuple[int, int]]] = defaultdict(set)
    for file, wanted in zip(files, ranges, strict=True):
        by_file[file].add(wanted)

    def fetch(file: File) -> dict[tuple[int, int], memoryview]:
        file.will_read(ordered := sorted(by_file[file]))
        return dict(zip(ordered, file.read_many(ordered), strict=True))

    found = dict(
        zip(by_file, map_threaded(fetch, list(by_file), first.concurrent_reads), strict=True)
    )
    return [found[file][wanted] for file, wanted in zip(files, ranges, strict=True)]


def mapped_ranges(
    table: TensorTable, tensors: Array, lows: Array, highs: Array
) -> list[memoryview]:
    places = table.places
    spans = zip(tensors.tolist(), lows.tolist(), highs.tolist(), strict=True)
    return [places[tensor].file.view[low:high] for tensor, low, high in spans]


def pick(data: Array, starts: Array, sizes: Counts) -> Array:
    """Those stretches of some bytes, end to end."""
    if isinstance(sizes, int) and 0 < sizes <= len(data):
        picked: Array = stretches(data, sizes)[starts].view(np.uint8)
        return picked
    view, spans = data.data, zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
    return np.frombuffer(b"".join([view[start:stop] for start, stop in spans]), np.uint8)
