"""What the views of one source have in common."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from snapshot._formats.base import StoredSnapshot
from snapshot._formats.source import Source
from snapshot._model.columns import Column
from snapshot._model.types import Node
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path

# The index of each of a column's rows.
Records: TypeAlias = range | Array


class View(Source):
    """Has the length, the facts and the costs of `source`, unless a subclass says otherwise.

    A view whose work on a record can fail, or is costly, passes `scan_at` on to its source. The
    default would also work on the records between those that are asked for.
    """

    def __init__(self, source: Source, root: Node) -> None:
        self.source = source
        self.root = root
        self.attrs = source.attrs
        self.metadata = source.metadata
        self.threads = source.threads
        self.can_seek = source.can_seek
        self.concurrent_reads = source.concurrent_reads
        self.is_whole = source.is_whole
        self.is_computed = source.is_computed
        self.growth = source.growth

    @property
    def stored(self) -> StoredSnapshot:
        return self.source.stored

    @property
    def all_stored(self) -> Sequence[StoredSnapshot]:
        return self.source.all_stored

    def __len__(self) -> int:
        return len(self.source)

    def close(self) -> None:
        self.source.close()

    def lengths(self, path: Path) -> Array:
        return self.source.lengths(path)

    def indices(self) -> Array:
        return self.source.indices()

    def mean_record_bytes(self) -> int:
        return self.source.mean_record_bytes()

    def block_record_bytes(self) -> int:
        return self.source.block_record_bytes()

    def stored_path(self, path: Path) -> Path:
        return self.source.stored_path(path)


def numbered(pieces: Iterable[Column], records: int | Array) -> Iterator[tuple[Column, Records]]:
    """Each piece with its records' indices, given all of those or the first of a run."""
    done = 0

    def number(piece: Column) -> tuple[Column, Records]:
        nonlocal done
        start, done = done, done + len(piece)
        if isinstance(records, int):
            return piece, range(records + start, records + done)
        return piece, records[start:done]

    return map(number, pieces)
