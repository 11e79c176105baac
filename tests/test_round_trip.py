"""Whatever is written comes back bit for bit, through every way of reading."""

import pickle

import numpy as np
import pytest

import snapshot
from tests.generate import NUMBERS, record_type, rows_of, tensor
from tests.support import assert_same


def assert_holds(snap, records, rng):
    count = len(records)
    assert len(snap) == count
    assert_same(list(snap), records)
    for index in rng.integers(count, size=min(count, 30)):
        assert_same(snap[index], records[index])
    start, stop = sorted(rng.integers(count + 1, size=2))
    assert_same(rows_of(snap[start:stop], stop - start), records[start:stop])
    indices = rng.integers(count, size=20)
    assert_same(rows_of(snap.take(indices), 20), [records[index] for index in indices])
    sizes = [min(7, count - start) for start in range(0, count, 7)]
    batches = zip(snap.batches(7), sizes, strict=True)
    assert_same([row for batch, size in batches for row in rows_of(batch, size)], records)


@pytest.mark.parametrize("seed", range(150))
def test_random_records(tmp_path, seed):
    rng = np.random.default_rng(seed)
    given = seed % 2 == 0
    schema, make = record_type(rng, given=given)
    records = [make() for _ in range(rng.integers(1, 60))]
    snapshot.write(
        tmp_path / "a",
        records,
        schema=snapshot.Schema(schema) if given else None,
        compression="none" if seed % 3 == 0 else "zstd",
        max_batch_bytes=int(rng.choice([64, 1000, 1 << 20])),
        max_shard_bytes=int(rng.choice([5000, 1 << 20])),
    )
    assert snapshot.validate(tmp_path / "a").problems == ()
    with snapshot.open(tmp_path / "a") as snap:
        assert_holds(snap, records, rng)
        assert_same(list(pickle.loads(pickle.dumps(snap))), records)
        snapshot.write(tmp_path / "copy", snap)
        assert_same(list(snapshot.open(tmp_path / "copy")), records)


@pytest.mark.parametrize("seed", range(40))
def test_columns_can_be_written_as_they_were_read(tmp_path, seed):
    rng = np.random.default_rng([1, seed])
    schema, make = record_type(rng, given=True)
    schema = snapshot.Schema({"n": snapshot.Field("int64"), "value": schema})
    records = [{"n": np.int64(n), "value": make()} for n in range(20)]
    snapshot.write(tmp_path / "a", records, schema=schema)
    with snapshot.Writer(tmp_path / "b", schema=schema) as writer:
        for batch in snapshot.open(tmp_path / "a").batches(6):
            writer.write_batch(batch)
    assert_same(list(snapshot.open(tmp_path / "b")), records)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_every_dtype(tmp_path, dtype):
    rng = np.random.default_rng(0)
    records = [(tensor(rng, dtype, ())[()], tensor(rng, dtype, (2, 3))) for _ in range(300)]
    snapshot.write(tmp_path, records)
    with snapshot.open(tmp_path) as snap:
        assert snap.schema[1] == snapshot.Field(dtype, (2, 3))
        assert_holds(snap, records, rng)


@pytest.mark.parametrize("row_bytes", [20_000, 200_000, 200_003])
def test_rows_that_fill_whole_pages(tmp_path, row_bytes):
    rng = np.random.default_rng(0)
    rows = rng.integers(0, 4, (12, row_bytes), np.uint8)
    snapshot.write(tmp_path, rows, max_batch_bytes=5 * row_bytes)
    assert_holds(snapshot.open(tmp_path), list(rows), rng)


def compressible_columns(rng, count):
    """Data that draws out each encoding and both codecs."""
    limits = np.iinfo(np.int64)
    return {
        "constant": np.full(count, -7, np.int32),
        "counter": np.arange(count) * 3 + limits.max - 3 * count,
        "falling": -np.arange(count),
        "narrow": rng.integers(-100, 100, (count, 3)),
        "extremes": rng.choice([limits.min, 0, limits.max], count),
        "wrapping": np.sort(rng.integers(0, 2**64, count, np.uint64)),
        "few": rng.choice(np.float32([np.nan, -0.0, 0.0, 1.5, np.inf]), (count, 5)),
        "hundreds": rng.choice(rng.random(600), (count, 8)),
        "noise": rng.random((count, 4)),
        "times": np.datetime64("2020-01-01", "us")
        + rng.integers(0, 99, count).cumsum().view("m8[us]"),
        "text": [f"row {n}" * (n % 3) for n in range(count)],
        "tokens": [rng.zipf(1.5, n % 40).clip(0, 50_000).astype(np.int32) for n in range(count)],
    }


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("compression", ["zstd", "none"])
def test_many_pages_batches_and_shards(tmp_path, compression, threads):
    rng, count = np.random.default_rng(threads), 12_000
    columns = compressible_columns(rng, count)
    options = {"max_batch_bytes": 1_200_000, "max_shard_bytes": 500_000, "threads": threads}
    snapshot.write(tmp_path, columns, compression=compression, **options)
    assert len(list(tmp_path.glob("*/*.shard"))) > 1
    assert snapshot.validate(tmp_path).problems == ()
    records = rows_of(columns, count)
    with snapshot.open(tmp_path, threads=threads) as snap:
        assert_same(snap[:], columns)
        for index in rng.integers(count, size=50):
            assert_same(snap[index], records[index])
        requests = [rng.integers(count, size=size) for size in (1, 300, 1100, 2500)]
        for indices in [*requests, rng.integers(100, size=1100), np.r_[:600, 11_000:11_010][::-1]]:
            assert_same(rows_of(snap.take(indices), len(indices)), [records[n] for n in indices])
