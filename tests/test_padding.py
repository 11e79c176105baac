"""`pad=` and `bucket_by=`."""

import numpy as np
import pytest

import snapshot
from snapshot._api.read import shuffle as orders
from tests.support import assert_same


def stored(path, records):
    snapshot.write(path, records)
    return snapshot.open(path)


@pytest.fixture(scope="module")
def tokens(tmp_path_factory):
    """With the lengths of the benchmark's workload."""
    lengths = np.random.default_rng(0).lognormal(5.8, 0.7, 20_000).astype(int).clip(1, 4096)
    columns = {"n": np.arange(len(lengths)), "tokens": [np.ones(n, np.int32) for n in lengths]}
    return stored(tmp_path_factory.mktemp("tokens"), columns)


def test_fields_of_varying_size_are_stacked(tmp_path):
    records = [
        {"a": [1, 2], "in": {"b": np.ones((1, 2, 1)), "c": None}, "text": "x", "fixed": [1, 2]},
        {"a": [0], "in": {"b": np.ones((2, 1, 1)), "c": [5]}, "text": "yy", "fixed": [3, 4]},
        {"a": [], "in": {"b": np.ones((0, 0, 1)), "c": [6, 7]}, "text": "", "fixed": [5, 6]},
    ]
    batch = next(stored(tmp_path, records).batches(3, pad=-1))
    b = np.array([[[1.0, 1], [-1, -1]], [[1, -1], [1, -1]], [[-1, -1], [-1, -1]]])[..., None]
    a, c = np.array([[1, 2], [0, -1], [-1, -1]]), np.array([[-1, -1], [5, -1], [6, 7]])
    expected = {
        "a": a,
        "a_mask": a >= 0,
        "in": {"b": b, "b_mask": b > 0, "c": c, "c_mask": c > 0},
        "text": ["x", "yy", ""],
        "fixed": np.array([[1, 2], [3, 4], [5, 6]]),
    }
    assert_same(batch, expected)


def test_a_dict_pads_the_fields_that_it_names(tmp_path):
    snap = stored(tmp_path, {"x": [[1], [2, 3]], "y": [[1], [2, 3]], "z": [[1], [2, 3]]})
    batch = next(snap.batches(2, pad={"x": 0, "y": -100}))
    assert list(batch) == ["x", "x_mask", "y", "y_mask", "z"]
    assert (batch["x"][0, 1], batch["y"][0, 1], type(batch["z"])) == (0, -100, list)


def test_a_field_without_a_name_comes_as_a_pair(tmp_path):
    batch = next(stored(tmp_path, [np.array([1]), np.array([2, 3])]).batches(2, pad=0))
    assert_same(batch, (np.array([[1, 0], [2, 3]]), np.array([[True, False], [True, True]])))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"pad": True}, TypeError, "the number to fill with"),
        ({"pad": {"x": -1}}, ValueError, "uint8, which cannot be padded with -1"),
        ({"pad": {"x": 0.5}}, ValueError, "cannot be padded with 0.5"),
        ({"pad": {"y_mask": 0}}, TypeError, "pad is for numeric tensors"),
        ({"pad": 0}, ValueError, "would add 'y_mask'"),
        ({"bucket_by": "y_mask"}, TypeError, "has no length"),
    ],
)
def test_bad_options_are_refused_at_once(tmp_path, options, error, message):
    uneven = [np.ones(n, np.uint8) for n in (1, 2)]
    snap = stored(tmp_path, {"x": uneven, "y": uneven, "y_mask": [1, 2]})
    with pytest.raises(error, match=message):
        snap.batches(2, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": False},
        {"shuffle": True, "world_size": 3},
        {"shuffle": "block"},
        {"shuffle": "stream", "world_size": 2, "streams": 4},
    ],
    ids=str,
)
def test_buckets_leave_little_padding(tokens, options):
    masks = [b["tokens_mask"] for b in tokens.batches(32, pad=0, bucket_by="tokens", **options)]
    assert sum(mask.sum() for mask in masks) > 0.9 * sum(mask.size for mask in masks)
    if options["shuffle"]:
        # Two lanes for each rank make pairs of batches alike.
        widths = [mask.shape[1] for mask in masks]
        assert abs(np.corrcoef(widths[:-2], widths[2:])[0, 1]) < 0.2


def test_large_batches_get_a_window_of_more_blocks(tokens, monkeypatch):
    monkeypatch.setattr(orders, "_MAX_BLOCK_RECORDS", 16)
    masks = [
        b["tokens_mask"] for b in tokens.batches(32, pad=0, bucket_by="tokens", shuffle="block")
    ]
    assert sum(mask.sum() for mask in masks) > 0.9 * sum(mask.size for mask in masks)


def test_the_bucketed_order_is_the_same_in_every_release(tmp_path):
    columns = {"n": np.arange(3001), "text": ["x" * (n * n % 101) for n in range(3001)]}
    snap, found = stored(tmp_path, columns), {}
    for shuffle in False, True, "block", "stream":
        batches = snap.batches(3, shuffle=shuffle, seed=7, epoch=2, bucket_by="text", start=1500)
        found[shuffle] = next(batches)["n"].tolist()
    assert found == {
        False: [1359, 1368, 1460],
        True: [1659, 58, 548],
        "block": [1766, 1971, 2675],
        "stream": [759, 2274, 355],
    }
