import json
import os
import shutil
import time
from datetime import timedelta

import pytest

import snapshot
from snapshot._cli import main
from snapshot._storage.local import LocalFolder
from snapshot.errors import CorruptError, NotFoundError, UnsupportedError
from tests.durability.jobs import (
    SMALL,
    Store,
    flip,
    interrupt,
    last_run,
    read,
    record,
    run_folders,
    shards,
    write,
)
from tests.support import contents

NOW = timedelta(0)


def age(folder, **delta):
    """Let that much time pass for everything in the folder."""
    for found in [folder, *folder.rglob("*")]:
        then = found.lstat().st_mtime - timedelta(**delta).total_seconds()
        os.utime(found, (then, then), follow_symlinks=False)


@pytest.fixture
def littered(path):
    """An overwritten run, two live ones, an abandoned one, and what kills leave behind."""
    write(path, range(100, 120))
    write(path, range(10), mode="overwrite")
    write(path, range(10, 20), mode="append")
    live = last_run(path)
    abandoned = interrupt(path, range(20, 35), mode="append", resume="job")
    (abandoned / "run.lock").touch()
    (abandoned / "checkpoint.metadata.staged-0a0a0a0a").write_bytes(b"half")
    (path / "snapshot.metadata.staged-0b0b0b0b").write_bytes(b"half")
    shutil.copy(shards(live)[0], live / "00000099.shard")
    return path


def test_all_garbage_goes_and_is_reported(littered):
    before = contents(littered)
    cleanup = snapshot.gc(littered, older_than=NOW)
    after = contents(littered)
    assert cleanup.removed == {name: len(before[name]) for name in before.keys() - after.keys()}
    assert cleanup.size_bytes == sum(map(len, before.values())) - sum(map(len, after.values()))
    assert after.items() <= before.items()
    assert not [name for name in after if "staged" in name]
    assert len(run_folders(littered)) == 2
    assert read(littered) == [*range(20)]
    assert not snapshot.validate(littered).problems
    assert not snapshot.gc(littered, older_than=NOW).removed


def test_a_dry_run_reports_the_same_and_touches_nothing(littered):
    age(littered, days=2)
    times = {found: found.stat().st_mtime_ns for found in [littered, *littered.rglob("*")]}
    dry = snapshot.gc(littered, dry_run=True)
    assert {found: found.stat().st_mtime_ns for found in [littered, *littered.rglob("*")]} == times
    assert dry.removed
    assert snapshot.gc(littered) == dry


def test_recent_garbage_stays(littered):
    age(littered, hours=23)
    cleanup = snapshot.gc(littered)
    assert not cleanup.removed
    assert [*cleanup.kept.values()] == ["it is not old enough"] * 3


def test_resumable_work_ages_from_its_last_write(path):
    run = interrupt(path, range(25))
    age(path, days=3)
    os.utime(shards(run)[-1])
    assert not snapshot.gc(path).removed
    age(path, days=2)
    snapshot.gc(path)
    assert not list(path.iterdir())
    assert not snapshot.gc(path).removed


def test_overwritten_shards_age_from_their_own_overwrite(path):
    write(path, range(3))
    first = last_run(path)
    age(path, days=30)
    write(path, range(3), mode="overwrite")
    second = last_run(path)
    assert not snapshot.gc(path).removed  # a reader may well be using them still
    age(path, days=2)
    write(path, range(3), mode="overwrite")
    snapshot.gc(path)
    assert (first.exists(), second.exists()) == (False, True)


def test_a_live_writers_files_stay_however_old(path):
    write(path, range(3))
    with snapshot.Writer(path, mode="overwrite", **SMALL) as writer:
        for number in range(10, 30):
            writer.write(record(number))
        (path / "snapshot.metadata.staged-0b0b0b0b").touch()
        age(path, days=30)
        for dry_run in (True, False):
            cleanup = snapshot.gc(path, older_than=NOW, dry_run=dry_run)
            assert not cleanup.removed
            assert [*cleanup.kept.values()] == ["a writer is at work in it"]
    assert read(path) == [*range(10, 30)]


@pytest.mark.parametrize("finishes", [False, True])
def test_a_run_that_resumes_while_gc_is_deciding_stays(path, finishes):
    interrupt(path, range(5))
    age(path, days=2)

    class Overtaken(LocalFolder):
        def child(self, name):
            return Overtaken(self.path_of(name))

        def lock(self, name, **options):
            writer = snapshot.Writer(path, resume=True)
            writer.finalize() if finishes else writer.abort()
            return super().lock(name, **options)

    assert not snapshot.gc(Overtaken(str(path))).removed
    assert read(path, allow_unfinalized=True) == [*range(5)]


def test_files_that_are_not_ours_stay(path):
    write(path, range(3))
    overwritten = last_run(path)
    write(path, range(3), mode="overwrite")
    shutil.copytree(overwritten, path / "backup")
    write(path / "validation", range(3))
    (path / "mine").mkdir()
    (path / "empty").mkdir()
    for name in ["README", "mine/00000000.shard", f"{overwritten.name}/notes.shard"]:
        (path / name).write_text("precious")
    cleanup = snapshot.gc(path, older_than=NOW)
    assert set(cleanup.removed) == {
        f"{overwritten.name}/{name}" for name in ("00000000.shard", "commit-00000001.metadata")
    }
    assert (overwritten / "notes.shard").exists()
    assert (path / "empty").exists()


def test_links_are_not_followed_or_removed(path, scratch):
    write(path, range(3))
    outside = interrupt(scratch / "other", range(5))
    before = contents(scratch / "other")
    links = {path / outside.name: outside, last_run(path) / "00000007.shard": shards(outside)[0]}
    for link, target in links.items():
        link.symlink_to(target)
    assert not snapshot.gc(path, older_than=NOW).removed
    assert contents(scratch / "other") == before
    assert all(link.is_symlink() for link in links)


@pytest.mark.parametrize(
    "damage", [lambda file: flip(file, 40), lambda file: os.truncate(file, 0), os.unlink]
)
def test_nothing_goes_unless_the_metadata_verifies(littered, damage):
    damage(littered / "snapshot.metadata")
    before = contents(littered)
    with pytest.raises(CorruptError, match="snapshot recover"):
        snapshot.gc(littered, older_than=NOW)
    assert contents(littered) == before


def test_parts_await_their_commit_and_losing_attempts_go(path):
    attempts = [snapshot.write_part(path, [record(0)], run="job", index=0) for _ in range(2)]
    assert not snapshot.gc(path).removed
    snapshot.commit(path, attempts[:1])
    snapshot.write_part(path, [record(1)], run="job", index=0)
    snapshot.write_part(path, [record(2)], run="never", index=0)
    age(path, days=2)
    snapshot.gc(path)
    assert [len(shards(run)) for run in run_folders(path)] == [1]
    assert read(path) == [0]


def test_without_locks_only_overwritten_shards_go(littered):
    before = contents(littered)
    (first,) = [run for run in run_folders(littered) if list(run.glob("commit-00000001*"))]
    cleanup = snapshot.gc(Store(str(littered)), older_than=NOW)
    assert set(cleanup.removed) == {name for name in before if name.startswith(first.name)}
    assert contents(littered).keys() == before.keys() - cleanup.removed.keys()
    assert [reason[:13] for reason in cleanup.kept.values()] == ["without locks"] * 2


def test_a_cache_loses_its_unused_entries(path):
    snapshot.cache(path, lambda: [record(0)], key="unused").close()
    with snapshot.cache(path, lambda: [record(1)], key="open") as entry:
        assert not snapshot.gc(path).removed
        assert len(snapshot.gc(path, older_than=NOW).removed) == 1
        assert entry[0] == record(1)


def test_other_places_and_bad_ages_are_refused(path, scratch):
    snapshot.write(path, [1, 2], format="tensorflow")
    with pytest.raises(UnsupportedError, match="native snapshots"):
        snapshot.gc(path, older_than=NOW)
    (scratch / "home").mkdir()
    (scratch / "home/thesis.tex").touch()
    for place in ("missing", "home", "home/thesis.tex"):
        with pytest.raises(NotFoundError):
            snapshot.gc(scratch / place)
    with pytest.raises(TypeError, match="timedelta"):
        snapshot.gc(path, older_than=time.time())
    with pytest.raises(ValueError, match="negative"):
        snapshot.gc(path, older_than=timedelta(-1))


def command(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(["gc", *map(str, arguments)])
    return stop.value.code, "".join(capsys.readouterr())


def test_the_command(littered, capsys):
    age(littered, hours=2)
    status, text = command(capsys, littered)
    assert (status, text.splitlines()[-1]) == (0, "Nothing to remove")
    status, text = command(capsys, littered, "--older-than", "90m", "--dry-run", "--json")
    planned = json.loads(text)
    assert (status, planned["dry_run"], planned["kept"]) == (0, True, {})
    status, text = command(capsys, littered, "--older-than", "0")
    assert [line.split()[1] for line in text.splitlines()[:-1]] == [*planned["removed"]]
    for bad in ("7", "-1d", "soon", "9" * 20 + "w"):
        status, text = command(capsys, littered, f"--older-than={bad}")
        assert (status, "not an age" in text) == (2, True)


def test_shards_that_lost_both_the_metadata_and_its_copy_stay(path):
    write(path, range(20))
    run = last_run(path)
    for metadata in list(path.rglob("*.metadata")):
        metadata.unlink()
    before = contents(path)
    assert "snapshot recover" in snapshot.gc(path, older_than=NOW).kept[run.name]
    assert contents(path) == before


def test_copies_that_later_appends_repeat_are_emptied(path, scratch):
    for number in range(5):
        write(path, [number], mode="append", attrs={"notes": "x" * 5000})
    copies = sorted(path.glob("*/commit-*"), key=lambda copy: copy.name)
    flip(copies[4], 30)
    assert not snapshot.gc(path).removed
    foreseen = snapshot.gc(path, older_than=NOW, dry_run=True)
    assert snapshot.gc(path, older_than=NOW) == foreseen
    assert [copy.stat().st_size > 0 for copy in copies] == [False, False, True, True, True]
    assert not snapshot.gc(path, older_than=NOW).removed
    assert not snapshot.validate(path).problems

    shutil.copytree(path, scratch / "damaged")
    (scratch / "damaged" / "snapshot.metadata").unlink()
    assert snapshot.recover(scratch / "damaged", scratch / "all").ok
    assert read(scratch / "all") == [*range(5)]
    assert snapshot.recover(path, scratch / "early", run=copies[1].parent.name).ok
    assert read(scratch / "early") == [0, 1]

    age(path, days=3)
    write(path, [9], mode="overwrite")
    snapshot.gc(path)
    assert all(shards(copy.parent) for copy in copies[:4])  # they age from the overwrite
    snapshot.gc(path, older_than=NOW)
    assert run_folders(path) == [last_run(path)]
