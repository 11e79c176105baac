"""HDF5, Zarr and safetensors, each written by its own library."""

import json
import sys
import tracemalloc
from functools import partial

import h5py
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import zarr
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

import snapshot
from snapshot import Field, Schema
from snapshot._convert.formats import array_trees
from snapshot.errors import CorruptError, SchemaError, UnsupportedError

IMAGES = np.arange(10 * 6, dtype=np.uint8).reshape(10, 2, 3)
LABELS = np.arange(10) % 2
NAMES = [f"é{number}" for number in range(10)]


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_hdf5(arrays, path="a.h5"):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array, compression="gzip" if array.ndim else None)
    return path


def save_zarr(arrays, path="a.zarr"):
    group = zarr.open_group(path, mode="w")
    for name, array in arrays.items():
        group.create_array(name, data=array)
    return path


def save_safetensors(arrays, path="a.safetensors"):
    safetensors.numpy.save_file(arrays, path)
    return path


OPENERS = {
    save_hdf5: h5py.File,
    save_zarr: zarr.open,
    save_safetensors: lambda path: safetensors.safe_open(path, "numpy"),
}
each_format = pytest.mark.parametrize("save", OPENERS)


def converted(source, **options):
    snapshot.convert(source, "out", mode="overwrite", **options)
    return snapshot.open("out")


def written(data, **options):
    snapshot.write("written", data, mode="overwrite", **options)
    return snapshot.open("written")


def check_columns(snap, expected):
    np.testing.assert_equal(snap.take(range(len(snap))), expected)


@each_format
def test_a_record_is_one_position_of_every_array(save, monkeypatch):
    monkeypatch.setattr(array_trees, "BATCH_BYTES", 50)
    arrays = {"image": IMAGES, "label": LABELS, "none": np.zeros((10, 0), np.float16)}
    path, reports = save(arrays), []
    snap = converted(path, progress=lambda *report: reports.append(report))
    assert snap.schema == Schema({k: Field(a.dtype, a.shape[1:]) for k, a in arrays.items()})
    check_columns(snap, arrays)
    assert reports[-1] == (10, 10)
    check_columns(written(OPENERS[save](path)), arrays)


@each_format
def test_arrays_of_other_lengths_are_named_and_can_be_left_out(save):
    path = save({"label": LABELS, "version": np.array(3)})
    with pytest.raises(SchemaError, match="'label' has 10 rows, but field 'version' has 1; pick"):
        converted(path)
    check_columns(converted(path, columns=["label"]), {"label": LABELS})
    assert list(converted(path, columns=["version"])) == [{"version": 3}]
    with pytest.raises(KeyError, match="no column 'nope'; it has 'label', 'version'"):
        converted(path, columns=["nope"])


@each_format
def test_another_file_system(save, tmp_path):
    filesystem = SubTreeFileSystem(str(tmp_path), LocalFileSystem())
    check_columns(converted(save({"image": IMAGES}), filesystem=filesystem), {"image": IMAGES})


@each_format
@pytest.mark.parametrize("is_open", [False, True])
def test_memory_is_bounded(save, is_open, monkeypatch):
    monkeypatch.setattr(array_trees, "BATCH_BYTES", 1 << 18)
    path = save({"x": (zeros := np.zeros((4096, 4096), np.uint8))})
    options = {"threads": 1, "compression": "none"}
    tracemalloc.start()
    if is_open:
        snapshot.write("out", OPENERS[save](path), max_batch_bytes=1 << 18, **options)
    else:
        snapshot.convert(path, "out.arrow", **options)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 0.75 * zeros.nbytes


@each_format
def test_a_file_that_is_cut_short_is_corrupt(save, tmp_path):
    path = tmp_path / save({"image": IMAGES})
    file = path / "image/c/0/0/0" if path.is_dir() else path
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(CorruptError, match=path.name):
        converted(path)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("save", "module"), [(save_hdf5, "h5py"), (save_zarr, "zarr")])
def test_a_missing_extra_is_named(save, module, monkeypatch):
    path = save({"label": LABELS})
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=r"pip install 'tensor-snapshot\[(hdf5|zarr)\]'"):
        converted(path)


def fill(root, create):
    root.attrs["source"] = "crawl"
    create(root, "label", data=LABELS, chunks=(7,)).attrs["names"] = ["cat", "dog"]
    (camera := root.create_group("camera")).attrs["rate"] = 30
    create(camera, "image", data=IMAGES, chunks=(3, 1, 3))
    create(camera, "depth", data=np.arange(10, dtype=">f4"), chunks=(4,))


def check_filled(snap):
    assert snap.attrs == {"source": "crawl", "camera/rate": 30}
    assert snap.schema["label"].attrs == {"names": ["cat", "dog"]}
    expected = {"camera": {"depth": np.arange(10), "image": IMAGES}, "label": LABELS}
    check_columns(snap.select("camera", "label"), expected)


def test_hdf5_groups_attributes_and_strings(monkeypatch):
    monkeypatch.setattr(array_trees, "BATCH_BYTES", 1)
    tokens = [np.arange(count, dtype=np.int32) for count in range(10)]
    with h5py.File("a.h5", "w") as file:
        fill(file, h5py.Group.create_dataset)
        file["name"], file["code"] = NAMES, np.array([b"ab"] * 10)
        file["point"] = np.array([(n, (1, 2)) for n in range(10)], [("n", "i2"), ("at", "f4", 2)])
        file.create_dataset("tokens", data=np.array(tokens, object), dtype=h5py.vlen_dtype("i4"))
        file["alias"] = h5py.SoftLink("/name")
        check_filled(written(file))
        # As h5py gives them.
        assert list(written(file["name"])) == [name.encode() for name in NAMES]
    check_filled(snap := converted("a.h5"))
    record = snap.drop("camera", "label")[3]
    expected = {"name": "é3", "alias": "é3", "code": b"ab", "point": {"n": 3, "at": [1, 2]}}
    np.testing.assert_equal(record, expected | {"tokens": [0, 1, 2]})
    check_columns(converted("a.h5", columns=[("camera", "image")]), {"camera": {"image": IMAGES}})


def test_hdf5_files_are_joined_with_the_attributes_that_they_agree_on():
    for day in 1, 2:
        with h5py.File(save_hdf5({"label": LABELS}, f"{day}.h5"), "a") as file:
            file["label"].attrs.update(day=day, unit=np.bytes_("m"), scale=np.float32([0.5]))
            file.attrs["link"] = file.ref
    with (
        pytest.warns(UserWarning, match=r"attrs\['day'\] is 1 for some records and 2"),
        pytest.warns(UserWarning, match="leaving out the attribute 'link'"),
    ):
        snap = converted("*.h5")
    assert (len(snap), snap.schema["label"].attrs) == (20, {"scale": [0.5], "unit": "m"})


def test_an_hdf5_file_leads_to_no_other_file(tmp_path):
    (tmp_path / "private").write_bytes(bytes(10))
    with h5py.File(save_hdf5({"label": LABELS}), "a") as file:
        file["linked"] = h5py.ExternalLink(save_hdf5({"x": LABELS}, "b.h5"), "x")
        file.create_dataset("outside", (10,), "u1", external="private")
        file["loop"] = file
    for name in "linked", "outside":
        with (
            pytest.warns(UserWarning, match="'loop', a link to a group above"),
            pytest.raises(UnsupportedError, match=f"field '{name}': .*other file"),
        ):
            converted("a.h5", columns=[name])


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_groups_attributes_and_strings(version, monkeypatch):
    monkeypatch.setattr(array_trees, "BATCH_BYTES", 1)
    fill(root := zarr.open_group("a", mode="w", zarr_format=version), zarr.Group.create_array)
    root.create_array("name", shape=(10,), dtype=str)[:] = NAMES
    for snap in converted("a"), written(root):
        check_filled(snap)
        assert snap[3]["name"] == "é3"
    check_columns(converted("a/camera/image"), IMAGES)
    check_columns(written(root["label"]), LABELS)


def test_zarr_shards_in_another_file_system(tmp_path, monkeypatch):
    monkeypatch.setattr(array_trees, "BATCH_BYTES", 1)
    zarr.create_array("a.zarr", data=IMAGES, chunks=(1, 2, 3), shards=(4, 2, 3))
    filesystem = SubTreeFileSystem(str(tmp_path), LocalFileSystem())
    check_columns(converted("a.zarr", filesystem=filesystem), IMAGES)


@pytest.mark.parametrize("codecs", [["pickle"], ["vlen-utf8", "pickle"]])
def test_zarr_is_never_unpickled(tmp_path, codecs):
    zarr.create_array("a", shape=(1,), dtype=str, zarr_format=2)
    metadata = json.loads((path := tmp_path / "a/.zarray").read_text())
    path.write_text(json.dumps(metadata | {"filters": [{"id": codec} for codec in codecs]}))
    with pytest.raises(UnsupportedError, match="pickle"):
        converted("a")


def test_safetensors_bfloat16_and_metadata():
    values = np.arange(6).astype(ml_dtypes.bfloat16).reshape(3, 2)
    safetensors.numpy.save_file({"a.b": values}, "a.safetensors", {"model": "tiny"})
    snap = converted("a.safetensors")
    assert (snap.schema["a.b"], snap.attrs) == (Field("bfloat16", (2,)), {"model": "tiny"})
    assert snap[2]["a.b"].tolist() == [4, 5]


@pytest.mark.parametrize(
    "header",
    [
        [],
        {"x": 1},
        {"x": {"dtype": "U8", "shape": [-1], "data_offsets": [0, 1]}},
        {"x": {"dtype": "U8", "shape": [2], "data_offsets": [0, 1]}},
        {"x": {"dtype": "U8", "shape": [9], "data_offsets": [0, 9]}},
    ],
)
def test_a_damaged_safetensors_header(tmp_path, header):
    text = json.dumps(header).encode()
    (tmp_path / "a.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + bytes(2))
    with pytest.raises(CorruptError, match="a.safetensors"):
        converted("a.safetensors")


def test_an_hdf5_table_may_have_strings_of_any_length():
    dtype = [("name", h5py.string_dtype()), ("box", "i4", (2,))]
    save_hdf5({"table": np.array([("é", [1, 2]), ("", [3, 4])], dtype), "label": LABELS[:2]})
    assert converted("a.h5").to_arrow()["table"].to_pylist() == [
        {"name": "é", "box": [1, 2]},
        {"name": "", "box": [3, 4]},
    ]


@each_format
def test_every_job_takes_the_open_objects_that_write_takes(save):
    path = save({"image": IMAGES, "label": LABELS})
    open_file = partial(OPENERS[save], path)
    snapshot.write("written", open_file())
    expected = snapshot.open("written").to_arrow()
    assert snapshot.cache("cache", open_file, key="a").to_arrow() == expected
    snapshot.commit("parts", [snapshot.write_part("parts", open_file(), run="a", index=0)])
    assert snapshot.open("parts").to_arrow() == expected


def open_with_unit(unit):
    return zarr.create_array({}, data=LABELS, attributes={"unit": unit})


@pytest.mark.filterwarnings("ignore:.*attrs")
def test_arrays_whose_attributes_differ_can_be_appended():
    snapshot.write("out", open_with_unit("m"))
    with pytest.warns(UserWarning, match="expected 'm', got 'km'; it keeps the attrs that it has"):
        snapshot.write("out", open_with_unit("km"), mode="append")
    snap = snapshot.open("out")
    assert snap[:].tolist() == [*LABELS, *LABELS]
    assert snap.schema == Schema(Field("int64", attrs={"unit": "m"}))


@pytest.mark.filterwarnings("ignore:.*attrs")
def test_arrays_whose_attributes_differ_can_be_parts():
    units = enumerate(["m", "km"])
    parts = [snapshot.write_part("out", open_with_unit(u), run="a", index=n) for n, u in units]
    assert snapshot.commit("out", parts) == 2 * len(LABELS)
    assert snapshot.open("out").schema == Schema(Field("int64"))
