import datetime
import sys

import ml_dtypes
import numpy as np
import pandas as pd
import pytest

import snapshot
from snapshot import Ragged
from snapshot.errors import SchemaError
from tests.arrow.support import stored
from tests.support import assert_same


def test_an_ordinary_frame_comes_back_the_same(tmp_path):
    frame = pd.DataFrame(
        {
            "int": np.array([1, 2, 3], np.int16),
            "id": pd.array([2**62 + 1, None, 3], "Int64"),
            "byte": pd.array([1, None, 3], "UInt8"),
            "flag": pd.array([True, None, False], "boolean"),
            "float": [0.5, np.nan, 1.0],
            "complex": [1j, 2j, 3j],
            "text": ["a", None, "é"],
            "size": pd.Categorical(["L", "S", None], ["S", "M", "L"], ordered=True),
            "when": pd.to_datetime(["2020-01-01", None, "2021-06-01"]).tz_localize("Europe/Paris"),
            "day": [datetime.date(2020, 1, 1)] * 3,
            "month": pd.period_range("2020-01", periods=3, freq="M"),
        }
    )
    snap = stored(tmp_path / "a", frame)
    pd.testing.assert_frame_equal(snap.to_pandas(), frame)
    assert_same(snap[:]["float"], frame["float"].to_numpy())


def test_tensors_sit_shaped_in_cells_and_can_be_written_again(tmp_path):
    records = [
        {
            "image": np.full((2, 3), n, ml_dtypes.bfloat16),
            "boxes": np.ones((n, 4), np.float32) if n else None,
            "pair": (np.int8(n), "x"),
            "nested": {"ids": np.arange(n)},
            "ragged": Ragged(np.arange(n), [[0, n]]),
        }
        for n in range(3)
    ]
    frame = stored(tmp_path / "a", records).to_pandas()
    assert_same(frame.to_dict("records"), records)
    assert_same(list(stored(tmp_path / "b", frame)), records)


def test_a_frame_can_be_edited(tmp_path):
    frame = stored(tmp_path / "a", {"x": np.arange(3)}, compression="none").to_pandas()
    frame.loc[0, "x"] = 7
    assert frame["x"].tolist() == [7, 1, 2]


def test_records_that_are_not_dicts(tmp_path):
    assert list(stored(tmp_path / "a", [(1, "a")]).to_pandas()) == ["0", "1"]
    assert stored(tmp_path / "b", pd.Series([4, 5])).to_pandas()["value"].tolist() == [4, 5]
    assert stored(tmp_path / "c", []).to_pandas().shape == (0, 0)


def test_an_empty_frame_keeps_its_dtypes(tmp_path):
    frame = pd.DataFrame({"x": np.ones(0, np.float32)})
    pd.testing.assert_frame_equal(stored(tmp_path / "a", frame).to_pandas(), frame)


FRAME = pd.DataFrame({"a": [1, 2, 3], "b": ["x", "y", "z"]})


@pytest.mark.parametrize(
    ("frame", "first"),
    [
        (FRAME.iloc[[2, 0, 1]], {"a": 3, "b": "z"}),
        (FRAME.set_index("a"), {"a": 1, "b": "x"}),
        (FRAME.set_index("a", drop=False), {"a": 1, "b": "x"}),
        (FRAME.set_index(["b", "a"]), {"a": 1, "b": "x"}),
        (FRAME.set_axis(["p", "q", "r"]), {"index": "p", "a": 1, "b": "x"}),
        (FRAME.set_axis([0, 1], axis=1), {"0": 1, "1": "x"}),
    ],
)
def test_an_index_is_kept_unless_it_only_numbers_the_rows(frame, first, tmp_path):
    assert stored(tmp_path / "a", frame)[0] == first


@pytest.mark.parametrize(
    "cells",
    [
        [1, "a"],
        ["a", b"\xff"],
        [np.ones(1), np.ones((1, 1))],
        [1, object()],
        [datetime.date(2020, 1, 1), datetime.datetime(2020, 1, 1, 12)],
        [[datetime.date(2020, 1, 1)], [datetime.datetime(2020, 1, 1, 12)]],
        [["a"], [b"b"]],
        [datetime.datetime(2020, 1, 1), datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC)],
        [datetime.time(1), datetime.time(1, tzinfo=datetime.UTC)],
    ],
)
def test_a_column_of_mixed_types_is_refused_by_record(cells, tmp_path):
    with pytest.raises(SchemaError, match="record 1, field 'x'"):
        snapshot.write(tmp_path / "a", pd.DataFrame({"x": pd.Series(cells, dtype=object)}))


def test_mixed_types_are_refused_inside_dicts_too(tmp_path):
    with pytest.raises(SchemaError, match="record 1, .* expected text, got bytes"):
        snapshot.write(tmp_path / "a", pd.DataFrame({"x": [{"k": "a"}, {"k": b"b"}]}))


def test_cells_may_lack_keys_and_items(tmp_path):
    frame = pd.DataFrame({"x": [{"a": ["t", np.nan]}, {"b": 1}]})
    expected = [{"x": {"a": ["t", None], "b": None}}, {"x": {"a": None, "b": 1}}]
    assert list(stored(tmp_path / "a", frame)) == expected


def test_objects_never_lose_their_nanoseconds(tmp_path):
    frame = pd.DataFrame({"x": pd.Series([pd.Timestamp(1)], dtype=object)})
    assert_same(stored(tmp_path / "a", frame)[0], {"x": np.datetime64(1, "ns")})
    frame = pd.DataFrame({"x": [[pd.Timedelta(1)]]})
    assert_same(stored(tmp_path / "b", frame)[0], {"x": [np.timedelta64(1, "ns")]})


def test_without_pandas_the_error_names_the_extra(tmp_path, monkeypatch):
    snap = stored(tmp_path / "a", [1])
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match=r"tensor-snapshot\[pandas\]"):
        snap.to_pandas()
