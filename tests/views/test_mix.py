import pickle

import numpy as np
import pytest
import xxhash

import snapshot
from tests.views.support import counting, ids, stored

APART = 10**13


def sources(*sizes):
    """Each record is its index, plus `APART` times its source's number."""
    return [
        counting(APART * len(sizes)).subset(range(number * APART, number * APART + size))
        for number, size in enumerate(sizes)
    ]


@pytest.mark.parametrize("seed", range(30))
def test_every_prefix_has_the_proportions(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(1, 12))
    weights = rng.random(count) ** 3 + 0.001 if seed % 2 else rng.integers(1, 9, count)
    view = snapshot.mix(sources(*[50] * count), weights, seed=seed, length=9000)
    taken = (view[:][:, None] // APART == np.arange(count)).cumsum(axis=0)
    assert np.abs(taken - np.outer(np.arange(1, 9001), weights / weights.sum())).max() < 1


@pytest.mark.parametrize("sizes", [(70, 1000), (1000, 30), (1, 1), (7000, 3000), (50_000, 9000)])
def test_by_default_it_ends_where_a_source_would_start_again(sizes):
    view = snapshot.mix(sources(*sizes), [0.7, 0.3])
    longer = snapshot.mix(sources(*sizes), [0.7, 0.3], length=len(view) + 1)[:]
    assert view[:].tolist() == longer[:-1].tolist()
    owners, indices = np.divmod(view[:], APART)
    for owner in 0, 1:
        assert indices[owners == owner].tolist() == list(range((owners == owner).sum()))
    assert (owners == longer[-1] // APART).sum() == sizes[longer[-1] // APART]


@pytest.mark.parametrize("size", [1, 2, 5, 16, 17, 300])
def test_a_source_starts_again_in_a_new_order(size):
    view = snapshot.mix(sources(size, 999), [1, 1], length=12 * size)
    records = view[:]
    passes = records[records < APART].reshape(6, size)
    assert (np.sort(passes) == np.arange(size)).all()
    assert size < 16 or len(np.unique(passes, axis=0)) == 6
    assert [view[n] for n in range(0, len(view), 7)] == records[::7].tolist()


def test_the_order_never_changes():
    view = snapshot.mix(sources(4, 3), [2, 1], length=16)
    assert view.indices.tolist() == [0, 4, 1, 2, 5, 3, 3, 6, 2, 0, 5, 1, 3, 4, 2, 0]
    view = snapshot.mix(sources(900, 5000, 10**9), [0.123456789, 0.3, 0.5], seed=7, length=40_000)
    assert xxhash.xxh64_hexdigest(view.indices.astype("<i8")) == "07afdadbf0860777"


def test_equal_weights_do_not_fall_into_step_with_two_ranks():
    owners = snapshot.mix(sources(4000, 4000), [1, 1])[::2] // APART
    assert 0.45 < owners.mean() < 0.55


def test_a_trillion_records_hold_no_array_of_them():
    view = snapshot.mix(sources(10**12, 10**12), [0.75, 0.25], length=10**12)
    assert len(pickle.dumps(view)) < 100_000
    assert sorted(view[-4:] % APART) == [10**12 // 4 - 1, *(10**12 * 3 // 4 - n for n in (3, 2, 1))]


def test_a_source_without_weight_gives_nothing(tmp_path):
    snap = stored(tmp_path, [{"id": n} for n in range(5)])
    assert ids(snapshot.mix([snap.subset([]), snap, snap], [0, 1, 0])) == list(range(5))
    assert list(snapshot.mix([snap], [1], length=0)) == []


@pytest.mark.parametrize(
    ("sizes", "weights", "options", "error", "message"),
    [
        ((), [], {}, ValueError, "mix needs at least one"),
        ((5, 5), [1], {}, ValueError, "1 weights for 2 snapshots"),
        ((5, 5), "11", {}, TypeError, "list of numbers"),
        ((5, 5), [1, -1], {}, ValueError, "not negative, unlike -1"),
        ((5, 5), [1, np.nan], {}, ValueError, "unlike nan"),
        ((5, 5), [0, 0], {}, ValueError, "above 0"),
        ((5, 5), [1, 1e-9], {}, ValueError, "snapshot 1 is under a millionth"),
        ((5, 0), [1, 1], {}, ValueError, "snapshot 1 has a weight of 1, but no records"),
        ((5, 5), [1, 1], {"length": -1}, ValueError, "length must be from 0"),
        ((5, 5), [1, 1], {"length": 2.5}, TypeError, "length is an integer"),
    ],
)
def test_bad_arguments_are_refused(sizes, weights, options, error, message):
    with pytest.raises(error, match=message):
        snapshot.mix(sources(*sizes), weights, **options)
