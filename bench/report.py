"""The command that renders the results into docs/performance.md and its chart."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median

import click

from bench import names
from bench.goals import GOALS, Goal
from bench.lines import LINES, StandaloneLine, WorkloadLine
from bench.results import (
    DEFAULT_PATH,
    NO_WORKLOAD,
    TIMES,
    Measurement,
    Metric,
    Results,
    Samples,
    ratio,
    show,
    show_number,
)
from bench.workloads import WORKLOADS

_PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.option("--results", "results_path", default=DEFAULT_PATH, type=_EXISTING_FILE)
@click.option("--page", default=_PAGE, type=_EXISTING_FILE, help="The chart goes beside it.")
def main(results_path: Path, page: Path) -> None:
    """Rewrite the tables between the page's marker comments, and draw the chart."""
    from bench.chart import draw

    results, chart = Results.load(results_path), page.with_suffix(".svg")
    try:
        text = fill(page.read_text("utf-8"), sections(results, chart.name))
    except ValueError as error:
        raise click.UsageError(f"{page}: {error}") from error
    draw(results, chart)
    page.write_text(text, "utf-8")


def sections(results: Results, chart_name: str) -> dict[str, str]:
    return {
        "chart": f"![Speed relative to each peer, beside the goal]({chart_name})",
        "goals": _goals(results),
        "figures": _figures(results),
        "setup": _setup(results),
    }


def fill(page: str, contents: Mapping[str, str]) -> str:
    """Replace what stands between `<!-- NAME -->` and `<!-- /NAME -->`, for each name."""
    for name, content in contents.items():
        found = re.search(f"<!-- {name} -->(.*?)<!-- /{name} -->", page, re.DOTALL)
        if found is None:
            raise ValueError(f"there is no <!-- {name} --> followed by <!-- /{name} -->")
        page = f"{page[: found.start(1)]}\n\n{content}\n\n{page[found.end(1) :]}"
    return page


def _goals(results: Results) -> str:
    def cell(goal: Goal, workload: str) -> str:
        measurement = results.lines.get(goal.line, {}).get(workload)
        if measurement is None:
            return "not measured" if workload in _workloads_of(goal.line) else ""
        verdict = goal.verdict(measurement, workload)
        return verdict if goal.is_met(measurement, workload) else f"**{verdict}**"

    def table(kind: type, workloads: Sequence[str]) -> str:
        rows = [
            [LINES[goal.line].title, str(goal), *(cell(goal, name) for name in workloads)]
            for goal in GOALS
            if isinstance(LINES[goal.line], kind)
        ]
        return _table(["Operation", "Goal", *(name or "Result" for name in workloads)], rows)

    return f"{table(WorkloadLine, list(WORKLOADS))}\n\n{table(StandaloneLine, [NO_WORKLOAD])}"


def _figures(results: Results) -> str:
    blocks = []
    for key, line in LINES.items():
        stored = results.lines.get(key, {})
        measured = {name: stored[name] for name in _workloads_of(key) if name in stored}
        if measured:
            blocks.append(f"### {line.title} (`{key}`)")
            blocks += [_line_table(measured, metric) for metric in next(iter(measured.values()))]
    return "\n\n".join(blocks)


def _line_table(measured: Mapping[str, Measurement], metric: Metric) -> str:
    contenders = list(dict.fromkeys(name for each in measured.values() for name in each[metric]))
    rows = [
        [workload, *(_figure(measurement[metric], name, metric) for name in contenders)]
        for workload, measurement in measured.items()
    ]
    return _table([metric.capitalize(), *contenders], rows)


def _figure(samples: Samples, name: str, metric: Metric) -> str:
    if name not in samples:
        return ""
    text, reference = show(median(samples[name]), metric), next(iter(samples))
    if name == reference:
        return text
    relative = ratio(samples[name], samples[reference])
    text += f" ({show_number(relative)}{TIMES})"
    return f"**{text}**" if name in names.PEERS and relative < 1 else text


def _setup(results: Results) -> str:
    setup = results.setup
    versions = ", ".join(f"{name} {version}" for name, version in setup.versions.items())
    return f"- Machine: {setup.machine}.\n- Versions: {versions}.\n- Scale: {setup.scale:g}."


def _workloads_of(key: str) -> Sequence[str]:
    line = LINES[key]
    return line.workloads if isinstance(line, WorkloadLine) else [NO_WORKLOAD]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


if __name__ == "__main__":
    main(prog_name="python -m bench.report")
