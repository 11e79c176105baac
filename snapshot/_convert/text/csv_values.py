"""The ways to read a column of CSV cells, none of which loses anything that the text says."""

import datetime
import math
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, compress
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from snapshot._convert.text.options import TextOptions
from snapshot._model.types.dtypes import DType

# These stand for a missing value in a column of numbers or dates. Among text, they are text.
NULL_MARKERS = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "None", "NaT", "\\N")

_WHOLE = r"(0|[1-9]\d*)"  # a leading zero makes it a code
_INTEGER = rf"-?{_WHOLE}|\+(0|[1-9]\d{{0,5}})"  # and a plus before many digits, a phone number
_NOT_FINITE = r"[+-]?(?i:nan|inf|infinity)"
_DATE = r"\d{4}(-\d\d-|/\d\d/)\d\d"
_CLOCK = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"
_MINUS_SIGN = "\u2212"  # as Nordic spreadsheets write it
_EXACT_FLOATS = 2.0**53
_FIRST_CELLS = 20
_TYPED = re.compile(
    rf"[+-]?[.,]?\d[\d.,]*([eE][+-]?\d+)?|\d+[-/]\d+[-/]\d+({_CLOCK}{_ZONE}?)?|(?i:true|false|nan)"
)


# Arrow arrays of text, by the name of their column.
Cells: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Reading:
    """Cells that match `pattern` go to `parse`, which raises `ValueError` if one does not fit."""

    name: str
    pattern: str
    parse: Callable[[Any], Any]
    # Readings that fit whatever this one fits, and so need no test of their own.
    wider: tuple["Reading", ...] = ()

    def fitting(self, columns: Cells) -> list[str]:
        """The names of the columns in which every cell fits."""
        # Nearly every misfit shows in the first few cells.
        names = self._matching({name: cells[:_FIRST_CELLS] for name, cells in columns.items()})
        names = self._matching({name: columns[name] for name in names})
        if len(names) > 1 and self._parses(pa.concat_arrays([columns[name] for name in names])):
            return names
        return [name for name in names if self._parses(columns[name])]

    def count_fitting(self, cells: Any) -> int:
        """How many cells come before the first that does not fit."""
        matches = pc.match_substring_regex(cells, f"^(?:{self.pattern})$")
        if matches.false_count:
            cells = cells[: pc.index(matches, False).as_py()]
        if self._parses(cells):
            return len(cells)
        return bisect_left(range(len(cells)), True, key=lambda n: not self._parses(cells[: n + 1]))

    def _matching(self, columns: Cells) -> list[str]:
        """Matching each column as one long text is several times faster than cell by cell.

        A cell that holds the separator may pass for two cells here, but `parse` refuses it.
        """
        if not columns:
            return []
        offsets = [0, *accumulate(map(len, columns.values()))]
        cells = pa.concat_arrays(list(columns.values())).fill_null("")
        texts = pc.binary_join(pa.ListArray.from_arrays(offsets, cells), "\0")
        matches = pc.match_substring_regex(texts, rf"^(?:(?:{self.pattern})?(?:\x00|$))*$")
        return list(compress(columns, matches.to_pylist()))

    def _parses(self, cells: Any) -> bool:
        try:
            self.parse(cells)
        except ValueError:
            return False
        return True


def map_columns(function: Callable[[Any], Any], columns: Cells) -> Cells:
    """Apply a function of cells to columns of one length. A single call keeps wide tables quick."""
    if not columns:
        return {}
    together = function(pa.concat_arrays(list(columns.values())))
    length = len(together) // len(columns)
    return {name: together.slice(n * length, length) for n, name in enumerate(columns)}


def is_missing(cell: str) -> bool:
    return not cell.strip() or cell.strip() in NULL_MARKERS


def looks_typed(cell: str) -> bool:
    """Whether a person would take the cell for a number, a date or a truth value."""
    return _TYPED.fullmatch(cell.strip()) is not None


def clean(cells: Any, options: TextOptions) -> Any:
    """The cells without the space around them, and null where they mark a missing value."""
    cells = pc.utf8_trim_whitespace(cells)
    if pc.starts_with(cells, _MINUS_SIGN).true_count:
        cells = pc.replace_substring(cells, _MINUS_SIGN, "-")
    markers = NULL_MARKERS if options.null_values is None else options.null_values
    missing = pc.is_in(cells, pa.array(["", *markers]))
    return pc.if_else(missing, None, cells) if missing.true_count else cells


def _parse_integers(cells: Any, kind: str) -> Any:
    return pc.ascii_ltrim(cells, "+").cast(kind)


def _normalize(cells: Any, mark: str, grouped: bool) -> Any:
    if grouped:
        cells = pc.replace_substring_regex(cells, _group_marks(mark), "")
    return cells if mark == "." else pc.replace_substring(cells, mark, ".")


def _parse_floats(cells: Any, mark: str, grouped: bool) -> Any:
    cells = _normalize(cells, mark, grouped)
    values = cells.cast("float64")
    sizes = pc.abs(values)
    doubtful = pc.or_(pc.greater_equal(sizes, _EXACT_FLOATS), pc.equal(sizes, 0.0))
    if not all(map(_float_keeps, pc.unique(cells.filter(doubtful)).to_pylist())):
        raise ValueError("a float cannot hold it")
    return values


def _float_keeps(cell: str) -> bool:
    """Long ids, and codes such as 12E345, look like numbers but would not survive as floats."""
    digits, _, exponent = cell.lower().lstrip("+-").partition("e")
    size = abs(float(cell))
    if size == math.inf:
        return digits.startswith("inf")
    if exponent:
        return bool(size) or not float(digits)
    return int(size) == int(digits.partition(".")[0] or 0)


def _group_marks(mark: str) -> str:
    return f"[{',' if mark == '.' else '.'}' \u00a0\u202f]"


def _number(mark: str, grouped: bool, whole: str = _WHOLE) -> str:
    if grouped:
        whole = rf"({whole}|[1-9]\d{{0,2}}({_group_marks(mark)}\d{{3}})+)"
    fraction = rf"{whole}[{mark}]\d*|[{mark}]\d+"
    power = rf"({fraction}|{whole})[eE][+-]?\d+"
    return rf"{_INTEGER}|-?{whole}|[+-]?({fraction}|{power})|{_NOT_FINITE}"


def _floats(mark: str, *wider: Reading, grouped: bool = False) -> Reading:
    parse = partial(_parse_floats, mark=mark, grouped=grouped)
    return Reading("float", _number(mark, grouped), parse, wider)


def _times(pattern: str, kind: Any) -> Reading:
    return Reading("time", pattern, lambda cells: pc.replace_substring(cells, "/", "-").cast(kind))


def _parse_dates(cells: Any, date_format: str) -> Any:
    # pyarrow's own `strptime` turns 31 February into March.
    coded = cells.dictionary_encode()
    times = [datetime.datetime.strptime(cell, date_format) for cell in coded.dictionary.to_pylist()]
    values = pa.array(times, pa.timestamp("us", "UTC" if "%z" in date_format else None))
    if not re.search("%[HIMSXcz]", date_format):
        values = values.cast("date32")
    return values.take(coded.indices)


BOOLEANS = Reading("bool", "(?i:true|false)", lambda cells: cells.cast("bool"))
INTEGERS = Reading("integer", _INTEGER, partial(_parse_integers, kind="int64"))
UNSIGNED = Reading("unsigned", _INTEGER, partial(_parse_integers, kind="uint64"))
GROUPED_POINT_FLOATS = _floats(".", grouped=True)
GROUPED_COMMA_FLOATS = _floats(",", grouped=True)
POINT_FLOATS = _floats(".", GROUPED_POINT_FLOATS)
COMMA_FLOATS = _floats(",", GROUPED_COMMA_FLOATS)
# Where the column holds nothing but whole numbers, this one fits too.
DIGITS = Reading("digits", _INTEGER, lambda cells: cells.cast("float64"))
_TIMES = (
    _times(_DATE, "date32"),
    *(_times(f"{_DATE}({_CLOCK})?", pa.timestamp(unit)) for unit in ("us", "ns")),
    *(_times(_DATE + _CLOCK + _ZONE, pa.timestamp(unit, "UTC")) for unit in ("us", "ns")),
)


def candidates(options: TextOptions) -> tuple[Reading, ...]:
    """Every reading that a column may turn out to have, the most specific first."""
    if options.decimal is None:
        others = [POINT_FLOATS, COMMA_FLOATS, GROUPED_POINT_FLOATS, GROUPED_COMMA_FLOATS]
    else:
        mark = options.decimal
        grouped = Reading(
            "grouped integer",
            rf"{_INTEGER}|-?[1-9]\d{{0,2}}({_group_marks(mark)}\d{{3}})+",
            lambda cells: INTEGERS.parse(_normalize(cells, mark, grouped=True)),
        )
        others = [grouped, GROUPED_POINT_FLOATS if mark == "." else GROUPED_COMMA_FLOATS]
    # Short integers are the commonest cells, and fit every reading of numbers.
    signed, parse = (INTEGERS, DIGITS, *others), partial(pc.cast, target_type="int64")
    short = Reading("integer", r"0|-?[1-9]\d{0,14}", parse, signed)
    natural = Reading("integer", r"0|[1-9]\d{0,14}", parse, (short, UNSIGNED, *signed))
    numbers = [natural, short, INTEGERS, UNSIGNED, DIGITS, *others]
    if options.date_format is None:
        return BOOLEANS, *numbers, *_TIMES
    dates = Reading("date", ".*", partial(_parse_dates, date_format=options.date_format))
    return BOOLEANS, dates, *numbers, *_TIMES


def declared(dtype: DType, options: TextOptions) -> tuple[Reading, ...] | None:
    """The readings of a column whose dtype the caller gave, where that changes anything."""
    if dtype.kind in ("text", "bytes"):
        return ()
    if dtype.kind == "int":
        kind = "uint64" if dtype.name == "uint64" else "int64"
    elif dtype.kind == "float":
        kind = "float64"
    elif dtype.kind == "decimal":
        kind = (pa.decimal128 if dtype.width == 16 else pa.decimal256)(dtype.precision, dtype.scale)
    else:
        return None
    mark, grouped = options.decimal or ".", options.decimal is not None

    def parse(cells: Any) -> Any:
        cells = pc.replace_substring_regex(_normalize(cells, mark, grouped), r"^\+|\.0*$", "")
        return cells.cast(kind)

    return (Reading(dtype.name, _number(mark, grouped, whole=r"\+?\d+"), parse),)
