import datetime as dt
import gzip
import json
import math
import random
from decimal import Decimal
from functools import partial

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest

import snapshot
from snapshot import Field, Schema, SnapshotError

ROWS = [
    {"id": 1, "name": 'Zoë "{', "day": "2024-01-02", "box": {"size": [1.5, 2.0]}},
    {"id": 2, "name": "]\\", "day": "2024-01-03", "box": {"size": []}},
]


def lines(rows, **options):
    return "".join(json.dumps(row, ensure_ascii=False, **options) + "\n" for row in rows)


@pytest.fixture
def load(load):
    return partial(load, name="data.jsonl")


SAVED_AS = {
    "clean": lines(ROWS),
    "byte-order mark": lines(ROWS).encode("utf-8-sig"),
    "utf-16": lines(ROWS).encode("utf-16"),
    "gzip": gzip.compress(lines(ROWS).encode()),
    "crlf and blank lines": "\r\n" + lines(ROWS).replace("\n", "\r\n \r\n"),
    "cr": lines(ROWS).replace("\n", "\r"),
    "no last line end": lines(ROWS).rstrip(),
    "indented": lines(ROWS, indent=2),
    "array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=2),
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("way", SAVED_AS)
def test_every_way_of_saving_gives_the_same_table(load, way):
    assert load(SAVED_AS[way]).to_pylist() == ROWS


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        (1, 2.5, [1.0, 2.5]),
        (None, "x", [None, "x"]),
        ([], [None, 1], [[], [None, 1]]),
        ([None], [[1]], [[None], [[1]]]),
        ({"a": 1}, {"b": 2}, [{"a": 1, "b": None}, {"a": None, "b": 2}]),
        (1, 2**53 + 1, [1, 2**53 + 1]),
        (1, 2**64 - 1, [1, 2**64 - 1]),
        (-1, 2**64 - 1, ["-1", str(2**64 - 1)]),
        (1, 10**30, ["1", str(10**30)]),
        (0.5, 1e300, [0.5, 1e300]),
        (0.5, -math.inf, [0.5, -math.inf]),
    ],
)
def test_a_late_value_widens_the_type(load, early, late, expected):
    values = load(lines([{"x": early}] * 50 + [{"x": late}]))["x"].to_pylist()
    assert repr([values[0], values[-1]]) == repr(expected)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("early", "late"),
    [(1, "n/a"), ("1", 2), (True, 1), (1, True), ([1], 1), (0.5, 2**53 + 1), (2**53 + 1, 0.5)],
)
def test_values_that_share_no_type_can_be_kept_as_text_or_left_out(load, early, late):
    content = lines([{"n": 0, "x": early}] * 50 + [{"n": 1, "x": late}])
    with pytest.raises(SnapshotError, match=r"data.jsonl: line 51, field 'x'.*text_columns="):
        load(content)
    values = load(content, text_columns=["x"])["x"].to_pylist()
    assert values[-2:] == [v if isinstance(v, str) else json.dumps(v) for v in (early, late)]
    assert load(content, columns=["n"]).to_pydict() == {"n": [0] * 50 + [1]}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "bad",
    ['{"a": 1', '{"a": 1,}', "null", "[1]", '{"a": 1, "a": 2}', '{"a": 1e999}', '{"b": "\\udc00"}'],
)
def test_a_bad_line_is_named(load, bad):
    with pytest.raises(SnapshotError, match="line 31"):
        load('{"a": 1.5, "b": ""}\n' * 30 + bad + "\n")


@pytest.mark.parametrize(
    "content",
    ['[{"a": 1}', '[{"a": 1}, 2, {"a": 3}]', '[{"a": 1}] 5', "[1, 2]", '{"a":' * 5000, "[" * 5000],
)
def test_a_damaged_document_is_refused(load, content):
    with pytest.raises(SnapshotError, match="line 1"):
        load(content)


def test_keys_that_are_data_are_refused_before_they_fill_memory(load):
    content = lines({"counts": {f"word{n}": n}} for n in range(2000))
    with pytest.raises(SnapshotError, match="keys keep changing.*text_columns"):
        load(content)
    assert load(content, text_columns=["counts"])["counts"][7].as_py() == '{"word7": 7}'


def test_columns_picks_from_records_whose_keys_keep_changing(load):
    content = lines({"id": n, f"word{n}": n} for n in range(2000))
    with pytest.raises(SnapshotError, match="keys keep changing.* columns="):
        load(content)
    assert load(content, columns=["id"]).to_pydict() == {"id": list(range(2000))}
    with pytest.raises(KeyError, match="no column 'di'; it has 'id'"):
        load(content, columns=["di"])


@pytest.mark.usefixtures("small_blocks")
def test_a_wanted_key_may_come_late(load):
    content = lines([{"a": 1, "c": 1}] * 50 + [{"a": 2, "b": "x", "c": "y"}])
    assert load(content, columns=["b", "a"]).to_pylist()[-1] == {"b": "x", "a": 2}


def test_advice_keeps_the_text_columns_already_given(load):
    content = lines([{"a": 1, "b": 1}, {"a": "x", "b": "y"}])
    with pytest.raises(SnapshotError, match=r"text_columns=\['a', 'b'\]"):
        load(content, text_columns=["a"])
    assert load(content, text_columns=["a", "b"]).to_pydict() == {"a": ["1", "x"], "b": ["1", "y"]}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("document", "advice"),
    [
        ({"version": 1, "data": [{"a": 1}, {"a": 2}]}, "records are in 'data'"),
        ({"a": {"0": 1, "1": 2}}, "orient='records'"),
        ({"a": [1, 2], "b": [3, 4]}, "orient='records'"),
    ],
)
def test_a_document_that_may_hold_a_table_is_pointed_out(load, document, advice):
    with pytest.warns(UserWarning, match=f"one record.*{advice}"):
        assert load(json.dumps(document), name="data.json").to_pylist() == [document]
    assert load(json.dumps(document)).to_pylist() == [document]
    assert load(json.dumps([document]), name="data.json").to_pylist() == [document]
    assert len(load('[{"a": 1}, {"a": 2}]', name="data.json")) == 2


def test_empty_files_hold_no_records(load):
    assert len(load("")) == len(load("[]")) == 0


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(10))
def test_random_records_survive(load, seed):
    rng = random.Random(seed)

    def maker(depth):
        kind = rng.randrange(6 if depth else 4)
        members = [maker(depth - 1) for _ in range(2 * (kind > 3))]
        make = [
            lambda: rng.randint(-(2**63), 2**63 - 1),
            lambda: rng.uniform(-1, 1) * 10 ** rng.randint(-20, 20),
            lambda: rng.choice(["", "2024-01-01", "é\n\u2028😀", "12"]),
            lambda: rng.random() < 0.5,
            lambda: [members[0]() for _ in range(rng.randrange(3))],
            lambda: {"a.b": members[0](), "é": members[1]()},
        ][kind]
        return lambda: None if rng.random() < 0.3 else make()

    makers = {name: maker(3) for name in "xyz"}
    rows = [{name: make() for name, make in makers.items()} for _ in range(60)]
    assert load(lines(rows)).to_pylist() == rows


def test_a_schema_gives_numbers_their_width_and_shape(tmp_path):
    (source := tmp_path / "a.jsonl").write_text('{"v": [[0.1, 2]], "n": 3, "id": 7}\n')
    schema = Schema({"v": Field("float32", (1, 2)), "n": Field("uint8"), "id": Field("text")})
    snapshot.convert(source, tmp_path / "out", schema=schema)
    with snapshot.open(tmp_path / "out") as snap:
        assert snap.schema == schema
        assert (snap[0]["v"].tolist(), snap[0]["id"]) == ([[np.float32(0.1), 2]], "7")


def written(tmp_path, records):
    snapshot.write(tmp_path / "in", records)
    snapshot.convert(tmp_path / "in", tmp_path / "out.jsonl")
    return [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.arange(4, dtype="u1").reshape(2, 2), [[0, 1], [2, 3]]),
        (np.array([1.5], ml_dtypes.bfloat16), [1.5]),
        (np.array([-3], ml_dtypes.int4), [-3]),
        (1 + 2j, [1, 2]),
        (2**63 - 1, 2**63 - 1),
        (b"\xff\0", "/wA="),
        (np.array([["a", "é"]], object), [["a", "é"]]),
        (Decimal("1e-18"), "0.000000000000000001"),
        (dt.date(2024, 1, 2), "2024-01-02"),
        (dt.datetime(2024, 1, 2, 3, tzinfo=dt.UTC), "2024-01-02T03:00:00.000000Z"),
        (dt.time(1, 2, 3), "01:02:03.000000"),
        (np.timedelta64(5, "s"), 5),
        (np.datetime64("NaT", "s"), None),
        ((1, {"a": None}), {"0": 1, "1": {"a": None}}),
        (snapshot.Ragged(np.arange(3), [np.array([0, 1, 3])]), [[0], [1, 2]]),
        (
            snapshot.Sparse(np.array([[1]]), np.array([7]), np.array([3])),
            {"indices": [[1]], "values": [7], "dense_shape": [3]},
        ),
    ],
)
@pytest.mark.parametrize("with_null", [False, True])
def test_values_are_written_as_documented(tmp_path, value, expected, with_null):
    nulls = [{"x": None}] * with_null
    assert written(tmp_path, [{"x": value}, *nulls]) == [{"x": expected}, *nulls]


@pytest.mark.parametrize(("record", "line"), [(3, {"value": 3}), ((1, "a"), {"0": 1, "1": "a"})])
def test_each_line_is_an_object(tmp_path, record, line):
    assert written(tmp_path, [record]) == [line]


@pytest.mark.parametrize(("suffix", "codec"), [("gz", "gzip"), ("zst", "zstd"), ("bz2", "bz2")])
def test_the_extension_compresses(tmp_path, load, suffix, codec):
    (tmp_path / "a.jsonl").write_text(lines(ROWS))
    snapshot.convert(tmp_path / "a.jsonl", target := tmp_path / f"b.jsonl.{suffix}")
    assert pa.input_stream(target, codec).read().decode() == lines(ROWS, separators=(",", ":"))
    assert load(target.read_bytes()).to_pylist() == ROWS


def test_a_number_kept_as_text_keeps_its_digits(load):
    text = '{"v": 1.10, "x": 0.5}\n{"v": "a"}\n{"v": 12345678901234567890.5}'
    assert load(text, text_columns=["v"]).to_pydict() == {
        "v": ["1.10", "a", "12345678901234567890.5"],
        "x": [0.5, None, None],
    }
