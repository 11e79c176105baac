"""What each kind of edit does to a manifest. Nothing here touches a file."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from snapshot._formats.native.read.deleted_rows import RowMap
from snapshot._formats.native.spec.bitmaps import encode_bitmap
from snapshot._formats.native.spec.entries import (
    FieldMap,
    Placed,
    ShardEntry,
    end_to_end,
    place_shards,
    top_names,
)
from snapshot._formats.native.spec.manifest import Edits, Manifest
from snapshot._model.types import Node, Struct, check_limits
from snapshot._model.types.dtypes import Array


def as_edited(manifest: Manifest) -> Manifest:
    """The same snapshot, with the size noted that fixes its block order."""
    edits = manifest.edits or Edits()
    if edits.block_record_bytes is None and manifest.num_records:
        edits = edits._replace(block_record_bytes=manifest.raw_bytes // manifest.num_records)
    return replace(manifest, edits=edits)


def layout_of(manifest: Manifest) -> list[Placed]:
    """The shards in their places. Where the records are dicts, each lists its fields."""
    names = top_names(manifest.root)
    whole = FieldMap(names, names) if names else None
    return [
        Placed(records, shard if shard.fields else shard._replace(fields=whole))
        for records, shard in place_shards(manifest.tracks)
    ]


def with_layout(manifest: Manifest, root: Node, layout: Iterable[Placed]) -> Manifest:
    """The opposite of `layout_of`."""
    check_limits(root)
    names = set(top_names(root) or ())

    @cache
    def is_whole(fields: FieldMap | None) -> bool:
        if fields is None or fields.has_unused:
            return False
        return fields.names == fields.stored_names and set(fields.names) == names

    ordered = (shard for _, shard in sorted(layout, key=lambda placed: placed.records.start))
    shards = tuple(s._replace(fields=None) if is_whole(s.fields) else s for s in ordered)
    return replace(manifest, root=root, shards=shards)


def new_layer(
    shards: Iterable[ShardEntry], names: tuple[str, ...] | None, start: int
) -> list[Placed]:
    """Shards that were just written with those fields, for the records from `start` on."""
    fields = FieldMap(names, names) if names else None
    return end_to_end((shard._replace(fields=fields) for shard in shards), start)


def without_fields(layout: Iterable[Placed], names: Collection[str]) -> list[Placed]:
    """A shard that is left with no field goes too."""

    def shrink(fields: FieldMap) -> FieldMap:
        kept = {new: old for new, old in zip(*fields[:2], strict=True) if new not in names}
        has_unused = fields.has_unused or len(kept) < len(fields.names)
        return FieldMap(tuple(kept), tuple(kept.values()), has_unused)

    return _remap(layout, shrink)


def _remap(layout: Iterable[Placed], change: Callable[[FieldMap], FieldMap]) -> list[Placed]:
    change = cache(change)
    return [
        Placed(records, shard._replace(fields=fields))
        for records, shard in layout
        if shard.fields and (fields := change(shard.fields)).names
    ]


def members_of(root: Node) -> dict[str, Node]:
    """For records that are dicts."""
    assert isinstance(root, Struct) and root.names is not None
    return dict(zip(root.names, root.children, strict=True))


def dict_of(members: Mapping[str, Node]) -> Struct:
    return Struct(tuple(members), tuple(members.values()))


def add_fields(manifest: Manifest, added: Node, shards: Sequence[ShardEntry]) -> Manifest:
    """A field that is there already is replaced, and keeps its place."""
    members = members_of(added)
    layout = without_fields(layout_of(manifest), members) + new_layer(shards, tuple(members), 0)
    return with_layout(manifest, dict_of(members_of(manifest.root) | members), layout)


def drop_fields(manifest: Manifest, names: Collection[str]) -> Manifest:
    kept = {name: node for name, node in members_of(manifest.root).items() if name not in names}
    return with_layout(manifest, dict_of(kept), without_fields(layout_of(manifest), names))


def rename_fields(manifest: Manifest, names: Mapping[str, str]) -> Manifest:
    def rename(fields: FieldMap) -> FieldMap:
        return fields._replace(names=tuple(names.get(name, name) for name in fields.names))

    members = {names.get(name, name): node for name, node in members_of(manifest.root).items()}
    return with_layout(manifest, dict_of(members), _remap(layout_of(manifest), rename))


def delete(
    manifest: Manifest, records: Array, read_deleted: Callable[[ShardEntry], Array]
) -> Manifest:
    """`records` ascend. A shard that is left with none goes too."""
    shards = []
    for held, shard in place_shards(manifest.tracks):
        own = within(records, held) - held.start
        if not len(own):
            shards.append(shard)
        elif len(own) < len(held):
            earlier = read_deleted(shard)
            rows = np.concatenate([earlier, RowMap(earlier).rows_of(own)])
            shards.append(shard._replace(deletions=encode_bitmap(rows, shard.num_records)))
    assert manifest.edits is not None
    edits = manifest.edits._replace(num_deleted=manifest.edits.num_deleted + len(records))
    return replace(manifest, shards=tuple(shards), edits=edits)


def within(records: Array, bounds: range) -> Array:
    """Those of some ascending indices."""
    return records[slice(*records.searchsorted([bounds.start, bounds.stop]))]
