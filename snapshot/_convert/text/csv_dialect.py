"""The grammar of CSV records.

pyarrow's parser does the bulk work, but it lets a stray quote swallow the lines after it, and it
does not count lines. So each block is checked here first, and errors are located here.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import pyarrow as pa
import pyarrow.compute as pc

from snapshot._cached import cached_property
from snapshot._convert.text.decoding import Block, count_lines, whole_lines
from snapshot._convert.text.options import option
from snapshot.errors import CorruptError

_LINE_END = rb"(?:\r\n|\n|\r)"
_ANY_LINE = re.compile(rb"[^\r\n]*+" + _LINE_END)


@dataclass(frozen=True)
class Row:
    line: int
    last_line: int
    cells: list[str]

    @cached_property
    def num_filled(self) -> int:
        return sum(map(bool, map(str.strip, self.cells)))


class Dialect:
    """`padded` says that the spaces after a delimiter belong to it, as in `a, b, "c"`."""

    def __init__(self, delimiter: str, quoting: bool, *, padded: bool = False) -> None:
        self.delimiter, self.quoting, self._padded = delimiter, quoting, padded
        mark, space = rb"\x%02x" % ord(delimiter), b" " if padded else b""
        gap = mark + (b" *" if padded else b"")
        quoted = rb'(?:"[^"]*")+' if quoting else rb"(?!)"
        # A quote further on in a cell is text, as in 5" disk.
        first = rb'(?:%s|[^"%s\r\n][^%s\r\n]*)?' % (quoted, mark, mark)
        later = rb'(?:%s|[^"%s%s\r\n][^%s\r\n]*)?' % (quoted, space, mark, mark)
        record = rb"%s(?:%s%s)*%s" % (first, gap, later, _LINE_END)
        self._record = re.compile(record) if quoting else _ANY_LINE
        self._cell = re.compile(rb"(?:(%s)|([^%s]*))%s" % (quoted, mark, gap))
        self._padded_cell = re.compile(
            rb"((?:%s)?[^%s\r\n]*[%s\r\n])(?:(?<=%s) +)?" % (quoted, mark, mark, mark)
        )

    def whole_records(self, block: Block, path: str) -> bytes:
        """The records at the start of the block, which may end in the middle of one."""
        data = whole_lines(block)
        if not self.quoting or b'"' not in block.data:
            return data
        # pyarrow matches much faster, but only Python can say how far the records go.
        only_records = rb"\A(?:%s)*\z" % self._record.pattern
        if not pc.match_substring_regex(pa.scalar(data), only_records).as_py():
            data = b"".join(self._records(data))
        rest = block.data[len(data) :]
        if rest and (block.is_last or not self._may_continue(rest)):
            reason = (
                f"the record on line {block.line_at(len(data))} has a quoted value that is not "
                "closed, or text after its closing quote; if quotes are ordinary text in this "
                f"file, pass {option('quoting', False)}"
            )
            raise CorruptError(reason, file=path)
        return data

    def rows(self, block: Block) -> Iterator[Row]:
        """The block's records but for blank lines, slowly. A badly quoted line is one record."""
        data, position, line = block.data, 0, block.line
        while position < len(data):
            match = self._record.match(data, position)
            if not match and position and self._may_continue(data[position:]):
                return  # the block ends inside this record
            if not (match := match or _ANY_LINE.match(data, position)):
                return
            next_line = line + count_lines(match[0])
            if (record := match[0].rstrip(b"\r\n")).strip(b" "):
                yield Row(line, next_line - 1, self._cells(record))
            position, line = match.end(), next_line

    def without_padding(self, data: bytes) -> bytes:
        return b"".join(self._padded_cell.findall(data)) if self._padded else data

    def without_lines_of_spaces(self, data: bytes) -> bytes:
        if not re.search(rb"(?<![^\r\n])[ \t]+[\r\n]", data):
            return data
        return b"".join(record for record in self._records(data) if record.strip(b" \t\r\n"))

    def first_empty_line(self, block: Block) -> int:
        above = takewhile(lambda record: record.strip(b"\r\n"), self._records(block.data))
        return block.line + sum(map(count_lines, above))

    def _records(self, data: bytes) -> Iterator[bytes]:
        position = 0
        while match := self._record.match(data, position):
            yield match[0]
            position = match.end()

    def _cells(self, record: bytes) -> list[str]:
        cells = self._cell.findall(record + self.delimiter.encode())
        return [(quoted[1:-1].replace(b'""', b'"') or plain).decode() for quoted, plain in cells]

    def _may_continue(self, rest: bytes) -> bool:
        """Whether more text could make this the start of a record."""
        return any(self._record.match(rest + ending) for ending in (b"\n", b'"\n'))
