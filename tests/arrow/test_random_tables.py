"""Random nested Arrow types, sliced, with nulls at every level and real values under the nulls."""

import decimal
import random
import uuid

import numpy as np
import pyarrow as pa
import pytest

from snapshot._arrow import Exporter, import_batch, import_schema
from snapshot._model.columns.check import check_column
from snapshot._model.types.join import join
from tests.arrow.support import stored, table_of

TEXTS = ["", "a", "né", "日本語", "nul\0", "longer than an inline view"]
INTEGERS = [pa.int8(), pa.uint16(), pa.int32(), pa.int64(), pa.uint64()]
TIMES = [
    pa.timestamp("s"),
    pa.timestamp("us", "UTC"),
    pa.timestamp("ms", "+05:30"),
    pa.duration("ms"),
    pa.date32(),
    pa.time32("s"),
    pa.time64("us"),
]
DECIMALS = [pa.decimal32(5, 2), pa.decimal128(20, 2), pa.decimal256(9, 2), pa.decimal256(50, 2)]
LEAVES = {
    **dict.fromkeys(INTEGERS + TIMES, range(100)),
    **dict.fromkeys([pa.float32(), pa.float64()], (0.0, -1.5, float("inf"))),
    **dict.fromkeys(DECIMALS, tuple(map(decimal.Decimal, ["0.01", "-999.99", "7.00"]))),
    **dict.fromkeys([pa.string(), pa.large_string()], TEXTS),
    **dict.fromkeys([pa.binary(), pa.large_binary()], (b"", b"\xff\0", b"x" * 100)),
    pa.bool_(): [True, False],
    pa.date64(): [0, 86_400_000, -86_400_000],
    pa.binary(3): [b"abc", b"\0\0\0"],
    pa.uuid(): [uuid.UUID(int=n).bytes for n in (1, 2**100)],
}


class Arrays:
    """With `ordinary`, only of the types that come back as they were."""

    def __init__(self, seed, ordinary):
        self.random, self.ordinary = random.Random(seed), ordinary

    def any(self, length, depth):
        makers = [self.leaf, self.leaf, self.dictionary]
        if depth:
            makers += [self.struct, self.list, self.list, self.map, self.fixed_list]
        if not self.ordinary:
            makers += [self.views, self.null, self.tensor]
            makers += [self.run_ends, self.list_view, self.nested_dictionary] * bool(depth)
        skipped = self.random.choice([0, 0, 3, 9])
        return self.random.choice(makers)(skipped + length + 2, depth - 1).slice(skipped, length)

    def nulls(self, length):
        share = self.random.choice([0, 0, 0.3, 0.3, 1])
        return np.array([self.random.random() < share for _ in range(length)], bool)

    def validity(self, length):
        return pa.py_buffer(np.packbits(~self.nulls(length), bitorder="little"))

    def masked(self, array, children=None):
        data = array.buffers()[1 : array.type.num_buffers]
        buffers = [self.validity(len(array)), *data]
        return pa.Array.from_buffers(array.type, len(array), buffers, children=children)

    def integers(self, stop, length, dtype):
        return np.array([self.random.randrange(stop) for _ in range(length)], dtype)

    def offsets(self, length):
        return self.integers(4, length + 1, np.int32).cumsum(dtype=np.int32)

    def values(self, length, arrow_type=None):
        arrow_type = arrow_type or self.random.choice(list(LEAVES))
        return pa.array(self.random.choices(LEAVES[arrow_type], k=length), arrow_type)

    def leaf(self, length, depth):
        return self.masked(self.values(length))

    def null(self, length, depth):
        return pa.nulls(length)

    def views(self, length, depth):
        texts = self.random.choices(TEXTS, k=length)
        return pa.array(texts, pa.string_view(), mask=self.nulls(length))

    def dictionary(self, length, depth):
        value_type = self.random.choice([pa.string(), pa.int64(), pa.date32(), DECIMALS[1]])
        return self.encoded(length, self.values(5, value_type).unique())

    def nested_dictionary(self, length, depth):
        return self.encoded(length, self.any(4, depth))

    def encoded(self, length, entries):
        indices = self.integers(len(entries), length, self.random.choice(["i1", "u2", "i4"]))
        ordered = self.random.random() < 0.5
        return pa.DictionaryArray.from_arrays(
            self.masked(pa.array(indices)), entries, ordered=ordered
        )

    def struct(self, length, depth):
        names = self.random.sample(["a", "b.c", "é", ""], self.random.randint(1, 3))
        members = [self.any(length, depth) for _ in names]
        return pa.StructArray.from_arrays(members, names, mask=pa.array(self.nulls(length)))

    def list(self, length, depth):
        offsets = self.offsets(length)
        kind = self.random.choice([pa.ListArray, pa.LargeListArray])
        items = self.any(int(offsets[-1]) + 1, depth)
        return self.masked(kind.from_arrays(offsets, items), [items])

    def list_view(self, length, depth):
        starts, sizes = self.integers(5, length, np.int32), self.integers(4, length, np.int32)
        items = self.any(8, depth)
        return self.masked(pa.ListViewArray.from_arrays(starts, sizes, items), [items])

    def map(self, length, depth):
        offsets = self.offsets(length)
        count = int(offsets[-1])
        maps = pa.MapArray.from_arrays(
            offsets, self.values(count, pa.string()), self.any(count, depth)
        )
        return self.masked(maps, [maps.values])

    def fixed_list(self, length, depth):
        size = self.random.randint(1, 3)
        if self.ordinary:
            items = self.values(length * size, self.random.choice(INTEGERS))
        else:
            items = self.any(length * size, max(depth, 0))
        arrow_type = pa.list_(items.type, size)
        return pa.Array.from_buffers(arrow_type, length, [self.validity(length)], children=[items])

    def tensor(self, length, depth):
        items = self.masked(self.values(3 * length, self.random.choice([pa.int8(), pa.string()])))
        storage = self.masked(pa.FixedSizeListArray.from_arrays(items, 3), [items])
        return pa.fixed_shape_tensor(items.type, [3]).wrap_array(storage)

    def run_ends(self, length, depth):
        ends = sorted({length, *self.integers(length, 3, int) + 1})
        values = self.leaf(len(ends), depth)
        return pa.RunEndEncodedArray.from_arrays(pa.array(ends, pa.int32()), values)

    def batch(self):
        length = self.random.choice([0, 1, 7, 20])
        batch = pa.record_batch({name: self.any(length, 3) for name in "xyz"})
        batch.validate(full=True)
        return batch


@pytest.mark.parametrize("seed", range(30))
def test_an_ordinary_table_comes_back_with_its_types(seed, tmp_path):
    table = pa.table(Arrays(seed, ordinary=True).batch())
    back = table_of(stored(tmp_path / "a", table, max_batch_bytes=1000))
    assert back.schema == table.schema
    assert back.to_pylist() == table.to_pylist()


@pytest.mark.parametrize("first_seed", range(0, 120, 20))
def test_any_table_keeps_its_values(first_seed):
    for seed in range(first_seed, first_seed + 20):
        batch = Arrays(seed, ordinary=False).batch()
        node, column = import_batch(batch)
        check_column(node, column)
        back = Exporter(node).batch(column)
        back.validate(full=True)
        assert as_lists(back.to_pylist()) == as_lists(batch.to_pylist()), seed
        assert import_batch(back)[0] == node or not len(batch), seed
        narrowest, widest = import_schema(batch.schema)
        assert join(widest, narrowest) == widest, seed
        join(narrowest, node)


def as_lists(value):
    """Pairs and dicts as lists, and UUIDs as bytes."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return list(map(as_lists, value))
    return value.bytes if isinstance(value, uuid.UUID) else value
