"""Gathering scattered rows from many batches of one layout, a whole tensor at a time.

Every function takes runs of rows: run `i` is `counts[i]` rows from `starts[i]` in the batch
`owners[i]`. Each page that they touch is read, verified and decoded once.
"""

from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from snapshot._formats.native import zstd
from snapshot._formats.native.batch import bad_offsets
from snapshot._formats.native.pages import RAW, ZSTD, StoredTensor
from snapshot._model.columns import Column, Group, Lists, expand_ranges, offsets_of, take_ranges
from snapshot._model.dtypes import Array
from snapshot._storage import Bytes
from snapshot._threads import map_threaded

# Handing less than this to another thread costs more than it saves.
_MIN_TASK_BYTES = 128 << 10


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
        codes = _read_codes(tensors, owners, starts, counts)
        return np.frombuffer(b"".join(codes), np.uint8).view(tensors[0].dtype)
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
    scratch = _decode_pages(pages, _stored_pages(pages), edges.tolist())
    starts = edges[np.searchsorted(needed, firsts)] + skipped
    bounds = zip(starts.tolist(), (starts + highs - lows).tolist(), strict=True)
    return [scratch[start:stop] for start, stop in bounds]


def _stored_pages(pages: list[tuple[StoredTensor, int]]) -> list[memoryview]:
    requests = [
        (file, [tensor.page_range(number) for tensor, number in run])
        for file, run in groupby(pages, lambda page: page[0].access.file)
    ]
    concurrent_reads = requests[0][0].concurrent_reads
    answers = map_threaded(lambda ask: ask[0].read_many(ask[1]), requests, concurrent_reads)
    stored = [data for answer in answers for data in answer]
    if pages[0][0].access.verify:
        for (tensor, number), data in zip(pages, stored, strict=True):
            tensor.check_page(number, data)
    return stored


def _decode_pages(
    pages: list[tuple[StoredTensor, int]], stored: list[memoryview], edges: list[int]
) -> memoryview:
    tensor = pages[0][0]
    if tensor.codec == RAW:
        return memoryview(b"".join(stored))
    scratch = np.empty(edges[-1], np.uint8).data
    num_tasks = max(1, min(2 * tensor.access.threads, len(pages), len(scratch) // _MIN_TASK_BYTES))

    def fill(task: int) -> None:
        first, end = (len(pages) * n // num_tasks for n in (task, task + 1))
        try:
            zstd.decompress_into(b"".join(stored[first:end]), scratch[edges[first] : edges[end]])
        except ValueError as error:
            for culprit, number in pages[first:end]:  # raises, and names the page
                culprit.codes(number * culprit.page_bytes, number * culprit.page_bytes + 1)
            raise tensor.access.damage(str(error), tensor.offset) from error

    map_threaded(fill, range(num_tasks), tensor.access.threads)
    return scratch
