"""Overwriting a snapshot from itself never undoes a commit that came in between."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import snapshot
from snapshot.errors import ConflictError
from tests.support import contents

OVER = {"mode": "overwrite"}


def by_batches(path, snap):
    with snapshot.Writer(path, **OVER) as writer:
        for batch in snap.batches(4, shuffle=True):
            writer.write_batch(batch)


def by_threads(path, snap):
    with ThreadPoolExecutor(2) as pool, snapshot.Writer(path, **OVER) as writer:
        for record in pool.map(snap.__getitem__, range(len(snap))):
            writer.write(record)


def by_parts(path, snap):
    text = snapshot.write_part(path, snap, run=f"r{len(snap)}", index=0).to_text()
    for _ in range(2):
        snapshot.commit(path, [snapshot.Part.from_text(text)], **OVER)


def by_build(path, snap):
    config = snapshot.DispatcherConfig(work_dir=path.parent / "work", fault_tolerant_mode=True)
    snapshot.build(path, lambda _: snap, [0], dispatcher=config, **OVER)


WAYS = {
    "view": lambda path, snap: snapshot.write(path, snap.select("id"), **OVER),
    "iterator": lambda path, snap: snapshot.write(path, iter(snap), **OVER),
    "indices": lambda path, snap: snapshot.write(path, (snap[n] for n in range(len(snap))), **OVER),
    "stream": lambda path, snap: snapshot.write(
        path, pa.RecordBatchReader.from_stream(snap), **OVER
    ),
    "convert": lambda path, snap: snapshot.convert(snap, path, **OVER),
    "batches": by_batches,
    "threads": by_threads,
    "parts": by_parts,
    "build": by_build,
}


@pytest.fixture
def path(tmp_path):
    snapshot.write(tmp_path / "data", {"id": np.arange(10)})
    return tmp_path / "data"


def opened_before_an_append(path):
    snap = snapshot.open(path)
    snapshot.write(path, {"id": [10]}, mode="append")
    return snap


@pytest.mark.parametrize("way", WAYS)
def test_a_rewrite_that_would_lose_an_append(path, way):
    with pytest.raises(ConflictError, match="open it again"):
        WAYS[way](path, opened_before_an_append(path))
    assert len(snapshot.open(path)) == 11
    WAYS[way](path, snapshot.open(path))
    assert sorted(snapshot.open(path)[:]["id"]) == list(range(11))


def test_a_refused_rewrite_leaves_nothing_to_resume(path):
    (path.parent / "link").symlink_to(path)
    stale = opened_before_an_append(path.parent / "link")
    before = contents(path)
    with pytest.raises(ConflictError):
        snapshot.write(path, stale, resume="job", **OVER)
    assert contents(path) == before


def test_a_snapshot_that_was_empty(tmp_path):
    snapshot.write(tmp_path, [])
    with pytest.raises(ConflictError):
        snapshot.write(tmp_path, opened_before_an_append(tmp_path), **OVER)


def test_a_rewrite_that_would_lose_another(path):
    stale = snapshot.open(path)
    snapshot.write(path, {"id": [7]}, **OVER)
    with pytest.raises(ConflictError):
        snapshot.write(path, stale, **OVER)


def test_an_old_reader_stops_no_other_write(path):
    stale = opened_before_an_append(path)
    assert snapshot.write(path.parent / "copy", stale, **OVER) == 10
    assert snapshot.write(path, stale, mode="append") == 10
    assert snapshot.write(path, [1], **OVER) == 1
    with ThreadPoolExecutor(1) as server, snapshot.Writer(path, **OVER) as writer:
        server.submit(list, stale).result()
        writer.write(2)


@pytest.mark.filterwarnings("error")
def test_a_rewrite_by_hand_that_drops_attrs_warns(path):
    snapshot.write(path, {"id": [1]}, attrs={"names": ["cat"]}, **OVER)
    snap = snapshot.open(path)
    snapshot.write(path, iter(snap), attrs=snap.attrs, **OVER)
    with pytest.warns(match=r"drops its attrs \['names'\]; pass them as attrs="):
        snapshot.write(path, iter(snapshot.open(path)), **OVER)
