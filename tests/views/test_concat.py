"""`concat`: joining types and attrs, and closing."""

from contextlib import ExitStack

import numpy as np
import pytest

import snapshot
from snapshot._api.read.snapshot import release_on_close
from tests.support import assert_same
from tests.views.support import counting, stored, watch


def test_schemas_join_as_for_an_append(tmp_path):
    batches = [
        [{"v": [[1, 2]], "meta": None, "n": 1}],
        [],
        [{"n": None, "meta": {"tags": [7, 8]}, "v": [[1], [2, 3]]}],
    ]
    view = snapshot.concat(stored(tmp_path / str(n), b) for n, b in enumerate(batches))
    for batch in batches:
        whole = stored(tmp_path / "whole", batch, mode="append")
    assert view.schema == whole.schema
    assert_same(list(view), list(whole))
    assert_same([view[0], view[1]], list(whole))
    assert_same(view.select(("meta", "tags"))[::-1], whole.select(("meta", "tags"))[::-1])
    assert view.lengths(("meta", "tags")).tolist() == [0, 2]
    assert view.tensor(0, ("meta", "tags")) is None
    assert repr(view).startswith(f"<Snapshot view of '{tmp_path}/0' and 2 others: 2 records")


def test_what_does_not_join_is_refused_at_the_call(tmp_path):
    whole, real = stored(tmp_path / "a", [{"n": 1}]), stored(tmp_path / "b", [{"n": 0.5}])
    with pytest.raises(snapshot.errors.SchemaError, match="snapshot 1 .* 'n': expected int64"):
        snapshot.concat([whole, real])
    with pytest.raises(ValueError, match="at least one"):
        snapshot.concat([])
    for wrong in whole, [tmp_path / "a"], {"a": whole}:
        with pytest.raises(TypeError, match="concat takes"):
            snapshot.concat(wrong)


def test_attrs_that_differ_are_left_out_with_a_warning(tmp_path):
    first = stored(tmp_path / "a", [1], attrs={"split": "a", "v": 1}, graph_hash="a")
    second = stored(tmp_path / "b", [2], attrs={"split": "b", "v": 1, "more": 2}, graph_hash="b")
    with pytest.warns(UserWarning, match="differ: 'split'") as caught:
        view = snapshot.concat([first, second])
    assert caught[0].filename == __file__
    assert view.attrs == {"v": 1, "more": 2}
    assert (view.metadata.num_elements, view.metadata.graph_hash) == (2, "")


def test_concats_in_a_loop_do_not_nest():
    view = part = counting(2)
    for _ in range(400):
        view = snapshot.concat([view, part])
    assert view[801] == 1
    assert view.take(np.arange(802)[::-1]).tolist() == [1, 0] * 401


def test_a_concat_closes_with_any_part_and_holds_them_all():
    released = []

    def part(name):
        snap, held = counting(1), ExitStack()
        held.callback(released.append, name)
        release_on_close(snap, held)
        return snap

    kept = part("kept")
    view = snapshot.concat([kept, part("dropped")])
    view.subset([0]).close()
    assert list(view) == [0, 0] and not released
    kept.close()
    assert sorted(released) == ["dropped", "kept"]
    with pytest.raises(ValueError, match="closed"):
        view[0]


def test_overwriting_any_part_from_a_stale_view_is_refused(tmp_path):
    view = snapshot.concat([stored(tmp_path / "a", [1]), stored(tmp_path / "b", [2])]).shuffle()
    snapshot.write(tmp_path / "b", [3], mode="append")
    with pytest.raises(snapshot.errors.ConflictError):
        snapshot.write(tmp_path / "b", view, mode="overwrite")
    assert list(snapshot.open(tmp_path / "b")) == [2, 3]


def test_subsets_of_one_snapshot_are_taken_from_it_at_once():
    snap, watched = watch(counting(100))
    view = snapshot.concat([snap.subset(slice(90, None)), snap, snap.subset([7, 3])])
    assert view.take([111, 2, 10, 110, 109]).tolist() == [3, 92, 0, 7, 99]
    assert len(watched.takes) == 1
