"""The files in a snapshot's folder: one folder for each run, and what may be in it."""

import re
import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import suppress

from snapshot._formats.base import METADATA_NAME
from snapshot._formats.native.spec.manifest import SAFE_NAME, Manifest, read_manifest
from snapshot._storage import STAGING_MARK, Entry, Folder, Lock
from snapshot._text import quote
from snapshot.errors import (
    CorruptError,
    NotFoundError,
    SnapshotError,
    StorageError,
    UnfinalizedError,
)

# Held by the one writer, and by each commit.
WRITER_LOCK_NAME = "snapshot.lock"
# Shared by all who add to a run's folder; `gc` removes nothing there without holding it alone.
RUN_LOCK_NAME = "run.lock"
# Held alone by `gc` while it removes revisions, and shared by all who need an old one to stay.
HISTORY_LOCK_NAME = "history.lock"
CHECKPOINT_NAME = "checkpoint.metadata"
# Tells `recover` that a run's shards are not records to add, even if nothing else is left.
EDIT_PREFIX = "edit-"

_GENERATED_RUN_ID = re.compile(rf"(?:{EDIT_PREFIX})?[0-9]{{8}}T[0-9]{{6}}-[0-9a-f]{{8}}")
_STAGED = rf"(?:{re.escape(STAGING_MARK)}[0-9a-f]+)?"
_TOP_FILE = re.compile(
    rf"{re.escape(WRITER_LOCK_NAME)}|{re.escape(HISTORY_LOCK_NAME)}(?:-(?:keep|gc)-[0-9a-f]+)?"
    rf"|{re.escape(METADATA_NAME)}{_STAGED}"
)
_SHARD_FILE = re.compile(r"(?:[0-9]{8,}-[0-9a-f]{16}-)?[0-9]{8,}\.shard")
_COMMIT_FILE = re.compile(r"commit-[0-9]{8,}\.metadata")
_DELETIONS_FILE = re.compile(r"[0-9]{8,}\.deleted")
_RECEIPT_FILE = re.compile(r"[0-9a-f]{16}-[0-9a-f]{16}-[0-9]{8,}\.part")
_RUN_FILE = re.compile(
    rf"{_SHARD_FILE.pattern}|{_DELETIONS_FILE.pattern}|{re.escape(RUN_LOCK_NAME)}"
    rf"|(?:{_COMMIT_FILE.pattern}|{_RECEIPT_FILE.pattern}|{re.escape(CHECKPOINT_NAME)}){_STAGED}"
)


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{secrets.token_hex(4)}"


def is_generated_run_id(name: str) -> bool:
    return bool(_GENERATED_RUN_ID.fullmatch(name))


def now_microseconds() -> int:
    return time.time_ns() // 1000


def shard_name(sequence: int, part: int = 0, attempt: str = "") -> str:
    """Only parts that may be written twice at once have an attempt, of 16 hex digits."""
    return f"{part:08d}-{attempt}-{sequence:08d}.shard" if attempt else f"{sequence:08d}.shard"


def parse_shard_name(name: str) -> tuple[int, str, int]:
    """The part, the attempt and the sequence."""
    *within, sequence = name.removesuffix(".shard").split("-")
    part, attempt = within or ("0", "")
    return int(part), attempt, int(sequence)


def commit_name(generation: int) -> str:
    return f"commit-{generation:08d}.metadata"


def deletions_name(generation: int) -> str:
    return f"{generation:08d}.deleted"


def generation_of(name: str) -> int:
    """Of a commit's file, or of a file of deleted rows."""
    return int(name.removeprefix("commit-").partition(".")[0])


def is_shard_file(entry: Entry) -> bool:
    return not entry.is_folder and bool(_SHARD_FILE.fullmatch(entry.name))


def is_deletions_file(entry: Entry) -> bool:
    return not entry.is_folder and bool(_DELETIONS_FILE.fullmatch(entry.name))


def is_data_file(entry: Entry) -> bool:
    """Whether metadata could list it."""
    return is_shard_file(entry) or is_deletions_file(entry)


def is_receipt_file(entry: Entry) -> bool:
    return not entry.is_folder and bool(_RECEIPT_FILE.fullmatch(entry.name))


def is_commit_file(entry: Entry) -> bool:
    return not entry.is_folder and bool(_COMMIT_FILE.fullmatch(entry.name))


def is_run_file(entry: Entry) -> bool:
    """Whether a run could have made a file of this name."""
    return not entry.is_folder and bool(_RUN_FILE.fullmatch(entry.name))


def is_top_file(entry: Entry) -> bool:
    return not entry.is_folder and bool(_TOP_FILE.fullmatch(entry.name))


def list_runs(folder: Folder, skip: Collection[str] = ()) -> dict[str, list[Entry]]:
    """What is in each folder that holds a file of ours."""
    names = [e.name for e in folder.entries() if e.is_folder and e.name not in skip]
    listings = {n: folder.child(n).entries() for n in names if re.fullmatch(SAFE_NAME, n)}
    return {name: found for name, found in listings.items() if any(map(is_run_file, found))}


def has_runs(folder: Folder) -> bool:
    return bool(list_runs(folder))


def holds_only_leftovers(folder: Folder) -> bool:
    """Whether all that is here could be from writers that stopped before their first file."""
    return all(is_top_file(e) or is_generated_run_id(e.name) for e in folder.entries())


def lock_run(folder: Folder, run_id: str) -> Lock:
    """Make a run's folder if need be, and keep `gc` out of it."""
    run = folder.child(run_id)
    while True:
        run.make()
        try:
            return run.lock(RUN_LOCK_NAME, shared=True, wait=True)
        except NotFoundError:
            if run.stat() is not None:  # or else `gc` has just removed the folder
                raise


def remove_files(run: Folder, names: Collection[str]) -> None:
    """Remove files of a run, in an order that is safe to interrupt.

    A checkpoint must not outlive its shards, nor the commit that forbids resuming from it.
    """
    if CHECKPOINT_NAME in names:
        run.remove(CHECKPOINT_NAME)
        run.sync()
    for name in sorted(set(names) - {CHECKPOINT_NAME}):  # shards sort before commits
        run.remove(name)


def remove_if_empty(folder: Folder) -> None:
    parent, name = folder.split()
    with suppress(StorageError):  # someone has just moved in
        if not folder.entries():
            parent.remove(name)


def runs_in(manifest: Manifest | None) -> set[str]:
    """The runs that a snapshot consists of."""
    if manifest is None:
        return set()
    return {manifest.run_id, *(name.partition("/")[0] for name in manifest.files)}


def read_checkpoints(folder: Folder, committed: Manifest | None) -> Iterator[Manifest]:
    """The checkpoint of each run that has not committed."""
    for run_id, entries in list_runs(folder, skip=runs_in(committed)).items():
        if any(map(is_commit_file, entries)):
            continue
        try:
            checkpoint = read_manifest(folder, f"{run_id}/{CHECKPOINT_NAME}")
        except NotFoundError:
            continue
        except CorruptError as error:
            removal = "`snapshot gc --older-than 0s`" if folder.can_lock else "deleting its folder"
            reason = (
                f"the checkpoint is damaged; `snapshot recover --run {run_id}` saves what is left "
                f"of its run, and {removal} then removes it"
            )
            raise CorruptError(reason, file=error.file, offset=0) from error
        if checkpoint.run_id == run_id:
            yield checkpoint


def read_committed(folder: Folder) -> Manifest | None:
    """The snapshot's metadata; None if nothing was ever committed here."""
    try:
        return read_manifest(folder)
    except NotFoundError:
        if not any(is_commit_file(e) for run in list_runs(folder).values() for e in run):
            return None
    try:
        return read_manifest(folder)  # the first commit may have happened just now
    except NotFoundError as error:
        reason = "the metadata is missing; try `snapshot recover`"
        raise CorruptError(reason, file=error.file, offset=0) from None


def unfinalized(folder: Folder) -> UnfinalizedError:
    names = {entry.name for run in list_runs(folder).values() for entry in run}
    reason = "the snapshot is not finalized: it holds nothing yet, or parts that await a commit"
    if CHECKPOINT_NAME in names:
        reason = (
            "the snapshot is not finalized: its writer is still running or was interrupted; "
            f"{_how_to_finish(folder)}, or read the records so far with allow_unfinalized=True"
        )
    return UnfinalizedError(reason, file=folder.path)


def _how_to_finish(folder: Folder) -> str:
    with suppress(SnapshotError):
        checkpoints = read_checkpoints(folder, None)
        if latest := max(checkpoints, key=lambda found: found.creation_timestamp, default=None):
            key, mode = next(iter(latest.jobs), ""), latest.lineage.mode
            if mode == "create":
                return f"finish it with resume={quote(key or True)}"
            if key:
                return f"finish it with mode={quote(mode)} and resume={quote(key)}"
    return "write it again"
