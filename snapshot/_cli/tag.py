"""`snapshot tag`."""

import click

import snapshot
from snapshot._cli.options import parse_revision
from snapshot._cli.output import json_option, print_json, print_line


@click.command()
@click.argument("path")
@click.argument("name")
@click.option(
    "--revision",
    metavar="N|TAG",
    callback=parse_revision,
    help="The revision to name. By default the latest.",
)
@click.option("--delete", is_flag=True, help="Remove the tag instead.")
@json_option
def tag(path: str, name: str, revision: int | str | None, delete: bool, as_json: bool) -> None:
    """Give a revision of the snapshot at PATH the tag NAME. `snapshot gc` keeps tagged revisions.

    \b
    Examples:
      snapshot tag train v1
      snapshot tag train before-cleaning --revision 3
      snapshot tag train v1 --delete
    """
    if delete and revision is not None:
        raise click.UsageError("--delete takes no --revision")
    number = None
    if delete:
        snapshot.untag(path, name)
    else:
        number = snapshot.tag(path, name, revision)
    if as_json:
        print_json({"tag": name, "revision": number})
    else:
        print_line(f"Removed the tag {name}" if delete else f"Tagged revision {number} as {name}")
