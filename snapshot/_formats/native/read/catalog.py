"""Finding the batch that holds a record, with shards opened on demand behind a bounded cache."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from snapshot._formats.native.read.batch import StoredBatch
from snapshot._formats.native.read.cache import Cache
from snapshot._formats.native.read.shard import Shard, Types
from snapshot._formats.native.spec.manifest import Manifest, ShardEntry
from snapshot._model.columns import arrays
from snapshot._model.types.dtypes import Array
from snapshot._storage import File, Folder
from snapshot._threads import map_threaded
from snapshot.errors import CorruptError, NotFoundError

MAX_CACHE_BYTES = 128 << 20
# Also keeps the number of maps far below the kernel's limit.
_SHARD_OVERHEAD_BYTES = 16 << 10
_TENSOR_OVERHEAD_BYTES = 3 << 10


def open_shard_file(folder: Folder, entry: ShardEntry, *, mapped: bool = False) -> File:
    try:
        return folder.open(entry.name, mapped=mapped)
    except NotFoundError as error:
        reason = "the shard is missing; if the snapshot was overwritten since, open it again"
        raise CorruptError(reason, file=error.file, offset=0) from None


class Catalog:
    def __init__(self, folder: Folder, manifest: Manifest, *, verify: bool, threads: int) -> None:
        self._folder = folder
        self._entries = manifest.shards
        self._root = manifest.root
        self._verify = verify
        self._threads = threads
        self._starts = list(accumulate((s.num_records for s in manifest.shards), initial=0))
        self._start_array = np.array(self._starts, np.int64)
        self._cache = Cache(MAX_CACHE_BYTES)
        self.clear()

    def clear(self) -> None:
        self._cache.clear()
        self._types = Types(self._root)

    def batch_of(self, record: int) -> StoredBatch:
        number = bisect_right(self._starts, record) - 1
        shard = self._cache.get(number) or self._shard(number)
        position = bisect_right(shard.starts, record) - 1
        batch: StoredBatch | None = self._cache.get((number, position))
        return self._batch(shard, number, position) if batch is None else batch

    def batches_between(self, start: int, stop: int) -> Iterator[StoredBatch]:
        """What is read whole is not cached, so a scan leaves nothing behind."""
        record = start
        while record < stop:
            number = bisect_right(self._starts, record) - 1
            first, end = self._starts[number : number + 2]
            shard = self._shard(number, keep=start > first or stop < end)
            for position in range(shard.find(record), shard.find(min(stop, end) - 1) + 1):
                low, high = shard.starts[position : position + 2]
                yield self._batch(shard, number, position, keep=start > low or stop < high)
            record = end

    def shard_batches(self, number: int) -> Iterator[StoredBatch]:
        return self.batches_between(*self._starts[number : number + 2])

    def locate(self, records: Array) -> tuple[list[StoredBatch], Array]:
        """The batches that hold the records, in order, and which of them holds each."""
        numbers = np.unique(np.searchsorted(self._start_array, records, "right") - 1).tolist()
        shards = map_threaded(self._shard, numbers, self._folder.concurrent_reads)
        starts = np.array([start for shard in shards for start in shard.starts[:-1]])
        found, owners = np.unique(
            np.searchsorted(starts, records, "right") - 1, return_inverse=True
        )
        firsts = np.cumsum([0] + [len(shard.starts) - 1 for shard in shards])
        homes = np.searchsorted(firsts, found, "right") - 1
        places = zip(homes.tolist(), (found - firsts[homes]).tolist(), strict=True)
        return [self._batch(shards[home], numbers[home], at) for home, at in places], owners

    def _shard(self, number: int, *, keep: bool = True) -> Shard:
        shard: Shard | None = self._cache.get(number)
        if shard is None:
            entry = self._entries[number]
            shard = Shard(self._file(number), entry, self._starts[number], self._types)
            if keep:
                self._cache.put(number, shard, _SHARD_OVERHEAD_BYTES + 2 * shard.index_bytes)
        return shard

    def _file(self, number: int) -> File:
        entry = self._entries[number]
        try:
            # A resumed writer cuts an unsealed shard, which would crash whoever maps it.
            return open_shard_file(self._folder, entry, mapped=bool(entry.index_offset))
        except CorruptError as error:
            error.records = range(*self._starts[number : number + 2])
            raise

    def _batch(self, shard: Shard, number: int, position: int, *, keep: bool = True) -> StoredBatch:
        batch: StoredBatch | None = self._cache.get((number, position))
        if batch is None:
            batch, index_bytes = shard.load(position, verify=self._verify, threads=self._threads)
            if keep:
                overhead = _TENSOR_OVERHEAD_BYTES * sum(1 for _ in arrays(batch.column))
                self._cache.put((number, position), batch, overhead + 2 * index_bytes)
        return batch
