"""`filter` and `to_dataset`: the same answers as pyarrow gives, from as little data as can be."""

import datetime as dt
import operator
import pickle
from decimal import Decimal
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest
from pyarrow.compute import field

import snapshot
from tests.views.support import ids, stored, watch

COUNT, ZONE = 200, 10
START = dt.datetime(2020, 1, 1, tzinfo=dt.UTC)


def holes(n):
    """The first zone is all null, and some others have one null."""
    return n < ZONE or n % 37 == 0


@pytest.fixture(scope="module")
def table():
    rows = range(COUNT)
    return pa.table(
        {
            "id": rows,
            "mixed": [n * 7 % 10 for n in rows],
            "real": [np.nan if n % 45 == 0 or 100 <= n < 110 else n - 20.0 for n in rows],
            "zero": pa.array([-0.0 if n < 50 else 0.0 for n in rows], pa.float32()),
            "maybe": [None if holes(n) else n // 20 for n in rows],
            "huge": pa.array([2**64 - 1 - n * 2**56 for n in rows], pa.uint64()),
            "time": [START + dt.timedelta(hours=n) for n in rows],
            "day": [START.date() + dt.timedelta(n) for n in rows],
            "wait": [dt.timedelta(seconds=n) for n in rows],
            "text": [None if holes(n) else f"{n // 30}é€{n:03} and more" for n in rows],
            "kind": pa.array([f"k{n // 50}" for n in rows]).dictionary_encode(),
            "price": [Decimal(n - 100) / 4 for n in rows],
            "flag": [n >= 150 for n in rows],
            "meta": [None if holes(n) else {"rank": n, "note": "x"} for n in rows],
            "tokens": [[1] * (n % 4) for n in rows],
        }
    )


@pytest.fixture(scope="module")
def snap(table, tmp_path_factory):
    return stored(tmp_path_factory.mktemp("filter"), table, max_batch_bytes=8000)


# Each with the most records that it may read.
CONDITIONS = [
    (field("id") == 77, 10),
    (field("id") > 500, 0),
    (field("id") > 189.5, COUNT),
    (field("id").isin([3, 150]), 20),
    ((field("id") < 10) | (field("id") >= 190), 20),
    ((field("id") >= 100) & (field("flag") == False), 50),  # noqa: E712
    (field("id") + field("mixed") == 50, COUNT),
    (field("mixed") == 3, COUNT),
    (field("real") > 170, 70),
    (field("real") != 5, COUNT),
    (~(field("real") < 1000), 60),
    (field("real").is_nan(), COUNT),
    (field("real").is_null(nan_is_null=True), COUNT),
    (field("real").isin([np.nan]), COUNT),
    (field("zero") == 0.0, COUNT),
    (field("zero").isin(pa.array([0.0], pa.float32())), COUNT),
    (field("zero").isin(pa.array([-0.0], pa.float32())), COUNT),
    (field("maybe") == 3, 20),
    (field("maybe") != 3, COUNT),
    (~(field("maybe") > 0), COUNT),
    (field("maybe").is_null(), 60),
    (field("maybe").is_valid(), 190),
    ((field("maybe") > 100).is_null(), COUNT),
    (field("maybe").isin([None, 9]), COUNT),
    (~field("maybe").isin([1, 3]), COUNT),
    (pc.coalesce(field("maybe"), -1) < 0, COUNT),
    (field("huge") >= pa.scalar(2**63, pa.uint64()), 130),
    (field("time") < START + dt.timedelta(hours=15), 20),
    (field("day") == dt.date(2020, 2, 1), 10),
    (field("wait") > dt.timedelta(seconds=185), 20),
    (field("text") == "2é€075 and more", 30),
    (field("text") > "6é€199", 20),
    (pc.starts_with(field("text"), "3é"), COUNT),
    (field("kind") == "k1", 50),
    (field("price") < Decimal("-24.50"), 10),
    (field("meta", "rank") <= 25, 20),
    (field("meta", "rank").is_null(), 60),
    (field("meta").is_null(), COUNT),
    (pc.struct_field(field("meta"), [0]) == 50, COUNT),
    (field(1) == 3, COUNT),
    (pc.list_value_length(field("tokens")) == 2, COUNT),
    (pc.scalar(True), COUNT),
    (pc.scalar(None), COUNT),
]


def expected_ids(table, condition):
    mask = ds.dataset(table).to_table(columns={"mask": condition})["mask"].to_pylist()
    return [n for n, keep in zip(table["id"].to_pylist(), mask, strict=True) if keep]


@pytest.mark.parametrize(("condition", "most"), CONDITIONS, ids=lambda value: str(value)[:40])
def test_a_filter_agrees_with_pyarrow_and_skips_what_it_can(table, snap, condition, most):
    expected = expected_ids(table, condition)
    watched, source = watch(snap, ZONE)
    assert watched.filter(condition).indices.tolist() == expected
    assert source.num_read <= most
    assert watch(snap)[0].filter(condition).indices.tolist() == expected
    assert snap.to_dataset().to_table(["id"], condition)["id"].to_pylist() == expected


@pytest.mark.parametrize(
    ("make", "most"),
    [
        (lambda snap: snap.select("maybe", "id"), 30),
        (lambda snap: snap.cast({"real": "float32"}), 30),
        (lambda snap: snap.cast({"maybe": "float32"}), COUNT),
        (lambda snap: snap.subset(slice(35, 190, 2)), 30),
        (lambda snap: snap.subset([36, 38, 60, 74, 75, 199]), 5),
        (lambda snap: snap.shuffle(), COUNT),
        (lambda snap: snapshot.concat([snap, snap.subset([74, 3, 60]), snap]), 63),
    ],
)
def test_statistics_pass_through_views(snap, make, most):
    for condition, limit in (field("maybe") == 3, most), (field("maybe").is_null(), 2 * COUNT):
        watched, source = watch(snap, ZONE)
        found = make(watched).filter(condition)
        assert source.num_read <= limit
        assert ids(found) == expected_ids(make(snap).to_arrow(), condition)


def test_nat_is_null_as_it_is_in_arrow(tmp_path):
    times = np.array([1, "NaT", 3, 4], "M8[s]")
    watched, _ = watch(stored(tmp_path, {"time": times}), zone=2)
    assert watched.filter(field("time").is_null()).indices.tolist() == [1]


def test_a_filter_reads_only_the_fields_that_it_needs(snap):
    watched, source = watch(snap)
    watched.filter((field("meta", "rank") > 5) & (field("text") != "id or time"))
    assert source.selections == {(("text", None), ("meta", (("rank", None),)))}
    source.selections.clear()
    assert len(watched.filter(lambda columns: columns["flag"], reads=["flag"])) == 50
    assert source.selections == {(("flag", None),)}


def test_a_filter_may_name_many_fields(tmp_path):
    wide = stored(tmp_path, {f"f{n}": [0, n] for n in range(100)})
    condition = reduce(operator.and_, (field(f"f{n}") > 0 for n in range(50, 100)))
    assert wide.filter(condition).indices.tolist() == [1]


def test_tuples_and_lone_values_have_the_names_of_their_arrow_columns(tmp_path):
    pairs = stored(tmp_path / "pairs", [(0, (1, n)) for n in range(5)])
    assert watch(pairs, 2)[0].filter(field("1", "1") > 2).indices.tolist() == [3, 4]
    assert pairs.to_dataset().to_table(["1"]) == pairs.to_arrow().select(["1"])
    values = stored(tmp_path / "values", [None, {"a": 1}, {"a": 2}])
    assert list(watch(values, 2)[0].filter(field("value", "a") == 2)) == [{"a": 2}]


def test_a_function_may_keep_state_and_return_any_mask(snap):
    seen = set()

    def is_new(columns):
        return [not (kind in seen or seen.add(kind)) for kind in columns["kind"]]

    assert ids(snap.filter(is_new, reads="kind")) == [0, 50, 100, 150]
    assert len(snap.filter(lambda c: pc.equal(pa.array(c["maybe"]), 9))) == 19


@pytest.mark.parametrize(
    ("condition", "options", "error", "message"),
    [
        (field("nothing") > 1, {}, KeyError, "nothing.*has 'id'"),
        (field("meta", "nothing") > 1, {}, KeyError, "nothing"),
        (field("id") + 1, {}, TypeError, "true or false.*int64"),
        (field("text") > 1, {}, TypeError, "cannot compute"),
        ("id > 1", {}, TypeError, "pyarrow.compute expression"),
        (field("id") > 1, {"reads": ["id"]}, TypeError, "reads= is for a function"),
        (lambda c: c["id"] > 1, {"reads": ["nothing"]}, KeyError, "nothing"),
        (lambda c: c["id"], {}, TypeError, "a bool for each record"),
        (lambda c: True, {}, TypeError, "a bool for each record"),
        (lambda c: [True], {}, ValueError, "the mask has 1 values"),
        (lambda c: int("x"), {}, ValueError, "invalid literal"),
    ],
)
def test_a_bad_filter_fails_at_the_call(snap, condition, options, error, message):
    with pytest.raises(error, match=message):
        snap.filter(condition, **options)


QUERIES = [
    lambda d: d.to_table(["text", "id"], field("id") > 150),
    lambda d: d.to_table(["meta", "tokens"], field("meta", "rank") < 30, batch_size=7),
    lambda d: d.to_table(["id"], field("id") < 0),
    lambda d: d.to_table(["meta.rank", "id"]),
    lambda d: d.to_table({"twice": field("id") * 2, "one": pc.scalar(1)}, field("flag")),
    lambda d: d.to_table({"one": pc.scalar(1)}),
    lambda d: d.to_table([], field("flag")).num_rows,
    lambda d: d.head(3, ["kind"], field("mixed") == 3).to_pylist(),
    lambda d: d.take([5, 1, 5], columns=["id"], filter=field("flag")),
    lambda d: d.filter(field("flag")).filter(field("mixed") > 5).count_rows(field("id") < 190),
    lambda d: d.scanner(["id"], use_threads=False).to_reader().read_all(),
    lambda d: d.sort_by([("id", "descending")]).head(2, ["id"]),
    lambda d: sum(fragment.count_rows() for fragment in d.get_fragments()),
]


@pytest.mark.parametrize("query", QUERIES)
def test_a_dataset_answers_as_pyarrows_does(snap, query):
    dataset = pickle.loads(pickle.dumps(snap.to_dataset()))
    assert query(dataset) == query(ds.dataset(snap.to_arrow()))


def test_a_query_reads_each_column_once_and_only_for_its_matches(snap):
    watched, source = watch(snap, ZONE)
    dataset = watched.to_dataset()
    assert dataset.count_rows() == COUNT and not source.num_read
    assert len(dataset.to_table(["id", "text"], field("id") == 77)) == 1
    assert (source.scans, [t.tolist() for t in source.takes]) == ([range(70, 80)], [[77]])
    assert source.selections == {(("id", None),), (("text", None),)}


def test_what_bypasses_a_datasets_methods_fails_and_its_advice_works(snap, tmp_path):
    dataset = snap.select("id").to_dataset()
    with pytest.raises(OSError, match=r"scanner\(\).to_reader\(\)"):
        ds.Scanner.from_dataset(dataset).to_table()
    ds.write_dataset(dataset.scanner().to_reader(), tmp_path / "files", format="parquet")
    assert ds.dataset(tmp_path / "files").count_rows() == COUNT
    assert snapshot.write(tmp_path / "copy", dataset.filter(field("id") < 5)) == 5


def test_a_dataset_closes_with_its_snapshot(snap):
    with snap.select("id") as view:
        dataset = view.to_dataset()
    with pytest.raises(ValueError, match="closed"):
        dataset.to_table()


@pytest.mark.parametrize("nan", [np.nan, -np.nan, np.float32("nan")])
@pytest.mark.parametrize("compare", [operator.lt, operator.le, operator.gt, operator.eq])
def test_nothing_compares_with_nan(snap, compare, nan):
    condition = compare(field("real"), nan)
    assert (len(snap.filter(condition)), len(snap.filter(~condition))) == (0, COUNT)


def test_a_masked_value_is_a_null(snap):
    def is_small(columns):
        return np.ma.masked_equal(columns["id"], 1) < 3

    assert snap.filter(is_small).indices.tolist() == [0, 2]
    assert snap.subset(is_small(snap[:])).indices.tolist() == [0, 2]
    with pytest.raises(TypeError, match="compressed"):
        snap.subset(indices := np.ma.masked_equal([0, 1, 2], 1))
    assert snap.subset(indices.compressed()).indices.tolist() == [0, 2]
