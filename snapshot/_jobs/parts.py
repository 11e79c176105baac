"""Writing a snapshot from many processes: each seals a part, and one commit publishes them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from snapshot._api.options import Mode, plain_attrs, text, whole_number
from snapshot._api.schemas import schema_bounds
from snapshot._api.write.job_writer import JobWriter
from snapshot._convert.objects import as_records_of_part
from snapshot._formats import native
from snapshot._formats.native import Part, PartSink
from snapshot._formats.sink import DEFAULT_SHARD_BYTES, SinkOptions
from snapshot._model.types import Node
from snapshot._storage import Folder, Location, locate
from snapshot._text import quote
from snapshot._threads import resolve_threads

__all__ = ["Part", "commit", "write_part"]


def write_part(
    path: Location,
    records: Any,
    *,
    run: str,
    index: int,
    schema: Any = None,
    compression: str = "auto",
    max_batch_bytes: int | None = None,
    max_shard_bytes: int = DEFAULT_SHARD_BYTES,
    threads: int | None = None,
    filesystem: Any = None,
) -> Part:
    """Seal one part of a snapshot, and return its receipt. Readers see nothing until `commit`.

    A part may be written any number of times, even at once: only the attempt whose receipt is
    committed counts.

    Args:
        path: The snapshot's folder, or a URL.
        records: Anything that `write` accepts.
        run: A name that all the parts of one commit share.
        index: The part's place in the snapshot, counted from 0.

    The other options are those of `Writer`.
    """
    records = as_records_of_part(records)
    native.check_run_name(run)
    index = whole_number("index", index)
    options = PartOptions.checked(schema, compression, max_batch_bytes, max_shard_bytes, threads)
    folder = locate(path, filesystem)
    with native.attempting_part(folder, run, index):
        sink = options.open_sink(folder, run, index)
        with options.open_writer(sink) as writer:
            writer.write_all(records)
    return sink.part


def commit(
    path: Location,
    parts: Iterable[Part],
    *,
    mode: Mode = "create",
    num_parts: int | None = None,
    verify: bool = True,
    graph_hash: str = "",
    attrs: Mapping[str, Any] | None = None,
    threads: int | None = None,
    filesystem: Any = None,
) -> int:
    """Publish a run's parts in the order of their indices, and return their number of records.

    It happens in one step and copies no data. A missing, damaged or repeated part blocks it, and
    leaves the others for another try. Committing the same parts again adds nothing.

    Args:
        path: The snapshot's folder, or a URL.
        parts: One receipt for each index from 0, in any order.
        num_parts: How many parts there must be. Without it, a missing last part is noticed only
            if its `write_part` was called.
        verify: Read every byte of the parts. False checks only each shard's size and index.

    The other options are those of `Writer`.
    """
    if isinstance(parts, str | bytes) or not isinstance(parts, Iterable):
        raise TypeError(f"parts is a list of receipts, not {quote(parts)}")
    receipts = list(parts)
    for part in receipts:
        if not isinstance(part, Part):
            raise TypeError(f"parts are what write_part or Part.from_text gave, not {quote(part)}")
    if not receipts:
        raise ValueError("there are no parts to commit")
    if num_parts is not None:
        num_parts = whole_number("num_parts", num_parts, least=1)
    options, threads = commit_options(mode, graph_hash, attrs), resolve_threads(threads)
    return native.check_and_commit_parts(
        locate(path, filesystem), receipts, options, num_parts, verify=verify, threads=threads
    )


@dataclass(frozen=True)
class PartOptions:
    """How the parts of a run are written."""

    schema: Any
    max_batch_bytes: int | None
    sink: SinkOptions

    @classmethod
    def checked(
        cls,
        schema: Any,
        compression: str,
        max_batch_bytes: int | None,
        max_shard_bytes: int,
        threads: int | None,
    ) -> Self:
        schema_bounds(schema)
        native.compresses(text("compression", compression))
        if max_batch_bytes is not None:
            max_batch_bytes = whole_number("max_batch_bytes", max_batch_bytes, least=1)
        sink = SinkOptions(
            compression=compression,
            threads=resolve_threads(threads),
            max_shard_bytes=whole_number("max_shard_bytes", max_shard_bytes, least=1),
        )
        return cls(schema, max_batch_bytes, sink)

    def open_sink(self, folder: Folder, run: str, index: int) -> PartSink:
        return PartSink(folder, run, index, self.sink)

    def open_writer(self, sink: PartSink, existing: Node | None = None) -> JobWriter:
        """`existing` is the type of the records that the part will be appended to."""
        sink.existing = existing
        return JobWriter.on(sink, self.schema, self.max_batch_bytes)


def commit_options(mode: str, graph_hash: str, attrs: Mapping[str, Any] | None) -> SinkOptions:
    return SinkOptions(mode, graph_hash=text("graph_hash", graph_hash), attrs=plain_attrs(attrs))
