"""What a refusal or a warning of the writer advises does work."""

import os
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import snapshot
from snapshot import Field, Schema
from snapshot._cli import main
from snapshot.errors import CorruptError, ExistsError, SchemaError, UnfinalizedError
from tests.support import assert_same

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

INT, OPTIONAL = Field("int64"), Field("int64", nullable=True)


@pytest.mark.parametrize(
    ("values", "advice", "field"),
    [
        ([[0, 0], [0.5, 1]], "dtype 'float64'", Field("float64", (2,))),
        ([np.int8(1), 300], "dtype 'int64'", INT),
        ([np.float32([1]), np.float64([0.1])], "dtype 'float64'", Field("float64", (1,))),
        ([1, [1, 2]], "shape=None", Field("int64", None)),
        ([[{"a": 1}], [{"a": 0.5}]], "dtype 'float64'", [{"a": Field("float64")}]),
        ([{"a": 1, "b": 2}, {"a": 1}], "nullable", {"a": INT, "b": OPTIONAL}),
        ([{"a": 1}, {"a": 1, "b": 2}], "nullable", {"a": INT, "b": OPTIONAL}),
    ],
)
@pytest.mark.parametrize("as_columns", [False, True])
def test_a_refusal_that_a_schema_cures(tmp_path, values, advice, field, as_columns):
    records = {"x": values} if as_columns else [{"x": value} for value in values]
    with pytest.raises(SchemaError, match=f"record 1.*pass schema= .*{advice}"):
        snapshot.write(tmp_path, records)
    assert snapshot.write(tmp_path, records, schema={"x": field}) == 2


def test_no_schema_is_advised_where_none_would_help(tmp_path):
    with pytest.raises(SchemaError, match="got str$"):
        snapshot.write(tmp_path, [1, "a"])
    snapshot.write(tmp_path, [1])
    with pytest.raises(SchemaError, match="got float64$"):
        snapshot.write(tmp_path, [0.5], mode="append")
    with pytest.raises(SchemaError, match="schema= cannot change the records"):
        snapshot.write(tmp_path, [0.5], mode="append", schema=Field("float64"))


ITEM = pa.struct([pa.field("a", pa.int64(), False), ("b", pa.int64())])


@pytest.mark.parametrize(
    "schema",
    [
        Schema({"items": [{"a": INT, "b": OPTIONAL}], "note": OPTIONAL}),
        pa.schema([("items", pa.list_(ITEM)), ("note", pa.int64())]),
    ],
    ids=["ours", "arrow"],
)
def test_a_missing_key_is_null_where_the_schema_allows(tmp_path, schema):
    record = {"items": [{"a": 1}]}
    with snapshot.Writer(tmp_path, schema=schema) as writer:
        writer.write({"items": [{"a": 1, "b": 2}], "note": 3})
        writer.write(record)
        writer.write_batch({"items": [record["items"]]})
        writer.write_batch(pa.Table.from_pylist([record]))
        with pytest.raises(SchemaError, match="'a'.: it is missing"):
            writer.write({"items": [{"b": 1}]})
        with pytest.raises(SchemaError, match="'nite': the schema has no such field"):
            writer.write(record | {"nite": 1})
    filled = {"items": [{"a": np.int64(1), "b": None}], "note": None}
    assert_same(list(snapshot.open(tmp_path))[1:], [filled] * 3)


def stored(path, value):
    snapshot.write(path, [{"x": value}], mode="overwrite")
    return snapshot.open(path)[0]["x"]


@pytest.mark.parametrize("mode", ["P", "PA"])
def test_a_palette_image(tmp_path, mode):
    image = Image.new("RGB", (2, 2), (255, 0, 0)).convert("P").convert(mode)
    with pytest.raises(SchemaError, match=r"convert\('RGBA'\).*np.asarray"):
        stored(tmp_path, image)
    assert stored(tmp_path, image.convert("RGBA"))[0, 0].tolist() == [255, 0, 0, 255]
    assert_same(stored(tmp_path, np.asarray(image)), np.asarray(image))


class Metres(np.ndarray):
    unit = "m"


def keyed_image():
    image = Image.new("RGB", (2, 2))
    image.info["transparency"] = (0, 0, 0)
    return image


@pytest.mark.parametrize(
    "value", [Image.new("CMYK", (2, 2)), keyed_image(), np.ones(2).view(Metres)]
)
def test_a_meaning_that_is_not_stored_warns(tmp_path, value):
    with pytest.warns(match="is not stored.*np.asarray"):
        assert_same(stored(tmp_path, value), np.asarray(value))
    assert_same(stored(tmp_path, np.asarray(value)), np.asarray(value))


def test_a_bilevel_image_has_true_bools(tmp_path):
    assert_same(stored(tmp_path, Image.new("1", (2, 2), 1)), np.ones((2, 2), bool))


@pytest.mark.parametrize("kind", [pd.array, pd.Index, pd.Series])
def test_pandas_nulls_never_become_floats(tmp_path, kind):
    with pytest.raises(SchemaError, match="a list of Python values, with None"):
        stored(tmp_path, kind([2**60 + 1, None], dtype="Int64"))
    assert stored(tmp_path, [2**60 + 1, None]) == [2**60 + 1, None]


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({}, {"resume": True}),
        ({"resume": "job"}, {"resume": "job"}),
        ({"mode": "append", "resume": "job"}, {"mode": "append", "resume": "job"}),
        ({"mode": "overwrite"}, {}),
    ],
)
def test_how_to_finish_an_interrupted_job(tmp_path, options, advice):
    writer = snapshot.Writer(tmp_path, **options)
    writer.write(1)
    writer.abort()
    words = " and ".join(f"{name}={value!r}" for name, value in advice.items())
    with pytest.raises(UnfinalizedError, match=f"with {words}," if advice else "write it again"):
        snapshot.open(tmp_path)
    assert snapshot.Writer(tmp_path, **advice).num_resumed == bool(advice)


def test_adding_to_a_job_that_has_finalized(tmp_path):
    snapshot.write(tmp_path, [1], resume="a")
    with pytest.raises(ExistsError, match="append under another key"):
        snapshot.Writer(tmp_path, resume="a").write(2)
    snapshot.write(tmp_path, [2], mode="append", resume="b")
    assert list(snapshot.open(tmp_path)) == [1, 2]


def test_replacing_a_damaged_snapshot(tmp_path):
    snapshot.write(tmp_path, [1])
    with (tmp_path / "snapshot.metadata").open("ab") as file:
        file.write(b"!")
    with pytest.raises(ExistsError, match="use mode='overwrite'$"):
        snapshot.write(tmp_path, [2])
    assert snapshot.write(tmp_path, [2], mode="overwrite") == 1


def test_getting_past_a_damaged_checkpoint(tmp_path):
    path, saved = tmp_path / "data", tmp_path / "saved"
    snapshot.write(path, [1])
    writer = snapshot.Writer(path, mode="append", resume="job")
    writer.write(2)
    writer.abort()
    next(path.glob("*/checkpoint.metadata")).write_bytes(b"damaged")
    with pytest.raises(CorruptError) as caught:
        snapshot.Writer(path, mode="append", resume="job")
    recover, gc = re.findall("`snapshot (.*?)`", str(caught.value))
    for command in [*recover.split(), path, saved], [*gc.split(), path]:
        with pytest.raises(SystemExit):
            main(list(map(str, command)))
    assert list(snapshot.open(saved)) == [1, 2]
    assert snapshot.write(path, [2], mode="append", resume="job") == 1


def test_bad_arguments_fail_at_the_call(tmp_path):
    loop = {}
    loop["loop"] = loop
    for name, value in {"attrs": loop, "graph_hash": "\udcff", "resume": "\udcff"}.items():
        with pytest.raises(ValueError, match=f"^{name} "):
            snapshot.Writer(tmp_path / "new", **{name: value})
    with pytest.raises(TypeError, match="progress is a function"):
        snapshot.validate(tmp_path, progress="yes")
    with pytest.raises(TypeError, match="list of receipts"):
        snapshot.commit(tmp_path, "snapshot-part:")
    assert not any(tmp_path.iterdir())


class Group:
    """Like Zarr's."""

    def keys(self):
        return ["x"]

    def __iter__(self):
        return iter(self.keys())

    def __getitem__(self, name):
        return np.arange(3)


def test_a_group_of_arrays_is_not_stored_as_its_names(tmp_path):
    group = Group()
    with pytest.raises(TypeError, match=r"pass {name: group\[name\] for name in group}"):
        snapshot.write(tmp_path, group)
    assert snapshot.write(tmp_path, {name: group[name] for name in group}) == 3


@pytest.mark.parametrize(
    ("options", "advice", "then", "num_resumed"),
    [
        ({}, "continue with resume=True", {"resume": True}, 2),
        ({"resume": "job"}, "continue with resume='job'", {}, 2),
        ({"mode": "append", "resume": "job"}, "continue with resume='job'", {}, 2),
        ({"mode": "append"}, "start again", {}, 0),
        ({"mode": "overwrite"}, "start again", {}, 0),
    ],
)
def test_going_on_after_a_failed_write(tmp_path, monkeypatch, options, advice, then, num_resumed):
    if "mode" in options:
        snapshot.write(tmp_path, [-1])
    failed = snapshot.Writer(tmp_path, max_batch_bytes=1, threads=1, **options)
    failed.write_batch([0, 1])
    failed.checkpoint()
    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(os, "write", lambda *_: os.close(-1))
        failed.write(2)
    with pytest.raises(snapshot.SnapshotError, match=f"{advice} in a new Writer"):
        failed.write(3)
    with snapshot.Writer(tmp_path, **options, **then) as writer:
        assert writer.num_resumed == num_resumed
        writer.write_batch(list(range(num_resumed, 4)))
    assert list(snapshot.open(tmp_path)) == [-1] * (options.get("mode") == "append") + [0, 1, 2, 3]
