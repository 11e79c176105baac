"""The heap stays bounded, whatever the size of the data."""

import os
import resource
import threading

import numpy as np
import pytest

import snapshot
from tests.large.heap import GIB, MIB, heap_bytes, peak_heap

BOUND = 300 * MIB
COUNT = 500_000  # about 2 GB


def write_array(path):
    array = np.resize(np.random.default_rng(0).integers(0, 16, MIB + 1, np.uint8), 5 * GIB // 2)
    yield
    snapshot.write(path, [{"volume": array}])


def test_writing_a_huge_array_adds_little(scratch):
    before, peak = peak_heap(write_array, scratch)
    assert peak - before < BOUND


def write_memmap(path, shape):
    array = np.memmap(path / "data", np.uint8, "r", shape=shape)
    resource.setrlimit(resource.RLIMIT_DATA, (GIB, GIB))
    yield
    snapshot.write(path / "snap", {"x": array})


@pytest.mark.parametrize("shape", [(1, 3 * GIB), (3 * MIB, 1024)])
def test_a_memmap_larger_than_the_heap_allowed(scratch, shape):
    with (scratch / "data").open("wb") as file:
        file.seek(3 * GIB - 1)
        file.write(b"\x07")
    assert peak_heap(write_memmap, scratch, shape)[1] < BOUND
    assert snapshot.open(scratch / "snap").tensor(-1, "x")[-2:].tolist() == [0, 7]


def write(path):
    pool = np.random.default_rng(0).integers(0, 50_000, MIB, np.int32)
    yield
    rows = (
        {"id": f"n{n}", "x": pool[n : n + 512], "y": pool[n : n + n % 1024]} for n in range(COUNT)
    )
    assert snapshot.write(path / "snap", rows) == COUNT


def iterate(path):
    yield
    assert sum(1 for _ in snapshot.open(path / "snap")) == COUNT


def shuffle_blocks(path):
    yield
    batches = snapshot.open(path / "snap").batches(256, shuffle="block")
    assert sum(len(batch["id"]) for batch in batches) == COUNT


def validate(path):
    yield
    assert snapshot.validate(path / "snap").num_records == COUNT


def convert(path, source, target):
    yield
    assert snapshot.convert(path / source, path / target) == COUNT


def test_every_pass_over_a_large_data_set_is_bounded(scratch):
    peaks = {
        job.__name__: peak_heap(job, scratch)[1]
        for job in (write, iterate, shuffle_blocks, validate)
    }
    for source, target in [
        ("snap", "a.parquet"),
        ("a.parquet", "b"),
        ("b", "c.arrow"),
        ("c.arrow", "d"),
    ]:
        peaks[f"{source} to {target}"] = peak_heap(convert, scratch, source, target)[1]
    assert max(peaks.values()) < BOUND, {name: peak // MIB for name, peak in peaks.items()}


def test_ten_thousand_cycles_leave_everything_flat(scratch, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # it would be most of the time

    def cycles(numbers):
        for number in numbers:
            snapshot.write(scratch / str(number), {"x": np.arange(50), "t": ["a"] * 50})
            with snapshot.open(scratch / str(number)) as snap:
                assert snap[7]["x"] == list(snap)[7]["x"] == 7
        return heap_bytes(), len(os.listdir("/dev/fd")), threading.active_count()

    heap, descriptors, threads = cycles(range(500))
    after = cycles(range(500, 10_500))
    assert after[0] - heap < 8 * MIB
    assert after[1] == descriptors
    assert after[2] <= threads + 2


def shuffle_with_few_descriptors(path):
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    yield
    snap = snapshot.open(path)
    views = [snap[n] for n in range(5000)]
    shuffled = np.concatenate(list(snap.batches(256, shuffle=True)))
    snap.close()
    assert np.array_equal(np.sort(shuffled, axis=None), np.arange(10_000))
    assert np.array_equal(np.concatenate(views), np.arange(10_000))


def test_five_thousand_shards_with_few_descriptors(scratch):
    rows = np.arange(10_000).reshape(-1, 2)
    snapshot.write(scratch, rows, compression="none", max_batch_bytes=1, max_shard_bytes=1)
    assert len(list(scratch.glob("*/*.shard"))) == 5000
    assert peak_heap(shuffle_with_few_descriptors, scratch)[1] < BOUND
