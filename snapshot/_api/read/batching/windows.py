"""Reading an order a window at a time, and cutting a rank's batches from the windows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from snapshot._api.read.batching.dealing import Deal, as_array
from snapshot._api.read.batching.jobs import Job
from snapshot._api.read.batching.options import BatchOptions
from snapshot._api.read.shuffle import Window
from snapshot._formats.source import Source
from snapshot._model import columns
from snapshot._model.columns import Column, layout
from snapshot._model.types.dtypes import Array
from snapshot._threads import map_threaded, read_ahead


@dataclass(frozen=True)
class Windows:
    """An order, and how to read it."""

    # Given a lane and a position in it, the windows from the one that holds the position.
    of_lane: Callable[[int, int], Iterator[Window]]
    # A larger window is not held. Its records are fetched a batch at a time, in the same order.
    max_bytes: int
    # How many are read at once. With one, the threads share that window's runs instead.
    ahead: int = 1


def window_jobs(
    source: Source, windows: Windows, deal: Deal, options: BatchOptions
) -> Iterator[Job]:
    count = options.num_lanes
    step = math.gcd(count, options.world_size)
    lanes = {
        lane: _Lane(_shares(source, windows, deal, options, lane))
        for lane in range(options.rank % step, count, step)
    }
    for places in deal.batches():
        if len(lanes) == 1:
            yield _joined(lanes[places[0] % count].pop(len(places)))
            continue
        owners = as_array(places) % count
        numbers, counts = np.unique(owners, return_counts=True)
        wanted = zip(numbers.tolist(), counts.tolist(), strict=True)
        parts = [part for lane, size in wanted for part in lanes[lane].pop(size)]
        yield _joined(parts, owners.argsort(kind="stable").argsort())


class _Lane:
    """A rank's records in one lane, as a queue."""

    def __init__(self, shares: Iterator[Job]) -> None:
        self._shares = shares
        self._share: Job | None = None
        self._served = 0

    def pop(self, count: int) -> list[Job]:
        parts = []
        while count:
            records, held = self._share = self._share or next(self._shares)
            start, stop = self._served, min(self._served + count, len(records))
            rows = None if held is None else columns.rows(held, start, stop)
            parts.append(Job(records[start:stop], rows))
            count, self._served = count - (stop - start), stop
            if stop == len(records):
                self._share, self._served = None, 0
        return parts


def _joined(parts: list[Job], order: Array | None = None) -> Job:
    if len(parts) == 1:
        return parts[0]
    records = np.concatenate([part.records for part in parts])
    held = [part.held for part in parts if part.held is not None]
    is_held = len(held) == len(parts)
    if order is None:
        return Job(records, columns.concat(held) if is_held else None)
    return Job(records[order], columns.interleave(held, order) if is_held else None)


def _shares(
    source: Source, windows: Windows, deal: Deal, options: BatchOptions, lane: int
) -> Iterator[Job]:
    """This rank's part of each of a lane's windows."""
    count = options.num_lanes

    def narrow(window: Window) -> Window:
        places = (window.first + np.arange(len(window.order))) * count + lane
        return replace(window, order=window.order[deal.owns(places)])

    ours = map(narrow, windows.of_lane(lane, -((lane - options.start) // count)))
    reads = (partial(_read_window, source, w, windows.max_bytes) for w in ours if len(w.order))
    return read_ahead(reads, windows.ahead if windows.ahead > 1 else 0)


def _read_window(source: Source, window: Window, max_bytes: int) -> Job:
    pieces = _read_runs(source, window.runs, max_bytes)
    return Job(window.indices(), columns.interleave(pieces, window.order) if pieces else None)


def _read_runs(source: Source, runs: list[range], max_bytes: int) -> list[Column] | None:
    """The runs' records, or None if they take too much memory, or a function makes them."""
    expected_bytes = sum(map(len, runs)) * source.mean_record_bytes()
    if source.is_computed or expected_bytes >= max_bytes:
        return None
    if layout.fixed_bytes(source.root) is not None:
        return map_threaded(lambda r: source.read(r.start, r.stop), runs, source.concurrent_reads)
    limit = max_bytes * source.growth
    sizes: list[int] = []  # shared by the threads

    def read_run(run: range) -> list[Column]:
        pieces, scan = [], source.scan(run.start, run.stop)
        while sum(sizes) <= limit and (piece := next(scan, None)) is not None:
            pieces.append(piece)
            sizes.append(columns.size_bytes(piece))
        return pieces

    found = map_threaded(read_run, runs, source.concurrent_reads)
    return list(chain.from_iterable(found)) if sum(sizes) <= limit else None
