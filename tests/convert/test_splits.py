"""Splits, files whose columns differ, and the command's flags for those and for a schema."""

import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from click.testing import CliRunner
from pyarrow import csv, feather, parquet

import snapshot
from snapshot import Field, Schema
from snapshot._cli import cli
from snapshot.errors import SchemaError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
KINDS = ["csv", "jsonl", "parquet", "arrow", "npz"]


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, **columns):
    path, table = Path("in", name), pa.table(columns)
    path.parent.mkdir(parents=True, exist_ok=True)
    if name.endswith("npz"):
        np.savez(path, **columns)
    elif name.endswith("jsonl"):
        path.write_text("\n".join(map(json.dumps, table.to_pylist())))
    else:
        writers = {".csv": csv.write_csv, ".arrow": feather.write_feather}
        writers.get(path.suffix, parquet.write_table)(table, path)


def converted(source="in", **options):
    snapshot.convert(source, "out", mode="overwrite", **options)
    return snapshot.open("out").to_arrow().to_pydict()


@pytest.mark.parametrize("kind", KINDS)
def test_one_split_or_all_of_them_marked(kind):
    save(f"train.{kind}", n=[1, 2], m=[0, 0])
    save(f"test.{kind}", n=[3], m=[0])
    assert converted(split="train", columns=["n"]) == {"n": [1, 2]}
    marked, reports = {"n": [3, 1, 2], "s": ["test", "train", "train"]}, []
    assert converted(split_field="s", progress=lambda *r: reports.append(r)) == marked | {
        "m": [0] * 3
    }
    assert reports == sorted(reports) and reports[-1][0] == reports[-1][1]
    assert snapshot.open("out").schema["s"] == Field("text")
    assert converted(split_field="s", columns=["n"]) == marked
    assert list(converted(split_field="s", columns=["s", "n"])) == ["s", "n"]
    assert converted(split="test", split_field="s", columns=["s"]) == {"s": ["test"]}
    with pytest.raises(ValueError, match="no split 'dev'; its splits are test, train"):
        converted(split="dev")
    with pytest.raises(SchemaError, match="already have a field 'n'"):
        converted(split_field="n")


@pytest.mark.parametrize(
    ("first", "second", "splits"),
    [
        ("data/test_sft-00000-of-00001", "data/train_sft-00000-of-00001", "test_sft train_sft"),
        ("Split-holdout/data-00000-of-00001", "Split-train/data-00000-of-00001", "holdout train"),
        ("train/test_cases", "val/test_cases", "train val"),
        ("eval_data/test", "eval_data/train", "test train"),
    ],
)
def test_how_splits_are_named(first, second, splits):
    save(f"{first}.parquet", n=[1])
    save(f"{second}.parquet", n=[2])
    assert converted(split_field="s")["s"] == splits.split()


@pytest.mark.parametrize("kind", ["csv", "npz"])
def test_a_file_of_no_split_is_marked_with_null(kind):
    for name in "extra", "train":
        save(f"{name}.{kind}", n=[1])
    assert converted(split_field="s")["s"] == [None, "train"]


def test_all_splits_decide_a_type():
    save("test.csv", code=["007"])
    save("train.csv", code=["12"])
    assert converted(split_field="s")["code"] == ["007", "12"]


@pytest.mark.parametrize("option", ["split", "split_field"])
def test_a_source_without_splits(option):
    save("data-00000-of-00001.parquet", n=[1])
    with pytest.raises(ValueError, match="it has no splits|has no splits for split_field"):
        converted(**{option: "train"})
    snapshot.write("snap", [1])
    with pytest.raises(TypeError, match=f"{option} does not apply"):
        converted("snap", **{option: "train"})


@pytest.mark.parametrize("kind", KINDS)
def test_files_that_gained_and_lost_a_column(kind):
    save(f"test.{kind}", a=[1], old=[2])
    save(f"train.{kind}", new=[0.5], a=[3])
    if kind != "jsonl":
        with pytest.raises(SchemaError, match="join_columns=True"):
            converted(split_field="s")
    files = sorted(Path("in").iterdir())
    expected = {"a": [1, 3], "old": [2, None], "new": [None, 0.5]}
    assert converted(files, join_columns=True) == expected
    assert snapshot.open("out").schema["a"] == Field("int64")
    assert converted(files, join_columns=True, columns=["new"]) == {"new": [None, 0.5]}
    assert converted(join_columns=True, split_field="s") == expected | {"s": ["test", "train"]}


def test_a_column_that_was_required_in_its_own_file():
    save("1.parquet", a=[1])
    schema = pa.schema([("a", "int64"), pa.field("b", pa.list_(pa.int8(), 2), nullable=False)])
    parquet.write_table(pa.table({"a": [2], "b": [[3, 4]]}, schema), "in/2.parquet")
    snapshot.convert("in", "out.parquet", join_columns=True)
    assert parquet.read_table("out.parquet")["b"].to_pylist() == [None, [3, 4]]


def run(*arguments):
    return CliRunner().invoke(cli, ["convert", "in", "out", "--mode", "overwrite", *arguments])


def test_the_flags():
    save("test.csv", a=[1])
    save("train.csv", a=[2], b=[3])
    assert "Wrote 1 record" in run("--split", "train").output
    assert run("--split-field", "s", "--join-columns", "--source-format", "csv").exit_code == 0
    assert snapshot.open("out")[0] == {"a": 1, "b": None, "s": "test"}
    with pytest.raises(ValueError, match="source_format is one of parquet, arrow"):
        converted(source_format="excel")


def test_a_schema_is_json_or_a_file_or_a_snapshot():
    save("a.jsonl", id=[7], box=[{"xy": [[0.1, 2]]}], tags=[["a"]])
    text = '{"id": "text or null", "box": {"xy": "float32[?, 2]"}, "tags": ["text"]}'
    expected = Schema(
        {
            "id": Field("text", nullable=True),
            "box": {"xy": Field("float32", (None, 2))},
            "tags": [Field("text")],
        }
    )
    Path("schema.json").write_text(text, "utf-8-sig")
    snapshot.write("like", [], schema=expected)
    for value in text, "schema.json", "like":
        assert run("--schema", value).exit_code == 0
        assert snapshot.open("out").schema == expected


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("{a}", "not JSON"),
        ("a=int8", "no file"),
        ('{"a": "int7"}', "int7"),
        ('{"a": 1}', "a type is"),
    ],
)
def test_a_schema_that_cannot_be_read(value, message):
    result = run("--schema", value)
    assert result.exit_code == 2 and message in result.stderr
