"""The targets that other libraries read. TensorFlow and Hugging Face check theirs in with_*."""

import datetime
import decimal
import json
import os
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from pyarrow.fs import _MockFileSystem

import snapshot
from snapshot import Field, Schema
from snapshot._cli import cli, convert
from snapshot._convert.writers.registry import FORMATS
from snapshot._storage import locate
from snapshot.errors import ExistsError, UnsupportedError

FORMULAS = ["=1+1", "+1+1", "-a", "@SUM(A1)", "\t=1", "\r1", " =1", "＝1", "'=1", "''@a"]


@pytest.fixture
def store(tmp_path):
    def store(records, **options):
        snapshot.write(tmp_path / "source", records, **options)
        return tmp_path / "source"

    return store


def records_of(path, **options):
    back = path.with_name("back.arrow")
    snapshot.convert(path, back, mode="overwrite", **options)
    return pa.ipc.open_file(back).read_all().to_pylist()


def noise(count):
    return {"id": np.arange(count), "x": np.random.default_rng(0).random((count, 32), np.float32)}


def test_the_command_offers_every_format():
    (option,) = (option for option in convert.convert.params if option.name == "format")
    assert tuple(option.type.choices) == FORMATS


@pytest.mark.parametrize("compression", ["none", "deflate"])
def test_npz_holds_an_array_for_each_field(tmp_path, store, compression):
    columns = {
        "image": np.arange(18, dtype=np.uint8).reshape(3, 2, 3),
        "день": np.array(["2024-01-31", "NaT", "1900-01-01"], "M8[D]"),
        "name": np.array(["", "ünï", "a"]),
        "raw": np.array([b"\0a", b"", b"abc"]),
        "words": np.array([["a", "bb"], ["", "c"], ["dddd", "e"]]),
        "nothing": np.zeros((3, 0), np.complex64),
    }
    source = store(columns | {"box": {"x": np.arange(3.0)}}, max_batch_bytes=1)
    assert snapshot.convert(source, tmp_path / "out.npz", compression=compression) == 3
    expected = columns | {"box/x": np.arange(3.0)}
    with np.load(tmp_path / "out.npz") as found:
        assert list(found) == list(expected)
        for name, array in expected.items():
            np.testing.assert_array_equal(found[name], array, strict=True)
    snapshot.convert(tmp_path / "out.npz", tmp_path / "back")
    assert snapshot.open(tmp_path / "back")[1]["name"] == "ünï"


def test_npy_is_plain_for_one_field_and_structured_for_several(tmp_path, store):
    columns = noise(5) | {"имя": np.array(list("abcde"))}
    source = store(columns)
    snapshot.convert(source, tmp_path / "x.npy", columns=["x"])
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy", "r"), columns["x"], strict=True)
    snapshot.convert(source, tmp_path / "all.npy")
    for name, array in columns.items():
        np.testing.assert_array_equal(np.load(tmp_path / "all.npy")[name], array, strict=True)
    assert records_of(tmp_path / "all.npy") == records_of(source)


def test_parquet_lists_of_one_length_make_an_array(tmp_path):
    pq.write_table(pa.table({"x": [[1.0, 2.0], [3.0, 4.0]]}), tmp_path / "a.parquet")
    snapshot.convert(tmp_path / "a.parquet", tmp_path / "x.npy")
    assert np.load(tmp_path / "x.npy").tolist() == [[1, 2], [3, 4]]


def test_a_long_string_among_short_ones_is_padded_a_few_rows_at_a_time(tmp_path, store):
    source = store({"text": ["a"] * 399 + ["b" * 25_000]})
    tracemalloc.start()
    snapshot.convert(source, tmp_path / "out.npy")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < (tmp_path / "out.npy").stat().st_size / 2


def test_npy_of_more_fields_than_numpy_loads_is_refused(tmp_path, store):
    source = store({f"field number {n}": np.arange(1) for n in range(400)})
    with pytest.raises(UnsupportedError, match="400 fields in one .npy; use .npz"):
        snapshot.convert(source, tmp_path / "out.npy")


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz"])
def test_csv_comes_back_the_same(tmp_path, store, name):
    noon = datetime.datetime(2024, 1, 31, 12, 0, 0, 5)
    full = {"n": -3, "x": 1.0, "ok": True, "text": 'a,"b"\n\tü ', "day": noon.date(), "at": noon}
    records = [full, full | {"x": 1e300, "text": ""}, full | {"x": -0.1}, dict.fromkeys(full)]
    snapshot.convert(store(pa.Table.from_pylist(records)), tmp_path / name)
    assert records_of(tmp_path / name) == records
    frame = pd.read_csv(tmp_path / name, sep="\t" if "tsv" in name else ",")
    assert frame["x"].tolist()[:3] == [1.0, 1e300, -0.1]
    assert frame["text"][0] == full["text"]
    assert frame.iloc[3].isna().all()


def test_csv_spells_each_kind_of_scalar(tmp_path, store):
    table = pa.table(
        {
            "half": pa.array(np.array([0.5], np.float16)),
            "whole": pa.array([2.0], "float32"),
            "price": [decimal.Decimal("1.50")],
            "at": pa.array([0], pa.timestamp("s", "+02:00")),
            "kind": pa.array(["a"]).dictionary_encode(),
            "box": [{"x": 1}],
        }
    )
    snapshot.convert(store(table), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines() == [
        '"half","whole","price","at","kind","box/x"',
        '0.5,2.0,1.50,1970-01-01 00:00:00Z,"a",1',
    ]


def test_a_null_in_a_single_column_stays_a_record(tmp_path, store):
    records = [{"n": None}, {"n": 1}, {"n": None}]
    snapshot.convert(store(records), tmp_path / "out.csv")
    assert records_of(tmp_path / "out.csv") == records
    assert len(pd.read_csv(tmp_path / "out.csv")) == 3


def test_formulas_stay_text_and_come_back(tmp_path, store):
    harmless = ["a=1", "'quoted'", "a\n=1"]
    records = [{"=name": text, "n": -1} for text in FORMULAS + harmless]
    with pytest.warns(UserWarning, match="column '=name' has text that a spreadsheet would run"):
        snapshot.convert(store(records), tmp_path / "out.csv")
    frame = pd.read_csv(tmp_path / "out.csv")
    assert frame["'=name"].tolist() == [f"'{text}" for text in FORMULAS] + harmless
    assert set(frame["n"]) == {-1}
    assert records_of(tmp_path / "out.csv", unescape_formulas=True) == records
    assert records_of(tmp_path / "out.csv")[0] == {"'=name": "'=1+1", "n": -1}


@pytest.mark.filterwarnings("error")
def test_formulas_can_be_written_as_they_are(tmp_path, store):
    source, target = store({"text": FORMULAS}), tmp_path / "out.csv"
    CliRunner().invoke(cli, ["convert", str(source), str(target), "--no-escape-formulas"])
    assert pd.read_csv(target)["text"].tolist() == FORMULAS


@pytest.mark.parametrize("name", ["out.tfrecord", "out.tfrecord.gz", "out.tfrecord.zlib"])
def test_examples_come_back_the_same(tmp_path, store, name):
    edges = [0, 127, 128, 1 << 14, (1 << 63) - 1, -1, -(1 << 63)]
    source = store(
        {
            "n": edges[row],
            "ok": row % 2 == 0,
            "tokens": np.array(edges[:row], np.int64),
            "image": np.full((2, 3), 40 * row, np.uint8),
            "half": np.float16(row / 3),
            "text": "ü" * 50 * row if row % 3 else None,
            "words": ["", "b"][:row],
        }
        for row in range(len(edges))
    )
    assert snapshot.convert(source, tmp_path / name) == len(edges)
    schema = snapshot.open(source).schema
    assert records_of(tmp_path / name, schema=schema) == records_of(source)


def test_a_feature_is_absent_where_the_dict_above_it_is_null(tmp_path, store):
    source = store([{"box": None}, {"box": {"x": None}}, {"box": {"x": 3}}])
    snapshot.convert(source, tmp_path / "out.tfrecord")
    assert records_of(tmp_path / "out.tfrecord") == [{"box/x": None}] * 2 + [{"box/x": [3]}]


@pytest.mark.parametrize(
    ("format", "values", "message"),
    [
        ("csv", [np.zeros(2)], r"CSV cannot hold float64\[2\], only scalars"),
        ("csv", [b"a"], "CSV cannot hold bytes"),
        ("csv", [1j], "CSV cannot hold complex128"),
        ("npy", [[{"a": 1}]], "cannot hold list of dict"),
        ("npy", [1, None], "it is None"),
        ("npz", [np.zeros(2), np.zeros(3)], r"expected float64\[2\], got shape \(3,\)"),
        ("npz", [b"a", b"a\0"], "it ends in a NUL"),
        ("npz", [decimal.Decimal(1)], "cannot hold decimal"),
        ("tfrecord", [0.5, 0.1], "float32 cannot hold 0.1"),
        ("tfrecord", [np.uint64(1), np.uint64(1 << 63)], "int64 cannot hold"),
        ("tfrecord", [np.datetime64("2024-01-31")], "cannot hold datetime64"),
        ("tfrecord", [np.zeros((1, 2)), np.zeros((2, 1))], "whose shape would not follow"),
        ("huggingface", [1j], "Hugging Face cannot hold complex128"),
        ("huggingface", [snapshot.Sparse([[0]], [1], [2])], "cannot hold sparse"),
    ],
)
def test_what_a_target_cannot_hold_is_refused_by_name(tmp_path, store, format, values, message):
    source = store({"id": 0, "odd": value} for value in values)
    with pytest.raises(UnsupportedError, match=f"field 'odd': .*{message}.*columns=") as caught:
        snapshot.convert(source, tmp_path / "out", format=format)
    assert "record 0" not in str(caught.value)  # it is always the second value that is at fault
    assert os.listdir(tmp_path) == ["source"]


def test_two_fields_of_one_flat_name_are_refused(tmp_path, store):
    with pytest.raises(UnsupportedError, match="a second field named 'a/b'"):
        snapshot.convert(store([{"a": {"b": 1}, "a/b": 2}]), tmp_path / "out.npz")


@pytest.mark.parametrize("format", ["csv", "npy", "npz", "tfrecord", "huggingface"])
def test_a_source_without_records(tmp_path, store, format):
    source = store([], schema=Schema({"n": Field("int64"), "text": Field("text")}))
    assert snapshot.convert(source, tmp_path / f"out.{format}", format=format) == 0
    assert records_of(tmp_path / f"out.{format}") == []


def test_hugging_face_gets_features(tmp_path, store):
    schema = {
        "label": Field("uint8", attrs={"names": ["cat", "dog"]}),
        "vector": Field("float32", (2,)),
        "frames": Field("int16", (None, 2)),
        "png": Field("bytes"),
        "raw": Field("bytes"),
    }
    png = b"\x89PNG\r\n\x1a\n"
    record = {"label": 1, "vector": [1, 2], "frames": [[3, 4]], "png": png, "raw": b"a"}
    snapshot.convert(store([record], schema=Schema(schema)), tmp_path / "out", format="huggingface")
    table = pq.read_table(tmp_path / "out/data/train-00000-of-00001.parquet")
    assert table.to_pylist() == [record | {"png": {"bytes": png, "path": None}}]
    assert json.loads(table.schema.metadata[b"huggingface"])["info"]["features"] == {
        "label": {"_type": "ClassLabel", "names": ["cat", "dog"]},
        "vector": {"_type": "List", "feature": {"_type": "Value", "dtype": "float32"}, "length": 2},
        "frames": {"_type": "Array2D", "shape": [None, 2], "dtype": "int16"},
        "png": {"_type": "Image"},
        "raw": {"_type": "Value", "dtype": "binary"},
    }
    snapshot.convert(tmp_path / "out", tmp_path / "back")
    back = snapshot.open(tmp_path / "back")
    np.testing.assert_equal(back[0], record | {"png": {"bytes": png, "path": None}})
    assert back.schema["label"].attrs == schema["label"].attrs
    assert back.schema["frames"] == schema["frames"]


@pytest.mark.parametrize("format", ["parquet", "tfrecord", "huggingface"])
def test_shards_are_nearly_of_the_given_size(tmp_path, store, format):
    source, target = store(noise(4000)), tmp_path / "out"
    arguments = [str(source), str(target), "--format", format, "--max-shard-bytes", "100000"]
    assert CliRunner().invoke(cli, ["convert", *arguments]).exit_code == 0
    shards = sorted(path for path in target.rglob("*") if path.is_file())
    assert shards[-1].stem.endswith(f"-{len(shards) - 1:05}-of-{len(shards):05}")
    assert all(75_000 < shard.stat().st_size < 110_000 for shard in shards[:-1])
    assert records_of(target, schema=snapshot.open(source).schema) == records_of(source)


def test_a_record_larger_than_a_shard_gets_one_of_its_own(tmp_path, store):
    snapshot.convert(store(noise(3)), tmp_path / "out.tfrecord.gz", max_shard_bytes=1)
    names = [f"part-0000{number}-of-00003.tfrecord.gz" for number in range(3)]
    assert sorted(os.listdir(tmp_path / "out.tfrecord.gz")) == names


@pytest.mark.parametrize("is_remote", [False, True])
def test_shards_replace_only_shards_and_only_when_whole(tmp_path, store, is_remote):
    filesystem = _MockFileSystem() if is_remote else None
    target = locate("out" if is_remote else tmp_path / "out", filesystem)
    snap = snapshot.open(store(noise(3), max_batch_bytes=1))
    options = {"format": "parquet", "max_shard_bytes": 1}

    def names():
        assert set(os.listdir(tmp_path)) <= {"source", "out"}
        return [entry.name for entry in target.entries()]

    def fail_late(done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        snapshot.convert(snap, target, progress=fail_late, **options)
    assert target.stat() is None
    snapshot.convert(snap, target, **options)
    with pytest.raises(ExistsError, match="the folder exists"):
        snapshot.convert(snap, target, **options)
    with pytest.raises(KeyboardInterrupt):
        snapshot.convert(snap, target, progress=fail_late, mode="overwrite", **options)
    assert names() == [f"part-0000{number}-of-00003.parquet" for number in range(3)]
    snapshot.convert(snap.subset([2]), target, mode="overwrite", **options)
    assert names() == ["part-00000-of-00001.parquet"]
    snapshot.convert(target, tmp_path / "source", mode="overwrite")
    assert snapshot.open(tmp_path / "source")[0]["id"] == 2
    target.publish("notes.txt", b"mine")
    with pytest.raises(ExistsError, match="holds 'notes.txt', which is not a shard"):
        snapshot.convert(tmp_path / "source", target, mode="overwrite", **options)
    assert len(names()) == 2


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("out.csv", {"max_shard_bytes": 9}, TypeError, "not an option for converting to csv"),
        ("out.parquet", {"max_shard_bytes": 0}, ValueError, "max_shard_bytes"),
        ("out.parquet", {"escape_formulas": False}, TypeError, "not an option"),
        ("out.csv", {"escape_formulas": "no"}, TypeError, "True or False"),
        ("out.tfrecord.gz", {"compression": "none"}, ValueError, "is gzip, not 'none'"),
    ],
)
def test_mistakes_are_named(tmp_path, store, name, options, error, message):
    with pytest.raises(error, match=message):
        snapshot.convert(store(noise(1)), tmp_path / name, **options)
