"""Saving every record of which all the fields still verify."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from snapshot._formats.native.repair.run_history import RunHistory
from snapshot._formats.native.repair.track_salvage import Saved, TrackSalvage
from snapshot._formats.native.spec.entries import top_names, union_of
from snapshot._model.columns import Column, Group, layout, rows
from snapshot._model.types import Node, Struct
from snapshot._model.types.mismatch import Key
from snapshot._progress import Progress
from snapshot._storage import Folder


class Salvage:
    """What is left of a run's snapshot; by default, of the last commit's.

    Once `columns` is exhausted, `lost` and `problems` say what it could not give.
    """

    def __init__(self, folder: Folder, run: str | None, threads: int) -> None:
        history = RunHistory(folder)
        self.run = history.choose(run)
        self._plan = plan = history.plan(self.run, is_chosen=run is not None)
        used = {self.run} | {piece.name.partition("/")[0] for piece in plan.pieces}
        self.other_runs = tuple(
            r.id for r in history.runs.values() if r.shards and r.id not in used
        )
        self.attrs: dict[str, Any] = {}
        self.graph_hash = ""
        for manifest in plan.manifests:
            self.attrs |= manifest.attrs
            self.graph_hash = manifest.graph_hash or self.graph_hash
        self._tracks = [TrackSalvage(folder, plan, track, threads) for track in plan.tracks]
        self.lost: list[range] = []
        self.problems = list(plan.problems)

    def columns(self, progress: Progress) -> Iterator[tuple[Node, Column]]:
        root = self._plan.root
        yield root, layout.empty(root)
        total = sum(piece.num_records for piece in self._plan.tracks[0][1])
        for shares in _overlaps([iter(track) for track in self._tracks]):
            yield _side_by_side(shares, root)
            progress(shares[0].records.stop, total)
        progress(total, total)
        self.lost = union_of(gap for track in self._tracks for gap in track.lost)
        # A shard that serves several tracks is found damaged by each.
        self.problems += dict.fromkeys(p for track in self._tracks for p in track.problems)


def _overlaps(tracks: list[Iterator[Saved]]) -> Iterator[list[Saved]]:
    """The runs of records that every track has saved."""
    held = [next(track, None) for track in tracks]
    while len(found := [saved for saved in held if saved is not None]) == len(tracks):
        start = max(saved.records.start for saved in found)
        stop = min(saved.records.stop for saved in found)
        if start < stop:
            yield [_cut(saved, range(start, stop)) for saved in found]
        held = [
            saved if saved.records.stop > stop else next(track, None)
            for saved, track in zip(found, tracks, strict=True)
        ]
    for track in tracks:
        deque(track, 0)  # so that it accounts for all its losses


def _cut(saved: Saved, records: range) -> Saved:
    first = saved.records.start
    return Saved(
        records, saved.node, rows(saved.column, records.start - first, records.stop - first)
    )


def _side_by_side(shares: list[Saved], root: Node) -> tuple[Node, Column]:
    if len(shares) == 1:
        return shares[0].node, shares[0].column
    members: dict[Key, tuple[Node, Column]] = {}
    for _, node, column in shares:
        assert isinstance(node, Struct) and isinstance(column, Group)
        members |= dict(
            zip(node.members, zip(node.children, column.children, strict=True), strict=True)
        )
    names = top_names(root)
    nodes, children = zip(*(members[name] for name in names or ()), strict=True)
    return Struct(names, nodes), Group(children)
