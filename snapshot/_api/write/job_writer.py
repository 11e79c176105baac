"""Writing a whole job's records at once."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from typing import Any, Self

import numpy as np

from snapshot._api import tables
from snapshot._api.read.batching import hand_over
from snapshot._api.read.snapshot import Snapshot, source_of
from snapshot._api.schemas import schema_bounds
from snapshot._api.write import feeds
from snapshot._api.write.writer import Writer
from snapshot._formats.sink import Sink
from snapshot._model.columns import Column, rows
from snapshot._model.python.tabular import is_table, is_tabular
from snapshot._model.types import Node
from snapshot._model.types.mismatch import schema_errors


class JobWriter(Writer):
    """A `Writer` with the calls that the library's own jobs need."""

    @classmethod
    def on(cls, sink: Sink, schema: Any = None, max_batch_bytes: int | None = None) -> Self:
        """A writer for a sink that is already open."""
        writer = cls.__new__(cls)
        writer._start(sink, schema_bounds(schema), max_batch_bytes)
        return writer

    @property
    def is_done(self) -> bool:
        """Whether the job had already finalized."""
        return self._sink.is_done

    def discard(self) -> None:
        """Stop, and keep nothing for `resume=`. Never raises; leaves a finalized snapshot alone."""
        self._close()
        self._sink.discard()

    @contextmanager
    def all_or_nothing(self, *, may_resume: bool) -> Iterator[None]:
        """Finalize after the block. If it fails, leave nothing, unless the job may resume."""
        try:
            yield
            self.finalize()
        except BaseException:
            if may_resume:
                self.abort()
            else:
                self.discard()
            raise

    def inherit_attrs(self, attrs: dict[str, Any] | None) -> None:
        """Take over the attrs of a source of the records, unless `attrs=` was given."""
        if attrs is not None and self._sink.inherits_attrs:
            self._sink.inherit_attrs(attrs)

    def read_batch(self, batch: Any) -> tuple[Node, Column]:
        """What `write_batch` takes, as `write_columns` takes it."""
        return (
            tables.arrow_column(batch) if is_tabular(batch) else self._batcher.read_columns(batch)
        )

    def write_columns(self, batches: Iterable[tuple[Node, Column]], *, stays: bool) -> None:
        """Add a job's columns from its start, skipping the resumed records."""
        skip = self.num_resumed
        for node, column in batches:
            skipped = min(skip, len(column))
            skip -= skipped
            if skipped:
                column = rows(column, skipped, len(column))
            if len(column) or not (skipped or self.is_done):
                self._attend()
                self._batcher.add_columns([(node, column)], stays=stays)
        self._check_skipped(skip)

    def write_all(self, records: Any) -> None:
        """Add anything that `write` accepts, skipping the resumed records."""
        if self.is_done:
            return
        self._inherit_attrs_of(records)
        with schema_errors(0):
            if isinstance(records, Snapshot):
                self.write_columns(source_of(records).typed_pieces(), stays=True)
            elif isinstance(records, feeds.Feed):
                self.write_columns(records.columns(self._batcher.node), stays=True)
            elif is_tabular(records):
                table = self._open_table(records)
                self.write_columns(table.columns(), stays=table.is_in_memory)
            elif isinstance(records, Mapping | np.ndarray):
                self.write_columns([self._batcher.read_columns(records)], stays=True)
            else:
                self._write_iterable(iter(records))

    def write_batches(self, batches: Iterable[Any]) -> None:
        """Add whatever `write_batch` accepts, many times, skipping the resumed records."""
        num_read = 0

        def read(batch: Any) -> tuple[Node, Column]:
            nonlocal num_read
            with schema_errors(num_read):
                node, column = self.read_batch(batch)
            num_read += len(column)
            return node, column

        if not self.is_done:
            self.write_columns(map(read, batches), stays=False)

    def _write_iterable(self, items: Iterator[Any]) -> None:
        first = list(islice(items, 1))
        are_tables = any(map(is_table, first))
        items = chain(hand_over(first), items)
        if are_tables:
            columns = map(tables.OpenTable.columns, map(self._open_table, items))
            self.write_columns(chain.from_iterable(columns), stays=False)
            return
        self._check_skipped(self.num_resumed - sum(1 for _ in islice(items, self.num_resumed)))
        for record in items:
            self.write(record)
            del record  # or it would outlive the making of the next

    def _open_table(self, data: Any) -> tables.OpenTable:
        table = tables.OpenTable(data)
        self._inherit_attrs_of(table)
        return table

    def _check_skipped(self, left_over: int) -> None:
        if left_over:
            found = self.num_resumed - left_over
            raise ValueError(f"the job had written {self.num_resumed} records, but now has {found}")
