"""A value or type that does not fit, and where in a record it sits."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from snapshot._text import quote, shorten
from snapshot.errors import SchemaError

Key: TypeAlias = str | int
Path: TypeAlias = tuple[Key, ...]


def describe_path(path: Path) -> str:
    """A field's name as `select` would take it, shortened for messages."""
    if not path:
        return "the record"
    keys = ", ".join(map(quote, path))
    return f"field {keys}" if len(path) == 1 else f"field ({shorten(keys, 200)})"


class Mismatch(Exception):
    """Raised at a leaf; each level on the way up adds what it knows of the place."""

    def __init__(self, reason: str, row: int | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.row = row
        self.path: Path = ()

    def within(self, key: Key) -> "Mismatch":
        self.path = (key, *self.path)
        return self

    def to_error(
        self, first_record: int | None = None, *, file: str | None = None, offset: int | None = None
    ) -> SchemaError:
        """The public error, for rows that are counted from `first_record`."""
        place = [describe_path(self.path)] if self.path or first_record is None else []
        if first_record is not None:
            place.insert(0, f"record {first_record + (self.row or 0)}")
        return SchemaError(f"{', '.join(place)}: {self.reason}", file=file, offset=offset)


@contextmanager
def within(key: Key) -> Iterator[None]:
    try:
        yield
    except Mismatch as mismatch:
        mismatch.within(key)
        raise


@contextmanager
def schema_errors(first_record: int | None = None, *, file: str | None = None) -> Iterator[None]:
    """Raise a `Mismatch` as the public error, for rows that are counted from `first_record`."""
    try:
        yield
    except Mismatch as mismatch:
        raise mismatch.to_error(first_record, file=file) from None
