"""What to tell someone whose column stays text although it looks like numbers or dates.

An option is offered only with values that were tried on the cells at hand.
"""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import product

import pyarrow as pa

from snapshot._convert.text.csv_values import candidates, looks_typed
from snapshot._convert.text.options import TextOptions, option
from snapshot._text import MAX_SHOWN_CHARACTERS

_LOCAL_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b.*|\d\d?[ -][A-Z][a-z]{2,8}[ -]\d{2,4}")
_LOCAL_NUMBER = re.compile(r"[+-]?\d[\d.,' \u00a0\u202f]*")
_NEARLY_TYPED = re.compile(rf"{_LOCAL_DATE.pattern}|[$€£¥]? ?{_LOCAL_NUMBER.pattern}[$€£%]?")
_DATE_ORDERS = ("%d %m %Y", "%m %d %Y", "%d %m %y", "%m %d %y", "%Y %m %d", "%y %m %d")
_NAMED_MONTHS = ("%d %b %Y", "%d %B %Y", "%d %b %y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")


@dataclass(frozen=True)
class Misfit:
    """The cell that made a column one of text."""

    path: str
    line: int
    cell: str


def is_mostly_typed(sample: list[str]) -> bool:
    typed = (looks_typed(cell) or bool(_NEARLY_TYPED.fullmatch(cell)) for cell in sample)
    return 2 * sum(typed) >= len(sample)


def remedy(
    name: str, misfit: Misfit, sample: list[str], markers: Collection[str], options: TextOptions
) -> str:
    """`markers` are the null markers in use, which a new list of them has to keep."""
    cell = misfit.cell
    if _LOCAL_DATE.fullmatch(cell):
        dates = [cell, *filter(_LOCAL_DATE.fullmatch, sample)]
        if not options.date_format and (formats := list(_date_formats(dates))):
            choices = " or ".join(option("date_format", found) for found in formats[:2])
            return f"to read dates, give their order: {choices}"
    elif _LOCAL_NUMBER.fullmatch(cell) and (advice := _name_decimal_mark([cell, *sample], options)):
        return advice
    if re.search(r"\d\D*\d", cell) or len(cell) > MAX_SHOWN_CHARACTERS:
        names = [*options.text_columns, name]
        return f"mend the file, or confirm that with {option('text_columns', names)}"
    advice = f"if that marks a missing value, pass {option('null_values', [*markers, cell])}"
    if cell == sample[0] and cell[:1].isalpha():
        advice += f"; if that line is the header, pass {option('header_line', misfit.line)}"
    return advice


def _name_decimal_mark(cells: list[str], options: TextOptions) -> str | None:
    """Advice, if naming a mark would make numbers of the cells that look like them."""
    if options.decimal:
        return None
    numbers = {"": pa.array(list(filter(_LOCAL_NUMBER.fullmatch, cells)), pa.string())}
    choices = [
        option("decimal", mark)
        for mark in ".,"
        if any(reading.fitting(numbers) for reading in candidates(replace(options, decimal=mark)))
    ]
    return f"to read numbers, name the decimal mark: {' or '.join(choices)}" if choices else None


def _date_formats(cells: list[str]) -> Iterator[str]:
    """The common formats that read all of these dates."""
    separator = next(character for character in cells[0] if not character.isdigit())
    for order, clock in product(_DATE_ORDERS + _NAMED_MONTHS, _CLOCKS):
        date_format = order.replace(" ", separator) + clock
        try:
            for cell in cells:
                datetime.strptime(cell, date_format)
        except ValueError:
            continue
        yield date_format
