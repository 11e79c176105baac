"""A source that watches its reads, and knows the statistics of what it holds."""

import numpy as np

import snapshot
from snapshot._api.read.snapshot import source_of
from snapshot._formats.source import Source
from snapshot._formats.statistics import FieldStatistics, Statistics
from snapshot._model.columns.selection import node_at
from snapshot._model.python.encode import Context, encoder_for
from snapshot._model.types import with_nullable
from snapshot._views.base import View

BOUND_CHARACTERS = 4


class Watched(View):
    """Records each `scan` and `take`. With `zone`, it has statistics for runs of that length."""

    def __init__(self, source, zone=None):
        super().__init__(source, source.root)
        self.zone = zone
        self.scans, self.takes, self.selections = [], [], set()

    @property
    def num_read(self):
        return sum(map(len, self.scans + self.takes))

    def scan(self, start=0, stop=None, selection=None):
        self.scans.append(range(len(self))[start:stop])
        self.selections.add(selection)
        return self.source.scan(start, stop, selection)

    def take(self, indices, selection=None):
        self.takes.append(indices)
        self.selections.add(selection)
        return self.source.take(indices, selection)

    def statistics(self, paths):
        if self.zone is None:
            return None
        starts = np.append(np.arange(0, len(self), self.zone), len(self))
        return Statistics(starts, {path: self._summarize(path, starts) for path in paths})

    def _summarize(self, path, starts):
        read = self.source.record_reader()
        values = [_value_at(read(index), path) for index in range(len(self))]
        zones = np.split(np.fromiter(values, object), starts[1:-1])
        ordered = [
            [value for value in zone if value is not None and value == value] for zone in zones
        ]
        filler = next(value for value in values if value is not None)
        encoder = encoder_for(with_nullable(node_at(self.root, path), False), Context(True))
        lows = [_lower(min(zone, default=filler)) for zone in ordered]
        highs = [_upper(max(zone, default=filler)) for zone in ordered]
        return FieldStatistics(
            encoder.assemble(list(map(encoder.encode, lows))),
            encoder.assemble(list(map(encoder.encode, highs))),
            has_bounds=np.array(list(map(bool, ordered))),
            null_count=np.array([sum(value is None for value in zone) for zone in zones]),
            has_nan=np.array([any(value != value for value in zone) for zone in zones]),
        )


def _value_at(record, path):
    for key in path:
        record = None if record is None else record[key]
    return record


def _lower(value):
    return value[:BOUND_CHARACTERS] if isinstance(value, str) else value


def _upper(value):
    is_long = isinstance(value, str) and len(value) > BOUND_CHARACTERS
    return value[:BOUND_CHARACTERS] + "\U0010ffff" if is_long else value


class Counting(Source):
    """Any number of records, each of which is its own index."""

    can_seek, threads, stored = True, 1, None
    root = snapshot.Field("int64")
    metadata = snapshot.Metadata("", "", 0, 0, (), 0, True)

    def __init__(self, length):
        self.length, self.attrs = length, {}

    def __len__(self):
        return self.length

    def scan(self, start=0, stop=None, selection=None):
        stop = self.length if stop is None else stop
        return (np.arange(n, min(n + 1000, stop)) for n in range(start, stop, 1000))

    def take(self, indices, selection=None):
        return indices.copy()

    def close(self):
        pass


def counting(length):
    return snapshot.Snapshot(Counting(length))


def watch(snap, zone=None):
    """The same records, and the source that watches them being read."""
    source = Watched(source_of(snap), zone)
    return snapshot.Snapshot(source), source


def stored(path, records, **options):
    snapshot.write(path, records, **options)
    return snapshot.open(path)


def ids(snap):
    return snap.select("id")[:]["id"].tolist()
