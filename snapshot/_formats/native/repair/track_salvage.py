"""Reading every batch that still verifies from the shards of one track."""

import errno
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from snapshot._cached import cached_property
from snapshot._formats.native.read.deleted_rows import RowMap
from snapshot._formats.native.read.shard import read_index
from snapshot._formats.native.read.walk import Walk
from snapshot._formats.native.repair.damaged_files import DamagedShard
from snapshot._formats.native.repair.recovery_plan import Piece, RecoveryPlan
from snapshot._formats.native.spec.entries import ShardEntry, top_names
from snapshot._formats.native.spec.frames import parse
from snapshot._formats.native.spec.schemas import decode_schema
from snapshot._formats.report import Problem
from snapshot._model.columns import Column
from snapshot._model.columns.conform import conform
from snapshot._model.columns.selection import project, project_column, select
from snapshot._model.types import Node, Struct, Unknown
from snapshot._model.types.join import join, keep_dtype
from snapshot._model.types.mismatch import Mismatch
from snapshot._proto import native_pb2
from snapshot._storage import Folder
from snapshot.errors import (
    CorruptError,
    NotFoundError,
    SnapshotError,
    StorageError,
    UnsupportedError,
)


class Saved(NamedTuple):
    records: range
    node: Node
    column: Column


class TrackSalvage:
    """Once it has been iterated over, `lost` and `problems` say what it could not give."""

    def __init__(
        self,
        folder: Folder,
        plan: RecoveryPlan,
        track: tuple[tuple[str, ...] | None, list[Piece]],
        threads: int,
    ) -> None:
        names, self._pieces = track
        self._selection = None if names is None else select((name,) for name in names)
        self._folder = folder
        self._plan = plan
        self._threads = threads
        self._root = project(plan.root, self._selection)
        self.lost: list[range] = []
        self.problems: list[Problem] = []

    def __iter__(self) -> Iterator[Saved]:
        first = 0
        for piece in self._pieces:
            records = range(first, first + piece.num_records)
            errors: list[SnapshotError] = []
            lost = []
            for saved in self._read(piece, records, errors):
                lost.append(range(first, saved.records.start))
                first = saved.records.stop
                yield saved
            lost.append(range(first, records.stop))
            first = records.stop
            self._account(piece, [gap for gap in lost if gap], errors)

    def _read(self, piece: Piece, records: range, errors: list[SnapshotError]) -> Iterator[Saved]:
        shard = DamagedShard(self._folder, piece.name)
        try:
            _check_identity(shard, piece.entry)
            names, rows = self._names_for(shard, piece.entry), self._read_rows(piece)
            for step in Walk(shard.file, piece.entry, names=names, threads=self._threads):
                if isinstance(step, StorageError | UnsupportedError):
                    raise step
                if isinstance(step, SnapshotError):
                    step.records = step.records and rows.records_in(step.records, records.start)
                    errors.append(step)
                    continue
                held = rows.records_in(step.records, records.start)
                if held and held.stop <= records.stop:  # a live writer may have added more
                    try:
                        column = self._admit(
                            step.node, rows.drop_deleted(step.column, step.records), names
                        )
                    except Mismatch as mismatch:
                        reason = f"a batch does not join the others: {mismatch.to_error()}"
                        errors.append(CorruptError(reason, file=shard.path, records=held))
                    else:
                        yield Saved(held, self._root, column)
        except NotFoundError:
            errors.append(CorruptError("the shard is missing", file=shard.path, records=records))
        except (StorageError, UnsupportedError):
            raise  # the records may be fine, so this is no loss to report
        except SnapshotError as error:
            error.records = records
            errors.append(error)

    def _read_rows(self, piece: Piece) -> RowMap:
        """Without its list of deleted rows, nothing tells which of a shard's records to save."""
        try:
            return RowMap.read(self._folder, [piece.entry] if piece.entry else [])
        except (CorruptError, StorageError) as error:
            if isinstance(error, StorageError) and error.errno != errno.EIO:
                raise
            run = piece.name.partition("/")[0]
            reason = f"{error.reason}; `--run {run}` saves the shard with its deleted records"
            raise CorruptError(reason, file=error.file, offset=error.offset) from error

    def _admit(self, node: Node, column: Column, names: Node | None) -> Column:
        """The column in the type of all those so far, which also knows their Arrow origins."""
        if self._selection is not None:
            if not {key for key, _ in self._selection} <= set(top_names(node) or ()):
                raise Mismatch("it lacks a field")
            column = project_column(node, column, self._selection)
            node = project(node, self._selection)
        root = self._root
        if isinstance(root, Unknown) and names is not None:
            root = names
        if node != root:
            join(root, node)  # refuses another dtype, which the next line would convert
            root = join(root, node, keep_dtype)
        self._root = root
        return conform(column, node, root)

    def _names_for(self, shard: DamagedShard, entry: ShardEntry | None) -> Node | None:
        """The type in the shard's header, or one that its batches prove to have the same names."""
        if shard.header is not None:
            return decode_schema(shard.header.schema, shard.path)
        if shard.survey.layout is None:
            return None
        unnamed = parse(native_pb2.Schema, shard.survey.layout, shard.path)
        for candidate in self._known_types(entry):
            with suppress(CorruptError):
                decode_schema(unnamed, shard.path, names_from=candidate)
                return candidate
        reason = "the header is damaged, and nothing else names the shard's fields"
        raise CorruptError(reason, file=shard.path, offset=0)

    def _known_types(self, entry: ShardEntry | None) -> Iterator[Node]:
        if entry is not None and entry.fields is not None:
            supplied = project(self._plan.root, select((name,) for name in entry.fields.names))
            assert isinstance(supplied, Struct)
            yield replace(supplied, names=entry.fields.stored_names)
        yield from (manifest.root for manifest in self._plan.manifests)
        yield from self._header_types
        yield Unknown()  # enough for records without a dict

    @cached_property
    def _header_types(self) -> list[Node]:
        found: dict[Node, None] = {}
        for piece in self._plan.pieces:
            shard = DamagedShard(self._folder, piece.name)
            with suppress(SnapshotError):
                if shard.header is not None:
                    found[decode_schema(shard.header.schema, shard.path)] = None
        return list(found)

    def _account(self, piece: Piece, lost: list[range], errors: list[SnapshotError]) -> None:
        """Damage is an error only where it cost records, and each loss has a problem."""
        starts, unexplained = [gap.start for gap in lost], dict.fromkeys(lost)
        for problem in map(Problem.from_error, errors):
            cost = problem.records
            at = bisect_right(starts, cost.start) - 1 if cost else -1
            if cost and at >= 0 and cost.stop <= lost[at].stop:
                unexplained.pop(lost[at], None)
                self.problems.append(problem)
            else:
                self.problems.append(replace(problem, severity="warning", records=None))
        path = self._folder.path_of(piece.name)
        self.problems += [Problem("error", "data is missing", path, None, r) for r in unexplained]
        self.lost += lost


def _check_identity(shard: DamagedShard, entry: ShardEntry | None) -> None:
    """Refuse another shard under this name, whose batches would verify all the same."""
    if entry is not None:
        with suppress(CorruptError):
            read_index(shard.file, entry)
            return
    is_resealed = entry is not None and shard.survey.index_checksum not in (None, entry.checksum)
    if is_resealed or shard.written_as not in (None, shard.name):
        raise CorruptError("another shard has taken this one's place", file=shard.path, offset=0)
