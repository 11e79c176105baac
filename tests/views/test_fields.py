"""`drop` and `lengths`."""

import numpy as np
import pytest

from snapshot import Field, Ragged, Sparse
from tests.views.support import stored


def test_drop_is_the_opposite_of_select(tmp_path):
    snap = stored(tmp_path, [{"a": 1, "b": {"c": 2, "d": (3, 4, 5)}, "e": {"f": 6}}])
    assert snap.drop("a", ("b", "d", 1), ("e", "f"))[0] == {"b": {"c": 2, "d": (3, 5)}}
    assert snap.drop(["b", "e"]).schema == snap.select("a").schema
    with pytest.raises(KeyError, match="no field 'z'"):
        snap.drop("z")
    with pytest.raises(ValueError, match="no field"):
        snap.drop("a", "b", "e")


@pytest.mark.parametrize(
    ("values", "schema", "expected"),
    [
        ([[1, 2], [], None], None, [2, 0, 0]),
        ([np.zeros((3, 2))] * 2, None, [3, 3]),
        ([np.zeros((3, 2)), np.zeros((1, 0))], None, [3, 1]),
        ([np.zeros((3, 2)), 1.0, np.zeros(4)], Field("float64", None), [3, 0, 4]),
        (["é", None, "abc"], None, [2, 0, 3]),
        ([b"ab", b""], None, [2, 0]),
        ([np.array(["ab", "c"], object)], None, [2]),
        ([["a", "b"], []], None, [2, 0]),
        ([Ragged(np.arange(5), [np.array([0, 1, 1, 5])])], None, [3]),
        ([Sparse(np.array([[0, 0]]), np.ones(1), np.array([7, 2]))], None, [7]),
        ([None, None], None, [0, 0]),
    ],
)
def test_the_length_of_each_kind_of_value(tmp_path, values, schema, expected):
    snap = stored(
        tmp_path, [(0, value) for value in values], schema=schema and (Field("i8"), schema)
    )
    for lengths in snap.lengths(1), snap.drop(0).lengths(0), snap.map(tuple).lengths(1):
        assert (lengths.dtype, lengths.tolist()) == (np.int64, expected)
    assert snap.subset([-1]).lengths(1).tolist() == expected[-1:]
    assert snap.subset([]).lengths(1).tolist() == []


def test_a_field_within_a_null_has_no_items_and_a_number_has_no_length(tmp_path):
    snap = stored(tmp_path, [{"a": {"v": [1, 2], "n": 1}}, {"a": None}])
    assert snap.lengths(("a", "v")).tolist() == [2, 0]
    for field in "a", ("a", "n"):
        with pytest.raises(TypeError, match="has no length"):
            snap.lengths(field)
