"""Fail each operation of a job in turn, with and without a power cut after it."""

import errno
import shutil
from datetime import timedelta
from itertools import count
from random import Random

import pytest

import snapshot
from snapshot.errors import StorageError
from tests.durability.disk import Disk
from tests.durability.jobs import MODES, Job, interrupt, read, write

OLD, NEW = range(100, 102), range(10)


def disks(scratch, prepare, *, for_good, code=errno.EIO):
    """Copies of one prepared disk that fail ever later, up to the first that is not made to."""
    template, root = scratch / "template", scratch / "disk"
    template.mkdir()
    prepare(template / "data")
    for number in count():
        shutil.copytree(template, root)
        with Disk(root).mounted() as disk:
            disk.fail(number, for_good=for_good, code=code)
            yield disk, root / "data", Random(number)
        shutil.rmtree(root)
        if not disk.has_failed:
            assert number > 5
            return


def starting_point(mode):
    old = None if mode == "create" else list(OLD)
    return old, lambda path: old and write(path, old)


def attempt(job, path, code=errno.EIO):
    try:
        job.run(path)
    except StorageError as error:
        assert error.errno == code
        assert error.reason.startswith("cannot ")
        assert error.file.startswith(str(path.parent.parent))


def assert_old_or_new(job, path, old):
    assert read(path) in ([job.result(old)] if job.is_finalized else [old, job.result(old)])


def assert_promises_kept(job, path, old):
    assert_old_or_new(job, path, old)
    if job.num_durable and not job.is_finalized:
        so_far = read(path, allow_unfinalized=True)
        assert so_far == job.result(old)[: len(so_far)]
        assert job.numbers[job.num_durable - 1] in so_far


def finish(job, disk, path, old):
    """Resume, and check that what it gives survives the loss of all that is not synced."""
    disk.repair()
    job.run(path)
    disk.cut_power(Random(0), survival=0)
    assert read(path) == job.result(old)
    assert snapshot.validate(path, threads=1).ok


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("for_good", "code"), [(False, errno.ENOSPC), (True, errno.EIO)])
def test_any_operation_may_fail(scratch, mode, for_good, code):
    old, prepare = starting_point(mode)
    for disk, path, _ in disks(scratch, prepare, for_good=for_good, code=code):
        job = Job(mode, NEW)
        attempt(job, path, code)
        assert_old_or_new(job, path, old)
        finish(job, disk, path, old)
    assert {"mkdir", "create", "write", "sync", "rename", "remove"} <= set(disk.operations)


# The short job's only shard is one that no checkpoint has synced.
@pytest.mark.parametrize(("mode", "numbers"), [*((m, NEW) for m in MODES), ("overwrite", NEW[:1])])
def test_the_power_may_go_at_any_moment(scratch, mode, numbers):
    old, prepare = starting_point(mode)
    for disk, path, random in disks(scratch, prepare, for_good=True):
        job = Job(mode, numbers)
        attempt(job, path)
        for survival in (0, 0.3):
            with disk.after_power_cut(random, survival) as root:
                assert_promises_kept(job, root / path.name, old)
        disk.cut_power(random, survival=0.7)
        assert_promises_kept(job, path, old)
        finish(job, disk, path, old)


def test_the_power_may_go_while_resuming(scratch):
    def prepare(path):
        write(path, OLD)
        run = interrupt(path, NEW[:2], mode="append", resume="job")
        checkpoint = (run / "checkpoint.metadata").read_bytes()
        with pytest.raises(InterruptedError):
            Job("append", NEW).run(path, stop=9)
        (run / "checkpoint.metadata").write_bytes(checkpoint)  # so there is a tail to drop

    for disk, path, random in disks(scratch, prepare, for_good=True):
        job = Job("append", NEW, num_durable=2)
        attempt(job, path)
        disk.cut_power(random)
        assert_old_or_new(job, path, list(OLD))
        finish(job, disk, path, list(OLD))
    assert "truncate" in disk.operations


def test_the_power_may_go_during_gc(scratch):
    def prepare(path):
        write(path, range(200, 220), resume="overwritten")
        write(path, OLD, mode="overwrite")
        interrupt(path, NEW[:12], mode="append", resume="job")

    for disk, path, random in disks(scratch, prepare, for_good=True):
        try:
            snapshot.gc(path, older_than=timedelta(0))
        except StorageError:
            assert disk.has_failed
        disk.cut_power(random)
        assert read(path) == list(OLD)
        finish(Job("append", NEW), disk, path, list(OLD))
        snapshot.gc(path, older_than=timedelta(0))
        assert not snapshot.validate(path).problems


def test_gc_after_a_kill_never_takes_what_a_power_cut_would_bring_back(scratch):
    old, prepare = starting_point("overwrite")
    for disk, path, random in disks(scratch, prepare, for_good=True):
        job = Job("overwrite", NEW[:2])
        attempt(job, path)
        disk.repair()
        snapshot.gc(path, older_than=timedelta(0))
        disk.cut_power(random)
        assert_old_or_new(job, path, old)


def test_a_committed_run_is_never_taken_for_an_interrupted_one(scratch):
    for disk, path, random in disks(scratch, lambda path: None, for_good=True):
        attempt(Job("overwrite", NEW[:1], checkpoint_every=1), path)
        disk.repair()
        if read(path):
            write(path, OLD, mode="overwrite")
            disk.cut_power(random, survival=0)
            with snapshot.Writer(path, mode="overwrite", resume="job") as writer:
                assert writer.num_resumed == 0


def test_an_error_after_the_commit_became_visible_says_so(scratch):
    old, prepare = starting_point("append")
    told, visible = [], []
    for _, path, _ in disks(scratch, prepare, for_good=False):
        try:
            write(path, NEW[:2], mode="append")
        except StorageError as error:
            told.append("the commit is visible" in str(error))
            visible.append(read(path) != old)
    assert told == visible
    assert any(told)
