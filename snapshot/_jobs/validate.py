"""Proving a snapshot whole."""

from typing import Any

from snapshot._api.options import as_revision, progress_callback
from snapshot._formats import NATIVE, detect, native, no_revisions, no_snapshot
from snapshot._formats.report import Problem, Report
from snapshot._progress import Progress
from snapshot._storage import Location, locate
from snapshot._threads import resolve_threads
from snapshot.errors import SnapshotError


def validate(
    path: Location,
    *,
    revision: int | str | None = None,
    threads: int | None = None,
    progress: Progress | None = None,
    filesystem: Any = None,
) -> Report:
    """Check every byte of a snapshot, and list each problem. Damage never raises.

    `progress` is called with the work done so far and the total, if that is known.
    `revision` is the number or the tag of the one to check; by default the latest.
    """
    folder = locate(path, filesystem)
    threads, progress = resolve_threads(threads), progress_callback(progress)
    revision = None if revision is None else as_revision(revision)
    try:
        found = detect(folder)
        if found is None:
            raise no_snapshot(folder)
        if found != NATIVE and revision is not None:
            raise no_revisions(folder)
    except SnapshotError as error:
        return Report(folder.path, None, 0, (Problem.from_error(error),))
    if found == NATIVE:
        return native.validate(folder, threads=threads, progress=progress, revision=revision)
    from snapshot._formats import tensorflow

    return tensorflow.validate(folder, threads=threads, progress=progress)
