"""The interface that every format stands behind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from snapshot._model.columns import Column, layout, size_bytes
from snapshot._model.columns.collect import collect
from snapshot._model.columns.selection import Selection, project
from snapshot._model.python.decode import to_values
from snapshot._model.types import Node
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path

METADATA_NAME = "snapshot.metadata"
MAX_METADATA_BYTES = 256 << 20
DEFAULT_SHARD_BYTES = 512 << 20


@dataclass(frozen=True)
class Metadata:
    """The fields of a SnapshotMetadataRecord. `dtype` holds TensorFlow's DataType numbers."""

    graph_hash: str
    run_id: str
    creation_timestamp: int
    version: int
    dtype: tuple[int, ...]
    num_elements: int
    finalized: bool

    @classmethod
    def from_message(cls, record: Any) -> "Metadata":
        return cls(
            record.graph_hash,
            record.run_id,
            record.creation_timestamp,
            record.version,
            tuple(record.dtype),
            record.num_elements,
            record.finalized,
        )


@dataclass(frozen=True)
class Sizes:
    """What a snapshot takes up. `fields` holds stored and raw bytes, where the format tells."""

    num_shards: int
    stored_bytes: int
    fields: dict[Path, tuple[int, int]] = field(default_factory=dict)
    is_estimate: bool = False


@dataclass(frozen=True)
class FlatTensor:
    """One stored tensor. `read(start, stop)` gives those of its items, counted in C order."""

    shape: tuple[int, ...]
    read: Callable[[int, int], Array]


class Source(ABC):
    """An open snapshot. Works from any thread and after a fork, and pickles without its data.

    Columns have the type `project(root, selection)`. Callers keep indices within range.
    """

    format: str
    path: str
    root: Node
    metadata: Metadata
    attrs: dict[str, Any]
    threads: int
    # Whether skipping records saves the work of reading them.
    can_seek: bool = False
    # As for `Folder`.
    concurrent_reads: int = 1

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def scan(self, selection: Selection, start: int, stop: int | None) -> Iterator[Column]:
        """Consecutive non-empty pieces of a few MiB. `stop=None` is the end, found as we go."""

    @abstractmethod
    def take(self, selection: Selection, indices: Array) -> Column:
        """Those records in that order; `indices` is int64 and not empty."""

    @abstractmethod
    def sizes(self, max_shards: int | None) -> Sizes:
        """Estimated from `max_shards` of the shards, if there are more."""

    @abstractmethod
    def close(self) -> None:
        """Drop every cache. Arrays already returned stay valid."""

    def read(self, selection: Selection, start: int, stop: int) -> Column:
        if start == stop:
            return layout.empty(project(self.root, selection))
        return collect(self.scan(selection, start, stop), stop - start)

    def mean_record_bytes(self) -> int:
        """Roughly, in memory. The same on every machine, since block shuffles depend on it."""
        sample = self.read(None, 0, min(len(self), 16))
        return size_bytes(sample) // max(len(sample), 1)

    def record_reader(self, selection: Selection) -> Callable[[int], Any]:
        """A function from an index to its record."""
        node = project(self.root, selection)
        return lambda index: to_values(node, self.read(selection, index, index + 1))[0]

    def open_tensor(self, index: int, path: Path) -> FlatTensor | None:
        """A dense numeric tensor, unread; None if this format or field cannot be read in part."""
        return None


@dataclass(frozen=True)
class SinkOptions:
    mode: str = "create"
    compression: str = "auto"
    version: int | None = None
    resume: bool | str = False
    graph_hash: str = ""
    attrs: dict[str, Any] = field(default_factory=dict)
    threads: int = 1
    max_shard_bytes: int = DEFAULT_SHARD_BYTES


class Sink(ABC):
    """A snapshot being written. After any error, the only call left is `abandon`."""

    # The type of the records that the snapshot already holds, if new ones must join them.
    existing: Node | None = None
    num_resumed: int = 0
    # Whether the job had already finalized, so that there is nothing left to write.
    is_done: bool = False
    # How often the writer should checkpoint unasked; None where nothing could resume from it.
    checkpoint_seconds: float | None = None

    def check(self, node: Node) -> None:  # noqa: B027
        """Raise if the format cannot hold this type, before anything of that type is written."""

    @abstractmethod
    def write(self, node: Node, column: Column) -> None:
        """Add a batch of contiguous arrays. Each type joins all the types before it.

        The column may be read until the next `drain`, `checkpoint`, `finalize` or `abandon`.
        """

    @abstractmethod
    def drain(self) -> None:
        """Stop using the columns given so far."""

    @abstractmethod
    def checkpoint(self, node: Node) -> None:
        """Make the batches given so far durable."""

    @abstractmethod
    def finalize(self, node: Node) -> None:
        """Publish the snapshot, with this type."""

    @abstractmethod
    def abandon(self) -> None:
        """Release everything and publish nothing. Never raises; harmless after `finalize`."""

    def discard(self) -> None:
        """`abandon`, and also remove whatever was written but not published."""
        self.abandon()
