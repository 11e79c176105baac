import subprocess
import sys

import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest

import snapshot
from snapshot import Field, Ragged, Schema, Sparse
from snapshot._arrow import Exporter, buffers, import_batch
from snapshot._model.columns import Group, Lists
from snapshot._model.columns.layout import Tensors, pack_tensors, unpack_tensors
from snapshot._model.types import ArrowOrigin, Struct
from snapshot._model.types.dtypes import NUMBERS
from snapshot.errors import CorruptError, LimitError
from tests.arrow.support import stored, table_of, through_parquet
from tests.support import assert_same

F32, I64, tensor, large_list = pa.float32(), pa.int64(), pa.fixed_shape_tensor, pa.large_list
TYPES = [
    (Field("float16"), pa.float16()),
    (Field("bfloat16"), F32),
    (Field("uint4"), pa.uint8()),
    (Field("complex64"), pa.struct({"real": F32, "imag": F32})),
    (Field("text"), pa.large_string()),
    (Field("bytes"), pa.large_binary()),
    (Field("datetime64[M]"), pa.date32()),
    (Field("datetime64[h, UTC]"), pa.timestamp("s", "UTC")),
    (Field("bool", (2, 3)), tensor(pa.bool_(), [2, 3])),
    (Field("bytes", (2,)), tensor(pa.large_binary(), [2])),
    (Field("complex64", (3,)), tensor(F32, [3, 2])),
    (Field("int64", (None,)), large_list(I64)),
    (Field("int64", (0,)), large_list(I64)),
    (Field("int64", (2**31,)), large_list(I64)),
    (Field("int64", None), pa.struct({"data": large_list(I64), "shape": large_list(I64)})),
    (
        Field("int64", (None, 3)),
        pa.struct({"data": large_list(I64), "shape": pa.list_(pa.int32(), 2)}),
    ),
    (Field("int64", (2, 2**31)), pa.struct({"data": large_list(I64), "shape": pa.list_(I64, 2)})),
    (Field("float32", (None, None), ragged_rank=1), large_list(large_list(F32))),
    (
        Field("float32", (4, 4), sparse=True),
        pa.struct(
            {
                "indices": large_list(large_list(I64)),
                "values": large_list(F32),
                "dense_shape": large_list(I64),
            }
        ),
    ),
    (Struct(None, (Field("int64"),)), pa.struct({"0": I64})),
    (Struct((), ()), pa.bool_()),
]


@pytest.mark.parametrize(("node", "expected"), TYPES, ids=str)
def test_default_types(node, expected):
    assert Exporter(Struct(("x",), (node,))).schema.types == [expected]


def test_composites_mean_the_same_to_other_readers(tmp_path):
    record = {
        "ragged": Ragged([1, 2, 3], [[0, 2, 2, 3]]),
        "sparse": Sparse([[0, 1], [2, 0]], [5, 6], [3, 2]),
        "complex": 1 + 2j,
        "small": ml_dtypes.float8_e4m3fn(1.5),
        "missing": np.datetime64("NaT", "D"),
    }
    expected = {
        "ragged": [[1, 2], [], [3]],
        "sparse": {"indices": [[0, 1], [2, 0]], "values": [5, 6], "dense_shape": [3, 2]},
        "complex": {"real": 1, "imag": 2},
        "small": 1.5,
        "missing": None,
    }
    assert table_of(stored(tmp_path / "a", [record] * 2)).to_pylist() == [expected] * 2


@pytest.mark.parametrize("name", [n for n in NUMBERS if n.startswith(("bf", "float8", "float16"))])
def test_every_bit_pattern_of_a_small_float_survives(name, tmp_path):
    dtype = NUMBERS[name].numpy
    values = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
    table = table_of(stored(tmp_path / "a", {"x": values}))
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(table["x"].to_numpy().astype("f4"), values.astype("f4"))
    assert_same(stored(tmp_path / "b", through_parquet(table))[:], {"x": values})


def test_numbers_and_strings_cross_without_a_copy():
    images = np.arange(600, dtype=np.uint8).reshape(100, 2, 3)
    runs = Lists(np.arange(101), np.full(100, 65, np.uint8))
    fields = Field("uint8", (2, 3)), Field("uint8", (None,)), Field("text")
    batch = Exporter(Struct(None, fields)).batch(Group((images, runs, runs)))
    _, back = import_batch(batch)
    assert np.shares_memory(back.children[0], images)
    for lists in back.children[1:]:
        assert np.shares_memory(lists.items, runs.items)
        assert np.shares_memory(lists.offsets, runs.offsets)


@pytest.mark.parametrize("shape", [(5 << 29,), (5, 1 << 29), (None, 1 << 29), None], ids=str)
def test_a_tensor_past_32_bit_sizes_crosses_without_a_copy(shape):
    items = np.zeros(5 << 29, np.uint8)  # never touched, so it takes no memory
    field = Field("uint8", shape)
    shapes = np.array([[5 << 29] if shape == (5 << 29,) else [5, 1 << 29]])
    column = pack_tensors(field, Tensors(shapes, np.array([0, len(items)]), items))
    batch = Exporter(field).batch(column)
    batch.validate(full=True)
    node, back = import_batch(batch)
    tensors = unpack_tensors(node, back)
    assert node == field
    assert (tensors.items.ctypes.data, len(tensors.items)) == (items.ctypes.data, len(items))


def test_raw_files_reach_arrow_without_a_copy(tmp_path):
    snap = stored(tmp_path / "a", {"x": np.ones((1000, 50), np.float32)}, compression="none")
    values = snap.to_arrow()["x"].chunk(0).storage.values
    assert np.shares_memory(np.frombuffer(values.buffers()[1], np.uint8), snap[0]["x"])


def test_ordinary_tables_load_neither_pandas_nor_compute(tmp_path):
    program = """
import sys, numpy as np, snapshot
records = [{"x": np.ones((2, 2)), "ids": [1] * n, "s": "é" if n else None} for n in range(3)]
snapshot.write("a", records)
snapshot.write("b", snapshot.open("a").to_arrow())
assert len(snapshot.open("b")) == 3
assert not {"pandas", "pyarrow.compute"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_an_empty_snapshot_makes_the_trip(tmp_path):
    snap = stored(tmp_path / "a", [])
    assert table_of(snap).shape == (0, 0)
    assert stored(tmp_path / "b", table_of(snap)).schema == snap.schema


class TestEditedTables:
    @pytest.fixture
    def table(self, tmp_path):
        record = (np.ones(2, ml_dtypes.bfloat16), 1j, np.ones((1, 2)))
        schema = Schema((Field("bfloat16", (2,)), Field("complex128"), Field("float64", (None, 2))))
        return table_of(stored(tmp_path / "source", [record], schema=schema))

    def test_columns_keep_their_tags_when_selected_and_renamed(self, table, tmp_path):
        renamed = pa.table([table["1"]], schema=pa.schema([table.field("1").with_name("z")]))
        assert_same(stored(tmp_path / "a", renamed)[0], {"z": np.complex128(1j)})
        assert stored(tmp_path / "b", table.select(["1", "0"]))[0]["0"].dtype == ml_dtypes.bfloat16

    def test_a_tag_never_rounds_values(self, table, tmp_path):
        values = np.array([[0.1, 0.2]], np.float32)
        edited = table.set_column(
            0, table.field(0), pa.FixedShapeTensorArray.from_numpy_ndarray(values)
        )
        assert_same(stored(tmp_path / "a", edited)[0][0], values[0])

    def test_a_tag_is_ignored_on_another_type(self, table, tmp_path):
        edited = table.set_column(1, table.field(1).with_type(pa.string()), [["text"]])
        assert stored(tmp_path / "a", edited)[0][1] == "text"

    def test_a_shape_that_disagrees_with_its_data_stays_a_dict(self, table, tmp_path):
        cells = pa.array([{"data": [1.0], "shape": [5, 2]}], table.field(2).type)
        record = stored(tmp_path / "a", table.set_column(2, table.field(2), cells))[0]
        assert_same(record[2], {"data": np.ones(1), "shape": np.array([5, 2], np.int32)})

    @pytest.mark.parametrize(
        "tag",
        ["{", "[" * 100_000, "7", '{"dtype":"O"}', '{"dtype":"int8","shape":[-1]}', '{"tuple":[]}'],
        ids=lambda tag: tag[:30],
    )
    def test_a_damaged_tag_is_ignored(self, tag, tmp_path):
        table = pa.table([[1]], schema=pa.schema([pa.field("x", I64, metadata={"snapshot": tag})]))
        assert_same(stored(tmp_path / "a", table)[0], {"x": np.int64(1)})


@pytest.mark.parametrize(
    ("field", "offsets", "data"),
    [
        (Field("bytes[4]"), [0, 1], b"a"),
        (Field("decimal(5, 2)"), [0, 2], b"ab"),
        (Field("text"), [0, 1], b"\xff"),
        (Field("int8", (None,), nullable=True), [0, 2], None),
    ],
)
def test_a_damaged_column_is_refused(field, offsets, data):
    items = Lists(np.arange(3), np.ones(2, np.int8)) if data is None else np.frombuffer(data, "u1")
    with pytest.raises(CorruptError, match="field 'x'"):
        Exporter(Struct(("x",), (field,))).batch(Group((Lists(np.array(offsets), items),)))


def test_a_damaged_or_unsuitable_origin_is_ignored():
    node, _ = import_batch(pa.record_batch({"x": pa.array([[1]], pa.list_(I64))}))
    [field] = node.children
    assert field.origin is not None
    for origin in ArrowOrigin(b"junk", b"junk"), field.origin:
        assert Exporter(Field("text", origin=origin)).schema.types == [pa.large_string()]


def test_strings_past_32_bit_offsets_are_split_into_batches(monkeypatch):
    batch = pa.record_batch({"x": ["abcd"] * 5})
    node, column = import_batch(batch)
    monkeypatch.setattr(buffers, "MAX_INT32", 10)
    pieces = list(Exporter(node).batches(column))
    assert len(pieces) > 1
    assert pa.Table.from_batches(pieces) == pa.table(batch)


@pytest.mark.parametrize("value", [np.datetime64(2**40, "D"), np.timedelta64(2**60, "W")])
def test_a_time_out_of_arrows_range_is_an_error(value, tmp_path):
    snapshot.write(tmp_path / "a", [{"t": value}])
    with pytest.raises(LimitError, match="field 't'"):
        snapshot.open(tmp_path / "a").to_arrow()
