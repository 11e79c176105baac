"""`snapshot recover`."""

from typing import Any

import click

from snapshot._cli.failures import BAD_DATA
from snapshot._cli.output import json_option, print_json, print_line
from snapshot._jobs import recover as job
from snapshot._progress import progress_bar

_MAX_SHOWN = 20


@click.command()
@click.argument("source")
@click.argument("target")
@click.option("--run", metavar="RUN", help="Recover this run, such as an unfinished one.")
@click.option("--compression", metavar="CODEC", default="auto", help="For TARGET: zstd or none.")
@click.option(
    "--mode",
    type=click.Choice(["create", "overwrite", "append"]),
    default="create",
    help="What to do about an existing TARGET. The default, create, refuses it.",
)
@json_option
@click.pass_context
def recover(
    context: click.Context, /, source: str, target: str, as_json: bool, **options: Any
) -> None:
    """Save what is left of a damaged snapshot.

    Copies every batch of SOURCE that still verifies into the new snapshot TARGET, and reports the
    records lost. SOURCE is only read. The status is 1 if anything was lost.

    \b
    Examples:
      snapshot recover train train_saved
      snapshot recover train train_saved --run 20250301T120000-5f3a9c1e
    """
    with progress_bar("Recovering") as progress:
        result = job.recover(source, target, progress=progress, **options)
    if as_json:
        fields = ("severity", "message", "file", "offset", "records")
        problems = [{name: getattr(p, name) for name in fields} for p in result.problems]
        print_json({"ok": result.ok, "target": target, **vars(result), "problems": problems})
    else:
        _show(result, target)
    if not result.ok:
        context.exit(BAD_DATA)


def _show(result: job.Recovery, target: str) -> None:
    for problem in result.problems[:_MAX_SHOWN]:
        print_line(str(problem), color="red" if problem.severity == "error" else "yellow")
    if hidden := len(result.problems[_MAX_SHOWN:]):
        print_line(f"... and {hidden:,} more; --json lists them all")
    print_line(f"Saved {_records(result.num_records)} to {target}")
    if result.lost:
        spans = [f"{lost[0]} to {lost[-1]}" for lost in result.lost[:_MAX_SHOWN]]
        spans += ["..."] * (len(result.lost) > _MAX_SHOWN)
        print_line(f"Lost {_records(sum(map(len, result.lost)))}: {', '.join(spans)}")
    if result.other_runs:
        print_line(f"Left out, for --run: {', '.join(result.other_runs)}")


def _records(count: int) -> str:
    return f"{count:,} {'record' if count == 1 else 'records'}"
