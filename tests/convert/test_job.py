import errno
import gzip
import json
import os
import struct

import google_crc32c
import numpy as np
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import snapshot
from snapshot import Field, Schema
from snapshot._cli import cli, main
from snapshot._proto.example_pb2 import SequenceExample
from snapshot.errors import (
    CorruptError,
    ExistsError,
    NotFoundError,
    SchemaError,
    StorageError,
    UnsupportedError,
)
from tests.support import assert_same, contents

RECORDS = [{"image": np.full((2, 2), n, "u1"), "label": np.int64(n)} for n in range(40)]
TARGETS = [
    ("out", None),
    ("out", "tensorflow"),
    ("out.parquet", None),
    ("out.arrow", None),
    ("out.jsonl", None),
]


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "source"
    snapshot.write(path, RECORDS, attrs={"by": "us"}, graph_hash="abc", max_batch_bytes=64)
    return path


def records(path):
    with snapshot.open(path) as snap:
        return list(snap)


def fail_after(count):
    def progress(done, total):
        if done > count:
            raise KeyboardInterrupt

    return progress


def test_both_ways_with_tensorflow(tmp_path, source):
    snapshot.convert(source, tmp_path / "tf", format="tensorflow", compression="gzip", version=1)
    assert snapshot.convert(tmp_path / "tf", tmp_path / "back") == len(RECORDS)
    assert_same(records(tmp_path / "back"), RECORDS)
    with snapshot.open(tmp_path / "tf") as tf, snapshot.open(tmp_path / "back") as back:
        assert (tf.metadata.version, back.metadata.graph_hash) == (1, "abc")


def test_a_schema_names_the_components_of_a_folder_without_a_spec(tmp_path, source):
    snapshot.convert(source, tmp_path / "tf", format="tensorflow")
    (tmp_path / "tf/dataset_spec.pb").unlink()
    schema = Schema({"a": Field("uint8", (2, 2)), "b": Field("int64")})
    snapshot.convert(tmp_path / "tf", tmp_path / "named", schema=schema, columns=["b"])
    assert records(tmp_path / "named") == [{"b": n} for n in range(40)]
    snapshot.convert(tmp_path / "tf", tmp_path / "unnamed", columns=[1], drop_position=False)
    assert records(tmp_path / "unnamed") == [(n,) for n in range(40)]


def test_a_view_is_converted_with_its_attrs_and_stays_open(tmp_path, source):
    with snapshot.open(source) as snap:
        snapshot.convert(snap.cast({"label": "int8"}), tmp_path / "out", columns=["label"])
        assert snap[1]["label"] == 1
    with snapshot.open(tmp_path / "out") as out:
        assert (out.attrs, out.metadata.graph_hash) == ({"by": "us"}, "abc")
        assert_same(out[3], {"label": np.int8(3)})


def test_a_schema_is_enforced_for_a_file_too(tmp_path, source):
    def convert(dtype):
        schema = Schema({"label": Field(dtype)})
        snapshot.convert(source, tmp_path / "out.parquet", columns=["label"], schema=schema)

    with pytest.raises(SchemaError, match="source: record 2, field 'label': bool cannot hold 2"):
        convert("bool")
    convert("int8")
    assert pq.read_schema(tmp_path / "out.parquet").types == ["int8"]


@pytest.mark.parametrize(("name", "format"), TARGETS)
def test_a_failure_leaves_no_target_and_harms_no_old_one(tmp_path, source, name, format):
    target = tmp_path / name
    with pytest.raises(KeyboardInterrupt):
        snapshot.convert(source, target, format=format, progress=fail_after(20))
    assert os.listdir(tmp_path) == ["source"]
    snapshot.convert(source, target, format=format, columns=["label"])
    before = contents(tmp_path)
    with pytest.raises(ExistsError, match="overwrite"):
        snapshot.convert(source, target, format=format)
    with pytest.raises(KeyboardInterrupt):
        snapshot.convert(source, target, format=format, mode="overwrite", progress=fail_after(20))
    assert contents(tmp_path) == before
    assert snapshot.convert(source, target, format=format, mode="overwrite") == len(RECORDS)
    assert contents(tmp_path) != before


@pytest.mark.parametrize(("name", "format"), [*TARGETS, ("out.jsonl.gz", None)])
def test_a_full_disk_is_reported_as_such(tmp_path, source, monkeypatch, name, format):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(StorageError, match="No space"):
        patch.setattr(os, "write", full)
        snapshot.convert(source, tmp_path / name, format=format)
    assert os.listdir(tmp_path) == ["source"]


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path, source):
    target = tmp_path / "out.parquet"
    with pytest.raises(ExistsError):
        snapshot.convert(source, target, progress=lambda *_: target.write_text("theirs"))
    assert target.read_text() == "theirs"


def test_resume_continues_an_interrupted_conversion(tmp_path, source):
    with pytest.raises(KeyboardInterrupt):
        snapshot.convert(source, tmp_path / "out", resume=True, progress=fail_after(20))
    with snapshot.open(tmp_path / "out", allow_unfinalized=True) as partial:
        assert 0 < len(partial) <= 20
    for _ in range(2):
        assert snapshot.convert(source, tmp_path / "out", resume=True) == len(RECORDS)
    assert_same(records(tmp_path / "out"), RECORDS)


def test_a_snapshot_can_be_rewritten_in_place_or_appended_to(source):
    snapshot.convert(source, source, mode="overwrite", compression="none")
    snapshot.convert(source, source, mode="append")
    assert_same(records(source), RECORDS * 2)


@pytest.mark.parametrize("name", ["out", "out.jsonl"])
def test_a_target_inside_the_source_folder_is_not_read(tmp_path, name):
    (tmp_path / "a.jsonl").write_text('{"x": 1}')
    for _ in range(2):
        assert snapshot.convert(tmp_path, tmp_path / name, mode="overwrite") == 1


@pytest.mark.parametrize("name", ["source", "a.parquet", "a.arrow", "a.arrows", "a.jsonl"])
def test_progress_rises_to_its_total(tmp_path, source, name):
    if name != "source":
        snapshot.convert(source, tmp_path / name)
    calls = []
    snapshot.convert(tmp_path / name, tmp_path / "out", progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[-1][0] == calls[-1][1] > 0


def tfrecord(values):
    def checksum(data):
        crc = google_crc32c.value(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    framed = b""
    for value in values:
        example = SequenceExample()
        example.context.feature["n"].int64_list.value.append(value)
        example.context.feature["other"].float_list.value.append(0)
        data = example.SerializeToString()
        length = struct.pack("<Q", len(data))
        framed += length + checksum(length) + data + checksum(data)
    return framed


@pytest.mark.filterwarnings("ignore:.*source_format=.tfds")
def test_a_tfds_folder(tmp_path):
    (folder := tmp_path / "tfds").mkdir()
    (folder / "x-train.tfrecord-00001-of-00002").write_bytes(gzip.compress(tfrecord([3])))
    (folder / "x-train.tfrecord-00000-of-00002").write_bytes(tfrecord([1, 2]))
    for name in ("dataset_info.json", "features.json", "label.labels.txt"):
        (folder / name).write_text("{}")
    snapshot.convert(folder, tmp_path / "train", schema={"n": Field("int8")})
    expected = [{"n": np.int8(n), "other": np.zeros(1, "f4")} for n in (1, 2, 3)]
    assert_same(records(tmp_path / "train"), expected)
    (folder / "x-test.tfrecord-00000-of-00001").write_bytes(tfrecord([0]))
    with pytest.warns(UserWarning, match="joining the splits test, train"):
        snapshot.convert(folder, tmp_path / "all.parquet", columns=["n"])
    assert pq.read_table(tmp_path / "all.parquet").to_pydict() == {"n": [[0], [1], [2], [3]]}
    assert snapshot.convert(folder / "x-train*", tmp_path / "one") == 3


def test_a_shard_that_the_names_call_for_is_missing(tmp_path):
    (folder := tmp_path / "in").mkdir()
    for number in 0, 2:
        (folder / f"x.tfrecord-0000{number}-of-00003").write_bytes(tfrecord([number]))
    with pytest.raises(NotFoundError, match="x.tfrecord-00001-of-00003: this shard is missing"):
        snapshot.convert(folder, tmp_path / "out")
    with pytest.warns(UserWarning, match="00001-of-00003 is not among them"):
        assert snapshot.convert(folder / "x*", tmp_path / "out") == 2


def test_a_kind_is_known_by_its_content_too(tmp_path):
    (tmp_path / "train-00000-of-00001").write_bytes(tfrecord([1, 2]))
    (tmp_path / "log").write_text('{"a": 1}')
    (tmp_path / "table.dat").write_text("a b\n1 2\n")
    assert snapshot.convert(tmp_path / "train-*", tmp_path / "a") == 2
    assert snapshot.convert(tmp_path / "log", tmp_path / "b") == 1
    with pytest.raises(UnsupportedError, match="table.dat: .*delimiter="):
        snapshot.convert(tmp_path / "table.dat", tmp_path / "c")
    snapshot.convert(tmp_path / "table.dat", tmp_path / "c", delimiter=" ")
    assert records(tmp_path / "c") == [{"a": 1, "b": 2}]


@pytest.mark.parametrize("pattern", ["", "train-*"])
@pytest.mark.parametrize("extension", ["", ".bin", ".tfrecord"])
def test_a_tfrecord_file_with_a_damaged_start_is_not_passed_over(tmp_path, pattern, extension):
    (tmp_path / f"train-aa{extension}").write_bytes(tfrecord([1]))
    (tmp_path / f"train-bb{extension}").write_bytes(b"\x01" + tfrecord([2])[1:])
    with pytest.raises(CorruptError, match="train-bb"):
        snapshot.convert(tmp_path / pattern, tmp_path / "out")


@pytest.mark.parametrize(
    ("data", "other"),
    [("a.jsonl", "b.jsonl.xz"), ("a.jsonl", "b.txt"), ("city.json", "state.json")],
)
def test_a_file_is_left_out_with_a_warning(tmp_path, data, other):
    for name in (data, other, "README.md"):
        (tmp_path / name).write_text('{"x": 1}')
    with pytest.warns(UserWarning, match=f"without '{other}'$"):
        assert snapshot.convert(tmp_path, tmp_path / "out") == 1


@pytest.mark.filterwarnings("error")
def test_notes_are_not_read_as_delimited_text(tmp_path):
    for name in ("README.md", "LICENSE", "a.txt", "b.txt"):
        (tmp_path / name).write_text("x,y\n1,2\n")
    assert snapshot.convert(tmp_path, tmp_path / "out") == 2


def test_a_pattern_can_ask_for_hidden_names(tmp_path):
    (tmp_path / "_a.jsonl").write_text('{"x": 1}')
    assert snapshot.convert(tmp_path / "_*.jsonl", tmp_path / "out") == 1


def test_partitions_of_text_are_not_dropped_in_silence(tmp_path):
    (tmp_path / "year=2024").mkdir()
    (tmp_path / "year=2024/a.jsonl").write_text('{"x": 1}')
    with pytest.warns(UserWarning, match="'year=2024' become columns only for Parquet"):
        snapshot.convert(tmp_path, tmp_path / "out")


@pytest.mark.parametrize("name", ["nope", "nope.csv", "*.csv", "nope/*"])
def test_a_missing_source(tmp_path, name):
    with pytest.raises(NotFoundError):
        snapshot.convert(tmp_path / name, tmp_path / "out")
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize(
    ("name", "options", "error", "message"),
    [
        ("out.xlsx", {}, ValueError, "cannot write a file like 'out.xlsx'"),
        ("out.parquet.gz", {}, ValueError, "cannot write a file like"),
        ("out.h5", {}, ValueError, "cannot write a file like"),
        ("-", {}, ValueError, "cannot write a file like"),
        ("out", {"format": "xlsx"}, ValueError, "format is one of"),
        ("out", {"colums": ["a"]}, TypeError, "colums is not an option"),
        ("out", {"columns": "label"}, TypeError, "a list of names"),
        ("out", {"columns": []}, ValueError, "at least one"),
        ("out", {"columns": ["nope"]}, KeyError, "nope"),
        ("out", {"delimiter": ";"}, TypeError, "delimiter does not apply"),
        ("out.jsonl", {"attrs": {}}, TypeError, "attrs is not an option"),
        ("out.parquet", {"mode": "append"}, ValueError, "mode is"),
        ("out.arrow", {"compression": "gzip"}, ValueError, "none, zstd, lz4"),
    ],
)
def test_mistakes_are_named(tmp_path, source, name, options, error, message):
    with pytest.raises(error, match=message):
        snapshot.convert(source, tmp_path / name, **options)
    assert os.listdir(tmp_path) == ["source"]


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.csv").write_text("skip\nx,y\tz\tw\n?\t1.234\t0\n2\t5\t0\n")
    flags = ["--delimiter", "tab", "--header-line", "2", "--decimal", ",", "--null-values", "?"]
    flags += ["--columns", 'z,"x,y"']
    result = CliRunner().invoke(cli, ["convert", "a.csv", "out", *flags, "--json"])
    assert json.loads(result.stdout) == {"source": "a.csv", "target": "out", "num_records": 2}
    assert records("out") == [{"z": 1234, "x,y": None}, {"z": 5, "x,y": 2}]
    result = CliRunner().invoke(cli, ["convert", "out", "b\x1b.parquet"])
    assert result.stdout == "Wrote 2 records to b\\x1b.parquet\n"
    with pytest.raises(SystemExit, match="2"):
        main(["convert", "a.csv", "c.parquet", *flags, "--columns", "nope"])
    assert "has no column 'nope'" in capsys.readouterr().err


def test_the_command_names_nested_fields_as_info_does(tmp_path):
    snapshot.write(tmp_path / "in", [(0, {"a": 1, "b": 2})])
    CliRunner().invoke(
        cli, ["convert", str(tmp_path / "in"), str(tmp_path / "out"), "--columns", "1/b"]
    )
    assert records(tmp_path / "out") == [({"b": 2},)]


def test_the_command_takes_a_quoted_name_for_a_snapshot_too(tmp_path):
    snapshot.write(tmp_path / "in", [{"x,y": 1, "z": 2, "w": 3}])
    paths = [str(tmp_path / "in"), str(tmp_path / "out")]
    CliRunner().invoke(cli, ["convert", *paths, "--columns", 'z,"x,y"'])
    assert records(tmp_path / "out") == [{"z": 2, "x,y": 1}]


def test_the_command_sets_the_version_of_a_tensorflow_target(tmp_path, source):
    flags = ["--format", "tensorflow", "--format-version", "1"]
    CliRunner().invoke(cli, ["convert", str(source), str(tmp_path / "tf"), *flags])
    with snapshot.open(tmp_path / "tf") as snap:
        assert snap.metadata.version == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("flag", "count"), [("--keep-empty-rows", 3), ("--no-keep-empty-rows", 2)])
def test_the_command_is_told_what_empty_rows_are(tmp_path, flag, count):
    (tmp_path / "a.csv").write_text("x\n1\n\n2\n")
    CliRunner().invoke(cli, ["convert", str(tmp_path / "a.csv"), str(tmp_path / "out"), flag])
    assert len(records(tmp_path / "out")) == count
