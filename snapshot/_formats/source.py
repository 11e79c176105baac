"""The interface through which every format, and every view, is read."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from snapshot._formats import picking
from snapshot._formats.base import Metadata, StoredSnapshot
from snapshot._formats.statistics import Statistics
from snapshot._model.columns import Column, layout, size_bytes
from snapshot._model.columns.collect import collect
from snapshot._model.columns.lengths import lengths_of
from snapshot._model.columns.selection import Selection, map_field, project, select
from snapshot._model.python.decode import compile_columns, to_values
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
    attrs: dict[str, Any]
    metadata: Metadata
    threads: int
    # Whether skipping records saves the work of reading them.
    can_seek: bool = False
    # As for `Folder`.
    concurrent_reads: int = 1
    # Whether these are the stored snapshot's records, all of them and in its order.
    is_whole: bool = True
    # Whether a function makes the records, so that one field costs as much as all of them.
    is_computed: bool = False
    # How many times larger casts may have made a record than `mean_record_bytes` says.
    growth: int = 1

    @property
    @abstractmethod
    def stored(self) -> StoredSnapshot:
        """The snapshot that the records come from; the first, if there are several."""

    @property
    def all_stored(self) -> Sequence[StoredSnapshot]:
        return (self.stored,)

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

    def scan_at(self, indices: Array, selection: Selection = None) -> Iterator[Column]:
        """What `take` returns, but in pieces as from `scan`."""
        scan = partial(self.scan, selection=selection)
        skipped_bytes = self._selected_bytes(selection) if self.can_seek else 1
        for run, is_dense in picking.split_by_density(indices, skipped_bytes):
            yield from picking.sift(scan, run) if is_dense else self.take_in_pieces(run, selection)

    def take_in_pieces(self, indices: Array, selection: Selection = None) -> Iterator[Column]:
        """`scan_at` for records that lie far apart."""
        # A `take` from a store has many requests in flight, but only on the caller's thread.
        threads = self.threads if self.can_seek and self.concurrent_reads == 1 else 0
        take = partial(self.take, selection=selection)
        is_exact = layout.fixed_bytes(project(self.root, selection)) is not None
        record_bytes = self._selected_bytes(selection)
        return picking.take_in_pieces(take, indices, record_bytes, threads, is_exact=is_exact)

    def _selected_bytes(self, selection: Selection) -> int:
        return layout.fixed_bytes(project(self.root, selection)) or self.mean_record_bytes() or 1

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

    def lengths(self, path: Path) -> Array:
        """The length of every record's value at `path`, as int64. The field `has_lengths`.

        - A tensor, be it dense, ragged or sparse, has the size of its first axis. Where the rank
          varies, a value without axes has 0.
        - A list has its number of items.
        - A scalar of text or bytes has its number of bytes, in UTF-8 for text.
        - A null has 0, and so has a field within a dict or tuple that is null.
        """
        selection = select([path])
        node = project(self.root, selection)
        pieces = chain([layout.empty(node)], self.scan(0, None, selection))
        return np.concatenate([map_field(lengths_of, node, piece, path) for piece in pieces])

    def statistics(self, paths: Sequence[Path]) -> Statistics | None:
        """What is known of these scalar fields without reading them. None if nothing is."""
        return None

    def indices(self) -> Array:
        """Where the records are in the source that the last subset was taken from."""
        return np.arange(len(self))

    def typed_pieces(self) -> Iterator[tuple[Node, Column]]:
        """Every record, as columns with their type. The first is empty, so there is always one."""
        return ((self.root, piece) for piece in chain([layout.empty(self.root)], self.scan()))

    def mean_record_bytes(self) -> int:
        """Roughly, in memory. The same on every machine."""
        sample = self.read(0, min(len(self), 16))
        return size_bytes(sample) // max(len(sample), 1)

    def block_record_bytes(self) -> int:
        """The size that block shuffles go by: the mean, as it was before any edit."""
        return self.mean_record_bytes()

    def stored_path(self, path: Path) -> Path:
        """Where a field is in the stored snapshot, unless the source `is_computed`."""
        return path

    def to_columns(self, column: Column) -> Any:
        with self.decoding():
            return compile_columns(self.root)(column)

    def to_records(self, column: Column) -> list[Any]:
        with self.decoding():
            return to_values(self.root, column)

    def decoding(self) -> AbstractContextManager[None]:
        """Within it, a value that does not decode raises `undecodable`."""
        return _Decoding(self)

    def undecodable(self, error: Exception) -> SnapshotError:
        """Only data that was read unverified, or was wrong when it was summed, fails this late."""
        return CorruptError(f"a stored value does not decode: {error}", file=self.stored.path)


class _Decoding:
    """A class, because `contextmanager` costs as much as decoding a small batch."""

    __slots__ = ("_source",)

    def __init__(self, source: Source) -> None:
        self._source = source

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, (ValueError, IndexError)) and not isinstance(error, SnapshotError):
            raise self._source.undecodable(error) from error
