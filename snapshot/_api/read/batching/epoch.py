"""One rank's pass over a source: which order it has, and how that order is best read."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from snapshot._api.read.batching.bucketing import POOL_BATCHES, Buckets
from snapshot._api.read.batching.dealing import Deal, as_array
from snapshot._api.read.batching.jobs import Job, inputs_of
from snapshot._api.read.batching.options import BatchOptions
from snapshot._api.read.batching.prefetch import MAX_AHEAD_BYTES, prefetched
from snapshot._api.read.batching.scanning import deal_pieces
from snapshot._api.read.batching.state import Dataset
from snapshot._api.read.batching.windows import Windows, window_jobs
from snapshot._api.read.shuffle import BLOCK_BYTES, BlockOrder, Permutation, StreamOrder, Window
from snapshot._cached import cached_property
from snapshot._model import columns
from snapshot._model.columns import Column, layout
from snapshot._threads import read_ahead
from snapshot.errors import SnapshotError

# Positions are permuted this many at a time, to spread numpy's cost per call.
_PERMUTED_RECORDS = 1 << 14
# Small batches are taken together for the same reason, as many as the CPU's cache holds.
_TAKEN_RECORDS, _TAKEN_BYTES = 1024, 1 << 20
_READ_AHEAD_BYTES = 32 << 20
# Twice what a window of records of the mean size can take.
_MAX_WINDOW_BYTES = 32 << 20
_MAX_POOL_WINDOW_BYTES = 128 << 20
_MAX_STREAM_WINDOW_BYTES = 256 << 20
# For the windows of all the lanes that one rank reads.
_MAX_LANES_BYTES = 2 << 30
_DEFAULT_PREFETCH = 256
# A smaller batch is read from a local file in little more time than a thread takes to hand it over.
_MIN_PREFETCHED_BYTES = 1 << 20


class Epoch:
    def __init__(self, dataset: Dataset, options: BatchOptions) -> None:
        self.dataset, self.options = dataset, options
        self._source = source = dataset.source
        if options.start and options.start > len(source):
            raise ValueError(f"start is {options.start}, but there are {len(source)} records")

    def from_place(self, start: int) -> "Epoch":
        return Epoch(self.dataset, replace(self.options, start=start))

    @cached_property
    def deal(self) -> Deal:
        return Deal(len(self._source), self.options)

    def columns(self) -> Iterator[Column]:
        """The batches, read in this process."""
        return prefetched(self._columns(), self._prefetch, columns.size_bytes)

    def jobs(self) -> Iterator[Job]:
        """The batches, for other processes to finish. What batches share is read here, once."""
        if not self.holds_records:
            return self._jobs()
        return prefetched(self._jobs(), self._prefetch, lambda job: job.size_bytes)

    @property
    def holds_records(self) -> bool:
        """Whether `jobs` does the reading."""
        return not self._is_global and not (self._is_in_order and self._source.can_seek)

    @property
    def _is_in_order(self) -> bool:
        return not self.options.shuffle and self.options.bucket_by is None

    @property
    def _is_global(self) -> bool:
        if self.options.shuffle == "block":
            # Records this large are as quick to read one by one, and a window would be huge.
            return self.dataset.record_bytes >= BLOCK_BYTES
        return self.options.shuffle is True

    @property
    def _batch_bytes(self) -> int:
        return max(self.options.batch_size * self._source.mean_record_bytes(), 1)

    @property
    def _prefetch(self) -> int:
        source, options = self._source, self.options
        if options.prefetch is not None:
            return options.prefetch
        is_remote = source.concurrent_reads > 1
        if not source.can_seek or not (is_remote or source.threads > 1):
            return 0
        if self._batch_bytes > MAX_AHEAD_BYTES:
            return 0
        # Scans, and the windows of "block", work ahead by themselves.
        is_large = self._is_global and self._batch_bytes >= _MIN_PREFETCHED_BYTES
        is_slow = is_remote or source.is_computed or is_large or options.shuffle == "stream"
        return _DEFAULT_PREFETCH if is_slow else 0

    def _columns(self) -> Iterator[Column]:
        source, options = self._source, self.options
        if self._is_in_order and (options.world_size == 1 or not source.can_seek):
            return deal_pieces(source.scan(options.start), options)
        if self._is_in_order:
            ahead = max(source.threads, source.concurrent_reads)
            ahead = max(1, min(ahead, _READ_AHEAD_BYTES // self._batch_bytes))
            return read_ahead((partial(job.run, source) for job in self._jobs()), ahead)
        record_bytes = layout.fixed_bytes(source.root)
        if self._is_global and record_bytes and source.concurrent_reads == 1:
            count = min(_TAKEN_RECORDS, _TAKEN_BYTES // record_bytes) // options.batch_size
            if count > 1 and len(source) > _TAKEN_RECORDS and not source.is_computed:
                return self._taken_together(count)
        return map(partial(Job.run, source=source), self._jobs())

    def _taken_together(self, count: int) -> Iterator[Column]:
        jobs = self._jobs()
        while group := list(islice(jobs, count)):
            try:
                taken = self._source.take(np.concatenate([job.records for job in group]))
            except SnapshotError:  # which belongs to one batch, and must not cost those before it
                yield from (job.run(self._source) for job in group)
                continue
            stop = 0
            for job in group:
                start, stop = stop, stop + len(job.records)
                yield columns.rows(taken, start, stop)

    def _jobs(self) -> Iterator[Job]:
        if self._is_in_order and self._source.can_seek:
            return map(Job, self.deal.batches())
        if self._is_global and self.options.bucket_by is None:
            return self._permuted_jobs()
        return window_jobs(inputs_of(self._source), self._windows(), self.deal, self.options)

    def _permuted_jobs(self) -> Iterator[Job]:
        options, batches = self.options, self.deal.batches()
        permutation = Permutation(len(self._source), options.seed, options.epoch)
        while group := list(islice(batches, max(_PERMUTED_RECORDS // options.batch_size, 1))):
            indices, stop = permutation[np.concatenate(list(map(as_array, group)))], 0
            for places in group:
                start, stop = stop, stop + len(places)
                yield Job(indices[start:stop])

    def _windows(self) -> Windows:
        options, windows = self.options, self._plain_windows()
        if options.bucket_by is None:
            return windows
        labels = (options.seed, options.epoch) if options.shuffle else None
        buckets = Buckets(self.dataset.lengths, options.bucket_records, labels)
        of_lane = windows.of_lane
        return replace(windows, of_lane=lambda *at: map(buckets.reorder, of_lane(*at)))

    def _plain_windows(self) -> Windows:
        source, options = self._source, self.options
        length, record_bytes = len(source), self.dataset.record_bytes
        if options.shuffle == "stream":
            lanes = StreamOrder(
                length, record_bytes, options.num_lanes, options.seed, options.epoch
            )
            held = min(lanes.window_records * options.num_lanes, length) // options.world_size
            fits = held * source.mean_record_bytes() <= _MAX_LANES_BYTES
            return Windows(lanes.windows, _MAX_STREAM_WINDOW_BYTES if fits else 0)
        if self._is_global:
            permutation = Permutation(length, options.seed, options.epoch)

            def permuted(pool: range) -> Window:
                return Window(pool.start, [range(length)], permutation[as_array(pool)])

            return Windows(partial(self._pools, permuted), 0)
        if options.shuffle == "block":
            pool = 0 if options.bucket_by is None else POOL_BATCHES * options.bucket_records
            blocks = BlockOrder(length, record_bytes, options.seed, options.epoch, pool)
            max_bytes = _MAX_POOL_WINDOW_BYTES if pool else _MAX_WINDOW_BYTES
            # A window that is read ahead has one thread, and so only one request in flight.
            ahead = 1 if source.concurrent_reads > 1 else min(source.threads, 2)
            return Windows(lambda _, start: blocks.windows(start), max_bytes, ahead)
        return Windows(partial(self._pools, _in_order), _MAX_STREAM_WINDOW_BYTES)

    def _pools(
        self, window_of: Callable[[range], Window], lane: int, start: int
    ) -> Iterator[Window]:
        """Windows for the orders that have none of their own."""
        size, places = POOL_BATCHES * self.options.bucket_records, range(len(self._source))
        return (window_of(places[n : n + size]) for n in places[start - start % size :: size])


def _in_order(pool: range) -> Window:
    return Window(pool.start, [pool], np.arange(len(pool)))
