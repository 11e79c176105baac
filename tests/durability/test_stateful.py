"""Any sequence of writes, edits, crashes, resumes and collections, against lists."""

import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import count, islice
from pathlib import Path
from random import Random

import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import snapshot
from snapshot._formats.native.folder.run_files import read_committed
from snapshot._storage import locate
from snapshot.errors import ExistsError, LockedError, NotFoundError, StorageError
from tests.durability.disk import Disk
from tests.durability.jobs import SMALL, read, record

is_writing = precondition(lambda machine: machine.writer is not None)
is_editable = precondition(
    lambda machine: machine.writer is None and len(machine.committed or ()) > 1
)
seeds = st.integers(0, 1000)


@dataclass
class Work:
    """An uncommitted job: all it was given, and how much of that is sure to be kept."""

    key: str
    mode: str
    numbers: list = field(default_factory=list)
    num_durable: int = 0


class Machine(RuleBasedStateMachine):
    def __init__(self, scratch):
        super().__init__()
        self.resources = ExitStack()
        root = Path(self.resources.enter_context(tempfile.TemporaryDirectory(dir=scratch)))
        self.disk = self.resources.enter_context(Disk(root).mounted())
        self.path = root / "data"
        self.fresh = count()
        self.committed = None
        self.finished = {}
        self.tagged = None
        self.unfinished = {}
        self.writer = self.work = None

    def teardown(self):
        with self.resources:
            if self.writer is not None:
                self.writer.abort()

    def open(self, work):
        return snapshot.Writer(self.path, mode=work.mode, resume=work.key, **SMALL)

    def result(self, work):
        return (self.committed or [] if work.mode == "append" else []) + work.numbers

    def commit(self, work):
        self.committed = self.result(work)
        if work.mode != "append":
            self.finished.clear()
        self.finished[work.key] = self.unfinished.pop(work.key)

    @precondition(lambda self: self.writer is None)
    @rule(key=st.sampled_from("abcd"), mode=st.sampled_from(["append", "overwrite", "create"]))
    def start_or_resume(self, key, mode):
        if key in self.finished:
            with self.open(self.finished[key]) as writer:
                assert writer.num_resumed == len(self.finished[key].numbers)
            return
        work = self.unfinished.get(key, Work(key, mode))
        if work.mode == "create" and self.committed is not None:
            with pytest.raises(ExistsError):
                self.open(work)
            return
        self.writer, self.work = self.open(work), work
        assert work.num_durable <= self.writer.num_resumed <= len(work.numbers)
        work.num_durable = self.writer.num_resumed
        # What follows differs from the lost tail, so any of that tail would show.
        del work.numbers[work.num_durable :]
        self.unfinished[key] = work

    @is_writing
    @rule(size=st.integers(1, 10), then_checkpoint=st.booleans())
    def write(self, size, then_checkpoint):
        for number in islice(self.fresh, size):
            self.work.numbers.append(number)
            self.writer.write(record(number))
        if then_checkpoint:
            self.writer.checkpoint()
            self.work.num_durable = len(self.work.numbers)

    @is_writing
    @rule()
    def finalize(self):
        self.writer.finalize()
        self.commit(self.work)
        self.writer = None

    @is_writing
    @rule(
        during=st.sampled_from(["checkpoint", "finalize"]),
        operation=st.integers(0, 16),
        power_cut=st.none() | seeds,
    )
    def crash(self, during, operation, power_cut):
        self.disk.fail(operation, for_good=True)
        is_acknowledged = False
        with suppress(StorageError):
            getattr(self.writer, during)()
            self.work.num_durable, is_acknowledged = len(self.work.numbers), True
        self.disk.fail(0, for_good=True)
        self.writer.abort()
        self.writer = None
        self.disk.repair()
        if power_cut is not None:
            self.disk.cut_power(Random(power_cut))
        if during == "finalize" and (is_acknowledged or self.shows(self.work)):
            self.commit(self.work)
            with self.open(self.work) as writer:  # which makes a half-made commit durable
                assert writer.num_resumed == len(self.work.numbers)

    @is_editable
    @rule(seed=seeds, compacts=st.booleans(), operation=st.none() | st.integers(0, 50))
    def edit(self, seed, compacts, operation):
        """Deletes one record and replaces another, and may crash on the way."""
        random, edited = Random(seed), list(self.committed)
        deleted, updated = random.randrange(len(edited)), random.randrange(len(edited) - 1)
        del edited[deleted]
        edited[updated] = next(self.fresh)
        if operation is not None:
            self.disk.fail(operation, for_good=True)
        with suppress(StorageError):
            with snapshot.edit(self.path, **SMALL) as edit:
                edit.delete([deleted])
                edit.update([updated], {k: [v] for k, v in record(edited[updated]).items()})
                if compacts:
                    edit.compact()
            self.committed = edited
        self.disk.repair()
        self.disk.cut_power(random)
        if read(self.path) == edited:
            self.committed = edited

    @is_editable
    @rule()
    def move_the_tag(self):
        if self.tagged is not None:
            snapshot.untag(self.path, "tag")
        snapshot.tag(self.path, "tag")
        self.tagged = self.committed, dict(self.finished)

    @precondition(lambda self: self.writer is None and self.tagged is not None)
    @rule()
    def restore_the_tag(self):
        with snapshot.edit(self.path) as edit:
            edit.restore("tag")
        self.committed, self.finished = self.tagged[0], dict(self.tagged[1])

    def shows(self, work):
        """Whether its commit happened. The records alone would not tell, if it has none."""
        manifest = read_committed(locate(self.path))
        return manifest is not None and work.key in manifest.jobs

    @precondition(lambda self: self.writer is None)
    @rule(seed=seeds)
    def cut_power(self, seed):
        self.disk.cut_power(Random(seed))

    @rule(is_patient=st.booleans())
    def gc(self, is_patient):
        try:
            cleanup = snapshot.gc(self.path, older_than=timedelta(hours=is_patient))
        except NotFoundError:
            assert not self.path.exists()
            return
        if is_patient:
            assert not cleanup.removed
        else:
            self.unfinished = {} if self.writer is None else {self.work.key: self.work}
            if self.writer is None and self.committed is not None:
                assert not snapshot.validate(self.path, threads=1).problems

    @is_writing
    @rule()
    def look_in(self):
        with pytest.raises(LockedError):
            snapshot.Writer(self.path, mode="overwrite")
        so_far, expected = read(self.path, allow_unfinalized=True), self.result(self.work)
        assert so_far == expected[: len(so_far)]
        assert len(expected) - len(so_far) <= len(self.work.numbers) - self.work.num_durable

    @invariant()
    def holds_what_was_committed(self):
        assert read(self.path) == self.committed
        if self.tagged is not None:
            assert read(self.path, revision="tag") == self.tagged[0]


def test_a_snapshot_behaves_like_a_list(scratch):
    chosen = settings(
        max_examples=12,
        stateful_step_count=30,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Machine(scratch), settings=chosen)
