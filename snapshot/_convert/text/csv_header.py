"""Where the table is in a CSV file: its delimiter, its header, and what stands above that."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from snapshot._convert.files import warn
from snapshot._convert.text.csv_dialect import Dialect, Row
from snapshot._convert.text.csv_values import is_missing, looks_typed
from snapshot._convert.text.decoding import Block, TextFile, whole_lines
from snapshot._convert.text.options import TextOptions, option
from snapshot._text import quote
from snapshot.errors import CorruptError, SchemaError

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 100
_SAMPLE_BYTES = 1 << 20
_EXCEL_HINT = re.compile(rb'"?sep=([\t -!#-~])"?[\r\n]', re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """How the rows are written, what their cells are called, and where they start."""

    dialect: Dialect
    # One for each cell of a data row; empty where the header gives none.
    names: tuple[str, ...]
    # The line of the names, or 0 if there are none.
    line: int
    first_row_line: int


def find_header(text: TextFile, options: TextOptions) -> Header:
    start, delimiter = options.header_line or 1, options.delimiter
    sample = next(text.blocks(whole_lines, _SAMPLE_BYTES))
    if hint := _EXCEL_HINT.match(sample.data):
        start, delimiter = max(start, 2), delimiter or hint[1].decode()
    if start > 1:
        sample = next(text.blocks(whole_lines, _SAMPLE_BYTES, start))
    delimiter = delimiter or _find_delimiter(sample, options.quoting, text.path)
    dialect = Dialect(delimiter, options.quoting)
    rows = _sample_rows(sample, dialect)
    if delimiter != " " and _is_padded(rows):
        dialect = Dialect(delimiter, options.quoting, padded=True)
        rows = _sample_rows(sample, dialect)
    if not rows:
        where = f" from line {start} on" if start > 1 else ""
        raise CorruptError(f"the file is empty{where}", file=text.path)
    if options.header_line == 0:
        first = _first_record(rows)
        # In a single column, empty lines at the top may be records.
        first_line = first.line if len(first.cells) > 1 else start
        return Header(dialect, ("",) * len(first.cells), 0, first_line)
    position = 0 if options.header_line else _header_position(rows, delimiter, text.path)
    header, below = rows[position], rows[position + 1 :]
    names = [cell.strip() for cell in header.cells]
    if below:
        names = _fit_trailing_delimiter(names, below)
    return Header(dialect, tuple(names), header.line, header.last_line + 1)


def single_column_advice(rows: Iterable[Row], delimiter: str) -> str:
    """The option that leaves each of these rows in one piece."""
    used = {delimiter, *(character for row in rows for character in "".join(row.cells))}
    return option("delimiter", next((mark for mark in "\t|;~^" if mark not in used), "\x1f"))


def _first_record(rows: list[Row]) -> Row:
    """The first row below any title or comments, in a table without names."""
    width = _usual_width(rows)[0] if _is_table(rows) else 1
    for row in rows:
        if len(row.cells) == width or not _is_remark(row) or looks_typed(row.cells[0]):
            return row
    return rows[0]


def _sample_rows(sample: Block, dialect: Dialect) -> list[Row]:
    rows = (row for row in dialect.rows(sample) if row.num_filled)
    return list(islice(rows, _SAMPLE_ROWS))


def _usual_width(rows: list[Row]) -> tuple[int, int]:
    """The most common number of cells above one, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows if len(row.cells) > 1)
    return max(widths.items(), key=lambda item: item[::-1], default=(1, 0))


def _is_table(rows: list[Row]) -> bool:
    """Whether these are rows of several cells, not lines of which some hold a delimiter."""
    width, count = _usual_width(rows)
    ends_evenly = count > 1 and all(len(row.cells) == width for row in rows[-count:])
    return len(rows[0].cells) > 1 or 2 * count > len(rows) or ends_evenly


def _find_delimiter(sample: Block, quoting: bool, path: str) -> str:
    """The one that cuts the largest share of the rows into equally many cells."""
    scores = {}
    for delimiter in _DELIMITERS:
        if delimiter.encode() in sample.data:
            rows = _sample_rows(sample, Dialect(delimiter, quoting, padded=True))
            if rows and _is_table(rows):
                scores[delimiter] = _usual_width(rows)[1] / len(rows)
    named = "\t" if ".tsv" in path.rpartition("/")[2].lower() else None
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if not best or named in best:
        return named or ","
    if len(best) > 1:
        reason = f"both {best[0]!r} and {best[1]!r} could be the delimiter; choose with "
        raise SchemaError(reason + option("delimiter", best[1]), file=path)
    return best[0]


def _is_padded(rows: list[Row]) -> bool:
    """Whether every delimiter has a space after it. Otherwise spaces are part of the values."""
    cells = [row.cells[1] for row in rows if len(row.cells) > 1 and row.cells[1]]
    return bool(cells) and all(cell[0] == " " for cell in cells)


def _header_position(rows: list[Row], delimiter: str, path: str) -> int:
    """The header's position. Rows are passed over only where they cannot be part of the table."""
    width = _usual_width(rows)[0] if _is_table(rows) else 1
    full = (position for position, row in enumerate(rows) if _could_name_all(row, rows, width))
    position = next(full, 0) or _header_after_gap(rows)
    if position and _is_preamble(rows[:position], rows[position], rows[position + 1 :]):
        # In a single column every row passes for a title, but few files have several.
        is_column = width == 1 < position and not rows[0].cells[0].startswith("#")
        if is_column or not all(map(_is_remark, rows[:position])):
            advice = f"confirm or correct that with {option('header_line', rows[position].line)}"
            warn(path, f"the lines above line {rows[position].line} were left out; {advice}")
        return position
    first = rows[0]
    if position and len(first.cells) == 1 < width:
        table = rows[position]
        is_record = any(map(looks_typed, table.cells)) and table is _first_record(rows)
        reason = (
            f"line {first.line} could be a title, or the header of a single column; choose with "
            f"{option('header_line', 0 if is_record else table.line)} or "
            f"{single_column_advice(rows, delimiter)}"
        )
        raise SchemaError(reason, file=path)
    typed = _typed_columns(rows[1:] or rows, len(first.cells))
    if position and not typed and len(first.cells) == width > first.num_filled:
        advice = f"confirm or correct that with {option('header_line', first.line)}"
        warn(path, f"line {first.line} was taken for the header, although it has gaps; {advice}")
    if typed and all(looks_typed(first.cells[i]) or is_missing(first.cells[i]) for i in typed):
        if not any(looks_typed(first.cells[i]) for i in typed) or _heads_an_index(first, rows[1:]):
            return 0  # an unnamed index, as pandas writes
        if _numbers_the_columns(first, rows[1:]):
            cause = f"line {first.line} was taken for the header, since it numbers the columns"
            advice = f"confirm that with {option('header_line', first.line)}"
            warn(path, f"{cause}; {advice}, or pass header_line=0 if it is a record")
            return 0
        reason = (
            f"line {first.line} looks like data, not like a header: it has "
            f"{quote(first.cells[typed[-1]])}; pass {option('header_line', 0)} if there is no "
            f"header, or header_line={first.line} if these are the names"
        )
        raise SchemaError(reason, file=path)
    return 0


def _counts_from_zero(cells: list[str]) -> bool:
    return bool(cells) and cells == list(map(str, range(len(cells))))


def _heads_an_index(first: Row, below: list[Row]) -> bool:
    """Whether an empty corner has row numbers below it, or column numbers beside it."""
    index = [row.cells[0] for row in below]
    if first.cells[0] or not all(index):
        return False
    return _counts_from_zero(index) or _counts_from_zero(first.cells[1:])


def _numbers_the_columns(first: Row, below: list[Row]) -> bool:
    """Whether the row is 0, 1, 2 and so on, above rows that hold no whole number."""
    cells = [cell for row in below for cell in row.cells if not is_missing(cell)]
    return _counts_from_zero(first.cells) and bool(cells) and not any(map(str.isdigit, cells))


def _header_after_gap(rows: list[Row]) -> int:
    """A title may have as many cells as the table. Then a gap and names over numbers tell."""
    gaps = [n for n in range(1, len(rows)) if rows[n].line > rows[n - 1].last_line + 1]
    if not gaps or gaps[0] + 1 in gaps:
        return 0
    header, below = rows[gaps[0]], rows[gaps[0] + 1 :]
    typed = _typed_columns(below, len(header.cells))
    has_data_above = set(typed) <= set(_typed_columns(rows[1 : gaps[0]], len(header.cells)))
    return 0 if has_data_above else gaps[0]


def _could_name_all(row: Row, rows: list[Row], width: int) -> bool:
    """Whether the row has a name for every column in use, but perhaps for an index."""
    if abs(len(row.cells) - width) > (len(row.cells) > 1) or row.cells[0].startswith("# "):
        return False
    unnamed = (i for i in range(1, width) if i >= len(row.cells) or not row.cells[i].strip())
    return not any(
        other.cells[i].strip() for i in unnamed for other in rows if i < len(other.cells)
    )


def _is_remark(row: Row) -> bool:
    return row.num_filled == 1 or row.cells[0].startswith("#")


def _is_preamble(above: list[Row], header: Row, below: list[Row]) -> bool:
    if typed := _typed_columns(below or [header], len(header.cells)):
        cells = [header.cells[i] for i in typed if i or header.cells[0].strip()]
        if cells:
            return not any(looks_typed(cell) or is_missing(cell) for cell in cells)
    # Where all is text, nothing tells names from values, so only the layout can.
    set_apart = header.line > above[-1].last_line + 1 or above[-1].cells[0].startswith("#")
    titles = all(
        row.num_filled == 1
        or len(row.cells) < len(header.cells) - 1
        or (_is_remark(row) and len(row.cells) != len(header.cells))
        for row in above
    )
    return titles and (set_apart or header.num_filled > 2)


def _typed_columns(rows: list[Row], width: int) -> list[int]:
    """The columns that mostly hold numbers or dates."""
    typed = []
    table = [row.cells for row in rows[:20] if len(row.cells) >= width]
    for position in range(width):
        values = [cells[position] for cells in table if not is_missing(cells[position])]
        if 2 * sum(map(looks_typed, values)) > len(values):
            typed.append(position)
    return typed


def _fit_trailing_delimiter(names: list[str], rows: list[Row]) -> list[str]:
    """Allow for a delimiter that ends the header alone, or the other rows alone."""
    if all(len(row.cells) == len(names) + 1 and not row.cells[-1].strip() for row in rows):
        return [*names, ""]
    if not names[-1] and all(len(row.cells) == len(names) - 1 for row in rows):
        return names[:-1]
    return names
