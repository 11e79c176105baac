"""Which revisions `gc` keeps, and what they need."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import pairwise
from math import inf

from snapshot._formats.base import METADATA_NAME
from snapshot._formats.native.folder import copies, run_files
from snapshot._formats.native.folder.history import History
from snapshot._formats.native.folder.history_lock import claim_history
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import LockedError, NotFoundError

TOO_RECENT = "it is not old enough"
HISTORY_IN_USE = "a restore, a tag or another gc is at work"

_NUM_LARGE_COPIES_KEPT = 2


@dataclass
class Retention:
    """Files are named as in the metadata, and a revision's copy counts among its files."""

    current: Manifest | None = None
    # For each file that some revision listed: the time of the last commit that stopped listing it.
    unlisted_since: dict[str, float] = field(default_factory=dict)
    # Why each file that a kept revision needs must stay.
    held: dict[str, str] = field(default_factory=dict)
    # The copies to empty, with their sizes, and those that must first stop building on them.
    expired: dict[str, int] = field(default_factory=dict)
    dependent: list[str] = field(default_factory=list)


@contextmanager
def retention_of(folder: Folder, cutoff: float, *, dry_run: bool) -> Iterator[Retention]:
    """While the block lasts, nobody tags or restores what this gives up."""
    if dry_run or folder.stat(METADATA_NAME) is None:
        yield _judge(folder, cutoff, folder.is_locked(run_files.HISTORY_LOCK_NAME))
        return
    try:
        lock = claim_history(folder)
    except LockedError:
        yield _judge(folder, cutoff, keeps_all=True)
        return
    with lock:
        yield _judge(folder, cutoff, keeps_all=False)


def _judge(folder: Folder, cutoff: float, keeps_all: bool) -> Retention:
    retention = Retention(current := run_files.read_committed(folder))
    if current is None:
        return retention
    history = History(folder, current)
    tags = {number: f"the tag {quote(name)} holds it" for name, number in current.tags.items()}
    for number in tags:
        with suppress(NotFoundError):
            history.find(number)  # if it is damaged, nothing tells which files to keep for it
    old, appended_to = [], []
    tagged: dict[str, str] = {}
    for manifest, following in pairwise(history):
        name, replaced = copies.name_of_copy(manifest), _time_of(following, history, folder)
        needed = manifest.files | {name}
        retention.unlisted_since |= dict.fromkeys(needed - following.files, replaced)
        if manifest.revision in tags:
            tagged |= dict.fromkeys(needed, tags[manifest.revision])
        elif keeps_all or replaced > cutoff:
            reason = TOO_RECENT if replaced > cutoff else HISTORY_IN_USE
            retention.held |= dict.fromkeys(needed, reason)
        else:
            old.append(name)
        appended_to.append(name)
        if following.lineage.mode != "append":
            appended_to.clear()
    retention.held |= tagged
    if old:
        parents = _parents(folder, history)
        spared = _spared(appended_to, current, history, set(parents.values()))
        retention.expired = {name: history.files[name].size for name in old if name not in spared}
        retention.dependent = [
            name
            for name, parent in parents.items()
            if parent in retention.expired and name not in retention.expired
        ]
    return retention


def _time_of(manifest: Manifest, history: History, folder: Folder) -> float:
    """By the file system's clock, as every other age is."""
    found = history.files.get(copies.name_of_copy(manifest)) or folder.stat(METADATA_NAME)
    return inf if found is None else found.modified


def _parents(folder: Folder, history: History) -> dict[str, str]:
    """For each copy that is a difference, the one that it builds on."""
    return {
        name: copies.name_of_parent(difference.lineage)
        for name, entry in history.files.items()
        if run_files.is_commit_file(entry) and (difference := copies.difference_in(folder, name))
    }


def _spared(
    appended_to: list[str], current: Manifest, history: History, built_on: set[str]
) -> set[str]:
    """The revisions that only appends have followed cost next to nothing, and serve `recover`.

    The exception is a large copy that later ones repeat, as each of the first release's is.
    """
    if current.edits is not None or current.tags:
        return set()
    live_runs = run_files.runs_in(current)
    names = [name for name in appended_to if name.partition("/")[0] in live_runs]
    large = [name for name in names if history.files[name].size > copies.BLOCK_BYTES]
    return set(names) - (set(large[:-_NUM_LARGE_COPIES_KEPT]) - built_on)
