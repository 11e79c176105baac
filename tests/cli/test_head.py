import base64
import json
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest

import snapshot
from snapshot import Field, Ragged, Schema, Sparse
from snapshot._cli import head
from snapshot._formats.native.read import shard
from tests.generate import record_type


def test_narrow_records_make_a_table(run, data):
    result = run("head", data, "-n", 2, "--columns", "label,meta/name")
    assert result.out == "#  label  meta/name\n0  0      'n0'\n1  1      'n1'\n"


def test_wide_records_are_listed_and_cut_to_the_terminal(run, tmp_path):
    images = [np.full((8, 8), n) for n in range(9)]
    snapshot.write(tmp_path / "s", [{"image": image, "mask": image} for image in images])
    lines = run("head", tmp_path / "s").out.splitlines()
    assert [line for line in lines if line[0] != " "] == [f"record {n}" for n in range(5)]
    assert lines[4].startswith("  image  [[1, 1, 1, 1, 1, 1, 1, 1], [1, ")
    assert lines[4].endswith("... shape (8, 8)")
    assert max(map(len, lines)) <= 100


@pytest.mark.parametrize(("count", "expected"), [(0, 0), (3, 3), (1000, 20)])
@pytest.mark.parametrize("format", ["snapshot", "tensorflow"])
def test_counts(run, tmp_path, format, count, expected):
    snapshot.write(tmp_path / "s", range(20), format=format)
    assert run("head", tmp_path / "s", "-n", count, "--json").json == list(range(expected))
    assert run("head", tmp_path / "s", "-n", count).rows[1:] == [
        [str(n)] * 2 for n in range(expected)
    ]


def test_an_empty_snapshot_prints_nothing(run, tmp_path):
    snapshot.write(tmp_path / "s", [])
    result = run("head", tmp_path / "s")
    assert (result.status, result.out) == (0, "")


def test_a_wide_batchs_index_is_not_parsed_for_each_field(run, tmp_path, monkeypatch):
    record = {f"f{n}": "a" for n in range(50)}
    snapshot.write(tmp_path / "s", [record] * 3)
    parses, load_batch = [], shard.load_batch
    monkeypatch.setattr(shard, "load_batch", lambda *args: parses.append(1) or load_batch(*args))
    assert run("head", tmp_path / "s", "--json").json == [record] * 3
    assert len(parses) <= 2


def test_columns_with_odd_names(run, tmp_path):
    snapshot.write(tmp_path / "s", [{"a,b": 1, "a": {"b": 2}, "a/b": 3, "t": (4, 5)}])

    def chosen(*names):
        return run("head", tmp_path / "s", "--json", *(f"--columns={n}" for n in names)).json[0]

    assert chosen("a,b") == {"a,b": 1}
    assert chosen("a/b", "t/1") == {"a/b": 3, "t": [5]}
    assert chosen("t, a") == {"t": [4, 5], "a": {"b": 2}}


def test_json_is_strict(run, tmp_path):
    numbers = np.array([np.nan, np.inf, -np.inf, 0.5])
    snapshot.write(tmp_path / "s", [numbers])
    assert run("head", tmp_path / "s", "--json").json == [["NaN", "Infinity", "-Infinity", 0.5]]


def test_json_spells_values_as_json_lines_does(run, tmp_path):
    record = {
        "bytes": b"\xff\x00",
        "texts": np.array([["a", "é"]], object),
        "complex": np.array([1 + 2j]),
        "day": np.array(["2024-02-29", "NaT"], "M8[D]"),
        "span": np.timedelta64(3, "ms"),
        "price": Decimal("1.50"),
        "ragged": Ragged([1, 2, 3], [[0, 1, 3]]),
        "sparse": Sparse([[1]], [0.5], [4]),
        "boxes": [{"at": 1, "tag": None}],
    }
    snapshot.write(tmp_path / "s", [record])
    snapshot.convert(tmp_path / "s", tmp_path / "s.jsonl")
    expected = json.loads((tmp_path / "s.jsonl").read_text(encoding="utf-8"))
    assert run("head", tmp_path / "s", "--json").json == [expected]


def test_huge_values_are_not_loaded(run, tmp_path):
    volume = np.zeros((64, 512, 512), np.uint8)
    volume[0, 0, :3] = 1, 2, 3
    record = {"pair": (volume, 7), "blob": b"abc" * (5 << 20), "text": "é" * (8 << 20), "n": 8}
    snapshot.write(tmp_path / "s", [record])
    run("head", "--help")  # imports are not what is measured
    tracemalloc.start()
    try:
        out = run("head", tmp_path / "s").out
        (found,) = run("head", tmp_path / "s", "--json").json
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 << 20
    for words in ("[[[1, 2, 3, 0", "shape (64, 512, 512)", "b'abcabc", "15.0 MiB", "'ééé"):
        assert words in out
    start = [1, 2, 3] + [0] * 97
    assert found["pair"] == [{"truncated": True, "shape": [64, 512, 512], "start": start}, 7]
    assert base64.b64decode(found["blob"]["start"]) == record["blob"][:100]
    assert found["text"] == {"truncated": True, "size_bytes": 16 << 20, "start": "é" * 100}
    assert found["n"] == 8


def test_large_values_beside_nulls(run, tmp_path, monkeypatch):
    monkeypatch.setattr(head, "MAX_JSON_ITEMS", 2)
    inner = Schema({"v": Field("int64", (None,), nullable=True), "e": {}}, nullable=True)
    values = [None, {"v": None, "e": {}}, {"v": [1], "e": {}}, {"v": [1, 2, 3], "e": {}}]
    snapshot.write(tmp_path / "s", [(value,) for value in values], schema=Schema((inner,)))
    values[3]["v"] = {"truncated": True, "shape": [3], "start": [1, 2, 3]}
    assert run("head", tmp_path / "s", "--json").json == [[value] for value in values]


def test_many_fields_are_cut_short_but_whole_in_json(run, tmp_path):
    record = {f"f{n}": n for n in range(head.MAX_FIELDS + 7)}
    snapshot.write(tmp_path / "s", [record])
    assert run("head", tmp_path / "s").out.endswith("7 more fields; choose some with --columns\n")
    assert run("head", tmp_path / "s", "--json").json == [record]


def test_an_unfinalized_snapshot_needs_the_flag(run, tmp_path):
    with snapshot.Writer(tmp_path / "s") as writer:
        writer.write(5)
        writer.checkpoint()
        run("head", tmp_path / "s").assert_fails(1, "--allow-unfinalized")
        assert run("head", tmp_path / "s", "--allow-unfinalized", "--json").json == [5]


def test_damage_exits_1(run, data, flip):
    flip(data, -20)
    run("head", data).assert_fails(1, ".shard")


@pytest.mark.parametrize("seed", range(25))
def test_records_of_every_kind(run, tmp_path, seed):
    schema, make = record_type(np.random.default_rng(seed), given=True)
    snapshot.write(tmp_path / "s", [make() for _ in range(4)], schema=Schema(schema))
    assert len(run("head", tmp_path / "s", "--json").json) == 4
    for command in ("head", "info"):
        result = run(command, tmp_path / "s")
        assert (result.status, result.err) == (0, "")
