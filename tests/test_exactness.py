"""Every encoding and filter gives back the same bits, through every way of reading."""

import ml_dtypes
import numpy as np
import pytest

import snapshot
from snapshot import Field
from snapshot._formats.native.read import catalog
from snapshot._formats.native.spec.encodings import LINEAR, Encoding
from snapshot._formats.native.spec.page_codec import PageCodec
from snapshot._formats.native.write import encoders, shard_writer
from snapshot._storage import local
from tests import forced, patterned, spec_reader
from tests.generate import NUMBERS, record_type, rows_of, tensor
from tests.golden import to_json
from tests.patterned import required_features
from tests.storage.fake_store import FakeStore
from tests.support import assert_same, contents

SETTINGS = ["mapped", "unverified", "unmapped", "remote", "tiny cache"]


@pytest.fixture
def open_with(monkeypatch):
    def open_with(path, setting):
        if setting == "unmapped":
            monkeypatch.setattr(local, "map_file", lambda *_: None)
        if setting == "tiny cache":
            monkeypatch.setattr(catalog, "MAX_CACHE_BYTES", 1)
        if setting != "remote":
            return snapshot.open(path, verify=setting != "unverified")
        store = FakeStore()
        for name, data in contents(path).items():
            store.put(f"bucket/data/{name}", data)
        return snapshot.open("bucket/data", filesystem=store.filesystem)

    return open_with


def requests(count, rng):
    """Indices for `take`: one, a few, repeated, dense, and more than one gather holds."""
    few = rng.integers(count, size=9)
    yield from (few[:1], few, few.repeat(2))
    yield rng.integers(min(count, 5), size=520)
    yield rng.integers(count, size=1030)


def assert_holds_records(snap, records, rng):
    count = len(records)
    assert_same(list(snap), records)
    for index in [0, count - 1, *rng.integers(count, size=15)]:
        assert_same(snap[index], records[index])
    for start, stop in np.sort(rng.integers(count + 1, size=(3, 2))):
        assert_same(rows_of(snap[start:stop], stop - start), records[start:stop])
    for indices in requests(count, rng):
        found = rows_of(snap.take(indices), len(indices))
        for position in rng.permutation(len(indices))[:30]:
            assert_same(found[position], records[indices[position]])


def assert_holds_array(snap, array, rng):
    count = len(array)
    assert_same(snap[:], array)
    for index in [0, count - 1, *rng.integers(count, size=10)]:
        assert_same(snap[index], array[index])
        if array.ndim > 1:
            start, stop = sorted(rng.integers(array.shape[1] + 1, size=2))
            assert_same(snap.tensor(index)[start:stop], array[index, start:stop])
    for start, stop in np.sort(rng.integers(count + 1, size=(3, 2))):
        assert_same(snap[start:stop], array[start:stop])
    for indices in requests(count, rng):
        if len(indices) * array[0].nbytes < 4 << 20:
            assert_same(snap.take(indices), array[indices])


def awkward_floats(dtype):
    """Zeros, infinities, subnormals, extremes, and NaNs that are quiet, signalling and negative."""
    info, bits = ml_dtypes.finfo(dtype), f"u{np.dtype(dtype).itemsize}"
    sizes = np.array([0, np.inf, info.smallest_subnormal, info.max, np.nan], dtype).view(bits)
    sizes = np.append(sizes, sizes[[1, 4]] + 1)
    return np.append(sizes, sizes | np.array(-0.0, dtype).view(bits)).view(dtype)


def awkward_items(rng, dtype, count):
    """Items that suit some encoding, at the edges of what it can hold."""
    is_time = "64[" in dtype
    noise = tensor(rng, "int64", (count,)).view(dtype) if is_time else tensor(rng, dtype, (count,))
    if dtype in ("float16", "bfloat16", "float32", "float64"):
        numbers = rng.integers(200, size=count) + rng.choice([0, -100, 2**23 - 200, -(2**52) + 1])
        with np.errstate(over="ignore"):
            decimals = numbers.astype(dtype) / np.array(10 ** rng.integers(4)).astype(dtype)
        return [noise, rng.choice(awkward_floats(noise.dtype), count), decimals]
    if not is_time and (noise.dtype.kind not in "iu" or noise.itemsize == 1):
        return [noise, rng.choice(noise[:3], count)]
    bits = np.dtype(f"u{noise.itemsize}")
    # The smallest integer, which is NaT too, the largest, and where either sign wraps.
    edges = np.array([0, 1 << 8 * bits.itemsize - 1], bits)
    below = edges - bits.type(1)
    jitter = rng.integers(rng.choice([1, 256, 257, 1 << 16, 1 << 32]), size=count).astype(bits)
    line = (np.arange(count) * rng.choice([1, 3, 1 << 40])).astype(bits)
    shapes = [rng.choice(edges) + jitter, rng.choice(below) - jitter, rng.choice(edges) + line]
    shapes += [rng.choice(below) - line[::-1] + jitter, rng.choice([*edges, *below], count)]
    return [noise, *(items.view(noise.dtype) for items in shapes)]


@pytest.mark.parametrize(
    ("seed", "dtype"), list(enumerate([*NUMBERS, "datetime64[ns]", "timedelta64[s]"]))
)
def test_arrays_stored_in_any_way(tmp_path, open_with, seed, dtype):
    rng = np.random.default_rng([3, seed])
    shape = [(), (), (1,), (7,), (5, 3), (3, 64)][rng.integers(6)]
    batches = [
        items.reshape(-1, *shape)
        for count in rng.integers(16, 50, 3)
        for items in awkward_items(rng, dtype, count * int(np.prod(shape)))
    ]
    with forced.at_random(rng):
        write_batches(tmp_path, batches, max_shard_bytes=20_000)
    array = np.concatenate(batches)
    assert snapshot.validate(tmp_path).problems == ()
    assert required_features(tmp_path)
    assert_holds_array(open_with(tmp_path, SETTINGS[seed % len(SETTINGS)]), array, rng)
    assert_same(np.array(list(spec_reader.read_records(tmp_path)), array.dtype), array)


def write_batches(path, batches, **options):
    with snapshot.Writer(path, threads=1, **options) as writer:
        for batch in batches:
            writer.write_batch(batch)
            writer.checkpoint()  # ends the batch


@pytest.mark.parametrize("seed", range(40))
def test_records_stored_in_any_way(tmp_path, open_with, seed):
    rng = np.random.default_rng([4, seed])
    schema, make = record_type(rng, given=True)
    records = [make() for _ in range(rng.integers(40, 90))]
    options = {"max_batch_bytes": int(rng.choice([1000, 1 << 20])), "max_shard_bytes": 10_000}
    with forced.at_random(rng):
        snapshot.write(tmp_path, records, schema=snapshot.Schema(schema), threads=1, **options)
    assert snapshot.validate(tmp_path).problems == ()
    assert_holds_records(open_with(tmp_path, SETTINGS[seed % len(SETTINGS)]), records, rng)
    assert list(map(to_json, spec_reader.read_records(tmp_path))) == list(map(to_json, records))


@pytest.mark.parametrize("feature", patterned.COLUMNS)
def test_what_the_writer_chooses(tmp_path, open_with, feature):
    rng = np.random.default_rng(0)
    column = patterned.COLUMNS[feature](rng)
    for compression in "zstd", "none":
        snapshot.write(tmp_path / compression, {"x": column}, compression=compression)
    assert feature in required_features(tmp_path / "zstd")
    assert not required_features(tmp_path / "none")
    plain = snapshot.open(tmp_path / "none")
    assert snapshot.open(tmp_path / "zstd").to_arrow().equals(plain.to_arrow())
    # The order of a block shuffle follows from these sizes.
    assert raw_bytes(tmp_path / "zstd") == raw_bytes(tmp_path / "none")
    assert_same(list(spec_reader.read_records(tmp_path / "zstd")), list(plain))
    for setting in SETTINGS:
        snap = open_with(tmp_path / "zstd", setting)
        assert_same(snap[-1], {"x": column[-1]})
        for indices in requests(len(column), rng):
            assert_same(snap.take(indices), plain.take(indices))


def raw_bytes(path):
    return sum(shard.raw_bytes for shard in spec_reader.read_metadata(path).manifest.shards)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_one_awkward_float_among_decimals(tmp_path, dtype):
    rng = np.random.default_rng(0)
    decimals = rng.integers(-999, 999, 5000).astype(dtype) / np.dtype(dtype).type(10)
    batches = [decimals]
    for value in [*awkward_floats(dtype), np.nextafter(decimals[0], np.inf, dtype=dtype)]:
        batches += [decimals.copy(), decimals]
        batches[-2][rng.integers(len(decimals))] = value
    write_batches(tmp_path, batches)
    assert "decimal" in required_features(tmp_path)
    assert_holds_array(snapshot.open(tmp_path), np.concatenate(batches), rng)


@pytest.mark.parametrize("dtype", ["int16", "uint32", "int64", "float32", "float64"])
def test_data_that_drifts_between_batches(tmp_path, dtype):
    rng = np.random.default_rng(0)
    kinds = [items.reshape(-1, 6) for items in awkward_items(rng, dtype, 9000)]
    batches = [*kinds[::-1], *kinds[1:]]
    write_batches(tmp_path, batches)
    pages = [batch.tensor_metadata[0].pages for batch in patterned.batch_indexes(tmp_path)]
    assert len({(found.encoding, found.code_size_bytes, found.codec) for found in pages}) > 1
    assert_holds_array(snapshot.open(tmp_path), np.concatenate(batches), rng)


@pytest.mark.parametrize("shape", [(3, 70_001), (2, 301, 67, 3), (1, 100_003, 2)])
def test_rows_that_are_larger_than_a_page(tmp_path, shape):
    rng = np.random.default_rng(0)
    array = rng.integers(-2, 3, shape).cumsum(axis=1).astype(np.int16) * np.int16(1001)
    snapshot.write(tmp_path, array)
    assert "delta" in required_features(tmp_path)
    assert_holds_array(snapshot.open(tmp_path), array, rng)


@pytest.mark.parametrize(
    ("field", "values"),
    [
        (Field("text", nullable=True), ["", None, "é" * 20, "b"]),
        (Field("bytes", (None,)), [np.array(row, object) for row in ([], [b"\0", b""], [b"a"])]),
        (Field("uint8", nullable=True), [np.uint8(7), None, np.uint8(0)]),
        (Field("uint8", (None,)), [np.uint8([]), np.uint8([1, 2, 3]), np.uint8([0])]),
        (Field("uint8", (None, None)), [np.ones((2, 3), "u1"), np.ones((3, 2), "u1")]),
        ([Field("uint8")], [[], [np.uint8(1), np.uint8(2)]]),
    ],
    ids=["text", "lists of bytes", "nullable uint8", "vectors", "matrices", "lists of uint8"],
)
def test_whatever_is_stored_like_strings_may_be_coded(tmp_path, field, values):
    rng = np.random.default_rng(0)
    records = [{"x": values[n]} for n in rng.integers(len(values), size=6000)]
    for compression in "zstd", "none":
        schema = snapshot.Schema({"x": field})
        snapshot.write(tmp_path / compression, records, schema=schema, compression=compression)
    snap, plain = snapshot.open(tmp_path / "zstd"), snapshot.open(tmp_path / "none")
    assert "coded-strings" in required_features(tmp_path / "zstd")
    assert snap.to_arrow().equals(plain.to_arrow())
    for index in range(20):
        assert_same(snap[index], plain[index])
        assert_same(snap.take([index, 99]), plain.take([index, 99]))
    if isinstance(values[0], np.ndarray) and values[0].dtype == np.uint8:
        assert_same(snap.lengths("x"), plain.lengths("x"))
        assert_same(snap.tensor(5, "x")[:1], records[5]["x"][:1])


def test_appends_and_parts_of_other_encodings(tmp_path):
    rng = np.random.default_rng(0)
    arrays = [rng.random(50), patterned.prices(rng), rng.normal(size=6000), np.zeros(5000)]
    snapshot.write(tmp_path, arrays[0], compression="none")
    assert not required_features(tmp_path)
    parts = [snapshot.write_part(tmp_path, arrays[n + 1], run="job", index=n) for n in range(2)]
    snapshot.commit(tmp_path, [snapshot.Part.from_text(p.to_text()) for p in parts], mode="append")
    snapshot.write(tmp_path, arrays[3], compression="none", mode="append")
    assert "decimal" in required_features(tmp_path)
    assert_holds_array(snapshot.open(tmp_path), np.concatenate(arrays), rng)
    snapshot.write(tmp_path, arrays[0], compression="none", mode="overwrite")
    assert not required_features(tmp_path)


@pytest.mark.parametrize(("base", "step"), [(2**63 - 9, 3), (-(2**63) + 8, -3)])
def test_integers_whose_line_wraps_around(tmp_path, base, step):
    array = np.arange(10) * step + base
    no_codes = np.empty(0, np.uint8)
    line = encoders.Encoded(Encoding(LINEAR, array.dtype, 0), no_codes, base % 2**64, step % 2**64)
    with forced.forcing(lambda _: (lambda _: line, 4096, PageCodec), lambda _: False):
        snapshot.write(tmp_path, array)
    snap = snapshot.open(tmp_path)
    assert_same([snap[index] for index in range(len(array))], list(array))


@pytest.mark.parametrize("is_aligned", [True, False])
@pytest.mark.parametrize("seed", range(12))
def test_plain_records_before_and_after_all_are_verified(tmp_path, monkeypatch, seed, is_aligned):
    if not is_aligned:  # the format leaves padding to the writer
        monkeypatch.setattr(shard_writer, "padding", lambda _: b"")
    rng = np.random.default_rng([5, seed])
    schema, make = record_type(rng, given=True)
    records = [make() for _ in range(60)]
    plain = encoders.as_plain, int(rng.choice([16, 100])), PageCodec
    with forced.forcing(lambda _: plain, lambda _: False):
        snapshot.write(tmp_path, records, schema=snapshot.Schema(schema), max_batch_bytes=2000)
    snap = snapshot.open(tmp_path)
    for _ in range(2):
        assert_same([snap[index] for index in range(len(records))], records)
        indices = rng.integers(len(records), size=40)
        assert_same(rows_of(snap.take(indices), len(indices)), [records[i] for i in indices])
