"""`snapshot validate`."""

from typing import Any

import click

import snapshot
from snapshot._cli.failures import BAD_DATA
from snapshot._cli.options import revision_option
from snapshot._cli.output import format_count, json_option, print_json, print_line
from snapshot._formats.report import Report
from snapshot._progress import progress_bar


@click.command()
@click.argument("path")
@revision_option
@json_option
@click.pass_context
def validate(context: click.Context, path: str, revision: int | str | None, as_json: bool) -> None:
    """Check every byte of the snapshot at PATH, and list each problem.

    Exits 1 if there is an error; warnings alone do not count. Nothing is written or locked.
    """
    with progress_bar("Validating") as progress:
        report = snapshot.validate(path, revision=revision, progress=progress)
    if as_json:
        print_json(_as_json(report))
    elif report.format is None:  # there was nothing to validate
        report.raise_if_invalid()
    else:
        _print_report(report)
    context.exit(0 if report.ok else BAD_DATA)


def _as_json(report: Report) -> dict[str, Any]:
    problems = [vars(problem) | {"kind": problem.kind.__name__} for problem in report.problems]
    return {"ok": report.ok, **vars(report), "problems": problems}


def _print_report(report: Report) -> None:
    for problem in report.problems:
        print_line(str(problem), color="red" if problem.severity == "error" else "yellow")
    for limit in report.unproven:
        print_line(f"not proven: {limit}")
    num_errors = sum(problem.severity == "error" for problem in report.problems)
    counts = [
        format_count(count, noun)
        for count, noun in [(num_errors, "error"), (len(report.problems) - num_errors, "warning")]
        if count
    ]
    records = format_count(report.num_records, "record" if report.ok else "whole record")
    verdict = "is valid" if report.ok else "is not valid"
    summary = f"{report.path} {verdict}: {', '.join([records, *counts])}"
    print_line(summary, color="green" if report.ok else "red")
