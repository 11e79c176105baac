"""The options of one pass."""

from dataclasses import dataclass, fields
from typing import Literal

from snapshot._api.read.arguments import as_integer
from snapshot._model.types.mismatch import Path

_LEAST = {"batch_size": 1, "streams": 1, "bucket_size": 1, "start": 0, "prefetch": 0}


@dataclass(frozen=True, kw_only=True)
class BatchOptions:
    """Those of `Snapshot.batches`, and two that callers do not set."""

    batch_size: int
    shuffle: bool | Literal["block", "stream"]
    seed: int
    epoch: int
    rank: int
    world_size: int
    start: int
    drop_last: bool
    streams: int | None
    bucket_by: Path | None
    prefetch: int | None
    # The batch size that the bucketed order was made for, if a state says so.
    bucket_size: int | None = None
    # Whether the last records are spread so that every rank has the same number of batches.
    is_even: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int or (field.type == int | None and value is not None):
                vars(self)[field.name] = value = as_integer(field.name, value)
                if value < (least := _LEAST.get(field.name, value)):
                    raise ValueError(f"{field.name} must be at least {least}, not {value}")
        if self.shuffle not in (False, True, "block", "stream"):
            raise ValueError(f"shuffle is False, True, 'block' or 'stream', not {self.shuffle!r}")
        if not isinstance(self.shuffle, str):
            vars(self)["shuffle"] = bool(self.shuffle)
        if not 0 <= self.rank < self.world_size:
            raise ValueError(f"rank {self.rank} is not within a world_size of {self.world_size}")
        if self.streams is not None and self.shuffle != "stream":
            raise ValueError(f"streams is for shuffle='stream', not for {self.shuffle!r}")

    @property
    def num_lanes(self) -> int:
        return (self.streams or self.world_size) if self.shuffle == "stream" else 1

    @property
    def bucket_records(self) -> int:
        return self.bucket_size or self.batch_size
