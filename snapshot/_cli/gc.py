"""`snapshot gc`."""

import re
from contextlib import suppress
from datetime import timedelta

import click

from snapshot._cli.output import format_bytes, json_option, print_json, print_line
from snapshot._jobs import gc as job
from snapshot._text import quote

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def _age(context: click.Context, option: click.Parameter, text: str) -> timedelta:
    if text == "0":
        return timedelta(0)
    if match := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([smhdw])", text):
        with suppress(OverflowError):
            return timedelta(**{_UNITS[match[2]]: float(match[1])})
    raise click.BadParameter(f"{quote(text)} is not an age such as 0, 90s, 30m, 12h, 7d or 2w")


@click.command()
@click.argument("path")
@click.option(
    "--older-than",
    metavar="AGE",
    default="1d",
    show_default=True,
    callback=_age,
    help="Spare what was written, replaced or used more recently, such as 0, 30m, 12h or 7d.",
)
@click.option("--dry-run", is_flag=True, help="Only list what would be removed.")
@json_option
def gc(path: str, older_than: timedelta, dry_run: bool, as_json: bool) -> None:
    """Remove abandoned runs, and old revisions that have no tag.

    PATH is a native snapshot, or a cache's root, whose unused entries are removed. Listed shards, a
    live writer's files and other people's files always stay. Nothing is removed unless the
    metadata verifies.

    \b
    Examples:
      snapshot gc train --dry-run
      snapshot gc train --older-than 0
      snapshot gc ~/.cache/features --older-than 30d
    """
    result = job.gc(path, older_than=older_than, dry_run=dry_run)
    if as_json:
        print_json({"dry_run": dry_run, "size_bytes": result.size_bytes, **vars(result)})
        return
    for name, size in result.removed.items():
        print_line(f"{'would remove' if dry_run else 'removed'} {name} ({format_bytes(size)})")
    for name, reason in result.kept.items():
        print_line(f"kept {name}: {reason}")
    if result.removed:
        print_line(f"{'Would free' if dry_run else 'Freed'} {format_bytes(result.size_bytes)}")
    else:
        print_line("Nothing to remove")
