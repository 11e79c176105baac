"""Which runs make up a snapshot, judged from whatever is left of them.

The evidence, from best to worst, is the metadata, a commit's copy of it, a checkpoint, and the
shards' own headers.
"""

from collections.abc import Iterable

from snapshot._formats.base import METADATA_NAME
from snapshot._formats.native.folder import run_files
from snapshot._formats.native.repair.damaged_files import Run, manifest_if_intact
from snapshot._formats.native.repair.recovery_plan import RecoveryPlan
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import CorruptError, SnapshotError


class RunHistory:
    """The runs in a folder, and its metadata if that verifies."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.runs = {name: Run(folder, name, e) for name, e in run_files.list_runs(folder).items()}
        self._metadata = manifest_if_intact(folder, METADATA_NAME)

    def choose(self, run_id: str | None) -> str:
        """The run whose snapshot to recover: the one asked for, or else the only one it can be."""
        current = [] if self._metadata is None else [self._metadata.run_id]
        if run_id is not None:
            if run_id in self.runs or run_id in current:
                return run_id
            known = _describe(self.runs.values())
            raise ValueError(f"there is no run {quote(run_id)}; the runs are {known}")
        candidates = current or [run.id for run in self._candidates()]
        if not candidates:
            raise CorruptError("no shard is left to recover from", file=self._folder.path)
        if len(candidates) > 1:
            reason = (
                "nothing left here tells which run is the snapshot; name one with run= (--run): "
                + _describe(self.runs[name] for name in candidates)
            )
            raise SnapshotError(reason, file=self._folder.path)
        return candidates[0]

    def _candidates(self) -> list[Run]:
        """The last run known to have committed, and any that may have committed after it."""
        parents = {run.lineage.parent_run_id for run in self.runs.values()}
        committed = [run for run in self.runs.values() if run.generations or run.id in parents]
        others = [run for run in self.runs.values() if run.shards and run not in committed]
        # What an edit wrote means nothing without its list; `plan` says that it is left out.
        if committed or not all(run.is_edit for run in others):
            others = [run for run in others if not run.is_edit]
        if not committed:
            return [run for run in others if not run.is_unfinished] or others
        generation = max(run.generation for run in committed)
        last = [run for run in committed if run.generation == generation]
        later = [run for run in others if not _is_behind(run, last[0])]
        return later if _is_sole_append(later, last) else last + later

    def plan(self, run_id: str, *, is_chosen: bool) -> RecoveryPlan:
        """The snapshot as that run left it, or would have. `is_chosen` if a caller named it."""
        plan = RecoveryPlan()
        if self._metadata is None and self._has_lost_metadata():
            path = self._folder.path_of(METADATA_NAME)
            plan.report("warning", "the metadata is damaged or missing", path)
        unlisted: list[Run] = []
        listed, asked = self._last_listing(run_id), run_id
        while listed is None:
            run = self.runs[run_id]
            if run.is_edit and (earlier := self._last_before(run, unlisted)) is not None:
                listed = self._last_listing(run_id := earlier.id)
                continue
            unlisted.append(run)
            mode, run_id, generation = run.lineage
            if mode != "append" or not run_id:
                if not mode and run.generation > 1:
                    reason = "nothing tells whether this run was appended to earlier records"
                    plan.report("error", reason, run.path)
                break
            listed = self._listing(run_id, generation - 1)
            if listed is None and (run_id not in self.runs or self.runs[run_id] in unlisted):
                reason = f"the records that this run was appended to are lost with {quote(run_id)}"
                plan.report("error", reason, run.path)
                break
        if listed is not None:
            plan.add_listed(listed)
        for run in reversed(unlisted):
            plan.add_unlisted(run)
        self._report_missed_edits(plan, listed, asked, is_chosen)
        return plan

    def _last_before(self, edit: Run, appends: list[Run]) -> Run | None:
        """The commit before an edit that has lost its list. `appends` followed it, latest first."""
        generation = edit.generation or (appends[-1].generation - 1 if appends else 0)
        earlier = [run for run in self.runs.values() if 0 < run.generation < generation]
        earlier = [run for run in earlier if run not in appends]
        committed = [run for run in earlier if run.generations or not run.has_checkpoint]
        return max(committed, key=lambda run: run.generation, default=None)

    def _report_missed_edits(
        self, plan: RecoveryPlan, listed: Manifest | None, asked: str, is_chosen: bool
    ) -> None:
        """A deleted record never comes back unannounced."""
        if listed is not None and listed is self._metadata:
            return
        reached = 0 if listed is None else listed.revision
        wanted = self.runs[asked].generation if asked in self.runs else reached
        for run in self.runs.values():
            if run.is_edit and not 0 < run.generation <= reached:
                is_later = is_chosen and run.generation > wanted
                is_doubtful = listed is not None and not run.generation
                reason = (
                    "the records were saved without this edit, so any that it deleted are back, "
                    "and any fields that it added, dropped or changed are as they were before"
                )
                plan.report("warning" if is_later or is_doubtful else "error", reason, run.path)

    def _has_lost_metadata(self) -> bool:
        is_there = self._folder.stat(METADATA_NAME) is not None
        return is_there or not all(run.has_checkpoint for run in self.runs.values())

    def _last_listing(self, run_id: str) -> Manifest | None:
        if self._metadata is not None and self._metadata.run_id == run_id:
            return self._metadata
        return self.runs[run_id].last_copy

    def _listing(self, run_id: str, generation: int) -> Manifest | None:
        metadata = self._metadata
        if metadata and (metadata.run_id, metadata.lineage.generation) == (run_id, generation):
            return metadata
        return self.runs[run_id].copy(generation) if run_id in self.runs else None


def _is_behind(run: Run, committed: Run) -> bool:
    """Whether a run certainly did not commit after that one."""
    if run.checkpoint is not None and run.generation <= committed.generation:
        return True  # it would have had to resume, which renews its checkpoint
    if (
        committed.is_edit
        and not committed.generations
        and 0 < run.generation < committed.generation
    ):
        return True  # most likely; the lost edit is reported as an error in any case
    return run.lineage.parent_run_id == committed.id and run.is_unfinished


def _is_sole_append(later: list[Run], last: list[Run]) -> bool:
    """Whether the one later run holds all that the other does, and shows no sign of being cut."""
    if len(later) != 1 or len(last) != 1 or later[0].has_checkpoint:
        return False
    return (later[0].lineage.mode, later[0].lineage.parent_run_id) == ("append", last[0].id)


def _describe(found: Iterable[Run]) -> str:
    def describe(run: Run) -> str:
        state = "committed" if run.generations else "no commit found"
        return f"{run.id} ({run.lineage.mode or 'parts'}, {state})"

    return ", ".join(map(describe, found)) or "all gone"
