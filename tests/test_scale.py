"""What keeps time and memory flat, on small data. tests/large has the real sizes."""

import gc
import os
import resource
import threading
import tracemalloc
import weakref
from contextlib import contextmanager

import numpy as np
import pytest

import snapshot
from snapshot._storage import maps
from tests.support import assert_same, contents

MIB = 1 << 20


@contextmanager
def heap():
    """Yields a function that gives the bytes allocated since entry: now, and at the peak."""
    gc.collect()
    tracemalloc.start()
    try:
        yield tracemalloc.get_traced_memory
    finally:
        tracemalloc.stop()


@pytest.fixture
def touched(monkeypatch):
    """The sizes of the reads from mapped files."""
    sizes, read = [], maps.MappedFile.read

    def counting(file, offset, size):
        sizes.append(size)
        return read(file, offset, size)

    monkeypatch.setattr(maps.MappedFile, "read", counting)
    return sizes


def stored_bytes(path):
    return sum(map(len, contents(path).values()))


@pytest.fixture(scope="module")
def volume():
    return np.tile(np.random.default_rng(0).integers(0, 4, (4, MIB), np.uint8), (16, 1))


@pytest.fixture(scope="module")
def large(tmp_path_factory, volume):
    path = tmp_path_factory.mktemp("large")
    snapshot.write(path, [{"volume": volume}] * 2)
    return path


@pytest.mark.parametrize("compression", ["zstd", "none"])
def test_a_large_tensor_is_written_without_a_copy(tmp_path, volume, compression):
    with heap() as used:
        snapshot.write(tmp_path, [{"n": 1, "v": volume}] * 2, compression=compression, threads=2)
        assert used()[1] < volume.nbytes / 2
    assert snapshot.validate(tmp_path).ok
    assert np.array_equal(snapshot.open(tmp_path)[1]["v"], volume)


@pytest.mark.parametrize("size", [100, 3 * MIB, 20 * MIB])
def test_the_writer_keeps_no_tensor(tmp_path, size):
    with snapshot.Writer(tmp_path) as writer:
        for write in writer.write, lambda array: writer.write_batch(array[None]):
            array = np.zeros(size, np.uint8)
            alive = weakref.ref(array)
            write(array)
            del array
            assert alive() is None


@pytest.mark.parametrize(
    "read",
    [
        lambda snap, it: snap[0],
        lambda snap, it: snap[:1],
        lambda snap, it: snap.take([1]),
        lambda snap, it: next(it),
        lambda snap, it: np.asarray(snap.tensor(0, "volume")),
    ],
    ids=["index", "slice", "take", "iterate", "tensor"],
)
def test_a_dropped_record_frees_its_memory(large, volume, read):
    with snapshot.open(large) as snap, heap() as used:
        records = iter(snap)
        record = read(snap, records)
        assert used()[0] >= volume.nbytes
        del record
        now, peak = used()
        assert now < volume.nbytes / 20
        assert peak < 1.2 * volume.nbytes


def test_a_dropped_batch_frees_its_memory(large):
    with snapshot.open(large) as snap, heap() as used:
        batches = snap.batches(1)
        next(batches)
        assert used()[0] < MIB


def test_a_slice_of_a_lazy_tensor_reads_only_its_pages(large, volume, touched):
    tensor = snapshot.open(large).tensor(1, "volume")
    assert_same(tensor[10:12], volume[10:12])
    assert_same(tensor[::32, :5], volume[::32, :5])
    assert sum(touched) < stored_bytes(large) / 25


def test_views_read_nothing_until_asked_and_then_only_their_fields(tmp_path, touched):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 10, 300)
    images = rng.integers(0, 64, (300, 64, 64, 3), np.uint8)
    snapshot.write(tmp_path, {"image": images, "label": labels})
    view = snapshot.open(tmp_path).cast({"label": "int8"}).select("label")
    assert (len(view), list(view.schema), touched) == (300, ["label"], [])
    assert view.to_arrow()["label"].to_pylist() == labels.tolist()
    assert 0 < sum(touched) < 0.05 * stored_bytes(tmp_path)


def test_a_rank_reads_about_its_share(tmp_path, touched):
    snapshot.write(tmp_path, np.random.default_rng(0).integers(0, 4, (4096, 1000), np.uint8))
    assert sum(map(len, snapshot.open(tmp_path).batches(256, rank=1, world_size=4))) == 1024
    assert sum(touched) < 0.3 * stored_bytes(tmp_path)


def test_a_cast_keeps_no_second_copy(tmp_path, large, volume):
    snapshot.write(tmp_path, volume.reshape(-1, 1024), max_batch_bytes=MIB)
    rows = snapshot.open(tmp_path, threads=2).cast({(): "uint16"})
    whole = snapshot.open(large, threads=2).cast({"volume": "uint16"})
    for read in lambda: rows[:], lambda: whole.tensor(0, "volume")[:], lambda: whole[0]["volume"]:
        with heap() as used:
            assert read().nbytes == 2 * volume.nbytes
            assert used()[1] < 2.4 * volume.nbytes


def test_names_are_stored_once(tmp_path):
    names = [f"{n:03}".ljust(50_000, "x") for n in range(100)]
    for count in 10, 200_000:
        snapshot.write(tmp_path / str(count), dict.fromkeys(names, np.zeros(count, np.float32)))
    assert stored_bytes(tmp_path / "200000") < 1.5 * stored_bytes(tmp_path / "10")
    assert list(snapshot.open(tmp_path / "200000")[-1]) == names


def test_ten_thousand_fields(tmp_path):
    records = [{f"f{n}": np.int64(n + row) for n in range(10_000)} for row in range(2)]
    snapshot.write(tmp_path, records)
    snap = snapshot.open(tmp_path)
    assert_same(snap[1], records[1])
    assert snap.select("f9999").to_arrow().to_pydict() == {"f9999": [9999, 10_000]}


@pytest.fixture(scope="module")
def many_shards(tmp_path_factory):
    path = tmp_path_factory.mktemp("many")
    rows = np.arange(600).reshape(300, 2)
    snapshot.write(path, rows, compression="none", max_batch_bytes=1, max_shard_bytes=1)
    assert len(list(path.glob("*/*.shard"))) == 300
    return path


def test_opening_touches_no_shard(many_shards, tmp_path):
    (tmp_path / "snapshot.metadata").write_bytes((many_shards / "snapshot.metadata").read_bytes())
    snap = snapshot.open(tmp_path)
    assert (len(snap), snap.schema[()]) == (300, snapshot.Field("int64", (2,)))


def test_shards_take_no_descriptors_and_outlast_the_cache(many_shards, monkeypatch):
    monkeypatch.setattr("snapshot._formats.native.read.catalog.MAX_CACHE_BYTES", 200_000)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 30, limits[1]))
    try:
        with snapshot.open(many_shards) as snap:
            views = [snap[n] for n in range(300)]
            shuffled = np.concatenate(list(snap.batches(64, shuffle=True)))
            assert len(snap._source._catalog._shards) < 100
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert_same(np.concatenate(views), np.arange(600))
    assert_same(np.sort(shuffled, axis=None), np.arange(600))


def test_closing_releases_the_caches_and_maps(tmp_path):
    snapshot.write(tmp_path, np.arange(100))
    snap = snapshot.open(tmp_path)
    gc.collect()
    gc.disable()
    try:
        before = len(maps._maps)
        snap[0], snap.take([1, 2]), snap[:]
        assert len(maps._maps) == before + 1
        snap.close()
        assert len(maps._maps) == before
    finally:
        gc.enable()


def test_cycles_leave_descriptors_and_threads_flat(tmp_path):
    def cycle(number):
        snapshot.write(tmp_path / str(number), np.arange(100), max_batch_bytes=200, threads=2)
        with snapshot.open(tmp_path / str(number), threads=2) as snap:
            assert len(list(snap)) == 100
        return len(os.listdir("/dev/fd")), threading.active_count()

    counts = list(map(cycle, range(40)))
    assert counts[-1][0] <= counts[0][0]
    assert counts[-1][1] <= counts[0][1] + 8
