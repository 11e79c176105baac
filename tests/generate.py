"""Seeded random records of every kind that a snapshot holds."""

import ml_dtypes
import numpy as np

from snapshot import Field, Ragged, Schema, Sparse

NUMBERS = """bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64 bfloat16
    complex64 complex128 float8_e5m2 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz
    float8_e5m2fnuz float4_e2m1fn int4 uint4 int2 uint2""".split()  # noqa: SIM905
_USED_BITS = {"bool": 1, "int2": 3, "uint2": 3, "int4": 15, "uint4": 15, "float4_e2m1fn": 15}


def tensor(rng, dtype, shape):
    """Random bit patterns, so NaNs and extreme values turn up."""
    count = int(np.prod(shape))
    if dtype == "text":
        items = ["".join(rng.choice(list("ab é€😀"), rng.integers(4))) for _ in range(count)]
        return np.array(items, object).reshape(shape)
    if dtype == "bytes":
        items = [rng.bytes(rng.integers(4)) + b"\0" * rng.integers(2) for _ in range(count)]
        return np.array(items, object).reshape(shape)
    numpy = np.dtype(getattr(ml_dtypes, dtype, dtype))
    bits = rng.integers(0, 256, count * numpy.itemsize, np.uint8) & _USED_BITS.get(dtype, 255)
    return bits.view(numpy).reshape(shape)


def _pick(rng, options):
    return options[rng.integers(len(options))]


def _dense(rng, dtype, may_vary_rank):
    if may_vary_rank and rng.random() < 0.15:
        return Field(dtype, None), lambda: tensor(rng, dtype, rng.integers(0, 3, rng.integers(3)))[
            ()
        ]
    shape = [_pick(rng, [None, None, 0, 1, 2, 3, 3]) for _ in range(_pick(rng, [0, 0, 1, 1, 2, 3]))]

    def make():
        return tensor(rng, dtype, [rng.integers(4) if size is None else size for size in shape])[()]

    return Field(dtype, shape), make


def _ragged(rng, dtype):
    rank, inner = int(rng.integers(1, 3)), _pick(rng, [(), (2,)])
    splits_dtype = _pick(rng, ["int32", "int64"])

    def make():
        levels, count = [], rng.integers(3)
        for _ in range(rank):
            levels.append(np.cumsum([0, *rng.integers(0, 3, count)]).astype(splits_dtype))
            count = levels[-1][-1]
        return Ragged(tensor(rng, dtype, (count, *inner)), levels)

    shape = (None,) * (rank + 1) + inner
    return Field(dtype, shape, ragged_rank=rank, splits_dtype=splits_dtype), make


def _sparse(rng, dtype):
    def make():
        count, shape = rng.integers(3), rng.integers(1, 5, 2)
        return Sparse(rng.integers(0, shape, (count, 2)), tensor(rng, dtype, (count,)), shape)

    return Field(dtype, (None, None), sparse=True), make


def _struct(rng, depth, given):
    members = [record_type(rng, depth + 1, given) for _ in range(rng.integers(depth == 0, 4))]
    if rng.random() < 0.4:
        return tuple(spec for spec, _ in members), lambda: tuple(make() for _, make in members)
    named = dict(zip(["b", "a.é", "", "z"], members, strict=False))
    return {k: spec for k, (spec, _) in named.items()}, lambda: {
        k: m() for k, (_, m) in named.items()
    }


def record_type(rng, depth=0, given=False):
    """A schema, and a function that makes records of it as they should be read back.

    Unless the schema is to be `given`, it is one that the records would imply.
    """
    dtype = _pick(rng, NUMBERS + ["text", "bytes"] * 4 * given)
    draw = rng.random() * (0.4 if depth == 0 and rng.random() < 0.9 else 1)
    if draw < 0.25 and depth < 3:
        spec, make = _struct(rng, depth, given)
    elif draw < 0.33 and depth < 3:
        item, make_item = _struct(rng, depth, given)
        spec, make = [item], lambda: [make_item() for _ in range(rng.integers(3))]
    elif draw < 0.42:
        spec, make = _ragged(rng, dtype)
    elif draw < 0.5:
        spec, make = _sparse(rng, dtype)
    elif draw < 0.65:
        kind = _pick(rng, ["text", "bytes"])
        spec, make = Field(kind), lambda: tensor(rng, kind, ())[()]
    else:
        spec, make = _dense(rng, dtype, given)
    if rng.random() < 0.25:
        return Schema(spec, nullable=True), lambda: None if rng.random() < 0.4 else make()
    return spec, make


def rows_of(columns, count):
    """The records in a batch of columns."""
    if isinstance(columns, dict):
        members = {key: rows_of(column, count) for key, column in columns.items()}
        return [{key: rows[n] for key, rows in members.items()} for n in range(count)]
    if isinstance(columns, tuple):
        members = [rows_of(column, count) for column in columns]
        return [tuple(rows[n] for rows in members) for n in range(count)]
    assert len(columns) == count
    return list(columns)
