"""Where there are no locks, writers race to swap the metadata. This decides what a loser does."""

from collections.abc import Iterator
from random import SystemRandom
from time import sleep

from snapshot._formats.base import METADATA_NAME
from snapshot._formats.native.folder import copies, run_files
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._storage import Folder
from snapshot.errors import (
    ConflictError,
    CorruptError,
    ExistsError,
    NotFoundError,
    UnsupportedError,
)

MAX_TURNS = 100
_PAUSE_STEP_SECONDS, _MAX_PAUSE_SECONDS = 0.05, 2


class CreatedMeanwhileError(ConflictError, ExistsError):
    """Callers expect `ExistsError` of any create that comes second."""


def is_raced(folder: Folder, mode: str) -> bool:
    """Whether a commit must be a swap. With neither that nor locks, the last one wins."""
    if folder.can_lock:
        return False
    if mode in ("create", "overwrite"):
        return folder.why_no_swap(METADATA_NAME) is None
    check_guarded(folder, mode)
    return True


def check_guarded(folder: Folder, action: str) -> None:
    """Refuse to build on the last commit where that could undo another's."""
    if not folder.can_lock and (obstacle := folder.why_no_swap(METADATA_NAME)):
        reason = f"cannot {action} where there are no locks: a race would lose a commit"
        raise UnsupportedError(f"{reason}; {obstacle}", file=folder.path)


def turns() -> Iterator[None]:
    """One for each try at a swap, with pauses that spread the rivals out."""
    for number in range(MAX_TURNS):
        if number:
            sleep(SystemRandom().uniform(0, min(number * _PAUSE_STEP_SECONDS, _MAX_PAUSE_SECONDS)))
        yield


def always_beaten(folder: Folder) -> ConflictError:
    reason = f"other writers came first {MAX_TURNS} times in a row, so nothing was committed"
    return ConflictError(reason, file=folder.path)


def check_may_follow(
    folder: Folder, work: Manifest, mode: str, base: Manifest | None, current: Manifest | None
) -> None:
    """Raise unless work that began from `base` may be committed on `current`."""
    if _commit_of(base) == _commit_of(current):
        return
    if mode == "create":
        reason = "another writer has created a snapshot here meanwhile, so nothing was committed"
        raise CreatedMeanwhileError(reason, file=folder.path)
    if mode != "append" or current is None or not _only_grew(base, current):
        reason = f"the snapshot has changed since this {mode} began, so nothing was committed"
        raise ConflictError(reason, file=folder.path)
    if work.run_id in run_files.runs_in(current) or any(k in current.jobs for k in work.jobs):
        reason = "another writer has committed this same job meanwhile, so it was not added again"
        raise ConflictError(reason, file=folder.path)


def _only_grew(base: Manifest | None, current: Manifest) -> bool:
    shards = () if base is None else base.shards
    return current.lineage.mode == "append" and current.shards[: len(shards)] == shards


def has_landed(folder: Folder, manifest: Manifest) -> bool:
    """Whether a swap took effect although its reply was lost. Others may have followed it.

    Each writer leaves the copy of the commit that it follows before it swaps. So the metadata
    is read first: if it has moved on from this commit, the copy is there by then.
    """
    try:
        if _commit_of(run_files.read_committed(folder)) == _commit_of(manifest):
            return True
    except CorruptError:  # as what an overwrite was to replace may be
        return False
    if folder.stat(name := copies.name_of_copy(manifest)) is None:
        return False
    try:  # a rival may have resumed the same run
        return _commit_of(copies.CopyReader(folder).manifest(name)) == _commit_of(manifest)
    except (CorruptError, NotFoundError):  # `gc` has emptied it, and its name must do
        return True


def _commit_of(manifest: Manifest | None) -> object:
    """What tells one commit from another. Tags come and go within one."""
    return manifest and (manifest.run_id, manifest.lineage, manifest.commit)
