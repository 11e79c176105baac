"""The type of each CSV column: the first reading that every one of its cells fits."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyarrow.compute as pc

from snapshot._cached import cached_property
from snapshot._convert.files import warn
from snapshot._convert.text import csv_advice as advice
from snapshot._convert.text import csv_values as values
from snapshot._convert.text.csv_values import Cells, Reading
from snapshot._convert.text.options import TextOptions, option
from snapshot._model.types.dtypes import DType
from snapshot._text import quote
from snapshot.errors import SchemaError

_SAMPLE_CELLS = 20
_CODE = re.compile(r"[+-]?\d+")


@dataclass
class _Column:
    readings: tuple[Reading, ...]
    is_declared: bool = False
    has_cells: bool = False
    sample: list[str] = field(default_factory=list)
    misfit: advice.Misfit | None = None
    null_markers: set[str] = field(default_factory=set)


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
        for name, array in cleaned.items():
            if array.null_count > cells[name].null_count:
                self._columns[name].null_markers |= _distinct(cells[name].filter(array.is_null()))
        filled = {name: array for name, array in cleaned.items() if array.null_count < len(array)}
        for name, readings in self._narrow(filled).items():
            column, array = self._columns[name], filled[name]
            column.sample = column.sample or array.drop_null()[:_SAMPLE_CELLS].to_pylist()
            before, column.readings = column.readings, readings
            if not readings and (column.is_declared or advice.is_mostly_typed(column.sample)):
                row = max(reading.count_fitting(array) for reading in before)
                column.misfit = advice.Misfit(path, line_of(row), array[row].as_py())
                if column.is_declared:
                    reason = f"{_place(name, column.misfit)}, which is not {before[0].name}"
                    raise SchemaError(reason, file=path)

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
            self._explain_text(name, column)
            return None
        first = column.readings[0]
        if first is values.DIGITS:  # too long for an integer
            return None
        if first.name != "float" or self._options.decimal:
            return first
        return self._settle_floats(name, column, path, semicolons)

    def _explain_text(self, name: str, column: _Column) -> None:
        """Warn of a column that stays text although a person would take it for numbers or dates."""
        misfit = column.misfit
        if misfit and not _CODE.fullmatch(misfit.cell):  # leading zeros and long ids are text
            remedy = advice.remedy(name, misfit, column.sample, self._null_markers, self._options)
            warn(misfit.path, f"{_place(name, misfit)}, so it is kept as text; {remedy}")

    @cached_property
    def _null_markers(self) -> list[str]:
        """Those that were given, or else those found among numbers and dates."""
        if self._options.null_values is not None:
            return list(self._options.null_values)
        typed = (c for c in self._columns.values() if c.misfit or (c.readings and c.sample))
        return sorted({marker for column in typed for marker in column.null_markers if marker})

    @cached_property
    def _proven_marks(self) -> set[str]:
        """The decimal marks that some column can be read with, and with no other."""
        return {marks for c in self._columns.values() if len(marks := _decimal_marks(c)) == 1}

    def _settle_floats(
        self, name: str, column: _Column, path: str, semicolons: bool
    ) -> Reading | None:
        first = column.readings[0]
        if first is not values.POINT_FLOATS and not semicolons:
            # 1,2 is as likely a list of labels as a number.
            cell = next((cell for cell in column.sample if "," in cell), column.sample[0])
            marks = " or ".join(option("decimal", mark) for mark in _decimal_marks(column))
            cause = f"column {quote(name)} has numbers like {quote(cell)}, so it is kept as text"
            warn(path, f"{cause}; to read numbers, name the decimal mark: {marks}")
            return None
        if len(_decimal_marks(column)) == 1:
            return first
        if {values.POINT_FLOATS, values.COMMA_FLOATS} <= set(column.readings):  # such as 1e-3
            return first
        # What is left is like 1.234, and the other columns must tell.
        proven = self._proven_marks
        if first is values.POINT_FLOATS and (proven == {"."} if semicolons else proven != {","}):
            return first
        if first is values.COMMA_FLOATS and proven == {","}:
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


def _distinct(cells: Any) -> set[str]:
    return {cell.strip() for cell in pc.unique(cells).drop_null().to_pylist()}


def _place(name: str, misfit: advice.Misfit) -> str:
    return f"line {misfit.line} has {quote(misfit.cell)} in column {quote(name)}"
