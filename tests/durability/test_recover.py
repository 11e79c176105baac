import errno
import json
import os
import shutil
from datetime import timedelta
from itertools import chain
from random import Random

import numpy as np
import pyarrow as pa
import pytest

import snapshot
from snapshot._cli import main
from snapshot._storage import local
from snapshot.errors import ExistsError, NotFoundError, StorageError
from tests.durability.jobs import (
    SMALL,
    Job,
    Store,
    damage_record,
    flip,
    interrupt,
    last_run,
    read,
    record,
    shards,
    write,
)
from tests.support import contents

ALL = [*range(27)]  # three shards of three batches of three records


@pytest.fixture
def target(scratch):
    return scratch / "saved"


@pytest.fixture
def recover(path, target):
    """Recovers, checks what must always hold, and gives the numbers saved and the result."""

    def recover(**options):
        shutil.rmtree(target, ignore_errors=True)
        before = contents(path)
        result = snapshot.recover(path, target, threads=1, **options)
        assert contents(path) == before
        saved = read(target)
        assert len(saved) == result.num_records
        assert not (result.lost and result.ok)
        return saved, result

    return recover


def remove(folder, pattern):
    for file in list(folder.rglob(pattern)):
        file.unlink()


def without(*lost):
    return [number for number in ALL if number not in chain(*lost)]


# What is removed, from nothing to all but the shards.
METADATA = ["nothing", "snapshot.metadata", "*.metadata"]


def test_a_whole_snapshot_is_copied_with_its_schema_and_attributes(path, target):
    table = pa.table(
        {
            "kind": pa.array(["b", None, "a"]).dictionary_encode(),
            "time": pa.array([1, 2, 3], pa.timestamp("ms", "Europe/Paris")),
        }
    )
    snapshot.write(path, table, attrs={"split": "train"}, graph_hash="v3")
    calls = []
    result = snapshot.recover(path, target, progress=lambda *call: calls.append(call))
    assert (result.ok, result.num_records, result.problems, calls[-1]) == (True, 3, (), (3, 3))
    with snapshot.open(path) as old, snapshot.open(target) as new:
        assert new.to_arrow().equals(old.to_arrow())
        assert (new.schema, new.attrs, new.metadata.graph_hash) == (old.schema, old.attrs, "v3")
    remove(path, "*.metadata")
    snapshot.recover(path, target, mode="overwrite")
    with snapshot.open(target) as new:
        assert new.to_arrow().schema.types == table.schema.types


@pytest.mark.parametrize("gone", METADATA)
def test_damage_in_mid_file_costs_only_its_batches(path, recover, gone):
    write(path, ALL)
    run = last_run(path)
    damage_record(run, 4)
    damage_record(run, 13)
    damage_record(run, 15)
    flip(shards(run)[1], -3)  # the index
    remove(path, gone)
    saved, result = recover()
    assert result.lost == (range(3, 6), range(12, 18))
    assert saved == without(*result.lost)
    errors = [problem for problem in result.problems if problem.severity == "error"]
    assert [error.records for error in errors] == [range(3, 6), range(12, 15), range(15, 18)]


@pytest.mark.parametrize("gone", ["nothing", "*.metadata"])
def test_damage_anywhere_costs_at_most_a_batch_and_is_reported(path, recover, gone):
    write(path, ALL[:18])
    shard = shards(last_run(path))[1]
    remove(path, gone)
    for offset in range(0, shard.stat().st_size, 37):
        flip(shard, offset)
        saved, result = recover()
        assert sorted(chain(saved, *result.lost)) == ALL[:18], offset
        assert len(saved) >= 15, offset
        assert any(problem.file == str(shard) for problem in result.problems), offset
        flip(shard, offset)


@pytest.mark.parametrize("gone", ["nothing", "*.metadata"])
@pytest.mark.parametrize("number", [0, 1, 2])
def test_a_shard_cut_anywhere_keeps_its_whole_batches(path, recover, gone, number):
    write(path, ALL)
    shard = shards(last_run(path))[number]
    remove(path, gone)
    for size in range(shard.stat().st_size - 1, -1, -293):
        os.truncate(shard, size)
        saved, result = recover()
        assert set(without(range(9 * number, 9 * number + 9))) <= set(saved)
        if gone == "nothing" or number < 2:
            assert saved == without(*result.lost)
        else:  # nothing is left to say how long it was
            assert (saved, result.ok) == (ALL[: len(saved)], False)
    assert len(saved) == 18


@pytest.mark.parametrize("gone", METADATA)
@pytest.mark.parametrize("missing", [[0], [1], [0, 1]])
def test_missing_shards_are_numbered(path, recover, gone, missing):
    write(path, ALL)
    for shard in [shards(last_run(path))[number] for number in missing]:
        shard.unlink()
    remove(path, gone)
    saved, result = recover()
    assert result.lost == (range(9 * missing[0], 9 * missing[-1] + 9),)
    assert saved == without(*result.lost)


@pytest.mark.parametrize("gone", METADATA)
def test_a_damaged_header_costs_nothing_while_the_names_are_known(path, recover, gone):
    write(path, ALL)
    flip(shards(last_run(path))[0], 60)
    remove(path, gone)
    saved, result = recover()
    assert (saved, result.ok) == (ALL, True)


def test_a_shard_whose_names_nothing_knows_is_reported_lost(path, recover):
    write(path, range(3))
    flip(shards(last_run(path))[0], 60)
    remove(path, "*.metadata")
    saved, result = recover()
    assert (saved, result.lost) == ([], (range(3),))


def test_borrowed_names_never_swap_fields(path, target):
    orders = [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"b": 2, "a": 1}]
    parts = [snapshot.write_part(path, [r], run="job", index=i) for i, r in enumerate(orders)]
    snapshot.commit(path, parts)
    flip(shards(path / "job")[1], 60)
    assert snapshot.recover(path, target).ok
    assert list(snapshot.open(target)) == orders


@pytest.mark.parametrize(("gone", "broken"), [("nothing", 60), ("nothing", -3), ("*.metadata", -3)])
def test_another_snapshots_shard_is_not_taken_for_ours(path, scratch, recover, gone, broken):
    write(path, ALL)
    write(scratch / "other", range(100, 127))
    shard = shutil.copy(shards(last_run(scratch / "other"))[1], last_run(path))
    flip(last_run(path) / shard, broken)
    remove(path, gone)
    saved, result = recover()
    assert (saved, result.lost) == (without(range(9, 18)), (range(9, 18),))


def test_a_bad_sector_costs_only_its_batch(path, target, monkeypatch):
    rows = np.frombuffer(Random(0).randbytes(10 << 16), np.uint8).reshape(10, -1)
    snapshot.write(path, rows, max_batch_bytes=1 << 16)
    real, failure = local._UnmappedFile.read, errno.EIO

    def read(file, offset, size):
        if file.path.startswith(str(path)) and offset <= 220_000 < offset + size:
            error = StorageError("cannot read the file", file=file.path)
            error.errno = failure
            raise error
        return real(file, offset, size)

    monkeypatch.setattr(local._UnmappedFile, "read", read)
    assert snapshot.recover(path, target).lost == (range(3, 4),)
    assert np.array_equal(snapshot.open(target)[:], np.delete(rows, 3, axis=0))
    shutil.rmtree(target)
    failure = errno.ETIMEDOUT  # which says nothing about the data
    with pytest.raises(StorageError):
        snapshot.recover(path, target)
    assert not target.exists()


@pytest.fixture
def history(path):
    """The runs of a create, an overwrite and two appends, and of an abandoned overwrite."""
    found = []
    for mode, numbers in [
        ("create", range(100, 110)),
        ("overwrite", range(10)),
        ("append", range(10, 20)),
        ("append", range(20, 27)),
    ]:
        write(path, numbers, mode=mode)
        found.append(last_run(path))
    return [*found, interrupt(path, range(200, 205), mode="overwrite")]


@pytest.mark.parametrize("lost_copies", [[], [3], [2, 3], [0, 1, 2, 3]])
def test_overwritten_and_abandoned_runs_are_left_out(path, recover, history, lost_copies):
    flip(path / "snapshot.metadata", 30)
    for number in lost_copies:
        remove(history[number], "commit-*")
    saved, result = recover()
    assert (saved, result.ok, result.run) == (ALL, True, history[3].name)
    assert set(result.other_runs) == {history[0].name, history[4].name}


def test_any_run_can_be_asked_for(recover, history):
    assert recover(run=history[0].name)[0] == [*range(100, 110)]
    assert recover(run=history[2].name)[0] == [*range(20)]
    assert recover(run=history[4].name)[0] == [*range(200, 205)]
    with pytest.raises(ValueError, match=history[1].name):
        recover(run="../elsewhere")


def test_a_damaged_copy_still_proves_the_commit(path, recover):
    write(path, range(100, 110))
    write(path, ALL, mode="overwrite")
    flip(next(last_run(path).glob("commit-*")), 30)
    remove(path, "snapshot.metadata")
    assert recover()[0] == ALL


def test_where_lineage_leaves_a_choice_the_candidates_are_listed(path, target, recover):
    write(path, range(100, 110))
    old = last_run(path).name
    write(path, ALL, mode="overwrite")
    new = last_run(path).name
    remove(path, "*.metadata")
    with pytest.raises(snapshot.SnapshotError, match=f"run=.*{old}.*{new}"):
        recover()
    assert not target.exists()
    assert recover(run=new)[0] == ALL


def test_two_unfinished_jobs_are_a_choice(path, recover):
    interrupt(path, range(5), resume="a")
    interrupt(path, range(10, 15), resume="b")
    with pytest.raises(snapshot.SnapshotError, match="name one with run="):
        recover()


def test_an_append_whose_parent_is_gone_says_so(path, recover):
    write(path, range(10))
    parent = last_run(path)
    write(path, range(10, 20), mode="append")
    shutil.rmtree(parent)
    remove(path, "*.metadata")
    saved, result = recover()
    assert (saved, result.ok) == ([*range(10, 20)], False)


def test_an_overwrite_is_whole_after_gc_took_its_parent(path, recover):
    write(path, range(100, 110))
    write(path, ALL, mode="overwrite")
    snapshot.gc(path, older_than=timedelta(0))
    remove(path, "*.metadata")
    saved, result = recover()
    assert (saved, result.ok) == (ALL, True)


def test_an_interrupted_job_gives_its_batches_beyond_the_checkpoint_too(path, recover):
    writer = snapshot.Writer(path, **SMALL)
    for number in range(25):
        writer.write(record(number))
        if number == 11:
            writer.checkpoint()
    saved, result = recover()
    writer.abort()
    assert (saved, result.ok) == (ALL[:24], True)
    assert [problem.message for problem in result.problems] == ["this run was not finished"]


def test_a_job_that_cannot_resume_can_be_recovered(path, recover):
    write(path, range(9))
    run = interrupt(path, range(9, 24), mode="append", resume="job")
    damage_record(run, 10)
    shards(run)[-1].unlink()
    assert recover()[1].other_runs == (run.name,)
    saved, result = recover(run=run.name)
    assert result.lost == (range(9, 12), range(18, 24))
    assert saved == [*range(9), *range(12, 18)]


def test_a_job_that_was_resumed_without_locks_is_followed_across_its_attempts(path, recover):
    with pytest.raises(InterruptedError):
        Job("create", range(27)).run(Store(str(path)), stop=17)
    with snapshot.Writer(Store(str(path)), resume="job", **SMALL) as writer:
        for number in range(17, 27):
            writer.write(record(number))
        writer.checkpoint()
        assert recover()[0] == ALL
    remove(path, "*.metadata")
    saved, result = recover()
    assert (saved, result.ok) == (ALL[:17], False)


def write_part(path, index, numbers):
    return snapshot.write_part(path, map(record, numbers), run="job", index=index, **SMALL)


def test_uncommitted_parts_are_saved_once_each_and_in_order(path, recover):
    write_part(path, 1, range(12, 15))
    write_part(path, 1, range(12, 27))
    write_part(path, 0, range(12))
    write_part(path, 0, range(12))
    saved, result = recover()
    assert (saved, result.ok) == (ALL, True)
    write_part(path, 3, range(40, 43))
    saved, result = recover()
    assert (saved, result.ok) == ([*ALL, 40, 41, 42], False)


def test_a_reused_run_name_does_not_mix_its_commits(path, recover):
    snapshot.commit(path, [write_part(path, 0, range(100, 130))])
    snapshot.commit(path, [write_part(path, 0, ALL)], mode="overwrite")
    remove(path, "snapshot.metadata")
    assert recover()[0] == ALL
    flip(path / "job/commit-00000002.metadata", 30)
    assert recover()[0] == ALL
    flip(path / "job/commit-00000001.metadata", 30)
    with pytest.raises(snapshot.SnapshotError, match="more than once"):
        recover()


def test_a_type_that_widens_is_joined_again(path, target):
    records = [{"x": None}, {"x": [1]}, {"x": [2, 3]}, {"x": None}]
    snapshot.write(path, records, max_batch_bytes=1)
    with snapshot.open(path) as old:
        schema, table = old.schema, old.to_arrow()
    remove(path, "*.metadata")
    snapshot.recover(path, target)
    with snapshot.open(target) as new:
        assert (new.schema, new.to_arrow()) == (schema, table)


def test_tensorflows_records_before_the_damage_are_saved(path, recover):
    snapshot.write(path, map(record, ALL), format="tensorflow", compression="none")
    (file,) = path.rglob("*.snapshot")
    flip(file, file.read_bytes().index(record(20)["digest"]))
    saved, result = recover()
    assert (saved, result.ok, result.run) == (ALL[:20], False, None)
    assert result.problems[0].file == str(file)


def test_unsafe_targets_and_missing_sources_are_refused(path, scratch, target):
    write(path, range(3))
    write(target, range(5))
    (scratch / "alias").symlink_to(path)
    before = contents(path), contents(target)
    for inside in (path, path / "saved", scratch / "alias"):
        with pytest.raises(ValueError, match="outside the source"):
            snapshot.recover(path, inside, mode="overwrite")
    with pytest.raises(ExistsError):
        snapshot.recover(path, target)
    with pytest.raises(NotFoundError):
        snapshot.recover(scratch / "missing", scratch / "new")
    assert (contents(path), contents(target)) == before


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["recover", *map(str, arguments)])
    return stop.value.code, "".join(capsys.readouterr())


def test_the_command(path, scratch, capsys):
    write(path, ALL)
    assert command(capsys, path, scratch / "a") == (0, f"Saved 27 records to {scratch / 'a'}\n")
    damage_record(last_run(path), 4)
    status, text = command(capsys, path, scratch / "b")
    assert (status, text.splitlines()[-1]) == (1, "Lost 3 records: 3 to 5")
    status, text = command(capsys, path, scratch / "a", "--mode", "overwrite", "--json")
    report = json.loads(text)
    assert (status, report["num_records"], report["lost"]) == (1, 24, [{"start": 3, "stop": 6}])
    assert command(capsys, path, scratch / "d", "--run", "nope")[0] == 2


def test_a_recovered_copy_does_not_pass_for_the_finished_job(path, target):
    interrupt(path, range(7), resume=True)
    snapshot.recover(path, target)
    with pytest.raises(ExistsError, match="already exists"):
        write(target, range(20), resume=True)


def test_recovering_again_under_the_same_key_changes_nothing(path, target):
    write(path, range(7))
    first = snapshot.recover(path, target, resume="rescue")
    before = contents(target)
    assert snapshot.recover(path, target, resume="rescue") == first
    assert contents(target) == before
