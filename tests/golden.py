"""Makes the golden snapshots that are missing: `python -m tests.golden`.

Those that exist were released, so they are never made again: every later release must read them.
"""

import datetime
import decimal
import json
from pathlib import Path

import numpy as np
import pyarrow as pa

import snapshot
from snapshot import Field, Ragged, Sparse
from tests.generate import NUMBERS, tensor

FOLDER = Path(__file__).parent / "data/golden"


def to_json(value):
    """A record in a form that keeps its types and bits."""
    match value:
        case Ragged():
            return to_json(("ragged", value.flat_values, *value.nested_row_splits))
        case Sparse():
            return to_json(("sparse", value.indices, value.values, value.dense_shape))
        case dict():
            return {"dict": {key: to_json(member) for key, member in value.items()}}
        case tuple():
            return {"tuple": list(map(to_json, value))}
        case list():
            return list(map(to_json, value))
        case None | str():
            return value
        case bytes():
            return {"bytes": value.hex()}
        case decimal.Decimal():
            return {"decimal": str(value)}
    items = to_json(value.tolist()) if value.dtype == object else value.tobytes().hex()
    return {f"{value.dtype}{list(value.shape)}": items}


def dtypes(path, rng):
    records = [{name: tensor(rng, name, (2,)) for name in NUMBERS} for _ in range(3)]
    snapshot.write(path, records, compression="none", graph_hash="abc", attrs={"note": "é"})
    return records


def structures(path, rng):
    schema = {
        "text": (Field("text"), Field("bytes", (2,)), Field("text", (None, 1))),
        "shapes": (Field("int8", (None,)), Field("float32", (None, 2)), Field("uint8", None)),
        "ragged": Field("int16", (None, None, None, 2), ragged_rank=2, splits_dtype="int32"),
        "sparse": Field("bytes", (None, 4), sparse=True),
        "absent": snapshot.Schema([{"a": Field("bool", nullable=True)}], nullable=True),
        "empty": ((), {}, None, Field("float64", (0, 3))),
    }
    records = [
        {
            "text": ("é" * n, tensor(rng, "bytes", (2,)), tensor(rng, "text", (n, 1))),
            "shapes": tuple(
                tensor(rng, *kind)[()]
                for kind in [("int8", (n,)), ("float32", (n, 2)), ("uint8", (2,) * n)]
            ),
            "ragged": Ragged(tensor(rng, "int16", (n, 2)), [np.int32([0, 2]), np.int32([0, 0, n])]),
            "sparse": Sparse([[n, 3]], [b"a\0"], [n + 1, 4]),
            "absent": [{"a": np.True_}, {"a": None}][:n] if n != 3 else None,
            "empty": ((), {}, None, np.empty((0, 3))),
        }
        for n in range(4)
    ]
    snapshot.write(path, records, schema=schema)
    return records


def encodings(path, rng):
    """Linear with and without codes or a step, a dictionary, and several zstd pages."""
    columns = {
        "counter": np.arange(40) * 5 - 7,
        "narrow": rng.integers(-100, 100, 40).astype(np.int32),
        "few": rng.choice(np.float32([np.nan, -0.0, 1.5]), (40, 110)),
        "text": [f"record {n} " * (40 + n) for n in range(40)],
    }
    snapshot.write(path, columns)
    return [{name: column[n] for name, column in columns.items()} for n in range(40)]


def evolution(path, rng):
    """Batches narrower than the schema, dicts in two orders, several shards and two commits."""
    first = [{"x": [[1, 2]], "y": None, "z": []}, {"x": [[3], [4, 5]], "y": {"k": 1}, "z": []}]
    snapshot.write(path, first, max_batch_bytes=1)
    snapshot.write(path, [{"z": [[1.5]], "y": None, "x": []}], mode="append", resume="second")
    no_rows = np.empty((0, 1))
    return [
        {"x": [np.array([1, 2])], "y": None, "z": no_rows},
        {"x": [np.array([3]), np.array([4, 5])], "y": {"k": np.int64(1)}, "z": no_rows},
        {"x": [], "y": None, "z": np.array([[1.5]])},
    ]


def table(path, rng):
    columns = {
        "when": pa.array([86_400_000], pa.timestamp("ms", "Europe/Paris")),
        "day": pa.array([datetime.date(2024, 2, 29)]),
        "time": pa.array([datetime.time(1)], pa.time64("us")),
        "span": pa.array([5], pa.duration("s")),
        "price": pa.array([decimal.Decimal("-1.50")], pa.decimal128(5, 2)),
        "id": pa.array([b"ab"], pa.binary(2)),
        "size": pa.DictionaryArray.from_arrays(pa.array([1], pa.int8()), ["S", "M"], ordered=True),
    }
    snapshot.write(path, pa.table(columns))
    values = [np.datetime64("1970-01-02", "ms"), np.datetime64("2024-02-29")]
    values += [np.timedelta64(3_600_000_000, "us"), np.timedelta64(5, "s")]
    return [dict(zip(columns, [*values, decimal.Decimal("-1.50"), b"ab", "M"], strict=True))]


def empty(path, rng):
    snapshot.write(path, [])
    return []


if __name__ == "__main__":
    for make in dtypes, structures, encodings, evolution, table, empty:
        path = FOLDER / make.__name__
        if not path.exists():
            lines = [json.dumps(to_json(record)) for record in make(path, np.random.default_rng(0))]
            path.with_suffix(".jsonl").write_text("".join(f"{line}\n" for line in lines))
