"""An edited snapshot, open for reading: its tracks side by side."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

from snapshot._formats.base import Sizes, StoredSnapshot
from snapshot._formats.native.folder.rewrites import report_read
from snapshot._formats.native.read.track import TrackReader
from snapshot._formats.native.spec.entries import top_names
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._formats.source import FlatTensor, Source
from snapshot._formats.statistics import Statistics, zip_statistics
from snapshot._model import columns
from snapshot._model.columns import Column, Group, layout
from snapshot._model.columns.collect import collect
from snapshot._model.columns.selection import Selection, project
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Key, Path
from snapshot._storage import Folder
from snapshot.errors import SnapshotError

_MAX_PLANS = 64


class _Plan(NamedTuple):
    """How to read some fields."""

    reads: list[tuple[TrackReader, Selection]]
    # For each top-level field: the read that has it, and its place there.
    places: dict[Key, tuple[int, int]]

    def join(self, pieces: Sequence[Any]) -> Any:
        if len(pieces) == 1:
            return pieces[0]
        return Group(tuple([pieces[read].children[child] for read, child in self.places.values()]))


class EditedSource(Source, StoredSnapshot):
    format = "snapshot"
    can_seek = True

    def __init__(self, folder: Folder, manifest: Manifest, verify: bool, threads: int) -> None:
        self._arguments = folder, manifest, verify, threads
        self._manifest = manifest
        self._tracks = [TrackReader(folder, manifest, t, verify, threads) for t in manifest.tracks]
        self._owners = {name: t for t in self._tracks for name in t.track.names or ()}
        self._plan = lru_cache(_MAX_PLANS)(partial(_plan, self._tracks, self._owners, manifest))
        self._live_bytes = sum(s.raw_bytes * s.num_live // s.num_records for s in manifest.shards)
        self.path = folder.path
        self.concurrent_reads = folder.concurrent_reads
        self.root = manifest.root
        self.metadata = manifest.metadata
        self.attrs = manifest.attrs
        self.threads = threads
        self.revision = manifest.revision if manifest.finalized else None

    def __reduce__(self) -> tuple[Any, ...]:
        return EditedSource, self._arguments

    @property
    def stored(self) -> StoredSnapshot:
        return self

    def __len__(self) -> int:
        return self._manifest.num_records

    def close(self) -> None:
        for track in self._tracks:
            track.close()

    def mean_record_bytes(self) -> int:
        return self._live_bytes // max(len(self), 1)

    def block_record_bytes(self) -> int:
        edits = self._manifest.edits
        pinned = None if edits is None else edits.block_record_bytes
        return self.mean_record_bytes() if pinned is None else pinned

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        stop = len(self) if stop is None else stop
        if start >= stop:
            return iter(())
        plan = self._plan(selection)
        scans = [track.scan(start, stop, own) for track, own in plan.reads]
        return scans[0] if len(scans) == 1 else map(plan.join, _in_step(scans))

    def read(self, start: int, stop: int, selection: Selection = None) -> Column:
        if start == stop:
            return layout.empty(project(self.root, selection))
        plan, pieces = self._plan(selection), []
        for track, own in plan.reads:
            piece = track.read(start, stop, own)
            pieces.append(
                piece if piece is not None else collect(track.scan(start, stop, own), stop - start)
            )
        column: Column = plan.join(pieces)
        return column

    def take(self, indices: Array, selection: Selection = None) -> Column:
        plan = self._plan(selection)
        column: Column = plan.join([track.take(indices, own) for track, own in plan.reads])
        return column

    def record_reader(self, selection: Selection = None) -> Callable[[int], Any]:
        plan, (folder, manifest, _, _) = self._plan(selection), self._arguments
        cursors = [track.cursor(own) for track, own in plan.reads]
        blank = dict.fromkeys(plan.places)  # sets the order of the keys

        # One loop, since a call for each track would cost as much as reading a field.
        def read_record(index: int) -> Any:
            report_read(folder, manifest)
            record = blank.copy()
            for track, records_before, catalog, fields in cursors:
                row = index + bisect_right(records_before, index)
                try:
                    _, first, first_row, _, fetch = catalog.batch_of(row, fields)
                    values = fetch(first, row - first_row)
                except SnapshotError as error:
                    track.renumber(error)
                    raise
                if catalog.is_full:
                    cursors[:] = [track.cursor(own) for track, own in plan.reads]
                if not blank:
                    return values
                record |= values
            return record

        return read_record

    def open_tensor(self, index: int, path: Path) -> FlatTensor | None:
        return self._owner(path).open_tensor(index, path)

    def lengths(self, path: Path) -> Array:
        return self._owner(path).lengths(path)

    def statistics(self, paths: Sequence[Path]) -> Statistics | None:
        shares: dict[TrackReader, list[Path]] = {}
        for path in paths:
            shares.setdefault(self._owner(path), []).append(path)
        found = [known for track, own in shares.items() if (known := track.statistics(own))]
        return zip_statistics(found) if found else None

    def sizes(self, max_shards: int | None) -> Sizes:
        """Deleted rows count, since they still take room."""
        fields: dict[Path, tuple[int, int]] = {}
        is_estimate = False
        for track in self._tracks:
            found, names = track.rows.sizes(max_shards), track.track.names
            fields |= {p: size for p, size in found.fields.items() if not names or p[0] in names}
            is_estimate |= found.is_estimate
        shards = self._manifest.shards
        return Sizes(
            len(shards),
            sum(shard.size_bytes for shard in shards),
            fields,
            is_estimate,
            num_deleted=max(len(track.rows) for track in self._tracks) - len(self),
        )

    def _owner(self, path: Path) -> TrackReader:
        return self._owners[str(path[0])] if self._owners else self._tracks[0]


def _plan(
    tracks: list[TrackReader],
    owners: dict[str, TrackReader],
    manifest: Manifest,
    selection: Selection,
) -> _Plan:
    if not owners:
        return _Plan([(tracks[0], selection)], {})
    shares: dict[TrackReader, list[tuple[Key, Selection]]] = {}
    places = {}
    for key, inner in selection or [(name, None) for name in top_names(manifest.root) or ()]:
        share = shares.setdefault(track := owners[str(key)], [])
        places[key] = list(shares).index(track), len(share)
        share.append((key, inner))
    return _Plan([(track, tuple(share)) for track, share in shares.items()], places)


def _in_step(scans: list[Iterator[Column]]) -> Iterator[list[Column]]:
    """The pieces of scans of the same records, cut so that they have the same rows."""
    held = [next(scan, None) for scan in scans]
    while pieces := [piece for piece in held if piece is not None]:
        count = min(map(len, pieces))
        yield [columns.rows(piece, 0, count) for piece in pieces]
        held = [
            columns.rows(piece, count, len(piece)) if len(piece) > count else next(scan, None)
            for piece, scan in zip(pieces, scans, strict=True)
        ]
