"""All of a snapshot's records for Arrow and pandas."""

import copy
from collections.abc import Callable, Iterator
from itertools import chain
from typing import TYPE_CHECKING

import pyarrow as pa

from snapshot import _arrow
from snapshot._api.read.batching import hand_over
from snapshot._formats.source import Source
from snapshot._model.columns import Column
from snapshot.errors import UnsupportedError

if TYPE_CHECKING:
    import pandas as pd


def arrow_table(open_source: Callable[[], Source]) -> pa.Table:
    schema, batches = _stream(open_source)
    return pa.Table.from_batches(batches, schema)


def arrow_reader(open_source: Callable[[], Source]) -> pa.RecordBatchReader:
    return pa.RecordBatchReader.from_batches(*_stream(open_source))


def _stream(open_source: Callable[[], Source]) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    """`open_source` raises once the snapshot is closed, which ends the stream."""
    source = open_source()
    exporter = _arrow.Exporter(source.root)

    def export(piece: Column) -> Iterator[pa.RecordBatch]:
        with open_source().decoding():
            return hand_over(list(exporter.batches(piece)))

    schema = _arrow.with_attrs(exporter.schema, source.attrs)
    return schema, chain.from_iterable(map(export, source.scan()))


def data_frame(source: Source) -> "pd.DataFrame":
    with source.decoding():
        try:
            frame = _arrow.to_pandas(source.root, source.scan())
        except pa.ArrowException as error:
            raise UnsupportedError(f"pandas cannot hold the data: {error}") from error
    frame.attrs = copy.deepcopy(source.attrs)
    return frame
