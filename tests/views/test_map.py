"""`map`: when and where the function runs, its results' type, and its failures."""

import multiprocessing
import operator
import threading
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

import snapshot
from snapshot import Field, Schema
from snapshot.errors import FunctionError, SchemaError
from tests.views.support import stored

READS = [
    list,
    operator.itemgetter(70),
    operator.itemgetter(slice(None)),
    lambda view: view.take([3, 70]),
    lambda view: list(view.subset(slice(None, None, 2))),
    lambda view: list(view.batches(8, shuffle="block")),
    lambda view: view.to_arrow(),
    lambda view: view.to_pandas(),
]


@pytest.fixture(scope="module")
def snap(tmp_path_factory):
    path = tmp_path_factory.mktemp("map")
    records = (
        {"id": n, "note": None if n == 150 else "x", "tokens": [1] * (2 + n // 100)}
        for n in range(200)
    )
    snapshot.write(path, records)
    return snapshot.open(path, threads=2)


def test_the_function_runs_on_threads_and_only_for_records_that_are_read(snap):
    calls = []

    def note(record):
        calls.append((int(record["id"]), threading.current_thread()))
        return record["id"]

    view = snap.map(note, schema=Field("int64"))
    assert not calls and len(view) == 200
    assert list(view.subset(slice(0, None, 2))) == list(range(0, 200, 2))
    assert sorted(index for index, _ in calls) == list(range(0, 200, 2))
    assert threading.current_thread() not in {thread for _, thread in calls}
    calls.clear()
    assert sum(map(len, view.batches(10, shuffle="block", world_size=4))) == len(calls) == 50


@pytest.mark.parametrize("batched", [False, True])
def test_fields_that_pass_through_keep_their_types(snap, batched):
    def add_half(record):
        record["id"] = record["id"] / 2
        return record

    view = snap.map(add_half, batched=batched)
    assert view.schema == Schema(
        {key: snap.schema[key] for key in snap.schema} | {"id": Field("f8")}
    )
    assert (view[150]["id"], view[150]["note"], len(view[150]["tokens"])) == (75, None, 3)


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("kind", [ValueError, IndexError, StopIteration])
def test_an_exception_names_its_record_and_is_not_taken_for_damage(snap, read, batched, kind):
    def fail(record):
        if np.any(record["id"] == 70):
            raise kind("no good")
        return record

    view = snap.map(fail, batched=batched)
    with pytest.raises(FunctionError, match=f"record 70: .*{kind.__name__}: no good") as caught:
        read(view)
    assert isinstance(caught.value.__cause__, kind)


@pytest.mark.parametrize("batched", [False, True])
def test_a_result_that_does_not_fit_names_its_record_and_the_cure(snap, batched):
    def double(record):
        return [tokens * 2 for tokens in record["tokens"]] if batched else record["tokens"] * 2

    with pytest.raises(SchemaError, match=r"record 100: .*shape \(3,\).*schema="):
        list(snap.map(double, batched=batched))
    view = snap.map(double, batched=batched, schema=Field("int32", (None,)))
    assert view[100].tolist() == [2, 2, 2] and view[100].dtype == np.int32


def test_columns_may_be_arrow_arrays_but_not_of_another_length(snap):
    view = snap.map(lambda columns: {"note": pa.array(columns["note"])}, batched=True)
    assert view[3] == {"note": "x"}
    with pytest.raises(SchemaError, match="given 16 records, but returned 15"):
        snap.map(lambda columns: columns["id"][1:], batched=True)
    with pytest.raises(TypeError, match="map takes a function"):
        snap.map("id")


def test_a_map_has_its_own_metadata(tmp_path):
    view = stored(tmp_path, [{"a": 1}], graph_hash="made").map(lambda record: 0.5)
    assert (view.metadata.graph_hash, view.metadata.dtype) == ("", (2,))


def test_a_lambda_reaches_a_spawned_worker(snap):
    offset = 1000
    view = snapshot.concat([snap.shuffle().map(lambda record: record["id"] + offset)] * 2)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(list, view).result() == list(view)
