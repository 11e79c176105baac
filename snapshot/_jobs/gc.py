"""Removing what snapshots and caches no longer need."""

import time
from dataclasses import dataclass, field
from datetime import timedelta
from math import inf
from typing import Any

from snapshot._formats import TENSORFLOW, detect, native, no_snapshot
from snapshot._jobs import cache
from snapshot._storage import Location, locate
from snapshot._text import quote
from snapshot.errors import UnsupportedError


@dataclass(frozen=True)
class Cleanup:
    """What `gc` removed or, in a dry run, would have.

    Attributes:
        removed: The bytes of each file or cache entry, by its name within the folder. An old
            revision's copy of the metadata may be emptied instead of removed.
        kept: Why each run that holds garbage was spared, by its name. It names any tag.
    """

    removed: dict[str, int]
    kept: dict[str, str] = field(default_factory=dict)

    @property
    def size_bytes(self) -> int:
        return sum(self.removed.values())


def gc(
    path: Location,
    *,
    older_than: timedelta = timedelta(days=1),
    dry_run: bool = False,
    filesystem: Any = None,
) -> Cleanup:
    """Remove a snapshot's abandoned runs and old revisions, or a cache's unused entries.

    The latest revision, tagged ones, a live writer's files and files that are not ours always
    stay. If the metadata does not verify, this raises and removes nothing.

    Args:
        older_than: How long ago a run must have last written, a revision have been replaced, or
            a cache entry have been used.
        dry_run: Only report what would be removed.
    """
    if not isinstance(older_than, timedelta):
        raise TypeError(f"older_than is a timedelta, not {quote(older_than)}")
    if older_than < timedelta(0):
        raise ValueError(f"older_than cannot be negative, unlike {older_than}")
    folder = locate(path, filesystem)
    found = folder.stat()
    if found is None or not found.is_folder:
        raise no_snapshot(folder)
    if cache.is_cache_root(folder):
        return Cleanup(dict(cache.remove_unused(folder, older_than=older_than, dry_run=dry_run)))
    kind = detect(folder)
    if kind == TENSORFLOW:
        reason = "gc is for native snapshots: nothing tells whether TensorFlow is writing here"
        raise UnsupportedError(reason, file=folder.path)
    if kind is None and not native.holds_only_leftovers(folder):
        raise no_snapshot(folder)
    # An age of zero must not depend on the file server's clock agreeing with ours.
    cutoff = time.time() - older_than.total_seconds() if older_than else inf
    sweep = native.collect_garbage(folder, cutoff=cutoff, dry_run=dry_run)
    return Cleanup(sweep.removed, sweep.kept)
