"""Seeded random data sets of the types that TensorFlow has."""

import numpy as np

from snapshot import Field, Ragged, Schema, Sparse
from tests.generate import NUMBERS, tensor

VARIANTS = [(version, codec) for version in (1, 2) for codec in ("none", "gzip", "snappy")]
_COMMON = [*NUMBERS[: NUMBERS.index("complex128") + 1], "bytes", "bytes"]
_ALL = [*NUMBERS, "bytes", "bytes", "bytes"]


def random_data_set(seed, *, may_be_empty=True):
    """A schema and its records. Without `may_be_empty`, every dense tensor has items."""
    rng, least = np.random.default_rng(seed), 0 if may_be_empty else 1

    def sizes(shape):
        return [rng.integers(least, 4) if size is None else size for size in shape]

    def dense():
        dtype = str(rng.choice(_ALL))
        if rng.random() < 0.2:
            return Field(dtype, None), lambda: tensor(rng, dtype, sizes([None] * rng.integers(3)))[
                ()
            ]
        shape = [[None, 1, 3, 130][n] for n in rng.integers(4, size=rng.integers(3))]
        return Field(dtype, shape), lambda: tensor(rng, dtype, sizes(shape))[()]

    def ragged():
        dtype, splits_dtype = str(rng.choice(_COMMON)), str(rng.choice(["int32", "int64"]))
        rank, inner = int(rng.integers(1, 3)), (2,) * rng.integers(2)

        def make():
            levels, count = [], rng.integers(4)
            for _ in range(rank):
                levels.append(np.cumsum([0, *rng.integers(0, 3, count)]).astype(splits_dtype))
                count = levels[-1][-1]
            return Ragged(tensor(rng, dtype, (count, *inner)), levels)

        shape = (None,) * (rank + 1) + inner
        return Field(dtype, shape, ragged_rank=rank, splits_dtype=splits_dtype), make

    def sparse():
        dtype = str(rng.choice(_COMMON))

        def make():
            count, shape = rng.integers(3), rng.integers(1, 5, 2)
            return Sparse(rng.integers(0, shape, (count, 2)), tensor(rng, dtype, (count,)), shape)

        return Field(dtype, (None, None), sparse=True), make

    fields = [make() for make in (dense, dense, dense, dense, ragged, sparse)]

    def arrange(a, b, c, d, e, f):
        return {"z": a, "é": (b, None, {"y": e, "X": c}, ()), "": f, "a": d}

    records = [arrange(*(make() for _, make in fields)) for _ in range(rng.integers(1, 12))]
    return Schema(arrange(*(field for field, _ in fields))), records
