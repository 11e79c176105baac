"""Damage gives the right records or an error of ours, and `validate` agrees with reading."""

import gzip
import shutil
import struct
import tracemalloc
from collections import deque

import pytest

import snapshot
from snapshot import Problem, errors
from snapshot._formats import tensorflow
from snapshot._model.python.decode import to_values
from snapshot._proto.tensor_pb2 import DT_FLOAT, DT_INT64, DT_STRING, DT_VARIANT
from snapshot._storage import locate
from tests.tensorflow.build import (
    COMPRESS,
    data_files,
    frame,
    integers,
    make_folder,
    tensor,
    tensor_spec,
)

PAIR = {"tuple_value": {"values": [tensor_spec(DT_INT64)] * 2}}
RECORDS = [(1, 2), (3, 4), (5, 6)]
RECORD_BYTES = len(integers(1, 2))


def make_pairs(path, codec="none"):
    content = COMPRESS[codec](integers(1, 2, 3, 4, 5, 6))
    make_folder(path, [content], [DT_INT64] * 2, PAIR, num_elements=3)
    return data_files(path)[0]


def assert_refused(path, message="", kind=errors.CorruptError):
    with pytest.raises(kind, match=message or None):
        snapshot.validate(path).raise_if_invalid()
    with pytest.raises(kind, match=message or None):
        deque(snapshot.open(path), 0)


def salvaged(path):
    node, found = tensorflow.salvage(locate(path), threads=1)
    records, problems = [], []
    for item in found:
        if isinstance(item, Problem):
            problems.append(item)
        else:
            records += to_values(node, item)
    return records, problems


@pytest.mark.parametrize("codec", COMPRESS)
def test_every_cut_is_caught(tmp_path, codec):
    file = make_pairs(tmp_path, codec)
    content = file.read_bytes()
    for size in range(len(content)):
        file.write_bytes(content[:size])
        assert_refused(tmp_path)
        records, problems = salvaged(tmp_path)
        assert problems and records == RECORDS[: len(records)]
        assert codec != "none" or len(records) == size // RECORD_BYTES


@pytest.mark.parametrize("codec", COMPRESS)
def test_no_flipped_byte_gives_wrong_records(tmp_path, codec):
    file = make_pairs(tmp_path, codec)
    content = file.read_bytes()
    for at in range(len(content)):
        file.write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
        if codec != "none" and snapshot.validate(tmp_path).ok:  # such as gzip's timestamp
            assert list(snapshot.open(tmp_path)) == RECORDS
            continue
        assert_refused(tmp_path)
        records, _ = salvaged(tmp_path)
        assert records == RECORDS[: len(records)]
        assert codec != "none" or len(records) == at // RECORD_BYTES


@pytest.mark.parametrize("name", ["snapshot.metadata", "dataset_spec.pb"])
def test_damaged_metadata_gives_only_our_errors(tmp_path, name):
    make_pairs(tmp_path)
    content = (tmp_path / name).read_bytes()
    flips = [content[:n] + bytes([b ^ 0x41]) + content[n + 1 :] for n, b in enumerate(content)]
    for damaged in [*flips, *(content[:size] for size in range(len(content)))]:
        (tmp_path / name).write_bytes(damaged)
        if snapshot.validate(tmp_path).ok:
            assert list(snapshot.open(tmp_path)) == RECORDS
        else:
            assert_refused(tmp_path, kind=snapshot.SnapshotError)


@pytest.mark.parametrize("codec", ["gzip", "zlib"])
def test_records_before_a_wrong_trailer_are_salvaged(tmp_path, codec):
    file = make_pairs(tmp_path, codec)
    file.write_bytes(file.read_bytes()[:-4] + b"\xff" * 4)
    assert_refused(tmp_path, f"the {codec} stream is damaged")
    assert salvaged(tmp_path)[0] == RECORDS


def test_records_without_checksums_are_not_salvaged_from_a_damaged_stream(case):
    path = case("assembled_v1_gzip")
    (file,) = data_files(path)
    content = file.read_bytes()
    file.write_bytes(content[:-8])
    assert len(salvaged(path)[0]) == snapshot.validate(path).num_records > 0
    file.write_bytes(content[:-8] + b"\xff" * 8)
    assert salvaged(path)[0] == []


def test_each_damaged_file_is_reported_with_its_place(tmp_path):
    make_folder(tmp_path, [integers(1, 2)[:-1], integers(3), integers(4) + b"x" * 30])
    report = snapshot.validate(tmp_path)
    first, _, third = map(str, data_files(tmp_path))
    assert [(p.file, p.offset) for p in report.problems] == [(first, 30), (third, 30)]
    assert report.num_records == 3
    assert salvaged(tmp_path)[0] == [(1,), (3,), (4,)]


def test_salvage_keeps_the_order_of_reading(tmp_path):
    make_folder(tmp_path, [integers(0, 3, 6), integers(1, 4, 7)[:-1], integers(2, 5, 8)])
    records, (problem,) = salvaged(tmp_path)
    assert records == [(n,) for n in (0, 1, 2, 3, 4, 5, 6, 8)]
    assert "after the file's first 2 records is lost" in problem.message


def test_an_incomplete_last_element(tmp_path):
    make_folder(tmp_path, [integers(1, 2, 3)], [DT_INT64] * 2, PAIR)
    assert_refused(tmp_path, "only 1 of its 2 parts")


@pytest.mark.parametrize(
    ("payload", "message"),
    [
        (tensor(DT_FLOAT, tensor_content=bytes(4)), "field 1: expected int64, got float32"),
        (tensor(DT_INT64, [1], tensor_content=bytes(8)), r"expected int64, got shape \(1,\)"),
        (tensor(DT_INT64, tensor_content=bytes(16)), "holds 2 items"),
        (tensor(DT_INT64, tensor_content=bytes(7)), "7 bytes"),
        (tensor(DT_INT64, [-1]), "no tensor can have shape"),
        (b"\xff", "not a TensorProto"),
    ],
)
def test_disagreement_with_the_spec(tmp_path, payload, message):
    make_folder(tmp_path, [integers(1, 2, 3) + frame(payload)], [DT_INT64] * 2, PAIR)
    assert_refused(tmp_path, f"byte {RECORD_BYTES}: .*{message}")
    assert salvaged(tmp_path)[0] == [(1, 2)]


@pytest.mark.parametrize(
    ("name", "pattern", "message"),
    [
        ("save_shards_even", "*/00000001.shard", r"claims \d+ records"),
        ("save_shards_even", "*/00000001.shard/*", "the shard's file is missing"),
        ("save_shards_even", "[0-9]*", "the run's folder is missing"),
        ("save_checkpoint", "*/*/00000001.snapshot", "claims 9 records"),
        ("legacy_none", "*/*/00000000.snapshot", "00000000.snapshot: the file is missing"),
        ("distributed_many_chunks", "chunks/chunk_1_2_*", "chunk 2 of stream 1 is missing"),
    ],
)
def test_missing_files(case, name, pattern, message):
    path = case(name)
    (lost,) = path.glob(pattern)
    shutil.rmtree(lost) if lost.is_dir() else lost.unlink()
    assert_refused(path, message)


@pytest.mark.parametrize("name", ["snapshot_none", "snapshot_shard_func_zlib"])
def test_emptied_files_are_caught_without_a_count(case, name):
    path = case(name)
    for file in data_files(path):
        file.write_bytes(b"")
    assert_refused(path, "the shard is empty")


def test_row_splits_must_be_integers(tmp_path):
    parts = [{"dtype": DT_FLOAT, "tensor_shape": {"dim": [{"size": 1}]}}] * 2
    ragged = {"type_name": "RaggedTensorVariant", "tensors": parts}
    make_folder(tmp_path, [frame(tensor(DT_VARIANT, variant_val=[ragged]))], [DT_VARIANT])
    assert_refused(tmp_path, "row splits are not integers")


def test_a_chunk_is_held_to_its_name(case):
    chunks = case("distributed_many_chunks") / "chunks"
    (chunks / "chunk_0_1_2").rename(chunks / "chunk_0_1_3")
    assert_refused(chunks.parent, "holds 2 records, but its name claims 3")
    shutil.copy(chunks / "chunk_0_1_3", chunks / "chunk_0_1_2")
    assert_refused(chunks.parent, "same stream and index")


def test_a_distributed_save_needs_its_marker(case):
    path = case("distributed_gzip")
    (path / "DONE").unlink()
    assert_refused(path, "did not finish", errors.UnfinalizedError)
    assert_refused(case("distributed_error"), "planned failure", errors.UnfinalizedError)


@pytest.mark.parametrize(
    ("fields", "message", "kind"),
    [
        ({"run_id": "../7"}, "its run is", errors.CorruptError),
        ({"version": 3}, "version 3", errors.UnsupportedError),
        ({"version": 100}, "", errors.CorruptError),
        ({"spec": tensor_spec(DT_FLOAT)}, "disagrees with the dtypes", errors.CorruptError),
    ],
)
def test_bad_metadata(tmp_path, fields, message, kind):
    assert_refused(make_folder(tmp_path, [integers(1)], **fields), message, kind)


@pytest.mark.parametrize(
    ("name", "message"),
    [("save_twice", "stale run"), ("save_checkpoint_resumed_gzip", "13 records, but the shards")],
)
def test_what_tensorflow_leaves_behind_is_a_warning(case, name, message):
    report = snapshot.validate(case(name))
    assert report.ok and any(message in problem.message for problem in report.problems)


def test_the_report_says_what_cannot_be_proved(case):
    old, new = (" ".join(snapshot.validate(case(n)).unproven) for n in ("legacy_none", "save_none"))
    assert "version 1 have no checksum" in old and "no count" in old
    assert "payloads" not in new and "no count" not in new


@pytest.mark.parametrize(
    ("content", "code", "version"),
    [
        (frame(b"", length=1 << 62), DT_INT64, 2),
        (frame(b"", length=2_000_000_000), DT_INT64, 2),
        (gzip.compress(frame(b"", length=2_000_000_000)), DT_INT64, 2),
        (gzip.compress(b"x" * 50_000_000, 1), DT_INT64, 2),
        (struct.pack(">I", 6) + b"\xff\xff\xff\xff\x07\x00", DT_INT64, 2),
        (struct.pack("<Q", 2_000_000_000) + b"\x0a\x02\x08\x09", DT_INT64, 1),
        (frame(tensor(DT_INT64, [1 << 40], int64_val=[1])), DT_INT64, 2),
        (frame(tensor(DT_INT64, [0, 1 << 62, 1 << 62])), DT_INT64, 2),
        (frame(tensor(DT_STRING, [1 << 40], tensor_content=b"\0")), DT_STRING, 2),
        (frame(tensor(DT_STRING, [1 << 19], string_val=[bytes(9999)])), DT_STRING, 2),
    ],
    ids=range(10),
)
def test_a_small_file_cannot_claim_much_memory(tmp_path, content, code, version):
    make_folder(tmp_path, [content], [code], version=version)
    tracemalloc.start()
    try:
        assert_refused(tmp_path)
        assert tracemalloc.get_traced_memory()[1] < 40 << 20
    finally:
        tracemalloc.stop()


def test_verify_false_skips_the_checksums(tmp_path):
    make_folder(tmp_path, [integers(1, 2)[:-1] + b"?"])
    assert_refused(tmp_path, "checksum")
    assert list(snapshot.open(tmp_path, verify=False)) == [(1,), (2,)]


def test_random_access_verifies_again(tmp_path):
    file = make_pairs(tmp_path)
    snap = snapshot.open(tmp_path)
    assert snap[2] == (5, 6)
    file.write_bytes(file.read_bytes()[:-6] + b"??????")
    with pytest.raises(errors.CorruptError, match="changed after"):
        snap[2]
