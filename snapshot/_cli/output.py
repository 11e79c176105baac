"""Everything that commands print. Text that passes through here is escaped, so it stays text."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

from snapshot._display.wording import format_bytes, format_count, format_time
from snapshot._text import escape

__all__ = [
    "format_bytes",
    "format_count",
    "format_time",
    "json_option",
    "print_facts",
    "print_json",
    "print_json_array",
    "print_line",
    "print_table",
    "table_width",
]

_GAP = 2  # spaces between columns

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def print_line(text: str = "", *, color: str | None = None, err: bool = False) -> None:
    """One line, in color only on a terminal."""
    click.echo(click.style(escape(text), fg=color) if color else escape(text), err=err)


def print_facts(facts: Iterable[tuple[str, str]], *, indent: int = 0) -> None:
    """Labels, each with its value beside it. No table, as `head` prints these for each record."""
    from rich.cells import cell_len, set_cell_size

    rows = [(escape(label), escape(value)) for label, value in facts]
    width = max((cell_len(label) for label, _ in rows), default=0)
    for label, value in rows:
        click.echo(f"{' ' * indent}{click.style(set_cell_size(label, width), bold=True)}  {value}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str = "") -> None:
    """Columns that are never cut. `align` has `<` or `>` for each; the default is `<`."""
    from rich.console import Console
    from rich.segment import Segment, Segments
    from rich.table import Table
    from rich.text import Text

    # Each column is one cell of many lines, which rich lays out five times as fast as a cell for
    # each value. Neither `Text` nor `Segment` reads markup.
    table, cells = Table.grid(padding=(0, _GAP, 0, 0)), list[Text | Segments]()
    for column, side in zip(_columns(header, rows), align.ljust(len(header), "<"), strict=False):
        table.add_column(width=_width(column), no_wrap=True)
        if side == ">":
            cells.append(Text("\n".join(column), justify="right"))
        else:
            cells.append(Segments(map(Segment, column), new_lines=True))
    table.add_row(*cells)
    lines = Console(width=sys.maxsize).render_lines(table, pad=False)
    first, *rest = ("".join(segment.text for segment in line).rstrip() for line in lines)
    click.echo("\n".join([click.style(first, bold=True), *rest]))


def table_width(header: Sequence[str], rows: Iterable[Sequence[str]]) -> int:
    return sum(_width(cells) + _GAP for cells in _columns(header, rows)) - _GAP


def _columns(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[list[str]]:
    return [list(map(escape, cells)) for cells in zip(header, *rows, strict=True)]


def _width(cells: Iterable[str]) -> int:
    from rich.cells import cell_len

    return max(map(cell_len, cells))


def print_json(value: Any) -> None:
    """Strict JSON in ASCII. A `range` becomes `{"start": ..., "stop": ...}`."""
    click.echo(json.dumps(_strict(value), indent=2, allow_nan=False))


def print_json_array(values: Iterable[Any]) -> None:
    """One array with a value on each line, printed as the values come."""
    separator = "[\n"
    for value in values:
        click.echo(separator + json.dumps(_strict(value), allow_nan=False), nl=False)
        separator = ",\n"
    click.echo("[]" if separator == "[\n" else "\n]")


def _strict(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # "NaN", "Infinity" or "-Infinity", as protobuf's JSON has them
    if isinstance(value, dict):
        return {key: _strict(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if isinstance(value, range):
        return {"start": value.start, "stop": value.stop}
    return value
