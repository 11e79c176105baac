"""The length and the state of `batches`."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import snapshot
from snapshot._api.read import shuffle as orders
from snapshot._api.read.batching import BatchOptions, bucketing, epoch
from snapshot._api.read.batching.dealing import Deal

COUNT = 503
SHUFFLES = [False, True, "block", "stream"]
COLUMNS = {"n": np.arange(COUNT), "tokens": [np.full(n * 7 % 40 + 1, n) for n in range(COUNT)]}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    snapshot.write(path := tmp_path_factory.mktemp("snap"), COLUMNS, max_batch_bytes=20_000)
    return path


@pytest.fixture
def snap(path, monkeypatch):
    monkeypatch.setattr(orders, "_MAX_BLOCK_RECORDS", 10)
    monkeypatch.setattr(orders, "_WINDOW_BLOCKS", 8)
    monkeypatch.setattr(orders, "_MAX_WINDOW_BLOCKS", 16)
    monkeypatch.setattr(orders, "_MAX_STREAM_BLOCK_RECORDS", 10)
    for module in bucketing, epoch:
        monkeypatch.setattr(module, "POOL_BATCHES", 8)
    return snapshot.open(path)


def run(view, size, world_size, state=None, steps=None, **options):
    """What all ranks receive in some steps, and the state on which they agree."""
    seen, states = [], []
    for rank in range(world_size):
        batches = view.batches(size, rank=rank, world_size=world_size, **options)
        if state:
            batches.load_state_dict(state)
        received = list(batches) if steps is None else [next(batches) for _ in range(steps)]
        assert len(received) == (steps or len(batches))
        seen += [n for batch in received for n in batch["n"].tolist()]
        states.append(json.loads(json.dumps(batches.state_dict())))
    assert all(state == states[0] for state in states)
    return seen, states[0]


@pytest.mark.parametrize("bucket_by", [None, "tokens"])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_any_ranks_and_batch_size_continue_exactly(snap, shuffle, bucket_by):
    options = {"shuffle": shuffle, "bucket_by": bucket_by, "seed": 3}
    first, state = run(snap, 10, 2, steps=7, epoch=4, **options)
    second, state = run(snap, 7, 3, state, steps=5, **options)
    third, state = run(snap, 16, 4, state, **options)
    assert sorted(first + second + third) == list(range(COUNT))
    assert (state["epoch"], state["consumed"]) == (4, COUNT)
    assert run(snap, 5, 1, state, **options)[0] == []


VIEWS = {
    "subset": lambda snap: snap.subset(np.arange(COUNT) % 3 > 0).shuffle(),
    "concat": lambda snap: snapshot.concat([snap.subset(slice(200, None)), snap.subset(range(99))]),
    "map": lambda snap: snap.map(dict).select("n", "tokens"),
    "split of a map": lambda snap: snap.map(dict).split({"a": 0.5, "b": 0.5})["a"],
    "mix": lambda snap: snapshot.mix(snap.split({"a": 0.5, "b": 0.5}).values(), [2, 1]),
    "pack": lambda snap: snap.pack("tokens", 32).map(lambda r: r | {"n": r["tokens"].sum()}),
}


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize("name", VIEWS)
def test_views_resume(snap, name, shuffle):
    options = {"shuffle": shuffle, "bucket_by": "tokens", "pad": 0}
    first, state = run(VIEWS[name](snap), 10, 2, steps=4, **options)
    rest, _ = run(VIEWS[name](snap), 10, 3, state, **options)
    assert sorted(first + rest) == sorted(VIEWS[name](snap)[:]["n"])


def test_a_state_tells_other_data(snap, path, tmp_path):
    snapshot.write(tmp_path / "other", COLUMNS | {"n": -COLUMNS["n"]})
    other = snapshot.open(tmp_path / "other")
    swapped = np.arange(COUNT)
    swapped[[100, 101]] = 101, 100
    views = [
        *(snap, other, snap.shuffle(0), snap.shuffle(1), snap.subset(swapped)),
        *(snap.subset(slice(9)), snap.subset(slice(1, 10))),
        *(snapshot.concat([snap, other]), snapshot.concat([other, snap])),
        *(snapshot.mix([snap, other], [1, n], length=5000) for n in (1, 2)),
        *(snap.pack("tokens", 32), snap.pack("tokens", 64), other.pack("tokens", 32)),
    ]
    states = [view.batches(4).state_dict() for view in views]
    assert len({state["data"] for state in states}) == len(views)
    with pytest.raises(ValueError, match="from other data"):
        other.batches(4).load_state_dict(states[0])

    copy = snapshot.open(shutil.copytree(path, tmp_path / "copy"))
    assert copy.cast({"n": "int32"}).batches(4).state_dict() == states[0]
    snapshot.write(tmp_path / "copy", COLUMNS, mode="overwrite")
    with pytest.raises(ValueError, match="from other data"):
        snapshot.open(tmp_path / "copy").batches(4).load_state_dict(states[0])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "the state has seed=1, not 0"),
        ({"shuffle": "block"}, "the state has shuffle='block', not True"),
        ({"bucket_by": ["tokens"]}, "the state has bucket_by"),
        ({"version": 2}, "upgrade"),
        ({"consumed": COUNT + 1}, "there are 503 records"),
    ],
)
def test_a_state_of_another_order_is_refused(snap, change, message):
    batches = snap.batches(4, shuffle=True)
    with pytest.raises(ValueError, match=message):
        batches.load_state_dict(batches.state_dict() | change)
    with pytest.raises(ValueError, match="not what state_dict returned"):
        batches.load_state_dict({"model": {}})
    assert len(list(batches)) == 126


def test_it_is_still_a_plain_iterator(snap):
    batches = snap.batches(200)
    assert iter(batches) is batches
    assert next(batches)["n"][0] == 0
    assert [batch["n"][0] for batch in batches] == [200, 400]
    assert next(batches, None) is None
    assert snap.batches(4, start=COUNT)


@pytest.mark.parametrize("shuffle", [True, "stream"])
@pytest.mark.parametrize("batch_size", [1, 2, 5])
def test_an_even_deal_leaves_out_only_what_no_deal_could_share(shuffle, batch_size):
    unset = dict.fromkeys(["streams", "bucket_by", "prefetch"]) | {"seed": 0, "epoch": 0}
    options = BatchOptions(
        batch_size=batch_size,
        shuffle=shuffle,
        rank=0,
        world_size=3,
        start=2,
        drop_last=False,
        is_even=True,
        **unset,
    )
    for length in range(2, 50):
        deals = [Deal(length, replace(options, rank=rank)) for rank in range(3)]
        assert len(set(map(len, deals))) == 1
        dealt = []
        for deal in deals:
            assert all(0 < len(batch) <= batch_size for batch in deal.batches())
            ours = [place for batch in deal.batches() for place in batch]
            assert np.flatnonzero(deal.owns(np.arange(length))).tolist() == ours
            dealt += ours
        left_out = (length - 2) % 3 if batch_size == 1 or length < 5 else 0
        assert sorted(dealt) == list(range(2, length - left_out))


def test_a_state_belongs_to_its_revision(tmp_path):
    snapshot.write(tmp_path, COLUMNS)
    state = snapshot.open(tmp_path).shuffle().batches(4).state_dict()
    with snapshot.edit(tmp_path) as edit:
        edit.update([3], {"n": [-1]})
    with pytest.raises(ValueError, match="another snapshot, revision or view"):
        snapshot.open(tmp_path).shuffle().batches(4).load_state_dict(state)
    assert snapshot.open(tmp_path, revision=1).shuffle().batches(4).state_dict() == state


@pytest.mark.parametrize(
    "change", [{"field": "b"}, {"whole": True}, {"separator": 0}, {"length": 99}], ids=str
)
def test_a_state_from_another_packing_of_as_many_records_is_refused(tmp_path, change):
    def pack(field="a", length=100, **options):
        return snapshot.open(tmp_path).pack(field, length, **options)

    a, b = ([np.arange(n) for n in lengths] for lengths in ([60, 60, 40, 40], [40, 40, 60, 60]))
    snapshot.write(tmp_path, {"a": a, "b": b})
    ours, other = pack(), pack(**change)
    state = ours.batches(1).state_dict()
    pack().batches(1).load_state_dict(state)
    assert len(other) == len(ours)
    with pytest.raises(ValueError, match="other data"):
        other.batches(1).load_state_dict(state)
