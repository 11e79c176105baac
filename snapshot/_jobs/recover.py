"""Saving what is left of a damaged snapshot."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Unpack

from snapshot._api.options import TargetOptions, WriterOptions
from snapshot._api.write.job_writer import JobWriter
from snapshot._formats import NATIVE, detect, native, no_snapshot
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
    **options: Unpack[TargetOptions],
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
    writing: WriterOptions = {**options, "threads": threads, "filesystem": None}
    found = folder.stat()
    # Runs are looked for first, since the metadata may not even be readable.
    if (found and found.is_folder and native.has_runs(folder)) or (
        kind := detect(folder)
    ) == NATIVE:
        return _recover_native(folder, destination, run, progress, writing)
    if kind is None:
        raise no_snapshot(folder)
    if run is not None:
        raise ValueError("run= is for native snapshots, but this one is TensorFlow's")
    return _recover_tensorflow(folder, destination, progress, writing)


def _check_apart(source: Folder, target: Folder) -> None:
    if source.contains(target):
        raise ValueError("the target must be outside the source, which recover leaves untouched")


def _recover_native(
    source: Folder, target: Folder, run: str | None, progress: Progress, options: WriterOptions
) -> Recovery:
    salvage = native.Salvage(source, run, resolve_threads(options["threads"]))
    if options.get("format", NATIVE) == NATIVE:
        options = {"attrs": salvage.attrs, "graph_hash": salvage.graph_hash, **options}
    num_records = _write(target, salvage.columns(progress), options)
    lost, problems = tuple(salvage.lost), tuple(salvage.problems)
    return Recovery(num_records, lost, problems, salvage.run, salvage.other_runs)


def _recover_tensorflow(
    source: Folder, target: Folder, progress: Progress, options: WriterOptions
) -> Recovery:
    from snapshot._formats import tensorflow

    node, steps = tensorflow.salvage(source, threads=resolve_threads(options["threads"]))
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


def _write(target: Folder, columns: Iterable[tuple[Node, Column]], options: WriterOptions) -> int:
    may_resume = bool(options.get("resume"))
    if not may_resume and options.get("format", NATIVE) == NATIVE:
        # Under no key, the copy would pass for the finished work of a job run with resume=True.
        options = {**options, "resume": f"recover-{native.new_run_id()}"}
    writer = JobWriter(target, **options)
    with writer.all_or_nothing(may_resume=may_resume):
        writer.write_columns(columns, stays=True)
    return writer.num_records
