"""Revisions, tags, and what `gc` and `recover` make of them."""

import os
from datetime import UTC, datetime, timedelta

import pytest

import snapshot
from snapshot.errors import CorruptError, ExistsError, NotFoundError
from tests.durability.jobs import damage_record, flip, last_run, read, record, write
from tests.durability.test_gc import NOW, age
from tests.support import contents


def delete(path, rows, *, compact=False):
    with snapshot.edit(path) as edit:
        edit.delete(rows)
        if compact:
            edit.compact()


def numbers(path):
    return [revision.number for revision in snapshot.history(path)]


def append_many(path, count):
    """With metadata so large that most of its copies are differences."""
    notes = {"notes": os.urandom(2500).hex()}
    for number in range(count):
        write(path, [number], mode="append", attrs=None if number else notes)


def test_the_history_tells_each_commit(path):
    write(path, range(5))
    write(path, range(5, 8), mode="append")
    with snapshot.edit(path, message="tidy") as edit:
        edit.delete([0])
        edit.attrs["clean"] = True
    assert snapshot.tag(path, "v1") == 3
    write(path, range(2), mode="overwrite")
    history = snapshot.history(path)
    assert [(r.number, r.operation, r.message, r.num_records, r.tags) for r in history] == [
        (1, "create", "", 5, ()),
        (2, "append", "", 8, ()),
        (3, "delete, attrs", "tidy", 7, ("v1",)),
        (4, "overwrite", "", 2, ()),
    ]
    assert sorted(times := [revision.time for revision in history]) == times
    assert timedelta(0) <= datetime.now(UTC) - times[0] < timedelta(hours=1)
    assert snapshot.open(path, revision="v1").attrs == {"clean": True}
    with pytest.raises(ExistsError, match="untag it first"):
        snapshot.tag(path, "v1")


def test_gc_keeps_what_was_replaced_recently(path):
    write(path, range(5))
    delete(path, [0])
    age(path, days=5)
    delete(path, [0], compact=True)
    snapshot.gc(path)
    assert (numbers(path), read(path, revision=2)) == ([2, 3], [1, 2, 3, 4])
    with pytest.raises(NotFoundError, match="revision 1 was removed by gc"):
        snapshot.open(path, revision=1)
    age(path, days=2)
    snapshot.gc(path)
    assert (numbers(path), len(list(path.iterdir()))) == ([3], 2)


def test_a_deleted_record_is_really_gone_unless_a_tag_holds_it(path):
    def is_stored():
        return any(b"zzz secret" in data for data in contents(path).values())

    texts = [f"some text about {n}" for n in range(200)]
    snapshot.write(path, {"text": [*texts, "zzz secret"]}, compression="none")
    snapshot.tag(path, "v1")
    with snapshot.edit(path, compression="none") as edit:
        edit.add_fields(lambda columns: {"copy": columns["text"]})
    delete(path, [200], compact=True)
    assert "the tag 'v1' holds it" in snapshot.gc(path, older_than=NOW).kept.values()
    assert is_stored()
    snapshot.untag(path, "v1")
    assert snapshot.gc(path, older_than=NOW).kept == {}
    assert not is_stored()


def test_gc_leaves_alone_what_an_edit_is_restoring(path):
    write(path, range(5))
    write(path, range(2), mode="overwrite")
    with snapshot.edit(path) as edit:
        edit.restore(1)
        assert not snapshot.gc(path, older_than=NOW).removed
    snapshot.gc(path, older_than=NOW)
    assert read(path) == [*range(5)]


def test_many_appends_leave_small_copies_that_all_open(path):
    append_many(path, 40)
    sizes = [copy.stat().st_size for copy in path.glob("*/commit-*")]
    assert sum(size > 500 for size in sizes) == 17
    assert all(read(path, revision=n) == [*range(n)] for n in (1, 9, 23, 39))
    assert numbers(path) == [*range(1, 41)]


def test_a_tagged_revision_outlives_those_that_its_copy_built_on(path):
    append_many(path, 19)
    snapshot.tag(path, "v1", 18)
    write(path, [19], mode="append")
    write(path, [20], mode="append")
    snapshot.gc(path, older_than=NOW)
    assert (numbers(path), read(path, revision="v1")) == ([18, 21], [*range(18)])
    (copy,) = path.glob("*/commit-00000018.metadata")
    flip(copy, 30)
    before = contents(path)
    with pytest.raises(CorruptError, match="revision 18 is damaged"):
        snapshot.gc(path, older_than=NOW)
    assert contents(path) == before


@pytest.mark.parametrize("damaged", [None, 17, 19])
def test_recover_follows_differences_and_does_without_them(path, scratch, damaged):
    append_many(path, 19)
    (path / "snapshot.metadata").unlink()
    for copy in path.glob(f"*/commit-000000{damaged}.metadata"):
        flip(copy, 30)
    assert snapshot.recover(path, scratch / "saved").ok
    assert read(scratch / "saved") == [*range(19)]


def test_recover_loses_only_the_records_of_a_damaged_batch(path, scratch):
    write(path, range(27))
    with snapshot.edit(path, max_batch_bytes=300) as edit:
        edit.drop_fields("digest")
        edit.delete([0])
        edit.add_fields({"digest": [record(n)["digest"] for n in range(1, 27)]})
    damage_record(last_run(path), 10)
    result = snapshot.recover(path, scratch / "saved")
    (lost,) = result.lost
    assert (9 in lost, len(lost) <= 4, result.ok) == (True, True, False)
    assert read(scratch / "saved") == [n for n in range(1, 27) if n - 1 not in lost]


@pytest.mark.parametrize("damage", [lambda file: flip(file, -1), os.unlink])
def test_without_its_list_of_deleted_rows_a_shard_is_not_read(path, scratch, damage):
    write(path, range(27))
    first = last_run(path).name
    delete(path, [10])
    damage(*path.glob("*/*.deleted"))
    with pytest.raises(CorruptError, match="list of deleted rows"):
        read(path)
    assert [problem.records for problem in snapshot.validate(path).problems] == [range(9, 17)]
    result = snapshot.recover(path, scratch / "saved")
    assert (read(scratch / "saved"), result.lost) == ([*range(9), *range(18, 27)], (range(9, 17),))
    assert f"--run {first}" in result.problems[0].message
    result = snapshot.recover(path, scratch / "all", run=first)
    assert read(scratch / "all") == [*range(27)]
    assert "any that it deleted are back" in result.problems[0].message


@pytest.mark.parametrize("compact", [False, True])
@pytest.mark.parametrize("appended", [0, 3])
@pytest.mark.parametrize("gone", ["*/commit-00000002.metadata", "*/commit-*"])
def test_recover_says_so_if_a_deleted_record_is_back(path, scratch, gone, appended, compact):
    write(path, range(5))
    delete(path, [0], compact=compact)
    if appended:
        write(path, range(5, 5 + appended), mode="append")
    for file in [path / "snapshot.metadata", *path.glob(gone)]:
        file.unlink()
    result = snapshot.recover(path, scratch / "saved")
    saved = read(scratch / "saved")
    assert saved in ([*range(5 + appended)], [*range(1, 5 + appended)])
    assert 0 not in saved or any("deleted are back" in p.message for p in result.problems)


@pytest.mark.parametrize(
    "change",
    [
        lambda edit: edit.restore(1),
        lambda edit: edit.drop_fields("text"),
        lambda edit: edit.rename_fields({"id": "text", "text": "id"}),
        lambda edit: edit.update([0], {"id": [7]}),
    ],
    ids=["restore", "drop", "rename", "update"],
)
def test_recover_fails_an_edit_whose_metadata_is_lost(path, scratch, change):
    snapshot.write(path, {"id": [0], "text": ["a"]})
    snapshot.write(path, {"id": [1], "text": ["b"]}, mode="append")
    with snapshot.edit(path) as edit:
        change(edit)
    snapshot.tag(path, "before", 2)
    snapshot.gc(path, older_than=timedelta(0))
    for file in [path / "snapshot.metadata", *path.glob("edit-*/*.metadata")]:
        file.unlink()
    recovery = snapshot.recover(path, scratch / "saved")
    assert not recovery.ok
    assert "without this edit" in recovery.problems[-1].message
