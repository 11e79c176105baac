"""`subset`, `shuffle` and `split`: what they refuse, what they read, and their orders."""

import hashlib
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import snapshot
from snapshot._api.read.snapshot import source_of
from tests.views.support import counting, ids, stored, watch


@pytest.fixture(scope="module")
def snap(tmp_path_factory):
    count = 6000
    columns = {"id": np.arange(count), "body": np.zeros((count, 1000), np.uint8)}
    return stored(tmp_path_factory.mktemp("subsets"), columns, attrs={"a": 1}, graph_hash="made")


def digest(*arrays):
    return hashlib.sha256(np.concatenate(arrays).astype("<i8").tobytes()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([3, -1, 3], [3, 4, 3]),
        ((n for n in (2, 0)), [2, 0]),
        ({1: "", 0: ""}.keys(), [1, 0]),
        (np.array([4, 1], np.uint64), [4, 1]),
        (pa.array([4, 1]), [4, 1]),
        ([], []),
        (range(0), []),
        (range(4, -1, -2), [4, 2, 0]),
        (range(-2, 2), [3, 4, 0, 1]),
        (range(-3, 0), [2, 3, 4]),
        (slice(3, 99), [3, 4]),
        (slice(1, None, 10**30), [1]),
        ([True, False, False, False, True], [0, 4]),
        (pa.chunked_array([[True, None], [False, False, True]]), [0, 4]),
        (pd.Series([True, None, False, False, True], dtype="boolean"), [0, 4]),
    ],
)
def test_the_ways_to_name_rows(rows, expected):
    view = counting(5).subset(rows)
    assert list(view) == view.indices.tolist() == expected


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda s: s.subset([True, False]), ValueError, "2 values, but there are 5 records"),
        (lambda s: s.subset([0, 5]), IndexError, "index 5 is out of range for 5"),
        (lambda s: s.subset([-6]), IndexError, "index -6"),
        (lambda s: s.subset([10**30]), IndexError, "out of range"),
        (lambda s: s.subset(range(6)), IndexError, "index 5"),
        (lambda s: s.subset([0.5]), TypeError, "not float64"),
        (lambda s: s.subset(3), TypeError, "not int"),
        (lambda s: s.subset(pc.field("a") > 1), TypeError, "use filter"),
        (lambda s: s.subset({1, 2}), TypeError, "a set has no order"),
        (lambda s: s.take({1, 2}), TypeError, "a set has no order"),
        (lambda s: s.take([True] * 5), TypeError, "use subset"),
        (lambda s: s.shuffle(None), TypeError, "seed is an integer"),
        (lambda s: s.split({"a": 0.8, "b": 0.1}), ValueError, "sum to 0.9"),
        (lambda s: s.split({"a": 1.5, "b": -0.5}), ValueError, "'a' is 1.5"),
        (lambda s: s.split({"a": float("nan")}), ValueError, "'a' is nan"),
        (lambda s: s.split([0.5, 0.5]), TypeError, "a dict of numbers"),
        (lambda s: s.split({"a": 1}, by="user"), KeyError, "no field 'user'"),
    ],
)
def test_bad_arguments_fail_at_the_call(call, error, message):
    with pytest.raises(error, match=message):
        call(counting(5))


def test_a_subset_does_not_change_with_the_callers_array():
    rows = np.array([1, 2])
    view = counting(5).subset(rows)
    rows[0] = 4
    assert list(view) == [1, 2]
    assert not view.indices.flags.writeable


def test_a_chain_collapses_and_indices_refer_to_the_last_step(snap):
    first = snap.subset(slice(100, None, 2)).shuffle(1)
    second = first.subset([5, 3])
    assert source_of(second).source is source_of(snap)
    assert second.indices.tolist() == second.drop("body").indices.tolist() == [5, 3]
    assert ids(second) == [first[5]["id"], first[3]["id"]]
    assert snap.indices.tolist() == ids(snap)


def test_the_facts_of_a_view(snap):
    view = snap.subset(slice(10)).select("id")
    assert view.attrs == {"a": 1}
    assert (view.metadata.num_elements, view.metadata.graph_hash) == (10, "made")
    assert repr(view) == f"<Snapshot view of {source_of(snap).path!r}: 10 records\n  id: int64>"
    assert "on disk" in snap._repr_html_()
    assert "on disk" not in view._repr_html_()


def test_converting_a_view_reports_its_own_total(snap, tmp_path):
    reports = []
    view = snap.subset(slice(10))
    snapshot.convert(view, tmp_path / "a.parquet", progress=lambda *done: reports.append(done))
    assert reports[-1] == (10, 10)


def test_views_of_a_billion_records_hold_no_indices():
    tracemalloc.start()
    view = snapshot.concat([counting(10**9)] * 2).subset(slice(5, None, 2)).shuffle(3)
    view = view.subset(slice(1, None)).subset(slice(None, None, -1))
    first = next(view.batches(100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 << 20
    assert len(pickle.dumps(view)) < 2000
    assert first.tolist() == [view[n] for n in range(100)]
    assert (first % 2 == 1).all() and first.max() > 10**8


def test_a_dense_subset_is_scanned(snap):
    watched, source = watch(snap)
    rows = np.flatnonzero(np.random.default_rng(0).random(len(snap)) < 0.5)
    assert [r["id"] for r in watched.subset(rows)] == rows.tolist()
    assert (len(source.scans), source.takes) == (1, [])


def test_a_sparse_subset_reads_its_own_records_and_scans_its_clusters(snap):
    watched, source = watch(snap)
    rows = [*range(0, 3000, 50), *range(4000, 4200), 5999]
    assert [r["id"] for r in watched.subset(rows)] == rows
    assert (source.num_read, source.scans) == (len(rows), [range(4000, 4200)])


def test_a_cast_sees_only_the_records_of_its_subset(snap):
    view = snap.select("id").subset(np.arange(400) % 200).cast({"id": "int8"})
    assert len(list(view.subset(np.arange(400) % 200 < 128))) == 256
    with pytest.raises(snapshot.errors.SchemaError, match="record 128"):
        list(view.subset(slice(0, None, 2)))


@pytest.mark.parametrize("length", [0, 1, 4096, 4097, 10_000])
def test_a_shuffle_is_a_permutation(length):
    view = counting(length).shuffle(5)
    assert sorted(view) == list(range(length))
    assert [view[n] for n in range(length)] == list(view)


def test_a_shuffle_mixes_well():
    order = counting(100_000).shuffle().indices
    cells = (
        np.histogram2d(order[:-1], order[1:], 20)[0],
        np.histogram2d(order, sorted(order), 20)[0],
    )
    for counts in cells:
        assert ((counts - 250) ** 2 / 250).sum() < 500  # chi-squared, with 361 degrees of freedom


@pytest.mark.parametrize(
    ("length", "seed", "expected"),
    [
        (10, 0, "58c859aa8be39c5a"),
        (4096, 1, "e05f2749e55fefe6"),
        (4097, 1, "77514c458a4bcfd0"),
        (10**9, -(2**70), "5257ababf1cb8096"),
    ],
)
def test_the_order_of_a_shuffle_never_changes(length, seed, expected):
    assert digest(counting(length).shuffle(seed)[:5000]) == expected


@pytest.mark.parametrize(
    ("length", "by", "expected"),
    [
        (100, None, "41861064871b81f0"),
        (70_001, None, "693dad21a01362b8"),
        (5000, (), "2834e0bce0f5034e"),
    ],
)
def test_the_shares_of_a_split_never_change(length, by, expected):
    views = counting(length).split({"a": 0.7, "b": 0.2, "c": 0.1}, seed=4, by=by)
    assert digest(*(view.indices for view in views.values())) == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, *(f"é{n}" for n in range(99))], "caea7935b1c53518"),
        ([np.nan, *np.arange(99) / 4], "33a016a6df86f204"),
        (np.arange(100).astype("M8[s]"), "b5e4d29cc4c5a277"),
    ],
)
def test_the_hash_of_each_kind_of_value_never_changes(tmp_path, values, expected):
    views = stored(tmp_path, {"key": values}).split({"a": 0.5, "b": 0.5}, by="key")
    assert digest(views["a"].indices) == expected


def test_the_block_order_of_views_never_changes(snap, tmp_path):
    small = stored(tmp_path, {"id": np.arange(9000), "body": np.zeros((9000, 10), np.uint8)})
    views = [snap.subset(slice(1, None)), snapshot.concat([snap, small]), snap.map(dict)]
    orders = [[batch["id"] for batch in view.batches(999, shuffle="block")] for view in views]
    assert [digest(*order) for order in orders] == [
        "559f97996f8a7b83",
        "a193743bd629b35f",
        "301f262bbb78292d",
    ]


@pytest.mark.parametrize(
    ("length", "shares", "sizes"),
    [(1000, [0.9, 0.1], [900, 100]), (10, [1 / 3] * 3, [3, 4, 3]), (7, [0, 1, 0], [0, 7, 0])],
)
def test_a_split_has_exact_sizes_and_keeps_the_order(length, shares, sizes):
    views = list(counting(length).split(dict(enumerate(shares))).values())
    assert list(map(len, views)) == sizes
    assert all(list(view) == sorted(view) for view in views)
    assert sorted(snapshot.concat(views)) == list(range(length))


def test_a_split_by_a_field_keeps_groups_together_and_in_place(tmp_path):
    def users_by_share(snap, seed=0):
        views = snap.split({"train": 0.8, "test": 0.2}, seed, by="user")
        return [set(view[:]["user"]) for view in views.values()]

    before = stored(tmp_path, {"user": np.arange(3000) % 1000})
    train, test = users_by_share(before)
    assert not train & test and 160 < len(test) < 240
    assert users_by_share(before.cast({"user": "uint16"})) == [train, test]
    assert users_by_share(before, seed=1) != [train, test]
    later_train, later_test = users_by_share(
        stored(tmp_path, {"user": [None, 5, 7777]}, mode="append")
    )
    assert train <= later_train and test <= later_test


def test_equal_floats_are_one_group_and_tensors_are_no_key(tmp_path):
    snap = stored(tmp_path, {"x": [0.0, -0.0, np.nan, -np.nan], "v": np.zeros((4, 2))})
    for seed in range(8):
        share = snap.split({"a": 0.5, "b": 0.5}, seed, by="x")["a"].indices.tolist()
        assert share in ([], [0, 1], [2, 3], [0, 1, 2, 3])
    with pytest.raises(TypeError, match="cannot split by field 'v'"):
        snap.split({"a": 1}, by="v")


def test_attrs_follow_a_view_to_arrow_and_pandas(snap, tmp_path):
    view = snap.subset([1]).select("id")
    for number, data in enumerate([view, view.to_arrow(), view.to_pandas(), view.to_dataset()]):
        assert stored(tmp_path / str(number), data).attrs == {"a": 1}
