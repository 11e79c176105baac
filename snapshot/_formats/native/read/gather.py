"""Many runs of items from many tensors, by array arithmetic: from runs to pages to values.

Run `i` is `counts[i]` items from `starts[i]` in the tensor `tensors[i]`, all of one dtype. Where
every run has the same length, `counts` is that number.
"""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from snapshot._formats.native.read.run import read_items
from snapshot._formats.native.read.table import (
    ADDRESS,
    BASE,
    FIRST_PAGE,
    NUM_ITEMS,
    OFFSET,
    PAGE_ITEMS,
    SCHEME,
    STEP,
    Scheme,
    TensorTable,
)
from snapshot._formats.native.spec.encodings import LINEAR, PLAIN
from snapshot._formats.native.spec.frames import checksum
from snapshot._formats.native.spec.page_codec import PageCodec, stretches
from snapshot._model.columns import expand_ranges, offsets_of
from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array
from snapshot._storage import File
from snapshot._storage.addresses import MAX_ITEM_BYTES, copy_from_addresses
from snapshot._threads import map_threaded

Counts: TypeAlias = int | Array

# Handing less than this to another thread costs more than it saves.
_MIN_TASK_BYTES = 128 << 10
# What a task decodes should stay in the cache while its filters are undone.
_MAX_TASK_BYTES = 1 << 20


class _Pieces(NamedTuple):
    """Runs, cut at the edges of pages. Each piece is `counts` codes from `starts` in its page."""

    tensors: Array
    pages: Array
    starts: Array
    counts: Counts


def gather(table: TensorTable, tensors: Array, starts: Array, counts: Counts) -> Array:
    """The items of the runs, end to end. There is at least one run, and all are within range."""
    rows = table.tensors.array.take(tensors, axis=0).T
    schemes = rows[SCHEME]
    if not np.count_nonzero(schemes != schemes[0]):
        return _gather_alike(table, tensors, rows, starts, counts)
    order = schemes.argsort(kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(schemes[order])) + 1)
    parts = [
        _gather_alike(table, tensors[g], rows[:, g], starts[g], _of(counts, g)) for g in groups
    ]
    items = np.concatenate(parts)
    places = np.empty_like(order)
    places[order] = offsets_of(np.broadcast_to(_of(counts, order), len(order)))[:-1]
    size = items.itemsize
    picked: Array = _pick(items.view(np.uint8), places * size, counts * size).view(items.dtype)
    return picked


def _of(counts: Counts, runs: Array) -> Counts:
    return counts if isinstance(counts, int) else counts[runs]


def _gather_alike(
    table: TensorTable, tensors: Array, rows: Array, starts: Array, counts: Counts
) -> Array:
    """Runs of one scheme. `rows` has a column of the table in each of its rows."""
    scheme: Scheme = table.schemes[rows[SCHEME, 0]]
    encoding, codes = scheme.encoding, _read_codes(table, scheme, tensors, rows, starts, counts)
    if encoding.name == PLAIN:
        return codes.view(encoding.dtype)
    base, step = (_for_each_item(rows[column], counts) for column in (BASE, STEP))
    positions: range | Array = range(0)
    if encoding.name == LINEAR and (isinstance(step, np.ndarray) or step or not encoding.code_size):
        positions = expand_ranges(starts, counts)
    try:
        return encoding.decode(codes, positions, base, step, table.entries.array)
    except ValueError:
        _find_culprit(table, tensors, starts, counts)
        raise


def _for_each_item(values: Array, counts: Counts) -> int | Array:
    """A value of each run, for each of its items; or the one value that all have."""
    return values.repeat(counts) if np.count_nonzero(values != values[0]) else int(values[0])


def _find_culprit(table: TensorTable, tensors: Array, starts: Array, counts: Counts) -> None:
    """Read the runs one by one, so that the error names its file and its records."""
    for tensor, start, stop in np.stack([tensors, starts, starts + counts], axis=1).tolist():
        read_items(table, tensor, start, stop)


def _read_codes(
    table: TensorTable, scheme: Scheme, tensors: Array, rows: Array, starts: Array, counts: Counts
) -> Array:
    size = scheme.encoding.code_size
    if not size or not (counts if isinstance(counts, int) else np.count_nonzero(counts)):
        return np.empty(0, np.uint8)
    if not scheme.is_in_place:
        try:
            return _decode_pieces(table, scheme.codec, _cut_at_pages(tensors, rows, starts, counts))
        except ValueError:
            _find_culprit(table, tensors, starts, counts)
            raise
    if not table.is_all_read():
        _verify_unread(table, _cut_at_pages(tensors, rows, starts, counts))
    if isinstance(counts, int) and counts * size <= MAX_ITEM_BYTES:
        # Safe because each run lies within its tensor, as the stored columns check, and each
        # tensor within its map, which the table checks and keeps alive.
        return copy_from_addresses(rows[ADDRESS] + starts * size, counts * size)
    lows = rows[OFFSET] + starts * size
    return np.frombuffer(b"".join(_slices(table, tensors, lows, lows + counts * size)), np.uint8)


def _verify_unread(table: TensorTable, pieces: _Pieces) -> None:
    unread = table.is_unread.array.take(pieces.pages).nonzero()[0]
    if len(unread):
        tensors, pages = pieces.tensors[unread], pieces.pages[unread]
        _verify(table, tensors, pages, _read_pages(table, tensors, pages))


def _cut_at_pages(tensors: Array, rows: Array, starts: Array, counts: Counts) -> _Pieces:
    page_items = rows[PAGE_ITEMS]
    numbers, starts = np.divmod(starts, page_items)
    pages, stops = numbers + rows[FIRST_PAGE], starts + counts
    if isinstance(counts, int) and not np.count_nonzero(stops > page_items):
        return _Pieces(tensors, pages, starts, counts)
    spans = ((stops - 1) // page_items + 1) * (stops > starts)
    runs = np.arange(len(spans)).repeat(spans)
    numbers = np.arange(len(runs)) - (spans.cumsum() - spans)[runs]
    page_items = page_items[runs]
    skipped = numbers * page_items
    lows = np.maximum(starts[runs] - skipped, 0)
    highs = np.minimum(stops[runs] - skipped, page_items)
    return _Pieces(tensors[runs], pages[runs] + numbers, lows, highs - lows)


def _decode_pieces(table: TensorTable, codec: PageCodec, pieces: _Pieces) -> Array:
    """Each page is read, verified and decoded once, however many pieces it has."""
    rows = table.tensors.array.take(pieces.tensors, axis=0).T
    page_items, size = rows[PAGE_ITEMS], codec.code_size
    lengths = np.minimum(
        page_items, rows[NUM_ITEMS] - (pieces.pages - rows[FIRST_PAGE]) * page_items
    )
    if isinstance(pieces.counts, int) and not np.count_nonzero(lengths != pieces.counts):
        return _decode_pages(table, codec, pieces.tensors, pieces.pages, lengths * size)
    # Pages of one length come together, because filters need that.
    keys = lengths << 40 | pieces.pages if codec.is_filtered else pieces.pages
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    sizes = lengths[firsts] * size
    codes = _decode_pages(table, codec, pieces.tensors[firsts], pieces.pages[firsts], sizes)
    return _pick(
        codes, (sizes.cumsum() - sizes)[places] + pieces.starts * size, pieces.counts * size
    )


def _decode_pages(
    table: TensorTable, codec: PageCodec, tensors: Array, pages: Array, sizes: Array
) -> Array:
    """The codes of whole pages, end to end. `sizes` has the bytes of each one's codes."""
    stored, edges = _read_pages(table, tensors, pages), offsets_of(sizes)
    _verify(table, tensors, pages, stored)
    output = allocate(total := int(edges[-1]))
    num_tasks = max(min(table.threads, total // _MIN_TASK_BYTES), -(-total // _MAX_TASK_BYTES))
    cuts = {len(pages) * task // num_tasks for task in range(num_tasks + 1)}
    if codec.is_filtered:
        cuts.update(((sizes[1:] != sizes[:-1]).nonzero()[0] + 1).tolist())

    def fill(task: tuple[int, int]) -> None:
        first, end = task
        codec.decode(stored[first:end], output[edges[first] : edges[end]])

    map_threaded(fill, list(pairwise(sorted(cuts))), min(table.threads, num_tasks))
    return output


def _read_pages(table: TensorTable, tensors: Array, pages: Array) -> list[memoryview]:
    """As they are stored, and not yet verified."""
    rows, edges = table.tensors.array, table.edges.array
    shifts = rows[tensors, OFFSET] - edges[rows[tensors, FIRST_PAGE]]
    lows, highs = edges[pages] + shifts, edges[pages + 1] + shifts
    first = table.places[tensors[0]].file
    if first.mapping is not None and first.is_in_memory(int(lows[0]), int(highs[0] - lows[0])):
        return _slices(table, tensors, lows, highs)  # then the others most likely are too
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


def _slices(table: TensorTable, tensors: Array, lows: Array, highs: Array) -> list[memoryview]:
    """Ranges of mapped files."""
    places = table.places
    spans = zip(tensors.tolist(), lows.tolist(), highs.tolist(), strict=True)
    return [places[tensor].file.view[low:high] for tensor, low, high in spans]


def _verify(table: TensorTable, tensors: Array, pages: Array, stored: list[memoryview]) -> None:
    if table.verify:
        found = np.fromiter(map(checksum, stored), np.uint64, len(stored))
        if np.count_nonzero(wrong := found != table.checksums.array[pages]):
            raise table.bad_page(int(tensors[wrong][0]), int(pages[wrong][0]))
    table.is_unread.array[pages] = 0


def _pick(data: Array, starts: Array, sizes: Counts) -> Array:
    """Those stretches of some bytes, end to end."""
    if isinstance(sizes, int) and 0 < sizes <= len(data):
        picked: Array = stretches(data, sizes)[starts].view(np.uint8)
        return picked
    view, spans = data.data, zip(starts.tolist(), (starts + sizes).tolist(), strict=True)
    return np.frombuffer(b"".join([view[start:stop] for start, stop in spans]), np.uint8)
