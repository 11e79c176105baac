"""Every error about stored data, one class for each remedy."""

__all__ = [
    "ConflictError",
    "CorruptError",
    "ExistsError",
    "FunctionError",
    "LimitError",
    "LockedError",
    "NotFoundError",
    "SchemaError",
    "SnapshotError",
    "StorageError",
    "UnfinalizedError",
    "UnsupportedError",
]


class SnapshotError(Exception):
    """The root of every error about stored data.

    `reason` says what is wrong. `file`, `offset` and `records` say where, as far as is known.
    """

    def __init__(
        self,
        reason: str,
        *,
        file: str | None = None,
        offset: int | None = None,
        records: range | None = None,
    ) -> None:
        super().__init__(reason)
        self.reason = reason
        self.file = file
        self.offset = offset
        self.records = records

    def __str__(self) -> str:
        place = [] if self.file is None else [self.file]
        if self.offset is not None:
            place.append(f"byte {self.offset}")
        if self.records:
            place.append(f"records {self.records[0]} to {self.records[-1]}")
        return f"{', '.join(place)}: {self.reason}" if place else self.reason


class CorruptError(SnapshotError):
    """Stored bytes are damaged, missing, or not what the metadata lists."""


class UnfinalizedError(SnapshotError):
    """The snapshot's writer is still running, or stopped before it finished."""


class UnsupportedError(SnapshotError):
    """The data needs something that this release, format or file system does not have."""


class LimitError(SnapshotError, ValueError):
    """The data is past one of the documented limits."""


class SchemaError(SnapshotError, ValueError):
    """A value or a schema does not fit the snapshot's schema."""


class LockedError(SnapshotError):
    """Another writer is at work on the snapshot."""


class ConflictError(SnapshotError):
    """A change was made from the snapshot as it was before a later commit."""


class FunctionError(SnapshotError):
    """The function of a `map` raised an exception, which is this one's `__cause__`."""


class StorageError(SnapshotError, OSError):
    """The file system failed. `errno` is that of the cause, where it has one."""


class NotFoundError(StorageError, FileNotFoundError):
    """There is no snapshot or file at the path."""


class ExistsError(StorageError, FileExistsError):
    """The path holds something that would be replaced."""
