"""Everything that commands print. Text that passes through here is escaped, so it stays text."""

import json
import math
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

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def print_line(text: str = "", *, color: str | None = None, err: bool = False) -> None:
    """One line, in color only on a terminal."""
    click.echo(click.style(escape(text), fg=color) if color else escape(text), err=err)


def print_facts(facts: Iterable[tuple[str, str]], *, indent: int = 0) -> None:
    """Labels, each with its value beside it."""
    rows = [(escape(label), escape(value)) for label, value in facts]
    width = max((_width(label) for label, _ in rows), default=0)
    for label, value in rows:
        click.echo(f"{' ' * indent}{click.style(_pad(label, width, '<'), bold=True)}  {value}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str = "") -> None:
    """Aligned columns. `align` has `<` or `>` for each; the default is `<`."""
    cells = [[escape(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    sides = align.ljust(len(header), "<")
    first, *rest = ("  ".join(map(_pad, row, widths, sides)).rstrip() for row in cells)
    click.echo("\n".join([click.style(first, bold=True), *rest]))


def table_width(header: Sequence[str], rows: Iterable[Sequence[str]]) -> int:
    columns = zip(header, *rows, strict=True)
    return sum(max(_width(escape(cell)) for cell in column) + 2 for column in columns) - 2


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


def _pad(text: str, width: int, side: str) -> str:
    padding = " " * (width - _width(text))
    return text + padding if side == "<" else padding + text


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
