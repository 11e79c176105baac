"""Reading ahead in `batches`."""

import multiprocessing
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import snapshot
from snapshot._api.read.batching import prefetch
from snapshot.errors import CorruptError, FunctionError


@pytest.fixture
def snap(tmp_path):
    snapshot.write(tmp_path, {"n": np.arange(1000)})
    return snapshot.open(tmp_path, threads=2)


def started_by(batches):
    before = set(threading.enumerate())
    next(batches)
    (thread,) = (t for t in set(threading.enumerate()) - before if t.name == "snapshot-prefetch")
    return thread


@pytest.mark.parametrize(("limit", "max_bytes", "ahead"), [(3, 1 << 20, 3), (None, 400, 5)])
def test_it_reads_a_bounded_way_ahead_until_it_is_dropped(
    snap, monkeypatch, limit, max_bytes, ahead
):
    monkeypatch.setattr(prefetch, "MAX_AHEAD_BYTES", max_bytes)
    calls = []
    view = snap.map(lambda columns: calls.append(1) or columns, batched=True)
    calls.clear()
    batches = view.batches(10, shuffle=True, prefetch=limit)
    thread, deadline = started_by(batches), time.monotonic() + 30
    while len(calls) < 1 + ahead and time.monotonic() < deadline:
        time.sleep(0.001)
    assert batches.state_dict()["consumed"] == 10
    del batches
    thread.join(30)
    assert not thread.is_alive()
    assert len(calls) == 1 + ahead


def test_an_error_comes_where_its_batch_would_have(snap):
    order = np.concatenate([batch["n"] for batch in snap.batches(10, shuffle=True)])
    view = snap.map(lambda r: {"n": 1 // int(r["n"] != order[55])}, schema=snap.schema)
    batches = view.batches(10, shuffle=True, prefetch=50)
    assert len([next(batches) for _ in range(5)]) == 5
    with pytest.raises(FunctionError, match=f"record {order[55]}"):
        next(batches)
    assert list(batches) == []
    assert batches.state_dict()["consumed"] == 50


def test_damage_costs_no_earlier_batch(tmp_path):
    rows = np.random.default_rng(0).integers(0, 256, (1100, 1 << 14), np.uint8)
    snapshot.write(tmp_path, rows, compression="none")
    eighth = list(snapshot.open(tmp_path).batches(2, shuffle=True))[7][0].tobytes()
    (shard,) = tmp_path.rglob("*.shard")
    shard.write_bytes(shard.read_bytes().replace(eighth, bytes(len(eighth))))
    received = []
    with pytest.raises(CorruptError):
        received.extend(snapshot.open(tmp_path).batches(2, shuffle=True))
    assert len(received) == 7


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("shuffle", [False, True, "block", "stream"])
def test_a_forked_child_goes_on_from_the_same_batch(snap, shuffle):
    def rest():
        return [batch["n"].tolist() for batch in batches]

    batches = snap.batches(10, shuffle=shuffle, prefetch=2, rank=1, world_size=2)
    started_by(batches)
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=lambda: results.put(rest()), daemon=True)
    child.start()
    found = results.get(timeout=30)
    child.join()
    assert found == rest()
    assert len(found) == 49


def test_a_program_may_end_while_it_reads_ahead(snap, tmp_path):
    script = "import sys, snapshot; b = snapshot.open(sys.argv[1]).batches(1, prefetch=9); next(b)"
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
