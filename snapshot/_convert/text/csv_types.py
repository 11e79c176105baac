"""The type of each CSV column: the first reading that every one of its cells fits."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

from snapshot._convert.files import warn
from snapshot._convert.text import csv_values as values
from snapshot._convert.text.csv_values import Cells, Reading
from snapshot._convert.text.options import TextOptions, option
from snapshot._model.types.dtypes import DType
from snapshot._text import quote
from snapshot.errors import SchemaError

_SAMPLE_CELLS = 20
_LOCAL_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b.*|\d\d?[ -][A-Z][a-z]{2,8}[ -]\d{2,4}")
_LOCAL_NUMBER = re.compile(r"[+-]?\d[\d.,' \u00a0\u202f]*")
_NEARLY_TYPED = re.compile(rf"{_LOCAL_DATE.pattern}|[$€£¥]? ?{_LOCAL_NUMBER.pattern}[$€£%]?")
_CODE = re.compile(r"[+-]?\d+")


class _Misfit(NamedTuple):
    """The cell that made a column one of text."""

    path: str
    place: str
    cell: str


@dataclass
class _Column:
    readings: tuple[Reading, ...]
    is_declared: bool = False
    has_cells: bool = False
    sample: list[str] = field(default_factory=list)
    misfit: _Misfit | None = None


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

    def observe(self, cells: Cells, path: str, line_of: Callable[[int], int]) -> None:
        for name, array in cells.items():
            self._columns[name].has_cells |= array.null_count < len(array)
        undecided = {name: array for name, array in cells.items() if self._columns[name].readings}
        cleaned = values.map_columns(partial(values.clean, options=self._options), undecided)
        filled = {name: array for name, array in cleaned.items() if array.null_count < len(array)}
        for name, readings in self._narrow(filled).items():
            column, array = self._columns[name], filled[name]
            column.sample = column.sample or array.drop_null()[:_SAMPLE_CELLS].to_pylist()
            before, column.readings = column.readings, readings
            if not readings and (column.is_declared or _is_mostly_typed(column.sample)):
                row = max(reading.count_fitting(array) for reading in before)
                cell = array[row].as_py()
                place = f"line {line_of(row)} has {quote(cell)} in column {quote(name)}"
                if column.is_declared:
                    raise SchemaError(f"{place}, which is not {before[0].name}", file=path)
                column.misfit = _Misfit(path, place, cell)

    def _narrow(self, cells: Cells) -> dict[str, tuple[Reading, ...]]:
        """For each column, those of its readings that these cells fit too."""
        names_of: dict[Reading, list[str]] = {reading: [] for reading in self._candidates}
        for name in cells:
            for reading in self._columns[name].readings:
                names_of.setdefault(reading, []).append(name)
        fits: dict[str, set[Reading]] = {name: set() for name in cells}
        for reading, names in names_of.items():
            for name in reading.fitting({n: cells[n] for n in names if reading not in fits[n]}):
                fits[name].update([reading], reading.wider)
        return {n: tuple(r for r in self._columns[n].readings if r in fits[n]) for n in cells}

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


def _decimal_marks(column: _Column) -> str:
    """The marks that would make the column one of numbers."""
    point = values.GROUPED_POINT_FLOATS in column.readings
    return "." * point + "," * (values.GROUPED_COMMA_FLOATS in column.readings)


def _is_mostly_typed(sample: list[str]) -> bool:
    typed = (values.looks_typed(cell) or bool(_NEARLY_TYPED.fullmatch(cell)) for cell in sample)
    return 2 * sum(typed) >= len(sample)


def _explain_text(name: str, column: _Column, path: str) -> None:
    """Warn of a column that stays text although a person would take it for numbers or dates."""
    if column.readings:
        cell = next((cell for cell in column.sample if "," in cell), column.sample[0])
        cause = f"column {quote(name)} has numbers like {quote(cell)}"
    elif column.misfit:
        path, cause, cell = column.misfit
        if _CODE.fullmatch(cell):  # leading zeros and long ids are text beyond doubt
            return
    else:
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
