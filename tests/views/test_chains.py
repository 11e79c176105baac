"""Random chains of views, each compared with the same steps on a list."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import snapshot
from tests.generate import record_type, rows_of
from tests.support import assert_same
from tests.views.support import stored, watch


def record(n):
    return {
        "id": np.int64(n),
        "tokens": np.arange(n % 5, dtype=np.int32),
        "meta": {"name": None if n % 7 == 3 else f"é{n}", "score": np.float64(n % 11)},
    }


def subset_by_slice(rng, snap, model):
    bounds = rng.integers(-len(model) - 2, len(model) + 3, 2).tolist()
    rows = slice(min(bounds) // 4, None, int(rng.choice([1, 1, 2, -1, -3])))
    return snap.subset(rows), model[rows]


def subset_by_indices(rng, snap, model):
    rows = rng.integers(-len(model), len(model), rng.integers(200)) if model else []
    return snap.subset(rows), [model[n] for n in rows]


def subset_by_mask(rng, snap, model):
    mask = rng.random(len(model)) < rng.choice([0.1, 0.9])
    return snap.subset(mask), [r for r, keep in zip(model, mask, strict=True) if keep]


def filter_by_expression(rng, snap, model):
    low = int(rng.integers(150))
    view = snap.filter((pc.field("id") >= low) | (pc.field("meta", "score") == 3))
    return view, [r for r in model if r["id"] >= low or r["meta"]["score"] == 3]


def filter_by_function(rng, snap, model):
    view = snap.filter(lambda columns: columns["id"] % 3 != 0, reads=["id"])
    return view, [r for r in model if r["id"] % 3]


def shuffle(rng, snap, model):
    view = snap.shuffle(int(rng.integers(9)))
    assert sorted(view.indices) == list(range(len(model)))
    return view, [model[n] for n in view.indices]


def split(rng, snap, model):
    views = snap.split({"a": 0.8, "b": 0.2}, by=[None, ("meta", "name")][rng.integers(2)])
    assert sorted([*views["a"].indices, *views["b"].indices]) == list(range(len(model)))
    return views["a"], [model[n] for n in views["a"].indices]


def map_records(rng, snap, model):
    def step(record):
        return record | {"id": record["id"] + 1}

    return snap.map(step, schema=None if model else snap.schema), list(map(step, model))


def map_columns(rng, snap, model):
    def step(columns):
        return columns | {"id": 200 - columns["id"]}

    return snap.map(step, batched=True, schema=snap.schema), list(map(step, model))


def concat(rng, snap, model):
    return snapshot.concat([snap.subset(slice(1, 80)), snap]), model[1:80] + model


def mix(rng, snap, model):
    if len(model) < 2:
        return snap, model
    length = [None, 300][rng.integers(2)]
    view = snapshot.mix([snap, snap.subset(slice(1, 9))], rng.random(2) + 0.1, length=length)
    return view, [(model + model[1:9])[n] for n in view.indices]


def pack(rng, snap, model):
    """Each record's tokens make way for a packed record's, so that the steps go on."""
    length, schema = int(rng.integers(1, 7)), snap.schema
    joined = [token for r in model for token in [*r["tokens"], 9]]
    rows = np.array(joined[: len(joined) // length * length], np.int32).reshape(-1, length)
    first = model[0] if model else None

    def unpack(packed):
        return first | {"id": np.int64(packed["tokens"].sum()), "tokens": packed["tokens"]}

    view = snap.pack("tokens", length, separator=9).map(unpack, schema=schema)
    return view, [unpack({"tokens": row}) for row in rows]


def decode_images(rng, snap, model):
    """Each id goes through the pixel of an image."""

    def encode(record):
        return record | {"id": b"P6 1 1 255 " + int(record["id"]).to_bytes(3, signed=True)}

    def decode(record):
        return record | {"id": np.int64(int.from_bytes(record["id"].tobytes(), signed=True))}

    if not model:
        return snap, model
    view = snap.map(encode).decode_images("id", size=[None, (1, 1)][rng.integers(2)])
    return view.map(decode, schema=snap.schema), model


def reorder_fields(rng, snap, model):
    return snap.select("meta", "id", "tokens"), model


def cast_and_back(rng, snap, model):
    return snap.cast({"tokens": "float32"}).cast({"tokens": "int32"}), model


ANY_TYPE_STEPS = [subset_by_slice, subset_by_indices, subset_by_mask, shuffle, concat, mix]
STEPS = [
    *ANY_TYPE_STEPS,
    filter_by_expression,
    filter_by_function,
    split,
    map_records,
    map_columns,
    pack,
    decode_images,
    reorder_fields,
    cast_and_back,
]


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("chains"), list(map(record, range(240)))
    native = stored(folder / "native", model, max_batch_bytes=3000)
    # The first part's type is narrower: its tokens have one length, and it has no nulls.
    parts = [stored(folder / "head", model[:1]), stored(folder / "tail", model[1:])]
    named = [r | {"meta": r["meta"] | {"name": b"x"}} for r in model]
    return [
        (native, model),
        (watch(native, zone=32)[0], model),
        (snapshot.concat(parts), model),
        (stored(folder / "tensorflow", named, format="tensorflow"), named),
    ]


def assert_reads_as(rng, view, model):
    count = len(model)
    assert len(view) == count
    assert_same(list(view), model)
    assert_same(rows_of(view[:], count), model)
    assert_same(rows_of(view[3:9], len(model[3:9])), model[3:9])
    picks = rng.integers(-count, count, 8).tolist() if count else []
    assert_same([view[n] for n in picks], [model[n] for n in picks])
    assert_same(rows_of(view.take(picks), len(picks)), [model[n] for n in picks])


def batch_ids(view, **options):
    return [n for batch in view.batches(16, **options) for n in batch["id"].tolist()]


@pytest.mark.parametrize("seed", range(40))
def test_a_chain_of_views_reads_as_a_list_does(sources, tmp_path, seed):
    rng = np.random.default_rng(seed)
    view, model = sources[seed % len(sources)]
    for step in rng.choice(STEPS, rng.integers(1, 6)):
        view, model = step(rng, view, model)
    ids = [int(r["id"]) for r in model]
    assert_reads_as(rng, view, model)
    assert_same(list(pickle.loads(pickle.dumps(view))), model)

    assert batch_ids(view) == ids
    for order in False, True, "block":
        shares = [batch_ids(view, shuffle=order, rank=rank, world_size=2) for rank in range(2)]
        assert sorted(shares[0] + shares[1]) == sorted(ids)

    assert view.lengths("tokens").tolist() == [len(r["tokens"]) for r in model]
    if model:
        assert_same(view.tensor(-1, "tokens")[...], model[-1]["tokens"])
    table = view.to_arrow()
    assert table["id"].to_pylist() == view.to_pandas()["id"].tolist() == ids
    condition = pc.field("id") > 100
    assert view.to_dataset().to_table(filter=condition) == table.filter(condition)
    assert f"{len(model):,} record" in view._repr_html_() or seed % len(sources) == 3

    copy = [snapshot.write, lambda path, view: snapshot.convert(view, path)][seed // 4 % 2]
    assert copy(tmp_path, view) == len(model)
    assert_same(list(snapshot.open(tmp_path)), model)


@pytest.mark.parametrize("seed", range(24))
def test_records_of_every_type_pass_through_views(tmp_path, seed):
    rng = np.random.default_rng(seed)
    schema, make = record_type(rng, given=True)
    model = [make() for _ in range(30)]
    view = stored(tmp_path, model, schema=schema).map(lambda record: record)
    assert view.schema == snapshot.Schema(schema)
    for step in rng.choice(ANY_TYPE_STEPS, 2):
        view, model = step(rng, view, model)
    assert_reads_as(rng, view, model)
    assert isinstance(view.to_dataset().head(3), pa.Table)
