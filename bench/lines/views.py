"""Making a view, and reading through one."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import snapshot
from bench import disk, names, tables
from bench.data import Data, Indices
from bench.dataset_peers import hugging_face_folder, lance_folder, open_hugging_face, open_lance
from bench.formats import OURS
from bench.goals import Goal
from bench.lines.access import CHECK_SEED, TAKE_SIZE, serving
from bench.lines.bulk import reading
from bench.lines.line import Question, WorkloadLine
from bench.results import Measurement
from bench.timing import Rounds, race

_DIRECT = "without the view"
_LEAST_SCORE = 0.5
_CONDITION = pc.field("score") > _LEAST_SCORE
_FETCHES, _TAKES = 2_000, 16
_HUGGING_FACE_BATCH = 100_000

# Given a snapshot and its workload: a view, and where each of the view's records is in both.
MakeView = Callable[[snapshot.Snapshot, Data], tuple[snapshot.Snapshot, Indices]]


def _filtered(snap: snapshot.Snapshot, data: Data) -> tuple[snapshot.Snapshot, Indices]:
    return snap.filter(_CONDITION), _matches(data)


def _shuffled(snap: snapshot.Snapshot, data: Data) -> tuple[snapshot.Snapshot, Indices]:
    view = snap.shuffle()
    return view, view.indices


def _joined(snap: snapshot.Snapshot, data: Data) -> tuple[snapshot.Snapshot, Indices]:
    middle = len(data) // 2
    halves = [snap.subset(slice(middle, None)), snap.subset(slice(middle))]
    return snapshot.concat(halves), np.roll(np.arange(len(data)), -middle)


def _chained(snap: snapshot.Snapshot, data: Data) -> tuple[snapshot.Snapshot, Indices]:
    view = snap.filter(_CONDITION).split({"train": 0.9, "test": 0.1})["train"].shuffle()
    return view, np.searchsorted(data.columns["id"], view.select("id")[:]["id"])


def filter_records(data: Data, rounds: Rounds) -> Measurement:
    snap, lance = snapshot.open(OURS.file(data)), open_lance(lance_folder(data))
    hugging_face = open_hugging_face(hugging_face_folder(data))
    find_in_lance = partial(lance.to_table, columns=[], filter=_CONDITION, with_row_id=True)
    find_in_hugging_face = partial(_filter_hugging_face, hugging_face)

    expected = _matches(data)
    tables.check(np.array_equal(snap.filter(_CONDITION).indices, expected), "other records")
    tables.check(np.array_equal(find_in_lance()["_rowid"], expected), "Lance found other records")
    found = find_in_hugging_face().select_columns("id")[:1_000]["id"]
    tables.check(np.array_equal(found, data.columns["id"][expected[:1_000]]), "other records")
    contenders = {
        names.OURS: reading(partial(snap.filter, _CONDITION), OURS.file(data), disk.warm),
        names.LANCE: reading(find_in_lance, lance_folder(data), disk.warm),
        names.HUGGING_FACE: reading(find_in_hugging_face, hugging_face_folder(data), disk.warm),
    }
    return race(contenders, rounds)


def random_reads(data: Data, rounds: Rounds, *, make: MakeView, batched: bool) -> Measurement:
    path = OURS.file(data)
    # Each side has a snapshot of its own, so that neither verifies pages for the other.
    (view, places), snap = make(snapshot.open(path), data), snapshot.open(path)
    for warming in view, snap:
        warming.take(np.random.default_rng(0).integers(len(view), size=4_096))
    snap.take(places[:: max(len(places) // 4_096, 1)])

    def requests(seed: int, within: Indices | None = None) -> list[Any]:
        shape = (_TAKES, TAKE_SIZE) if batched else _FETCHES
        drawn = np.random.default_rng(seed).integers(len(view), size=shape)
        drawn = drawn if within is None else within[drawn]
        return list(drawn) if batched else drawn.tolist()

    direct = partial(requests, within=places)
    asked = requests(CHECK_SEED)[0]
    expected = data.table.take(places[np.atleast_1d(asked)])
    (OURS.check_taken if batched else OURS.check_fetched)(view[asked], expected)
    contenders = {
        names.OURS: serving(view.__getitem__, requests, path),
        _DIRECT: serving(snap.__getitem__, direct, path),
    }
    if make is _filtered:
        lance = open_lance(lance_folder(data))
        hugging_face = _filter_hugging_face(open_hugging_face(hugging_face_folder(data)))

        def take_from_lance(indices: Any) -> pa.Table:
            return lance.take(indices if batched else [indices])

        tables.check_equal(take_from_lance(direct(CHECK_SEED)[0]), expected, names.LANCE)
        tables.check_equal(hugging_face[asked], expected, names.HUGGING_FACE)
        contenders |= {
            names.LANCE: serving(take_from_lance, direct, lance_folder(data)),
            names.HUGGING_FACE: serving(
                hugging_face.__getitem__, requests, hugging_face_folder(data)
            ),
        }
    return race(contenders, rounds)


def scan(data: Data, rounds: Rounds) -> Measurement:
    snap = snapshot.open(OURS.file(data))
    view, mask = snap.filter(_CONDITION), pa.array(data.columns["score"] > _LEAST_SCORE)
    lance = open_lance(lance_folder(data))
    hugging_face = _filter_hugging_face(open_hugging_face(hugging_face_folder(data)))
    scans: dict[str, tuple[Callable[[], pa.Table], Path]] = {
        names.OURS: (view.to_arrow, OURS.file(data)),
        _DIRECT: (lambda: snap.to_arrow().filter(mask), OURS.file(data)),
        names.LANCE: (
            # It would otherwise fetch the matches one by one, which suits a rare condition.
            partial(lance.to_table, filter=_CONDITION, late_materialization=False),
            lance_folder(data),
        ),
        names.HUGGING_FACE: (lambda: hugging_face[:], hugging_face_folder(data)),
    }
    expected = data.table.filter(mask)
    for name, (read, _) in scans.items():
        tables.check_equal(read(), expected, name)
    return race({name: reading(*scan, disk.warm) for name, scan in scans.items()}, rounds)


def _matches(data: Data) -> Indices:
    return np.flatnonzero(data.columns["score"] > _LEAST_SCORE)


def _filter_hugging_face(dataset: Any) -> Any:
    return dataset.filter(
        lambda scores: pc.greater(scores, _LEAST_SCORE),
        input_columns="score",
        batched=True,
        batch_size=_HUGGING_FACE_BATCH,
        keep_in_memory=True,
        load_from_cache_file=False,
    )


def _line(title: str, measure: Callable[[Data, Rounds], Measurement]) -> WorkloadLine:
    return WorkloadLine(title, measure, (Goal("within", 1.25, _DIRECT),), ("samples",))


_VIEWS = {"filter": _filtered, "shuffle": _shuffled, "concat": _joined, "chain": _chained}

QUESTIONS = (
    Question(
        "How much does a view cost?",
        {
            "filter": WorkloadLine("Filter by one column", filter_records, (), ("samples",)),
            "view-scan": _line("Read all of a filter to Arrow", scan),
            **{
                f"view-{key}-{kind}": _line(
                    f"{title} of a {kind}", partial(random_reads, make=make, batched=key == "take")
                )
                for key, title in (("fetch", "One random record"), ("take", "256 random records"))
                for kind, make in _VIEWS.items()
            },
        },
        "The filter keeps half of the records, and the chain is a filter, a split and a shuffle. "
        "Without the view, the same records are read by their indices, or all are read and then "
        "masked. Lance has no views, so its filter returns row numbers, which it then takes.",
    ),
)
