"""The command that measures."""

import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from fnmatch import filter as matching
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import click

from bench import disk, machine, names
from bench.data import ALL_WORKLOADS, Data, Scratch
from bench.goals import Goal
from bench.lines import LINES
from bench.lines.line import CompoundLine, StandaloneLine, WorkloadLine
from bench.results import DEFAULT_PATH, NO_WORKLOAD, Measurement, Results, show
from bench.timing import Rounds

# A line, its workload, and a call that gives a measurement for that workload or for each case.
Job = tuple[str, str, Callable[[Rounds], Mapping[str, Measurement]]]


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
    missed, failed, durations = [], [], dict.fromkeys(keys, 0.0)
    with ExitStack() as stack:
        kept = scratch or Path(stack.enter_context(TemporaryDirectory(prefix="bench-"))).resolve()
        kept.mkdir(parents=True, exist_ok=True)
        fresh = Path(stack.enter_context(TemporaryDirectory(prefix="run-", dir=kept)))
        setup = machine.describe(scale, kept)
        try:
            results = Results.resume(results_path, setup) if results_path else Results(setup)
        except ValueError as error:
            raise click.UsageError(f"{error}; delete it, or give other --results") from error

        start = perf_counter()
        for key, workload, measure in _jobs(keys, workloads, scale, Scratch(kept, fresh)):
            label, goals = f"{key} {workload}".strip(), LINES[key].goals
            try:
                measurements = measure(_rounds(pairs, goals))
            except Exception:
                # The other lines are still worth their minutes, but an older figure must not stay.
                traceback.print_exc()
                failed.append(label)
                results.forget(key, workload)
                measurements = {}
            seconds, start = perf_counter() - start, perf_counter()
            durations[key] += seconds
            click.secho(f"{label}  [{seconds:.1f} s]", bold=True)
            for case, measurement in measurements.items():
                if case != workload:
                    click.echo(f" {case}")
                missed += [f"{key} {case}: {text}" for text in _print(goals, case, measurement)]
                results.record(key, case, measurement)
            if results_path:
                results.save(results_path)

    spent = ", ".join(f"{key} {seconds:.0f}" for key, seconds in durations.items())
    click.echo(f"\nSeconds: {sum(durations.values()):.0f} in all; {spent}")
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
                yield key, workload, partial(_as_case, workload, partial(line.measure, data))
        disk.remove(folder.fresh)
    for key, line in lines.items():
        if isinstance(line, StandaloneLine):
            measure = partial(line.measure, scale, scratch / key)
            yield key, NO_WORKLOAD, partial(_as_case, NO_WORKLOAD, measure)
        elif isinstance(line, CompoundLine):
            yield key, NO_WORKLOAD, partial(line.measure, scale, scratch / key)
        disk.remove((scratch / key).fresh)


def _as_case(
    name: str, measure: Callable[[Rounds], Measurement], rounds: Rounds
) -> dict[str, Measurement]:
    return {name: measure(rounds)}


def _rounds(count: int, goals: Sequence[Goal]) -> Rounds:
    groups = [goal.rivals for goal in goals if goal.rivals]
    return Rounds(count, {names.FLOOR, *(goal.of for goal in goals)}, groups)


def _print(goals: Sequence[Goal], workload: str, measurement: Measurement) -> list[str]:
    """Show a line's figures and verdicts, and return those of the goals that it missed."""
    for metric, samples in measurement.items():
        figures = (f"{name} {show(median(values), metric)}" for name, values in samples.items())
        click.echo(f"  {', '.join(figures)}")
    missed = []
    for goal in (goal for goal in goals if goal.is_for(workload)):
        is_met, text = goal.is_met(measurement, workload), goal.verdict(measurement, workload)
        click.secho(f"  {text}", fg="green" if is_met else "red")
        if not is_met:
            missed.append(text)
    return missed
