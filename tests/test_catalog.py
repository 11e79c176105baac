"""What a reader has loaded stays sound under threads, forks and Ctrl-C."""

import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import numpy as np
import pytest

import snapshot
from snapshot._api.read.snapshot import source_of
from snapshot._formats.native.read import catalog, growing
from snapshot._formats.native.read.shard import Shard
from snapshot._storage.maps import MappedFile
from snapshot.errors import CorruptError
from tests import forced, spec_reader
from tests.generate import rows_of
from tests.patterned import batch_indexes
from tests.support import assert_same

COUNT = 600
COLUMNS = {
    "id": np.arange(COUNT) ** 2,
    "price": np.arange(COUNT) % 97 / 4,
    "label": [f"label {n % 5}" for n in range(COUNT)],
}
RECORDS = rows_of(COLUMNS, COUNT)
SPREAD = np.array([COUNT - 1, 0, 300])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("catalog")
    with forced.at_random(np.random.default_rng(0)):
        snapshot.write(path, COLUMNS, max_batch_bytes=700, max_shard_bytes=2500, threads=1)
    assert len(list(path.glob("*/*.shard"))) > 5
    return path


def assert_reads(snap, indices):
    assert_same(rows_of(snap.take(indices), len(indices)), [RECORDS[n] for n in indices])
    assert_same(snap[indices[0]], RECORDS[indices[0]])


@pytest.mark.parametrize("cache_bytes", [catalog.MAX_CACHE_BYTES, 50_000])
def test_many_threads_load_at_once(path, monkeypatch, cache_bytes):
    monkeypatch.setattr(catalog, "MAX_CACHE_BYTES", cache_bytes)
    requests = np.random.default_rng(0).integers(COUNT, size=(24, 4))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(6) as pool:
            for _ in range(3):
                list(pool.map(assert_reads, [snapshot.open(path)] * len(requests), requests))
    finally:
        sys.setswitchinterval(interval)


@contextmanager
def at_line(instant, action):
    """Call `action` before the catalog runs its `instant`-th line."""
    lines = count()

    def trace(frame, event, _):
        if frame.f_code.co_filename not in (catalog.__file__, growing.__file__):
            return None
        if event == "line" and next(lines) == instant:
            action()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield
    finally:
        sys.settrace(before)


def test_ctrl_c_at_any_line(path, monkeypatch):
    def press():
        raise KeyboardInterrupt

    for instant in count():
        # Unlike a signal, a tracer can also strike between a `with` block and its exit.
        monkeypatch.setattr(catalog, "_adding", threading.RLock())
        snap = snapshot.open(path, threads=1)
        try:
            with at_line(instant, press):
                snap.take([0])
        except KeyboardInterrupt:
            assert_reads(snap, SPREAD)
        else:
            break
    assert instant > 50


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_another_thread_loads(path):
    for instant in range(0, 140, 7):
        snap = snapshot.open(path, threads=1)
        with paused_in_a_take(snap, instant):
            if not (child := os.fork()):
                exit_after_reading(snap)
        assert os.waitpid(child, 0)[1] == 0, f"after line {instant}"


@contextmanager
def paused_in_a_take(snap, instant):
    has_paused, may_go_on = threading.Event(), threading.Event()

    def pause():
        has_paused.set()
        may_go_on.wait()

    def take():
        with at_line(instant, pause):
            snap.take(SPREAD)

    with ThreadPoolExecutor(1) as pool:
        taking = pool.submit(take)
        try:
            assert has_paused.wait(20)
            yield
        finally:
            may_go_on.set()
        taking.result()


def exit_after_reading(snap):
    try:
        signal.alarm(20)
        assert_reads(snap, SPREAD)
        os._exit(0)
    finally:
        os._exit(1)


@pytest.mark.parametrize("is_cold", [False, True])
def test_only_a_cold_file_s_small_tensors_are_fetched_whole(tmp_path, monkeypatch, is_cold):
    small = np.arange(2000)
    columns = {"a": small, "large": small.repeat(4).reshape(-1, 4), "unwanted": small, "z": small}
    snapshot.write(tmp_path, columns, compression="none", max_batch_bytes=1000 * 56)
    hints = []
    monkeypatch.setattr(MappedFile, "is_in_memory", lambda *_: not is_cold)
    monkeypatch.setattr(MappedFile, "will_read", lambda _, ranges: hints.extend(ranges))
    snap = snapshot.open(tmp_path).select(["a", "large", "z"])
    snap[0]
    hints.clear()
    assert snap[1000]["z"] == 1000
    a, _, _, z = (t.pages.offset for t in list(batch_indexes(tmp_path))[1].tensor_metadata)
    assert [start for start, size in hints if size >= 8000] == ([a, z] if is_cold else [])


def test_neighbouring_small_tensors_are_fetched_in_one_request(tmp_path, monkeypatch):
    columns = {"a": np.arange(2000), "b": np.arange(2000)}
    snapshot.write(tmp_path, columns, compression="none", max_batch_bytes=1000 * 16)
    hints = []
    monkeypatch.setattr(MappedFile, "is_in_memory", lambda *_: False)
    monkeypatch.setattr(MappedFile, "will_read", lambda _, ranges: hints.extend(ranges))
    snap = snapshot.open(tmp_path)
    assert (snap[0]["a"], snap[1000]["b"]) == (0, 1000)
    a, b = (t.pages.offset for t in batch_indexes(tmp_path)[1].tensor_metadata)
    assert (a, b + 8000 - a) in hints


@pytest.fixture
def batches_of_ten(tmp_path):
    x = np.arange(160)
    snapshot.write(tmp_path, {"x": x}, compression="none", max_batch_bytes=x[:10].nbytes)
    return tmp_path


@pytest.mark.parametrize(
    ("is_cold", "has_room", "counts"),
    [(True, True, [1, 2, 16]), (False, True, [1, 2, 3]), (True, False, [1, 2, 3])],
)
def test_cold_reads_of_an_eighth_of_a_shard_load_the_rest(
    batches_of_ten, monkeypatch, is_cold, has_room, counts
):
    (entry,) = spec_reader.read_metadata(batches_of_ten).manifest.shards
    needed_bytes = 2 * (entry.size_bytes - entry.index_offset)
    monkeypatch.setattr(catalog, "MAX_CACHE_BYTES", needed_bytes - (not has_room))
    monkeypatch.setattr(catalog.Catalog, "_grow", lambda *_: None)  # so that it is never full
    monkeypatch.setattr(MappedFile, "is_in_memory", lambda *_: not is_cold)
    snap = snapshot.open(batches_of_ten)
    loaded = source_of(snap).open_catalog().fields(None).loaded
    for index, expected in zip([155, 0, 77], counts, strict=True):
        assert (snap[index]["x"], len(loaded)) == (index, expected)
    assert [snap[index]["x"] for index in range(160)] == list(range(160))


def test_loading_the_rest_of_a_shard_stops_once_the_catalog_is_full(batches_of_ten, monkeypatch):
    monkeypatch.setattr(MappedFile, "is_in_memory", lambda *_: False)
    snap = snapshot.open(batches_of_ten)
    loaded = source_of(snap).open_catalog().fields(None).loaded
    assert (snap[0]["x"], snap[10]["x"]) == (0, 10)
    monkeypatch.setattr(catalog, "MAX_CACHE_BYTES", 0)
    assert (snap[20]["x"], len(loaded)) == (20, 3)


@pytest.mark.parametrize(("num_fields", "num_unneeded"), [(2, 6), (3, 0)])
def test_batches_that_no_read_needs_are_fetched_only_if_tiny(
    tmp_path, monkeypatch, num_fields, num_unneeded
):
    columns = {str(field): np.arange(8000) for field in range(num_fields)}
    snapshot.write(tmp_path, columns, compression="none", max_batch_bytes=8000 * num_fields)
    hints = []
    monkeypatch.setattr(MappedFile, "is_in_memory", lambda *_: False)
    monkeypatch.setattr(MappedFile, "will_read", lambda _, ranges: hints.extend(ranges))
    snap = snapshot.open(tmp_path)
    snap[0]
    hints.clear()
    snap[1000]
    assert len(source_of(snap).open_catalog().fields(None).loaded) == 8
    assert sum(size >= 8000 * num_fields for _, size in hints) == 1 + num_unneeded


def test_a_wrong_batch_that_was_loaded_unasked_costs_only_its_own_records(
    batches_of_ten, monkeypatch
):
    load = Shard.load

    def load_wrongly(shard, position):
        batch = load(shard, position)
        batch.metadata.tensor_metadata[0].tensor_size_bytes += position == 5
        return batch

    monkeypatch.setattr(Shard, "load", load_wrongly)
    monkeypatch.setattr(MappedFile, "is_in_memory", lambda *_: False)
    snap, others = snapshot.open(batches_of_ten), [*range(50), *range(60, 160)]
    assert [snap[index]["x"] for index in others] == others
    with pytest.raises(CorruptError, match="index is wrong") as caught:
        snap[55]
    assert caught.value.records == range(50, 60)
