"""Gathering scattered rows from many batches of one layout, a whole tensor at a time.

Every function takes runs of rows: run `i` is `counts[i]` rows from `starts[i]` in the batch
`owners[i]`. Each page that they touch is read, verified and decoded once.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from snapshot._formats.native.read.batch import bad_offsets
from snapshot._formats.native.read.pages import RAW, ZSTD, StoredTensor
from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.encodings import Linear
from snapshot._model.columns import (
    Column,
    Group,
    Lists,
    even_offsets,
    expand_ranges,
    offsets_of,
    take_ranges,
)
from snapshot._model.types.dtypes import Array
from snapshot._storage import Bytes, File
from snapshot._threads import map_threaded

# Handing less than this to another thread costs more than it saves.
_MIN_TASK_BYTES = 128 << 10
_TASKS_PER_THREAD = 4


def gather(columns: Sequence[Any], owners: Array, starts: Array, counts: Array) -> Column:
    """The runs, end to end, from each batch's stored column."""
    first = columns[0]
    if isinstance(first, Group):
        children = zip(*(column.children for column in columns), strict=True)
        return Group(tuple(gather(child, owners, starts, counts) for child in children))
    if isinstance(first, Lists):
        return _gather_lists(columns, owners, starts, counts)
    items = _gather_items(columns, owners, starts * first.row_items, counts * first.row_items)
    return items.reshape(int(counts.sum()), *first.shape[1:])


def _gather_lists(columns: Sequence[Lists], owners: Array, starts: Array, counts: Array) -> Lists:
    offsets = _gather_items([column.offsets for column in columns], owners, starts, counts + 1)
    edges = offsets_of(counts + 1)
    firsts, lasts = offsets[edges[:-1]], offsets[edges[1:] - 1]
    within_run = np.ones(len(offsets) - 1, bool)
    within_run[edges[1:-1] - 1] = False
    limits = np.array([len(column.items) for column in columns])
    wrong = (firsts < 0) | (lasts > limits[owners])
    wrong[np.repeat(np.arange(len(owners)), counts)[(offsets[1:] < offsets[:-1])[within_run]]] = (
        True
    )
    if wrong.any():
        raise bad_offsets(columns[owners[wrong.argmax()]].offsets)
    items = gather([column.items for column in columns], owners, firsts, lasts - firsts)
    return Lists(offsets_of(np.diff(offsets)[within_run]), items)


def _gather_items(
    tensors: Sequence[StoredTensor], owners: Array, starts: Array, counts: Array
) -> Array:
    if all(tensor.is_plain for tensor in tensors):
        return np.frombuffer(_read_plain(tensors, owners, starts, counts), np.uint8).view(
            tensors[0].dtype
        )
    first = tensors[0].encoding
    if isinstance(first, Linear) and not first.step and all(t.encoding == first for t in tensors):
        joined = b"".join(_read_codes(tensors, owners, starts, counts))
        return tensors[0].decode(joined, range(counts.sum()))
    # Each batch has an encoding of its own, so decode batch by batch and then restore the order.
    order = np.argsort(owners, kind="stable")
    owners, starts, counts = owners[order], starts[order], counts[order]
    codes = _read_codes(tensors, owners, starts, counts)
    positions, item_edges = expand_ranges(starts, counts), offsets_of(counts)
    run_edges = np.searchsorted(owners, np.arange(len(tensors) + 1))
    decoded = [
        tensor.decode(b"".join(codes[first:end]), positions[low:high])
        for tensor, (first, end), (low, high) in zip(
            tensors,
            pairwise(run_edges.tolist()),
            pairwise(item_edges[run_edges].tolist()),
            strict=True,
        )
    ]
    back = np.argsort(order)
    items: Array = take_ranges(np.concatenate(decoded), item_edges[back], counts[back])
    return items


def _read_plain(
    tensors: Sequence[StoredTensor], owners: Array, starts: Array, counts: Array
) -> Bytes:
    """The bytes of all the runs."""
    page_items, rest = divmod(tensors[0].page_bytes, tensors[0].dtype.itemsize)
    are_alike = all(t.codec == ZSTD and t.page_bytes == tensors[0].page_bytes for t in tensors)
    if (
        not are_alike
        or rest
        or not counts.any()
        or (starts % page_items + counts % page_items).any()
    ):
        return b"".join(_read_codes(tensors, owners, starts, counts))
    # Large rows fill whole pages, which then decode straight into their place.
    page_owners = np.repeat(owners, counts // page_items).tolist()
    numbers = expand_ranges(starts // page_items, counts // page_items).tolist()
    pages = [(tensors[owner], number) for owner, number in zip(page_owners, numbers, strict=True)]
    return _decode_pages(pages, even_offsets(len(pages), tensors[0].page_bytes).tolist())


def _read_codes(
    tensors: Sequence[StoredTensor], owners: Array, starts: Array, counts: Array
) -> list[Bytes]:
    """The encoded bytes of each run."""
    code_sizes = np.array([tensor.encoding.code_size for tensor in tensors])[owners]
    lows, highs = starts * code_sizes, (starts + counts) * code_sizes
    if all(tensor.mapped is not None for tensor in tensors):
        runs = zip(owners.tolist(), lows.tolist(), highs.tolist(), strict=True)
        return [tensors[owner].codes(low, high) for owner, low, high in runs]
    codes: list[Bytes] = [b""] * len(owners)
    for codec in (RAW, ZSTD):
        has_codec = np.array([tensor.codec == codec for tensor in tensors])
        chosen = np.flatnonzero(has_codec[owners] & (highs > lows))
        if len(chosen):
            found = _read_through_pages(tensors, owners[chosen], lows[chosen], highs[chosen])
            for run, data in zip(chosen.tolist(), found, strict=True):
                codes[run] = data
    return codes


def _read_through_pages(
    tensors: Sequence[StoredTensor], owners: Array, lows: Array, highs: Array
) -> list[memoryview]:
    """Decode the pages under those byte ranges, all of one codec, into one scratch buffer."""
    page_bytes = np.array([tensor.page_bytes for tensor in tensors])
    encoded_bytes = np.array([tensor.encoded_bytes for tensor in tensors])
    # Number the pages of all the tensors in one sequence.
    page_bases = offsets_of(-(-encoded_bytes // page_bytes))
    firsts, skipped = np.divmod(lows, page_bytes[owners])
    page_counts = (highs - 1) // page_bytes[owners] + 1 - firsts
    firsts += page_bases[owners]
    needed = np.unique(expand_ranges(firsts, page_counts))
    page_owners = np.searchsorted(page_bases, needed, "right") - 1
    numbers = needed - page_bases[page_owners]
    sizes = page_bytes[page_owners]
    edges = offsets_of(np.minimum(sizes, encoded_bytes[page_owners] - numbers * sizes))

    pages = [(tensors[o], n) for o, n in zip(page_owners.tolist(), numbers.tolist(), strict=True)]
    scratch = _decode_pages(pages, edges.tolist())
    starts = edges[np.searchsorted(needed, firsts)] + skipped
    bounds = zip(starts.tolist(), (starts + highs - lows).tolist(), strict=True)
    return [scratch[start:stop] for start, stop in bounds]


def _stored_pages(pages: list[tuple[StoredTensor, int]]) -> list[memoryview]:
    """Not yet verified."""
    if pages[0][0].access.file.concurrent_reads == 1:
        return [tensor.access.file.read(*tensor.page_range(number)) for tensor, number in pages]
    by_file: dict[File, set[tuple[int, int]]] = defaultdict(set)
    for tensor, number in pages:
        by_file[tensor.access.file].add(tensor.page_range(number))

    def fetch(file: File) -> dict[tuple[int, int], memoryview]:
        ranges = sorted(by_file[file])
        return dict(zip(ranges, file.read_many(ranges), strict=True))

    files = list(by_file)
    found = dict(zip(files, map_threaded(fetch, files, files[0].concurrent_reads), strict=True))
    return [found[tensor.access.file][tensor.page_range(number)] for tensor, number in pages]


def _decode_pages(pages: list[tuple[StoredTensor, int]], edges: list[int]) -> memoryview:
    """Pages of one codec, verified and decoded end to end. Page `i` starts at `edges[i]`."""
    tensor, stored = pages[0][0], _stored_pages(pages)

    def verified(first: int, end: int) -> bytes:
        if tensor.access.verify:
            for (owner, number), data in zip(pages[first:end], stored[first:end], strict=True):
                owner.check_page(number, data)
        return b"".join(stored[first:end])

    if tensor.codec == RAW:
        return memoryview(verified(0, len(pages)))
    scratch = np.empty(edges[-1], np.uint8).data
    num_tasks = max(
        1,
        min(_TASKS_PER_THREAD * tensor.access.threads, len(pages), len(scratch) // _MIN_TASK_BYTES),
    )

    def fill(task: int) -> None:
        first, end = (len(pages) * n // num_tasks for n in (task, task + 1))
        try:
            zstd.decompress_into(verified(first, end), scratch[edges[first] : edges[end]])
        except ValueError as error:
            for culprit, number in pages[first:end]:  # raises, and names the page
                culprit.codes(number * culprit.page_bytes, number * culprit.page_bytes + 1)
            raise tensor.access.damage(str(error), tensor.offset) from error

    map_threaded(fill, range(num_tasks), tensor.access.threads)
    return scratch
