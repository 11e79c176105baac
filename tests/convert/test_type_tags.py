"""Exports of several snapshots, converted together."""

import ml_dtypes
import pytest

import snapshot

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

HALF = {"x": ml_dtypes.bfloat16(1.5)}


def exports(folder, *records):
    for number, record in enumerate(records):
        snapshot.write(folder / str(number), record)
        snapshot.convert(folder / str(number), folder / f"{number}.parquet")
    return sorted(folder.glob("*.parquet"))


@pytest.mark.parametrize(
    ("first", "second", "what"),
    [
        (HALF, {"x": ml_dtypes.float8_e5m2(1.5)}, "the column 'x'"),
        ((1, 2), {"0": 1, "1": 2}, "their records"),
    ],
)
def test_different_types_warn(tmp_path, first, second, what):
    files = exports(tmp_path, [first], [second])
    with pytest.warns(match=f"different types for {what}.*convert them separately"):
        snapshot.convert(files, tmp_path / "both")
    assert list(snapshot.open(tmp_path / "both")) == [first, first]
    snapshot.convert(files[1], tmp_path / "second")
    assert snapshot.open(tmp_path / "second").schema == snapshot.open(tmp_path / "1").schema


def test_a_type_that_is_only_looser_does_not_warn(tmp_path):
    snapshot.convert(exports(tmp_path, [HALF], [HALF, {"x": None}]), tmp_path / "both")
    assert snapshot.open(tmp_path / "both").schema == snapshot.open(tmp_path / "1").schema
