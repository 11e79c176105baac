"""Checking every byte of a native snapshot."""

from collections.abc import Iterator
from dataclasses import replace

from snapshot._formats.native.folder import run_files
from snapshot._formats.native.folder.history import History, find_revision, read_current
from snapshot._formats.native.read.deleted_rows import RowMap, read_deleted
from snapshot._formats.native.read.shard import Types, open_shard_file
from snapshot._formats.native.read.walk import Walk, Whole
from snapshot._formats.native.spec.entries import Placed, place_shards, union_of
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._formats.report import Problem, Report
from snapshot._progress import Progress
from snapshot._storage import Folder
from snapshot.errors import SnapshotError

FORMAT = "snapshot"


def validate(
    folder: Folder, *, threads: int, progress: Progress, revision: int | str | None = None
) -> Report:
    try:
        current = read_current(folder)
        manifest = find_revision(folder, current, revision)
    except SnapshotError as error:
        return Report(folder.path, FORMAT, 0, (Problem.from_error(error),))
    problems, types, layout = [], Types(manifest.root), place_shards(manifest.tracks)
    done, total = 0, sum(len(placed.records) for placed in layout)
    damaged = []
    for placed in layout:
        reached = placed.records.start
        for step in _check_shard(folder, manifest, placed, types, threads):
            if isinstance(step, Problem):
                problems.append(step)
            else:
                damaged.append(range(reached, step.start))
                reached = step.stop
                progress(done + reached - placed.records.start, total)
        damaged.append(range(reached, placed.records.stop))
        done += len(placed.records)
    problems += _unlisted(folder, current)
    num_whole = manifest.num_records - sum(map(len, union_of(damaged)))
    return Report(folder.path, FORMAT, num_whole, tuple(problems))


def _check_shard(
    folder: Folder, manifest: Manifest, placed: Placed, types: Types, threads: int
) -> Iterator[range | Problem]:
    """The records of each whole batch, and each problem."""
    records, entry = placed
    try:
        rows = RowMap(read_deleted(folder, entry))
        file = open_shard_file(folder, entry)  # not mapped: a failing disk must not crash us
        for step in Walk(file, entry, types=types, names=manifest.root, threads=threads):
            if isinstance(step, Whole):
                yield rows.records_in(step.records, records.start)
            else:
                found = (
                    None if step.records is None else rows.records_in(step.records, records.start)
                )
                yield replace(Problem.from_error(step), records=found)
    except SnapshotError as error:
        yield replace(Problem.from_error(error), records=records)


def _unlisted(folder: Folder, current: Manifest) -> list[Problem]:
    listed = current.files
    try:
        found = run_files.list_runs(folder)
        if current.edits is not None or current.tags:  # earlier revisions are there on purpose
            for manifest in History(folder, current):
                listed |= manifest.files
    except SnapshotError as error:
        return [replace(Problem.from_error(error), severity="warning")]
    problems = []
    for run_id, entries in found.items():
        names = [f"{run_id}/{entry.name}" for entry in entries if entry.name.endswith(".shard")]
        if strays := [name for name in names if name not in listed]:
            others = f" (nor are {len(strays) - 1} more beside it)" if strays[1:] else ""
            message = (
                f"this shard is not part of the snapshot{others}: it is unfinished, overwritten "
                "or foreign; `snapshot gc` removes what is abandoned"
            )
            problems.append(Problem("warning", message, folder.path_of(strays[0])))
    return problems
