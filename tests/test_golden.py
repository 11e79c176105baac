"""What a release left on disk besides finished snapshots: runs, receipts, caches and pickles."""

import pickle
import shutil
from datetime import timedelta

import pytest

import snapshot
from snapshot.errors import CorruptError, UnfinalizedError
from tests.golden import FOLDER, constructed_values, numbered
from tests.support import assert_same, contents


@pytest.fixture
def copy_of(tmp_path):
    """Copies a golden folder as a clone does: to another place, and with new times."""
    return lambda name: shutil.copytree(FOLDER / name, tmp_path / name, copy_function=shutil.copy)


def unpickled(name):
    return pickle.loads((FOLDER / f"pickles/{name}.pickle").read_bytes())


def assert_holds(path, records):
    assert snapshot.validate(path).ok
    assert_same(list(snapshot.open(path)), records)


def test_an_interrupted_run_is_read_only_on_request(copy_of):
    path = copy_of("interrupted")
    with pytest.raises(UnfinalizedError):
        snapshot.open(path)
    assert_same(list(snapshot.open(path, allow_unfinalized=True)), numbered(0, 30))


def test_an_interrupted_run_resumes(copy_of):
    path = copy_of("interrupted")
    with snapshot.Writer(path, resume=True, attrs={"note": "é"}) as writer:
        assert writer.num_resumed == 20
        for record in numbered(20, 40):
            writer.write(record)
    assert_holds(path, numbered(0, 40))


def test_an_interrupted_run_is_recovered(copy_of, tmp_path):
    recovery = snapshot.recover(copy_of("interrupted"), tmp_path / "saved")
    assert recovery.num_records == 30
    assert_holds(tmp_path / "saved", numbered(0, 30))
    assert snapshot.open(tmp_path / "saved").attrs == {"note": "é"}


def test_an_interrupted_append_resumes(copy_of):
    path = copy_of("interrupted_append")
    assert_holds(path, numbered(0, 5))
    with snapshot.Writer(path, mode="append", resume="second") as writer:
        assert writer.num_resumed == 15
        for record in numbered(20, 40):
            writer.write(record)
    assert_holds(path, numbered(0, 40))


def test_shards_named_by_part_are_read():
    assert_holds(FOLDER / "parts", numbered(0, 10))


def test_parts_are_recovered_without_their_manifest(copy_of, tmp_path):
    path = copy_of("parts")
    (path / "snapshot.metadata").unlink()
    snapshot.recover(path, tmp_path / "saved")
    assert_holds(tmp_path / "saved", numbered(0, 10))


def test_gc_removes_only_the_attempt_that_was_not_committed(copy_of):
    path = copy_of("parts")
    assert snapshot.gc(path, older_than=timedelta(0)) == unpickled("cleanup")
    assert_holds(path, numbered(0, 10))


@pytest.mark.parametrize("has_metadata", [True, False])
def test_fields_keep_their_attrs(copy_of, tmp_path, has_metadata):
    path = copy_of("labelled")
    if not has_metadata:
        for file in list(path.rglob("*.metadata")):
            file.unlink()
        snapshot.recover(path, path := tmp_path / "saved")
    snap = snapshot.open(path)
    label = snapshot.Field("int64", attrs={"names": ["cat", "dög"]})
    width = snapshot.Field("float32", attrs={"unit": "px", "range": {"most": 1.5}})
    assert snap.schema == snapshot.Schema({"label": label, "boxes": [{"width": width}]})
    assert snap.schema["label"].attrs == label.attrs
    assert list(snap) == [{"label": 1, "boxes": [{"width": 0.5}]}, {"label": 0, "boxes": []}]


def receipts_from_text(folder):
    return list(map(snapshot.Part.from_text, (folder / "receipts.txt").read_text().splitlines()))


def receipts_from_pickle(folder):
    return pickle.loads((folder / "receipts.pickle").read_bytes())


@pytest.mark.parametrize("load", [receipts_from_text, receipts_from_pickle])
def test_receipts_are_committed_together_with_a_new_one(copy_of, load):
    folder = copy_of("awaiting_commit")
    path, parts = folder / "snapshot", load(folder)
    found = [(part.run, part.index, part.num_records) for part in parts]
    assert found == [("job", 0, 2), ("job", 1, 8), ("job", 2, 0)]
    parts.append(snapshot.write_part(path, numbered(10, 12), run="job", index=3))
    assert snapshot.commit(path, parts) == 12
    assert_holds(path, numbered(0, 12))


@pytest.mark.parametrize(
    ("key", "inputs", "first"),
    [("v1 é", [], 0), ("", ["inputs"], 3), ("v2", ["inputs/a.txt"], 6)],
)
def test_a_cache_entry_is_served(copy_of, key, inputs, first):
    folder = copy_of("cache")
    inputs = [folder / name for name in inputs]
    with snapshot.cache(folder / "root", pytest.fail, key=key, inputs=inputs) as snap:
        assert_same(list(snap), numbered(first, first + 3))


def test_gc_knows_the_entries_of_a_cache(copy_of):
    root = copy_of("cache") / "root"
    assert len(snapshot.gc(root, older_than=timedelta(0)).removed) == 3
    assert not any(name.endswith(".shard") for name in contents(root))


@pytest.mark.parametrize("name", sorted(constructed_values().keys() - {"error"}))
def test_a_pickle_equals_the_value_made_today(name):
    loaded, expected = unpickled(name), constructed_values()[name]
    assert_same(loaded, expected)
    assert repr(loaded) == repr(expected)
    assert_same(pickle.loads(pickle.dumps(loaded)), expected)


def test_pickled_fields_type_a_snapshot(tmp_path):
    schema = {"dense": unpickled("field"), "ragged": unpickled("ragged_field")}
    record = {"dense": [[1, 2, 3], [4, 5, 6]], "ragged": snapshot.Ragged([[1, 2]], [[0, 1]])}
    snapshot.write(tmp_path, [record], schema=schema)
    snap = snapshot.open(tmp_path)
    assert snap.schema == snapshot.Schema(schema)
    assert snap[0]["dense"].tolist() == record["dense"]
    assert snap[0]["ragged"].to_list() == [[[1, 2]]]


def test_a_pickled_schema_keeps_its_arrow_types(tmp_path):
    table = snapshot.open(FOLDER / "table")
    snapshot.write(tmp_path, list(table), schema=unpickled("arrow_schema"))
    assert snapshot.open(tmp_path).to_arrow().equals(table.to_arrow())


def test_a_pickled_error():
    error = unpickled("error")
    assert type(error) is CorruptError
    assert str(error) == "a.shard, byte 7, records 2 to 4: bad"


def test_pickled_metadata():
    assert unpickled("metadata") == snapshot.open(FOLDER / "parts").metadata


def test_a_pickled_recovery(tmp_path):
    recovery = unpickled("recovery")
    assert type(recovery) is type(snapshot.recover(FOLDER / "parts", tmp_path))
    assert (recovery.num_records, recovery.lost, recovery.run) == (9, (range(1),), "job")
    assert not recovery.ok
    assert [problem.records for problem in recovery.problems] == [range(1)]
