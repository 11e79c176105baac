"""Choosing which shards a compaction writes again."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from snapshot._formats.native.spec.entries import Placed, ShardEntry

# A shard is small if this many of it would fit in a full one.
_SMALL_SHARE = 32


class Rewrite(NamedTuple):
    """Shards to replace by new ones with these fields, or with whole records if `names` is None."""

    replaced: list[Placed]
    names: tuple[str, ...] | None

    @property
    def records(self) -> range:
        stop = max(placed.records.stop for placed in self.replaced)
        return range(self.replaced[0].records.start, stop)


def plan_compaction(layout: list[Placed], max_shard_bytes: int) -> Iterator[Rewrite]:
    """A shard is written again if it holds waste, or if it is small and has one to join."""

    def is_unsound(placed: Placed) -> bool:
        shard = placed.shard
        is_small = shard.size_bytes * _SMALL_SHARE < max_shard_bytes
        return _holds_waste(shard) or (is_small and shard.raw_bytes < max_shard_bytes)

    for is_whole, stretches in groupby(_stretches(layout), lambda s: all(map(is_unsound, s))):
        shards = [placed for stretch in stretches for placed in stretch]
        for rewrite in [Rewrite(shards, None)] if is_whole else _by_fields(shards, is_unsound):
            if len(rewrite.replaced) > 1 or _holds_waste(rewrite.replaced[0].shard):
                yield rewrite


def _holds_waste(shard: ShardEntry) -> bool:
    return shard.deletions is not None or (shard.fields is not None and shard.fields.has_unused)


def _stretches(layout: list[Placed]) -> list[list[Placed]]:
    """The shards in groups, cut at each record where every field starts a new shard."""
    stretches: list[list[Placed]] = []
    reached = 0
    for placed in layout:
        if placed.records.start == reached:
            stretches.append([])
        stretches[-1].append(placed)
        reached = max(reached, placed.records.stop)
    return stretches


def _by_fields(layout: list[Placed], is_unsound: Callable[[Placed], bool]) -> list[Rewrite]:
    """The runs of unsound shards that follow each other and supply the same fields."""
    rewrites = []
    ending: dict[tuple[frozenset[str], int], Rewrite] = {}
    for placed in filter(is_unsound, layout):
        names = None if placed.shard.fields is None else placed.shard.fields.names
        fields = frozenset(names or ())
        if (rewrite := ending.pop((fields, placed.records.start), None)) is None:
            rewrites.append(rewrite := Rewrite([], names))
        rewrite.replaced.append(placed)
        ending[fields, placed.records.stop] = rewrite
    return rewrites
