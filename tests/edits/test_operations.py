"""What each operation writes, and what it refuses."""

import shutil
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import snapshot
from snapshot.errors import (
    ConflictError,
    CorruptError,
    ExistsError,
    LockedError,
    NotFoundError,
    SchemaError,
    UnsupportedError,
)
from tests.durability.jobs import damage_record, last_run, read, write
from tests.golden import FOLDER, numbered
from tests.support import assert_same, contents

LABEL = snapshot.Field("int8", attrs={"names": ["cat", "dog"]})


@pytest.fixture
def data(path):
    """Three shards of ten records."""
    for start in range(0, 30, 10):
        ids = np.arange(start, start + 10)
        schema = {"id": snapshot.Field("int64"), "label": LABEL}
        snapshot.write(path, {"id": ids, "label": ids % 2}, mode="append", schema=schema)
    return path


def new_shards(path, change, **options):
    """The records of each shard that an edit adds. It must change no file but the metadata."""
    before = contents(path)
    with snapshot.edit(path, **options) as edit:
        change(edit)
    after = contents(path)
    assert [name for name in before if after[name] != before[name]] in ([], ["snapshot.metadata"])
    return [name for name in after.keys() - before.keys() if name.endswith(".shard")]


@pytest.mark.parametrize(
    "change",
    [
        lambda edit: edit.drop_fields("label"),
        lambda edit: edit.rename_fields({"label": "id", "id": "label"}),
        lambda edit: edit.delete(pc.field("id") < 13),
        lambda edit: edit.restore(1),
        lambda edit: edit.attrs.update(source="crawl"),
    ],
)
def test_most_operations_write_no_shard(data, change):
    assert new_shards(data, change) == []
    assert [revision.number for revision in snapshot.history(data)] == [1, 2, 3, 4]


def test_an_update_writes_one_field_of_the_shards_that_it_touches(data, scratch):
    (name,) = new_shards(data, lambda edit: edit.update([17, 12], {"label": np.array([5, 7])}))
    snapshot.write(scratch / "field", snapshot.open(data).select("label").subset(range(10, 20)))
    (alone,) = scratch.glob("field/*/*.shard")
    assert abs((data / name).stat().st_size - alone.stat().st_size) < 128
    snap = snapshot.open(data)
    assert snap[11:18]["label"].tolist() == [1, 7, 1, 0, 1, 0, 5]
    assert snap.schema["label"] == LABEL


def test_a_new_field_holds_nothing_for_deleted_records(path):
    noise = np.random.default_rng(0).integers(256, size=(1000, 1000), dtype=np.uint8)
    snapshot.write(path, {"id": np.arange(2000)})
    new_shards(path, lambda edit: edit.delete(slice(0, None, 2)))
    (name,) = new_shards(path, lambda edit: edit.add_fields({"noise": noise}))
    assert (path / name).stat().st_size < 1.01 * noise.nbytes


def test_a_function_gets_the_fields_that_it_reads_in_batches(data):
    given = []

    def square(columns):
        given.append((list(columns), len(columns["id"])))
        return pa.table({"square": columns["id"] ** 2})

    calls = []
    with snapshot.edit(data, progress=lambda *call: calls.append(call)) as edit:
        edit.delete([0, 15])
        edit.add_fields(square, reads=["id"], batch_size=12)
    assert given == [(["id"], 12), (["id"], 12), (["id"], 4)]
    assert calls == [(12, 28), (24, 28), (28, 28)]
    assert all(record["square"] == record["id"] ** 2 for record in snapshot.open(data))


def test_a_dropped_name_can_be_used_again_and_attrs_follow_a_rename(data):
    with snapshot.edit(data) as edit:
        edit.rename_fields({"label": "animal"})
        edit.drop_fields("id")
        edit.add_fields({"id": ["x"] * 30, "label": np.ones(30, np.float32)})
    snap = snapshot.open(data)
    assert snap.schema["animal"] == LABEL
    assert_same(snap[3], {"animal": np.int8(1), "id": "x", "label": np.float32(1)})


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        (lambda e: e.add_fields({"x": range(29)}), SchemaError, "30 records, but 29 values"),
        (lambda e: e.add_fields({"x": range(31)}), SchemaError, "30 records, but 31 values"),
        (lambda e: e.add_fields({"x": bytes(999)} for _ in count()), SchemaError, "more values"),
        (lambda e: e.add_fields({"id": range(30)}), SchemaError, "'id' is taken"),
        (lambda e: e.add_fields(np.arange(30)), SchemaError, "come in a dict"),
        (lambda e: e.add_fields(lambda c: {"x": c["id"][1:]}), SchemaError, "but returned 29"),
        (lambda e: e.add_fields(lambda c: c), SchemaError, "'id' is taken"),
        (lambda e: e.add_fields(lambda c: 1 / 0), ZeroDivisionError, "division"),
        (lambda e: e.add_fields({"x": range(30)}, reads=["id"]), TypeError, "for a function"),
        (lambda e: e.add_fields(dict, engine="spark"), ValueError, "engine is"),
        (lambda e: e.drop_fields("id", "label"), SchemaError, "no field"),
        (lambda e: e.drop_fields("nope"), KeyError, "nope"),
        (lambda e: e.rename_fields({"id": "label"}), SchemaError, "'label' is taken"),
        (lambda e: e.rename_fields({"id": "x", "label": "x"}), SchemaError, "'x' is taken"),
        (lambda e: e.delete([30]), IndexError, "out of range"),
        (lambda e: e.delete(3), TypeError, "delete takes indices"),
        (lambda e: e.update([1, 1], {"label": [0, 1]}), ValueError, "1 is given twice"),
        (lambda e: e.update([1, 2], {"label": [0]}), ValueError, "2 indices, but 1"),
        (lambda e: e.update([1], {"label": [300]}), SchemaError, "300"),
        (lambda e: e.update([1], {"label": np.array([300])}), SchemaError, "300"),
        (lambda e: e.update([1], {"label": np.array([0.5])}), SchemaError, "label"),
        (lambda e: e.update([1], {"label": ["cat"]}), SchemaError, "label"),
        (lambda e: e.update([1], {"nope": [0]}), KeyError, "nope"),
        (lambda e: e.restore(9), NotFoundError, "no revision 9"),
        (lambda e: e.restore("v1"), NotFoundError, "no tag 'v1'"),
        (lambda e: e.attrs.update(bad=object()), TypeError, "JSON"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(data, change, error, words):
    before = contents(data), sorted(data.iterdir())
    with pytest.raises(error, match=words), snapshot.edit(data) as edit:
        edit.delete([])
        change(edit)
    assert (contents(data), sorted(data.iterdir())) == before


def test_an_edit_goes_on_after_a_refusal_and_not_after_its_block(data):
    with snapshot.edit(data) as edit:
        with pytest.raises(SchemaError):
            edit.add_fields({"x": range(29)})
        edit.add_fields({"x": range(30)})
        with pytest.raises(LockedError):
            snapshot.edit(data)
    assert snapshot.open(data)[29]["x"] == 29
    with pytest.raises(ValueError, match="closed"):
        edit.delete([0])


def test_records_that_are_not_dicts_can_be_deleted_and_compacted(path):
    snapshot.write(path, [(n, f"{n}") for n in range(5)])
    with snapshot.edit(path) as edit:
        with pytest.raises(SchemaError, match="dicts, but each is tuple of 2"):
            edit.add_fields({"x": range(5)})
        edit.delete([1, -1])
        assert [text for _, text in edit.snapshot] == ["0", "2", "3"]
        edit.compact()
    assert [text for _, text in snapshot.open(path)] == ["0", "2", "3"]


def test_a_snapshot_without_records_still_takes_fields_and_appends(data):
    with snapshot.edit(data) as edit:
        edit.delete(slice(None))
        edit.add_fields(lambda columns: {"half": columns["id"] / 2})
    snapshot.write(data, [{"id": 3, "label": 0, "half": 1.5}], mode="append")
    assert [record["half"] for record in snapshot.open(data)] == [1.5]


def test_compact_leaves_sound_shards_alone(data):
    new_shards(data, lambda edit: edit.delete([25]))
    assert len(new_shards(data, lambda edit: edit.compact(), max_shard_bytes=5000)) == 1
    assert len(new_shards(data, lambda edit: edit.compact())) == 1
    assert new_shards(data, lambda edit: edit.compact()) == []
    assert [r.operation for r in snapshot.history(data)][3:] == ["delete", "compact", "compact"]
    assert snapshot.open(data)[:]["id"].tolist() == [*range(25), *range(26, 30)]


def test_the_block_order_survives_a_new_field(path):
    def order():
        batches = snapshot.open(path).batches(5000, shuffle="block")
        return np.concatenate([batch["id"] for batch in batches]).tolist()

    snapshot.write(path, {"id": np.arange(10_000)})
    before = order()
    new_shards(path, lambda edit: edit.add_fields({"wide": np.zeros((10_000, 4000), np.uint8)}))
    assert order() == before


def test_an_open_reader_keeps_its_revision_and_undoes_an_edit_only_on_purpose(data):
    snap = snapshot.open(data)
    new_shards(data, lambda edit: (edit.delete([0]), edit.compact()))
    assert (snap.revision, snap.subset([0]).revision, snap[0]["id"]) == (3, 3, 0)
    with pytest.raises(ConflictError):
        snapshot.write(data, snap, mode="overwrite")
    assert snapshot.write(data, snapshot.open(data, revision=3), mode="overwrite") == 30


def test_damage_is_reported_at_the_records_that_a_reader_counts(path):
    write(path, range(27))
    damage_record(last_run(path), 13)
    new_shards(path, lambda edit: edit.delete([0, 1, 12]))
    snap = snapshot.open(path)
    for reading in (lambda: snap[10], lambda: snap.take([3, 10]), lambda: list(snap)):
        with pytest.raises(CorruptError) as caught:
            reading()
        assert caught.value.records == range(10, 12)
    report = snapshot.validate(path)
    assert ([p.records for p in report.problems], report.num_records) == ([range(10, 12)], 22)


def test_parts_that_an_edit_has_replaced_are_not_committed_again(path):
    write(path, range(3))
    part = snapshot.write_part(path, snapshot.open(path).subset([2]), run="job", index=0)
    snapshot.commit(path, [part], mode="append")
    new_shards(path, lambda edit: edit.delete([3]))
    snapshot.commit(path, [part], mode="append")
    assert read(path) == [0, 1, 2]


def test_a_job_that_has_committed_is_still_known_after_an_edit(path):
    write(path, range(5), resume="job", graph_hash="v1")
    new_shards(path, lambda edit: edit.delete([0]))
    write(path, range(5), resume="job", graph_hash="v1")
    assert read(path) == [1, 2, 3, 4]
    with pytest.raises(ExistsError):
        write(path, range(5), resume="job", graph_hash="v2")


def test_a_released_snapshot_is_edited_in_place(path):
    shutil.copytree(FOLDER / "parts", path)
    before = snapshot.history(path)
    new_shards(path, lambda edit: edit.delete([0]))
    assert snapshot.history(path)[:-1] == before
    assert_same(list(snapshot.open(path)), numbered(1, 10))
    assert_same(list(snapshot.open(path, revision=before[-1].number)), numbered(0, 10))


def test_tensorflows_folders_are_refused(path):
    snapshot.write(path, [1, 2], format="tensorflow")
    assert snapshot.open(path).revision is None
    for call in (snapshot.edit, snapshot.history, lambda at: snapshot.open(at, revision=1)):
        with pytest.raises(UnsupportedError, match="snapshot convert"):
            call(path)


def test_a_null_record_cannot_follow_changed_fields(data):
    with snapshot.edit(data) as edit:
        edit.rename_fields({"id": "key"})
    with pytest.raises(SchemaError, match="cannot be None"):
        snapshot.write(data, [None], mode="append")
    assert len(snapshot.open(data)) == 30


def test_update_names_itself_when_given_one_index(data):
    with snapshot.edit(data) as edit, pytest.raises(TypeError, match="update takes indices"):
        edit.update(1, {"label": 0})


@pytest.mark.parametrize(
    ("other_bytes", "engine", "is_compressed"),
    [(8, None, True), (200, None, False), (200, "processes", False)],
)
def test_a_new_field_is_compressed_unless_it_is_small(path, other_bytes, engine, is_compressed):
    length = 8000
    other = np.random.default_rng(0).integers(256, size=(length, other_bytes), dtype=np.uint8)
    snapshot.write(path, {"other": other})

    def flags(columns):
        return {"flag": columns["other"][:, 0] < 8}

    with snapshot.edit(path) as edit:
        edit.add_fields(flags, batch_size=length, engine=engine)
    (shard,) = path.glob("edit-*/*.shard")
    assert (shard.stat().st_size < length) == is_compressed
    assert_same(snapshot.open(path).select("flag")[:], flags({"other": other}))


@pytest.mark.parametrize("dtype", ["float32", "datetime64[s]"])
def test_a_scan_drops_deleted_rows_from_large_batches(path, dtype):
    values = np.arange(1 << 20).astype(dtype).reshape(-1, 16, 16)
    snapshot.write(path, {"x": values}, compression="none")
    with snapshot.edit(path) as edit:
        edit.delete(slice(None, None, 100))
    assert_same(snapshot.open(path)[:], {"x": np.delete(values, slice(None, None, 100), axis=0)})
