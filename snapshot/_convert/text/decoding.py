"""A text file in any encoding, compressed or not, as blocks of UTF-8."""

import codecs
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from snapshot._convert.files import InputFile, Meter, warn
from snapshot._convert.text.options import option
from snapshot._text import quote
from snapshot.errors import CorruptError, LimitError, UnsupportedError

CHUNK_BYTES = 1 << 20
MAX_RECORD_BYTES = 1 << 30

_CODECS = {rb"\x1f\x8b": "gzip", rb"\x28\xb5\x2f\xfd": "zstd", rb"BZh[1-9]1AY&SY": "bz2"}
_BYTE_ORDER_MARK = "\ufeff"
# UTF-32 goes first, because its little-endian mark starts with UTF-16's.
_MARKED_ENCODINGS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_NAME_ENCODING = f"name its encoding, as in {option('encoding', 'cp1251')}"
# What other encodings look like when they are taken for Windows-1252.
_NOT_WESTERN = re.compile(
    rb"""(?=[\x80-\xff]) (?:
          [\x81\x83\x8d\x8f\x90\x9d]        # unassigned, or the lead byte of Japanese kana
        | [\x80-\xff]{4}                    # words in another script
        | [\x80-\x9f\xa1-\xbf]{3}           # or a run of symbols
        | [\xc2\xc3][\x80-\xbf] | \xe2\x80  # UTF-8
        | (?<=[A-Za-z]) [\x86-\x89\xa1-\xa9\xac\xaf\xb1-\xb3\xb6\xb8\xb9\xbc-\xbf] [a-z]  # Latin-2
    )""",
    re.VERBOSE,
)
_WHOLE_LINE = re.compile(rb"[^\r\n]*+(?:\r?\n|\r(?=.))")
_ACCENTED_WORD = re.compile(rb"\w{0,20}[\x80-\xff][\w\x80-\xff]*")


@dataclass(frozen=True)
class Block:
    """A stretch of text, and the number of the line that it starts on."""

    data: bytes
    line: int
    is_last: bool = False

    def line_at(self, offset: int) -> int:
        return self.line + count_lines(self.data[:offset])


def count_lines(data: bytes) -> int:
    """The number of line ends, of any kind."""
    if b"\r" not in data:
        return data.count(b"\n")
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def whole_lines(block: Block) -> bytes:
    """A carriage return at the very end may be half of a line end, so it does not count."""
    data = block.data
    return data[: max(data.rfind(b"\n"), data.rfind(b"\r", 0, -1)) + 1]


class TextFile:
    def __init__(self, file: InputFile, encoding: str | None, meter: Meter) -> None:
        self.path = file.path
        self._file = file
        self._meter = meter
        head = file.head(10)
        self._codec = next((name for m, name in _CODECS.items() if re.match(m, head)), None)
        self._encoding = encoding or self._default_encoding()

    def blocks(
        self, cut: Callable[[Block], bytes], min_bytes: int = 0, first_line: int = 1
    ) -> Iterator[Block]:
        """The text from `first_line` on, in one block or more, with a line end after the last line.

        `cut` returns the whole records at the start of some text. The rest is offered again.
        """
        pending, line, wanted = bytearray(), 1, min_bytes
        try:
            for text in chain(codecs.iterdecode(self._chunks(), self._encoding), [""]):
                pending += (text if pending or line > 1 else text.lstrip(_BYTE_ORDER_MARK)).encode()
                if not text and pending and not pending.endswith(b"\n"):
                    pending += b"\n"
                while line < first_line and (skipped := _WHOLE_LINE.match(pending)):
                    del pending[: skipped.end()]
                    line += 1
                if text and (line < first_line or len(pending) < wanted):
                    continue
                if (whole := cut(Block(bytes(pending), line, is_last=not text))) or not text:
                    yield Block(whole, line)
                del pending[: len(whole)]
                line, wanted = line + count_lines(whole), max(min_bytes, 2 * len(pending))
                if len(pending) > MAX_RECORD_BYTES:
                    reason = f"the record on line {line} is over {MAX_RECORD_BYTES} bytes"
                    raise LimitError(f"{reason}, the limit", file=self.path)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                pending += error.object[: error.start].decode(self._encoding, "replace").encode()
            reason = f"line {line + count_lines(bytes(pending))} is not valid {self._encoding}"
            reason += f"; if the file is whole, {_NAME_ENCODING}"
            raise CorruptError(reason, file=self.path) from None

    def _chunks(self) -> Iterator[bytes]:
        with self._file.reading(f"{self._codec or 'plain'} text"), self._file.open() as stored:
            stream, position = pa.input_stream(stored, self._codec), 0
            while chunk := stream.read(CHUNK_BYTES):
                self._meter.advance(stored.tell() - position)
                position = stored.tell()
                yield chunk

    def _default_encoding(self) -> str:
        head = next(self._chunks(), b"")[:4096]
        for encoding in _MARKED_ENCODINGS:
            if head.startswith(_BYTE_ORDER_MARK.encode(encoding)):
                return encoding
        even, odd = head[0::2].count(0), head[1::2].count(0)
        if max(even, odd) > len(head) // 16 + 4 * min(even, odd) + 1:  # the high bytes of ASCII
            return "utf-16-be" if even > odd else "utf-16-le"
        try:
            for _ in codecs.iterdecode(self._chunks(), "utf-8"):
                pass
        except UnicodeDecodeError:
            self._check_western()
            return "cp1252"
        return "utf-8"

    def _check_western(self) -> None:
        """Legacy encodings cannot be told apart for certain, so this either refuses or warns."""
        line, example = 1, ""
        for chunk in self._chunks():
            if match := _NOT_WESTERN.search(chunk):
                line += count_lines(chunk[: match.start()])
                reason = f"it is not UTF-8, and line {line} does not look like Windows-1252"
                raise UnsupportedError(f"{reason}; {_NAME_ENCODING}", file=self.path) from None
            if not example and (match := _ACCENTED_WORD.search(chunk)):
                example = match[0].decode("cp1252")
            line += count_lines(chunk)
        cause = f"it is not UTF-8, so it was read as Windows-1252, which gives {quote(example)}"
        warn(self.path, f"{cause}; confirm or correct that with {option('encoding', 'cp1252')}")
