import errno
import itertools
import multiprocessing
import os
import pickle
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import snapshot
from snapshot._storage import with_cache
from snapshot.errors import StorageError
from tests.support import assert_same

MIB = 1 << 20
DATA = np.random.default_rng(0).bytes(9 * MIB + 5)
VECTORS = np.random.default_rng(0).random((600, 256), np.float32)
FORK = multiprocessing.get_context("fork")

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def open_file(store, folder, cache):
    store.put("bucket/data/file", DATA)
    return lambda max_bytes=64 * MIB: with_cache(folder, cache, max_bytes).open("file")


def held_bytes(cache):
    return sum(path.stat().st_size for path in cache.iterdir())


def fetched_bytes(store):
    metadata = (".metadata", "dataset_spec.pb")
    return sum(read.size for read in store.seen("read") if not read.key.endswith(metadata))


def read_at_random(file, seed, count=30):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        starts = np.sort(rng.integers(len(DATA), size=3)).tolist()
        ranges = [(n, min(int(2 ** rng.uniform(0, 20)) - 1, len(DATA) - n)) for n in starts]
        assert file.read_many(ranges) == [DATA[n : n + size] for n, size in ranges]


@pytest.mark.parametrize("format", ["snapshot", "tensorflow"])
def test_a_second_pass_fetches_no_data_and_an_overwrite_is_seen(store, folder, cache, format):
    for vectors in VECTORS, VECTORS[::-1]:
        snapshot.write(folder, vectors, mode="overwrite", format=format)
        assert_same(snapshot.open(folder, cache_dir=cache)[:], vectors)
        assert fetched_bytes(store)
        again = snapshot.open(folder, cache_dir=cache)
        assert_same(again.take([599, 3]), vectors[[599, 3]])
        assert_same(again[:], vectors)
        assert not fetched_bytes(store)


def test_the_cache_pickles_with_the_snapshot(store, folder, cache):
    snapshot.write(folder, VECTORS)
    copy = pickle.loads(pickle.dumps(snapshot.open(folder, cache_dir=cache)))
    shutil.rmtree(cache)  # as on another machine
    assert_same(copy[:], VECTORS)
    store.seen()
    assert_same(snapshot.open(folder, cache_dir=cache)[:], VECTORS)
    assert not fetched_bytes(store)


def test_an_object_replaced_by_one_of_its_size_is_fetched_again(store, open_file):
    assert open_file().read(0, 99) == DATA[:99]
    store.put("bucket/data/file", DATA[::-1])
    assert open_file().read(0, 99) == DATA[::-1][:99]


def test_a_store_without_versions_is_not_cached(store, open_file, cache):
    store.objects["bucket/data/file"] = DATA, None
    with pytest.warns(UserWarning, match="cache_dir is not used"):
        assert open_file().read(0, 99) == DATA[:99]
    assert not held_bytes(cache)


def test_only_what_is_missing_is_fetched(store, open_file):
    file = open_file()
    file.read(MIB, 2 * MIB)
    store.seen()
    assert file.read(0, 5 * MIB) == DATA[: 5 * MIB]
    assert [request.size // 1024 for request in store.seen("read")] == [1024, 2048]


def test_threads_open_a_file_once(store, folder, cache):
    store.put("bucket/data/file", DATA)
    with ThreadPoolExecutor(8) as pool:
        files = list(pool.map(with_cache(folder, cache, MIB).open, ["file"] * 8))
    assert len(store.seen("open")) == 1 and files[7].read(0, 9) == DATA[:9]


def test_readers_of_one_range_fetch_it_once(store, open_file):
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda _: open_file().read(7, 5 * MIB), range(8)))
    assert all(data == DATA[7:][: 5 * MIB] for data in found)
    assert len(store.seen("read")) == 1


@pytest.mark.parametrize("max_bytes", [0, 30_000, MIB, 5 * MIB])
def test_the_bound_holds_after_every_read(open_file, cache, max_bytes):
    file = open_file(max_bytes)
    for seed in range(20):
        read_at_random(file, seed, count=1)
        assert held_bytes(cache) <= max_bytes


def test_processes_share_one_bound(open_file, cache):
    file = open_file(3 * MIB)
    workers = [FORK.Process(target=read_at_random, args=(file, seed)) for seed in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert [worker.exitcode for worker in workers] == [0] * 4
    assert 0 < held_bytes(cache) <= 3 * MIB


def test_the_least_recently_read_goes_and_other_files_stay(store, open_file, cache):
    file = open_file()
    file.read(0, MIB), file.read(4 * MIB, MIB)
    (cache / "notes.txt").write_text("mine")
    for path in cache.iterdir():
        os.utime(path, (1, 1))
    file.read(0, MIB)
    file = open_file(3 * MIB // 2)
    assert held_bytes(cache) <= 3 * MIB // 2 and (cache / "notes.txt").read_text() == "mine"
    store.seen()
    file.read(0, MIB)
    assert not fetched_bytes(store)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"\xff" * len(data),
        lambda data: data[:-1] + bytes([data[-1] ^ 1]),
        lambda data: data[20:40] + data[:20] + data[40:],
    ],
    ids=["empty", "cut", "filled", "flipped", "swapped"],
)
def test_damage_is_fetched_again_once(store, open_file, cache, spoil):
    open_file().read(0, len(DATA))
    for path in cache.iterdir():
        path.write_bytes(spoil(path.read_bytes()))
    store.seen()
    for is_fetched in True, False:
        assert open_file().read(0, len(DATA)) == DATA
        assert bool(fetched_bytes(store)) == is_fetched


def fail_from(patch, step, fault):
    """Make the calls that change the cache meet a fault, from the one of this number on."""
    calls = itertools.count()

    def call(real, *arguments):
        if next(calls) >= step:
            fault()
        return real(*arguments)

    for name in "open", "ftruncate", "pwrite":
        patch.setattr(os, name, partial(call, getattr(os, name)))


@pytest.mark.parametrize("step", range(14))
def test_a_kill_or_a_full_disk_at_any_step(store, open_file, cache, monkeypatch, step):
    def read_until_killed():
        fail_from(monkeypatch, step, lambda: os.kill(os.getpid(), signal.SIGKILL))
        file.read(0, 40_000)

    def fill_disk():
        raise OSError(errno.ENOSPC, "No space left on device")

    file = open_file(100_000)
    victim = FORK.Process(target=read_until_killed)
    victim.start()
    victim.join()
    assert victim.exitcode == -signal.SIGKILL
    with monkeypatch.context() as patch:
        fail_from(patch, step, fill_disk)
        assert file.read(MIB, 40_000) == DATA[MIB:][:40_000]
    for offset in 0, MIB:
        assert file.read(offset, 40_000) == DATA[offset:][:40_000]
        assert held_bytes(cache) <= 100_000
        store.seen()
        file.read(offset, 100)
        assert not fetched_bytes(store)


def test_a_local_snapshot_is_read_in_place(tmp_path, cache):
    snapshot.write(tmp_path / "data", VECTORS)
    assert_same(snapshot.open(tmp_path / "data", cache_dir=cache)[:], VECTORS)
    assert not cache.exists()


def test_bad_arguments_are_refused(folder, cache):
    cache.write_text("a file")
    for options, error, message in [
        ({"cache_bytes": 1}, ValueError, "cache_bytes needs cache_dir"),
        ({"cache_dir": cache, "cache_bytes": -1}, ValueError, "at least 0"),
        ({"cache_dir": cache, "cache_bytes": "1G"}, TypeError, "cache_bytes is an integer"),
        ({"cache_dir": ""}, ValueError, "a folder on a local disk"),
        ({"cache_dir": "s3://bucket/cache"}, ValueError, "a folder on a local disk"),
        ({"cache_dir": cache}, StorageError, "cannot use this folder as cache_dir"),
    ]:
        with pytest.raises(error, match=message):
            snapshot.open(folder, **options)
