"""The type of each CSV column: the first reading that every one of its cells fits."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from snapshot._convert.files import warn
from snapshot._convert.text import csv_values as values
from snapshot._convert.text.csv_values import Reading
from snapshot._convert.text.options import TextOptions, option
from snapshot._model.types.dtypes import DType
from snapshot._text import quote
from snapshot.errors import SchemaError

_SAMPLE_CELLS = 20
_LOCAL_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b.*|\d\d?[ -][A-Z][a-z]{2,8}[ -]\d{2,4}")
_LOCAL_NUMBER = re.compile(r"[+-]?\d[\d.,' \u00a0\u202f]*")
_NEARLY_TYPED = re.compile(rf"{_LOCAL_DATE.pattern}|[$€£¥]? ?{_LOCAL_NUMBER.pattern}[$€£%]?")
_SIGNED_READINGS = ("integer", "grouped integer", "digits", "float")
_CODE = re.compile(r"[+-]?\d+")


@dataclass
class _Column:
    readings: tuple[Reading, ...]
    is_declared: bool = False
    has_cells: bool = False
    sample: list[str] = field(default_factory=list)
    # The file, line and text of the cell that made it a column of text.
    misfit: tuple[str, int, str] | None = None


class TypeFinder:
    """Watches every cell go by, and then says how to read each column."""

    def __init__(self, options: TextOptions, dtypes: Mapping[str, DType]) -> None:
        self._options = options
        self._candidates = values.candidates(options)
        self._columns: dict[str, _Column] = defaultdict(lambda: _Column(self._candidates))
        for name, dtype in dtypes.items():
            if (readings := values.declared(dtype, options)) is not None:
                self._columns[name] = _Column(readings, is_declared=True)
        for name in options.text_columns:
            self._columns[name] = _Column((), is_declared=True)

    def observe(self, cells: Mapping[str, Any], path: str, line_of: Callable[[int], int]) -> None:
        alike = defaultdict(list)
        for name, array in cells.items():
            column = self._columns[name]
            column.has_cells |= array.null_count < len(array)
            if column.readings:
                alike[column.readings, bool(column.sample)].append(name)
        # Wide tables are quick because columns that agree so far are tested as one.
        for (readings, has_values), names in alike.items():
            together = values.clean(pa.concat_arrays([cells[n] for n in names]), self._options)
            if has_values and _narrow(readings, together) == readings:
                continue
            length = len(together) // len(names)
            for position, name in enumerate(names):
                self._observe_column(name, together.slice(position * length, length), path, line_of)

    def _observe_column(
        self, name: str, cells: Any, path: str, line_of: Callable[[int], int]
    ) -> None:
        column = self._columns[name]
        if cells.null_count == len(cells):
            return
        if not column.sample:
            column.sample = cells.drop_null()[:_SAMPLE_CELLS].to_pylist()
        before, column.readings = column.readings, _narrow(column.readings, cells)
        if not column.readings and (column.is_declared or _is_mostly_typed(column.sample)):
            ends = range(1, len(cells))
            row = bisect_left(ends, True, key=lambda end: not _narrow(before, cells[:end]))
            column.misfit = path, line_of(row), cells[row].as_py()
            if column.is_declared:
                reason = f"{_place(name, column)}, which is not {before[0].name}"
                raise SchemaError(reason, file=path)

    def is_empty(self, name: str) -> bool:
        return not (self._columns[name].has_cells or self._columns[name].is_declared)

    def reading(self, name: str, path: str, *, semicolons: bool) -> Reading | None:
        """How to read the column, or None to keep its text."""
        column = self._columns[name]
        if column.is_declared:
            return column.readings[0] if column.readings else None
        if not column.sample:
            return None
        if not column.readings:
            _explain_text(name, column, path)
            return None
        first = column.readings[0]
        if first is values.DIGITS:  # too long for an integer
            return None
        if first.name != "float" or self._options.decimal:
            return first
        return self._settle_floats(name, column, path, semicolons)

    @cached_property
    def _proven_marks(self) -> set[str]:
        """The decimal marks that some column can be read with, and with no other."""
        return {marks for c in self._columns.values() if len(marks := _decimal_marks(c)) == 1}

    def _settle_floats(
        self, name: str, column: _Column, path: str, semicolons: bool
    ) -> Reading | None:
        first = column.readings[0]
        if first is not values.POINT_FLOATS and not semicolons:
            _explain_text(name, column, path)  # 1,2 is as likely a list of labels as a number
            return None
        if len(_decimal_marks(column)) == 1:
            return first
        if {values.POINT_FLOATS, values.COMMA_FLOATS} <= set(column.readings):  # such as 1e-3
            return first
        # What is left is like 1.234, and the other columns must tell.
        marks = self._proven_marks
        if first is values.POINT_FLOATS and (marks == {"."} if semicolons else marks != {","}):
            return first
        if first is values.COMMA_FLOATS and marks == {","}:
            return first
        example = next((cell for cell in column.sample if not _CODE.fullmatch(cell)), "1.234")
        reason = (
            f"numbers like {quote(example)} in column {quote(name)} could have decimals or "
            f"thousands; name the decimal mark with {option('decimal', ',')} or decimal='.'"
        )
        raise SchemaError(reason, file=path)


def _narrow(readings: tuple[Reading, ...], cells: Any) -> tuple[Reading, ...]:
    """The readings that these cells fit too."""
    known: set[Reading] = set()
    if values.INTEGERS in readings and values.matches(cells, r"0|-?[1-9]\d{0,14}"):
        known = {reading for reading in readings if reading.name in _SIGNED_READINGS}
        if not pc.starts_with(cells, "-").true_count:
            known.add(values.UNSIGNED)
    for reading in readings:
        # Nearly every misfit shows in the first few cells.
        if reading not in known and reading.fits(cells[:_SAMPLE_CELLS]) and reading.fits(cells):
            known |= {reading, values.WIDER.get(reading, reading)}
    return tuple(reading for reading in readings if reading in known)


def _decimal_marks(column: _Column) -> str:
    """The marks that would make the column one of numbers."""
    point = values.GROUPED_POINT_FLOATS in column.readings
    return "." * point + "," * (values.GROUPED_COMMA_FLOATS in column.readings)


def _is_mostly_typed(sample: list[str]) -> bool:
    typed = (values.looks_typed(cell) or bool(_NEARLY_TYPED.fullmatch(cell)) for cell in sample)
    return 2 * sum(typed) >= len(sample)


def _place(name: str, column: _Column) -> str:
    assert column.misfit
    _, line, cell = column.misfit
    return f"line {line} has {quote(cell)} in column {quote(name)}"


def _explain_text(name: str, column: _Column, path: str) -> None:
    """Warn of a column that stays text although a person would take it for numbers or dates."""
    if column.readings:
        cell = next((cell for cell in column.sample if "," in cell), column.sample[0])
        cause = f"column {quote(name)} has numbers like {quote(cell)}"
    elif column.misfit:
        path, _, cell = column.misfit
        cause = _place(name, column)
    else:
        return
    if not column.readings and _CODE.fullmatch(
        cell
    ):  # leading zeros and long ids are text beyond doubt
        return
    if _LOCAL_DATE.fullmatch(cell):
        remedy = f"to read dates, give their order, as in {option('date_format', '%d/%m/%Y')}"
    elif _LOCAL_NUMBER.fullmatch(cell) and not re.match(r"0\d", cell):
        remedy = "to read numbers, name the decimal mark: decimal='.' or ',' (--decimal)"
    elif re.search(r"\d\D*\d", cell):
        remedy = f"mend the file, or confirm that with {option('text_columns', [name])}"
    elif cell == column.sample[0] and cell[:1].isalpha():
        remedy = "if that line is the header, name it with header_line= (--header-line)"
    else:
        remedy = f"if that marks a missing value, pass {option('null_values', [cell])}"
    warn(path, f"{cause}, so it is kept as text; {remedy}")
