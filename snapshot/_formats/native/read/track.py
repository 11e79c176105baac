"""The fields of an edited snapshot that come from the same shards, less their deleted rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from snapshot._formats.native.read.catalog import Catalog, Fields
from snapshot._formats.native.read.deleted_rows import RowMap
from snapshot._formats.native.read.source import NativeSource
from snapshot._formats.native.spec.entries import Track
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._formats.source import FlatTensor
from snapshot._formats.statistics import Statistics
from snapshot._model.columns import Column
from snapshot._model.columns.selection import Selection
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path
from snapshot._storage import Folder
from snapshot.errors import SnapshotError

# A scan goes around a run of deleted rows that is this large, instead of decoding it.
_MIN_SKIPPED_BYTES = 1 << 20


class Cursor(NamedTuple):
    """What it takes to find single records, until the catalog `is_full`."""

    track: "TrackReader"
    records_before: Sequence[int]  # each deleted row
    catalog: Catalog
    fields: Fields


class TrackReader:
    """Its methods are those of a `Source`, but take only selections of the track's own fields."""

    def __init__(
        self, folder: Folder, manifest: Manifest, track: Track, verify: bool, threads: int
    ) -> None:
        self.track = track
        self._folder = folder
        self._has_deletions = any(shard.deletions for shard in track.shards)
        self.rows = NativeSource(
            folder, replace(manifest, shards=track.shards, edits=None), verify, threads
        )
        self._known_map: RowMap | None = None

    @property
    def _map(self) -> RowMap:
        if self._known_map is None:
            self._known_map = RowMap.read(self._folder, self.track.shards)
        return self._known_map

    def close(self) -> None:
        self.rows.close()
        self._known_map = None

    def scan(self, start: int, stop: int, selection: Selection) -> Iterator[Column]:
        if not self._has_deletions:
            yield from self.rows.scan(start, stop, selection)
            return
        for rows in self._stretches(start, stop):
            with self._naming_records():
                yield from filter(
                    len, self.rows.scan_through(self._map.drop_deleted, rows, selection)
                )

    def _stretches(self, start: int, stop: int) -> list[range]:
        """The rows that hold those records, cut where many in a row are deleted."""
        first, last, deleted = (
            self._map.row_of(start),
            self._map.row_of(stop - 1),
            self._map.deleted,
        )
        inside = deleted[slice(*deleted.searchsorted([first, last]))]
        gap_starts = inside[np.diff(inside, prepend=-2) > 1]
        gap_stops = inside[np.diff(inside, append=last + 2) > 1] + 1
        is_long = (gap_stops - gap_starts) * self.rows.mean_record_bytes() >= _MIN_SKIPPED_BYTES
        starts, stops = (
            [first, *gap_stops[is_long].tolist()],
            [*gap_starts[is_long].tolist(), last + 1],
        )
        return list(map(range, starts, stops))

    def read(self, start: int, stop: int, selection: Selection) -> Column | None:
        """None if deleted rows lie between the records."""
        first, last = self._map.row_of(start), self._map.row_of(stop - 1)
        if last + 1 - first != stop - start:
            return None
        with self._naming_records():
            return self.rows.read(first, last + 1, selection)

    def take(self, indices: Array, selection: Selection) -> Column:
        rows = self._map.rows_of(indices) if self._has_deletions else indices
        try:
            return self.rows.take(rows, selection)
        except SnapshotError as error:
            self.renumber(error)
            raise

    def cursor(self, selection: Selection) -> Cursor:
        catalog = self.rows.open_catalog()
        return Cursor(self, self._map.searchable(), catalog, catalog.fields(selection))

    def open_tensor(self, index: int, path: Path) -> FlatTensor | None:
        row = self._map.row_of(index)
        with self._naming_records():
            return self.rows.open_tensor(row, path)

    def lengths(self, path: Path) -> Array:
        deleted = self._map.deleted
        with self._naming_records():
            return np.delete(self.rows.lengths(path), deleted)

    def statistics(self, paths: Sequence[Path]) -> Statistics | None:
        count_records = self._map.count_records
        with self._naming_records():
            found = self.rows.statistics(paths)
        return found and found.narrowed(count_records(found.starts))

    @contextmanager
    def _naming_records(self) -> Iterator[None]:
        try:
            yield
        except SnapshotError as error:
            self.renumber(error)
            raise

    def renumber(self, error: SnapshotError) -> None:
        """It counts stored rows, but the caller knows records."""
        if error.records is not None:
            error.records = self._map.records_in(error.records)
