"""A long `add_fields` goes on from where it stopped."""

from datetime import timedelta

import numpy as np
import pytest

import snapshot
from snapshot.errors import SchemaError, SnapshotError
from tests.durability.jobs import flip


@pytest.fixture(autouse=True)
def data(path):
    snapshot.write(path, {"id": np.arange(41)})


def square(path, stop=None, name="square", deleted=(0,), resume=True, **options):
    """Returns the ids that the function was given in this process."""
    seen = []

    def function(columns):
        if stop in columns["id"]:
            raise InterruptedError
        seen.extend(columns["id"].tolist())
        return {name: columns["id"] ** 2}

    with snapshot.edit(path, resume=resume) as edit:
        edit.delete(deleted)
        edit.add_fields(function, batch_size=5, **options)
    return seen


def interrupt(path, stop, **options):
    with pytest.raises((InterruptedError, SnapshotError)):
        square(path, stop, **options)
    assert snapshot.open(path).revision == 1


def assert_squared(path):
    columns = snapshot.open(path)[:]
    assert (len(columns["id"]), list(columns)) == (40, ["id", "square"])
    assert np.array_equal(columns["square"], columns["id"] ** 2)


def test_only_the_rest_is_computed(path):
    interrupt(path, 13)
    interrupt(path, 28)
    assert square(path) == [*range(26, 41)]
    assert_squared(path)
    assert not list(path.glob("*/*.part"))
    assert not snapshot.validate(path).problems


def test_a_damaged_part_is_computed_again(path):
    interrupt(path, 13)
    (shard,) = path.glob("edit-*/*.shard")
    interrupt(path, 28)
    flip(shard, 200)
    assert square(path) == [*range(1, 11), *range(26, 41)]
    assert_squared(path)


@pytest.mark.parametrize("other", [{"deleted": [40]}, {"resume": "other"}, {"resume": False}])
def test_another_edit_starts_afresh(path, other):
    interrupt(path, 28)
    assert len(square(path, **other)) == 40
    assert_squared(path)


def test_the_results_of_another_function_are_not_taken_over(path):
    interrupt(path, 28, name="other")
    with pytest.raises(SchemaError, match="other"):
        square(path)
    with pytest.raises(InterruptedError), snapshot.edit(path, resume=True) as edit:
        edit.delete([0])
        edit.add_fields(lambda columns: {"other": columns["id"]}, batch_size=5)
        raise InterruptedError
    with pytest.raises(SchemaError, match="unfinished edit"):
        square(path)
    snapshot.gc(path, older_than=timedelta(0))
    square(path)
    assert_squared(path)


def test_an_edit_with_a_key_happens_once(path):
    square(path, resume="squares")
    assert square(path, resume="squares") == []
    assert_squared(path)


def test_workers_take_over_and_hand_back(path):
    interrupt(path, 8)
    interrupt(path, 28, engine="processes", num_workers=1)
    assert square(path) == [*range(26, 41)]
    assert_squared(path)
