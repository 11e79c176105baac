"""The shards to recover from, in order, whether or not a list of them is left."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Literal

from snapshot._formats.native.folder import run_files
from snapshot._formats.native.repair.damaged_files import DamagedShard, Run
from snapshot._formats.native.spec.entries import ShardEntry, Track
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._formats.report import Problem
from snapshot._model.types import Node, Unknown
from snapshot.errors import CorruptError


@dataclass(frozen=True)
class Piece:
    """A shard to recover from. `entry` is its listing, if one is left."""

    name: str
    num_records: int
    entry: ShardEntry | None = None


@dataclass
class RecoveryPlan:
    """The pieces of a snapshot in order, the manifests that describe them, and the doubts."""

    listed: Manifest | None = None
    unlisted: list[Piece] = field(default_factory=list)  # whole records, which follow those
    manifests: list[Manifest] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def root(self) -> Node:
        return self.manifests[0].root if self.manifests else Unknown()

    @property
    def tracks(self) -> list[tuple[tuple[str, ...] | None, list[Piece]]]:
        """The fields of each track, and its pieces."""
        tracks = [Track(None, ())] if self.listed is None else self.listed.tracks
        return [
            (names, [*(Piece(s.name, s.num_live, s) for s in shards), *self.unlisted])
            for names, shards in tracks
        ]

    @property
    def pieces(self) -> list[Piece]:
        return [piece for _, pieces in self.tracks for piece in pieces]

    def add_listed(self, manifest: Manifest) -> None:
        self.listed = manifest
        self.manifests.append(manifest)

    def add_unlisted(self, run: Run) -> None:
        """Add a run's own shards, in the order that their names and headers give."""
        parts = _attempts_by_part(run)
        if run.checkpoint is not None:
            self.manifests.append(run.checkpoint)
            parts.setdefault(0, {"": {}})
        expected = 0
        for part, attempts in sorted(parts.items()):
            if part > expected:
                self.report(
                    "error", f"no shard of parts {expected} to {part - 1} is left", run.path
                )
            expected = part + 1
            # Attempts at one part are copies of each other, as far as each got.
            attempt = max(attempts, key=lambda a: sum(s.num_records for s in attempts[a].values()))
            if run.checkpoint is not None and run.checkpoint.shards:
                # Only the attempt that reached the checkpoint is sure to go on where that ends.
                last = run.checkpoint.shards[-1].name.partition("/")[2]
                _, attempt, _ = run_files.parse_shard_name(last)
            elif run.lineage.mode and len(attempts) > 1:
                reason = "the job was resumed, and nothing tells which of its other shards count"
                self.report("error", reason, run.path)
            self._add_attempt(run, part, attempt, attempts.get(attempt, {}))
        reason = "no list of this run's shards is left, so the loss of its last ones would not show"
        if run.has_checkpoint and not run.generations:
            reason = "this run was not finished"
        self.report("warning", reason, run.path)

    def report(self, severity: Literal["error", "warning"], message: str, path: str) -> None:
        self.problems.append(Problem(severity, message, path))

    def _add_attempt(
        self, run: Run, part: int, attempt: str, found: dict[int, DamagedShard]
    ) -> None:
        checkpointed = dict(enumerate(() if run.checkpoint is None else run.checkpoint.shards))
        sequences = sorted(found.keys() | checkpointed.keys())
        # The first missing shard of each gap stands for all of it.
        gaps = {0, *(sequence + 1 for sequence in sequences[:-1])} if sequences else set()
        ordered = sorted(gaps.union(sequences))
        num_placed = 0
        for sequence, next_sequence in zip_longest(ordered, ordered[1:]):
            name = f"{run.id}/{run_files.shard_name(sequence, part, attempt)}"
            shard, entry = found.get(sequence), checkpointed.get(sequence)
            following = found.get(next_sequence)
            if entry is not None and entry.index_offset:
                piece = Piece(entry.name, entry.num_records, entry)
            else:
                known = max(shard.num_records if shard else 0, entry.num_records if entry else 0)
                is_growing = next_sequence is None and run.checkpoint and not run.generations
                if following and following.header and following.written_as == following.name:
                    known = max(known, following.header.first_record - num_placed)
                elif not (is_growing or (shard and shard.is_sealed)):
                    reason = f"any records after the shard's first {known} are lost with its end"
                    self.report("error", reason, f"{run.path}/{name.partition('/')[2]}")
                piece = Piece(name, known)
            self.unlisted.append(piece)
            num_placed += piece.num_records


def _attempts_by_part(run: Run) -> dict[int, dict[str, dict[int, DamagedShard]]]:
    """The shards that none of the run's earlier commits listed, by part, attempt and sequence."""
    earlier: set[str] = set()
    for generation in run.generations[:-1]:
        if (copy := run.copy(generation)) is None:
            reason = "the run was committed more than once, and nothing tells its shards apart"
            raise CorruptError(reason, file=run.path)
        earlier |= {shard.name for shard in copy.shards}
    parts: dict[int, dict[str, dict[int, DamagedShard]]] = defaultdict(lambda: defaultdict(dict))
    for shard in run.shards:
        if shard.name not in earlier:
            part, attempt, sequence = run_files.parse_shard_name(shard.name.partition("/")[2])
            parts[part][attempt][sequence] = shard
    return parts
