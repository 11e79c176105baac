"""Queries by duckdb and polars: their time on an open data set, and the bytes that they read."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

import snapshot
from bench import disk, names, tables
from bench.data import Data
from bench.dataset_peers import hugging_face_folder, lance_folder, open_hugging_face, open_lance
from bench.formats import OURS
from bench.goals import Goal
from bench.lines.cold import counting
from bench.lines.line import Question, WorkloadLine
from bench.results import Measurement, Metric
from bench.timing import Contender, Rounds, clock_each, race

_QUERIES = 8
# The count of bytes hardly varies.
_COLD_ROUNDS = 3
# Room for the metadata file, and for nothing of a shard.
_NO_DATA_BYTES = 64 << 10

# Given a data set and the id of some record, gives an answer that can be compared.
Query = Callable[[Any, int], object]


def _in_duckdb(sql: str, dataset: Any, id: int) -> object:
    with _duckdb().cursor() as cursor:
        return cursor.register("samples", dataset).execute(sql.format(id=id)).fetchall()


def _in_polars(dataset: Any, id: int) -> object:
    import polars as pl

    scores = pl.scan_pyarrow_dataset(dataset).filter(pl.col("score") > 0.875)
    return scores.select(pl.len(), pl.col("score").min()).collect().rows()


@cache
def _duckdb() -> Any:
    import duckdb

    return duckdb.connect(config={"autoinstall_known_extensions": False})


def measure(data: Data, rounds: Rounds, *, query: Query) -> Measurement:
    sources: dict[str, tuple[Callable[[Path], Any], Path]] = {
        names.OURS: (lambda path: snapshot.open(path).to_dataset(), OURS.file(data)),
        names.LANCE: (open_lance, lance_folder(data)),
        names.HUGGING_FACE: (_hugging_face_table, hugging_face_folder(data)),
    }

    def ids(seed: int) -> list[int]:
        return list(map(int, np.random.default_rng(seed).choice(data.columns["id"], _QUERIES)))

    def once(name: str) -> object:
        open_dataset, path = sources[name]
        return query(open_dataset(path), ids(0)[0])

    def timing(open_dataset: Callable[[Path], Any], path: Path) -> Contender:
        ask = partial(query, open_dataset(path))

        def run(number: int) -> dict[Metric, float]:
            disk.warm(path)
            return clock_each(ask, ids(number))

        return run

    expected = query(ds.dataset(data.table), ids(0)[0])
    for name in sources:
        tables.check(once(name) == expected, f"{name} gave another answer")
    cold = {name: counting(partial(once, name), path) for name, (_, path) in sources.items()}
    read = race(cold, rounds.at_most(_COLD_ROUNDS))
    return race({name: timing(*source) for name, source in sources.items()}, rounds) | read


def _hugging_face_table(path: Path) -> ds.Dataset:
    table: pa.Table = open_hugging_face(path).data.table
    return ds.dataset(table)


def _line(title: str, query: Query, *goals: Goal) -> WorkloadLine:
    return WorkloadLine(title, partial(measure, query=query), goals, ("samples",))


_AS_GOOD_AS_LANCE = Goal("within", 1, names.LANCE), Goal("within", 1, names.LANCE, metric="read")
_READS_NO_DATA = Goal("under", _NO_DATA_BYTES, metric="read")

QUESTIONS = (
    Question(
        "How fast is a query, and how much does it read?",
        {
            "query-column": _line(
                "Filter one column, duckdb",
                partial(_in_duckdb, "SELECT count(*), min(score) FROM samples WHERE score > 0.875"),
                *_AS_GOOD_AS_LANCE,
            ),
            "query-polars": _line("Filter one column, polars", _in_polars),
            "query-id": _line(
                "Find a record by its sorted id, duckdb",
                partial(_in_duckdb, "SELECT * FROM samples WHERE id = {id}"),
                *_AS_GOOD_AS_LANCE,
            ),
            "query-count": _line(
                "`count(*)`, duckdb",
                partial(_in_duckdb, "SELECT count(*) FROM samples"),
                _READS_NO_DATA,
            ),
            "query-count-rows": _line(
                "`count_rows()`, pyarrow", lambda dataset, _: dataset.count_rows(), _READS_NO_DATA
            ),
        },
        "Times are for an open data set whose files are cached. Bytes are those that opening it "
        "and one query read from the disk when nothing is cached. Lance has no index on the id.",
    ),
)
