"""Reading every batch that still verifies from the shards of a plan."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from snapshot._formats.native.read.shard import read_index
from snapshot._formats.native.read.walk import Walk
from snapshot._formats.native.repair.damaged_files import DamagedShard
from snapshot._formats.native.repair.recovery_plan import Piece
from snapshot._formats.native.repair.run_history import RunHistory
from snapshot._formats.native.spec.frames import parse
from snapshot._formats.native.spec.manifest import ShardEntry
from snapshot._formats.native.spec.schemas import decode_schema
from snapshot._formats.report import Problem
from snapshot._model.columns import Column, layout
from snapshot._model.columns.conform import conform
from snapshot._model.types import Node, Unknown
from snapshot._model.types.join import join, keep_dtype
from snapshot._model.types.mismatch import Mismatch
from snapshot._progress import Progress
from snapshot._proto import native_pb2
from snapshot._storage import Folder
from snapshot.errors import (
    CorruptError,
    NotFoundError,
    SnapshotError,
    StorageError,
    UnsupportedError,
)


class Salvage:
    """What is left of a run's snapshot; by default, of the last commit's.

    Once `columns` is exhausted, `lost` and `problems` say what it could not give.
    """

    def __init__(self, folder: Folder, run: str | None, threads: int) -> None:
        history = RunHistory(folder)
        self.run = history.choose(run)
        plan = history.plan(self.run)
        used = {self.run} | {piece.name.partition("/")[0] for piece in plan.pieces}
        self.other_runs = tuple(
            r.id for r in history.runs.values() if r.shards and r.id not in used
        )
        self.attrs: dict[str, Any] = {}
        self.graph_hash = ""
        for manifest in plan.manifests:
            self.attrs |= manifest.attrs
            self.graph_hash = manifest.graph_hash or self.graph_hash
        self._folder = folder
        self._plan = plan
        self._threads = threads
        self._root: Node = plan.manifests[0].root if plan.manifests else Unknown()
        self.lost: list[range] = []
        self.problems = list(plan.problems)

    def columns(self, progress: Progress) -> Iterator[tuple[Node, Column]]:
        yield self._root, layout.empty(self._root)
        total = sum(piece.num_records for piece in self._plan.pieces)
        first = 0
        for piece in self._plan.pieces:
            records = range(first, first + piece.num_records)
            errors: list[SnapshotError] = []
            lost = []
            for saved, column in self._read(piece, records, errors):
                lost.append(range(first, saved.start))
                first = saved.stop
                yield self._root, column
                progress(first, total)
            lost.append(range(first, records.stop))
            first = records.stop
            self._account(piece, [gap for gap in lost if gap], errors)
            progress(first, total)

    def _read(
        self, piece: Piece, records: range, errors: list[SnapshotError]
    ) -> Iterator[tuple[range, Column]]:
        shard = DamagedShard(self._folder, piece.name)
        try:
            _check_identity(shard, piece.entry)
            names = self._names_for(shard)
            walk = Walk(
                shard.file,
                piece.entry,
                names=names,
                first_record=records.start,
                threads=self._threads,
            )
            for step in walk:
                if isinstance(step, StorageError | UnsupportedError):
                    raise step
                if isinstance(step, SnapshotError):
                    errors.append(step)
                elif step.records.stop <= records.stop:  # a live writer may have added more
                    try:
                        yield step.records, self._admit(step.node, step.column, names)
                    except Mismatch as mismatch:
                        reason = f"a batch does not join the others: {mismatch.to_error()}"
                        errors.append(CorruptError(reason, file=shard.path, records=step.records))
        except NotFoundError:
            errors.append(CorruptError("the shard is missing", file=shard.path, records=records))
        except (StorageError, UnsupportedError):
            raise  # the records may be fine, so this is no loss to report
        except SnapshotError as error:
            error.records = records
            errors.append(error)

    def _admit(self, node: Node, column: Column, names: Node | None) -> Column:
        """The column in the type of all those so far, which also knows their Arrow origins."""
        root = self._root
        if isinstance(root, Unknown) and names is not None:
            root = names
        if node != root:
            join(root, node)  # refuses another dtype, which the next line would convert
            root = join(root, node, keep_dtype)
        self._root = root
        return conform(column, node, root)

    def _names_for(self, shard: DamagedShard) -> Node | None:
        """The type in the shard's header, or one that its batches prove to have the same names."""
        if shard.header is not None:
            return decode_schema(shard.header.schema, shard.path)
        if shard.survey.layout is None:
            return None
        unnamed = parse(native_pb2.Schema, shard.survey.layout, shard.path)
        for candidate in self._known_types():
            with suppress(CorruptError):
                decode_schema(unnamed, shard.path, names_from=candidate)
                return candidate
        reason = "the header is damaged, and nothing else names the shard's fields"
        raise CorruptError(reason, file=shard.path, offset=0)

    def _known_types(self) -> Iterator[Node]:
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
        for gap in lost:
            follows = self.lost and self.lost[-1].stop == gap.start
            self.lost.append(range(self.lost.pop().start, gap.stop) if follows else gap)


def _check_identity(shard: DamagedShard, entry: ShardEntry | None) -> None:
    """Refuse another shard under this name, whose batches would verify all the same."""
    if entry is not None:
        with suppress(CorruptError):
            read_index(shard.file, entry)
            return
    is_resealed = entry is not None and shard.survey.index_checksum not in (None, entry.checksum)
    if is_resealed or shard.written_as not in (None, shard.name):
        raise CorruptError("another shard has taken this one's place", file=shard.path, offset=0)
