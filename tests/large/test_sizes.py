"""Past protobuf's 2 GiB, and past 32-bit offsets."""

import numpy as np
import pyarrow as pa
import pytest

import snapshot
from tests.large.heap import GIB, MIB, heap_bytes


def volume(rows):
    """Rows of one MiB that compress well, and all differ."""
    array = np.empty((rows, MIB), np.uint8)
    array[:] = np.arange(MIB) % 251
    array[:, :2] = np.arange(rows, dtype=np.uint16)[:, None].view(np.uint8)
    return array


def same(left, right):
    return left.shape == right.shape and all(map(np.array_equal, left, right))


def arrow_bytes(table, name):
    """The innermost values of a column of one tensor."""
    array = table[name].chunk(0)
    while not pa.types.is_uint8(array.type):
        if isinstance(array, pa.ExtensionArray):
            array = array.storage
        array = array.field("data") if pa.types.is_struct(array.type) else array.flatten()
    return array.to_numpy().reshape(-1, MIB)


@pytest.mark.parametrize("compression", ["zstd", "none"])
def test_a_tensor_in_a_record_and_a_shard_past_4_gib(scratch, compression):
    array = volume(2560)
    snapshot.write(scratch, [{"a": array, "b": array[:1600], "n": 7}], compression=compression)
    if compression == "none":
        assert next(scratch.glob("*/*.shard")).stat().st_size > 4 * GIB
    assert snapshot.validate(scratch).problems == ()
    with snapshot.open(scratch) as snap:
        before = heap_bytes()
        record = snap[0]
        assert same(record["a"], array) and same(record["b"], array[:1600]) and record["n"] == 7
        del record
        assert heap_bytes() - before < 100 * MIB
        assert same(snap.tensor(0, "a")[2500:2502], array[2500:2502])
        table = snap.to_arrow()
        table.validate()
        assert same(arrow_bytes(table, "a"), array) and same(arrow_bytes(table, "b"), array[:1600])


@pytest.mark.parametrize("count", [1, 3072])
def test_a_bytes_column_of_3_gib(scratch, count):
    values = volume(3072).reshape(count, -1)
    snapshot.write(scratch, ({"blob": row.tobytes()} for row in values))
    assert snapshot.validate(scratch).problems == ()
    with snapshot.open(scratch) as snap:
        assert np.array_equal(np.frombuffer(snap[-1]["blob"], np.uint8), values[-1])
        column = snap.to_arrow()["blob"]
    assert column.type == pa.large_binary()
    for found, row in zip(column, values, strict=True):
        assert np.array_equal(np.frombuffer(found.as_buffer(), np.uint8), row)
