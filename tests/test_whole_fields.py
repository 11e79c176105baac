"""A take gives its threads whole fields only where that suits them, with the same result."""

import numpy as np
import pytest

import snapshot
from snapshot import _threads
from snapshot._formats.native.read import whole_fields
from snapshot.errors import CorruptError
from tests.storage.fake_store import FakeStore
from tests.support import assert_same

COUNT, FIELDS = 2_000, 24
INDICES = np.random.default_rng(0).integers(COUNT, size=256)


def small_fields():
    rng = np.random.default_rng(1)
    return {f"f{n}": rng.integers(0, 16, (COUNT, 100), np.uint8) for n in range(FIELDS)}


@pytest.fixture
def shared_fields(monkeypatch):
    """The number of fields in each take that gave them out whole."""
    counts, map_threaded = [], whole_fields.map_threaded

    def spy(function, fields, threads):
        counts.append(len(fields))
        return map_threaded(function, fields, threads)

    monkeypatch.setattr(whole_fields, "map_threaded", spy)
    return counts


@pytest.mark.parametrize(
    ("kibibytes", "threads", "suits"),
    [
        ([512, 512, 0], 2, True),
        ([512] * 11, 2, True),
        ([512, 256, 256], 2, True),
        ([256, 512, 256], 2, True),
        ([256, 256, 512], 2, False),
        ([512] * 3, 2, False),
        ([512] * 3, 3, True),
        ([512, 64], 2, False),
        ([512, 512], 8, False),
        ([64, 64], 2, False),
        ([4096, 4096], 2, False),
    ],
)
def test_fields_must_be_small_and_share_out_evenly(kibibytes, threads, suits):
    assert whole_fields._suit_threads([size << 10 for size in kibibytes], threads) is suits


@pytest.mark.parametrize(
    ("compression", "count", "shared"),
    [("zstd", 256, [FIELDS]), ("zstd", 4, []), ("none", 256, [])],
)
def test_only_enough_decompressing_is_shared(tmp_path, shared_fields, compression, count, shared):
    columns, indices = small_fields(), INDICES[:count]
    snapshot.write(tmp_path / "s", columns, compression=compression)
    taken = snapshot.open(tmp_path / "s", threads=2).take(indices)
    assert_same(taken, {name: column[indices] for name, column in columns.items()})
    assert shared_fields == shared


def test_a_small_snapshot_has_too_few_pages_to_share(tmp_path, shared_fields):
    snapshot.write(tmp_path / "s", {name: column[:300] for name, column in small_fields().items()})
    assert len(snapshot.open(tmp_path / "s", threads=2).take(INDICES % 300)) == FIELDS
    assert not shared_fields


def test_fields_from_a_store_keep_their_own_threads(shared_fields):
    columns, filesystem = small_fields(), FakeStore().filesystem
    snapshot.write("bucket/s", columns, filesystem=filesystem)
    taken = snapshot.open("bucket/s", filesystem=filesystem, threads=2).take(INDICES)
    assert_same(taken, {name: column[INDICES] for name, column in columns.items()})
    assert not shared_fields


def test_every_shape_of_field_comes_back_in_its_place(tmp_path, monkeypatch, shared_fields):
    monkeypatch.setattr(whole_fields, "_suit_threads", lambda *_: True)
    rng = np.random.default_rng(2)
    records = [
        {
            "name": f"record {rng.integers(1 << 40)}",
            "colour": ["red", "green", "blue"][n % 3],
            "nested": {"tokens": rng.zipf(1.5, n % 40).clip(0, 9_999), "flag": n % 2 == 0},
            "sometimes": None if n % 5 else n / 8,
        }
        for n in range(COUNT)
    ]
    snapshot.write(tmp_path / "s", records, max_batch_bytes=1 << 16)
    alone, shared = (snapshot.open(tmp_path / "s", threads=n).take(INDICES) for n in (1, 2))
    assert set(shared_fields) == {4}
    assert_same(shared, alone)
    assert list(shared["name"]) == [records[index]["name"] for index in INDICES]


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_damage_to_any_field_is_raised(tmp_path, shared_fields, share):
    snapshot.write(tmp_path / "s", small_fields())
    (shard,) = (tmp_path / "s").rglob("*.shard")
    data = bytearray(shard.read_bytes())
    data[int(len(data) * share)] ^= 1
    shard.write_bytes(data)
    with pytest.raises(CorruptError, match="checksum does not match"):
        snapshot.open(tmp_path / "s", threads=2).take(np.arange(0, COUNT, 8))
    assert shared_fields == [FIELDS]


def test_a_field_that_went_whole_uses_no_more_threads(tmp_path, monkeypatch, shared_fields):
    snapshot.write(tmp_path / "s", small_fields())
    snap, submitted = snapshot.open(tmp_path / "s", threads=2), []
    submit = _threads._pool.submit

    def spy(call):
        submitted.append(call)
        return submit(call)

    monkeypatch.setattr(_threads._pool, "submit", spy)
    snap.take(INDICES)
    snap.take(INDICES)  # the caller may delegate again
    assert shared_fields == [FIELDS] * 2
    assert len(submitted) == 2
