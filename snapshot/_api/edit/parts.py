"""Writing an edit's new shards."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from snapshot._api.write.job_writer import JobWriter
from snapshot._formats.native import Draft, Part, PartSink
from snapshot._formats.sink import SinkOptions
from snapshot._model.columns import Column
from snapshot._model.types import Node


class WatchedSink(PartSink):
    """Lets an edit refuse a type, or a batch, as soon as it shows."""

    check_type: Callable[[Node], None] | None = None
    check_batch: Callable[[Column], None] | None = None

    def check(self, node: Node) -> None:
        if self.check_type is not None:
            self.check_type(node)

    def write(self, node: Node, column: Column) -> None:
        if self.check_batch is not None:
            self.check_batch(column)
        super().write(node, column)


@dataclass(frozen=True)
class Parts:
    """Where and how an edit writes."""

    draft: Draft
    options: SinkOptions
    max_batch_bytes: int | None

    def for_new_fields(self) -> "Parts":
        """The same, with options that know how large the rest of a record is."""
        manifest = self.draft.manifest
        stored_bytes = sum(shard.size_bytes for shard in manifest.shards)
        options = replace(self.options, bytes_elsewhere=stored_bytes / max(manifest.num_records, 1))
        return replace(self, options=options)

    def open_sink(self) -> WatchedSink:
        draft = self.draft
        return WatchedSink(draft.folder, draft.claim_run(), draft.next_part_number(), self.options)

    def open_writer(self, sink: PartSink, schema: object = None) -> JobWriter:
        return JobWriter.on(sink, schema, self.max_batch_bytes)

    def write(self, node: Node, pieces: Iterable[Column]) -> Part:
        sink = self.open_sink()
        with self.open_writer(sink) as writer:
            writer.write_columns(((node, piece) for piece in pieces), stays=True)
        return sink.part
