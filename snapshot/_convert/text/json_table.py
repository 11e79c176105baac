"""JSON Lines files as Arrow batches.

pyarrow's parser is fast, but it guesses that text is a time and rounds long integers. So it only
reads types that are already known, and any block that it refuses goes to Python's parser.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
from pyarrow import json as arrow_json

from snapshot._convert.files import InputFile, Meter, warn
from snapshot._convert.tables import Table, pick_columns
from snapshot._convert.text.decoding import Block, TextFile
from snapshot._convert.text.json_blocks import json_blocks, parse_records
from snapshot._convert.text.json_types import JsonType
from snapshot._convert.text.options import TextOptions, option
from snapshot._model.types.mismatch import Mismatch, describe_path
from snapshot._progress import Progress
from snapshot._text import quote
from snapshot.errors import SchemaError

# An absent key takes room too, so a block of short records with many fields is read in parts.
_MAX_BATCH_CELLS = 2 << 20
# Some releases of pyarrow read a bare null as a record without values.
_NULL_RECORD = re.compile(rb"\}\s*null")
_LINES_NAME = re.compile(r"\.(jsonl|ndjson)(\.\w+)?$", re.IGNORECASE)
_MAX_OTHER_NAMES = 100


def read_json(
    files: list[InputFile],
    columns: Sequence[str] | None,
    options: TextOptions,
    declared_text: Collection[str],
    progress: Progress,
) -> Table:
    meter = Meter(progress, files, passes=3)  # encoding, types, values
    texts = [TextFile(file, options.encoding, meter) for file in files]
    reader = _Reader(columns, options.text_columns, declared_text)
    num_records = sum(reader.learn(b, text.path) for text in texts for b in json_blocks(text))
    if num_records == len(texts) == 1 and not _LINES_NAME.search(texts[0].path):
        _warn_of_wrapped_records(texts[0])
    found = [(texts[0].path, [*reader.record.members, *reader.other_names])]
    pick_columns(found, options.text_columns or None)
    names = pick_columns(found, columns)
    schema = pa.schema({name: reader.record.members[name].arrow_type() for name in names})

    def part(text: TextFile) -> Iterator[Any]:
        for block in json_blocks(text):
            yield from reader.read(block, text.path, schema)

    return Table.of_parts(schema, map(part, texts))


def _warn_of_wrapped_records(text: TextFile) -> None:
    """A document that is one object often holds the real records, by row or by column."""
    if next(text.blocks(lambda block: block.data)).data.lstrip().startswith(b"["):
        return
    [record] = (r for block in json_blocks(text) for _, r in parse_records(block, text.path))
    cause = "it is one JSON object, so it became one record"
    for name, value in record.items():
        if isinstance(value, list) and value and isinstance(value[0], dict | list):
            advice = f"if the records are in {quote(name)}, save them alone as an array of objects"
            warn(text.path, f"{cause}; {advice}")
            return
    if record and all(isinstance(value, dict | list) for value in record.values()):
        advice = "if it is a table, save an object for each row, as with orient='records' in pandas"
        warn(text.path, f"{cause}; {advice}")


class _Reader:
    def __init__(
        self, columns: Sequence[str] | None, text_columns: Sequence[str], declared: Collection[str]
    ) -> None:
        self.record = JsonType()
        # Some of the keys that are not wanted, to show when a wanted one is missing.
        self.other_names: dict[str, None] = {}
        self._wanted = None if columns is None else {*columns, *text_columns}
        self._given_text = text_columns
        self._text_columns = {*text_columns, *declared}

    def learn(self, block: Block, path: str) -> int:
        """Widen the record's type to hold the block's, and return the number of its records."""
        members = self.record.members
        schema = pa.schema({name: member.arrow_type() for name, member in members.items()})
        has_all = self._wanted is not None and len(members) == len(self._wanted)
        batches = self._read_quickly(block, schema, unexpected="ignore" if has_all else "error")
        if batches and all(self.record.add_parsed(batch.to_struct_array()) for batch in batches):
            return sum(map(len, batches))
        num_records = 0
        for line, record in parse_records(block, path):
            try:
                self._learn_record(record)
            except Mismatch as mismatch:
                reason = f"line {line}, {describe_path(mismatch.path)}: {mismatch.reason}"
                raise SchemaError(f"{reason}; {self._remedy(mismatch)}", file=path) from None
            num_records += 1
        return num_records

    def _learn_record(self, record: dict[str, Any]) -> None:
        for name, value in record.items():
            if self._wanted is None or name in self._wanted:
                if name in self._text_columns and name not in self.record.members:
                    self.record.members[name] = JsonType(as_text=True)
                self.record.add_member(name, value)
            elif len(self.other_names) < _MAX_OTHER_NAMES:
                self.other_names[name] = None
        if self._wanted is None:
            self.record.check_keys(len(record))

    def _remedy(self, mismatch: Mismatch) -> str:
        if not mismatch.path:
            return "name the keys to keep with columns= (--columns)"
        names = [*self._given_text, mismatch.path[0]]
        return f"to keep it as text, pass {option('text_columns', names)}"

    def read(self, block: Block, path: str, schema: Any) -> Iterator[Any]:
        if batches := self._read_quickly(block, schema, unexpected="ignore"):
            yield from batches
            return
        members = [(name, self.record.members[name]) for name in schema.names]
        records = (
            {name: member.prepare(record.get(name)) for name, member in members}
            for _, record in parse_records(block, path, spelled=bool(self._text_columns))
        )
        while part := list(islice(records, self._max_rows())):
            yield pa.RecordBatch.from_struct_array(pa.array(part, pa.struct(schema)))

    def _max_rows(self) -> int:
        return 1 + _MAX_BATCH_CELLS // self.record.count_leaves()

    def _read_quickly(self, block: Block, schema: Any, unexpected: str) -> list[Any]:
        data = block.data.strip()
        if not (schema.names and data.startswith(b"{")) or data.count(b"\n") > self._max_rows():
            return []
        if b"null" in data and _NULL_RECORD.search(data):
            return []
        try:
            table = arrow_json.read_json(
                pa.BufferReader(data),
                arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                arrow_json.ParseOptions(
                    schema, newlines_in_values=True, unexpected_field_behavior=unexpected
                ),
            )
            table.validate(full=True)
        except pa.ArrowException:
            return []
        return list(table.to_batches())
