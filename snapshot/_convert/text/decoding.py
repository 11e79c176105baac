"""A text file in any encoding, compressed or not, as blocks of UTF-8."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from snapshot._convert.files import InputFile, Meter, warn
from snapshot._convert.text.options import option
from snapshot._text import quote
from snapshot.errors import CorruptError, LimitError, UnsupportedError

CHUNK_BYTES = 1 << 20
MAX_RECORD_BYTES = 1 << 30

_CODECS = {rb"\x1f\x8b": "gzip", rb"\x28\xb5\x2f\xfd": "zstd", rb"BZh[1-9]1AY&SY": "bz2"}
# UTF-32 goes first, because its little-endian mark starts with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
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


@dataclass(frozen=True)
class Block:
    """Whole records, and the number of the line that they start on."""

    data: bytes
    line: int

    def line_at(self, offset: int) -> int:
        return self.line + count_lines(self.data[:offset])


class TextFile:
    def __init__(self, file: InputFile, encoding: str | None, meter: Meter) -> None:
        self.path = file.path
        self._file = file
        self._meter = meter
        head = file.head(10)
        self._codec = next((name for m, name in _CODECS.items() if re.match(m, head)), None)
        self._encoding = encoding or self._detect_encoding()

    def chunks(self) -> Iterator[bytes]:
        """The text as UTF-8, cut between characters but never inside a CRLF."""
        decoder = codecs.getincrementaldecoder(self._encoding)()
        line, held = 1, "\ufeff"
        for position, raw in enumerate(self._raw_chunks()):
            try:
                text = decoder.decode(raw, final=not raw)
            except UnicodeError as error:
                raise self._undecodable(error, line) from None
            text = held + text if position else text.lstrip(held)
            held = "\r" if raw and text.endswith("\r") else ""
            if data := text.removesuffix(held).encode():
                line += count_lines(data)
                yield data

    def check_record_size(self, size: int, line: int) -> None:
        if size > MAX_RECORD_BYTES:
            reason = f"the record on line {line} is over {MAX_RECORD_BYTES} bytes, the limit"
            raise LimitError(reason, file=self.path)

    def _raw_chunks(self) -> Iterator[bytes]:
        """The file's bytes, and then an empty chunk."""
        with self._file.reading(f"{self._codec or 'plain'} text"), self._file.open() as stored:
            stream = pa.CompressedInputStream(stored, self._codec) if self._codec else stored
            position = 0
            while chunk := stream.read(CHUNK_BYTES):
                self._meter.advance(stored.tell() - position)
                position = stored.tell()
                yield chunk
        yield b""

    def _undecodable(self, error: UnicodeError, line: int) -> CorruptError:
        if isinstance(error, UnicodeDecodeError):
            before = error.object[: error.start].decode(self._encoding, "replace")
            line += count_lines(before.encode())
        reason = f"line {line} is not valid {self._encoding}; if the file is whole, name its "
        return CorruptError(f"{reason}encoding, as in {_ENCODING_EXAMPLE}", file=self.path)

    def _detect_encoding(self) -> str:
        head = next(self._raw_chunks())[:4096]
        for mark, encoding in _MARKS.items():
            if head.startswith(mark):
                return encoding
        even, odd = head[0::2].count(0), head[1::2].count(0)
        if max(even, odd) > len(head) // 16 + 4 * min(even, odd) + 1:  # the high bytes of ASCII
            return "utf-16-be" if even > odd else "utf-16-le"
        if self._is_utf8():
            return "utf-8"
        self._check_western()
        return "cp1252"

    def _is_utf8(self) -> bool:
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            for raw in self._raw_chunks():
                decoder.decode(raw, final=not raw)
        except UnicodeDecodeError:
            return False
        return True

    def _check_western(self) -> None:
        """Legacy encodings cannot be told apart for certain, so this either refuses or warns."""
        line, example = 1, ""
        for raw in self._raw_chunks():
            if match := _NOT_WESTERN.search(raw):
                reason = (
                    f"it is not UTF-8, and line {line + count_lines(raw[: match.start()])} does "
                    f"not look like Windows-1252; name its encoding, as in {_ENCODING_EXAMPLE}"
                )
                raise UnsupportedError(reason, file=self.path)
            if not example and (match := re.search(rb"\w{0,20}[\x80-\xff][\w\x80-\xff]*", raw)):
                example = match[0].decode("cp1252")
            line += count_lines(raw)
        warn(
            self.path,
            f"it is not UTF-8, so it was read as Windows-1252, which gives {quote(example)}; "
            f"confirm or correct that with {option('encoding', 'cp1252')}",
        )


_ENCODING_EXAMPLE = option("encoding", "cp1251")


def count_lines(data: bytes) -> int:
    """The number of line ends, of any kind."""
    if b"\r" not in data:
        return data.count(b"\n")
    return data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n")


def whole_lines(data: bytes) -> int:
    """Where the last line that has an end stops."""
    return max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
