"""CSV files as Arrow batches."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from snapshot._convert.files import InputFile, Meter, first_line, warn
from snapshot._convert.tables import Table, pick_columns
from snapshot._convert.text.csv_header import find_header, single_column_advice
from snapshot._convert.text.csv_types import TypeFinder
from snapshot._convert.text.csv_values import Cells, Reading, clean, map_columns
from snapshot._convert.text.decoding import Block, TextFile
from snapshot._convert.text.formulas import unescape_formulas
from snapshot._convert.text.options import TextOptions, option
from snapshot._model.types.dtypes import DType
from snapshot._progress import Progress
from snapshot._text import quote
from snapshot.errors import CorruptError, SchemaError

# Parsing takes many times the memory of the text, so a block is smaller than a batch.
_BLOCK_BYTES = 4 << 20


def read_csv(
    files: list[InputFile],
    columns: Sequence[str] | None,
    options: TextOptions,
    dtypes: Mapping[str, DType],
    progress: Progress,
    *,
    joins: bool,
) -> Table:
    meter = Meter(progress, files, passes=3)  # encoding, types, values
    sheets = [_Sheet(TextFile(file, options.encoding, meter), options) for file in files]
    first = sheets[0]
    found = [(sheet.path, sheet.names) for sheet in sheets]
    names = pick_columns(found, columns, joins=joins)
    pick_columns(found if joins else found[:1], options.text_columns or names, joins=joins)
    finder = TypeFinder(options, dtypes)
    for sheet in sheets:
        for block, cells in sheet.blocks(names):
            finder.observe(cells, sheet.path, sheet.line_finder(block))
        sheet.warn_of_empty_rows()
    if columns is None:  # a delimiter at the end of each line is no column
        unnamed = set().union(*(sheet.unnamed for sheet in (sheets if joins else [first])))
        names = [name for name in names if not (name in unnamed and finder.is_empty(name))]
    semicolons = first.header.dialect.delimiter == ";"
    alike = defaultdict(list)
    for name in names:
        alike[finder.reading(name, first.path, semicolons=semicolons)].append(name)

    def batch_of(cells: Cells) -> Any:
        arrays: dict[str, Any] = {}
        for reading, group in alike.items():
            arrays |= map_columns(partial(_parse, reading, options), {n: cells[n] for n in group})
        return pa.record_batch([arrays[name] for name in names], names)

    schema = batch_of(dict.fromkeys(names, pa.array([], pa.string()))).schema

    def part(sheet: _Sheet) -> Iterator[Any]:
        for _, cells in sheet.blocks(names):
            yield batch_of(cells)

    return Table.of_parts(schema, map(part, sheets))


def _parse(reading: Reading | None, options: TextOptions, cells: Any) -> Any:
    if reading is not None:
        return reading.parse(clean(cells, options))
    if options.null_values:
        cells = pc.if_else(pc.is_in(cells, pa.array(options.null_values)), None, cells)
    return unescape_formulas(cells) if options.unescape_formulas else cells


class _Sheet:
    """The cells of one file, as text."""

    def __init__(self, text: TextFile, options: TextOptions) -> None:
        self.path = text.path
        self.header = find_header(text, options)
        self._text = text
        self._keep_empty_rows = options.keep_empty_rows
        self._doubt: str | None = None  # about empty rows that were left out
        given = set(self.header.names)
        numbered = enumerate(self.header.names, 1)
        self.names = [name or _unused(f"column_{number}", given) for number, name in numbered]
        self.unnamed = set(self.names) - given if self.header.line else set()
        if options.unescape_formulas:
            self.names = unescape_formulas(pa.array(self.names)).to_pylist()

    def blocks(self, names: Sequence[str]) -> Iterator[tuple[Block, Cells]]:
        counts = Counter(self.names)
        if repeated := [name for name in names if counts[name] > 1]:
            reason = (
                f"the header names two columns {quote(repeated[0])}; rename one, or pick others "
                f"with columns= (--columns)"
            )
            raise SchemaError(reason, file=self.path)
        positions = {name: position for position, name in enumerate(self.names)}
        for block, table in self._tables():
            cells = dict.fromkeys(names, pa.nulls(len(table), pa.string()))
            yield block, cells | {n: table[positions[n]].chunk(0) for n in names if n in positions}

    def warn_of_empty_rows(self) -> None:
        """Call this once the file has been read."""
        if self._doubt and self._keep_empty_rows is None:
            advice = (
                "pass keep_empty_rows=True (--keep-empty-rows) if they are records of nulls, "
                "or False (--no-keep-empty-rows) if not"
            )
            warn(self.path, f"{self._doubt} were left out; {advice}")

    def _tables(self) -> Iterator[tuple[Block, Any]]:
        """Spreadsheets end with rows of bare delimiters. Before other rows, those are records."""
        num_blank, has_nulls = 0, np.zeros(len(self.names), bool)
        cut = partial(self.header.dialect.whole_records, path=self.path)
        for block in self._text.blocks(cut, _BLOCK_BYTES, self.header.first_row_line):
            table = self._rows(block)
            if length := len(table) if self._keep_empty_rows else _length_without_blank_end(table):
                while num_blank:
                    nulls = pa.nulls(
                        min(num_blank, 1 + _BLOCK_BYTES // 8 // len(has_nulls)), "utf8"
                    )
                    num_blank -= len(nulls)
                    has_nulls[:] = True
                    yield block, pa.table([nulls] * len(has_nulls), table.column_names)
                has_nulls |= [column.null_count > 0 for column in table[:length].columns]
                yield block, table[:length]
            num_blank += len(table) - length
        if num_blank and has_nulls.all():  # then a record of nulls alone would be no surprise
            self._doubt = "the rows of bare delimiters at the end"

    def _rows(self, block: Block) -> Any:
        """In a single column, an empty line is how many programs write a null."""
        table = self._split(block)
        if len(self.names) == 1:
            table = table[1:]  # the line that `_split` puts first
            if table[0].null_count and not self._keep_empty_rows:
                if not self._doubt:
                    line = self.header.dialect.first_empty_line(block)
                    self._doubt = f"empty lines, such as line {line},"
                table = table.drop_null()
        return table.combine_chunks()

    def line_finder(self, block: Block) -> Callable[[int], int]:
        """A function from a row's position to its line. It parses the block once, if called."""
        rows = (r for r in self.header.dialect.rows(block) if len(r.cells) == len(self.names))
        lines = cache(lambda: [row.line for row in rows])
        return lambda row: lines()[row] if row < len(lines()) else block.line

    def _split(self, block: Block) -> Any:
        dialect, keys = self.header.dialect, [str(key) for key in range(len(self.names))]
        data = dialect.without_padding(block.data)
        if len(keys) == 1:  # where a line of spaces would pass for a row
            data = dialect.without_lines_of_spaces(data)
        data = b"\n" + data  # pyarrow refuses empty input, and drops a leading byte-order mark
        try:
            return csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=keys, use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(
                    delimiter=dialect.delimiter,
                    quote_char=dialect.quoting and '"',
                    newlines_in_values=True,
                    ignore_empty_lines=len(keys) > 1,
                    invalid_row_handler=self._judge_uneven_row,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(keys, pa.string()),
                    check_utf8=False,
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid as error:
            raise CorruptError(self._explain(block, error), file=self.path) from None

    def _judge_uneven_row(self, row: Any) -> str:
        return "error" if row.text.strip(f" \t\x1a{self.header.dialect.delimiter}") else "skip"

    def _explain(self, block: Block, error: Exception) -> str:
        dialect = self.header.dialect
        for row in dialect.rows(block):
            if len(row.cells) != len(self.names) and row.num_filled:
                shown = quote(dialect.delimiter.join(row.cells))
                cause = f"line {row.line} has {len(row.cells)} values, but the table has"
                if len(self.names) == 1:
                    advice = single_column_advice(dialect.rows(block), dialect.delimiter)
                    return (
                        f"{cause} 1 column: {shown}; if each line is one value, pass {advice}; "
                        f"if this line is the header, pass {option('header_line', row.line)}"
                    )
                return (
                    f"{cause} {len(self.names)} columns: {shown}; mend the line, or correct "
                    f"{option('delimiter', dialect.delimiter)} or "
                    f"{option('header_line', self.header.line)}"
                )
        return f"cannot read it as CSV: {first_line(error)}"


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _length_without_blank_end(table: Any) -> int:
    if not len(table) or any(c[-1].is_valid for c in table.itercolumns()):
        return len(table)
    filled = np.zeros(len(table), bool)
    for column in table.itercolumns():
        filled |= column.is_valid().to_numpy()
    return int(np.flatnonzero(filled)[-1]) + 1 if filled.any() else 0
