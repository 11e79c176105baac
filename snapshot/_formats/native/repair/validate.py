"""Checking every byte of a native snapshot."""

from collections.abc import Iterator
from dataclasses import replace

from snapshot._formats.native.folder import run_files
from snapshot._formats.native.read.shard import Types, open_shard_file
from snapshot._formats.native.read.walk import Walk, Whole
from snapshot._formats.native.spec.manifest import Manifest, ShardEntry
from snapshot._formats.report import Problem, Report
from snapshot._progress import Progress
from snapshot._storage import Folder
from snapshot.errors import SnapshotError

FORMAT = "snapshot"


def validate(folder: Folder, *, threads: int, progress: Progress) -> Report:
    try:
        manifest = run_files.read_committed(folder)
        if manifest is None or not manifest.finalized:
            raise run_files.unfinalized(folder)
    except SnapshotError as error:
        return Report(folder.path, FORMAT, 0, (Problem.from_error(error),))
    problems, types = [], Types(manifest.root)
    first_record = num_whole = 0
    for entry in manifest.shards:
        for step in _check_shard(folder, manifest, entry, first_record, types, threads):
            if isinstance(step, Problem):
                problems.append(step)
            else:
                num_whole += len(step)
                progress(step.stop, manifest.num_records)
        first_record += entry.num_records
    problems += _unlisted(folder, manifest)
    return Report(folder.path, FORMAT, num_whole, tuple(problems))


def _check_shard(
    folder: Folder,
    manifest: Manifest,
    entry: ShardEntry,
    first_record: int,
    types: Types,
    threads: int,
) -> Iterator[range | Problem]:
    """The records of each whole batch, and each problem."""
    try:
        file = open_shard_file(folder, entry)  # not mapped: a failing disk must not crash us
        walk = Walk(
            file,
            entry,
            types=types,
            names=manifest.root,
            first_record=first_record,
            threads=threads,
        )
        yield from map(_outcome, walk)
    except SnapshotError as error:
        records = range(first_record, first_record + entry.num_records)
        yield replace(Problem.from_error(error), records=records)


def _outcome(step: Whole | SnapshotError) -> range | Problem:
    return step.records if isinstance(step, Whole) else Problem.from_error(step)


def _unlisted(folder: Folder, manifest: Manifest) -> list[Problem]:
    listed = {shard.name for shard in manifest.shards}
    try:
        found = run_files.list_runs(folder)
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
