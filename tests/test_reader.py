"""Indexing, views, ownership of memory, and use from threads and processes."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import snapshot
from snapshot import Field, Schema
from snapshot.errors import NotFoundError, SchemaError, UnsupportedError
from tests.support import assert_same

COUNT = 600
IMAGES = np.random.default_rng(0).integers(0, 9, (COUNT, 6, 5), np.uint8)
COLUMNS = {
    "image": IMAGES,
    "pair": (np.arange(COUNT), [f"n{n}" for n in range(COUNT)], np.arange(COUNT) / 4),
    "a.b": [np.arange(n % 4) for n in range(COUNT)],
}


@pytest.fixture(scope="module", params=["zstd", "none"])
def path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("snap")
    options = {"max_batch_bytes": 4000, "max_shard_bytes": 8000}
    snapshot.write(path, COLUMNS, compression=request.param, **options)
    return path


@pytest.fixture
def snap(path):
    with snapshot.open(path) as snap:
        yield snap


def test_indices(snap):
    assert snap[-1]["pair"][0] == snap[np.uint16(COUNT - 1)]["pair"][0] == COUNT - 1
    for key in [slice(None), slice(590, 900), slice(5, 2), slice(None, None, -7), [3, -1, 3], []]:
        assert_same(snap[key]["image"], IMAGES[key])
    assert_same(snap.take(iter([2, 1]))["image"], IMAGES[[2, 1]])


@pytest.mark.parametrize("key", [COUNT, -COUNT - 1, [0, COUNT], np.uint64([2**64 - 1])], ids=str)
def test_an_index_out_of_range(snap, key):
    with pytest.raises(IndexError, match="out of range for 600 records"):
        snap[key]


@pytest.mark.parametrize("key", [1.0, "image", [0.5], [[0]], [True]], ids=str)
def test_an_index_of_the_wrong_type(snap, key):
    with pytest.raises(TypeError):
        snap[key]


def test_the_schema_decides_how_a_column_comes_back(snap):
    assert_same(snap.take([1, 5])["a.b"], [np.arange(1), np.arange(1)])


def test_arrays_are_read_only_and_outlive_the_snapshot(path):
    with snapshot.open(path) as snap:
        view = snap.select("image")
        results = [snap[3], next(iter(snap)), snap[:9], snap.take([1]), next(snap.batches(4))]
        results.append(snap.cast({"image": "int32"})[0])
    for result in results:
        assert not result["image"].flags.writeable
        assert result["image"].max() == 8
    assert not results[0]["a.b"].flags.writeable
    for closed in snap, view:
        with pytest.raises(ValueError, match="closed"):
            closed[0]


def test_the_batched_fetch_is_writable(snap):
    first, second = snap.__getitems__([7, 7])
    first["image"][:] = 0
    assert_same(second, snap[7])
    assert first["a.b"].flags.writeable


def test_raw_records_are_views_of_the_map(tmp_path):
    snapshot.write(tmp_path, COLUMNS, compression="none")
    snap = snapshot.open(tmp_path)
    for field in "image", "a.b":
        assert np.shares_memory(snap[3][field], snap[3][field])
    assert np.shares_memory(snap[3]["image"], snap[:9]["image"])
    assert snap[0]["image"].ctypes.data % 64 == 0
    exported = snap.to_arrow()["image"].chunk(0).storage.values.buffers()[1]
    assert exported.address == snap[0]["image"].ctypes.data


def read_everywhere(view, index):
    """One record, through each way of reading that gives records."""
    order = [index, 0]
    yield view[index]
    yield list(view)[index]
    yield pickle.loads(pickle.dumps(view))[index]
    yield view.__getitems__(order)[0]


def test_select_keeps_the_structure_and_composes(snap):
    view = snap.select(("pair", 2), "a.b", ("pair", 0))
    expected = {"pair": (np.int64(5), np.float64(1.25)), "a.b": np.arange(1)}
    for record in read_everywhere(view, 5):
        assert_same(record, expected)
    narrower = view.select(("pair", 1))
    assert_same(narrower[4:6], {"pair": (np.array([1.0, 1.25]),)})
    assert narrower.schema == Schema({"pair": (Field("float64"),)})
    assert view.to_arrow().column_names == ["pair", "a.b"]


@pytest.mark.parametrize("name", ["a", ("a", "b"), ("pair", 3), ("image", 0)], ids=str)
def test_select_names_a_field_that_is_not_there(snap, name):
    with pytest.raises(KeyError, match="there is no field"):
        snap.select(name)


def test_select_through_a_part_that_is_sometimes_absent(tmp_path):
    records = [{"p": None}, {"p": {"a": 1, "b": [1, 2]}}, {"p": None}]
    snapshot.write(tmp_path, records, max_batch_bytes=1)
    snap = snapshot.open(tmp_path)
    expected = [None, {"a": np.int64(1)}, None]
    assert_same(snap.select(("p", "a")).take([0, 1, 2]), {"p": expected})
    assert_same([snap.select(("p", "a"))[n]["p"] for n in range(3)], expected)
    assert snap.tensor(0, ("p", "b")) is None
    assert snap.tensor(1, ("p", "b"))[1] == 2


def test_casts_compose_with_select_and_each_other(snap):
    view = snap.cast({"image": "float32", ("pair", 2): "int8"}).select("image", ("pair", 2))
    with pytest.raises(SchemaError, match=r"record 512, field \('pair', 0\): int8 cannot hold 128"):
        view[500:]
    view = view.cast({("pair", 0): "float16"})
    expected = {"image": IMAGES[5].astype(np.float32), "pair": (np.float16(1),)}
    for record in view[5], next(iter(view.batches(1, start=5))):
        assert record["image"].dtype == np.float32
        assert record["pair"][0] == 1
    assert_same(pickle.loads(pickle.dumps(view))[5], expected)
    images = view.select("image")
    for record in read_everywhere(images, 5):
        assert_same(record, {"image": expected["image"]})
    assert images.to_arrow().schema[0].type.value_type == "float"


@pytest.mark.parametrize(
    ("value", "dtype"),
    [(300, "uint8"), (-1, "uint64"), (70000, "float16"), (1e39, "bfloat16"), (np.nan, "int32")],
)
def test_a_cast_that_overflows_raises(tmp_path, value, dtype):
    snapshot.write(tmp_path, [{"x": [type(value)(0)]}, {"x": [value]}])
    view = snapshot.open(tmp_path).cast({"x": dtype})
    assert view[0]["x"].dtype.name == dtype
    reads = [
        lambda: view[1],
        lambda: view.take([0, 1]),
        view.to_arrow,
        lambda: view.tensor(1, "x")[:],
    ]
    for read in reads:
        with pytest.raises(SchemaError, match=f"record 1, field 'x': {dtype} cannot hold"):
            read()


def test_a_cast_that_makes_no_sense_is_refused_at_once(snap):
    with pytest.raises(TypeError, match="cannot cast field .* from text to int32"):
        snap.cast({("pair", 1): "int32"})


@pytest.mark.parametrize("piece_bytes", [40, 8 << 20])
@pytest.mark.parametrize("shape", [(5, 4, 3), (None, 4, 3), None])
def test_lazy_tensors_slice_like_numpy(tmp_path, monkeypatch, shape, piece_bytes):
    monkeypatch.setattr("snapshot._api.read.tensor._PIECE_BYTES", piece_bytes)
    rng = np.random.default_rng(0)
    volume = np.arange(60, dtype=np.int16).reshape(5, 4, 3)
    snapshot.write(tmp_path, [(-volume,), (volume,)], schema=(Field("int16", shape),))
    snap = snapshot.open(tmp_path)
    choices = [
        0,
        -1,
        2,
        None,
        slice(None),
        slice(1, 3),
        slice(None, None, -2),
        slice(3, 1),
        slice(0, 9, 3),
    ]
    for view, whole in [(snap, volume), (snap.cast({0: "float32"}), volume.astype(np.float32))]:
        tensor = view.tensor(-1, 0)
        assert (tensor.shape, tensor.dtype, len(tensor)) == (whole.shape, whole.dtype, 5)
        assert_same(np.asarray(tensor), whole)
        for _ in range(200):
            key = [choices[n] for n in rng.integers(len(choices), size=rng.integers(4))]
            if rng.random() < 0.3:
                key.insert(rng.integers(len(key) + 1), ...)
            assert_same(tensor[tuple(key)], whole[tuple(key)])
    with pytest.raises(IndexError):
        tensor[5]
    with pytest.raises(TypeError, match="slices"):
        tensor[[0, 1]]


def test_threads_share_a_reader(snap):
    def read(seed):
        indices = np.random.default_rng(seed).integers(COUNT, size=30)
        assert_same(snap.take(indices)["image"], IMAGES[indices])
        assert_same(snap[:]["image"], IMAGES)
        return all(snap[n]["pair"][1] == f"n{n}" for n in indices)

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(read, range(12)))


def test_a_fork_can_continue_what_its_parent_began(snap):
    records = iter(snap)
    next(records)

    def finish():
        assert [record["pair"][0] for record in records] == list(range(1, COUNT))
        assert_same(snap[:]["image"], IMAGES)

    child = multiprocessing.get_context("fork").Process(target=finish)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_pickle_holds_no_data_and_sees_the_same_records(tmp_path):
    snapshot.write(tmp_path, np.random.default_rng(0).random((1000, 100)))
    snap = snapshot.open(tmp_path)
    snap[:]
    pickled = pickle.dumps(snap)
    snapshot.write(tmp_path, np.zeros((1, 100)), mode="append")
    assert len(pickled) < 2000
    assert len(pickle.loads(pickled)) == 1000


def test_opening_with_a_schema_checks_it(path):
    schema = snapshot.open(path).schema
    assert len(snapshot.open(path, schema=schema)) == COUNT
    with pytest.raises(SchemaError, match="field 'pair': the schema has no such field"):
        snapshot.open(path, schema={"image": Field("uint8", (6, 5))})


def test_opening_what_is_no_snapshot(tmp_path):
    (tmp_path / "file").touch()
    for name, message in [("absent", "no such folder"), ("file", "is a file"), ("", "no snapshot")]:
        with pytest.raises(NotFoundError, match=message):
            snapshot.open(tmp_path / name)
        assert message in snapshot.validate(tmp_path / name).problems[0].message


def test_repr_is_short_and_printable(tmp_path):
    snapshot.write(tmp_path, [{"\x1b[2J" + "x" * 5000: [1, 2]}] * 1200)
    snap = snapshot.open(tmp_path)
    assert "1,200 records" in repr(snap)
    assert "int64[2]" in repr(snap)
    for text in repr(snap), repr(snap.schema):
        assert "\x1b" not in text
        assert len(text) < 300


def test_what_pandas_cannot_hold_is_not_called_damage(tmp_path):
    snapshot.write(tmp_path, [np.datetime64(0, "s")], schema=Field("datetime64[s, No/Such]"))
    with pytest.raises(UnsupportedError, match="pandas"):
        snapshot.open(tmp_path).to_pandas()


@pytest.mark.parametrize("verify", [None, "no", 2])
def test_verify_is_checked_on_opening(path, verify):
    with pytest.raises(TypeError, match="verify is True or False"):
        snapshot.open(path, verify=verify)
