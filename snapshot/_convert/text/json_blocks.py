"""JSON text as blocks of whole records: one a line, spread over lines, or in one array."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import Any

from snapshot._convert.text.decoding import Block, TextFile, count_lines, whole_lines
from snapshot._text import quote
from snapshot.errors import CorruptError, SchemaError

# The start of an array, or of an object that goes on in the next line.
_SPREAD_OUT = re.compile(rb"\s*(\[|\{[^\r\n]*[,:\[{][ \t]*[\r\n]|\{[ \t]*[\r\n])")
_TOKEN = re.compile(rb'"[^"\\]*+(?>(?:\\.[^"\\]*+)*)(?:"|\\?\Z)|[{}]', re.DOTALL)


def json_blocks(text: TextFile) -> Iterator[Block]:
    chunks = text.chunks()
    first = next(chunks, b"")
    cut = _cut_objects if _SPREAD_OUT.match(first) else _cut_lines
    return cut(chain([first], chunks), text)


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
_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff]")


def _cut_lines(chunks: Iterator[bytes], text: TextFile) -> Iterator[Block]:
    pending, line = bytearray(), 1
    for chunk in chunks:
        if end := whole_lines(chunk):
            data = b"".join([pending, chunk[:end]])
            yield Block(data, line)
            pending, line = bytearray(), line + count_lines(data)
        pending += chunk[end:]
        text.check_record_size(len(pending), line)
    yield Block(bytes(pending), line)


def _cut_objects(chunks: Iterator[bytes], text: TextFile) -> Iterator[Block]:
    """The objects of one array, or ones that span lines, without what stands between them."""
    pending, line = b"", 1
    in_array: bool | None = None
    for chunk in chunks:
        pending += chunk
        kept, end = [], 0
        for start, stop in _find_objects(pending):
            gap = pending[end:start]
            expected = (b"", b"[") if in_array is None else (b"," * in_array,)
            if gap.strip() not in expected:
                raise _stray_text(Block(gap, line + count_lines(pending[:end])), text.path)
            in_array = bool(gap.strip())
            kept += [gap.translate(None, b"[,"), pending[start:stop]]
            end = stop
        if kept:
            yield Block(b"".join(kept), line)
            pending, line = pending[end:], line + count_lines(pending[:end])
        text.check_record_size(len(pending), line)
    if b"".join(pending.split()) != {None: b"[]", True: b"]", False: b""}[in_array]:
        raise _stray_text(Block(pending, line), text.path)


def _find_objects(data: bytes) -> Iterator[tuple[int, int]]:
    """Where each whole outermost object starts and stops."""
    depth = start = 0
    for token in _TOKEN.finditer(data):
        if token[0] == b"{":
            start, depth = start if depth else token.start(), depth + 1
        elif token[0] == b"}" and depth and not (depth := depth - 1):
            yield start, token.end()


def _stray_text(rest: Block, path: str) -> CorruptError:
    found = rest.data.strip()
    line = rest.line_at(rest.data.find(found))
    shown = quote(found[:200].decode(errors="ignore")) if found else "nothing more"
    reason = f"expected JSON objects, one after another or in one array, but line {line} has "
    return CorruptError(reason + shown, file=path)
