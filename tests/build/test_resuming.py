"""Builds that outlive their drivers, and the collection of those that nobody resumes."""

import os
import signal
import time
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import pytest

import snapshot
from snapshot import DispatcherConfig, errors
from snapshot._jobs.build.state import JobState, job_name
from tests.build import driver
from tests.build.support import (
    Producer,
    assert_equals_serial,
    flip_a_bit,
    is_running,
    records_of,
    shards_of,
    wait_until,
)
from tests.support import contents


def tolerant(folder, **settings):
    return DispatcherConfig(work_dir=folder / "work", fault_tolerant_mode=True, **settings)


def fail_at_last(folder, splits, name="out"):
    """Leave a job with every split finished but the last."""
    produce = Producer(folder, {splits[-1]: ["raise"]})
    options = {"num_workers": 1, "retries": 0, "dispatcher": tolerant(folder)}
    with pytest.raises(snapshot.SnapshotError, match="no luck"):
        snapshot.build(folder / name, produce, splits, **options)
    return produce


def age(folder, days):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - days * 86400,) * 2)


@pytest.mark.slow
def test_a_killed_driver_redoes_only_the_unfinished_splits(tmp_path):
    calls = Producer(tmp_path)
    with driver.stuck(tmp_path):
        finished = len(records_of(0) + records_of(1))
        assert driver.status(tmp_path)["num_records"] == finished + 15
        with pytest.raises(errors.LockedError):
            driver.build(tmp_path)
        assert snapshot.gc(tmp_path / "out", older_than=timedelta(0)).removed == {}
        eager = tolerant(tmp_path, job_gc_timeout_ms=0)
        snapshot.build(tmp_path / "other", records_of, [0], dispatcher=eager)
    wait_until(lambda: not is_running(calls.calls(driver.STUCK)[0]))

    driver.build(tmp_path)
    assert calls.counts(driver.SPLITS) == [1, 1, 2, 1]
    assert_equals_serial(tmp_path / "out", driver.SPLITS)
    assert not any((tmp_path / "work").iterdir())


def test_ctrl_c_stops_the_workers_and_keeps_the_work(tmp_path):
    with driver.stuck(tmp_path) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
    assert not is_running(Producer(tmp_path).calls(driver.STUCK)[0])
    assert len(list(tmp_path.glob("work/*/*.part"))) == driver.STUCK


@pytest.mark.usefixtures("inline")
def test_damaged_parts_and_receipts_are_redone(tmp_path):
    produce = fail_at_last(tmp_path, range(5))
    shards = shards_of(tmp_path / "out")
    flip_a_bit(shards[0], shards[0].stat().st_size // 3)
    shards[1].unlink()
    flip_a_bit(next(tmp_path.glob("work/*/00000002.part")), 40)
    snapshot.build(tmp_path / "out", produce, range(5), dispatcher=tolerant(tmp_path))
    assert produce.counts(range(5)) == [2, 2, 2, 1, 2]
    assert_equals_serial(tmp_path / "out", range(5))


@pytest.mark.parametrize(("splits", "options"), [([3, 1], {}), ([0, 1], {"graph_hash": "v2"})])
@pytest.mark.usefixtures("inline")
def test_another_job_reuses_nothing(tmp_path, splits, options):
    produce = fail_at_last(tmp_path, [0, 1])
    (tmp_path / "calls-0").unlink()
    options = {"num_workers": 1, "dispatcher": tolerant(tmp_path), **options}
    snapshot.build(tmp_path / "out", produce, splits, **options)
    assert produce.counts(splits) == [1, 2]


@pytest.mark.parametrize("mode", ["create", "append"])
@pytest.mark.usefixtures("inline")
def test_a_driver_that_died_after_its_commit_does_not_commit_again(tmp_path, monkeypatch, mode):
    produce, options = Producer(tmp_path), {"mode": mode, "dispatcher": tolerant(tmp_path)}
    with monkeypatch.context() as patch:
        patch.setattr(JobState, "remove", lambda self: None)
        count = snapshot.build(tmp_path / "out", produce, [4], **options)
    assert snapshot.build(tmp_path / "out", produce, [4], **options) == count
    assert produce.counts([4]) == [1]
    assert_equals_serial(tmp_path / "out", [4])
    assert not any((tmp_path / "work").iterdir())


def test_a_job_is_recognized_by_the_values_of_its_splits():
    def local(value):
        return dataclass(type("Split", (), {"__annotations__": {"value": int}}))(value)

    text = "a long name " * 3
    assert job_name([(text, text)]) == job_name([(text, text[:5] + text[5:])])
    assert list({0, 8}) != list({8, 0}) and job_name([{0, 8}]) == job_name([{8, 0}])
    assert job_name([local(1)]) == job_name([local(1)])
    long, changed = np.zeros(5000), np.eye(1, 5000, 2500)[0]  # whose reprs are the same
    different = [[1], [1.0], ["1"], [1, 2], [2, 1], [(1, 2)], [long], [changed], [local(1)]]
    different += [[local(2)], [lambda: 1], [lambda: 2], [{1}], [{2}]]
    assert len(set(map(job_name, different))) == len(different)


def test_jobs_are_collected_at_each_check_once_they_are_old_enough(tmp_path):
    fail_at_last(tmp_path, [0, 1], "abandoned")
    before = contents(tmp_path / "abandoned")

    def produce(split):
        assert before and contents(tmp_path / "abandoned") == before
        age(tmp_path / "work", days=1 / 12)
        wait_until(lambda: len(list((tmp_path / "work").iterdir())) == 1)
        return records_of(split)

    settings = tolerant(tmp_path, job_gc_check_interval_ms=10, job_gc_timeout_ms=3_600_000)
    snapshot.build(tmp_path / "out", produce, [0], retries=0, dispatcher=settings)
    assert contents(tmp_path / "abandoned") == {}


@pytest.mark.usefixtures("inline")
def test_only_abandoned_builds_are_collected_and_not_if_told_never(tmp_path):
    out = tmp_path / "out"
    snapshot.build(out, records_of, [5])
    waiting = snapshot.write_part(out, records_of(6), run="awaits-commit", index=0)
    kept = set(shards_of(out))
    produce = Producer(tmp_path, {1: ["raise"]})
    options = {"mode": "append", "num_workers": 1, "retries": 0}
    with pytest.raises(snapshot.SnapshotError, match="no luck"):
        snapshot.build(out, produce, [0, 1], dispatcher=tolerant(tmp_path), **options)
    [abandoned] = set(shards_of(out)) - kept
    age(tmp_path, days=2)

    snapshot.build(out, produce, [2], dispatcher=DispatcherConfig(job_gc_timeout_ms=-1), **options)
    assert abandoned.exists()
    snapshot.build(out, produce, [3], **options)
    assert not abandoned.parent.exists()
    snapshot.commit(out, [waiting], mode="append")
    assert_equals_serial(out, [5, 2, 3, 6])
