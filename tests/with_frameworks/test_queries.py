"""duckdb and polars over `to_dataset`."""

import subprocess
import sys

import duckdb
import numpy as np
import polars as pl
import polars.testing
import pytest

from tests.views.support import stored, watch

RECORDS = [
    {
        "id": n,
        "score": np.nan if n % 17 == 0 else n / 10,
        "name": f"né{n:03}" if n % 4 else None,
        "meta": {"rank": n % 7, "tag": "x"},
        "tokens": np.arange(n % 5),
    }
    for n in range(300)
]
QUERIES = [
    "select count(*) from data",
    "select name, tokens from data where id between 40 and 44",
    "select id from data where score > 29",
    "select id from data where score <> 1.5 and id < 20",
    "select id from data where name is null and meta.rank = 3",
    "select meta from data where name in ('né005', 'né299') or id = 8",
    "select id from data order by score desc, id limit 3",
    "select a.id, b.name from data a join data b on a.id = b.id + 290",
]
EARLY_STOPS = {
    "duckdb": "import duckdb; print(len(duckdb.sql('from data limit 1').fetchall()))",
    "polars": "import polars; print(len(polars.scan_pyarrow_dataset(data).head(1).collect()))",
    "pyarrow": "reader = data.scanner(batch_size=1).to_reader(); print(len(next(reader)))",
}


@pytest.fixture(scope="module")
def snap(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("queries"), RECORDS, max_batch_bytes=2000)


def ask(query, data):
    with duckdb.connect() as connection:
        return sorted(map(repr, connection.register("data", data).sql(query).fetchall()))


@pytest.mark.parametrize("query", QUERIES)
def test_duckdb_answers_as_it_does_from_a_table(snap, query):
    for view in watch(snap, zone=10)[0], snap.shuffle().map(dict):
        assert ask(query, view.to_dataset()) == ask(query, view.to_arrow())


def test_duckdb_pushes_columns_and_filters_down(snap):
    watched, source = watch(snap, zone=10)
    assert ask("select name from data where id = 77", watched.to_dataset()) == ["('né077',)"]
    assert (source.num_read, source.selections) == (11, {(("id", None),), (("name", None),)})


def test_polars_pushes_columns_and_filters_down(snap):
    watched, source = watch(snap, zone=10)
    frame = pl.scan_pyarrow_dataset(watched.to_dataset())
    assert frame.filter(pl.col("id") == 77).select("name").collect().item() == "né077"
    assert (source.num_read, source.selections) == (11, {(("id", None),), (("name", None),)})
    polars.testing.assert_frame_equal(frame.collect(), pl.DataFrame(snap))


@pytest.mark.parametrize("engine", EARLY_STOPS)
def test_the_process_exits_cleanly_after_a_query_that_stopped_early(tmp_path, engine):
    stored(tmp_path, {"id": np.arange(5_000_000)}, max_batch_bytes=1 << 18).close()
    start = "import sys, snapshot; data = snapshot.open(sys.argv[1]).to_dataset()"
    command = [sys.executable, "-c", f"{start}; {EARLY_STOPS[engine]}", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "1\n", "")
