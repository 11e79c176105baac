"""The interface through which every format, and every view, is read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from snapshot._formats.base import StoredSnapshot
from snapshot._model.columns import Column, layout, size_bytes
from snapshot._model.columns.collect import collect
from snapshot._model.columns.selection import Selection, project, select
from snapshot._model.python.decode import to_columns, to_values
from snapshot._model.types import Node
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path
from snapshot.errors import CorruptError, SnapshotError


@dataclass(frozen=True)
class FlatTensor:
    """One tensor, still unread. Its items are counted in C order."""

    shape: tuple[int, ...]
    read_stored: Callable[[int, int], Array]
    # Kept apart from reading, so that a slice casts only the items that it picks.
    casts: tuple[Callable[[Array], Array], ...] = ()

    @classmethod
    def of(cls, value: Any) -> "FlatTensor":
        """A value that is already in memory."""
        items = np.asarray(value).reshape(-1)
        return cls(np.shape(value), lambda start, stop: items[start:stop])

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read(self, start: int, stop: int) -> Array:
        return self.cast(self.read_stored(start, stop))

    def cast(self, items: Array) -> Array:
        for cast in self.casts:
            items = cast(items)
        return items


class Source(ABC):
    """Records to read: a stored snapshot, or a view of other sources.

    It works from any thread and after a fork, and pickles without its data. Columns have the type
    `project(root, selection)`. Callers keep indices within range.
    """

    root: Node
    threads: int
    # Whether skipping records saves the work of reading them.
    can_seek: bool = False
    # As for `Folder`.
    concurrent_reads: int = 1

    @property
    @abstractmethod
    def stored(self) -> StoredSnapshot:
        """The snapshot that the records come from."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        """Consecutive non-empty pieces of a few MiB. `stop=None` is the end, found as we go."""

    @abstractmethod
    def take(self, indices: Array, selection: Selection = None) -> Column:
        """Those records in that order; `indices` is int64 and not empty."""

    @abstractmethod
    def close(self) -> None:
        """Drop every cache. Arrays already returned stay valid."""

    def read(self, start: int, stop: int, selection: Selection = None) -> Column:
        if start == stop:
            return layout.empty(project(self.root, selection))
        return collect(self.scan(start, stop, selection), stop - start)

    def record_reader(self, selection: Selection = None) -> Callable[[int], Any]:
        """A function from an index to its record."""
        node = project(self.root, selection)
        return lambda index: to_values(node, self.read(index, index + 1, selection))[0]

    def open_tensor(self, index: int, path: Path) -> FlatTensor | None:
        """A dense numeric tensor or a string's bytes, unread if possible; None for a null."""
        value = self.record_reader(select([path]))(index)
        for key in path:
            value = None if value is None else value[0 if isinstance(key, int) else key]
        if isinstance(value, str | bytes):
            value = np.frombuffer(value.encode() if isinstance(value, str) else value, np.uint8)
        return None if value is None else FlatTensor.of(value)

    def typed_pieces(self) -> Iterator[tuple[Node, Column]]:
        """Every record, as columns with their type. The first is empty, so there is always one."""
        return ((self.root, piece) for piece in chain([layout.empty(self.root)], self.scan()))

    def mean_record_bytes(self) -> int:
        """Roughly, in memory. The same on every machine, since block shuffles depend on it."""
        sample = self.read(0, min(len(self), 16))
        return size_bytes(sample) // max(len(sample), 1)

    def stored_path(self, path: Path) -> Path:
        """Where a field is in the stored snapshot."""
        return path

    def to_columns(self, column: Column) -> Any:
        with self.decoding():
            return to_columns(self.root, column)

    def to_records(self, column: Column) -> list[Any]:
        with self.decoding():
            return to_values(self.root, column)

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except SnapshotError:
            raise
        except (ValueError, IndexError) as error:
            raise self.undecodable(error) from error

    def undecodable(self, error: Exception) -> SnapshotError:
        """Only data that was read unverified, or was wrong when it was summed, fails this late."""
        return CorruptError(f"a stored value does not decode: {error}", file=self.stored.path)
