import datetime

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import snapshot
from snapshot import Field, Schema
from snapshot._arrow import Exporter, import_batch, open_stream, origins, sources
from snapshot._model.python.tabular import is_tabular
from snapshot.errors import LimitError, SchemaError
from tests.arrow.support import stored, table_of, through_ipc_file, through_parquet
from tests.support import assert_same

TABLE = pa.table({"n": [1, 2, 3], "s": ["a", None, "c"]})


def capsules(data, protocol):
    """An object that shows only one of the Arrow protocols of `data`."""
    return type("Capsules", (), {protocol: lambda _, *args: getattr(data, protocol)(*args)})()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda table: table.to_batches()[0],
        lambda table: table.to_reader(1),
        lambda table: table.to_struct_array(),
        lambda table: capsules(table, "__arrow_c_stream__"),
        lambda table: capsules(table.to_batches()[0], "__arrow_c_array__"),
        ds.dataset,
        lambda table: ds.dataset(table).scanner(),
    ],
)
def test_every_kind_of_table(wrap, tmp_path):
    assert is_tabular(wrap(TABLE))
    assert table_of(stored(tmp_path / "a", wrap(TABLE))) == TABLE


@pytest.mark.parametrize("protocol", ["__arrow_c_stream__", "__arrow_c_array__"])
def test_a_lone_column_gives_bare_records(protocol, tmp_path):
    column = pa.chunked_array([["a", None]]) if "stream" in protocol else pa.array(["a", None])
    assert list(stored(tmp_path / "a", capsules(column, protocol))) == ["a", None]


@pytest.mark.parametrize("data", [[], {"a": 1}, np.ones(2), iter([]), "text", pa.Table, None])
def test_other_things_are_not_tabular(data):
    assert not is_tabular(data)


def test_a_large_batch_is_read_in_slices(monkeypatch):
    monkeypatch.setattr(sources, "_MAX_BATCH_BYTES", 80)
    table = pa.table({"n": np.arange(95)})
    batches = list(open_stream(table)[1])
    assert list(map(len, batches)) == [10] * 9 + [5]
    assert pa.Table.from_batches(batches) == table


def test_only_a_null_seen_makes_a_field_nullable(tmp_path):
    hidden = pa.ListArray.from_arrays([0, 1, 2], [None, 5], mask=pa.array([True, False]))
    unused = pa.DictionaryArray.from_arrays([0, 0], ["a", None])
    table = pa.table({"n": pa.array([None, 1, 2])[1:], "hidden": hidden, "unused": unused})
    assert stored(tmp_path / "a", table).schema == Schema(
        {
            "n": Field("int64"),
            "hidden": Field("int64", (None,), nullable=True),
            "unused": Field("text"),
        }
    )


def test_an_arrow_schema_allows_nulls_only_where_it_says(tmp_path):
    schema = pa.schema([pa.field("id", pa.int8(), False), pa.field("v", pa.list_(pa.float32(), 2))])
    with snapshot.Writer(tmp_path / "a", schema=schema) as writer:
        writer.write({"id": 1, "v": [1, 2]})
        writer.write({"id": 2, "v": None})
        for record in {"id": None, "v": None}, {"id": 3, "v": [1, 2, 3]}:
            with pytest.raises(SchemaError):
                writer.write(record)
    assert table_of(snapshot.open(tmp_path / "a")) == pa.table(
        [[1, 2], [[1, 2], None]], schema=schema
    )


def test_an_ordinary_table_survives_parquet_too(tmp_path):
    table = pa.table(
        {
            "when": pa.array([0, None], pa.timestamp("ns", "Europe/Paris")),
            "day": [datetime.date(2020, 2, 29), None],
            "tags": pa.array([[("a", None)], None], pa.map_(pa.string(), pa.int8())),
            "café.rows": [[{"x": 1, "y": [None]}, None], []],
            "json": pa.array(["{}", None], pa.json_()),
        }
    )
    back = table_of(stored(tmp_path / "a", through_parquet(table)))
    assert back == table


def test_a_permuted_tensor_is_read_in_its_logical_order(tmp_path):
    physical = np.arange(48, dtype=np.int16).reshape(2, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.int16(), [2, 3, 4], permutation=[2, 0, 1])
    array = kind.wrap_array(pa.FixedSizeListArray.from_arrays(physical.reshape(-1), 24))
    assert_same(stored(tmp_path / "a", array)[:], physical.transpose(0, 3, 1, 2))


def test_a_fixed_size_list_of_nothing_is_an_empty_tensor(tmp_path):
    array = pa.array([[], None], pa.list_(pa.list_(pa.int8(), 3), 0))
    table = through_parquet(table_of(stored(tmp_path / "a", array)))
    assert_same(list(stored(tmp_path / "b", table)), [np.ones((0, 3), np.int8), None])


def test_canonical_extensions_are_read_for_what_they_mean(tmp_path):
    storage = pa.struct({"data": pa.list_(pa.int8()), "shape": pa.list_(pa.int32(), 2)})
    name = {"ARROW:extension:name": "arrow.variable_shape_tensor", "ARROW:extension:metadata": "{}"}
    [field] = pa.ipc.read_schema(pa.schema([pa.field("x", storage, metadata=name)]).serialize())
    tensors = field.type.wrap_array(pa.array([{"data": [1, 1], "shape": [2, 1]}, None], storage))
    table = pa.table({"x": tensors, "b": pa.bool8().wrap_array(pa.array([7, 0], pa.int8()))})
    expected = [{"x": np.ones((2, 1), np.int8), "b": np.True_}, {"x": None, "b": np.False_}]
    assert_same(list(stored(tmp_path / "a", table)), expected)


def strings(offsets, data, validity=None):
    parts = [validity, np.array(offsets, np.int32), data]
    return pa.Array.from_buffers(
        pa.string(), len(offsets) - 1, [p if p is None else pa.py_buffer(p) for p in parts]
    )


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pa.table([[1], [2]], names=["a", "a"]), "field 'a': two columns have this name"),
        (pa.table({"s": pa.StructArray.from_arrays([[1], [2]], ["a", "a"])}), r"\('s', 'a'\)"),
        (pa.table({"i": pa.nulls(1, pa.list_(pa.month_day_nano_interval()))}), "'i'.*interval"),
        (
            pa.table({"u": pa.UnionArray.from_sparse(pa.array([0], "int8"), [pa.array([1])])}),
            "'u'.*union",
        ),
        (pa.table({"t": strings([0, 1, 2, 3], b"a\xffc")}), "record 1, field 't'.*UTF-8"),
        (pa.table({"t": strings([0, 1, 2], "é".encode())}), "record 0, field 't'.*UTF-8"),
        (pa.table({"t": strings([0, 9, 2], b"ab")}), "invalid"),
        (
            pa.table({"d": pa.DictionaryArray.from_arrays([0, 5], ["a"], safe=False)}),
            "record 1.*index",
        ),
        (pa.table({"d": pa.array([5]).view(pa.date64())}), "whole number of days"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(table, message, tmp_path):
    with pytest.raises(SchemaError, match=message):
        snapshot.write(tmp_path / "a", table)


def test_invalid_text_under_a_null_is_never_looked_at(tmp_path):
    assert list(stored(tmp_path / "a", strings([0, 1, 2], b"\xffa", b"\2"))) == [None, "a"]


def test_nesting_past_the_limit_is_refused(tmp_path):
    arrow_type = pa.int8()
    for _ in range(100):
        arrow_type = pa.list_(arrow_type)
    with pytest.raises(LimitError, match="nested"):
        snapshot.write(tmp_path / "a", pa.nulls(1, arrow_type))


def categorical(indices, entries, ordered=False):
    indices = pa.array(indices, pa.int8())
    return pa.record_batch({"c": pa.DictionaryArray.from_arrays(indices, entries, ordered=ordered)})


class TestDictionaries:
    def test_categories_keep_their_order_even_if_unused(self, tmp_path):
        table = pa.table(categorical([2, None, 0], ["low", "middle", "high"], ordered=True))
        assert table_of(stored(tmp_path / "a", table)) == table
        assert table_of(stored(tmp_path / "b", table, schema=table.schema)) == table

    def test_a_dictionary_of_a_dictionary_is_decoded(self, tmp_path):
        table = pa.table(categorical([1, 0], categorical([0, None], ["a"]).column(0)))
        assert stored(tmp_path / "a", table)[:] == {"c": [None, "a"]}

    def test_differing_dictionaries_merge_into_one_that_grows(self, tmp_path):
        table = pa.Table.from_batches(categorical([1, 0] * 50, ["a", f"b{n}"]) for n in range(9))
        back = table_of(stored(tmp_path / "a", table, max_batch_bytes=500))
        assert back["c"].num_chunks > 1
        assert through_ipc_file(back).to_pylist() == table.to_pylist()

    def test_more_values_than_the_index_holds(self, tmp_path):
        batches = [categorical(range(100), [f"{n}-{i}" for i in range(100)]) for n in range(3)]
        table = pa.Table.from_batches(batches)
        snap = stored(tmp_path / "a", table)
        assert table_of(snap).to_pylist() == table.to_pylist()
        assert snap.to_pandas()["c"].tolist() == table["c"].to_pylist()

    @pytest.mark.parametrize("bound", ["MAX_DICTIONARY_ENTRIES", "MAX_DICTIONARY_BYTES"])
    def test_a_large_dictionary_is_not_kept(self, bound, monkeypatch):
        monkeypatch.setattr(origins, bound, 1)
        node, column = import_batch(categorical([1], ["a", "b"]))
        assert node.children[0].origin is None
        assert Exporter(node).batch(column).column(0) == pa.array(["b"], pa.large_string())


def test_appended_records_may_outgrow_the_original_type(tmp_path):
    maps = pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int64()))
    snapshot.write(
        tmp_path / "a", pa.table({"m": maps, "v": pa.array([[1]], pa.list_(pa.int64(), 1))})
    )
    record = {"m": [{"key": None, "value": 2}], "v": [1, 2]}
    assert table_of(stored(tmp_path / "a", [record], mode="append")).to_pylist()[1] == record
