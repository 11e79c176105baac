"""`snapshot head`."""

import shutil
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import click

import snapshot
from snapshot._api.read.snapshot import source_of
from snapshot._cli import options
from snapshot._cli.json_values import to_json
from snapshot._cli.output import (
    format_count,
    json_option,
    print_facts,
    print_json_array,
    print_line,
    print_table,
    table_width,
)
from snapshot._display.excerpts import field_values, first_records
from snapshot._display.spelling import spell
from snapshot._display.wording import format_path
from snapshot._formats.source import Source
from snapshot._model.types import Node, leaves
from snapshot._views.select import Selected

MAX_FIELDS = 100
MAX_JSON_ITEMS = 1 << 20
_MAX_TEXT_ITEMS = 1 << 12
# A table's widths depend on all its rows, so more records than this are listed as they come.
_MAX_TABLE_RECORDS = 10_000
_MIN_VALUE_WIDTH = 30
_EXTENT_WIDTH = 28


@click.command()
@click.argument("path")
@click.option(
    "-n",
    "--records",
    "count",
    type=click.IntRange(min=0),
    default=5,
    show_default=True,
    metavar="N",
    help="How many records to print.",
)
@options.columns_option
@json_option
@options.revision_option
@options.unfinalized_option
@options.position_option
@options.cycle_length_option
def head(path: str, count: int, columns: tuple[str, ...], as_json: bool, **reading: Any) -> None:
    """Print the first records of the snapshot at PATH.

    Long values are cut to one line, and only that much of them is read. With --json, values of
    up to 1,048,576 items are whole.
    """
    with snapshot.open(path, **reading) as snap:
        source = source_of(options.select_columns(snap, columns))
        if as_json:
            records = first_records(source, count, MAX_JSON_ITEMS)
            print_json_array(to_json(source.root, record, MAX_JSON_ITEMS) for record in records)
        else:
            _print_records(source, count)


def _print_records(source: Source, count: int) -> None:
    paths = [path for path, _ in leaves(source.root)]
    if not paths:
        return
    if len(paths) > MAX_FIELDS:
        source = Selected(source, paths[:MAX_FIELDS])
    names = [format_path(path) for path in paths[:MAX_FIELDS]]
    width = shutil.get_terminal_size((120, 0)).columns
    limit = max(width - max(map(len, names), default=0) - _EXTENT_WIDTH, _MIN_VALUE_WIDTH)
    records = first_records(source, count, _MAX_TEXT_ITEMS)
    rows = (list(_cells(source.root, record, limit)) for record in records)

    first = list(islice(rows, _MAX_TABLE_RECORDS + 1))
    header, table = ["#", *names], [[str(index), *row] for index, row in enumerate(first)]
    if len(first) <= _MAX_TABLE_RECORDS and table_width(header, table) <= width:
        print_table(header, table, ">")
    else:
        for index, row in enumerate(chain(first, rows)):
            print_line(f"record {index}")
            print_facts(zip(names, row, strict=True), indent=2)
    if len(paths) > MAX_FIELDS:
        more = format_count(len(paths) - MAX_FIELDS, "more field")
        print_line(f"and {more}; choose some with --columns")


def _cells(node: Node, record: Any, limit: int) -> Iterator[str]:
    for (_, field), value in zip(leaves(node), field_values(node, record), strict=True):
        yield " ".join(filter(None, spell(field, value, limit)))
