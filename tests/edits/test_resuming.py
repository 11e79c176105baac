"""A long `add_fields` goes on from where it stopped."""

from datetime import timedelta
from unittest.mock import Mock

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


def copy_of(name, stop=None):
    def function(columns):
        if stop in columns["id"]:
            raise InterruptedError
        return {"copy": columns[name]}

    return function


@pytest.mark.parametrize(("offset", "first_computed"), [(0, 10), (100, 0)])
def test_results_are_kept_only_if_the_values_added_before_are_the_same(
    path, offset, first_computed
):
    with pytest.raises(InterruptedError), snapshot.edit(path, resume=True) as edit:
        edit.add_fields({"x": np.arange(41)})
        edit.add_fields(copy_of("x", stop=13), batch_size=5)
    function = Mock(wraps=copy_of("x"))
    with snapshot.edit(path, resume=True) as edit:
        edit.add_fields({"x": np.arange(41) + offset})
        edit.add_fields(function, batch_size=5)
    assert function.call_args_list[0].args[0]["id"][0] == first_computed
    assert snapshot.open(path)[:]["copy"].tolist() == [*range(offset, offset + 41)]


def test_results_go_when_a_field_before_them_is_computed_again(path):
    with pytest.raises(InterruptedError), snapshot.edit(path, resume=True) as edit:
        edit.add_fields(lambda columns: {"x": columns["id"]})
        (shard,) = path.glob("edit-*/*.shard")
        edit.add_fields(copy_of("x", stop=13), batch_size=5)
    flip(shard, 200)
    with snapshot.edit(path, resume=True) as edit:
        edit.add_fields(lambda columns: {"x": columns["id"] + 100})
        edit.add_fields(copy_of("x"), batch_size=5)
    assert snapshot.open(path)[:]["copy"].tolist() == [*range(100, 141)]


def test_a_fallback_does_not_finish_the_work_of_the_function_that_raised(path):
    failing = Mock(wraps=copy_of("id", stop=13))
    with snapshot.edit(path, resume=True) as edit:
        for _ in range(2):
            with pytest.raises(InterruptedError):
                edit.add_fields(failing, batch_size=5)
        edit.add_fields(lambda columns: {"copy": -columns["id"]})
    assert [call.args[0]["id"][0] for call in failing.call_args_list] == [0, 5, 10, 10]
    assert snapshot.open(path)[:]["copy"].tolist() == [*range(0, -41, -1)]


def test_finished_results_are_not_taken_over_under_another_schema(path):
    with pytest.raises(InterruptedError), snapshot.edit(path, resume=True) as edit:
        edit.add_fields(copy_of("id"))
        raise InterruptedError
    with snapshot.edit(path, resume=True) as edit:
        edit.add_fields(copy_of("id"), schema={"copy": snapshot.Field("int8")})
    assert snapshot.open(path)[:]["copy"].dtype == np.int8
