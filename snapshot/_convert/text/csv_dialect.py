"""Cutting CSV text into records and cells.

pyarrow's parser does the bulk work, but it lets a stray quote swallow the lines after it. So the
quoting of every block is checked here first.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from snapshot._convert.text.decoding import Block, TextFile, count_lines, whole_lines
from snapshot._convert.text.options import option
from snapshot.errors import CorruptError

_QUOTED = rb'"[^"]*+(?>(?:""[^"]*+)*)"'
_LINE_END = rb"(?:\r\n|\n|\r)"


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    @property
    def last_line(self) -> int:
        return self.line + count_lines(" ".join(self.cells).encode())

    @cached_property
    def num_filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quoting: bool = True
    # Whether the spaces after a delimiter belong to it, as in `a, b, "c"`.
    padded: bool = False

    def blocks(self, text: TextFile, first_line: int, min_bytes: int) -> Iterator[Block]:
        """The records from `first_line` on, each with a line end."""
        pending, line, wanted = bytearray(), first_line, min_bytes
        for chunk in _from_line(text.chunks(), first_line):
            pending += chunk if chunk else b"\n"
            if chunk and len(pending) < wanted:
                continue
            data = bytes(pending)
            end = self._whole_records(data)
            if end < len(data) and not (chunk and self._may_continue(data[end:])):
                raise _bad_quote(text.path, line + count_lines(data[:end]))
            if end:
                yield Block(data[:end], line)
                line += count_lines(data[:end])
                del pending[:end]
            text.check_record_size(len(pending), line)
            wanted = max(min_bytes, 2 * len(pending))

    def rows(self, block: Block, *, lenient: bool = False) -> Iterator[Row]:
        """The block's records but for blank lines, slowly. `lenient` passes over bad quoting."""
        position, line = 0, block.line
        while True:
            match = self._record.match(block.data, position)
            if not match and lenient:
                if position and self._may_continue(block.data[position:]):
                    return  # the block ends inside this record
                match = _ANY_LINE.match(block.data, position)
            if not match:
                return
            if (record := match[0].rstrip(b"\r\n")).strip(b" "):
                yield Row(line, self._cells(record))
            position, line = match.end(), line + count_lines(match[0])

    def without_padding(self, data: bytes) -> bytes:
        """The same records as pyarrow's parser wants them."""
        if not self.padded:
            return data
        return self._padding.sub(lambda match: match[1] or b"", data)

    def without_blank_lines(self, data: bytes) -> bytes:
        blank = rb"(%s)|(?<=[\r\n])[ \t]++(?=[\r\n])" % self._quoted
        return re.sub(blank, rb"\1", data) if re.search(rb"[\r\n][ \t]", data) else data

    def _cells(self, record: bytes) -> list[str]:
        cells = self._cell.findall(self.without_padding(record) + self.delimiter.encode())
        return [(quoted[1:-1].replace(b'""', b'"') or plain).decode() for quoted, plain in cells]

    def _whole_records(self, data: bytes) -> int:
        end = whole_lines(data)
        if not self.quoting or b'"' not in data or self._is_plainly_quoted(data[:end]):
            return end
        match = self._records.match(data)
        return match.end() if match else 0

    def _is_plainly_quoted(self, data: bytes) -> bool:
        """The usual case, in pyarrow's faster regular expressions: quotes only around cells."""
        edge = rf"[\x{ord(self.delimiter):02x}\r\n]"
        pattern = rf'\A((("[^"]*")+|[^"]*){edge})*\z'
        return bool(pc.match_substring_regex(pa.scalar(data), pattern).as_py())

    def _may_continue(self, rest: bytes) -> bool:
        """Whether more text could make this the start of a record."""
        return any(self._record.match(rest + ending) for ending in (b"\n", b'"\n'))

    @cached_property
    def _mark(self) -> bytes:
        return re.escape(self.delimiter.encode())

    @cached_property
    def _quoted(self) -> bytes:
        """A quoted cell, wherever one may start."""
        if not self.quoting:
            return rb"(?!)"
        return rb"(?<![^%s\r\n])%s(?![^%s\r\n])" % (self._mark, _QUOTED, self._mark)

    @cached_property
    def _record(self) -> re.Pattern[bytes]:
        if not self.quoting:
            return _ANY_LINE
        inner_quote = rb'(?<=[^%s\r\n])"' % self._mark  # as in 5" disk
        parts = [rb'[^"\r\n]++', self._quoted, inner_quote]
        if self.padded:
            mark = self._mark
            parts[0] = rb'[^"\r\n%s]++|%s *+(?:%s(?=[%s\r\n])|(?!"))' % (mark, mark, _QUOTED, mark)
        return re.compile(rb"(?>(?:%s)*)%s" % (b"|".join(parts), _LINE_END))

    @cached_property
    def _records(self) -> re.Pattern[bytes]:
        return re.compile(rb"(?>(?:%s)*)" % self._record.pattern)

    @cached_property
    def _cell(self) -> re.Pattern[bytes]:
        return re.compile(rb"(?:(%s)|([^%s]*))%s" % (self._quoted, self._mark, self._mark))

    @cached_property
    def _padding(self) -> re.Pattern[bytes]:
        quoted = _QUOTED if self.quoting else rb"(?!)"
        return re.compile(rb"(?:(?<=%s) +|(?<![^%s\r\n])(?=\"))(%s)?" % (*[self._mark] * 2, quoted))


_ANY_LINE = re.compile(rb"[^\r\n]*+" + _LINE_END)


def _from_line(chunks: Iterator[bytes], line: int) -> Iterator[bytes]:
    """The text from that line on, and then an empty chunk."""
    for chunk in chunks:
        start = 0
        while line > 1 and (match := _ANY_LINE.match(chunk, start)):
            start, line = match.end(), line - 1
        if line == 1 and start < len(chunk):
            yield chunk[start:]
    yield b""


def _bad_quote(path: str, line: int) -> CorruptError:
    reason = (
        f"the record on line {line} has a quoted value that is not closed, or text after its "
        f"closing quote; if quotes are ordinary text in this file, pass {option('quoting', False)}"
    )
    return CorruptError(reason, file=path)
