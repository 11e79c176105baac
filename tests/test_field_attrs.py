"""A field's attrs follow it wherever its values go."""

import copy
import dataclasses
import json
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import snapshot
from snapshot import Field, Schema
from snapshot.errors import SchemaError, UnsupportedError

NAMES = {"names": ["cat", "dög"]}
LABEL = Field("int64", attrs=NAMES)
SWAPPED = Field("int64", attrs={"names": ["dög", "cat"]})
RECORDS = [{"id": n, "label": n % 2} for n in range(6)]
DISAGREE = r"field 'label'.*attrs\['names'\] disagree: expected 'cat' at position 0, got 'dög'"


def schema_with(label):
    return {"id": Field("int64"), "label": label}


def written(path, label=LABEL, **options):
    snapshot.write(path, RECORDS, schema=schema_with(label), **options)
    return snapshot.open(path)


def attrs_at(path):
    return snapshot.open(path).schema["label"].attrs


def test_a_field_with_attrs_is_a_value():
    given = {"names": ["cat", "dög"], "mean": np.float32(0.5), "fill": float("nan")}
    field = Field("int64", attrs=given)
    same = Field("int64", attrs=dict(reversed(given.items())))
    given["names"].append("bird")
    assert field.attrs["names"] == ["cat", "dög"] and type(field.attrs["mean"]) is float
    assert len({field, same, pickle.loads(pickle.dumps(field)), copy.deepcopy(field)}) == 1
    assert LABEL != SWAPPED and Field("int64") != LABEL
    assert Field("int64", attrs={}) == Field("int64") and Field("int64").attrs == {}
    assert repr(LABEL) == "Field('int64', (), attrs={'names': ['cat', 'dög']})"
    assert json.loads(json.dumps(dataclasses.asdict(LABEL)))["attrs"] == NAMES


def test_attrs_are_read_only_and_their_copies_are_not():
    for field in LABEL, pickle.loads(pickle.dumps(LABEL)):
        with pytest.raises(TypeError, match="cannot be changed"):
            field.attrs["unit"] = "m"
        with pytest.raises(TypeError, match="cannot be changed"):
            field.attrs["names"].append("bird")
    own = copy.deepcopy(LABEL.attrs)
    own["names"].append("bird")
    assert own == {"names": ["cat", "dög", "bird"]} and LABEL.attrs == NAMES


@pytest.mark.parametrize("attrs", [["cat"], {1: "cat"}, {"names": {"cat"}}, {"names": [b"cat"]}])
def test_attrs_that_json_cannot_hold_are_refused(attrs):
    with pytest.raises(TypeError, match="attrs"):
        Field("int64", attrs=attrs)


def test_a_pickle_from_before_attrs_loads():
    old = Field("int64")
    del vars(old)["attrs"]
    loaded = pickle.loads(pickle.dumps(old))
    assert {loaded} == {Field("int64")} and loaded.attrs == {}


SHAPES = {
    "scalar": (LABEL, 1),
    "nullable": (Field("int64", nullable=True, attrs=NAMES), None),
    "vector": (Field("int64", (None,), attrs=NAMES), [0, 1]),
    "matrix": (Field("uint8", (1, 2), attrs=NAMES), [[0, 1]]),
    "list": ([LABEL], [0, 1]),
    "texts": ([Field("text", attrs=NAMES)], ["a"]),
    "nested": ({"boxes": [{"kind": LABEL}]}, {"boxes": [{"kind": 1}]}),
    "tuple": ((Field("bool", attrs=NAMES), SWAPPED), (True, 1)),
    "complex": (Field("complex64", attrs=NAMES), 1j),
    "time": (Field("datetime64[s]", attrs=NAMES), np.datetime64(5, "s")),
}


@pytest.mark.parametrize("name", SHAPES)
@pytest.mark.parametrize("is_whole_record", [False, True])
def test_attrs_survive_every_form(tmp_path, name, is_whole_record):
    structure, record = SHAPES[name]
    if not is_whole_record:
        structure, record = {"x": structure}, {"x": record}
    snapshot.write(tmp_path / "a", [record] * 3, schema=structure)
    snap = snapshot.open(tmp_path / "a")
    snapshot.write(tmp_path / "copy", snap)
    snapshot.write(tmp_path / "table", pa.table(snap))
    for suffix in "parquet", "arrow":
        snapshot.convert(tmp_path / "a", tmp_path / f"a.{suffix}")
        snapshot.convert(tmp_path / f"a.{suffix}", tmp_path / suffix)
    snapshot.write(tmp_path / "a", [record], mode="append", schema=structure)
    for folder in "a", "copy", "table", "parquet", "arrow":
        assert snapshot.open(tmp_path / folder).schema == Schema(structure), folder


@pytest.mark.parametrize("form", [dict, pa.table])
def test_columns_take_the_attrs_of_the_schema(tmp_path, form):
    schema = {"label": LABEL, "tags": [LABEL], "ids": Field("int32", (None,), attrs=NAMES)}
    columns = {"label": np.array([0, 1], np.int8), "tags": [[0], []], "ids": [[1], [0, 1]]}
    snapshot.write(tmp_path, form(columns), schema=schema)
    assert snapshot.open(tmp_path).schema == Schema(schema)


def test_a_schema_without_attrs_keeps_those_of_the_source(tmp_path):
    snapshot.write(tmp_path / "b", written(tmp_path / "a"), schema=schema_with(Field("int8")))
    assert snapshot.open(tmp_path / "b").schema["label"] == Field("int8", attrs=NAMES)


@pytest.mark.parametrize("schema", [None, schema_with(Field("int64"))])
def test_appending_plain_records_keeps_the_names(tmp_path, schema):
    written(tmp_path)
    snapshot.write(tmp_path, RECORDS, mode="append", schema=schema)
    assert attrs_at(tmp_path) == NAMES and list(snapshot.open(tmp_path)) == RECORDS * 2


def test_an_append_adds_its_keys(tmp_path):
    written(tmp_path, Field("int64"))
    written(tmp_path, mode="append")
    snap = written(tmp_path, Field("int64", attrs={"source": "web"}), mode="append")
    assert snap.schema["label"].attrs == NAMES | {"source": "web"}
    assert list(snap) == RECORDS * 3 and snap.take([17, 0, 7])["label"].tolist() == [1, 0, 1]
    assert snapshot.validate(tmp_path).ok


def test_fields_that_disagree_do_not_join(tmp_path):
    first, other = written(tmp_path / "a"), written(tmp_path / "b", SWAPPED)
    attempts = [
        lambda: snapshot.concat([first, other]),
        lambda: written(tmp_path / "a", SWAPPED, mode="append"),
        lambda: snapshot.write(tmp_path / "a", other, mode="append"),
        lambda: snapshot.write(tmp_path / "c", [pa.table(first), pa.table(other)]),
        lambda: snapshot.write(tmp_path / "d", other, schema=first.schema),
    ]
    for attempt in attempts:
        with pytest.raises(SchemaError, match=DISAGREE):
            attempt()
    assert list(snapshot.open(tmp_path / "a")) == RECORDS


def test_views_keep_attrs(tmp_path):
    snap, plain = written(tmp_path / "a"), written(tmp_path / "b", Field("int64"))
    views = [
        snap.select("label"),
        snap.drop("id"),
        snap.cast({"label": "uint8"}),
        snap.subset([3, 1]).shuffle(),
        snapshot.concat([plain, snap]),
        snap.map(lambda record: record | {"id": 0}),
        snap.map(lambda columns: columns | {"id": -columns["id"]}, batched=True),
        plain.map(lambda record: record, schema=schema_with(LABEL)),
        pickle.loads(pickle.dumps(snap)),
    ]
    for view in views:
        assert view.schema["label"].attrs == NAMES
        assert {int(record["label"]) for record in view} <= {0, 1}
    assert not snap.map(lambda record: {"label": 1 - record["label"]}).schema["label"].attrs


def test_attrs_follow_a_renamed_arrow_column_and_bad_ones_are_passed_over(tmp_path):
    table = pa.table(written(tmp_path / "a"))
    label, bad = table.field("label"), pa.field("id", pa.int64(), metadata={"snapshot.attrs": "[1"})
    table = pa.table(table.columns, schema=pa.schema([bad, label.with_name("kind")]))
    pq.write_table(table, tmp_path / "t.parquet")
    snapshot.convert(tmp_path / "t.parquet", tmp_path / "b")
    assert snapshot.open(tmp_path / "b").schema == Schema({"id": Field("int64"), "kind": LABEL})


def test_many_names_are_not_repeated_in_each_batch(tmp_path):
    label = Field("int64", attrs={"names": [f"class {n}" for n in range(20_000)]})
    assert len(repr(label)) < 200
    snapshot.write(tmp_path, {"label": np.arange(400)}, schema={"label": label}, max_batch_bytes=64)
    (shard,) = tmp_path.glob("*/*.shard")
    assert shard.read_bytes().count(b"class 19999") == 1
    assert snapshot.open(tmp_path).schema["label"] == label


def test_only_a_snapshot_with_attrs_names_the_feature(tmp_path):
    written(tmp_path)
    assert b"field-attrs" in (tmp_path / "snapshot.metadata").read_bytes()
    written(tmp_path, Field("int64"), mode="overwrite")
    assert b"field-attrs" not in (tmp_path / "snapshot.metadata").read_bytes()


def test_parts_join_their_attrs(tmp_path):
    def part(index, label):
        return snapshot.write_part(
            tmp_path, RECORDS, run="run", index=index, schema=schema_with(label)
        )

    parts = [part(0, Field("int64")), pickle.loads(pickle.dumps(part(1, LABEL)))]
    with pytest.raises(SchemaError, match=DISAGREE):
        snapshot.commit(tmp_path, [*parts, part(2, SWAPPED)])
    snapshot.commit(tmp_path, parts, num_parts=2)
    assert attrs_at(tmp_path) == NAMES


def test_build_and_cache_keep_attrs(tmp_path):
    schema = schema_with(LABEL)
    options = {"num_workers": 1, "progress": False, "schema": schema}
    snapshot.build(tmp_path / "built", lambda _: RECORDS, [0, 1], **options)
    assert attrs_at(tmp_path / "built") == NAMES
    for _ in range(2):
        with snapshot.cache(tmp_path / "cache", lambda: RECORDS, key="k", schema=schema) as snap:
            assert snap.schema["label"].attrs == NAMES


def test_a_resumed_job_keeps_attrs(tmp_path):
    writer = snapshot.Writer(tmp_path, schema=schema_with(LABEL))
    writer.write(RECORDS[0])
    writer.checkpoint()
    writer.abort()
    assert snapshot.open(tmp_path, allow_unfinalized=True).schema["label"] == LABEL
    snapshot.write(tmp_path, RECORDS, resume=True)
    assert attrs_at(tmp_path) == NAMES and list(snapshot.open(tmp_path)) == RECORDS


@pytest.mark.parametrize("starts_plain", [False, True])
def test_recover_finds_attrs_without_the_metadata(tmp_path, starts_plain):
    tables = [pa.table(written(tmp_path / "labelled")), pa.Table.from_pylist(RECORDS)]
    snapshot.write(tmp_path / "a", tables[::-1] if starts_plain else tables, max_batch_bytes=32)
    for file in list((tmp_path / "a").rglob("*.metadata")):
        file.unlink()
    snapshot.recover(tmp_path / "a", tmp_path / "b")
    assert attrs_at(tmp_path / "b") == NAMES and list(snapshot.open(tmp_path / "b")) == RECORDS * 2


@pytest.mark.parametrize("name", ["scalar", "vector", "list", "tuple"])
def test_tensorflows_format_leaves_out_the_attrs_of_a_source(tmp_path, name):
    structure, record = SHAPES[name]
    snapshot.write(tmp_path / "a", [{"x": record}], schema={"x": structure})
    snapshot.convert(tmp_path / "a", tmp_path / "b", format="tensorflow")
    snap = snapshot.open(tmp_path / "b")
    assert "attrs" not in repr(snap.schema) and np.array_equal(snap[0]["x"], record)


@pytest.mark.parametrize("kind", [{"ragged_rank": 1}, {"sparse": True}])
def test_ragged_and_sparse_fields_keep_attrs(tmp_path, kind):
    field = Field("int64", (None, None), attrs=NAMES, **kind)
    value = snapshot.Ragged([0, 1], [[0, 2]])
    if field.sparse:
        value = snapshot.Sparse([[0, 1]], [1], [1, 2])
    snapshot.write(tmp_path / "a", [{"label": value}], schema={"label": field})
    snapshot.write(tmp_path / "b", pa.table(snapshot.open(tmp_path / "a")))
    assert snapshot.open(tmp_path / "b").schema["label"] == field


def test_an_expected_schema_need_not_repeat_attrs(tmp_path):
    snap, plain = written(tmp_path / "a"), schema_with(Field("int64"))
    assert snapshot.open(tmp_path / "a", schema=plain).schema["label"] == LABEL
    with snapshot.cache(tmp_path / "cache", lambda: snap, key="k", schema=plain) as cached:
        assert cached.schema["label"] == LABEL
    with snapshot.Writer(tmp_path / "a", mode="append", schema=plain) as writer:
        assert writer.schema["label"] == LABEL
    with pytest.raises(SchemaError, match="disagree"):
        snapshot.open(tmp_path / "a", schema=schema_with(SWAPPED))


@pytest.mark.parametrize("suffix", ["parquet", "arrow"])
def test_converted_files_join_their_attrs(tmp_path, suffix):
    files = []
    for name, label in ("a", Field("int64")), ("b", LABEL), ("c", SWAPPED):
        files.append(tmp_path / f"{name}.{suffix}")
        source = written(tmp_path / name, label)
        snapshot.convert(source, files[-1], schema=schema_with(Field("int32")))
    snapshot.convert(files[:2], tmp_path / "joined")
    assert attrs_at(tmp_path / "joined") == NAMES
    with pytest.raises(SchemaError, match=DISAGREE) as caught:
        snapshot.convert(files, tmp_path / "refused")
    assert caught.value.file == str(files[2])


def test_tensorflows_format_refuses_attrs_that_are_given(tmp_path):
    with pytest.raises(UnsupportedError, match="does not support a field's attrs"):
        written(tmp_path / "a", format="tensorflow")
    assert not (tmp_path / "a").exists()
