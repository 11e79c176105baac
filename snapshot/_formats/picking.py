"""Streaming chosen records: by a scan where they lie close together, and by `take` elsewhere."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from snapshot._model import columns
from snapshot._model.columns import Column
from snapshot._model.types.dtypes import Array
from snapshot._threads import read_ahead

# A scan may skip this much between two records on average, which lies in the same pages anyway.
_MAX_MEAN_GAP_BYTES = 4 << 10
_MAX_GAP_BYTES = 256 << 10
_MIN_SCANNED_RECORDS = 64
_PIECE_BYTES = 4 << 20
_FIRST_PIECE_RECORDS = 16


def split_by_density(indices: Array, record_bytes: int) -> Iterator[tuple[Array, bool]]:
    """The indices in runs, each with whether it ascends in steps so short that a scan pays."""
    steps = np.diff(indices)
    breaks = np.flatnonzero((steps < 1) | (steps > 1 + _MAX_GAP_BYTES // record_bytes)) + 1
    starts, stops = np.append(0, breaks), np.append(breaks, len(indices))
    counts = stops - starts
    skipped = indices[stops - 1] - indices[starts] + 1 - counts
    is_close = skipped * record_bytes <= counts * _MAX_MEAN_GAP_BYTES
    is_dense = is_close & (counts >= _MIN_SCANNED_RECORDS)
    done = 0
    for start, stop in zip(starts[is_dense].tolist(), stops[is_dense].tolist(), strict=True):
        if done < start:
            yield indices[done:start], False
        yield indices[start:stop], True
        done = stop
    if done < len(indices):
        yield indices[done:], False


def sift(scan: Callable[[int, int], Iterator[Column]], indices: Array) -> Iterator[Column]:
    """The records at ascending indices, out of one scan."""
    position, done = int(indices[0]), 0
    for piece in scan(position, int(indices[-1]) + 1):
        stop = int(indices.searchsorted(position + len(piece)))
        rows = indices[done:stop] - position
        position, done = position + len(piece), stop
        if len(rows):
            yield piece if len(rows) == len(piece) else columns.take(piece, rows)
        del piece


def take_in_pieces(
    take: Callable[[Array], Column],
    indices: Array,
    record_bytes: int,
    threads: int,
    *,
    is_exact: bool,
) -> Iterator[Column]:
    """The records at any indices. Pieces start small, unless `record_bytes` is exact."""
    most = max(_PIECE_BYTES // record_bytes, 1)
    count = most if is_exact else min(_FIRST_PIECE_RECORDS, most)

    def calls() -> Iterator[Callable[[], Column]]:
        start = 0
        while start < len(indices):
            share = indices[start : start + count]
            start += len(share)
            yield partial(take, share)

    for piece in read_ahead(calls(), threads if most > 1 else 0):
        fitting = len(piece) * _PIECE_BYTES // max(columns.size_bytes(piece), 1)
        count = min(max(fitting, 1), most)
        yield piece
        del piece
