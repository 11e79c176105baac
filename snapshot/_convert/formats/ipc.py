"""Arrow IPC files and streams, Feather among them, as one stream."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from snapshot._convert.files import InputFile, Meter
from snapshot._convert.formats.base import Request, TableFormat
from snapshot._convert.formats.pandas_index import (
    batches_with_index,
    find_indexes,
    schemas_with_indexes,
)
from snapshot._convert.tables import Table, common_schema, fit, in_pieces
from snapshot._progress import ignore_progress


class ArrowIpc(TableFormat):
    name = "arrow"
    title = "Arrow IPC"
    suffixes = r"arrows?|feather|ipc"
    magic = (b"ARROW1\0\0", b"\xff\xff\xff\xff")
    rank = 0

    def read_table(self, files: list[InputFile], request: Request) -> Table:
        found = []
        for file in files:
            with _open(file) as (reader, _):
                found.append((file, reader.schema))
        columns, joins = request.names, request.joins_columns
        indexes = find_indexes(found, columns, lambda position: _count_rows(files[position]))
        schema = common_schema(schemas_with_indexes(found, indexes), columns, joins=joins)
        meter = Meter(request.progress, files)

        def part(file: InputFile, index: Any) -> Iterator[Any]:
            for batch in batches_with_index(_read_file(file, meter), index):
                yield from in_pieces(fit(batch, schema, file))

        return Table.of_parts(schema, map(part, files, indexes), [stored for _, stored in found])


def _count_rows(file: InputFile) -> int:
    return sum(map(len, _read_file(file, Meter(ignore_progress, [file]))))


@contextmanager
def _open(file: InputFile) -> Iterator[tuple[Any, Any]]:
    # Mapped, because one batch may be the whole file.
    with file.reading("Arrow IPC"), file.open(mapped=True) as stream:
        is_file = file.head(6) == b"ARROW1"
        yield (pa.ipc.open_file if is_file else pa.ipc.open_stream)(stream), stream


def _read_file(file: InputFile, meter: Meter) -> Iterator[Any]:
    with _open(file) as (reader, stream):
        if isinstance(reader, pa.ipc.RecordBatchFileReader):
            count = reader.num_record_batches
            steps = ((reader.get_batch(i), file.size * (i + 1) // count) for i in range(count))
        else:
            steps = ((batch, stream.tell()) for batch in reader)
        done = 0
        for batch, position in steps:
            batch.validate(full=True)  # the format has no checksums, and pyarrow trusts offsets
            yield batch
            meter.advance(position - done)
            done = position
        meter.advance(file.size - done)
