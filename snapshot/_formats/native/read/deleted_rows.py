"""Which rows are deleted, and where that leaves the others."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from snapshot._formats.native.spec.bitmaps import decode_bitmap
from snapshot._formats.native.spec.entries import ShardEntry
from snapshot._model import columns
from snapshot._model.columns import Column
from snapshot._model.types.dtypes import Array
from snapshot._storage import Folder
from snapshot._threads import map_threaded
from snapshot.errors import CorruptError, NotFoundError

# A list is quicker to search than an array, but takes five times the memory.
_MAX_LISTED_ROWS = 1 << 18


def read_deleted(folder: Folder, shard: ShardEntry) -> Array:
    """The shard's deleted rows, in ascending order."""
    if (listed := shard.deletions) is None:
        return np.empty(0, np.int64)
    try:
        data = listed.unsaved or folder.open(listed.name).read(listed.offset, listed.size_bytes)
        return decode_bitmap(data, listed, shard.num_records)
    except NotFoundError:
        reason = (
            "the list of deleted rows is missing; if `gc` has run since, open the snapshot again"
        )
    except ValueError as error:
        reason = f"the list of deleted rows is damaged: {error}"
    raise CorruptError(reason, file=folder.path_of(listed.name), offset=listed.offset)


class RowMap:
    """Between stored rows and records, which are the rows that are not deleted."""

    def __init__(self, deleted: Array) -> None:
        self.deleted = deleted
        self._records_before = deleted - np.arange(len(deleted))

    @classmethod
    def read(cls, folder: Folder, shards: Sequence[ShardEntry]) -> "RowMap":
        """Of the shards end to end."""
        starts = accumulate((shard.num_records for shard in shards), initial=0)
        touched = [pair for pair in zip(shards, starts, strict=False) if pair[0].deletions]
        found = map_threaded(
            lambda pair: read_deleted(folder, pair[0]) + pair[1], touched, folder.concurrent_reads
        )
        return cls(np.concatenate([np.empty(0, np.int64), *found]))

    def rows_of(self, records: Array) -> Array:
        rows: Array = records + self._records_before.searchsorted(records, "right")
        return rows

    def row_of(self, record: int) -> int:
        return record + bisect_right(self._records_before.data, record)

    def searchable(self) -> Sequence[int]:
        """The number of records before each deleted row, for doing as `row_of` does many times."""
        is_short = len(self.deleted) <= _MAX_LISTED_ROWS
        counts: Sequence[int] = (
            self._records_before.tolist() if is_short else self._records_before.data
        )
        return counts

    def count_records(self, rows: Array) -> Array:
        """How many records lie before each row."""
        counts: Array = rows - self.deleted.searchsorted(rows)
        return counts

    def records_in(self, rows: range, first_record: int = 0) -> range:
        start, stop = self.count_records(np.array([rows.start, rows.stop])).tolist()
        return range(first_record + start, first_record + stop)

    def drop_deleted(self, piece: Column, rows: range) -> Column:
        """`piece` holds those rows."""
        low, high = self.deleted.searchsorted([rows.start, rows.stop])
        if low == high:
            return piece
        is_live = np.ones(len(rows), bool)
        is_live[self.deleted[low:high] - rows.start] = False
        return columns.compress(piece, is_live)
