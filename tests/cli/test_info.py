import numpy as np
import pytest

import snapshot
from snapshot import Field, Schema
from snapshot._cli import info


def test_text(run, data):
    result = run("info", data)
    assert (result.status, result.err) == (0, "")
    for row in (["records", "20"], ["state", "finalized"], ["graph", "hash", "abc"]):
        assert row in result.rows
    assert ["split", '"train"'] in result.rows
    image = next(row for row in result.rows if row[:1] == ["image"])
    assert image[1:3] + image[5:7] == ["uint8[8,", "8]", "1.2", "KiB"]


def test_json(run, data):
    found = run("info", data, "--json").json
    (shard,) = data.glob("*/*.shard")
    assert (found["num_records"], found["num_shards"]) == (20, 1)
    assert found["stored_bytes"] == shard.stat().st_size
    assert (found["attrs"], found["in_progress"]) == ({"split": "train"}, None)
    assert found["metadata"]["run_id"] == shard.parent.name
    assert [field["path"] for field in found["fields"]] == [["image"], ["label"], ["meta", "name"]]
    image = found["fields"][0]
    assert (image["dtype"], image["shape"], image["raw_bytes"]) == ("uint8", [8, 8], 20 * 64)
    assert 0 < image["stored_bytes"] < image["raw_bytes"]


def test_types_show_what_lists_hold_and_what_may_be_null(run, tmp_path):
    box = {"x": Field("float32"), "tags": (Field("text"), Field("bool"))}
    schema = Schema({"boxes": [box], "extra": Schema({"n": Field("int8")}, nullable=True)})
    snapshot.write(tmp_path / "s", [], schema=schema)
    types = [field["type"] for field in run("info", tmp_path / "s", "--json").json["fields"]]
    assert types == ["list of {'x': float32, 'tags': (text, bool)}", "int8 or null"]


def test_an_empty_snapshot(run, tmp_path):
    snapshot.write(tmp_path / "s", [])
    result = run("info", tmp_path / "s")
    assert result.status == 0
    assert ["records", "0"] in result.rows


def test_long_names_are_shortened_but_whole_in_json(run, tmp_path):
    names = ["n" * 50_000 + end for end in "ab"]
    snapshot.write(tmp_path / "s", [dict.fromkeys(names, 0)], attrs=dict.fromkeys(names, names[0]))
    for command in ("info", "head"):
        out = run(command, tmp_path / "s").out
        assert max(map(len, out.splitlines())) < 200
        assert "nnna" in out and "nnnb" in out
    assert [f["path"][0] for f in run("info", tmp_path / "s", "--json").json["fields"]] == names


def test_an_unfinalized_snapshot_shows_the_records_so_far(run, tmp_path):
    with snapshot.Writer(tmp_path / "s") as writer:
        writer.write_batch({"x": np.arange(7)})
        writer.checkpoint()
        result = run("info", tmp_path / "s")
        found = run("info", tmp_path / "s", "--json")
    result.assert_fails(1, "not finalized")
    assert ["records", "7", "written", "so", "far"] in result.rows
    assert (found.status, found.json["finalized"], found.json["num_records"]) == (1, False, 7)
    assert run("info", tmp_path / "s").status == 0


@pytest.mark.parametrize("mode", ["append", "overwrite"])
@pytest.mark.filterwarnings("error::UserWarning")  # what info reads makes no write a rewrite
def test_a_write_over_a_finalized_snapshot_shows_both(run, data, mode):
    columns = snapshot.open(data)[:3]
    with snapshot.Writer(data, mode=mode) as writer:
        writer.write_batch(columns)
        writer.checkpoint()
        result, found = run("info", data), run("info", data, "--json").json
    assert (result.status, result.err) == (0, "")
    assert ["records", "20"] in result.rows
    assert f"{mode}, with 3 records written so far" in result.out
    assert (found["in_progress"]["mode"], found["in_progress"]["num_records"]) == (mode, 3)
    assert run("info", data, "--json").json["in_progress"] is None


def test_a_damaged_checkpoint_beside_a_whole_snapshot_is_a_warning(run, data):
    with snapshot.open(data) as snap, snapshot.Writer(data, mode="append") as writer:
        writer.write(snap[0])
        writer.checkpoint()
        next(data.glob("*/checkpoint.metadata")).write_bytes(b"torn")
        result = run("info", data)
    assert result.status == 0
    assert result.err.startswith("warning: cannot read the write in progress")


def test_the_metadata_is_shown_even_if_a_shard_is_missing(run, data):
    next(data.glob("*/*.shard")).unlink()
    result = run("info", data)
    result.assert_fails(1, "the shard is missing")
    assert ["label", "int64"] in result.rows


def test_a_cache_root(run, tmp_path):
    with snapshot.cache(tmp_path, lambda: range(1234), key="v\x1b1") as snap:
        fingerprint = snap.metadata.graph_hash
    result = run("info", tmp_path)
    assert result.status == 0
    assert result.rows[-1][:3] == [fingerprint, r"v\x1b1", "1,234"]
    (entry,) = run("info", tmp_path, "--json").json["entries"]
    assert (entry["key"], entry["num_records"]) == ("v\x1b1", 1234)


def test_a_tensorflow_folder_is_counted_only_if_small(run, tmp_path, monkeypatch):
    snapshot.write(tmp_path / "s", ({"x": n} for n in range(9)), format="tensorflow")
    assert ["records", "9"] in run("info", tmp_path / "s").rows
    monkeypatch.setattr(info, "MAX_COUNTED_BYTES", 10)
    assert "9 claimed" in run("info", tmp_path / "s").out
    assert run("info", tmp_path / "s", "--json").json["num_records"] is None
