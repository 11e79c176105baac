import datetime as dt
from decimal import Decimal

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import snapshot
from snapshot._convert.writers import ipc
from snapshot.errors import CorruptError, SchemaError, UnsupportedError
from tests.support import assert_same

ORDINARY = pa.table(
    {
        "at": pa.array([0, None, 10**15], pa.timestamp("us", "Europe/Paris")),
        "day": [dt.date(2024, 2, 29), None, dt.date(1, 1, 1)],
        "price": pa.array([Decimal("1.10"), None, Decimal("-3")], pa.decimal128(9, 2)),
        "kind": pa.array(["b", None, "a"]).dictionary_encode(),
        "tags": pa.array([[("a", 1), ("b", None)], None, []], pa.map_(pa.string(), pa.int32())),
        "boxes": [[{"x": 1, "y": None}, None], None, []],
        "a": [{"b": 1}, None, {"b": None}],
        "a.b": [1.5, None, 3.0],
        "größe": ["é", "", None],
    }
)


def save(table, path, rows=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(table, path, row_group_size=rows)
    else:
        start = pa.ipc.new_stream if path.suffix == ".arrows" else pa.ipc.new_file
        with start(path, table.schema) as writer:
            writer.write_table(table, rows)
    return path


def read(path):
    if path.suffix == ".parquet":
        return pq.read_table(path)
    return (pa.ipc.open_stream if path.suffix == ".arrows" else pa.ipc.open_file)(path).read_all()


SUFFIXES = ["parquet", "arrow", "arrows"]


@pytest.mark.parametrize("rows", [0, 3])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_ordinary_table_survives_the_trip(tmp_path, suffix, rows):
    source = save(ORDINARY[:rows], tmp_path / f"in.{suffix}", rows=2)
    assert snapshot.convert(source, tmp_path / "snap") == rows
    assert snapshot.convert(tmp_path / "snap", back := tmp_path / f"out.{suffix}") == rows
    assert read(back).schema.types == read(source).schema.types
    assert read(back).to_pylist() == ORDINARY[:rows].to_pylist()


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    "make",
    [
        lambda n: np.full((2, 3), n, ml_dtypes.bfloat16),
        lambda n: (np.complex64(n), {"ragged": np.ones((n, 2), "u1"), "text": "é" * n}),
        lambda n: {"maybe": np.ones((2, 2)) if n else None, "nothing": np.ones((0, 2))},
    ],
)
def test_tensors_survive_the_trip(tmp_path, suffix, make):
    records = list(map(make, range(3)))
    snapshot.write(tmp_path / "in", records)
    snapshot.convert(tmp_path / "in", tmp_path / f"out.{suffix}")
    snapshot.convert(tmp_path / f"out.{suffix}", tmp_path / "back")
    with snapshot.open(tmp_path / "back") as snap:
        assert_same(list(snap), records)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_columns_come_in_the_order_asked_and_dots_are_not_paths(tmp_path, suffix):
    source = save(ORDINARY, tmp_path / f"in.{suffix}")
    snapshot.convert(source, tmp_path / "out.arrow", columns=["größe", "a.b"])
    assert read(tmp_path / "out.arrow").equals(ORDINARY.select(["größe", "a.b"]))
    with pytest.raises(KeyError, match="no column 'nope'; it has 'at', 'day'"):
        snapshot.convert(source, tmp_path / "other.arrow", columns=["nope"])


def test_a_path_picks_a_nested_field(tmp_path):
    source = save(pa.table({"a": [{"b": 1, "c": 2}], "d": [3]}), tmp_path / "in.parquet")
    snapshot.convert(source, tmp_path / "out.arrow", columns=[("a", "c")])
    assert read(tmp_path / "out.arrow").to_pylist() == [{"a": {"c": 2}}]


@pytest.mark.parametrize("via_snapshot", [False, True])
def test_changing_dictionaries_fit_an_ipc_file(tmp_path, via_snapshot):
    kind = pa.dictionary(pa.int32(), pa.string())
    words = [[None], ["b", "a"], ["c", "b"], ["a"]]
    for number, part in enumerate(words):
        columns = {"w": pa.array(part, kind), "l": pa.array([part] * len(part), pa.list_(kind))}
        save(pa.table(columns), tmp_path / "in" / f"{number}.parquet")
    source = tmp_path / "in"
    if via_snapshot:
        snapshot.convert(source, source := tmp_path / "snap", max_batch_bytes=1)
    snapshot.convert(source, tmp_path / "out.arrow")
    table = read(tmp_path / "out.arrow")
    assert table["w"].type == kind
    assert table.to_pylist() == [{"w": word, "l": part} for part in words for word in part]


def test_a_dictionary_may_stay_empty_for_long(tmp_path, monkeypatch):
    monkeypatch.setattr(ipc, "_LOOKAHEAD_BYTES", 1)
    for number, word in enumerate([None, "a", "b"]):
        words = pa.array([word], pa.dictionary(pa.int8(), pa.string(), ordered=True))
        save(pa.table({"w": words}), tmp_path / "in" / f"{number}.arrow")
    snapshot.convert(tmp_path / "in", tmp_path / "out.arrow")
    assert read(tmp_path / "out.arrow")["w"].to_pylist() == [None, "a", "b"]


@pytest.mark.parametrize(("codec", "stored"), [("auto", "ZSTD"), ("none", "UNCOMPRESSED")])
def test_parquet_compression(tmp_path, codec, stored):
    snapshot.convert(save(ORDINARY, tmp_path / "a.arrow"), tmp_path / "b.pq", compression=codec)
    assert pq.read_metadata(tmp_path / "b.pq").row_group(0).column(0).compression == stored


def test_ipc_compression(tmp_path):
    source = save(pa.table({"x": np.zeros(10_000)}), tmp_path / "a.arrow")
    snapshot.convert(source, target := tmp_path / "b.arrow", compression="lz4")
    assert target.stat().st_size < 2000
    assert read(target).equals(read(source))


def test_partition_folders_become_columns(tmp_path):
    save(pa.table({"x": [1]}), tmp_path / "in/year=2023/zip=007/part-0.parquet")
    save(pa.table({"x": [2]}), tmp_path / "in/year=2024/zip=a%2Fb/part-0.parquet")
    save(pa.table({"x": [3]}), tmp_path / "in/year=2025/zip=__HIVE_DEFAULT_PARTITION__/0.parquet")
    (tmp_path / "in/_SUCCESS").touch()
    (tmp_path / "in/README.md").write_text("notes")
    snapshot.convert(tmp_path / "in", tmp_path / "all.arrow")
    expected = {"x": [1, 2, 3], "year": [2023, 2024, 2025], "zip": ["007", "a/b", None]}
    assert read(tmp_path / "all.arrow").to_pydict() == expected
    snapshot.convert(tmp_path / "in", tmp_path / "years.arrow", columns=["year"])
    assert read(tmp_path / "years.arrow").to_pydict() == {"year": expected["year"]}


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("", [1, 2, 3, 4]),
        ("*.parquet", [1, 2]),
        ("**/*.parquet", [1, 2, 3, 4]),
        ("*/[c]*", [3]),
        ("sub*", [3, 4]),
        ("a[1].parquet", [1]),
    ],
)
def test_folders_and_patterns_are_read_in_sorted_order(tmp_path, pattern, expected):
    root = tmp_path / "in [1]"
    for name, x in {"sub/d": 4, "b": 2, "sub/c": 3, "a[1]": 1, ".hidden": 0}.items():
        save(pa.table({"x": [x]}), root / f"{name}.parquet")
    snapshot.convert(root / pattern, tmp_path / "out.arrow")
    assert read(tmp_path / "out.arrow")["x"].to_pylist() == expected


def test_files_may_differ_only_where_no_value_changes(tmp_path):
    save(pa.table({"x": pa.nulls(1), "y": pa.array([1], "int8")}), tmp_path / "in/a.parquet")
    save(pa.table({"y": [2**53 + 1], "x": ["b"]}), tmp_path / "in/b.parquet")
    snapshot.convert(tmp_path / "in", tmp_path / "out.arrow")
    assert read(tmp_path / "out.arrow").to_pydict() == {"x": [None, "b"], "y": [1, 2**53 + 1]}
    for columns, message in [
        ({"x": ["c"], "y": [0.5]}, "b.parquet: column 'y' does not fit"),
        ({"x": [1], "y": [1]}, "c.parquet: its types do not fit"),
        ({"x": ["c"]}, "c.parquet: only one of .* has the column 'y'.*columns="),
    ]:
        save(pa.table(columns), tmp_path / "in/c.parquet")
        with pytest.raises(SchemaError, match=message):
            snapshot.convert(tmp_path / "in", tmp_path / "other.arrow")


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: [{"a": x}]])
def test_decimals_are_not_rounded_to_fit_another_file(tmp_path, wrap):
    save(pa.table({"x": [wrap(Decimal("1234567890123456789.1"))]}), tmp_path / "in/a.parquet")
    save(pa.table({"x": [wrap(1.5)]}), tmp_path / "in/b.parquet")
    with pytest.raises(SchemaError, match="a.parquet: column 'x' .* would round"):
        snapshot.convert(tmp_path / "in", tmp_path / "out")


def test_a_folder_is_never_read_in_part(tmp_path):
    save(ORDINARY, tmp_path / "in/part-0.parquet").replace(tmp_path / "in/part-0")
    (tmp_path / "in/part-1").touch()
    with pytest.raises(CorruptError, match="part-1: cannot read it as Parquet"):
        snapshot.convert(tmp_path / "in", tmp_path / "out")
    save(ORDINARY, tmp_path / "in/more.arrow")
    with pytest.raises(UnsupportedError, match="both Parquet and Arrow IPC"):
        snapshot.convert(tmp_path / "in", tmp_path / "out")
    (tmp_path / "in/_delta_log").mkdir()
    with pytest.raises(UnsupportedError, match="Delta"):
        snapshot.convert(tmp_path / "in", tmp_path / "out")


def test_parquet_pages_are_written_and_read_with_checksums(tmp_path):
    source = save(pa.table({"x": ["needle"]}), tmp_path / "a.arrow")
    snapshot.convert(source, damaged := tmp_path / "b.parquet", compression="none")
    damaged.write_bytes(damaged.read_bytes().replace(b"needle", b"noodle", 1))
    with pytest.raises(CorruptError, match="b.parquet: .*checksum"):
        snapshot.convert(damaged, tmp_path / "c.arrow")


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_a_cut_file_is_refused(tmp_path, suffix):
    whole = (source := save(ORDINARY, tmp_path / f"in.{suffix}")).read_bytes()
    for size in range(0, len(whole), 211):
        source.write_bytes(whole[:size])
        with pytest.raises(CorruptError, match=f"in.{suffix}"):
            snapshot.convert(source, tmp_path / "out.jsonl")
