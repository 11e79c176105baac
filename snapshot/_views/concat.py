"""A view of several sources, end to end."""

import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np

from snapshot._cached import cached_property
from snapshot._formats.base import StoredSnapshot
from snapshot._formats.source import FlatTensor, Source
from snapshot._formats.statistics import Statistics, concat_statistics
from snapshot._model import columns
from snapshot._model.columns import Column
from snapshot._model.columns.selection import Selection
from snapshot._model.types import Node, dtype_codes
from snapshot._model.types.dtypes import Array
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Mismatch, Path
from snapshot._text import quote
from snapshot._views.subset import Subset
from snapshot._views.widen import Widened
from snapshot.errors import SchemaError

# Indices that stay this long in one part, on average, are passed on to the parts run by run.
_MIN_MEAN_RUN = 64


def concatenate(sources: Sequence[Source]) -> "Concat":
    """The records of one or more sources, whose types are joined as for an append."""
    root, attrs = joined_type(sources), joined_attrs(sources)
    parts = [part for source in sources for part in _parts_of(source)]
    return Concat(
        [part if part.root == root else Widened(part, root) for part in parts], root, attrs
    )


def joined_type(sources: Sequence[Source]) -> Node:
    root = sources[0].root
    for number, source in enumerate(sources):
        try:
            root = join(root, source.root)
        except Mismatch as mismatch:
            raise SchemaError(
                f"snapshot {number} does not join those before it: {mismatch.to_error()}"
            ) from None
    return root


def joined_attrs(sources: Sequence[Source]) -> dict[str, Any]:
    """Every attribute on which those that have it agree."""
    attrs: dict[str, Any] = {}
    disputed: dict[str, None] = {}
    for name, value in chain.from_iterable(source.attrs.items() for source in sources):
        if attrs.setdefault(name, value) is not value and attrs[name] != value:
            disputed[name] = None
    if disputed:
        names = ", ".join(map(quote, disputed))
        warnings.warn(f"leaving out the attrs on which the snapshots differ: {names}", stacklevel=4)
    return {name: value for name, value in attrs.items() if name not in disputed}


def _parts_of(source: Source) -> list[Source]:
    if not isinstance(source, Concat):
        return [source]
    return [part.source if isinstance(part, Widened) else part for part in source.parts]


class Concat(Source):
    """Every part has the type `root`."""

    is_whole = False

    def __init__(self, parts: Sequence[Source], root: Node, attrs: dict[str, Any]) -> None:
        self.parts = parts
        self.root = root
        self.attrs = attrs
        self._starts = [0, *accumulate(map(len, parts))]
        self._start_array = np.array(self._starts)  # bisecting one index is quicker in the list
        hashes = {part.metadata.graph_hash for part in parts}
        self.metadata = replace(
            parts[0].metadata,
            graph_hash=hashes.pop() if len(hashes) == 1 else "",
            dtype=tuple(dtype_codes(root)),
            num_elements=len(self),
            finalized=all(part.metadata.finalized for part in parts),
        )
        self.threads = max(part.threads for part in parts)
        self.can_seek = all(part.can_seek for part in parts)
        self.concurrent_reads = max(part.concurrent_reads for part in parts)
        self.is_computed = any(part.is_computed for part in parts)
        self.growth = max(part.growth for part in parts)

    @property
    def stored(self) -> StoredSnapshot:
        return self.parts[0].stored

    @property
    def all_stored(self) -> Sequence[StoredSnapshot]:
        return list(dict.fromkeys(stored for part in self.parts for stored in part.all_stored))

    def __len__(self) -> int:
        return self._starts[-1]

    def close(self) -> None:
        for part in self.parts:
            part.close()

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        start, stop, _ = slice(start, stop).indices(len(self))
        while start < stop:
            part, first = self._locate(start)
            count = min(stop - start, len(part) - first)
            yield from part.scan(first, first + count, selection)
            start += count

    def scan_at(self, indices: Array, selection: Selection = None) -> Iterator[Column]:
        owners = self._owners(indices)
        edges = np.flatnonzero(np.diff(owners)) + 1
        is_scattered = len(edges) * _MIN_MEAN_RUN > len(indices)
        if is_scattered and (np.diff(indices) < 0).any():
            yield from self.take_in_pieces(indices, selection)
            return
        for start, stop in pairwise([0, *edges.tolist(), len(indices)]):
            owner = owners[start]
            yield from self.parts[owner].scan_at(
                indices[start:stop] - self._starts[owner], selection
            )

    def read(self, start: int, stop: int, selection: Selection = None) -> Column:
        if start < stop:
            part, first = self._locate(start)
            if first + stop - start <= len(part):
                return part.read(first, first + stop - start, selection)
        return super().read(start, stop, selection)

    def take(self, indices: Array, selection: Selection = None) -> Column:
        owners = self._owners(indices)
        if self._common is not None:
            return self._common.take(self._in_common(indices, owners), selection)
        order = owners.argsort(kind="stable")
        inner = (indices - self._start_array[owners])[order]
        counts = np.bincount(owners)
        pieces, done = [], 0
        for owner in counts.nonzero()[0].tolist():
            pieces.append(self.parts[owner].take(inner[done : done + counts[owner]], selection))
            done += counts[owner]
        return pieces[0] if len(pieces) == 1 else columns.interleave(pieces, order.argsort())

    def record_reader(self, selection: Selection = None) -> Callable[[int], Any]:
        readers = [part.record_reader(selection) for part in self.parts]
        starts, ends = self._starts, self._starts[1:]

        def read_record(index: int) -> Any:
            owner = bisect_right(ends, index)
            return readers[owner](index - starts[owner])

        return read_record

    def open_tensor(self, index: int, path: Path) -> FlatTensor | None:
        part, position = self._locate(index)
        return part.open_tensor(position, path)

    def lengths(self, path: Path) -> Array:
        return np.concatenate([part.lengths(path) for part in self.parts])

    def statistics(self, paths: Sequence[Path]) -> Statistics | None:
        found = [
            part.statistics(paths) or Statistics(np.array([0, len(part)]), {})
            for part in self.parts
            if len(part)
        ]
        return concat_statistics(found) if found else None

    def mean_record_bytes(self) -> int:
        return self._mean_record_bytes

    def block_record_bytes(self) -> int:
        total = sum(len(part) * part.block_record_bytes() for part in self.parts)
        return total // max(len(self), 1)

    def stored_path(self, path: Path) -> Path:
        return self.parts[0].stored_path(path)

    @cached_property
    def _mean_record_bytes(self) -> int:
        return sum(len(part) * part.mean_record_bytes() for part in self.parts) // max(len(self), 1)

    @cached_property
    def _common(self) -> Source | None:
        """The one source that all the parts read, if any. Then one `take` serves them all."""
        first, *others = (part.source if isinstance(part, Subset) else part for part in self.parts)
        return first if all(other is first for other in others) else None

    def _in_common(self, indices: Array, owners: Array) -> Array:
        found: Array = indices - self._start_array[owners]
        for owner in np.bincount(owners).nonzero()[0].tolist():
            if isinstance(part := self.parts[owner], Subset):
                places = (owners == owner).nonzero()[0]
                found[places] = part.rows.at(found[places])
        return found

    def _locate(self, index: int) -> tuple[Source, int]:
        """The part that holds a record, and the record's index there."""
        owner = bisect_right(self._starts, index) - 1
        return self.parts[owner], index - self._starts[owner]

    def _owners(self, indices: Array) -> Array:
        return self._start_array[1:].searchsorted(indices, "right")
