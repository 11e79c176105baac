"""Makes the golden files that are missing: `python -m tests.golden`.

Those that exist were released, so they are never made again: every later release must read them.
"""

import datetime
import decimal
import json
import pickle
import shutil
import tempfile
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


def edited(path, rng):
    """Every kind of edit and a tag. Revision 9's copy of the metadata is a difference."""
    snapshot.write(path, numbered(0, 12), attrs={"notes": rng.bytes(2100).hex()})
    for change in [
        lambda edit: edit.delete([0, 5]),
        lambda edit: edit.add_fields({"half": np.arange(10) / 2, "spare": np.arange(10)}),
        lambda edit: edit.rename_fields({"text": "title"}),
        lambda edit: edit.drop_fields("spare"),
        lambda edit: edit.compact(),
        lambda edit: edit.restore(5),
        lambda edit: edit.update([1], {"id": [-2]}),
        lambda edit: edit.delete([-1]),
    ]:
        with snapshot.edit(path, message="é") as edit:
            change(edit)
    snapshot.tag(path, "v1", 9)
    snapshot.write(path, [{"id": 12, "title": "appended", "half": 9.5}], mode="append")
    kept = zip([1, -2, 3, 4, 6, 7, 8, 9, 10], np.arange(9) / 2, strict=True)
    rows = [*((n, f"record {abs(n)}", half) for n, half in kept), (12, "appended", 9.5)]
    return [
        {"id": np.int64(n), "title": title, "half": np.float64(half)} for n, title, half in rows
    ]


def numbered(start, stop):
    return [{"id": np.int64(n), "text": f"record {n}"} for n in range(start, stop)]


def parts(path):
    """Shards named by part and attempt, beside those of an attempt that was not committed."""
    snapshot.write_part(path, numbered(100, 103), run="job", index=1)
    snapshot.commit(path, write_parts(path))


def write_parts(path):
    small = {"max_batch_bytes": 1, "max_shard_bytes": 1}
    return [
        snapshot.write_part(path, numbered(0, 2), run="job", index=0, **small),
        snapshot.write_part(path, numbered(2, 10), run="job", index=1),
        snapshot.write_part(path, [], run="job", index=2),
    ]


def awaiting_commit(path):
    receipts = write_parts(path / "snapshot")
    (path / "receipts.txt").write_text("".join(f"{part.to_text()}\n" for part in receipts))
    (path / "receipts.pickle").write_bytes(pickle.dumps(receipts))


def interrupt(path, checkpointed, later, **options):
    """Leave what a writer would that was killed some records after its checkpoint."""
    with tempfile.TemporaryDirectory() as scratch:
        live = Path(scratch, "live")
        if path.exists():
            shutil.copytree(path, live)
        with snapshot.Writer(live, threads=1, **options) as writer:
            for record in checkpointed:
                writer.write(record)
            writer.checkpoint()
            for record in later:
                writer.write(record)
            shutil.copytree(live, path, dirs_exist_ok=True)


def interrupted(path):
    options = {"max_batch_bytes": 64, "max_shard_bytes": 1000, "attrs": {"note": "é"}}
    interrupt(path, numbered(0, 20), numbered(20, 30), **options)


def interrupted_append(path):
    snapshot.write(path, numbered(0, 5))
    options = {"max_batch_bytes": 64, "mode": "append", "resume": "second"}
    interrupt(path, numbered(5, 20), numbered(20, 30), **options)


def cache(path):
    inputs = path / "inputs"
    (inputs / "nested").mkdir(parents=True)
    (inputs / "a.txt").write_text("first")
    (inputs / "nested/b.txt").write_text("second")
    root = path / "root"
    snapshot.cache(root, lambda: numbered(0, 3), key="v1 é").close()
    snapshot.cache(root, lambda: numbered(3, 6), inputs=inputs).close()
    snapshot.cache(root, lambda: numbered(6, 9), key="v2", inputs=[inputs / "a.txt"]).close()


def constructed_values():
    """One value of each public type that a program can construct."""
    problem = snapshot.Problem(
        "error", "bad", "a.shard", 7, range(2, 5), snapshot.errors.LimitError
    )
    ragged = Field("int16", (None, None, 2), ragged_rank=1, splits_dtype="int32")
    schema = {
        "pair": (Field("text"), Field("bfloat16", (None, 3), nullable=True), None),
        "list": [snapshot.Schema({"sparse": Field("bytes", (4,), sparse=True)}, nullable=True)],
        "empty": [],
        "ragged": ragged,
    }
    return {
        "schema": snapshot.Schema(schema),
        "field": Field("float32", (2, 3)),
        "ragged_field": ragged,
        "ragged": Ragged(np.int16([1, 2, 3]), [np.int32([0, 1, 3])]),
        "sparse": Sparse([[0, 3]], [b"a"], [2, 4]),
        "report": snapshot.Report("/data", "snapshot", 9, (problem,), ("order",)),
        "dispatcher": snapshot.DispatcherConfig(port=5, work_dir="/w", fault_tolerant_mode=True),
        "worker": snapshot.WorkerConfig(dispatcher_address="head:5", heartbeat_interval_ms=10),
        "error": snapshot.errors.CorruptError("bad", file="a.shard", offset=7, records=range(2, 5)),
    }


def pickles(path):
    values = constructed_values()
    # What a value has cached is pickled with it, and names more private classes.
    for field in values["field"], values["ragged_field"]:
        assert field.item and field.parts and field.fixed_shape != ()
    assert values["schema"].fields
    with tempfile.TemporaryDirectory() as scratch:
        source = shutil.copytree(FOLDER / "parts", Path(scratch, "source"))
        values["metadata"] = snapshot.open(source).metadata
        values["cleanup"] = snapshot.gc(source, older_than=datetime.timedelta(0))
        min(source.glob("job/*.shard")).unlink()
        values["recovery"] = snapshot.recover(source, Path(scratch, "target"))
    values["arrow_schema"] = snapshot.open(FOLDER / "table").schema
    path.mkdir()
    for name, value in values.items():
        (path / f"{name}.pickle").write_bytes(pickle.dumps(value))


def labelled(path):
    """Attrs on a field, and on one inside a list of dicts."""
    label = Field("int64", attrs={"names": ["cat", "dög"]})
    width = Field("float32", attrs={"unit": "px", "range": {"most": 1.5}})
    records = [{"label": 1, "boxes": [{"width": 0.5}]}, {"label": 0, "boxes": []}]
    snapshot.write(path, records, schema={"label": label, "boxes": [{"width": width}]})


def padded(length, width):
    """Columns of numbered records whose size is set by `width`."""
    return {"id": np.arange(length), "pad": np.broadcast_to(np.uint8(0), (length, width))}


def uneven(length):
    """Records that grow, so that the first few say little about the mean size."""
    return ({"id": n, "text": "é" * (n * 4), "tokens": np.ones(n, "int16")} for n in range(length))


# A block shuffle of each takes several windows, but for the one that is too large for blocks.
SIZED_RECORDS = {
    "tiny": lambda: padded(600_001, 0),
    "small": lambda: padded(40_001, 600),
    "below_a_power_of_two": lambda: padded(5_001, 4087),
    "a_power_of_two": lambda: padded(5_001, 4088),
    "one_to_a_block": lambda: padded(150, 140_000),
    "too_large_for_blocks": lambda: padded(70, 262_136),
    "uneven": lambda: uneven(2_501),
}


def sized(path):
    for name, records in SIZED_RECORDS.items():
        snapshot.write(path / name, records())


if __name__ == "__main__":
    # Not at the top, because older releases import this module.
    from tests.forced import filters, low_bytes

    for make in dtypes, structures, encodings, evolution, table, empty, filters, low_bytes, edited:
        path = FOLDER / make.__name__
        if not path.exists():
            lines = [json.dumps(to_json(record)) for record in make(path, np.random.default_rng(0))]
            path.with_suffix(".jsonl").write_text("".join(f"{line}\n" for line in lines))
    jobs = parts, awaiting_commit, interrupted, interrupted_append, cache
    for make in *jobs, pickles, sized, labelled:
        if not (FOLDER / make.__name__).exists():
            make(FOLDER / make.__name__)
