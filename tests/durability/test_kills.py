"""Kill real processes, which leaves real locks and torn files behind."""

import os
import signal
import subprocess
import sys
from datetime import timedelta
from gc import collect as collect_garbage
from itertools import count
from pathlib import Path
from random import Random

import pytest

import snapshot
from snapshot.errors import LockedError
from tests.durability.jobs import EDITED, MODES, SMALL, Job, read, record, write
from tests.durability.victim import NUMBERS
from tests.support import contents

OLD = list(range(100, 104))


@pytest.fixture(scope="module")
def ask():
    """Has a child of one warm interpreter run the job, and returns the lines that it printed."""
    command = [sys.executable, "-m", "tests.durability.victim"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], **pipes) as server:

        def ask(*request):
            if request:
                print(*request, sep="\t", file=server.stdin, flush=True)
            return server.stdout.readline().split()

        yield ask


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_job_that_is_killed_again_and_again_gives_the_records_of_an_unbroken_one(
    ask, path, mode, seed
):
    old = None if mode == "create" else OLD
    if old:
        write(path, old)
    job, random, num_kills = Job(mode, NUMBERS), Random(f"{mode}{seed}"), 0
    while True:
        fatal_operation = random.randrange(25 + num_kills)
        status, num_durable = map(int, ask(path, mode, fatal_operation, "SIGKILL"))
        assert read(path) in (old, job.result(old))
        if status == 0:
            break
        assert status == -signal.SIGKILL
        num_kills += 1
        if num_durable:
            so_far = read(path, allow_unfinalized=True)
            assert so_far == job.result(old)[: len(so_far)]
            assert NUMBERS[num_durable - 1] in so_far
    assert num_kills
    assert read(path) == job.result(old)
    snapshot.gc(path, older_than=timedelta(0))
    assert not snapshot.validate(path).problems
    assert {file.suffix for file in path.rglob("*.*")} == {".shard", ".metadata"}


def test_an_edit_that_is_killed_ever_later_happens_once(ask, path):
    write(path, range(12))
    for fatal_operation in count(0, 5):
        status, _ = map(int, ask(path, "edit", fatal_operation, "SIGKILL"))
        assert read(path) in ([*range(12)], EDITED)
        if status == 0:
            break
        assert status == -signal.SIGKILL
    assert fatal_operation > 10
    assert (read(path), snapshot.open(path).revision) == (EDITED, 2)
    snapshot.gc(path, older_than=timedelta(0))
    assert not snapshot.validate(path).problems
    assert {file.suffix for file in path.rglob("*.*")} == {".shard", ".metadata", ".deleted"}


def test_another_process_keeps_writers_and_gc_out_until_it_dies(ask, path):
    write(path, OLD)
    (pid,) = map(int, ask(path, "append", 30, "SIGSTOP"))
    try:
        with pytest.raises(LockedError, match="another writer"):
            snapshot.Writer(path, mode="overwrite")
        cleanup = snapshot.gc(path, older_than=timedelta(0))
        assert (cleanup.removed, [*cleanup.kept.values()]) == ({}, ["a writer is at work in it"])
    finally:
        os.kill(pid, signal.SIGKILL)
        _, num_durable = map(int, ask())
    assert num_durable
    job = Job("append", NUMBERS, num_durable=num_durable)
    job.run(path)
    assert read(path) == job.result(OLD)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_a_forked_child_does_not_keep_the_lock_alive(path):
    (started, start), (stopped, stop) = os.pipe(), os.pipe()
    writer = snapshot.Writer(path)
    if not (pid := os.fork()):
        os.write(start, b"x")
        os.read(stopped, 1)
        os._exit(0)
    try:
        os.read(started, 1)
        with pytest.raises(LockedError):  # nor did the child release it
            snapshot.Writer(path)
        del writer  # as if its process had died: closed, but never unlocked
        collect_garbage()
        write(path, OLD)
    finally:
        os.write(stop, b"x")
        os.waitpid(pid, 0)
        for descriptor in (started, start, stopped, stop):
            os.close(descriptor)
    assert read(path) == OLD


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("num_written", [0, 5])
@pytest.mark.parametrize("action", ["abort", "checkpoint", "finalize"])
def test_a_forked_child_cannot_spoil_its_parents_work(path, action, num_written):
    write(path, OLD)
    with snapshot.Writer(path, mode="append", **SMALL) as writer:
        for number in range(num_written):
            writer.write(record(number))
        before = contents(path)
        if not (pid := os.fork()):
            try:
                getattr(writer, action)()
            finally:
                os._exit(isinstance(sys.exc_info()[1], LockedError))
        assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == (action != "abort")
        assert contents(path) == before
    assert read(path) == [*OLD, *range(num_written)]
