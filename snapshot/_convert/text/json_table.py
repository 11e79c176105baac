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

from snapshot._convert.files import InputFile, Meter
from snapshot._convert.tables import Table, pick_columns
from snapshot._convert.text.decoding import Block, TextFile
from snapshot._convert.text.json_blocks import json_blocks, parse_records
from snapshot._convert.text.json_types import JsonType
from snapshot._convert.text.options import TextOptions, option
from snapshot._model.types.mismatch import Mismatch, describe_path
from snapshot._progress import Progress
from snapshot.errors import SchemaError

# An absent key takes room too, so a block of short records with many fields is read in parts.
_MAX_BATCH_CELLS = 2 << 20
# Some releases of pyarrow read a bare null as a record without values.
_NULL_RECORD = re.compile(rb"\}\s*null")


def read_json(
    files: list[InputFile],
    columns: Sequence[str] | None,
    options: TextOptions,
    declared_text: Collection[str],
    progress: Progress,
) -> Table:
    meter = Meter(progress, files, passes=3)  # encoding, types, values
    texts = [TextFile(file, options.encoding, meter) for file in files]
    reader = _Reader(columns, {*options.text_columns, *declared_text})
    for text in texts:
        for block in json_blocks(text):
            reader.learn(block, text.path)
    found = [(texts[0].path, list(reader.record.members))]
    pick_columns(found, options.text_columns or None)
    names = pick_columns(found, columns)
    schema = pa.schema({name: reader.record.members[name].arrow_type() for name in names})
    blocks = ((block, text.path) for text in texts for block in json_blocks(text))
    return Table(schema, (batch for place in blocks for batch in reader.read(*place, schema)))


class _Reader:
    def __init__(self, columns: Sequence[str] | None, text_columns: set[str]) -> None:
        self.record = JsonType()
        self._wanted = None if columns is None else set(columns)
        self._text_columns = text_columns

    def learn(self, block: Block, path: str) -> None:
        """Widen the record's type to hold the block's."""
        members = self.record.members
        schema = pa.schema({name: member.arrow_type() for name, member in members.items()})
        batches = self._read_quickly(block, schema, unexpected="error")
        if batches and all(self.record.add_parsed(batch.to_struct_array()) for batch in batches):
            return
        for line, record in parse_records(block, path):
            try:
                for name, value in record.items():
                    self._learn_member(name, value)
                self.record.check_keys(len(record))
            except Mismatch as mismatch:
                reason = f"line {line}, {describe_path(mismatch.path)}: {mismatch.reason}"
                if mismatch.path:
                    remedy = option("text_columns", [mismatch.path[0]])
                    reason += f"; to keep it as text, pass {remedy}"
                raise SchemaError(reason, file=path) from None

    def _learn_member(self, name: str, value: Any) -> None:
        members = self.record.members
        if name in self._text_columns and name not in members:
            members[name] = JsonType(as_text=True)
        try:
            self.record.add_member(name, value)
        except Mismatch:
            if self._wanted is None or name in self._wanted:
                raise
            members[name] = JsonType(as_text=True)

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
