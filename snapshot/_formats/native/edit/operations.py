"""The operations of an edit. Each changes the draft in one step, at its end, or not at all."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from snapshot._formats.native.edit import changes
from snapshot._formats.native.edit.compaction import plan_compaction
from snapshot._formats.native.edit.draft import Draft
from snapshot._formats.native.edit.saved_parts import digest_column
from snapshot._formats.native.read.deleted_rows import read_deleted
from snapshot._formats.native.spec.entries import Placed, top_names, union_of
from snapshot._formats.native.write.part import Part, work_of
from snapshot._model import columns
from snapshot._model.columns import Column, Group
from snapshot._model.columns.conform import conform
from snapshot._model.columns.selection import project, select
from snapshot._model.types import Node
from snapshot._model.types.dtypes import Array
from snapshot._progress import Progress

# Seals columns of one type as a part of the draft's run.
WritePart: TypeAlias = Callable[[Node, Iterable[Column]], Part]


def add_fields(draft: Draft, added: Node, parts: Sequence[Part], identity: object) -> None:
    """The parts have a value for each record, in order. `identity` differs if the values do."""
    shards = [shard for part in parts for shard in work_of(part).shards]
    manifest = changes.add_fields(draft.manifest, added, shards)
    draft.apply("add_fields", manifest, parts, (top_names(added), identity))


def drop_fields(draft: Draft, names: Sequence[str]) -> None:
    draft.apply("drop_fields", changes.drop_fields(draft.manifest, set(names)), detail=names)


def rename_fields(draft: Draft, names: Mapping[str, str]) -> None:
    draft.apply("rename_fields", changes.rename_fields(draft.manifest, names), detail=names)


def set_attrs(draft: Draft, attrs: dict[str, Any]) -> None:
    draft.apply("attrs", replace(draft.manifest, attrs=attrs))


def delete(draft: Draft, records: Array) -> None:
    """`records` ascend."""
    manifest = changes.delete(draft.manifest, records, partial(read_deleted, draft.folder))
    draft.apply("delete", manifest, detail=digest_column(records))


def update(draft: Draft, records: Array, node: Node, values: Column, write: WritePart) -> None:
    """Write some fields again, for the shards that hold any of `records`, which ascend.

    `node` is the type of `values`: a dict of those fields, which also holds their present values.
    """
    assert isinstance(values, Group)
    layout, parts = changes.layout_of(draft.manifest), []
    updated = changes.members_of(node)
    for (name, member), column in zip(updated.items(), values.children, strict=True):
        kept, touched = _split(layout, partial(_is_touched, name, records))
        layout = kept + changes.without_fields(touched, {name})
        wanted = changes.dict_of({name: member})
        for held in union_of(placed.records for placed in touched):
            parts.append(write(wanted, _patched(draft, wanted, held, records, Group((column,)))))
            layout += changes.new_layer(work_of(parts[-1]).shards, (name,), held.start)
    root = changes.dict_of(changes.members_of(draft.manifest.root) | updated)
    detail = list(updated), digest_column(records), digest_column(values)
    draft.apply("update", changes.with_layout(draft.manifest, root, layout), parts, detail)


def _is_touched(name: str, records: Array, placed: Placed) -> bool:
    assert placed.shard.fields is not None
    return name in placed.shard.fields.names and len(changes.within(records, placed.records)) > 0


def _split(
    layout: list[Placed], is_chosen: Callable[[Placed], bool]
) -> tuple[list[Placed], list[Placed]]:
    """The shards that are not chosen, and those that are."""
    others: list[Placed] = []
    chosen: list[Placed] = []
    for placed in layout:
        (chosen if is_chosen(placed) else others).append(placed)
    return others, chosen


def _patched(
    draft: Draft, wanted: Node, held: range, records: Array, values: Column
) -> Iterator[Column]:
    """The `held` records' fields, with `values` in the place of those of `records`."""
    selection = select((name,) for name in changes.members_of(wanted))
    stored, start = project(draft.manifest.root, selection), held.start
    for piece in draft.source.scan(held.start, held.stop, selection):
        piece = conform(piece, stored, wanted)
        low, high = records.searchsorted([start, start + len(piece)]).tolist()
        if low < high:
            order = np.arange(len(piece))
            order[records[low:high] - start] = len(piece) + np.arange(high - low)
            piece = columns.take(columns.concat([piece, columns.rows(values, low, high)]), order)
        start += len(piece)
        yield piece


def compact(draft: Draft, max_shard_bytes: int, write: WritePart, progress: Progress) -> None:
    manifest, layout = draft.manifest, changes.layout_of(draft.manifest)
    rewrites = list(plan_compaction(layout, max_shard_bytes))
    if not rewrites:
        return
    done, total = 0, sum(len(rewrite.records) for rewrite in rewrites)

    def counted(piece: Column) -> Column:
        nonlocal done
        done += len(piece)
        progress(done, total)
        return piece

    replaced = {placed.shard.name for rewrite in rewrites for placed in rewrite.replaced}
    layout, parts = [placed for placed in layout if placed.shard.name not in replaced], []
    for rewrite in rewrites:
        records, names = rewrite.records, rewrite.names
        selection = None if names is None else select((name,) for name in names)
        pieces = draft.source.scan(records.start, records.stop, selection)
        parts.append(write(project(manifest.root, selection), map(counted, pieces)))
        layout += changes.new_layer(work_of(parts[-1]).shards, names, records.start)
    draft.apply("compact", changes.with_layout(manifest, manifest.root, layout), parts)
