"""`snapshot log`."""

import click

import snapshot
from snapshot._cli.output import format_time, json_option, print_json, print_table
from snapshot._text import shorten

_MAX_MESSAGE_CHARACTERS = 100


@click.command()
@click.argument("path")
@json_option
def log(path: str, as_json: bool) -> None:
    """List the revisions of the snapshot at PATH that can still be read, oldest first."""
    revisions = snapshot.history(path)
    if as_json:
        print_json([vars(found) | {"time": found.time.isoformat()} for found in revisions])
        return
    rows = [
        [
            str(found.number),
            format_time(found.time.timestamp()),
            found.operation,
            f"{found.num_records:,}",
            ", ".join(found.tags),
            shorten(found.message, _MAX_MESSAGE_CHARACTERS),
        ]
        for found in revisions
    ]
    print_table(["revision", "time", "operation", "records", "tags", "message"], rows, "><<>")
