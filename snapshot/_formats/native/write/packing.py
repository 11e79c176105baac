"""Choosing how to store each tensor of a batch, and cutting it into pages."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from snapshot._formats.native.read.pages import PAGE_TABLE, RAW, TASK_BYTES, ZSTD, check_empty_rows
from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.encodings import Encoding, Plain, candidates
from snapshot._formats.native.spec.frames import checksum
from snapshot._model.columns import Column, arrays
from snapshot._model.types.dtypes import Array, as_bytes
from snapshot._storage import Bytes
from snapshot._threads import read_ahead

# A tensor past this is compressed while it is written, so that it is never held twice.
STREAMED_BYTES = 16 << 20

_PAGE_BYTES = 16 << 10
# Where nothing is compressed, small pages cost no space and leave less to verify.
_UNCOMPRESSED_PAGE_BYTES = 4 << 10
_MAX_ROW_PAGE_BYTES = 64 << 10
_MIN_PAGE_BYTES = 2 << 10
_MAX_PAGE_RECORDS = 256
_TRIAL_PAGES = 3
# Raw pages are read far faster, so zstd has to save at least this share.
_MIN_SAVING = 0.1
# The small tensors of a batch may together grow it by this share to stay raw.
_SLACK = 0.03


@dataclass(frozen=True)
class PageRun:
    """Consecutive pages as they are stored, with their rows of the page table."""

    data: Bytes
    table: bytes


@dataclass(frozen=True)
class PackedTensor:
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]
    size_bytes: int
    encoding: Encoding
    codec: str
    page_bytes: int
    runs: Iterable[PageRun]


@dataclass(frozen=True)
class _Choice:
    encoding: Encoding
    codes: memoryview
    codec: str
    page_bytes: int
    stored_bytes: float  # an estimate


def pack_batch(column: Column, *, compress: bool, threads: int) -> list[PackedTensor]:
    tensors = list(arrays(column))
    for tensor in tensors:
        check_empty_rows(tensor.shape)
    if not compress:
        plans = (
            _raw_plan(t, len(column), Plain(t.itemsize), t, _UNCOMPRESSED_PAGE_BYTES)
            for t in tensors
        )
        return [_pack(t, plan, threads) for t, plan in zip(tensors, plans, strict=True)]
    largest = max(tensors, key=lambda tensor: tensor.nbytes)
    largest_plan = _choose(largest, len(column), 0)
    slack_bytes = _SLACK * largest_plan.stored_bytes / len(tensors)
    return [
        _pack(t, largest_plan if t is largest else _choose(t, len(column), slack_bytes), threads)
        for t in tensors
    ]


def _raw_plan(
    tensor: Array, num_records: int, encoding: Encoding, codes: Array, aim_bytes: int = _PAGE_BYTES
) -> _Choice:
    """Pages hold whole rows where they can, and few records, so that a fetch decodes little."""
    row_items = max(tensor[:1].size, 1)
    page_items = aim_bytes // tensor.itemsize
    fewest_items = _MIN_PAGE_BYTES // max(encoding.code_size, 1)
    page_items = min(page_items, max(fewest_items, _MAX_PAGE_RECORDS * tensor.size // num_records))
    if row_items * tensor.itemsize <= _MAX_ROW_PAGE_BYTES:
        page_items = max(page_items // row_items, 1) * row_items
    else:
        pages_per_row = -(-row_items * tensor.itemsize // _MAX_ROW_PAGE_BYTES)
        page_items = -(-row_items // pages_per_row)
    page_bytes = page_items * max(encoding.code_size, 1)
    return _Choice(encoding, as_bytes(codes).data, RAW, page_bytes, codes.nbytes)


def _choose(tensor: Array, num_records: int, slack_bytes: float) -> _Choice:
    """A raw plan that is about as small as plain zstd if there is one, and else the smallest."""
    plain = _raw_plan(tensor, num_records, Plain(tensor.itemsize), tensor)
    encoded = [_raw_plan(tensor, num_records, *found) for found in candidates(tensor.reshape(-1))]
    raw = min([plain, *encoded], key=lambda plan: plan.stored_bytes)
    if raw.stored_bytes <= slack_bytes:
        return raw
    baseline = _compressed(plain)
    if raw is not plain and raw.stored_bytes <= baseline.stored_bytes * (1 + _MIN_SAVING / 2):
        return raw
    best = min([baseline, *map(_compressed, encoded)], key=lambda plan: plan.stored_bytes)
    saving = raw.stored_bytes - best.stored_bytes
    return best if saving > max(_MIN_SAVING * raw.stored_bytes, slack_bytes) else raw


def _compressed(plan: _Choice) -> _Choice:
    """The plan with zstd, its size estimated from pages spread over the tensor."""
    num_pages = -(-len(plan.codes) // plan.page_bytes)
    num_trials = min(num_pages, _TRIAL_PAGES + len(plan.codes) // STREAMED_BYTES)
    starts = [
        (2 * n + 1) * num_pages // (2 * num_trials) * plan.page_bytes for n in range(num_trials)
    ]
    sample = b"".join(plan.codes[start : start + plan.page_bytes] for start in starts)
    ratio = sum(map(len, zstd.compress_pages(sample, plan.page_bytes))) / len(sample)
    return _Choice(plan.encoding, plan.codes, ZSTD, plan.page_bytes, ratio * len(plan.codes))


def _pack(tensor: Array, plan: _Choice, threads: int) -> PackedTensor:
    runs: Iterable[PageRun]
    if len(plan.codes) > STREAMED_BYTES:
        step = TASK_BYTES // plan.page_bytes * plan.page_bytes
        parts = (plan.codes[start : start + step] for start in range(0, len(plan.codes), step))
        runs = read_ahead((partial(_pack_run, plan, part) for part in parts), threads)
    else:
        runs = [_pack_run(plan, plan.codes)] if plan.codes else []
    return PackedTensor(
        tensor.dtype, tensor.shape, tensor.nbytes, plan.encoding, plan.codec, plan.page_bytes, runs
    )


def _pack_run(plan: _Choice, codes: memoryview) -> PageRun:
    data: Bytes = codes
    if plan.codec == ZSTD:
        pages = zstd.compress_pages(codes, plan.page_bytes)
        data = b"".join(pages)
    else:
        pages = [codes[at : at + plan.page_bytes] for at in range(0, len(codes), plan.page_bytes)]
    table = np.empty(len(pages), PAGE_TABLE)
    table["size"] = np.fromiter(map(len, pages), np.uint32, len(pages))
    table["checksum"] = np.fromiter(map(checksum, pages), np.uint64, len(pages))
    return PageRun(data, table.tobytes())
