"""A native snapshot, open for reading."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain, groupby
from typing import Any

import numpy as np

from snapshot._formats.base import Sizes, StoredSnapshot
from snapshot._formats.native.folder.rewrites import report_read
from snapshot._formats.native.read.batch import LARGE_BATCH_BYTES, SMALL_BATCH_BYTES
from snapshot._formats.native.read.batch_type import Projection, widen
from snapshot._formats.native.read.catalog import BatchKind, Catalog, Fields, ScannedBatch
from snapshot._formats.native.read.fetch import flat_tensor
from snapshot._formats.native.read.gather import are_equal
from snapshot._formats.native.read.summaries import read_lengths, read_statistics
from snapshot._formats.native.read.table import TensorTable
from snapshot._formats.native.read.whole_fields import gather_rows
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._formats.source import FlatTensor, Source
from snapshot._formats.statistics import Statistics
from snapshot._model import columns
from snapshot._model.columns import Column
from snapshot._model.columns.collect import collect
from snapshot._model.columns.selection import Selection, select
from snapshot._model.types import Node
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path
from snapshot._storage import Folder
from snapshot._threads import map_ahead

# Bounds the pages that one gather holds decoded.
_MAX_GATHERED_RECORDS = 1024
# With this many of a batch's records wanted, decoding all between them is cheaper.
_DENSE_RECORDS = 1024
# A read of up to this much is fetched from a store in one go.
_MAX_JOINED_BYTES = 8 << 20
_MAX_SAMPLED_TENSORS = 20_000


class NativeSource(Source, StoredSnapshot):
    format = "snapshot"
    can_seek = True

    def __init__(self, folder: Folder, manifest: Manifest, verify: bool, threads: int) -> None:
        self._folder = folder
        self._manifest = manifest
        self._verify = verify
        self._catalog: Catalog | None = None
        self.path = folder.path
        self.concurrent_reads = folder.concurrent_reads
        self.root = manifest.root
        self.metadata = manifest.metadata
        self.attrs = manifest.attrs
        self.threads = threads
        self.revision = manifest.revision if manifest.finalized else None

    def __reduce__(self) -> tuple[Any, ...]:
        # With the manifest, a copy sees the same records whatever was committed since.
        return NativeSource, (self._folder, self._manifest, self._verify, self.threads)

    @property
    def stored(self) -> StoredSnapshot:
        return self

    def __len__(self) -> int:
        return self._manifest.num_records

    def close(self) -> None:
        if self._catalog is not None:
            self._catalog.is_full = True  # so that record readers let go of it too
        self._catalog = None

    def mean_record_bytes(self) -> int:
        return self._manifest.raw_bytes // max(len(self), 1)

    def open_catalog(self) -> Catalog:
        """The start of every read of records."""
        report_read(self._folder, self._manifest)
        return self._current_catalog()

    def _current_catalog(self) -> Catalog:
        catalog = self._catalog
        if catalog is None or catalog.is_full:
            catalog = Catalog(
                self._folder, self._manifest, verify=self._verify, threads=self.threads
            )
            self._catalog = catalog
        return catalog

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        records = range(start, len(self) if stop is None else stop)
        return self.scan_through(lambda piece, _: piece, records, selection)

    def scan_through(
        self, finish: Callable[[Column, range], Column], records: range, selection: Selection
    ) -> Iterator[Column]:
        """`finish` gets each piece and its records, on the thread that has just decoded it."""
        catalog = self.open_catalog()
        fields = catalog.fields(selection)
        batches = catalog.scan(records.start, records.stop, fields)

        def read(batch: ScannedBatch) -> Column:
            held = batch.table.places[batch.first].records[batch.rows.start : batch.rows.stop]
            return finish(_read_scanned(fields.node, batch), held)

        def stays(batch: ScannedBatch) -> bool:
            is_quick = self.concurrent_reads == 1 and batch.raw_bytes < SMALL_BATCH_BYTES
            return is_quick or batch.raw_bytes > LARGE_BATCH_BYTES

        pieces = map_ahead(
            read,
            batches,
            stays,
            size_of=lambda batch: batch.raw_bytes,
            threads=self.threads,
            concurrent_reads=self.concurrent_reads,
        )
        return map(self._handed_out, pieces)

    def _handed_out(self, piece: Column) -> Column:
        report_read(self._folder, self._manifest)  # a writer may have started since the scan did
        return piece

    def read(self, start: int, stop: int, selection: Selection = None) -> Column:
        if start < stop:  # within one batch, which is usual, skip the set-up of a scan
            catalog = self.open_catalog()
            fields, table = catalog.fields(selection), catalog.table
            kind, first, first_record, *_ = catalog.batch_of(start, fields)
            records = table.places[first].records
            if stop <= records.stop and stop - start < len(records):
                low, high = start - first_record, stop - first_record
                return _read_rows(table, first, kind.projection, fields.node, low, high)
            is_short = (stop - start) * self.mean_record_bytes() <= _MAX_JOINED_BYTES
            if is_short and self.concurrent_reads > 1:
                with _holding(catalog.scan(start, stop, fields)):
                    return super().read(start, stop, selection)
        return super().read(start, stop, selection)

    def take(self, indices: Array, selection: Selection = None) -> Column:
        catalog = self.open_catalog()
        fields = catalog.fields(selection)
        kinds, firsts, rows = catalog.locate(indices, fields)
        kind, are_alike = fields.kinds[kinds[0]], len(fields.kinds) == 1 or are_equal(kinds)
        if are_alike and not kind.is_large and len(indices) <= _MAX_GATHERED_RECORDS:
            return _take(catalog.table, fields.node, kind, firsts, rows)
        take = partial(_take, catalog.table, fields.node)
        shares = _share_out(fields.kinds, kinds, firsts)
        pieces = (take(fields.kinds[kinds[s[0]]], firsts[s], rows[s]) for s in shares)
        return _reorder(collect(pieces, len(indices)), np.concatenate(shares).argsort())

    def record_reader(self, selection: Selection = None) -> Callable[[int], Any]:
        current: tuple[Catalog, Fields] | None = None

        def read_record(index: int) -> Any:
            nonlocal current
            if current is None or current[0].is_full:
                catalog = self.open_catalog()
                current = catalog, catalog.fields(selection)
            catalog, fields = current
            report_read(self._folder, self._manifest)
            _, first, first_record, _, fetch = catalog.batch_of(index, fields)
            return fetch(first, index - first_record)

        return read_record

    def open_tensor(self, index: int, path: Path) -> FlatTensor | None:
        catalog = self.open_catalog()
        kind, first, first_record, *_ = catalog.batch_of(index, catalog.fields(select([path])))
        node, column = kind.projection.node, kind.projection.column
        tensor = flat_tensor(catalog.table, first, node, column, index - first_record)
        return tensor or super().open_tensor(index, path)

    def lengths(self, path: Path) -> Array:
        batches = self.open_catalog().batches_between(0, len(self))
        lengths = (read_lengths(batch, path, self._new_table()) for batch in batches)
        return np.concatenate([np.empty(0, np.int64), *lengths])

    def statistics(self, paths: Sequence[Path]) -> Statistics | None:
        return read_statistics(self.open_catalog().batches_between(0, len(self)), self.root, paths)

    def _new_table(self) -> TensorTable:
        """For a batch that is read once."""
        return TensorTable(verify=self._verify, threads=self.threads)

    def sizes(self, max_shards: int | None) -> Sizes:
        shards = self._manifest.shards
        count = len(shards) if max_shards is None else min(max_shards, len(shards))
        sample = (number * len(shards) // count for number in range(count))
        stored: Counter[Path] = Counter()
        raw: Counter[Path] = Counter()
        num_records = num_tensors = 0
        for batch in chain.from_iterable(map(self._current_catalog().shard_batches, sample)):
            table = self._new_table()
            batch.add_to(table, batch.type.project(None))
            for path, tensors in batch.type.field_tensors():
                stored[path] += sum(table.extent(tensor)[1] for tensor in tensors)
                raw[path] += batch.raw_bytes(tensors)
            num_records += len(batch)
            num_tensors += batch.type.num_tensors
            if max_shards is not None and num_tensors >= _MAX_SAMPLED_TENSORS:
                break
        fields = {
            p: (stored[p] * len(self) // num_records, raw[p] * len(self) // num_records)
            for p in raw
        }
        stored_bytes = sum(shard.size_bytes for shard in shards)
        return Sizes(len(shards), stored_bytes, fields, is_estimate=num_records < len(self))


def _read_scanned(wanted: Node, batch: ScannedBatch) -> Column:
    table, first, projection, rows, _ = batch
    with batch.file.holding(_extents_to_hold(batch)):
        return _read_rows(table, first, projection, wanted, rows.start, rows.stop)


@contextmanager
def _holding(batches: Iterable[ScannedBatch]) -> Iterator[None]:
    """From a store, one request then serves neighbouring batches."""
    with ExitStack() as held:
        for file, neighbours in groupby(batches, lambda batch: batch.file):
            held.enter_context(file.holding(chain.from_iterable(map(_extents_to_hold, neighbours))))
        yield


def _extents_to_hold(batch: ScannedBatch) -> Iterable[tuple[int, int]]:
    """From a store, one request then serves neighbouring tensors."""
    table, first, projection, rows, raw_bytes = batch
    is_whole = len(rows) == len(table.places[first].records) and raw_bytes <= LARGE_BATCH_BYTES
    if not is_whole or batch.file.mapping is not None:
        return ()
    return map(table.extent, range(first, first + len(projection.tensors)))


def _read_rows(
    table: TensorTable, first: int, projection: Projection, wanted: Node, start: int, stop: int
) -> Column:
    column = projection.column.read(table, first, start, stop)
    return widen(column, projection.node, wanted, table, first)


def _take(table: TensorTable, wanted: Node, kind: BatchKind, firsts: Array, rows: Array) -> Column:
    """Rows of batches of one kind."""
    first, projection = int(firsts[0]), kind.projection
    if len(rows) >= _DENSE_RECORDS or kind.is_large:
        start, stop = int(rows.min()), int(rows.max()) + 1
        # One large record is not copied on its way.
        is_dense = len(rows) >= _DENSE_RECORDS or stop - start == 1
        if is_dense and not np.count_nonzero(firsts != first):
            return _reorder(_read_rows(table, first, projection, wanted, start, stop), rows - start)
    column = gather_rows(table, projection, firsts, rows)
    return widen(column, projection.node, wanted, table, first)


def _reorder(column: Column, order: Array) -> Column:
    is_same = len(order) == len(column) and (np.diff(order) == 1).all()
    return column if is_same else columns.take(column, order)


def _share_out(kinds: list[BatchKind], kind_numbers: Array, firsts: Array) -> list[Array]:
    """Split the positions of a request into shares that `_take` can each serve."""
    _, batches, counts = np.unique(firsts, return_inverse=True, return_counts=True)
    is_large = np.array([kind.is_large for kind in kinds])[kind_numbers]
    is_alone = is_large | (counts[batches] >= _DENSE_RECORDS)
    # A batch of its own, or else all the batches of a kind.
    groups = np.where(is_alone, batches + len(kinds), kind_numbers)
    order = np.lexsort((firsts, groups))
    shares: list[Array] = []
    for group in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
        is_dense = is_alone[group[0]] and len(group) >= _DENSE_RECORDS
        shares += np.array_split(group, 1 if is_dense else -(-len(group) // _MAX_GATHERED_RECORDS))
    return shares
