"""A take gives its threads whole fields only where that suits them, with the same result."""

import numpy as np
import pytest

import snapshot
from snapshot import _threads
from snapshot._formats.native.read import whole_fields
from snapshot.errors import CorruptError
from tests.storage.fake_store import FakeStore
from tests.support import assert_same

COUNT, FIELDS = 6_000, 24
INDICES = np.random.default_rng(0).integers(COUNT, size=256)


def small_fields():
    rng = np.random.default_rng(1)
    return {f"f{n}": rng.integers(0, 16, (COUNT, 100), np.uint8) for n in range(FIELDS)}


@pytest.fixture
def given_whole(monkeypatch):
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
    ("compression", "count", "expected"),
    [("zstd", 256, [FIELDS]), ("zstd", 4, []), ("none", 256, [])],
)
def test_only_enough_decompressing_goes_whole(tmp_path, given_whole, compression, count, expected):
    columns, indices = small_fields(), INDICES[:count]
    snapshot.write(tmp_path / "s", columns, compression=compression)
    taken = snapshot.open(tmp_path / "s", threads=2).take(indices)
    assert_same(taken, {name: column[indices] for name, column in columns.items()})
    assert given_whole == expected


def test_work_counts_only_what_is_decompressed(tmp_path, monkeypatch):
    rng, seen = np.random.default_rng(3), []
    columns = {
        "noise": rng.integers(0, 256, (300, 20_000), np.uint8),
        "nibbles": rng.integers(0, 16, (300, 20_000), np.uint8),
        "ragged": [rng.integers(0, 16, 20_000 + n % 2, np.uint8) for n in range(300)],
        "floats": rng.normal(size=(300, 20_000)).astype(np.float32),  # one byte in four compresses
    }
    snapshot.write(tmp_path / "s", columns)
    monkeypatch.setattr(whole_fields, "_suit_threads", lambda work, _: seen.append(work))
    snapshot.open(tmp_path / "s", threads=2).take(np.arange(10))
    assert seen == [[0, 200_000, pytest.approx(200_000, rel=0.01), 200_000]]


def test_a_small_snapshot_has_too_few_pages_for_threads(tmp_path, given_whole):
    snapshot.write(tmp_path / "s", {name: column[:300] for name, column in small_fields().items()})
    assert len(snapshot.open(tmp_path / "s", threads=2).take(INDICES % 300)) == FIELDS
    assert not given_whole


def test_fields_from_a_store_keep_their_own_threads(given_whole):
    columns, filesystem = small_fields(), FakeStore().filesystem
    snapshot.write("bucket/s", columns, filesystem=filesystem)
    taken = snapshot.open("bucket/s", filesystem=filesystem, threads=2).take(INDICES)
    assert_same(taken, {name: column[INDICES] for name, column in columns.items()})
    assert not given_whole


def test_every_shape_of_field_comes_back_in_its_place(tmp_path, monkeypatch, given_whole):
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
    alone, threaded = (snapshot.open(tmp_path / "s", threads=n).take(INDICES) for n in (1, 2))
    assert set(given_whole) == {4}
    assert_same(threaded, alone)
    assert list(threaded["name"]) == [records[index]["name"] for index in INDICES]


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_damage_to_any_field_is_raised(tmp_path, given_whole, share):
    snapshot.write(tmp_path / "s", small_fields())
    (shard,) = (tmp_path / "s").rglob("*.shard")
    data = bytearray(shard.read_bytes())
    data[int(len(data) * share)] ^= 1
    shard.write_bytes(data)
    with pytest.raises(CorruptError, match="checksum does not match"):
        snapshot.open(tmp_path / "s", threads=2).take(np.arange(0, COUNT, 12))
    assert given_whole == [FIELDS]


def test_a_field_that_went_whole_uses_no_more_threads(tmp_path, monkeypatch, given_whole):
    snapshot.write(tmp_path / "s", small_fields())
    snap, submitted = snapshot.open(tmp_path / "s", threads=2), []
    submit = _threads._pool.submit

    def spy(call):
        submitted.append(call)
        return submit(call)

    monkeypatch.setattr(_threads._pool, "submit", spy)
    snap.take(INDICES)
    snap.take(INDICES)  # the caller may delegate again
    assert given_whole == [FIELDS] * 2
    assert len(submitted) == 2
