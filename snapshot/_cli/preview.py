"""`snapshot preview`."""

from typing import Any

import click

import snapshot
from snapshot._api.read.snapshot import source_of
from snapshot._cli import options
from snapshot._cli.output import format_bytes, print_line
from snapshot._preview import render_page
from snapshot._storage import Folder, locate
from snapshot.errors import ExistsError


@click.command()
@click.argument("path")
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    help="The page to write, or - for standard output. Only an HTML file is ever replaced.",
)
@options.columns_option
@options.revision_option
@options.unfinalized_option
@options.position_option
@options.cycle_length_option
def preview(path: str, output: str, columns: tuple[str, ...], **reading: Any) -> None:
    """Write one self-contained HTML page about the snapshot at PATH.

    It shows the schema, each field's size, thumbnails, histograms and the first records. It is
    made from a sample, so it is quick on any size, and it has no script and needs no network.
    """
    with snapshot.open(path, **reading) as snap:
        page = render_page(source_of(options.select_columns(snap, columns))).encode()
    if output == "-":
        click.echo(page, nl=False)
        return
    target = locate(output)
    _check_replaceable(target)
    folder, name = target.split()
    folder.make()
    folder.publish(name, page)
    print_line(f"Wrote {target.path} ({format_bytes(len(page))})")


def _check_replaceable(target: Folder) -> None:
    """A slip such as `-o data.parquet` must not cost the data."""
    found = target.stat()
    if found is not None and found.is_folder:
        raise ExistsError("this is a folder; name the file to write", file=target.path)
    if found is not None and not target.path.lower().endswith((".html", ".htm")):
        raise ExistsError("the file exists, and is not named .html", file=target.path)
