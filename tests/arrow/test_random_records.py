"""Random records keep their dtypes and bits through Arrow, and through Parquet."""

import decimal
import math
import random

import numpy as np
import pytest

from snapshot import Field, Ragged, Schema, Sparse
from snapshot._model.types.dtypes import NUMBERS, dtype_of
from tests.arrow.support import stored, table_of, through_parquet
from tests.support import assert_same

OBJECTS = {
    "text": ["", "né", "nul\0"],
    "bytes": [b"", b"\xff\0"],
    "bytes[2]": [b"ab", b"\0\0"],
    "decimal(5, 2)": [decimal.Decimal("-1.25"), decimal.Decimal("0.00")],
}
TIMES = [f"datetime64[{unit}]" for unit in ("Y", "W", "D", "h", "s", "ns", "s, UTC", "D, UTC")]
TIMES += [f"timedelta64[{unit}]" for unit in ("M", "D", "s", "us")] + ["time64[s]", "time64[ns]"]
DTYPES = [*NUMBERS, *TIMES, *OBJECTS, *OBJECTS, "complex64", "bfloat16"]
SHAPES = [(), (), (), (3,), (2, 1, 2), (0,), (2, 0), (None,), (None, 2), (None, None), None]


class Records:
    """Each method gives a type, and a function that makes its values."""

    def __init__(self, seed):
        self.random, self.numpy = random.Random(seed), np.random.default_rng(seed)

    def any(self, depth):
        makers = [self.dense] * 4 + [self.ragged, self.sparse]
        makers += [self.dict, self.tuple, self.list] * depth
        nullable = self.random.random() < 0.3
        structure, make = self.random.choice(makers)(depth - 1, nullable)
        if not nullable:
            return structure, make
        return Schema(structure, nullable=True), lambda: self.random.choice([None, make()])

    def tensor(self, dtype, shape, with_nat=True):
        count, numpy_dtype = math.prod(shape), dtype_of(dtype).numpy
        if dtype in OBJECTS:
            return np.array(self.random.choices(OBJECTS[dtype], k=count), object).reshape(shape)
        if dtype in TIMES:
            ticks = self.random.choices([0, 1, 999] + [-(2**63)] * with_nat, k=count)
            return np.array(ticks, np.int64).view(numpy_dtype).reshape(shape)
        bits = {"bool": 1, "int2": 2, "uint2": 2}.get(dtype, 8)
        bits = 4 if dtype in ("int4", "uint4", "float4_e2m1fn") else bits
        data = self.numpy.integers(0, 2**bits, count * numpy_dtype.itemsize, np.uint8)
        return data.view(numpy_dtype).reshape(shape)

    def sizes(self, shape):
        shape = [None] * self.random.randrange(4) if shape is None else shape
        return [self.random.randrange(3) if size is None else size for size in shape]

    def dense(self, depth, nullable):
        dtype, shape = self.random.choice(DTYPES), self.random.choice(SHAPES)
        with_nat = not (nullable and shape == ())  # where Arrow's null stands for None
        return Field(dtype, shape), lambda: self.tensor(dtype, self.sizes(shape), with_nat)[()]

    def ragged(self, depth, nullable):
        dtype, rank = self.random.choice(DTYPES), self.random.randint(1, 3)
        inner = self.random.choice([(), (), (2,), (0,), (None,), None])
        shape = None if inner is None else (None,) * (rank + 1) + inner
        splits_dtype = self.random.choice(["int32", "int64"])

        def make():
            count, levels = self.random.randrange(3), []
            for _ in range(rank):
                levels.append(np.cumsum([0, *self.sizes([None] * count)], dtype=splits_dtype))
                count = int(levels[-1][-1])
            return Ragged(self.tensor(dtype, [count, *self.sizes(inner)]), levels)

        return Field(dtype, shape, ragged_rank=rank, splits_dtype=splits_dtype), make

    def sparse(self, depth, nullable):
        dtype, shape = self.random.choice(DTYPES), self.random.choice([(4, 5), (None,), (), None])

        def make():
            sizes = self.sizes(shape)
            count = self.random.randrange(3) if all(sizes) else 0
            indices = self.numpy.integers(0, 99, (count, len(sizes))) % np.array(sizes, np.int64)
            return Sparse(indices, self.tensor(dtype, [count]), sizes)

        return Field(dtype, shape, sparse=True), make

    def tuple(self, depth, nullable):
        members = [self.any(depth) for _ in range(self.random.randrange(4))]
        return tuple(m[0] for m in members), lambda: tuple(m[1]() for m in members)

    def dict(self, depth, nullable):
        structure, make = self.tuple(depth, nullable)
        names = self.random.choice([["0", "1", "2"], ["data", "shape", "é.x"], ["value", "b", "c"]])
        return dict(zip(names, structure, strict=False)), lambda: dict(
            zip(names, make(), strict=False)
        )

    def list(self, depth, nullable):
        item, make = self.any(depth)
        return [item], lambda: [make() for _ in range(self.random.randrange(3))]


@pytest.mark.parametrize("seed", range(50))
def test_records_survive_arrow_and_parquet(seed, tmp_path):
    structure, make = Records(seed).any(3)
    records = [make() for _ in range(8)]
    snap = stored(tmp_path / "first", records, schema=Schema(structure), max_batch_bytes=2000)
    table = table_of(snap)
    assert_same(list(stored(tmp_path / "arrow", table.slice(3))), records[3:])
    assert_same(list(stored(tmp_path / "parquet", through_parquet(table))), records)
