"""The interface through which every format is written."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from snapshot._model.columns import Column
from snapshot._model.types import Node

# Each batch takes a fixed time to load and to export, but readers and writers hold a few at once.
DEFAULT_BATCH_BYTES = 8 << 20
DEFAULT_SHARD_BYTES = 512 << 20


@dataclass(frozen=True)
class SinkOptions:
    mode: str = "create"
    compression: str = "auto"
    version: int | None = None
    resume: bool | str = False
    graph_hash: str = ""
    attrs: dict[str, Any] | None = None  # None keeps those of the records' sources
    threads: int = 1
    max_shard_bytes: int = DEFAULT_SHARD_BYTES
    # What each record takes in other shards, if these are fields that an edit adds to it.
    bytes_elsewhere: float = 0
    has_field_attrs: bool = False  # in the schema that the caller gave


class Sink(ABC):
    """A snapshot being written. After any error, the only call left is `abandon`."""

    # The type of the records that the snapshot already holds, if new ones must join them.
    existing: Node | None = None
    num_resumed: int = 0
    # Whether the job had already finalized, so that there is nothing left to write.
    is_done: bool = False
    # How often the writer should checkpoint unasked; None where nothing could resume from it.
    checkpoint_seconds: float | None = None
    # The `resume=` with which a new writer continues the job; False if none can.
    resumed_by: bool | str = False
    # Whether the attrs of the records' sources are of any use to it.
    inherits_attrs: bool = False

    def check(self, node: Node) -> None:  # noqa: B027
        """Raise if the format cannot hold this type, before anything of that type is written."""

    def inherit_attrs(self, attrs: dict[str, Any]) -> None:  # noqa: B027
        """Take over the attrs of a source of the records, if the format has a place for them."""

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
