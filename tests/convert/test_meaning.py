"""What files keep beside their values, and exports that must read back."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

import snapshot
from snapshot.errors import LimitError, SchemaError, UnsupportedError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ATTRS = {"names": ["cat", "dög"], "scale": {"x": 0.5}}
DISTANT = [datetime(9999, 12, 31, 23, 59, 59, 999999), None, datetime(1, 1, 1, 0, 0, 0, 1)]


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def converted(source, **options):
    snapshot.convert(source, "out", mode="overwrite", **options)
    return snapshot.open("out").to_arrow()


def save_int96(path, **columns):
    pq.write_table(pa.table(columns), path, 2, use_deprecated_int96_timestamps=True)
    return path


@pytest.mark.parametrize(
    "values", [DISTANT, [DISTANT, None, []], [{"n": 1, "at": at} for at in DISTANT]]
)
def test_distant_int96_times_do_not_wrap(values):
    assert converted(save_int96("a.parquet", t=values))["t"].to_pylist() == values


def test_int96_files_share_a_unit():
    files = [save_int96("a.parquet", t=[datetime(2024, 1, 1)]), save_int96("b.parquet", t=DISTANT)]
    assert converted(files)["t"].to_pylist() == [datetime(2024, 1, 1), *DISTANT]


def test_int96_keeps_its_nanoseconds_or_is_refused():
    precise = pa.array([1, 1_700_000_000_123_456_789, 2**63 - 1], pa.timestamp("ns"))
    path = save_int96("a.parquet", precise=precise, distant=DISTANT)
    with pytest.raises(LimitError, match="INT96.*columns="):
        converted(path)
    assert converted(path, columns=["precise"])["precise"].combine_chunks() == precise
    assert converted(path, columns=["distant"])["distant"].to_pylist() == DISTANT


def frame_with_index(index):
    return pd.DataFrame({"a": range(len(index))}, pd.Index(index, name="id"))


@pytest.mark.parametrize("extension", ["parquet", "feather"])
def test_a_named_range_index_becomes_a_column(extension):
    indexes = [range(101, 104), range(9, 0, -4), [7, 1, 2]]
    files = [f"{n}.{extension}" for n in range(3)]
    for path, index in zip(files, indexes, strict=True):
        table = pa.Table.from_pandas(frame_with_index(index))
        if extension == "parquet":
            pq.write_table(table, path, 2)
        else:
            with pa.ipc.new_file(path, table.schema) as writer:
                writer.write_table(table, 2)
    ids = [101, 102, 103, 9, 5, 1, 7, 1, 2]
    assert converted(files).to_pydict() == {"a": [0, 1, 2] * 3, "id": ids}
    assert converted(files, columns=["id"]).to_pydict() == {"id": ids}
    assert converted(files, columns=["a"]).column_names == ["a"]
    snapshot.convert(files, "all.parquet")
    frame = pd.read_parquet("all.parquet")
    assert (frame.index.name, list(frame.index), list(frame)) == ("id", ids, ["a"])


def test_an_unnamed_range_index_is_only_the_positions():
    pd.DataFrame({"a": [1, 2]}).to_parquet("a.parquet")
    assert converted("a.parquet").column_names == ["a"]


def test_a_range_index_of_other_rows_is_left_out_with_a_warning():
    frame = frame_with_index(range(5, 8))
    pq.write_table(pa.Table.from_pandas(frame)[1:], "a.parquet")
    with pytest.warns(UserWarning, match="pandas index 'id'.*reset_index"):
        assert converted("a.parquet").column_names == ["a"]
    pq.write_table(pa.Table.from_pandas(frame.reset_index())[1:], "a.parquet")
    assert converted("a.parquet")["id"].to_pylist() == [6, 7]


def test_the_range_index_of_a_table_is_left_out_with_a_warning():
    table = pa.Table.from_pandas(frame_with_index(range(5, 8)))
    with pytest.warns(UserWarning, match="pandas index 'id'.*to_pandas"):
        snapshot.write("a", table)
    snapshot.write("b", table.to_pandas())
    assert snapshot.open("b")[:]["id"].tolist() == [5, 6, 7]


def save_variable_tensors(rows, permutation):
    storage = pa.struct({"data": pa.list_(pa.int32()), "shape": pa.list_(pa.int32(), 3)})
    metadata = {
        "ARROW:extension:name": "arrow.variable_shape_tensor",
        "ARROW:extension:metadata": f'{{"permutation": {permutation}}}',
    }
    schema = pa.schema([pa.field("t", storage, metadata=metadata)])
    with pa.ipc.new_file("a.arrow", schema) as writer:
        writer.write_table(pa.table([pa.array(rows, storage)], schema))


@pytest.mark.parametrize("permutation", [[0, 1, 2], [2, 0, 1], [1, 0, 2]])
def test_the_permutation_of_variable_tensors_is_applied(permutation):
    shapes = [(2, 3, 4), (5, 0, 2), (3, 1, 2)]
    tensors = [np.arange(np.prod(shape)).reshape(shape) for shape in shapes]
    rows = [{"data": tensor.ravel(), "shape": tensor.shape} for tensor in tensors]
    save_variable_tensors([None, *rows], permutation)
    snapshot.convert("a.arrow", "out")
    absent, *found = (record["t"] for record in snapshot.open("out"))
    assert absent is None
    for got, tensor in zip(found, tensors, strict=True):
        np.testing.assert_array_equal(got, tensor.transpose(permutation).astype("i4"), strict=True)


def test_a_permutation_that_cannot_be_applied_is_refused():
    save_variable_tensors([{"data": [1, None], "shape": [1, 1, 2]}], [2, 1, 0])
    with pytest.raises(SchemaError, match="field 't': a permuted tensor"):
        snapshot.convert("a.arrow", "out")


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.arrows"])
@pytest.mark.parametrize("records", [[{"x": {"y": 1}}], [(1, 2)]])
def test_attrs_survive_a_file(name, records):
    snapshot.write("in", records, attrs=ATTRS)
    snapshot.convert("in", name)
    snapshot.convert(name, "b.parquet", schema=snapshot.open("in").schema)
    snapshot.convert("b.parquet", "out")
    assert (snapshot.open("out").attrs, list(snapshot.open("out"))) == (ATTRS, records)


def test_the_attrs_of_a_file_from_pandas_are_kept_or_replaced():
    frame = pd.DataFrame({"a": [1]})
    frame.attrs = ATTRS
    frame.to_parquet("a.parquet")
    snapshot.convert("a.parquet", "kept")
    snapshot.convert("a.parquet", "b.parquet", attrs={})
    snapshot.convert("b.parquet", "replaced")
    assert (snapshot.open("kept").attrs, snapshot.open("replaced").attrs) == (ATTRS, {})


@pytest.mark.parametrize("target", ["out", "out.arrow"])
def test_attrs_that_files_dispute_are_left_out_with_a_warning(target):
    def attrs_after(**options):
        snapshot.convert(["0.parquet", "1.parquet"], target, mode="overwrite", **options)
        snapshot.convert(target, "back", mode="overwrite")
        return snapshot.open("back").attrs

    snapshot.write("in", [{"a": 1}])
    snapshot.convert("in", "0.parquet", attrs=ATTRS)
    snapshot.convert("in", "1.parquet", attrs=ATTRS | {"names": ["dög", "cat"], "by": "us"})
    with pytest.warns(UserWarning, match="'names'.*left out; pass attrs="):
        assert attrs_after() == {"scale": {"x": 0.5}, "by": "us"}
    assert attrs_after(attrs={"names": []}) == {"names": []}


def categories(start, count):
    names = pa.array([f"name {n}" for n in range(start, start + count)])
    return pa.DictionaryArray.from_arrays(pa.array(range(count), pa.int8()), names)


@pytest.mark.parametrize(
    "nest",
    [
        lambda array: array,
        lambda array: pa.ListArray.from_arrays([0, len(array)], array),
        lambda array: pa.StructArray.from_arrays([array], ["member"]),
        lambda array: pa.MapArray.from_arrays([0, len(array)], array.indices, array),
    ],
)
def test_categories_that_outgrow_their_indices_read_back(nest):
    tables = [
        pa.table({"many": nest(categories(start, 100)), "few": nest(categories(0, 100))})
        for start in (0, 100)
    ]
    snapshot.write("in", tables, attrs=ATTRS)
    expected = [record for table in tables for record in table.to_pylist()]
    with pytest.raises(UnsupportedError, match=r"unlike a stream \(.arrows\)"):
        snapshot.convert("in", "a.arrow")
    snapshot.convert("in", "a.arrows")
    snapshot.convert("in", "a.parquet")
    assert pq.read_table("a.parquet").to_pylist() == expected
    assert "int8, ordered" in str(pq.read_schema("a.parquet").field("few").type)
    for name in "a.arrows", "a.parquet":
        assert converted(name).to_pylist() == expected
        assert snapshot.open("out").attrs == ATTRS


def test_records_too_deep_for_parquet_to_read_are_refused(tmp_path):
    value = "leaf"
    for _ in range(60):
        value = [value]
    snapshot.write("in", [{"x": value}])
    with pytest.raises(UnsupportedError, match="parquet cannot hold these records.*deep"):
        snapshot.convert("in", "a.parquet")
    assert not list(tmp_path.glob("a.*"))


def test_appended_attrs_that_disagree_give_a_warning():
    snapshot.write("in", [{"a": 1}], attrs=ATTRS)
    snapshot.convert("in", "a.parquet", attrs={"names": []})
    with pytest.warns(UserWarning, match="names"):
        snapshot.convert("a.parquet", "in", mode="append")
    assert snapshot.open("in").attrs == ATTRS


@pytest.mark.parametrize(
    "read",
    [
        pq.read_table,
        pd.read_parquet,
        ds.dataset,
        lambda path: ds.dataset(path).scanner(["a"]),
        lambda path: pq.read_table(path).to_reader(),
        lambda path: pq.read_table(path).to_batches(),
    ],
)
def test_write_keeps_the_attrs_of_a_table(read):
    frame = pd.DataFrame({"a": [1]})
    frame.attrs = ATTRS
    frame.to_parquet("a.parquet")
    snapshot.write("out", read("a.parquet"))
    assert snapshot.open("out").attrs == ATTRS


def test_attrs_of_a_frame_that_json_cannot_hold_are_left_out_with_a_warning():
    frame = pd.DataFrame({"a": [1]})
    frame.attrs = {"mean": np.ones(2), "at": datetime(2024, 1, 1)}
    with pytest.warns(UserWarning, match="'at' of the frame's attrs.*make it a string"):
        snapshot.write("a", frame)
    frame.attrs["at"] = "2024"
    snapshot.write("b", frame)
    assert snapshot.open("a").attrs == {"mean": [1.0, 1.0]}
    assert snapshot.open("b").attrs == {"mean": [1.0, 1.0], "at": "2024"}


@pytest.mark.parametrize(
    "export", [snapshot.Snapshot.to_arrow, snapshot.Snapshot.to_pandas, pa.table]
)
def test_attrs_survive_a_table_in_memory(export):
    snapshot.write("in", [{"a": 1, "b": 2}], attrs=ATTRS)
    snapshot.write("out", export(snapshot.open("in").select("a")))
    assert snapshot.open("out").attrs == ATTRS
