"""What TensorFlow itself makes of these folders is tested in tests/with_tensorflow."""

import datetime
import os
from itertools import count

import ml_dtypes
import numpy as np
import pytest

import snapshot
from snapshot import Field, Ragged, errors
from snapshot._formats.tensorflow.write import encoder
from tests.storage.fake_store import FakeStore
from tests.support import assert_same, contents
from tests.tensorflow.build import data_files, integers
from tests.tensorflow.generate import VARIANTS, random_data_set


def write(path, records, **options):
    return snapshot.write(path, records, format="tensorflow", **options)


@pytest.mark.parametrize(("version", "compression"), VARIANTS)
@pytest.mark.parametrize("seed", range(6))
def test_round_trip(tmp_path, seed, version, compression):
    schema, records = random_data_set(seed, may_be_empty=(version, compression) != (1, "snappy"))
    write(tmp_path, records, schema=schema, version=version, compression=compression.upper())
    snap = snapshot.open(tmp_path)
    assert snap.schema == schema
    assert (snap.metadata.version, snap.metadata.num_elements) == (version, len(records))
    assert_same(list(snap), records)
    assert snapshot.validate(tmp_path).problems == ()


def test_the_bytes_are_those_that_tensorflow_writes(tmp_path):
    write(tmp_path, range(3))
    assert (tmp_path / "dataset_spec.pb").read_bytes().hex() == "8a020412001809"
    content = data_files(tmp_path)[0].read_bytes()
    assert content == integers(0, 1, 2)
    assert content.hex().startswith("0e00000000000000c5e5693f0809120022080000000000000000882b95ea")


def test_lists_become_tensors_and_text_becomes_bytes(tmp_path):
    records = [
        {"tags": ["é", "b"], "rows": [[1], [2, 3]], "words": [[["a"], []], []]},
        {"tags": [], "rows": [[], [4], [5]], "words": [[["b", "c"]]]},
    ]
    write(tmp_path, records)
    first, second = snapshot.open(tmp_path)
    assert_same(first["tags"], np.array(["é".encode(), b"b"], object))
    assert second["tags"].shape == (0,)
    assert [first["rows"].to_list(), second["rows"].to_list()] == [r["rows"] for r in records]
    assert first["words"].to_list() == [[[b"a"], []], []]
    assert second["words"].to_list() == [[[b"b", b"c"]]]


def test_the_first_lists_may_be_empty(tmp_path):
    write(tmp_path, [{"tags": []}, {"tags": ["a"]}])
    assert [record["tags"].tolist() for record in snapshot.open(tmp_path)] == [[], [b"a"]]


def test_without_locks_the_second_create_to_finish_is_refused():
    store = FakeStore()
    slow = snapshot.Writer("bucket/data", format="tensorflow", filesystem=store.filesystem)
    slow.write(1)
    write("bucket/data", [2], filesystem=store.filesystem)
    before = set(store.objects)
    with pytest.raises(errors.ExistsError):
        slow.finalize()
    assert list(snapshot.open("bucket/data", filesystem=store.filesystem)) == [2]
    assert set(store.objects) == before


def test_an_empty_data_set_needs_a_schema(tmp_path):
    with pytest.raises(errors.UnsupportedError, match="schema="):
        write(tmp_path / "out", [])
    write(tmp_path / "out", [], schema=Field("int64"))
    assert len(snapshot.open(tmp_path / "out")) == 0


@pytest.mark.parametrize(
    ("records", "options", "message"),
    [
        ([1], {"compression": "zstd"}, "zstd"),
        ([1], {"mode": "append"}, "append"),
        ([1], {"resume": True}, "resume"),
        ([1], {"attrs": {"a": 1}}, "attrs"),
        ([{"x": 1}, {"x": None}], {}, "field 'x'.*null"),
        ([{"x": None}], {}, "without any tensor"),
        ([{"t": datetime.date.min}], {}, "field 't'.*datetime64"),
        ([{"x": [{"y": 1}]}], {}, "field 'x'.*list of dict"),
        ([Ragged(np.zeros(1, ml_dtypes.int4), [[0, 1]])], {}, "ragged tensor of int4"),
        ([np.zeros(0)], {"version": 1, "compression": "snappy"}, "empty numeric"),
        ([np.zeros(1), np.zeros(0)], {"version": 1, "compression": "snappy"}, "empty numeric"),
        ([[[1], [2]], [[1], [2, 3]]], {"max_batch_bytes": 1}, "both dense and ragged"),
        ([[[[1], [2]], [[3]]], [[[1], [2, 3]]]], {"max_batch_bytes": 1}, "both dense and ragged"),
        ([{"x": []}], {}, "field 'x'.*unknown type"),
        ([{"x": []}, {"x": [1]}], {"max_batch_bytes": 1}, "field 'x'.*unknown type"),
    ],
)
def test_what_tensorflow_cannot_load_is_refused(tmp_path, records, options, message):
    with pytest.raises(errors.UnsupportedError, match=message):
        write(tmp_path / "out", records, **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"version": 1}, "a record of version 1"),
        ({"version": 1, "compression": "snappy"}, "a record of version 1"),
    ],
)
def test_the_size_limit(tmp_path, monkeypatch, options, message):
    monkeypatch.setattr(encoder, "MAX_MESSAGE_BYTES", 2000)
    with pytest.raises(errors.LimitError, match="field 'x'.*a tensor past 2 GiB"):
        write(tmp_path, [{"x": np.zeros(2000, np.uint8)}])
    with pytest.raises(errors.LimitError, match=message):
        write(tmp_path, [(np.zeros(1000, np.uint8),) * 2], **options)
    assert contents(tmp_path) == {}


def test_a_refused_record_leaves_the_writer_usable(tmp_path):
    with snapshot.Writer(tmp_path, format="tensorflow") as writer:
        writer.write({"x": 1})
        with pytest.raises(errors.UnsupportedError):
            writer.write({"x": None})
        with pytest.raises(errors.LockedError):
            snapshot.Writer(tmp_path, format="tensorflow")
        writer.write({"x": 2})
    assert list(snapshot.open(tmp_path)) == [{"x": 1}, {"x": 2}]


def test_overwrite_may_read_what_it_replaces(tmp_path):
    write(tmp_path, [{"x": 1, "y": 2}])
    with pytest.raises(errors.ExistsError, match="overwrite"):
        write(tmp_path, [3])
    write(tmp_path, snapshot.open(tmp_path).select("y"), mode="overwrite")
    assert list(snapshot.open(tmp_path)) == [{"y": 2}]
    assert len(contents(tmp_path)) == 3


@pytest.mark.parametrize("mode", ["create", "overwrite"])
def test_other_folders_are_left_alone(tmp_path, case, mode):
    snapshot.write(tmp_path / "native", [1])
    (tmp_path / "photos" / "2024").mkdir(parents=True)
    (tmp_path / "photos" / "2024" / "cat.jpg").touch()
    for path in (tmp_path / "native", tmp_path / "photos", case("distributed_gzip")):
        before = contents(path)
        with pytest.raises(errors.ExistsError):
            write(path, [2], mode=mode)
        assert contents(path) == before


@pytest.mark.parametrize("call", ["write", "fsync", "replace"])
def test_a_failed_overwrite_leaves_the_old_snapshot(tmp_path, monkeypatch, call):
    write(tmp_path, [{"old": 1}])
    before, real = contents(tmp_path), getattr(os, call)
    for failing in count():
        calls = count()

        def fail_once(*args, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(28, "No space left on device")
            return real(*args)

        with monkeypatch.context() as patch:
            patch.setattr(os, call, fail_once)
            try:
                write(tmp_path, [{"new": 2}], mode="overwrite")
                break
            except errors.StorageError:
                assert contents(tmp_path) == before
    assert failing >= 3 and list(snapshot.open(tmp_path)) == [{"new": 2}]
