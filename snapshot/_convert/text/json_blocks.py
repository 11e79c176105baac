"""JSON text as blocks of whole records: one a line, spread over lines, or in one array."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from snapshot._convert.text.decoding import Block, TextFile, count_lines, whole_lines
from snapshot._text import quote
from snapshot.errors import CorruptError, SchemaError

# The start of an array, or of an object that goes on in the next line.
_SPREAD_OUT = re.compile(rb"\s*(\[|\{[^\r\n]*[,:\[{][ \t]*[\r\n]|\{[ \t]*[\r\n])")
# An error this near the end of the text may only mean that the rest is yet to be read.
_MAX_TOKEN_LENGTH = 16


def json_blocks(text: TextFile) -> Iterator[Block]:
    head = next(text.blocks(lambda block: block.data))
    return text.blocks(_ObjectCutter(text.path) if _SPREAD_OUT.match(head.data) else whole_lines)


class SpelledFloat(float):
    """A float that remembers how it was written, since 1.10 and 1.1 differ as text."""

    def __init__(self, literal: str) -> None:
        self.literal = literal


def parse_records(
    block: Block, path: str, *, spelled: bool = False
) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record with its line, by Python's own parser: slow, but exact about numbers."""
    decoder = _SPELLING_DECODER if spelled else _DECODER
    text, line, position = block.data.decode(), block.line, 0
    while start := _NOT_SPACE.search(text, position):
        line += count_lines(text[position : start.start()].encode())
        try:
            record, position = decoder.raw_decode(text, start.start())
            if "\\ud" in (source := text[start.start() : position]).lower():
                json.dumps(record, ensure_ascii=False).encode()  # half a surrogate pair is no text
        except (ValueError, RecursionError) as error:
            cause = error.msg if isinstance(error, json.JSONDecodeError) else str(error)
            shown = quote(text[start.start() :].splitlines()[0])
            reason = f"the record on line {line} is not valid JSON ({cause}): {shown}"
            raise CorruptError(reason, file=path) from None
        if not isinstance(record, dict):
            reason = f"each record must be a JSON object, but line {line} has {quote(source)}"
            raise SchemaError(reason, file=path)
        yield line, record
        line += count_lines(source.encode())


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {quote(key)} twice")
    return members


def _finite(literal: str) -> float:
    if abs(value := float(literal)) == float("inf"):
        raise ValueError(f"a float cannot hold {quote(literal)}")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=_finite)
_SPELLING_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_float=SpelledFloat)
_PLAIN_DECODER = json.JSONDecoder()
_SEPARATORS_TO_SPACES = bytes.maketrans(b"[,", b"  ")
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff]")


class _ObjectCutter:
    """Cuts out the objects of one array, or ones that span lines. What parts them becomes space."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._separator: bytes | None = None  # known from what stands before the first object

    def __call__(self, block: Block) -> bytes:
        kept, end = [], 0
        for start, stop in _find_objects(block):
            gap = block.data[end:start]
            if gap.strip() not in ((b"", b"[") if self._separator is None else (self._separator,)):
                raise _stray_text(Block(gap, block.line_at(end)), self._path)
            self._separator = b"," if gap.strip() else b""
            kept += [gap.translate(_SEPARATORS_TO_SPACES), block.data[start:stop]]
            end = stop
        rest, closing = block.data[end:], {None: b"[]", b",": b"]", b"": b""}[self._separator]
        if block.is_last and b"".join(rest.split()) != closing:
            raise _stray_text(Block(rest, block.line_at(end)), self._path)
        return b"".join(kept)


def _find_objects(block: Block) -> Iterator[tuple[int, int]]:
    """Where each whole outermost object starts and stops. A damaged one takes all the rest."""
    text, stop = block.data.decode("latin-1"), 0  # one character for each byte
    while (start := text.find("{", stop)) >= 0:
        try:
            _, stop = _PLAIN_DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            if _is_cut_short(error) and not block.is_last:
                return
            stop = len(text)
        yield start, stop


def _is_cut_short(error: Exception) -> bool:
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.pos > len(error.doc) - _MAX_TOKEN_LENGTH or error.msg.startswith("Unterminated")


def _stray_text(rest: Block, path: str) -> CorruptError:
    found = rest.data.strip()
    line = rest.line_at(rest.data.find(found))
    shown = quote(found[:200].decode(errors="ignore")) if found else "nothing more"
    reason = f"expected JSON objects, one after another or in one array, but line {line} has "
    return CorruptError(reason + shown, file=path)
