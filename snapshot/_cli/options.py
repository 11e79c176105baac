"""Options that several commands share."""

import csv

import click

from snapshot._api.edit.revisions import is_number
from snapshot._api.read.snapshot import Snapshot, source_of
from snapshot._model.types import Node, Struct
from snapshot._model.types.mismatch import Path


def parse_revision(
    context: click.Context, option: click.Parameter, text: str | None
) -> int | str | None:
    return int(text) if text is not None and is_number(text) else text


revision_option = click.option(
    "--revision",
    metavar="N|TAG",
    callback=parse_revision,
    help="Read this revision, named by its number or a tag, instead of the latest.",
)
message_option = click.option("-m", "--message", default="", help="What `snapshot log` shows.")
position_option = click.option(
    "--drop-position/--keep-position",
    default=None,
    help="Whether to drop the position column that TensorFlow's Dataset.snapshot may have added. "
    "By default it is dropped, with a warning, if the values fit.",
)
cycle_length_option = click.option(
    "--cycle-length",
    type=click.IntRange(min=1),
    metavar="N",
    help="Read a TensorFlow folder in the order that TensorFlow does on N CPUs.",
)
unfinalized_option = click.option(
    "--allow-unfinalized",
    is_flag=True,
    help="Read the records written so far by a job that has not finalized.",
)
columns_option = click.option(
    "--columns",
    multiple=True,
    metavar="A,B",
    help="Only these fields, named as `snapshot info` lists them.",
)


def split_names(*lists: str) -> list[str]:
    """Names between commas. One that holds a comma is quoted, as in CSV."""
    rows = csv.reader((line for text in lists for line in text.splitlines()), skipinitialspace=True)
    return [name for row in rows for name in row]


def select_columns(snap: Snapshot, columns: tuple[str, ...]) -> Snapshot:
    """The view that `--columns` asks for. A name that holds a comma or slash is tried whole."""
    if not columns:
        return snap
    root, paths = source_of(snap).root, []
    for text in columns:
        names = [text] if _find(root, text) else split_names(text) or [text]
        paths += [_find(root, name) or _find(root, name.strip()) or (name,) for name in names]
    return snap.select(*paths)


def _find(node: Node, name: str) -> Path | None:
    members = node.members if isinstance(node, Struct) else {}
    for key in members:
        if str(key) == name:
            return (key,)
    for key, member in members.items():
        if name.startswith(f"{key}/") and (rest := _find(member, name.removeprefix(f"{key}/"))):
            return (key, *rest)
    return None
