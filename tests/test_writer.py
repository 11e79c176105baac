"""What the writer accepts, infers and refuses."""

import collections
import datetime
import decimal
import enum
import os

import ml_dtypes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import snapshot
from snapshot import Field, Ragged, Schema, Sparse
from snapshot.errors import ExistsError, LimitError, SchemaError, UnfinalizedError
from tests import spec_reader
from tests.support import assert_same, contents

CUBE = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
Pair = collections.namedtuple("Pair", "left right")


def round_trip(path, records, **options):
    snapshot.write(path, records, **options)
    assert snapshot.validate(path).ok
    return list(snapshot.open(path))


class OnlyArray:
    def __array__(self, dtype=None, copy=None):
        return CUBE


class OnlyDLPack:
    def __dlpack__(self, **options):
        return CUBE.__dlpack__(**options)

    def __dlpack_device__(self):
        return CUBE.__dlpack_device__()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (3, np.int64(3)),
        (2.5, np.float64(2.5)),
        (True, np.True_),
        (1j, np.complex128(1j)),
        ("naïve\0", "naïve\0"),
        (b"a\0\0", b"a\0\0"),
        (bytearray(b"ab"), b"ab"),
        (None, None),
        ([], []),
        ((), ()),
        ({}, {}),
        ([[1, 2], [3, 4]], np.array([[1, 2], [3, 4]])),
        ([[1, 2], [0.5, 4]], np.array([[1, 2], [0.5, 4]])),
        ([[1], [2, 3]], [np.array([1]), np.array([2, 3])]),
        ([1, None], [np.int64(1), None]),
        ([CUBE, CUBE], np.stack([CUBE, CUBE])),
        (["a", "b"], ["a", "b"]),
        ([(1, "a")], [(np.int64(1), "a")]),
        (Pair(1, "a"), (np.int64(1), "a")),
        (np.array(["a", "bc"]), np.array(["a", "bc"], object)),
        (np.array(7, np.int8), np.int8(7)),
        (np.empty((0, 3), np.float16), np.empty((0, 3), np.float16)),
        (np.asfortranarray(CUBE), CUBE),
        (CUBE.transpose(2, 0, 1), CUBE.transpose(2, 0, 1).copy()),
        (CUBE[::-1, :, ::-2], CUBE[::-1, :, ::-2].copy()),
        (np.broadcast_to(CUBE[0, 0], (2, 4)), np.stack([CUBE[0, 0]] * 2)),
        (CUBE.astype(">i4"), CUBE),
        (np.array([1, 2], ">M8[s]"), np.array([1, 2], "M8[s]")),
        (np.array(["a", None], object), ["a", None]),
        ({enum.Enum("Key", {"A": "a"}, type=str).A: "x"}, {"a": "x"}),
        (Ragged([[b"a\0"]], [[0, 1]]), Ragged(np.array([[b"a\0"]], object), [[0, 1]])),
        (pa.array([1, 2]), np.array([1, 2])),
        (OnlyArray(), CUBE),
        (OnlyDLPack(), CUBE),
        (decimal.Decimal("-1.25"), decimal.Decimal("-1.25")),
        (datetime.date(2024, 2, 29), np.datetime64("2024-02-29")),
        (datetime.timedelta(seconds=1), np.timedelta64(1_000_000, "us")),
        (
            datetime.datetime.fromisoformat("2024-01-01T12:00+02:00"),
            np.datetime64("2024-01-01T10:00", "us"),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values(tmp_path, value, expected):
    assert_same(round_trip(tmp_path, [{"x": value}] * 2), [{"x": expected}] * 2)


@pytest.mark.parametrize("column", [CUBE.astype(">i4"), np.asfortranarray(CUBE), CUBE[::-1][::-1]])
def test_columns_in_any_memory_layout(tmp_path, column):
    assert_same(round_trip(tmp_path, {"x": column}), [{"x": row} for row in CUBE])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[1, 2], [1, 2]], Field("int64", (2,))),
        ([np.ones((2, 3)), np.ones((4, 3))], Field("float64", (None, 3))),
        ([None, 1, None], Field("int64", nullable=True)),
        ([[], [[1, 2]]], Field("int64", (None, 2))),
        ([1.5, 2], Field("float64")),
        ([np.int8(1), 2], Field("int8")),
        ([[], ["a"]], [Field("text")]),
        ([[1, 2], [None]], [Field("int64", nullable=True)]),
        ([[[1], [2]], [[1], [2, 3]]], [Field("int64", (None,))]),
        (
            [None, {"a": None}, {"a": b""}],
            Schema({"a": Field(bytes, nullable=True)}, nullable=True),
        ),
        ([[], [{"a": 1}]], [{"a": Field("int64")}]),
    ],
)
@pytest.mark.parametrize("max_batch_bytes", [1, None])
def test_an_inferred_schema_is_the_join(tmp_path, values, expected, max_batch_bytes):
    records = [{"x": value} for value in values]
    found = round_trip(tmp_path / "inferred", records, max_batch_bytes=max_batch_bytes)
    snap = snapshot.open(tmp_path / "inferred")
    assert snap.schema == Schema({"x": expected})
    assert_same([snap[n] for n in range(len(snap))], found)
    assert_same(round_trip(tmp_path / "columns", {"x": values}), found)
    assert_same(round_trip(tmp_path / "given", records, schema=snap.schema), found)


GOOD = {"n": 1, "deep": {"x": np.zeros(2, np.float32)}}


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"n": 1}, "record 1, field 'deep': it is missing"),
        (GOOD | {"extra": 1}, "record 1, field 'extra': the schema has no such field"),
        (GOOD | {"n": 1.5}, "record 1, field 'n': expected int64, got float64"),
        (GOOD | {"n": True}, "record 1, field 'n': expected int64, got bool"),
        (GOOD | {"n": "1"}, "record 1, field 'n': expected int64, got str"),
        (GOOD | {"n": 2**63}, "record 1, field 'n': int64 cannot hold 9223372036854775808"),
        (GOOD | {"n": 10**5000}, "record 1, field 'n': int64 cannot hold"),
        (GOOD | {"n": {1}}, "record 1, field 'n': a value of type set cannot be stored"),
        (GOOD | {"n": np.longdouble(1)}, "record 1, field 'n': dtype 'float128' is not supported"),
        (GOOD | {"n": np.ma.masked}, "record 1, field 'n': .*mask"),
        ({"n": None, "deep": {"x": np.zeros(2)}}, r"record 1, field \('deep', 'x'\): .*float64"),
        (
            {"n": 1, "deep": {"x": np.zeros((2, 2), np.float32)}},
            r"float32\[2\], got float32\[2, 2\]",
        ),
        ({"n": 1, "deep": {"x": [1e300, 0.0]}}, "float32 cannot hold 1e"),
        ({"n": 1, "deep": {"x": [2**24 + 1, 0.5]}}, "float32 cannot hold 16777217"),
        ({"n": 1, "deep": (1,)}, "record 1, field 'deep': expected dict, got tuple"),
        ({1: 1}, "record 1: a dict's keys must be str"),
    ],
    ids=range(16),
)
def test_a_refused_record_leaves_nothing_behind(tmp_path, bad, message):
    with snapshot.Writer(tmp_path) as writer:
        writer.write(GOOD)
        before = writer.schema
        with pytest.raises(SchemaError, match=message):
            writer.write(bad)
        writer.write(GOOD)
    snap = snapshot.open(tmp_path)
    assert (len(snap), snap.schema) == (2, before)
    assert_same(snap[1], GOOD | {"n": np.int64(1)})


@pytest.mark.parametrize(
    ("field", "value", "expected"),
    [
        (Field("uint8"), 255, np.uint8(255)),
        (Field("uint64"), 2**64 - 1, np.uint64(2**64 - 1)),
        (Field("float32"), 0.1, np.float32(0.1)),
        (Field("bfloat16"), 0.1, ml_dtypes.bfloat16(0.1)),
        (Field("int4", (2,)), [-8, 7], np.array([-8, 7], ml_dtypes.int4)),
        (Field("int16", (None,)), np.arange(3), np.arange(3, dtype=np.int16)),
        (Field("float32", (1,)), np.array([0.5]), np.float32([0.5])),
        (Field("float32", (None, 2)), [], np.empty((0, 2), np.float32)),
        (Field("text", (2,)), ["a", "b"], np.array(["a", "b"], object)),
        (Field("decimal(5, 2)"), decimal.Decimal("123.4"), decimal.Decimal("123.40")),
    ],
)
def test_a_given_schema_converts_what_it_can_hold(tmp_path, field, value, expected):
    assert_same(round_trip(tmp_path, [value], schema=Schema(field)), [expected])


@pytest.mark.parametrize(
    ("field", "value"),
    [
        (Field("uint8"), 256),
        (Field("uint8"), -1),
        (Field("uint8"), np.int8(-1)),
        (Field("int64"), np.uint64(2**63)),
        (Field("int64"), 2.0**63),
        (Field("int4"), 8),
        (Field("bool"), 2),
        (Field("int32"), 1.5),
        (Field("int32"), float("nan")),
        (Field("float64"), 2**53 + 1),
        (Field("float64"), np.int64(2**63 - 1)),
        (Field("float16"), 70000.0),
        (Field("float8_e4m3fn"), 1000.0),
        (Field("float4_e2m1fn"), 100.0),
        (Field("float4_e2m1fn"), 7.4),
        (Field("time64[us]"), np.timedelta64(-3, "D")),
        (Field("float64", (None,)), [pa.array([1, None])]),
        (Field("float32", (1,)), np.array([0.1])),
        (Field("float32"), 1j),
        (Field("float32"), None),
        (Field("float32", (2,)), [1.0]),
        (Field("float32", (None,)), np.zeros((1, 1), np.float32)),
        (Field("text"), b"bytes"),
        (Field("text"), "\ud800"),
        (Field("bytes[2]"), b"abc"),
        (Field("decimal(5, 2)"), decimal.Decimal("1.234")),
        (Field("decimal(5, 2)"), decimal.Decimal("1234")),
        (Field("datetime64[s]"), np.datetime64("2024-01-01T00:00:00.5")),
        (Field("datetime64[ns]"), np.datetime64("3000-01-01")),
        (Field("int64", (3,), sparse=True), Sparse([[0]], [1], [4])),
        (Field("int64", (None, None), ragged_rank=1), Ragged([1], [[0, 1], [0, 1]])),
    ],
    ids=lambda value: value.dtype if isinstance(value, Field) else type(value).__name__,
)
def test_a_given_schema_refuses_what_it_cannot_hold(tmp_path, field, value):
    with snapshot.Writer(tmp_path, schema=Schema({"x": field})) as writer:
        with pytest.raises(SchemaError, match="record 0, field 'x'"):
            writer.write({"x": value})
        with pytest.raises(SchemaError, match="record 0, field 'x'"):
            writer.write_batch({"x": [value]})
    assert len(snapshot.open(tmp_path)) == 0


@pytest.mark.parametrize("as_table", [False, True])
def test_a_refused_batch_is_refused_whole_and_names_the_record(tmp_path, as_table):
    def batch(*chunks):
        return (
            pa.table({"x": pa.chunked_array(chunks)}) if as_table else {"x": np.concatenate(chunks)}
        )

    with snapshot.Writer(tmp_path, schema={"x": Field("uint8")}, max_batch_bytes=16) as writer:
        writer.write_batch(batch([1, 2]))
        with pytest.raises(SchemaError, match="record 6, field 'x': uint8 cannot hold 300"):
            writer.write_batch(batch([3, 4, 5], [6, 300]))
        writer.write_batch(batch([7]))
    assert_same(snapshot.open(tmp_path)[:], {"x": np.uint8([1, 2, 7])})


@pytest.mark.parametrize("compression", ["zstd", "none"])
def test_a_batch_holds_8_mib_before_compression(tmp_path, compression):
    snapshot.write(tmp_path, {"x": np.zeros((16, 1 << 20), np.uint8)}, compression=compression)
    assert [batch.num_records for _, batch, _ in spec_reader.read_batches(tmp_path)] == [8, 8]


@pytest.mark.parametrize("count", [67, 133, 200, 1330])
def test_columns_just_over_a_batch_leave_no_slivers(tmp_path, count):
    rows = np.arange(3 * count, dtype=np.int32).reshape(count, 3)
    with snapshot.Writer(tmp_path, max_batch_bytes=800) as writer:
        for _ in range(3):
            writer.write_batch({"x": rows})
    lengths = [batch.num_records for _, batch, _ in spec_reader.read_batches(tmp_path)]
    assert min(lengths) >= 33 and max(lengths) <= 66
    assert_same(snapshot.open(tmp_path)[:], {"x": np.tile(rows, (3, 1))})


def test_columns_must_be_of_one_length(tmp_path):
    with pytest.raises(SchemaError, match="field 'b': it has 1 rows, but the first column has 2"):
        snapshot.write(tmp_path, {"a": [1, 2], "b": [1]})


def test_arrow_flags_allow_nulls_without_promising_them(tmp_path):
    schema = pa.schema([("a", pa.int32()), ("b", pa.int32()), pa.field("c", pa.int32(), False)])
    with snapshot.Writer(tmp_path, schema=schema) as writer:
        writer.write({"a": 1, "b": None, "c": 1})
        with pytest.raises(SchemaError, match="field 'c': it is None"):
            writer.write({"a": 1, "b": 1, "c": None})
    assert_same(snapshot.open(tmp_path)[:], {"a": np.int32([1]), "b": [None], "c": np.int32([1])})


@pytest.mark.parametrize("size", [10, 300_000, 5 << 20, 17 << 20])
def test_the_caller_may_reuse_its_buffers(tmp_path, size):
    buffer = np.zeros(size, np.uint8)
    with snapshot.Writer(tmp_path, threads=2) as writer:
        for value in range(4):
            buffer[:] = value
            if value % 2:
                writer.write_batch(buffer[None])
            else:
                writer.write(buffer)
        buffer[:] = 99
    assert [(row.min(), row.max()) for row in snapshot.open(tmp_path)] == [(n, n) for n in range(4)]


def test_an_empty_snapshot(tmp_path):
    assert round_trip(tmp_path / "open", []) == []
    schema = Schema({"x": Field("int8", (2,))})
    assert round_trip(tmp_path / "typed", [], schema=schema) == []
    snap = snapshot.open(tmp_path / "typed")
    assert_same(snap[:], {"x": np.empty((0, 2), np.int8)})
    assert (snap.schema, list(snap.batches(2, shuffle=True))) == (schema, [])


def test_metadata_and_attrs(tmp_path):
    before = datetime.datetime.now().timestamp()
    attrs = {"names": ["é"], "mean": np.float32(0.5)}
    snapshot.write(tmp_path, [(1, "a", Ragged([1], [[0, 1]]))], graph_hash="abc", attrs=attrs)
    snap = snapshot.open(tmp_path)
    metadata = snap.metadata
    assert (metadata.graph_hash, metadata.version, metadata.dtype) == ("abc", 100, (9, 7, 21))
    assert (metadata.num_elements, metadata.finalized) == (1, True)
    assert before - 1 < metadata.creation_timestamp / 1e6 <= datetime.datetime.now().timestamp()
    assert (tmp_path / metadata.run_id / "00000000.shard").exists()
    assert snap.attrs == {"names": ["é"], "mean": 0.5}


def test_nothing_is_replaced_by_default(tmp_path):
    snapshot.write(tmp_path / "snap", [1])
    (tmp_path / "other").mkdir()
    (tmp_path / "other/notes.txt").write_text("mine")
    before = contents(tmp_path)
    for path, message in [
        ("snap", "already exists"),
        ("other", "notes.txt"),
        ("other/notes.txt", "file"),
    ]:
        with pytest.raises(ExistsError, match=message):
            snapshot.write(tmp_path / path, [2])
    assert contents(tmp_path) == before


def test_an_exception_never_finalizes(tmp_path):
    with pytest.raises(KeyboardInterrupt), snapshot.Writer(tmp_path) as writer:
        writer.write(1)
        raise KeyboardInterrupt
    with pytest.raises(UnfinalizedError, match="resume=True.*allow_unfinalized=True"):
        snapshot.open(tmp_path)
    assert not snapshot.validate(tmp_path).ok
    with pytest.raises(ValueError, match="closed"):
        writer.write(2)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "a"},
        {"format": "parquet"},
        {"compression": "gzip"},
        {"attrs": {"f": print}},
        {"attrs": {"labels": {0: "cat"}}},
        {"schema": {"x": "int8"}},
        {"threads": 0},
        {"version": 1},
        {"mode": "append", "resume": True},
    ],
    ids=str,
)
def test_a_bad_option_creates_nothing(tmp_path, options):
    with pytest.raises((TypeError, ValueError)):
        snapshot.Writer(tmp_path / "snap", **options)
    assert not (tmp_path / "snap").exists()


def nested(depth):
    return 1 if depth == 1 else {"a": nested(depth - 1)}


def test_limits(tmp_path):
    loop = []
    loop.append(loop)
    too_much = [nested(65), loop, {"n" * (2**20 + 1): 1}, np.zeros((1,) * 33), (None,) * 200_000]
    with snapshot.Writer(tmp_path) as writer:
        for record in too_much:
            with pytest.raises(LimitError, match="limit") as caught:
                writer.write(record)
            assert len(str(caught.value)) < 200
        writer.write(nested(64))
    assert snapshot.open(tmp_path)[0] == nested(64)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Ragged([1, 2], [[0, 1]]),
        lambda: Ragged([1, 2], [[0, 2, 1, 2]]),
        lambda: Ragged([1, 2], [0, 2]),
        lambda: Ragged([2**60 + 1, 0.5], [[0, 2]]),
        lambda: Sparse([[2]], [1], [2]),
        lambda: Sparse([[0], [1]], [1], [2]),
    ],
)
def test_composites_check_their_arrays(make):
    with pytest.raises(ValueError, match="must|no one dtype"):
        make()


BIG = 2**60 + 1


@pytest.mark.parametrize("kind", [pa.record_batch, pa.table, pd.DataFrame])
def test_an_iterable_of_tables(tmp_path, kind):
    tables = (kind({"id": [BIG + n], "x": [0.5]}) for n in range(2))
    assert snapshot.write(tmp_path, tables) == 2
    assert_same(snapshot.open(tmp_path)[:], {"id": BIG + np.arange(2), "x": np.full(2, 0.5)})


@pytest.mark.parametrize(
    "column",
    [
        pa.array([BIG, None]),
        pa.chunked_array([[BIG], [None]]),
        pd.Series([BIG, None], dtype="Int64"),
    ],
    ids=["array", "chunked", "series"],
)
def test_nulls_never_turn_integers_into_floats(tmp_path, column):
    with snapshot.Writer(tmp_path) as writer:
        for value, message in [(column, "has nulls"), (pa.table({"a": [1]}), "write_batch")]:
            with pytest.raises(SchemaError, match=f"record 0, field 'id': .*{message}"):
                writer.write({"id": value})
        writer.write_batch({"id": column})
    assert_same(snapshot.open(tmp_path)[:], {"id": [np.int64(BIG), None]})


def test_a_stream_may_reuse_its_buffers(tmp_path):
    def stream():
        buffer = np.zeros(2, np.int64)
        batches = (buffer.fill(n) or pa.record_batch({"x": buffer}) for n in range(3))
        return pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), batches)

    snapshot.write(tmp_path, stream())
    with snapshot.Writer(tmp_path, mode="append") as writer:
        writer.write_batch(stream())
    assert snapshot.open(tmp_path)[:]["x"].tolist() == [0, 0, 1, 1, 2, 2] * 2


def test_a_tuple_that_could_be_columns_is_refused(tmp_path):
    with pytest.raises(TypeError, match="records or columns"):
        snapshot.write(tmp_path, (np.zeros((5, 3)), np.ones((5, 2))))


def test_a_column_of_mixed_numbers_is_float(tmp_path):
    assert_same(round_trip(tmp_path, {"x": [1, 2.5]}), [{"x": np.float64(x)} for x in (1, 2.5)])


def test_empty_composites_take_the_dtype_of_their_field(tmp_path):
    records = [
        (Ragged([1], [[0, 1]]), Sparse([[0]], ["a"], [3])),
        (Ragged([], [[0]]), Sparse([], [], [3])),
    ]
    ragged, sparse = round_trip(tmp_path, records)[1]
    assert (ragged.flat_values.dtype, sparse.values.dtype) == (np.int64, object)


def test_zones_and_times_of_day_can_be_appended_as_they_were_read(tmp_path):
    moments = [datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC), pd.NaT]
    snapshot.write(tmp_path, [{"at": at, "time": datetime.time(1)} for at in moments])
    columns = snapshot.open(tmp_path)[:]
    snapshot.write(tmp_path, columns, mode="append")
    assert_same(snapshot.open(tmp_path)[2:], columns)
    assert np.isnat(columns["at"]).tolist() == [False, True]


def test_a_swallowed_failure_still_fails_the_block(tmp_path, monkeypatch):
    with pytest.raises(snapshot.SnapshotError, match="earlier write failed"):  # noqa: SIM117
        with snapshot.Writer(tmp_path, max_batch_bytes=1, threads=1) as writer:
            monkeypatch.setattr(os, "write", lambda *_: os.close(-1))
            for _ in range(2):
                with pytest.raises(snapshot.SnapshotError):
                    writer.write(1)
            monkeypatch.undo()
    assert not (tmp_path / "snapshot.metadata").exists()
