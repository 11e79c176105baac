"""What every format can say about a stored snapshot."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from snapshot._model.types.mismatch import Path

METADATA_NAME = "snapshot.metadata"
MAX_METADATA_BYTES = 256 << 20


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
    num_deleted: int = 0  # records that still take room


class StoredSnapshot(ABC):
    """The facts about a snapshot on disk, which all its views share."""

    format: str
    path: str
    metadata: Metadata
    attrs: dict[str, Any]
    revision: int | None = None

    @abstractmethod
    def sizes(self, max_shards: int | None) -> Sizes:
        """Estimated from `max_shards` of the shards, if there are more."""
