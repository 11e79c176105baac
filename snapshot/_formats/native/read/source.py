"""A native snapshot, open for reading."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from snapshot._formats.base import METADATA_NAME, Sizes, StoredSnapshot
from snapshot._formats.native.folder import run_files
from snapshot._formats.native.read.batch import StoredBatch, read_rows, widen
from snapshot._formats.native.read.catalog import Catalog
from snapshot._formats.native.read.fetch import compile_fetch
from snapshot._formats.native.read.fields import field_columns, flat_tensor
from snapshot._formats.native.read.gather import gather
from snapshot._formats.native.read.unfinished import read_so_far
from snapshot._formats.native.spec.manifest import Manifest, decode_manifest
from snapshot._formats.source import FlatTensor, Source
from snapshot._model import columns
from snapshot._model.columns import Column
from snapshot._model.columns.collect import collect
from snapshot._model.columns.selection import Selection, project, project_column
from snapshot._model.types import Node
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path
from snapshot._storage import Folder
from snapshot._threads import map_ahead

# Bounds the pages that one gather holds decoded.
_MAX_GATHERED_RECORDS = 1024
# With this many of a batch's records wanted, decoding all between them is cheaper.
_DENSE_RECORDS = 512
_MAX_FETCHERS = 4
_MAX_SAMPLED_TENSORS = 20_000


def open_source(
    folder: Folder, metadata: bytes | None, *, verify: bool, allow_unfinalized: bool, threads: int
) -> Source:
    """`metadata` is the file of that name, if the caller found one."""
    if allow_unfinalized:
        return NativeSource(folder, read_so_far(folder, threads), verify, threads)
    if metadata is None:
        manifest = run_files.read_committed(folder)
    else:
        manifest = decode_manifest(metadata, folder.path_of(METADATA_NAME))
    if manifest is None or not manifest.finalized:
        raise run_files.unfinalized(folder)
    return NativeSource(folder, manifest, verify, threads)


class NativeSource(Source, StoredSnapshot):
    format = "snapshot"
    can_seek = True

    def __init__(self, folder: Folder, manifest: Manifest, verify: bool, threads: int) -> None:
        self._arguments = (folder, manifest, verify, threads)
        self._manifest = manifest
        self._catalog = Catalog(folder, manifest, verify=verify, threads=threads)
        self.path = folder.path
        self.concurrent_reads = folder.concurrent_reads
        self.root = manifest.root
        self.metadata = manifest.metadata
        self.attrs = manifest.attrs
        self.threads = threads
        self._batches_ahead = max(threads, folder.concurrent_reads)

    def __reduce__(self) -> tuple[Any, ...]:
        # With the manifest, a copy sees the same records whatever was committed since.
        return NativeSource, self._arguments

    @property
    def stored(self) -> StoredSnapshot:
        return self

    def __len__(self) -> int:
        return self._manifest.num_records

    def close(self) -> None:
        self._catalog.clear()

    def mean_record_bytes(self) -> int:
        return sum(shard.raw_bytes for shard in self._manifest.shards) // max(len(self), 1)

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        stop = len(self) if stop is None else stop
        read = partial(self._read_batch, selection, project(self.root, selection), start, stop)
        batches = self._catalog.batches_between(start, stop)
        return map_ahead(read, batches, self._batches_ahead, lambda batch: batch.is_large)

    def read(self, start: int, stop: int, selection: Selection = None) -> Column:
        if start < stop and stop <= (batch := self._catalog.batch_of(start)).access.records.stop:
            return self._read_batch(selection, project(self.root, selection), start, stop, batch)
        return super().read(start, stop, selection)

    def _read_batch(
        self, selection: Selection, wanted: Node, start: int, stop: int, batch: StoredBatch
    ) -> Column:
        first = batch.first_record
        stored = project_column(batch.node, batch.column, selection)
        low, high = max(start - first, 0), min(stop - first, len(batch))
        tensors = columns.arrays(stored) if high - low == len(batch) and not batch.is_large else ()
        with batch.access.file.holding((tensor.offset, tensor.stored_bytes) for tensor in tensors):
            column = read_rows(stored, low, high)
        return self._widen(column, batch, selection, wanted)

    def _widen(
        self, column: Column, batch: StoredBatch, selection: Selection, wanted: Node
    ) -> Column:
        if batch.node is self.root:
            return column
        return widen(column, project(batch.node, selection), wanted, batch.column)

    def take(self, indices: Array, selection: Selection = None) -> Column:
        batches, owners = self._catalog.locate(indices)
        wanted = project(self.root, selection)
        shares = _share_out(batches, owners)
        pieces = (self._take(selection, wanted, batches, owners[s], indices[s]) for s in shares)
        if len(shares) == 1:
            return next(pieces)
        return _reorder(collect(pieces, len(indices)), np.concatenate(shares).argsort())

    def _take(
        self,
        selection: Selection,
        wanted: Node,
        batches: list[StoredBatch],
        owners: Array,
        indices: Array,
    ) -> Column:
        """Take records from batches of one layout."""
        used, owners = np.unique(owners, return_inverse=True)
        batches = [batches[number] for number in used.tolist()]
        if len(batches) == 1 and _is_dense(batches[0], indices):
            start, stop = int(indices.min()), int(indices.max()) + 1
            span = self._read_batch(selection, wanted, start, stop, batches[0])
            return _reorder(span, indices - start)
        stored = [project_column(batch.node, batch.column, selection) for batch in batches]
        rows = indices - np.array([batch.first_record for batch in batches])[owners]
        column = gather(stored, owners, rows, np.ones(len(rows), np.int64))
        return self._widen(column, batches[0], selection, wanted)

    def record_reader(self, selection: Selection = None) -> Callable[[int], Any]:
        wanted, batch_of = project(self.root, selection), self._catalog.batch_of

        def read_record(index: int) -> Any:
            batch = batch_of(index)
            fetch = batch.fetchers.get(selection)
            if fetch is None:
                if len(batch.fetchers) >= _MAX_FETCHERS:
                    batch.fetchers.clear()
                stored = project_column(batch.node, batch.column, selection)
                fetch = compile_fetch(stored, project(batch.node, selection), wanted)
                batch.fetchers[selection] = fetch
            return fetch(index - batch.first_record)

        return read_record

    def open_tensor(self, index: int, path: Path) -> FlatTensor | None:
        batch = self._catalog.batch_of(index)
        tensor = flat_tensor(batch.node, batch.column, path, index - batch.first_record)
        return tensor or super().open_tensor(index, path)

    def sizes(self, max_shards: int | None) -> Sizes:
        shards = self._manifest.shards
        count = len(shards) if max_shards is None else min(max_shards, len(shards))
        sample = (number * len(shards) // count for number in range(count))
        stored: Counter[Path] = Counter()
        raw: Counter[Path] = Counter()
        num_records = num_tensors = 0
        for batch in chain.from_iterable(map(self._catalog.shard_batches, sample)):
            num_records += len(batch)
            for path, column in field_columns(batch.node, batch.column):
                for tensor in columns.arrays(column):
                    stored[path] += tensor.stored_bytes
                    raw[path] += tensor.size_bytes
                    num_tensors += 1
            if max_shards is not None and num_tensors >= _MAX_SAMPLED_TENSORS:
                break
        fields = {
            p: (stored[p] * len(self) // num_records, raw[p] * len(self) // num_records)
            for p in raw
        }
        stored_bytes = sum(shard.size_bytes for shard in shards)
        return Sizes(len(shards), stored_bytes, fields, is_estimate=num_records < len(self))


def _is_dense(batch: StoredBatch, wanted: Array) -> bool:
    """Whether to read all the records between the wanted ones, which also saves a copy."""
    return len(wanted) >= _DENSE_RECORDS or (batch.is_large and len(batch) == 1)


def _reorder(column: Column, order: Array) -> Column:
    is_same = len(order) == len(column) and (np.diff(order) == 1).all()
    return column if is_same else columns.take(column, order)


def _share_out(batches: list[StoredBatch], owners: Array) -> list[Array]:
    """Split the positions of a request into shares that `_take` can each serve."""
    are_alike = all(batch.node is batches[0].node and not batch.is_large for batch in batches)
    if are_alike and len(owners) <= _MAX_GATHERED_RECORDS:
        return [np.arange(len(owners))]
    by_batch = np.split(np.argsort(owners, kind="stable"), np.cumsum(np.bincount(owners))[:-1])
    shares, sparse = [], defaultdict(list)
    for batch, positions in zip(batches, by_batch, strict=True):
        if _is_dense(batch, positions):
            shares.append(positions)
        else:
            sparse[id(batch.node)].append(positions)
    for group in map(np.concatenate, sparse.values()):
        shares += np.array_split(group, -(-len(group) // _MAX_GATHERED_RECORDS))
    return shares if len(shares) > 1 else [np.arange(len(owners))]
