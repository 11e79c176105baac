"""The command that renders the results into docs/performance.md, its chart and the README."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from statistics import median

import click

from bench import names
from bench.comparison import against_peers
from bench.lines import HEADLINES, LINES, QUESTIONS
from bench.lines.line import Question
from bench.results import DEFAULT_PATH, TIMES, Metric, Results, Samples, ratio, show, show_number

README = Path(__file__).parents[1] / "README.md"
PAGE = README.parent / "docs" / "performance.md"
_EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

# A table's row: the text under each heading that it has.
Row = dict[str, str]


@click.command()
@click.option("--results", "results_path", default=DEFAULT_PATH, type=_EXISTING_FILE)
@click.option("--page", default=PAGE, type=_EXISTING_FILE, help="The chart goes beside it.")
@click.option("--readme", default=README, type=_EXISTING_FILE)
def main(results_path: Path, page: Path, readme: Path) -> None:
    """Rewrite the tables between the pages' marker comments, and draw the chart."""
    from bench.chart import draw

    results, chart = Results.load(results_path), page.with_suffix(".svg")
    sections = {page: page_sections(results, chart.name), readme: readme_sections(results)}
    texts = {}
    for path, contents in sections.items():
        try:
            texts[path] = fill(path.read_text("utf-8"), contents)
        except ValueError as error:
            raise click.UsageError(f"{path}: {error}") from error
    draw(results, chart)
    for path, text in texts.items():
        path.write_text(text, "utf-8")


def page_sections(results: Results, chart_name: str) -> dict[str, str]:
    answers = (block for question in QUESTIONS for block in _answer(question, results))
    return {
        "chart": f"![The size and speed of each peer, relative to snapshot]({chart_name})",
        "answers": "\n\n".join(answers),
        "losses": _losses(results),
        "setup": _setup(results),
    }


def readme_sections(results: Results) -> dict[str, str]:
    rows = []
    for key in HEADLINES:
        spans = {peer: _span(each.values()) for peer, each in against_peers(results, key).items()}
        if spans:
            rows.append({"Measurement": LINES[key].title, **spans})
    return {"headline": _table(rows)}


def fill(page: str, contents: Mapping[str, str]) -> str:
    """Replace what stands between `<!-- NAME -->` and `<!-- /NAME -->`, for each name."""
    for name, content in contents.items():
        found = re.search(f"<!-- {name} -->(.*?)<!-- /{name} -->", page, re.DOTALL)
        if found is None:
            raise ValueError(f"there is no <!-- {name} --> followed by <!-- /{name} -->")
        page = f"{page[: found.start(1)]}\n\n{content}\n\n{page[found.end(1) :]}"
    return page


def _answer(question: Question, results: Results) -> list[str]:
    """A heading, and a table for each metric. Nothing if none of its lines was measured."""
    tables: dict[Metric, list[Row]] = {}
    for key in question.lines:
        titled: set[Metric] = set()
        for workload, measurement in results.lines.get(key, {}).items():
            for metric, samples in measurement.items():
                title = "" if metric in titled else LINES[key].title
                titled.add(metric)
                figures = {name: _figure(samples, name, metric) for name in samples}
                row = {metric.capitalize(): title, "Workload": workload, **figures}
                tables.setdefault(metric, []).append(row)
    blocks = [f"## {question.text}", question.note, *map(_table, tables.values())]
    return list(filter(None, blocks)) if tables else []


def _figure(samples: Samples, name: str, metric: Metric) -> str:
    text, reference = show(median(samples[name]), metric), next(iter(samples))
    if name == reference:
        return text
    relative = ratio(samples[name], samples[reference])
    text += f" ({show_number(relative)}{TIMES})"
    return f"**{text}**" if name in names.PEERS and relative < 1 else text


def _losses(results: Results) -> str:
    rows = []
    for key in LINES:
        for peer, ratios in against_peers(results, key).items():
            wins = [
                f"{workload} {show_number(1 / relative)}{TIMES}".strip()
                for workload, relative in ratios.items()
                if relative < 1
            ]
            if wins:
                rows.append({"Measurement": LINES[key].title, "Peer": peer, "By": ", ".join(wins)})
    return _table(rows) if rows else "No peer is better in any measurement."


def _span(ratios: Collection[float]) -> str:
    ends = (f"{end:.0f}" if end >= 10 else f"{end:#.2g}" for end in (min(ratios), max(ratios)))
    return " to ".join(dict.fromkeys(ends))


def _setup(results: Results) -> str:
    setup = results.setup
    versions = ", ".join(f"{name} {version}" for name, version in setup.versions.items())
    return f"- Machine: {setup.machine}.\n- Versions: {versions}.\n- Scale: {setup.scale:g}."


def _table(rows: Sequence[Row]) -> str:
    """A column that is empty in every row is left out."""
    header = list(dict.fromkeys(name for row in rows for name, text in row.items() if text))
    cells = ([row.get(name, "") for name in header] for row in rows)
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *cells])


if __name__ == "__main__":
    main(prog_name="python -m bench.report")
