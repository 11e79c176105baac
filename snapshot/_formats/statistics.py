"""What is known of the values in runs of records, so that a filter can skip them unread."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from snapshot._model import columns
from snapshot._model.columns import Column
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path

UNKNOWN_COUNT = -1


@dataclass(frozen=True)
class FieldStatistics:
    """Of one scalar field. Everything has one row for each zone.

    `minimum` and `maximum` have the field's type, but are not nullable. They bound every value but
    nulls, NaN and NaT, and need not be tight. Strings compare by their bytes. Where `has_bounds` is
    false they mean nothing. Every row is still a valid value: text is cut between characters.
    """

    minimum: Column
    maximum: Column
    has_bounds: Array
    # Exact, or `UNKNOWN_COUNT`. A field within a dict or tuple that is null counts as null.
    null_count: Array
    # Whether there may be a NaN or a NaT.
    has_nan: Array

    def take(self, zones: Array) -> "FieldStatistics":
        return FieldStatistics(
            columns.take(self.minimum, zones),
            columns.take(self.maximum, zones),
            self.has_bounds[zones],
            self.null_count[zones],
            self.has_nan[zones],
        )

    def unknown(self, count: int) -> "FieldStatistics":
        """That many zones of this field, of which nothing is known."""
        return replace(
            self.take(np.zeros(count, np.int64)),
            has_bounds=np.zeros(count, bool),
            null_count=np.full(count, UNKNOWN_COUNT),
        )


@dataclass(frozen=True)
class Statistics:
    """Zone `n` is records `starts[n]` to `starts[n + 1]`. The zones, one or more, cover them all.

    `fields` may leave out a field of which nothing is known.
    """

    starts: Array
    fields: Mapping[Path, FieldStatistics]

    @property
    def num_zones(self) -> int:
        return len(self.starts) - 1

    def narrowed(self, starts: Array) -> "Statistics":
        """The statistics of some of the records, among which the zones start at `starts`."""
        return self._of_parts(np.flatnonzero(np.diff(starts)), np.unique(starts))

    def refined(self, starts: Array) -> "Statistics":
        """The same records in smaller zones. `starts` has the present ones among its own."""
        return self._of_parts(self.starts.searchsorted(starts[:-1], "right") - 1, starts)

    def _of_parts(self, zones: Array, starts: Array) -> "Statistics":
        """Each new zone has some of the records of one of `zones`."""
        before, after = np.diff(self.starts)[zones], np.diff(starts)

        def narrow(field: FieldStatistics) -> FieldStatistics:
            nulls = field.null_count[zones]
            cases = [(nulls == 0) | (before == after), nulls == before]
            counts = np.select(cases, [nulls, after], UNKNOWN_COUNT)
            return replace(field.take(zones), null_count=counts)

        return Statistics(starts, {path: narrow(field) for path, field in self.fields.items()})


def zip_statistics(parts: Sequence[Statistics]) -> Statistics:
    """The statistics of different fields of the same records, side by side."""
    starts = np.unique(np.concatenate([part.starts for part in parts]))
    refined = (part.refined(starts).fields for part in parts)
    return Statistics(starts, {path: field for part in refined for path, field in part.items()})


def concat_statistics(parts: Sequence[Statistics]) -> Statistics:
    """The statistics of the parts' records, end to end."""

    def join(path: Path, like: FieldStatistics) -> FieldStatistics:
        found = (part.fields.get(path) or like.unknown(part.num_zones) for part in parts)
        members = zip(*(vars(field).values() for field in found), strict=True)
        return FieldStatistics(*map(np.concatenate, members))

    known = {path: field for part in parts for path, field in part.fields.items()}
    starts = columns.offsets_of(np.concatenate([np.diff(part.starts) for part in parts]))
    return Statistics(starts, {path: join(path, like) for path, like in known.items()})
