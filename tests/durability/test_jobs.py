"""Resuming, appending, overwriting and watching, as a user meets them."""

import os
from datetime import timedelta

import pytest

import snapshot
from snapshot._api.write import writer as writer_module
from snapshot._api.write.job_writer import JobWriter
from snapshot._storage.local import LocalFolder
from snapshot.errors import CorruptError, ExistsError, LockedError, SchemaError, UnfinalizedError
from tests.durability.jobs import (
    MODES,
    SMALL,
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


def num_resumed(path, **options):
    writer = snapshot.Writer(path, **options)
    writer.abort()
    return writer.num_resumed


def test_resume_starts_a_job_if_there_is_none(path):
    assert num_resumed(path, resume=True) == 0
    write(path, range(5), resume=True)
    assert read(path) == [*range(5)]


def test_a_torn_tail_is_dropped(path):
    run = interrupt(path, range(13))
    with shards(run)[-1].open("ab") as file:
        file.write(b"\x89SNPBTCH and then nothing")
    (run / "00000077.shard").write_bytes(b"\x89SN")
    assert num_resumed(path, resume=True) == 13
    write(path, range(30), resume=True)
    assert read(path) == [*range(30)]
    assert not snapshot.validate(path).problems


@pytest.mark.parametrize(
    "damage",
    [
        lambda run: damage_record(run, 0),
        lambda run: damage_record(run, 12),
        lambda run: flip(shards(run)[-1], 10),
        lambda run: os.truncate(shards(run)[-1], shards(run)[-1].stat().st_size - 1),
        lambda run: shards(run)[0].unlink(),
        lambda run: shards(run)[-1].unlink(),
        lambda run: flip(run / "checkpoint.metadata", 20),
        lambda run: os.truncate(run / "checkpoint.metadata", 0),
    ],
)
def test_damage_before_the_checkpoint_is_an_error_and_changes_nothing(path, damage):
    damage(interrupt(path, range(13)))
    before = contents(path)
    with pytest.raises(CorruptError):
        snapshot.Writer(path, resume=True)
    assert contents(path) == before


def test_the_writer_checkpoints_by_itself(path, monkeypatch):
    now = 0
    monkeypatch.setattr(writer_module, "monotonic", lambda: now)
    with snapshot.Writer(path) as writer:
        writer.write(record(0))
        writer.write(record(1))
        assert read(path, allow_unfinalized=True) == []
        now = 31
        writer.write(record(2))
        assert read(path, allow_unfinalized=True) == [0, 1]


@pytest.mark.parametrize(
    "other",
    [
        {"resume": "tuesday", "mode": "append"},
        {"resume": "monday", "mode": "overwrite"},
        {"resume": "monday", "mode": "append", "graph_hash": "new code"},
        {"mode": "append"},
    ],
)
def test_another_jobs_leftovers_are_not_continued_or_harmed(path, other):
    write(path, range(3))
    job = {"resume": "monday", "mode": "append", "graph_hash": "old code"}
    interrupt(path, range(10, 15), **job)
    assert num_resumed(path, **other) == 0
    write(path, range(20, 28), **other)
    assert read(path) == [*range(3 * (other["mode"] == "append")), *range(20, 28)]


def test_two_interrupted_jobs_each_continue_their_own(path):
    interrupt(path, range(4), mode="append", resume="a")
    interrupt(path, range(10, 17), mode="append", resume="b")
    assert num_resumed(path, mode="append", resume="b") == 7
    write(path, range(10, 20), mode="append", resume="b")
    assert num_resumed(path, mode="append", resume="a") == 4
    write(path, range(6), mode="append", resume="a")
    assert read(path) == [*range(10, 20), *range(6)]


@pytest.mark.parametrize("mode", MODES)
def test_running_a_finished_job_again_changes_nothing(path, mode):
    write(path, range(5), mode=mode, resume="job")
    write(path, range(5, 8), mode="append")
    before = contents(path)
    with snapshot.Writer(path, mode=mode, resume="job") as writer:
        assert writer.num_resumed == 5
        with pytest.raises(ExistsError, match="already finalized"):
            writer.write(record(5))
    assert contents(path) == before


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_append_and_overwrite_resume_only_by_key(path, mode):
    with pytest.raises(ValueError, match="must be a key"):
        snapshot.Writer(path, mode=mode, resume=True)
    assert not path.exists()


def test_a_stray_file_does_not_prevent_resuming(path):
    interrupt(path, range(4))
    (path / "job.log").write_text("killed")
    assert num_resumed(path, resume=True) == 4


def test_append_leaves_old_shards_and_open_readers_alone(path):
    write(path, range(20))
    before = {name: data for name, data in contents(path).items() if name.endswith(".shard")}
    with snapshot.open(path) as reader:
        write(path, range(20, 30), mode="append")
        assert list(reader) == [record(number) for number in range(20)]
    assert before.items() <= contents(path).items()
    assert read(path) == [*range(30)]


@pytest.mark.parametrize(
    ("records", "options"),
    [
        ([{"id": "one", "digest": b""}], {}),
        ([{"id": 1}], {}),
        ([], {"schema": snapshot.Schema({"id": snapshot.Field("float32")})}),
    ],
)
def test_a_schema_that_does_not_join_changes_nothing(path, records, options):
    write(path, range(3))
    before = contents(path), sorted(path.iterdir())
    with pytest.raises(SchemaError):
        snapshot.write(path, records, mode="append", **options)
    assert (contents(path), sorted(path.iterdir())) == before


def test_a_snapshot_can_be_overwritten_from_itself(path):
    write(path, range(30))
    with snapshot.open(path) as old, snapshot.Writer(path, mode="overwrite", **SMALL) as writer:
        for found in old:
            writer.write(record(int(found["id"]) + 100))
        writer.checkpoint()
        assert read(path) == [*range(30)]
    assert read(path) == [*range(100, 130)]


def test_a_reader_whose_shards_were_removed_gets_an_error(path):
    write(path, range(30))
    with snapshot.open(path) as reader:
        assert reader[0] == record(0)
        write(path, range(100, 130), mode="overwrite")
        snapshot.gc(path, older_than=timedelta(0))
        assert reader[1] == record(1)
        with pytest.raises(CorruptError, match="overwritten since"):
            reader[29]


def test_overwrite_replaces_a_snapshot_whose_metadata_is_damaged(path):
    write(path, range(3))
    flip(path / "snapshot.metadata", 30)
    with pytest.raises(CorruptError):
        write(path, range(3, 6), mode="append")
    write(path, range(3, 6), mode="overwrite")
    assert read(path) == [3, 4, 5]


def test_a_second_writer_is_refused_and_does_the_first_no_harm(path):
    with snapshot.Writer(path) as first:
        first.write(record(0))
        for mode in MODES:
            with pytest.raises(LockedError, match="another writer"):
                snapshot.Writer(path, mode=mode, resume="job")
    assert read(path) == [0]


def test_a_lock_is_not_taken_through_a_link(path, scratch):
    write(path, range(3))
    (path / "snapshot.lock").symlink_to(scratch / "elsewhere")
    with pytest.raises(snapshot.SnapshotError, match="cannot lock"):
        write(path, range(3), mode="append")
    assert not (scratch / "elsewhere").exists()


def test_watching_shows_whole_batches_beyond_the_checkpoint(path):
    with snapshot.Writer(path, **SMALL) as writer:
        for number in range(20):
            writer.write(record(number))
        with pytest.raises(UnfinalizedError, match="allow_unfinalized"):
            snapshot.open(path)
        with snapshot.open(path, allow_unfinalized=True) as early:
            assert not early.metadata.finalized
            assert 17 <= len(early) <= 20
            for number in range(20, 40):
                writer.write(record(number))
            assert list(early) == [record(number) for number in range(len(early))]


def test_watching_follows_the_job_at_work_not_the_last_one_started(path):
    write(path, range(2))
    interrupt(path, range(10, 13), mode="append", resume="a")
    abandoned = interrupt(path, range(20, 23), mode="append", resume="b")
    os.utime(abandoned / "checkpoint.metadata", (1e9, 1e9))
    with snapshot.Writer(path, mode="append", resume="a"):
        assert read(path, allow_unfinalized=True) == [0, 1, 10, 11, 12]


def test_watching_a_run_that_gc_takes_meanwhile_finds_no_damage(path):
    write(path, range(2))
    interrupt(path, range(10, 13), mode="append")

    class Collected(LocalFolder):
        def open(self, name, **options):
            snapshot.gc(path, older_than=timedelta(0))
            return super().open(name, **options)

    assert read(Collected(str(path)), allow_unfinalized=True) == [0, 1]


@pytest.mark.parametrize("is_closed", [False, True])
def test_a_discarded_job_leaves_nothing(path, is_closed):
    writer = JobWriter(path, **SMALL)
    for number in range(20):
        writer.write(record(number))
    if is_closed:
        writer.abort()
    writer.discard()
    assert not path.exists()


def test_discarding_spares_a_run_that_another_writer_has_finished(path):
    writer = JobWriter(path)
    writer.write(record(0))
    writer.abort()
    write(path, range(3), resume=True)
    next(last_run(path).glob("commit-*")).unlink()
    writer.discard()
    assert read(path) == [0, 1, 2]


def test_a_commit_with_another_graph_hash_is_another_jobs(path):
    write(path, range(3), resume="job", graph_hash="old code")
    assert num_resumed(path, resume="job") == 3
    with pytest.raises(ExistsError):
        write(path, range(5), resume="job", graph_hash="new code")
    job = {"mode": "overwrite", "resume": "job", "graph_hash": "new code"}
    write(path, range(10, 15), **job)
    assert num_resumed(path, **job) == 5
    write(path, [15], mode="append", graph_hash="other code")
    write(path, range(10, 15), **job)
    assert read(path) == [*range(10, 16)]


@pytest.mark.parametrize("spoil", [os.unlink, lambda shard: os.truncate(shard, 10)])
def test_a_run_that_has_lost_a_shard_does_not_replace_the_snapshot(path, spoil):
    write(path, range(3))
    old = last_run(path)
    writer = snapshot.Writer(path, mode="overwrite", **SMALL)
    for number in range(20):
        writer.write(record(number))
    spoil(min(set(path.glob("*/*.shard")) - set(shards(old))))
    with pytest.raises(CorruptError, match="nothing was committed"):
        writer.finalize()
    assert read(path) == [0, 1, 2]
