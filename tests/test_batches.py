"""The order of `batches`, and how it is shared between ranks."""

import itertools
from collections import Counter

import numpy as np
import pytest

import snapshot
from snapshot._api.read import shuffle as orders
from tests.support import assert_same
from tests.views.support import watch

COUNT = 1003
SHUFFLES = [False, True, "block"]


@pytest.fixture(scope="module")
def snap(tmp_path_factory):
    path = tmp_path_factory.mktemp("snap")
    columns = {"n": np.arange(COUNT), "text": [str(n) for n in range(COUNT)]}
    snapshot.write(path, columns, max_batch_bytes=2000)
    return snapshot.open(path)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(orders, "_MAX_BLOCK_RECORDS", 10)
    monkeypatch.setattr(orders, "_WINDOW_BLOCKS", 8)


def numbers(snap, size, **options):
    batches = list(snap.batches(size, **options))
    for batch in batches:
        assert batch["text"] == [str(n) for n in batch["n"]]
    return [batch["n"].tolist() for batch in batches]


def order(snap, size=100, **options):
    return list(itertools.chain.from_iterable(numbers(snap, size, **options)))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("shuffle", [True, "block"])
def test_seed_and_epoch_alone_fix_the_order(snap, shuffle):
    first = order(snap, shuffle=shuffle)
    assert sorted(first) == list(range(COUNT)) != first
    assert order(snap, 37, shuffle=shuffle) == first
    selected = snap.select("n").batches(COUNT, shuffle=shuffle)
    assert next(selected)["n"].tolist() == first
    assert first != order(snap, shuffle=shuffle, seed=1) != order(snap, shuffle=shuffle, epoch=1)


def test_the_orders_are_the_same_in_every_release(snap):
    assert order(snap, shuffle=True, seed=7, epoch=2)[:8] == [978, 211, 146, 206, 923, 78, 187, 469]
    assert orders.Permutation(10**6, 7, 2)[np.arange(4)].tolist() == [
        377012,
        905087,
        448590,
        538601,
    ]
    assert order(snap, shuffle="block", seed=7, epoch=2)[:8] == [
        671,
        667,
        614,
        292,
        366,
        772,
        252,
        777,
    ]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("world_size", "start"), [(1, 0), (3, 0), (2, 333), (4, 990), (2, COUNT)])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_ranks_deal_out_one_order_from_any_start(snap, shuffle, world_size, start, drop_last):
    rest = order(snap, shuffle=shuffle)[start:]
    expected = [rest[at : at + 50] for at in range(0, len(rest), 50)]
    if drop_last:
        expected = expected[: len(rest) // (50 * world_size) * world_size]
    options = {"shuffle": shuffle, "world_size": world_size, "start": start, "drop_last": drop_last}
    for rank in range(world_size):
        assert numbers(snap, 50, rank=rank, **options) == expected[rank::world_size]


@pytest.mark.parametrize("length", [1, 2, 5, 4096, 4097, 70_001])
def test_a_permutation_is_one(length):
    positions = np.arange(length)
    assert_same(np.sort(orders.Permutation(length, 0)[positions]), positions)


def test_a_position_is_permuted_alike_alone_and_among_many():
    permutation, positions = orders.Permutation(70_001, 0), np.arange(2000)
    few_at_a_time = [permutation[few] for few in np.split(positions, 20)]
    assert_same(permutation[positions], np.concatenate(few_at_a_time))


def test_a_permutation_takes_no_memory():
    indices = orders.Permutation(10**15, 0)[np.arange(1000)]
    assert len(set(indices.tolist())) == 1000
    assert 0.45 < indices.mean() / 10**15 < 0.55


def test_small_orders_are_equally_likely():
    counts = Counter(tuple(orders.Permutation(3, seed)[np.arange(3)]) for seed in range(120))
    assert len(counts) == 6
    assert sum((count - 20) ** 2 / 20 for count in counts.values()) < 20.5  # chi-squared at 0.001


def test_neighbours_end_up_anywhere():
    indices = orders.Permutation(100_000, 0)[np.arange(100_000)]
    assert abs(np.corrcoef(indices[:-1], indices[1:])[0, 1]) < 0.02
    assert abs(np.corrcoef(indices, np.arange(100_000))[0, 1]) < 0.02


@pytest.mark.parametrize(
    "options",
    [{"batch_size": 0}, {"shuffle": "yes"}, {"rank": 1}, {"start": -1}, {"start": COUNT + 1}],
    ids=str,
)
def test_bad_options_are_refused_at_once(snap, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        snap.batches(**{"batch_size": 2} | options)


def test_records_as_large_as_a_block_get_the_global_order(snap, monkeypatch):
    monkeypatch.setattr("snapshot._api.read.batching.epoch.BLOCK_BYTES", 8)
    assert order(snap, shuffle="block") == order(snap, shuffle=True)


@pytest.mark.parametrize("plan", [{}, {"start": 700, "rank": 1, "world_size": 2}])
def test_a_window_of_large_records_keeps_its_order_and_is_not_held(tmp_path, monkeypatch, plan):
    records = ({"id": n, "body": bytes(50_000 if n < 40 else 1)} for n in range(3000))
    snapshot.write(tmp_path, records)
    snap, source = watch(snapshot.open(tmp_path))

    def order():
        return [batch["id"].tolist() for batch in snap.batches(50, shuffle="block", **plan)]

    expected = order()
    assert not source.takes
    monkeypatch.setattr("snapshot._api.read.batching.epoch._MAX_WINDOW_BYTES", 1 << 20)
    assert order() == expected
    assert max(map(len, source.takes)) == 50
