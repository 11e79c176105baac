"""Fail each operation of an edit, a tag and a collection of revisions in turn."""

import os
from contextlib import suppress
from datetime import timedelta
from random import Random

import pytest

import snapshot
from snapshot.errors import StorageError
from tests.durability.jobs import EDITED, edit_job, read, write
from tests.durability.test_faults import disks

OLD = list(range(12))


def compact(path):
    with snapshot.edit(path, resume="job", threads=1) as edit:
        edit.delete([1, 10])
        edit.compact()


def restore(path):
    with snapshot.edit(path, resume="job", threads=1) as edit:
        edit.restore(1)


@pytest.mark.parametrize(
    ("job", "new", "for_good"),
    [
        (edit_job, EDITED, True),
        (compact, [0, *range(2, 10), 11], False),
        (compact, [0, *range(2, 10), 11], True),
        (restore, OLD[:9], True),
    ],
)
def test_an_edit_is_whole_or_absent_whatever_fails(scratch, job, new, for_good):
    def prepare(path):
        write(path, OLD[:9])
        write(path, OLD[9:], mode="append")

    for disk, path, random in disks(scratch, prepare, for_good=for_good):
        allowed = [OLD, new]
        with suppress(StorageError):
            job(path)
            allowed = [new]
        if for_good:
            disk.cut_power(random)
        assert read(path) in allowed
        disk.repair()
        job(path)
        disk.cut_power(Random(0), survival=0)
        assert (read(path), read(path, revision=2)) == (new, OLD)
        assert snapshot.open(path).revision == 3


def test_the_power_may_go_while_tagging(scratch):
    for disk, path, random in disks(scratch, lambda path: write(path, OLD), for_good=True):
        allowed = [(), ("v1",)]
        with suppress(StorageError):
            snapshot.tag(path, "v1")
            allowed = [("v1",)]
        disk.cut_power(random)
        assert read(path) == OLD
        assert snapshot.history(path)[0].tags in allowed


def test_the_power_may_go_while_gc_removes_revisions(scratch):
    def prepare(path):
        write(path, OLD, attrs={"notes": os.urandom(2500).hex()})
        for _ in range(9):  # the ninth revision's copy is the first to be a difference
            with snapshot.edit(path, threads=1) as edit:
                edit.delete([0])
        snapshot.tag(path, "v1", 9)
        compact_all(path)

    def compact_all(path):
        with snapshot.edit(path, threads=1) as edit:
            edit.compact()

    for disk, path, random in disks(scratch, prepare, for_good=True):
        with suppress(StorageError):
            snapshot.gc(path, older_than=timedelta(0))
        disk.cut_power(random)
        assert (read(path), read(path, revision="v1")) == (OLD[9:], OLD[8:])
