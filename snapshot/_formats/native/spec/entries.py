"""What the metadata says of each shard, and how the shards of an edited snapshot fit together.

A field's values are those of the shards that supply it, in order, less their deleted rows.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from snapshot._model.types import Node, Struct


class FieldMap(NamedTuple):
    """The top-level fields that a shard supplies, and what its header calls them."""

    names: tuple[str, ...]
    stored_names: tuple[str, ...]
    has_unused: bool = False  # whether it stores others too


class Deletions(NamedTuple):
    """Where the bitmap of a shard's deleted rows is."""

    name: str
    offset: int
    size_bytes: int
    checksum: int
    num_rows: int
    unsaved: bytes = b""  # the bitmap itself, until a commit gives it a file


class ShardEntry(NamedTuple):
    name: str
    size_bytes: int
    num_records: int  # deleted ones included
    checksum: int  # of its last frame
    index_offset: int  # 0 while the shard is not sealed
    raw_bytes: int
    fields: FieldMap | None = None  # None if it holds whole records, under their names
    deletions: Deletions | None = None

    @property
    def num_live(self) -> int:
        return self.num_records - (self.deletions.num_rows if self.deletions else 0)


class Track(NamedTuple):
    """The fields that come from the same shards. `names` is None if that is all of a record."""

    names: tuple[str, ...] | None
    shards: tuple[ShardEntry, ...]


class Placed(NamedTuple):
    """A shard, and which of the snapshot's records it has values for."""

    records: range
    shard: ShardEntry


def top_names(root: Node) -> tuple[str, ...] | None:
    """The keys of the records, if each of them is a dict."""
    return root.names if isinstance(root, Struct) and not root.nullable else None


def tracks_of(root: Node, shards: tuple[ShardEntry, ...]) -> list[Track]:
    """Raises `ValueError` if a shard supplies what the records do not have."""
    maps = list(dict.fromkeys(shard.fields for shard in shards if shard.fields is not None))
    if not maps:
        return [Track(None, shards)]
    suppliers: dict[str, list[int]] = {name: [] for name in top_names(root) or ()}
    for number, (names, stored_names, _) in enumerate(maps):
        is_paired = len(names) == len(stored_names) == len(set(names)) == len(set(stored_names))
        if not (names and is_paired and suppliers.keys() >= set(names)):
            raise ValueError("a shard's fields are not the schema's")
        for name in names:
            suppliers[name].append(number)
    groups: dict[tuple[int, ...], list[str]] = {}
    for name, numbers in suppliers.items():
        groups.setdefault(tuple(numbers), []).append(name)
    tracks = []
    for key, group in groups.items():
        own = {None, *(maps[number] for number in key)}
        tracks.append(Track(tuple(group), tuple(s for s in shards if s.fields in own)))
    return tracks


def place_shards(tracks: Sequence[Track]) -> list[Placed]:
    """Each shard once, by its first record. Raises `ValueError` unless the tracks line up."""
    places: dict[str, Placed] = {}
    lengths = set()
    for track in tracks:
        placed = end_to_end(track.shards)
        lengths.add(placed[-1].records.stop if placed else 0)
        for place in placed:
            if places.setdefault(place.shard.name, place).records != place.records:
                raise ValueError("a shard's fields are not those of the same records")
    if len(lengths) > 1:
        raise ValueError("the fields differ in their number of records")
    return sorted(places.values(), key=lambda place: place.records.start)


def end_to_end(shards: Iterable[ShardEntry], start: int = 0) -> list[Placed]:
    placed = []
    for shard in shards:
        placed.append(Placed(range(start, start + shard.num_live), shard))
        start += shard.num_live
    return placed


def union_of(ranges: Iterable[range]) -> list[range]:
    """The same numbers in the fewest ranges, in order."""
    joined: list[range] = []
    for records in sorted(filter(None, ranges), key=lambda records: records.start):
        if joined and records.start <= joined[-1].stop:
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, records.stop))
        else:
            joined.append(records)
    return joined
