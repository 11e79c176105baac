"""The command that measures."""

import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from fnmatch import filter as matching
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import click

from bench import disk, machine
from bench.data import ALL_WORKLOADS, Data, Scratch
from bench.goals import goals_of
from bench.lines import LINES, StandaloneLine, WorkloadLine
from bench.results import DEFAULT_PATH, NO_WORKLOAD, Measurement, Results, show
from bench.timing import Rounds

Job = tuple[str, str, Callable[[Rounds], Measurement]]


@click.command(epilog=f"Lines: {', '.join(LINES)}.")
@click.option("--only", multiple=True, metavar="LINE", help="A line, or a pattern like 'take-*'.")
@click.option("--workload", "workloads", multiple=True, type=click.Choice(list(ALL_WORKLOADS)))
@click.option("--scale", default=1.0, type=click.FloatRange(0.001), help="1 is 100 to 200 MB.")
@click.option("--pairs", default=7, type=click.IntRange(1), help="Rounds on each line; 7.")
@click.option(
    "--scratch",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    help="Keep the workloads and the peers' files here for later runs.",
)
@click.option(
    "--results",
    "results_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The JSON file to merge the figures into; at scale 1, bench/results.json.",
)
def main(
    only: Sequence[str],
    workloads: Sequence[str],
    scale: float,
    pairs: int,
    scratch: Path | None,
    results_path: Path | None,
) -> None:
    """Measure snapshot beside its peers. Exits with 1 if a line could not be measured."""
    keys = select(only, workloads)
    results_path = results_path or (DEFAULT_PATH if scale == 1 else None)
    missed, failed = [], []
    with ExitStack() as stack:
        kept = scratch or Path(stack.enter_context(TemporaryDirectory(prefix="bench-"))).resolve()
        kept.mkdir(parents=True, exist_ok=True)
        fresh = Path(stack.enter_context(TemporaryDirectory(prefix="run-", dir=kept)))
        setup = machine.describe(scale, kept)
        try:
            results = Results.resume(results_path, setup) if results_path else Results(setup)
        except ValueError as error:
            raise click.UsageError(f"{error}; delete it, or give other --results") from error

        for key, workload, measure in _jobs(keys, workloads, scale, Scratch(kept, fresh)):
            label, start = f"{key} {workload}".strip(), perf_counter()
            try:
                measurement = measure(Rounds(pairs, _judged(key)))
            except Exception:
                # The other lines are still worth their minutes, but an older figure must not stay.
                traceback.print_exc()
                failed.append(label)
                results.forget(key, workload)
            else:
                click.secho(f"{label}  [{perf_counter() - start:.0f} s]", bold=True)
                missed += [f"{label}: {goal}" for goal in _print(key, workload, measurement)]
                results.record(key, workload, measurement)
            if results_path:
                results.save(results_path)

    click.secho(f"\nGoals missed: {len(missed)}", bold=True)
    for entry in missed:
        click.echo(f"  {entry}")
    if failed:
        click.secho(f"Could not measure: {', '.join(failed)}", fg="red", err=True)
        sys.exit(1)


def select(patterns: Sequence[str], workloads: Sequence[str]) -> list[str]:
    """The lines to run. Naming a workload leaves out the standalone lines, unless they're named."""
    for pattern in patterns:
        if not matching(LINES, pattern):
            raise click.UsageError(f"no line matches {pattern!r}; there are {', '.join(LINES)}")
    if patterns:
        return [key for key in LINES if any(matching([key], pattern) for pattern in patterns)]
    return [key for key, line in LINES.items() if isinstance(line, WorkloadLine) or not workloads]


def _jobs(
    keys: Sequence[str], workloads: Sequence[str], scale: float, scratch: Scratch
) -> Iterator[Job]:
    lines = {key: LINES[key] for key in keys}
    for workload in workloads or ALL_WORKLOADS:
        data, folder = None, scratch / f"{workload}-{scale:g}"
        for key, line in lines.items():
            if isinstance(line, WorkloadLine) and workload in line.workloads:
                data = data or Data.generate(workload, scale, folder)
                yield key, workload, partial(line.measure, data)
        disk.remove(folder.fresh)
    for key, line in lines.items():
        if isinstance(line, StandaloneLine):
            yield key, NO_WORKLOAD, partial(line.measure, scale, scratch / key)
            disk.remove((scratch / key).fresh)


def _judged(key: str) -> set[str]:
    return {name for goal in goals_of(key) for name in (goal.of, goal.against)}


def _print(key: str, workload: str, measurement: Measurement) -> list[str]:
    """Show a line's figures and verdicts, and return those of the goals that it missed."""
    for metric, samples in measurement.items():
        figures = (f"{name} {show(median(values), metric)}" for name, values in samples.items())
        click.echo(f"  {', '.join(figures)}")
    missed = []
    for goal in goals_of(key):
        is_met = goal.is_met(measurement, workload)
        text = f"{goal.verdict(measurement, workload)}, {goal}"
        click.secho(f"  {text}", fg="green" if is_met else "red")
        if not is_met:
            missed.append(text)
    return missed
