"""`snapshot restore`."""

import click

import snapshot
from snapshot._cli.options import message_option, parse_revision
from snapshot._cli.output import format_count, json_option, print_json, print_line


@click.command()
@click.argument("path")
@click.argument("revision", callback=parse_revision)
@message_option
@json_option
def restore(path: str, revision: int | str, message: str, as_json: bool) -> None:
    """Take the snapshot at PATH back to REVISION, which is a number or a tag.

    This makes a new revision and copies nothing, so it can be undone in the same way.
    """
    with snapshot.edit(path, message=message or f"back to {revision}") as edit:
        number = (edit.snapshot.revision or 0) + 1
        edit.restore(revision)
        count = len(edit.snapshot)
    if as_json:
        print_json({"restored": revision, "revision": number, "num_records": count})
    else:
        print_line(
            f"Restored {revision} as revision {number}, with {format_count(count, 'record')}"
        )
