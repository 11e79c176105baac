"""Writing snapshots."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from time import monotonic
from types import TracebackType
from typing import Any, Self

from snapshot._api import tables
from snapshot._api.options import Format, Mode, plain_attrs, text, whole_number
from snapshot._api.schemas import schema_bounds
from snapshot._api.write import feeds
from snapshot._api.write.batcher import Batcher
from snapshot._api.write.interrupts import interrupts_held
from snapshot._formats import open_sink
from snapshot._formats.sink import DEFAULT_SHARD_BYTES, Sink, SinkOptions
from snapshot._model.python.tabular import is_tabular
from snapshot._model.types import Node, Unknown
from snapshot._model.types.field_attrs import field_attrs
from snapshot._model.types.join import is_within, join
from snapshot._model.types.mismatch import Mismatch, schema_errors
from snapshot._model.types.schema import Schema
from snapshot._storage import Location, locate
from snapshot._text import quote
from snapshot._threads import resolve_threads
from snapshot.errors import ExistsError, SnapshotError


class Writer:
    """Writes a snapshot. Leaving the `with` block finalizes it; an exception never does.

    Threads may share a writer; their calls take turns. Ctrl-C never leaves it broken: the call
    that it stops has added all its records or none, and `num_records` tells which.

    Args:
        path: The snapshot's folder, or a URL.
        mode: "create" refuses an existing snapshot, "append" adds to it, "overwrite" replaces it.
        format: "snapshot", or "tensorflow" for a folder that `tf.data.Dataset.load` reads.
        compression: "zstd" (the default) or "none"; for TensorFlow "none", "gzip" or "snappy".
        resume: True, or a key naming the job, to continue it if it was interrupted. Skip the
            first `num_resumed` records: all of them, if the job has already finalized. True is
            the job that created the snapshot without a key; append and overwrite need one.
        schema: A `Schema` or an Arrow schema to enforce. Without one, it is inferred.
        graph_hash: A fingerprint of whatever made the records.
        attrs: A JSON-serializable dict, stored with the snapshot. By default, the attrs of any
            snapshot that is given as the records.
        version: The record format for TensorFlow: 2 (the default) or 1.
        max_batch_bytes: The size of a batch before compression; about 8 MiB by default.
        max_shard_bytes: The stored size at which a new shard starts.
        threads: How many threads compress. By default one for each core, up to 8.
        filesystem: The `pyarrow.fs` file system that `path` is in.
    """

    def __init__(
        self,
        path: Location,
        *,
        mode: Mode = "create",
        format: Format = "snapshot",
        compression: str = "auto",
        resume: bool | str = False,
        schema: Any = None,
        graph_hash: str = "",
        attrs: Mapping[str, Any] | None = None,
        version: int | None = None,
        max_batch_bytes: int | None = None,
        max_shard_bytes: int = DEFAULT_SHARD_BYTES,
        threads: int | None = None,
        filesystem: Any = None,
    ) -> None:
        if not isinstance(resume, bool | str) or resume == "":
            raise ValueError(f"resume is True, False or a key naming the job, not {quote(resume)}")
        if isinstance(resume, str):
            text("resume", resume)
        bounds = schema_bounds(schema)
        options = SinkOptions(
            mode,
            text("compression", compression),
            version,
            resume,
            text("graph_hash", graph_hash),
            plain_attrs(attrs),
            resolve_threads(threads),
            whole_number("max_shard_bytes", max_shard_bytes, least=1),
            has_field_attrs=bounds is not None and bool(field_attrs(bounds[1])),
        )
        if max_batch_bytes is not None:
            max_batch_bytes = whole_number("max_batch_bytes", max_batch_bytes, least=1)
        self._start(open_sink(locate(path, filesystem), format, options), bounds, max_batch_bytes)

    def _start(
        self, sink: Sink, bounds: tuple[Node, Node] | None, max_batch_bytes: int | None
    ) -> None:
        self._sink = sink
        try:
            node, bound = _starting_type(sink.existing or Unknown(), bounds)
            sink.check(node)
        except BaseException:
            sink.discard()
            raise
        self._lock = threading.RLock()
        self._batcher = Batcher(sink, node, bound, max_batch_bytes)
        self._is_open = True
        self._schedule_checkpoint()

    @property
    def num_resumed(self) -> int:
        """How many records this job had written before; the caller skips that many."""
        return self._sink.num_resumed

    @property
    def num_records(self) -> int:
        """How many records this job has written, the resumed ones included."""
        return self._batcher.num_records

    @property
    def schema(self) -> Schema:
        """The type of the records so far."""
        return Schema(self._batcher.node)

    def write(self, record: Any) -> None:
        """Add one record. If it is refused, nothing of it stays and the writer can go on."""
        with self._lock:
            if monotonic() >= self._attention_due or self._batcher.is_broken:
                self._attend()
            self._batcher.add_record(record)

    def write_batch(self, columns: Any) -> None:
        """Add many records, all or none: columns as `take` returns them, or an Arrow table."""
        with self._lock:
            self._attend()
            with schema_errors(self.num_records):
                if is_tabular(columns):
                    columns = tables.OpenTable(columns)
                    batches = columns.held_columns()
                else:
                    batches = [self._batcher.read_columns(columns)]
            self._batcher.add_columns(batches)
            self._inherit_attrs_of(columns)

    def checkpoint(self) -> None:
        """Make everything written so far survive a kill or a power cut."""
        with self._lock:
            self._check_open()
            if not self._sink.is_done:
                self._batcher.checkpoint()
                self._schedule_checkpoint()

    def finalize(self) -> None:
        """Publish the snapshot, in one durable step."""
        try:
            with self._lock, interrupts_held():
                try:
                    self._check_open()
                    if not self._sink.is_done:
                        self._batcher.finalize()
                finally:
                    self._close()
        finally:
            self.abort()  # in case Ctrl-C came before it was held

    def abort(self) -> None:
        """Stop without publishing anything. The records so far are kept for `resume=`."""
        with self._lock, interrupts_held():
            try:
                if self._is_open and self._sink.checkpoint_seconds is not None:
                    with suppress(SnapshotError):
                        self.checkpoint()
            finally:
                self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if kind is not None:
            self.abort()
        elif self._is_open:
            self.finalize()

    def _inherit_attrs_of(self, data: Any) -> None:
        if self._sink.inherits_attrs and (attrs := feeds.attrs_of(data)) is not None:
            self._sink.inherit_attrs(attrs)

    def _close(self) -> None:
        self._is_open, self._attention_due = False, 0.0
        self._sink.abandon()

    def _check_open(self) -> None:
        if not self._is_open:
            raise ValueError("the writer is closed")
        if self._batcher.is_broken:
            self._sink.abandon()
            resume = self._sink.resumed_by
            cure = f"continue with resume={quote(resume)}" if resume else "start again"
            raise SnapshotError(f"an earlier write failed; {cure} in a new Writer")

    def _schedule_checkpoint(self) -> None:
        interval = self._sink.checkpoint_seconds or float("inf")
        self._attention_due = 0.0 if self._sink.is_done else monotonic() + interval

    def _attend(self) -> None:
        """All that must happen before a write, so that `write` checks just one deadline."""
        self._check_open()
        if self._sink.is_done:
            reason = f"this job has already finalized, with {self.num_resumed} records"
            raise ExistsError(f"{reason}; skip num_resumed records, or append under another key")
        if monotonic() >= self._attention_due:
            self.checkpoint()


def _starting_type(existing: Node, bounds: tuple[Node, Node] | None) -> tuple[Node, Node | None]:
    if bounds is None:
        return existing, None
    try:
        # The records already there must join the given schema; new ones must fit it.
        join(existing, bounds[1])
        within_bound = is_within(existing, bounds[1])
        return join(bounds[0], existing) if within_bound else bounds[0], bounds[1]
    except Mismatch as mismatch:
        mismatch.reason += "; schema= cannot change the records that are appended to or resumed"
        raise mismatch.to_error() from None
