"""From record numbers to batches and their tensors, which are loaded when first needed."""

import os
import threading
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple, TypeAlias

import numpy as np

from snapshot._formats.native.read.batch import LARGE_BATCH_BYTES, SMALL_BATCH_BYTES, StoredBatch
from snapshot._formats.native.read.batch_type import Projection
from snapshot._formats.native.read.fetch import compile_fetch
from snapshot._formats.native.read.growing import Growing
from snapshot._formats.native.read.plain_fetch import Fetch
from snapshot._formats.native.read.shard import Shard, Types
from snapshot._formats.native.read.table import TensorTable
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._model.columns.selection import Selection, project
from snapshot._model.types import Node
from snapshot._model.types.dtypes import Array
from snapshot._storage import File, Folder
from snapshot._threads import map_threaded
from snapshot.errors import SnapshotError

MAX_CACHE_BYTES = 256 << 20
# Far below the kernel's usual limit on maps, which is 65,530 for the whole process.
MAX_OPEN_SHARDS = 25_000
# Growing a table copies it, so it starts with room for the snapshot's pages, up to this many.
_MAX_EXPECTED_PAGES = 1 << 15
_SMALL_PAGE_BYTES = 2 << 10  # few pages hold less
_NOT_OPEN = np.iinfo(np.int64).min
# Estimates of the memory that Python's objects take.
_LOADED_BATCH_BYTES, _KIND_TENSOR_BYTES = 200, 2 << 10


def _make_lock() -> None:
    global _adding
    _adding = threading.RLock()


# Held while anything is added. A fork may catch a thread in there, so each step counts only once
# it is complete.
_adding: threading.RLock
_make_lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_make_lock)


@dataclass(frozen=True, eq=False)
class BatchKind:
    """Batches that can be read together."""

    projection: Projection
    is_large: bool


# A batch's kind, its first tensor, its first record, the size of its columns in memory, and the
# function that reads one of its records.
LoadedBatch: TypeAlias = tuple[BatchKind, int, int, int, Fetch]


class ScannedBatch(NamedTuple):
    """Some rows of a batch whose tensors are in a table, starting at `first`."""

    table: TensorTable
    first: int
    projection: Projection
    rows: range
    raw_bytes: int  # of all its rows

    @property
    def file(self) -> File:
        return self.table.places[self.first].file


class Fields:
    """Some fields, and where their tensors are for each batch that has been loaded."""

    def __init__(self, root: Node, selection: Selection) -> None:
        self.selection = selection
        self.node = project(root, selection)
        self.kinds: list[BatchKind] = []
        self.kind_numbers: dict[tuple[Projection, bool], int] = {}
        self.fetches: dict[tuple[Projection, bool], Fetch] = {}
        self.loaded: dict[int, LoadedBatch] = {}
        # The number of each batch's kind, and its first tensor; -1 where it is not loaded.
        self.kinds_by_batch, self.firsts_by_batch = Growing(np.int64), Growing(np.int64)
        self.num_batches = 0
        self.num_cold_loads = Counter[Shard]()


class Catalog:
    """It only grows, and its user replaces it once it `is_full`.

    Batches are numbered in the order in which their shards were opened.
    """

    def __init__(self, folder: Folder, manifest: Manifest, *, verify: bool, threads: int) -> None:
        num_pages = min(manifest.raw_bytes // _SMALL_PAGE_BYTES, _MAX_EXPECTED_PAGES)
        self.table = TensorTable(verify=verify, threads=threads, expected_pages=num_pages)
        self.is_full = False
        self._folder = folder
        self._manifest = manifest
        self._types = Types(manifest.root)
        self._shard_starts = list(accumulate((s.num_records for s in manifest.shards), initial=0))
        # Tables take up to twice the size of the indexes that they are made from.
        index_bytes = sum(shard.size_bytes - shard.index_offset for shard in manifest.shards)
        self._has_room_for_all = 2 * index_bytes <= MAX_CACHE_BYTES
        self._fields: dict[Selection, Fields] = {}
        # Whoever opens a wide record's fields one by one must not parse its index for each.
        self._parse = lru_cache(maxsize=1)(Shard.load)
        # Each open shard, and the number of its first batch.
        self._shards: dict[int, tuple[Shard, int]] = {}
        # With the open shards laid end to end, one search finds the batches of many records.
        self._batch_starts = Growing(np.int64)
        self._shard_shifts = np.full(len(manifest.shards), _NOT_OPEN)
        self._shard_ends = np.array(self._shard_starts[1:], np.int64)
        self._num_batches = self._num_records = self._size_bytes = 0

    def fields(self, selection: Selection) -> Fields:
        found = self._fields.get(selection)
        if found is None:
            found = self._fields.setdefault(selection, Fields(self._manifest.root, selection))
        return found

    def batch_of(self, record: int, fields: Fields) -> LoadedBatch:
        number = bisect_right(self._shard_starts, record) - 1
        shard, first_batch = self._shards.get(number) or self._open(number)
        position = bisect_right(shard.starts, record) - 1
        if loaded := fields.loaded.get(first_batch + position):
            return loaded
        batch = self._parse(shard, position)
        loaded = self._load(batch, first_batch + position, fields)
        if batch.place.file.is_cold and self._has_room_for_all:
            self._load_rest_if_due(shard, first_batch, fields)
        return loaded

    def _load_rest_if_due(self, shard: Shard, first_batch: int, fields: Fields) -> None:
        """Batches load faster in a row than between waits for the disk.

        Once cold reads have needed an eighth of a shard's batches, they will likely need the rest.
        """
        fields.num_cold_loads[shard] += 1
        if fields.num_cold_loads[shard] != max(shard.num_batches // 8, 1):
            return
        for number, position in enumerate(range(shard.num_batches), first_batch):
            if number not in fields.loaded and not self.is_full:
                with suppress(SnapshotError):  # damage is for whoever reads that batch to hear of
                    self._load(shard.load(position), number, fields, is_needed=False)

    def locate(self, records: Array, fields: Fields) -> tuple[Array, Array, Array]:
        """For each record: the number of its batch's kind, that batch's first tensor, its row."""
        places = self._places_of(records)
        num_batches, starts = self._num_batches, self._batch_starts.array
        batches = starts[1:num_batches].searchsorted(places, "right")
        if len(fields.loaded) < self._num_batches:
            self._load_missing(records, batches, fields)
        kinds, firsts = fields.kinds_by_batch.array[batches], fields.firsts_by_batch.array[batches]
        return kinds, firsts, places - starts[batches]

    def _places_of(self, records: Array) -> Array:
        """Their numbers with the open shards laid end to end, after opening theirs."""
        if len(self._shard_ends) == 1:
            self._open(0)
            return records
        numbers = self._shard_ends.searchsorted(records, "right")
        shifts = self._shard_shifts[numbers]
        if np.count_nonzero(is_closed := shifts == _NOT_OPEN):
            closed = np.unique(numbers[is_closed]).tolist()
            opened = map_threaded(self._open, closed, self._folder.concurrent_reads)
            starts = self._batch_starts.array
            self._shard_shifts[closed] = [starts[at] - shard.starts[0] for shard, at in opened]
            shifts = self._shard_shifts[numbers]
        places: Array = records + shifts
        return places

    def _load_missing(self, records: Array, batches: Array, fields: Fields) -> None:
        if fields.num_batches < self._num_batches:
            self._extend(fields)
        if np.count_nonzero(is_missing := fields.firsts_by_batch.array[batches] < 0):
            _, examples = np.unique(batches[is_missing], return_index=True)
            for record in records[is_missing][examples].tolist():
                self.batch_of(record, fields)

    def batches_between(self, start: int, stop: int) -> Iterator[StoredBatch]:
        return (shard.load(position) for _, shard, position in self._positions(start, stop))

    def shard_batches(self, number: int) -> Iterator[StoredBatch]:
        return self.batches_between(*self._shard_starts[number : number + 2])

    def scan(self, start: int, stop: int, fields: Fields) -> Iterator[ScannedBatch]:
        """A pass over all the data leaves nothing behind, but what may be read again stays.

        That is a batch of which only some rows, or a few small fields, are wanted.
        """
        for number, shard, position in self._positions(start, stop):
            first_record, end = shard.starts[position : position + 2]
            rows = range(max(start - first_record, 0), min(stop, end) - first_record)
            opened = self._shards.get(number)
            loaded = opened and fields.loaded.get(opened[1] + position)
            if not loaded:
                batch = shard.load(position)
                projection = batch.type.project(fields.selection)
                raw_bytes = batch.raw_bytes_of(projection)
                is_narrow = fields.selection is not None and raw_bytes < SMALL_BATCH_BYTES
                if self.is_full or not (is_narrow or len(rows) < len(batch)):
                    table = TensorTable(verify=self.table.verify, threads=self.table.threads)
                    yield ScannedBatch(
                        table, batch.add_to(table, projection), projection, rows, raw_bytes
                    )
                    continue
                loaded = self._load(batch, self._keep(number, shard)[1] + position, fields)
            kind, first, _, raw_bytes, _ = loaded
            yield ScannedBatch(self.table, first, kind.projection, rows, raw_bytes)

    def _positions(self, start: int, stop: int) -> Iterator[tuple[int, Shard, int]]:
        """Each batch that holds some of those records: its shard's number, the shard, its place."""
        while start < stop:
            number = bisect_right(self._shard_starts, start) - 1
            shard = self._shards[number][0] if number in self._shards else self._read_shard(number)
            end = shard.starts[-1]
            for position in range(shard.find(start), shard.find(min(stop, end) - 1) + 1):
                yield number, shard, position
            start = end

    def _read_shard(self, number: int) -> Shard:
        entry, first_record = self._manifest.shards[number], self._shard_starts[number]
        return Shard(self._folder, entry, first_record, self._types)

    def _open(self, number: int) -> tuple[Shard, int]:
        return self._shards.get(number) or self._keep(number, self._read_shard(number))

    def _keep(self, number: int, shard: Shard) -> tuple[Shard, int]:
        with _adding:
            if number not in self._shards:
                first_batch, shift = self._num_batches, self._num_records - shard.starts[0]
                starts = np.add(shard.starts[:-1], shift)
                self._batch_starts.reserve(first_batch, first_batch + len(starts))[:] = starts
                self._num_records = shard.starts[-1] + shift
                self._num_batches += shard.num_batches
                self._shards[number] = shard, first_batch
                self._grow(shard.size_bytes)
        return self._shards[number]

    def _extend(self, fields: Fields) -> None:
        with _adding:
            if not (count := self._num_batches - fields.num_batches):
                return
            for column in fields.kinds_by_batch, fields.firsts_by_batch:
                column.reserve(fields.num_batches, self._num_batches).fill(-1)
            fields.num_batches += count
            self._grow(16 * count)

    def _load(
        self, batch: StoredBatch, number: int, fields: Fields, *, is_needed: bool = True
    ) -> LoadedBatch:
        projection = batch.type.project(fields.selection)
        raw_bytes = batch.raw_bytes_of(projection)
        key = projection, raw_bytes > LARGE_BATCH_BYTES
        if batch.place.file.is_cold:
            batch.prefetch_small(projection, is_needed=is_needed)
        with _adding:
            if number not in fields.loaded:
                first = batch.add_to(self.table, projection)
                if key not in fields.kind_numbers:
                    fields.kinds.append(BatchKind(*key))
                    fields.kind_numbers[key] = len(fields.kinds) - 1
                kind, fetch = fields.kind_numbers[key], self._fetch(projection, first, fields)
                self._extend(fields)
                # Other threads take each of these three as a sign that those before it are set.
                fields.kinds_by_batch.view[number] = kind
                fields.firsts_by_batch.view[number] = first
                first_record = batch.place.records.start
                fields.loaded[number] = fields.kinds[kind], first, first_record, raw_bytes, fetch
                self._grow(_LOADED_BATCH_BYTES)
        return fields.loaded[number]

    def _fetch(self, projection: Projection, first: int, fields: Fields) -> Fetch:
        are_plain = self.table.are_plain(range(first, first + len(projection.tensors)))
        if (key := (projection, are_plain)) not in fields.fetches:
            column, stored = projection.column, projection.node
            fields.fetches[key] = compile_fetch(self.table, column, stored, fields.node, are_plain)
            self._grow(_KIND_TENSOR_BYTES * len(projection.tensors))
        return fields.fetches[key]

    def _grow(self, size_bytes: int) -> None:
        self._size_bytes += size_bytes
        is_large = self._size_bytes + self.table.size_bytes > MAX_CACHE_BYTES
        self.is_full = is_large or len(self._shards) > MAX_OPEN_SHARDS
