"""Saving what is left of a damaged snapshot."""

import os.path
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from snapshot._api.write.writer import Writer
from snapshot._formats import NATIVE, detect, no_snapshot
from snapshot._formats.native.folder import run_files
from snapshot._formats.native.repair.run_history import RunHistory
from snapshot._formats.native.repair.salvage import Salvage
from snapshot._formats.report import Problem
from snapshot._model.columns import Column, layout
from snapshot._model.types import Node
from snapshot._progress import Progress, ignore_progress
from snapshot._storage import Folder, Location, locate
from snapshot._threads import resolve_threads


@dataclass(frozen=True)
class Recovery:
    """What `recover` saved and lost.

    Attributes:
        num_records: How many records were saved.
        lost: The source's records that were not, where their numbers are known.
        problems: An error for each loss, numbered or not, and a warning for other findings.
        run: The run whose snapshot was recovered; None for TensorFlow's layouts.
        other_runs: The source's overwritten or unfinished runs, which `run=` recovers.
    """

    num_records: int
    lost: tuple[range, ...]
    problems: tuple[Problem, ...]
    run: str | None = None
    other_runs: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether nothing is known to be lost."""
        return all(problem.severity != "error" for problem in self.problems)


def recover(
    source: Location,
    target: Location,
    *,
    run: str | None = None,
    filesystem: Any = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Recovery:
    """Copy every batch of `source` that still verifies into a new snapshot. `source` is only read.

    Args:
        run: The run to recover, such as an unfinished or overwritten one. By default the last
            commit; where damage leaves a choice, the error lists the candidates.
        progress: Called with the work done so far and the total, if that is known.
        options: Those of `Writer`, for the target.
    """
    folder, destination = locate(source, filesystem), locate(target, filesystem)
    threads, progress = resolve_threads(threads), progress or ignore_progress
    _check_apart(folder, destination)
    options["threads"] = threads
    found = folder.stat()
    # Runs are looked for first, since the metadata may not even be readable.
    if (found and found.is_folder and run_files.list_runs(folder)) or (
        kind := detect(folder)
    ) == NATIVE:
        return _recover_native(folder, destination, run, progress, options)
    if kind is None:
        raise no_snapshot(folder)
    if run is not None:
        raise ValueError("run= is for native snapshots, but this one is TensorFlow's")
    return _recover_tensorflow(folder, destination, progress, options)


def _check_apart(source: Folder, target: Folder) -> None:
    outer, inner = (os.path.join(os.path.realpath(place.path), "") for place in (source, target))
    if inner.startswith(outer):
        raise ValueError("the target must be outside the source, which recover leaves untouched")


def _recover_native(
    source: Folder, target: Folder, run: str | None, progress: Progress, options: dict[str, Any]
) -> Recovery:
    history = RunHistory(source)
    run = history.choose(run)
    plan = history.plan(run)
    inherited: dict[str, Any] = {"attrs": {}, "graph_hash": ""}
    if options.get("format", NATIVE) == NATIVE:
        for manifest in plan.manifests:
            inherited["attrs"] |= manifest.attrs
            inherited["graph_hash"] = manifest.graph_hash or inherited["graph_hash"]
    salvage = Salvage(source, plan, options["threads"])
    num_records = _write(target, salvage.columns(progress), inherited | options)
    used = {run} | {piece.name.partition("/")[0] for piece in plan.pieces}
    others = [other.id for other in history.runs.values() if other.shards and other.id not in used]
    return Recovery(num_records, tuple(salvage.lost), tuple(salvage.problems), run, tuple(others))


def _recover_tensorflow(
    source: Folder, target: Folder, progress: Progress, options: dict[str, Any]
) -> Recovery:
    from snapshot._formats import tensorflow

    node, steps = tensorflow.salvage(source, threads=options["threads"])
    problems = []

    def columns() -> Iterator[tuple[Node, Column]]:
        yield node, layout.empty(node)
        done = 0
        for step in steps:
            if isinstance(step, Problem):
                problems.append(step)
            else:
                yield node, step
                done += len(step)
                progress(done, None)

    num_records = _write(target, columns(), options)
    return Recovery(num_records, (), tuple(problems))


def _write(target: Folder, columns: Iterable[tuple[Node, Column]], options: dict[str, Any]) -> int:
    resume = options.pop("resume", False)
    # Under no key, the copy would pass for the finished work of a job run with resume=True.
    key = f"recover-{run_files.new_run_id()}" if options.get("format", NATIVE) == NATIVE else False
    writer = Writer(target, resume=resume or key, **options)
    if writer.num_resumed:  # the type is known, and a finished job refuses even an empty column
        columns = (step for step in columns if len(step[1]))
    try:
        writer._write_columns(columns, stays=True)
        writer.finalize()
    except BaseException:
        if resume:
            writer.abort()
        else:
            writer._discard()
        raise
    return writer.num_records
