"""Finding and removing the files that a snapshot no longer needs."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from snapshot._formats.base import METADATA_NAME
from snapshot._formats.native.folder import copies, run_files
from snapshot._formats.native.repair.damaged_files import DamagedShard, manifest_if_intact
from snapshot._formats.native.repair.retention import TOO_RECENT, Retention, retention_of
from snapshot._formats.native.spec.manifest import Manifest, check_changeable
from snapshot._storage import STAGING_MARK, Entry, Folder
from snapshot.errors import CorruptError, LockedError, NotFoundError

IN_USE = "a writer is at work in it"
NO_LOCKS = "without locks, nothing proves that its writer has stopped"
NO_METADATA = "it may be a snapshot that has lost its metadata; try `snapshot recover`"


@dataclass
class Sweep:
    """The bytes of each file removed, and why each run with garbage was spared."""

    removed: dict[str, int] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)


def collect_garbage(folder: Folder, *, cutoff: float, dry_run: bool) -> Sweep:
    """Remove what has been garbage since `cutoff`, in Unix seconds."""
    top = folder.entries()
    _read_current(folder)  # before anything is locked
    sweep = Sweep()
    with retention_of(folder, cutoff, dry_run=dry_run) as retention:
        state = _State(folder, cutoff, retention, retention.current)
        for name in [] if dry_run else retention.dependent:
            copies.replace_copy(folder, name, copies.CopyReader(folder).metadata(name))
        runs = {entry.name: entry for entry in top if entry.is_folder and not entry.is_link}
        for entry in runs.values():
            _collect_run(state, entry, sweep, dry_run)
        for name, size in retention.expired.items():
            is_left = name not in sweep.removed and name.partition("/")[0] in runs
            if is_left and (dry_run or _empty(folder, name)):
                sweep.removed[name] = size
    staged = [
        e for e in top if run_files.is_top_file(e) and STAGING_MARK in e.name and not e.is_link
    ]
    # Whoever staged these holds a run's lock until they are renamed.
    if (
        staged
        and folder.can_lock
        and not any(_is_busy(folder, r) for r in run_files.list_runs(folder))
    ):
        for entry in staged:
            if entry.modified <= cutoff:
                sweep.removed[entry.name] = entry.size
                if not dry_run:
                    folder.remove(entry.name)
    return sweep


def _read_current(folder: Folder) -> Manifest | None:
    """Raises unless the metadata verifies."""
    current = run_files.read_committed(folder)
    if current is not None and not current.finalized:
        reason = "the metadata is a checkpoint, not a commit; try `snapshot recover`"
        raise CorruptError(reason, file=folder.path_of(METADATA_NAME))
    if current is not None:
        check_changeable(current, folder.path)
    return current


def _empty(folder: Folder, copy: str) -> bool:
    """Drop a copy's contents. Its name stays, as the mark of a committed run."""
    run_id, _, name = copy.partition("/")
    run = folder.child(run_id)
    try:
        lock = run.lock(run_files.RUN_LOCK_NAME)
    except (LockedError, NotFoundError):
        return False
    with lock:
        run.publish(name, b"")
    return True


def _is_busy(folder: Folder, run_id: str) -> bool:
    return folder.child(run_id).is_locked(run_files.RUN_LOCK_NAME)


def _collect_run(state: "_State", found: Entry, sweep: Sweep, dry_run: bool) -> None:
    folder, run_id = state.folder, found.name
    run = folder.child(run_id)
    entries = run.entries()
    if not entries and run_files.is_generated_run_id(run_id):
        if folder.can_lock and found.modified <= state.cutoff and not dry_run:
            run_files.remove_if_empty(run)
        return
    files = _own_files(entries)
    garbage = state.garbage(run_id, files)
    if not garbage or not state.is_ours(run_id, files):
        return
    if state.may_be_the_snapshot(files):
        sweep.kept[run_id] = NO_METADATA
        return
    doomed = state.old_enough(run_id, files, garbage)
    is_free = not _is_busy(folder, run_id)
    if is_free and doomed:
        is_free = (_is_still_garbage if dry_run else _remove)(state, run_id, files, doomed)
    if not is_free:
        sweep.kept[run_id] = IN_USE
    else:
        sweep.removed |= {f"{run_id}/{entry.name}": entry.size for entry in doomed}
        if len(doomed) < len(garbage):
            sweep.kept[run_id] = state.why_kept(run_id, garbage)


def _own_files(entries: list[Entry]) -> list[Entry]:
    return [entry for entry in entries if run_files.is_run_file(entry) and not entry.is_link]


def _is_still_garbage(
    state: "_State", run_id: str, files: list[Entry], doomed: list[Entry]
) -> bool:
    """Whether nobody has written to the run, or committed it, since it was judged."""
    now = _State(state.folder, state.cutoff, state.retention, _read_current(state.folder))
    if _without_lock(_own_files(now.folder.child(run_id).entries())) != _without_lock(files):
        return False
    return set(doomed) <= set(now.garbage(run_id, files))


def _remove(state: "_State", run_id: str, files: list[Entry], doomed: list[Entry]) -> bool:
    """Remove them under the run's lock. False if someone else got there first."""
    folder = state.folder
    run = folder.child(run_id)
    try:
        lock = run.lock(run_files.RUN_LOCK_NAME)
    except (LockedError, NotFoundError):
        return False
    with lock:
        if not _is_still_garbage(state, run_id, files, doomed):
            return False
        folder.sync()  # or a power cut could bring back metadata that lists them
        # A real lock's file goes when it is released.
        removed = _without_lock(doomed) if folder.can_lock else doomed
        run_files.remove_files(run, {entry.name for entry in removed})
    run_files.remove_if_empty(run)
    return True


def _without_lock(files: list[Entry]) -> list[Entry]:
    return [entry for entry in files if entry.name != run_files.RUN_LOCK_NAME]


class _State:
    """The snapshot that a folder holds just now, and what its earlier revisions need."""

    def __init__(
        self, folder: Folder, cutoff: float, retention: Retention, current: Manifest | None
    ) -> None:
        self.folder = folder
        self.cutoff = cutoff
        self.retention = retention
        self._current = current
        self._listed = set() if current is None else current.files
        self._live_runs = run_files.runs_in(current)

    def garbage(self, run_id: str, files: list[Entry]) -> list[Entry]:
        """The files of a run that the snapshot does not need, whatever their age."""
        if run_id not in self._live_runs:
            return files
        is_settled = any(map(run_files.is_commit_file, files))
        needed = self._listed
        if self._current is not None and self._current.run_id == run_id:
            # Even if it is empty, it tells `recover` that the last commit was an edit.
            needed = needed | {f"{run_id}/{run_files.deletions_name(self._current.revision)}"}
        return [
            entry
            for entry in files
            if STAGING_MARK in entry.name
            or (run_files.is_data_file(entry) and f"{run_id}/{entry.name}" not in needed)
            or (entry.name == run_files.CHECKPOINT_NAME and is_settled)
            or (run_files.is_receipt_file(entry) and is_settled)
            or (entry.name == run_files.RUN_LOCK_NAME and self.folder.can_lock)
        ]

    def may_be_the_snapshot(self, files: list[Entry]) -> bool:
        """A lone writer's run has a checkpoint from before its first shard until its commit."""
        names = {entry.name for entry in files}
        has_committed = run_files.shard_name(0) in names and run_files.CHECKPOINT_NAME not in names
        return has_committed and self._current is None

    def is_ours(self, run_id: str, files: list[Entry]) -> bool:
        """Names alone do not tell a run from a user's folder, such as a backup of one."""
        if run_id in self._live_runs or run_files.is_generated_run_id(run_id):
            return True
        is_blank = files != _without_lock(files) and not any(entry.size for entry in files)
        return is_blank or run_id in self._writers_of(run_id, files)

    def _writers_of(self, run_id: str, files: list[Entry]) -> Iterator[str]:
        for entry in _without_lock(files):
            name = f"{run_id}/{entry.name}"
            try:
                if not run_files.is_shard_file(entry):
                    if (manifest := manifest_if_intact(self.folder, name)) is not None:
                        yield manifest.run_id
                elif (header := DamagedShard(self.folder, name).header) is not None:
                    yield header.run_id
            except NotFoundError:
                continue

    def old_enough(self, run_id: str, files: list[Entry], garbage: list[Entry]) -> list[Entry]:
        """A replaced file ages from that commit; all else from the run's last activity."""
        is_idle = all(entry.modified <= self.cutoff for entry in files)
        is_abandoned = is_idle and self.folder.can_lock
        is_committed = any(map(run_files.is_commit_file, files))
        garbage = [
            entry for entry in garbage if f"{run_id}/{entry.name}" not in self.retention.held
        ]
        unlisted_since = self.retention.unlisted_since if is_committed else {}
        doomed = []
        for entry in garbage:
            since = unlisted_since.get(f"{run_id}/{entry.name}")
            is_old = is_abandoned if since is None else since <= self.cutoff
            if is_old:
                doomed.append(entry)
        if any(map(run_files.is_data_file, set(files) - set(doomed))):
            # They tell `recover`, and the next `gc`, what the remaining shards are.
            return [entry for entry in doomed if not run_files.is_commit_file(entry)]
        return garbage if is_committed and is_idle else doomed

    def why_kept(self, run_id: str, garbage: list[Entry]) -> str:
        names = [f"{run_id}/{entry.name}" for entry in garbage]
        reasons = [self.retention.held[name] for name in names if name in self.retention.held]
        if lasting := [reason for reason in reasons if reason != TOO_RECENT]:
            return lasting[0]
        was_listed = any(name in self.retention.unlisted_since for name in names)
        return TOO_RECENT if self.folder.can_lock or was_listed else NO_LOCKS
