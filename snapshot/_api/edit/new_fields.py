"""The values of new fields: given by the caller, or computed from the records."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from math import inf
from time import monotonic
from typing import Any, Protocol

from snapshot._api.edit.arguments import check_added, read_columns
from snapshot._api.edit.parts import Parts
from snapshot._api.read.batching import in_batches
from snapshot._api.write.feeds import check_records
from snapshot._api.write.job_writer import JobWriter
from snapshot._formats.native import Part, SavedParts, digest_column, top_names, work_of
from snapshot._formats.source import Source
from snapshot._model.columns import Column, layout
from snapshot._model.types import Node, Unknown
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Mismatch, schema_errors
from snapshot._progress import Progress
from snapshot._text import quote
from snapshot.errors import SchemaError, SnapshotError

# Each checkpoint ends a shard, so they come quickly only while a job may still prove short.
_FIRST_CHECKPOINT_SECONDS, _CHECKPOINT_SECONDS = 1.0, 30.0


def write_given(
    parts: Parts, values: Any, schema: Any, taken: Collection[str], progress: Progress
) -> tuple[Part, list[str]]:
    """The part and, if the edit may resume, the digests of its batches."""
    check_records(values)
    total, done = len(parts.draft.source), 0
    digests: list[str] = []

    def count(batch: Column) -> None:
        nonlocal done
        done += len(batch)
        if done > total:  # at once, since the values may never end
            raise SchemaError(f"there are more values than the snapshot's {total:,} records")
        if parts.draft.resumes:
            digests.append(digest_column(batch))
        progress(done, total)

    sink = parts.open_sink()
    sink.check_type, sink.check_batch = partial(check_added, taken=taken), count
    with parts.open_writer(sink, schema) as writer:
        writer.write_all(values)
        if writer.num_records != total:
            given = f"{writer.num_records:,} values for the new fields"
            raise SchemaError(f"there are {total:,} records, but {given}")
    return sink.part, digests


@dataclass(frozen=True)
class Computation:
    """A function from the columns of `source` to those of new fields."""

    source: Source
    function: Callable[[Any], Any]
    batch_size: int
    schema: Any
    taken: frozenset[str]

    def batches(self, records: range) -> Iterator[Column]:
        """If there are no records, one empty batch, whose result gives the type."""
        if not records:
            return iter([layout.empty(self.source.root)])
        return in_batches(self.source.scan(records.start, records.stop), self.batch_size)

    def write_batch(self, writer: JobWriter, batch: Column) -> None:
        """Adds all the batch's results, or none."""
        result = self.function(self.source.to_columns(batch))
        with schema_errors():
            node, column = writer.read_batch(result)
        check_added(node, self.taken)
        if len(column) != len(batch):
            given = f"the function was given {len(batch):,} records"
            raise SchemaError(f"{given}, but returned {len(column):,}")
        writer.write_columns([(node, column)], stays=False)

    def check_resumed(self, earlier: Node) -> None:
        """Only a call tells whether finished work is this function's, and not another edit's."""
        result = self.function(self.source.to_columns(self.source.read(0, 1)))
        names = top_names(read_columns(result, Unknown())[0]) or ()
        if set(names) != set(top_names(earlier) or ()):
            raise SchemaError(
                f"an unfinished edit added {quote(top_names(earlier))} here, but this function "
                f"adds {quote(names)}; tell the two apart with message= or a key for resume="
            )

    def fill(self, writer: JobWriter, records: range) -> None:
        for batch in self.batches(records):
            self.write_batch(writer, batch)


class Finished:
    """The parts of a computation so far, each by its first record."""

    def __init__(self, total: int, saved: SavedParts | None, parts: Parts) -> None:
        self.total = total
        self._draft = parts.draft
        self._saved = saved
        self._parts = {} if saved is None else saved.read(parts.draft.threads)
        self.root: Node = Unknown()
        for part in self._parts.values():
            self.root = self._joined(self.root, part)
        self.num_records = sum(part.num_records for part in self._parts.values())

    @property
    def is_saved(self) -> bool:
        return self._saved is not None

    def add(self, start: int, part: Part) -> None:
        self.root = self._joined(self.root, part)
        if self._saved is not None and part.num_records:
            self._draft.keep_for_resuming()
            self._saved.add(start, part)
        self._parts[start] = part
        self.num_records += part.num_records

    def gaps(self) -> list[range]:
        """The records that no part has yet."""
        starts = sorted(self._parts)
        reached = [0, *(start + self._parts[start].num_records for start in starts)]
        return list(filter(None, map(range, reached, [*starts, self.total])))

    def in_order(self) -> list[Part]:
        return [self._parts[start] for start in sorted(self._parts)]

    def _joined(self, root: Node, part: Part) -> Node:
        try:
            return join(root, work_of(part).root)
        except Mismatch as mismatch:
            reason = f"the function's results do not fit its earlier ones: {mismatch.to_error()}"
            raise SchemaError(reason) from None


class Engine(Protocol):
    """Fills the gaps in `finished`."""

    def __call__(
        self, parts: Parts, computation: Computation, finished: Finished, progress: Progress
    ) -> None: ...


def compute(
    parts: Parts,
    computation: Computation,
    saved: SavedParts | None,
    run: Engine,
    progress: Progress,
) -> tuple[Node, list[Part]]:
    """The type of the new fields, and their parts in order."""
    finished = Finished(len(computation.source), saved, parts)
    if finished.num_records and not finished.gaps():
        with schema_errors():
            computation.check_resumed(finished.root)
    else:
        run(parts, computation, finished, progress)
    return finished.root, finished.in_order()


def compute_here(
    parts: Parts, computation: Computation, finished: Finished, progress: Progress
) -> None:
    """The engine that calls the function on the caller's thread."""
    patience = _FIRST_CHECKPOINT_SECONDS
    for gap in finished.gaps() if finished.total else [range(0)]:
        batches, start = computation.batches(gap), gap.start
        for first in batches:
            due = monotonic() + patience if finished.is_saved else inf
            with _writing_part(parts, computation, finished, start) as writer:
                for batch in chain([first], batches):
                    computation.write_batch(writer, batch)
                    progress(finished.num_records + writer.num_records, finished.total)
                    if monotonic() >= due:
                        break
            start, patience = start + writer.num_records, min(2 * patience, _CHECKPOINT_SECONDS)


@contextmanager
def _writing_part(
    parts: Parts, computation: Computation, finished: Finished, start: int
) -> Iterator[JobWriter]:
    """If the edit may resume, what was written is also kept when the block fails."""
    sink = parts.open_sink()
    sink.existing = finished.root
    with parts.open_writer(sink, computation.schema) as writer:
        try:
            yield writer
        except BaseException:
            if finished.is_saved and writer.num_records:
                with suppress(SnapshotError):  # the error that brought us here matters more
                    writer.finalize()
                    finished.add(start, sink.part)
            raise
    finished.add(start, sink.part)
