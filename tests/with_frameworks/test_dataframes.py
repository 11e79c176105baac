"""duckdb, polars, pandas and Hugging Face, in both directions."""

import datetime
import decimal

import datasets
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pytest

from snapshot import Field, Ragged
from tests.arrow.support import stored
from tests.support import assert_same

RECORDS = [
    {
        "label": np.int64(n % 3),
        "name": f"né{n}" if n % 4 else None,
        "image": np.full((2, 3), n, np.float32),
        "tokens": np.arange(n % 5),
    }
    for n in range(100)
]


@pytest.fixture
def snap(tmp_path):
    with stored(tmp_path / "source", RECORDS, max_batch_bytes=1000) as opened:
        yield opened


def test_duckdb_reads_repeatedly(snap):
    query = "select count(name), sum(len(tokens)), max(image[6]) from snap where label = 0"
    for _ in range(3):
        assert duckdb.sql(query).fetchall() == [(25, 68, 99)]
    assert duckdb.sql("select count(*) from snap a join snap b using (name)").fetchall() == [(75,)]


def test_duckdb_reads_float16_once_it_is_cast(tmp_path):
    halves = stored(tmp_path / "a", {"x": np.ones(4, np.float16)})
    assert duckdb.from_arrow(halves.cast({"x": "float32"})).sum("x").fetchall() == [(4,)]


def test_composites_reach_duckdb_and_polars(tmp_path):
    records = [
        {"r": Ragged([1, 2], [[0, 0, 2]]), "m": np.ones((n, 1)), "z": 1j, "e": ()} for n in (1, 2)
    ]
    snap = stored(tmp_path / "a", records)
    assert duckdb.from_arrow(snap).select("r, m.shape[1], z.imag").fetchall()[1] == (
        [[], [1, 2]],
        2,
        1,
    )
    assert pl.DataFrame(snap)["r"].to_list() == [[[], [1, 2]]] * 2


def test_polars_and_pandas_read_repeatedly(snap):
    for _ in range(2):
        assert pl.DataFrame(snap)["label"].sum() == 99
        assert pd.DataFrame.from_arrow(snap)["name"].count() == 75


def test_tensors_survive_polars(snap, tmp_path):
    assert_same(list(stored(tmp_path / "a", pl.DataFrame(snap))), RECORDS)


def test_a_duckdb_relation_is_written(tmp_path):
    relation = duckdb.sql(
        """select i, i::varchar as text, 1.25::decimal(5, 2) as price, [i, null] as list,
        map {'k': i} as map, 'b'::enum('a', 'b') as enum, date '2020-01-01' as day, uuid() as id
        from range(3000) t(i)"""
    )
    snap = stored(tmp_path / "a", relation)
    assert snap[2999]["price"] == decimal.Decimal("1.25")
    assert (
        duckdb.from_arrow(snap).select("* exclude id").fetchall()
        == relation.select("* exclude id").fetchall()
    )


def test_a_query_over_a_snapshot_is_written(snap, tmp_path):
    kept = stored(tmp_path / "a", duckdb.sql("select tokens from snap where label = 1"))
    assert_same(list(kept), [{"tokens": r["tokens"]} for r in RECORDS if r["label"] == 1])


@pytest.mark.parametrize("prepare", [pl.DataFrame.clone, pl.DataFrame.lazy])
def test_a_polars_frame_comes_back_the_same(prepare, tmp_path):
    frame = pl.DataFrame(
        {
            "text": ["longer than an inline view", None],
            "lists": [["a", None], []],
            "struct": [{"x": 1}, None],
            "when": [datetime.datetime(2020, 1, 1, tzinfo=datetime.UTC), None],
            "array": pl.Series([[1, 2], [3, 4]], dtype=pl.Array(pl.Int8, 2)),
            "category": pl.Series(["b", "a"], dtype=pl.Categorical),
            "nothing": [None, None],
        }
    )
    polars.testing.assert_frame_equal(pl.DataFrame(stored(tmp_path / "a", prepare(frame))), frame)


def test_a_polars_enum_keeps_its_order(tmp_path):
    frame = pl.DataFrame({"size": pl.Series(["L", "S"], dtype=pl.Enum(["S", "M", "L"]))})
    sizes = stored(tmp_path / "a", frame).to_pandas()["size"]
    assert (sizes.tolist(), sizes.cat.categories.tolist()) == (["L", "S"], ["S", "M", "L"])


def test_a_hugging_face_dataset_is_written_as_it_iterates(tmp_path):
    dataset = datasets.Dataset.from_dict({"n": range(2500), "text": list(map(str, range(2500)))})
    view = dataset.shuffle(seed=1).select(range(1200)).filter(lambda row: row["n"] % 7)
    assert list(stored(tmp_path / "a", view)) == list(view)
    assert len(stored(tmp_path / "b", dataset.select([]))) == 0


def test_hugging_face_arrays_become_tensors(tmp_path):
    features = datasets.Features(
        fixed=datasets.Array2D((2, 3), "float32"),
        varying=datasets.Array2D((None, 3), "int8"),
        label=datasets.ClassLabel(names=["no", "yes"]),
    )
    images = np.arange(12, dtype=np.float32).reshape(2, 2, 3)
    boxes = [np.ones((n, 3), np.int8) for n in (1, 4)]
    columns = {"fixed": images, "varying": boxes, "label": [1, 0]}
    snap = stored(tmp_path / "a", datasets.Dataset.from_dict(columns, features).select([1, 0]))
    assert snap.schema["varying"] == Field("int8", (None, 3))
    assert_same(snap[:], {"fixed": images[::-1], "varying": boxes[::-1], "label": np.array([0, 1])})
