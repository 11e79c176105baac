"""`build` on processes."""

import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import snapshot
from snapshot import DispatcherConfig, Field, Schema, WorkerConfig, errors
from tests.build import support
from tests.build.support import (
    SMALL_SHARDS,
    Producer,
    assert_equals_serial,
    is_running,
    records_of,
    wait_until,
)
from tests.support import assert_same, contents


def test_killed_and_raising_workers_still_give_a_serial_write(tmp_path, caplog):
    produce, seen = Producer(tmp_path, {1: ["kill", "raise"], 3: ["raise"]}), []
    count = snapshot.build(
        tmp_path / "out",
        produce,
        iter(range(5)),
        num_workers=2,
        progress=lambda *counts: seen.append(counts),
        **SMALL_SHARDS,
    )
    assert_equals_serial(tmp_path / "out", range(5))
    assert count == len(snapshot.open(tmp_path / "out"))
    assert produce.counts(range(5)) == [1, 3, 1, 2, 1]
    assert (
        "split 1 (1) failed, and is tried again: The worker was killed by signal 9" in caplog.text
    )
    assert (seen[0], seen[-1], seen) == ((0, 5), (5, 5), sorted(seen))
    assert not any(is_running(pid) for split in range(5) for pid in produce.calls(split))


def test_a_closure_runs_in_two_workers_at_once_whatever_locks_the_parent_holds(tmp_path):
    def produce(split):
        (tmp_path / f"started-{split}").touch()
        wait_until((tmp_path / f"started-{1 - split}").exists)
        assert not support.LOCK.locked()  # as it would be for ever in a fork
        return {"pid": np.array([os.getpid()]), "argv": [sys.argv[0]]}

    with support.LOCK:
        snapshot.build(tmp_path / "out", produce, [0, 1], num_workers=2, attrs={"a": 1})
    with snapshot.open(tmp_path / "out") as snap:
        assert len({*snap[:]["pid"], os.getpid()}) == 3
        assert (snap[0]["argv"], snap.attrs) == (sys.argv[0], {"a": 1})


def test_a_script_needs_no_main_guard_and_shows_a_bar_on_a_terminal(tmp_path):
    script = "import snapshot; print('ran'); snapshot.build('out', lambda n: range(n), [2, 3])"
    (tmp_path / "script.py").write_text(script)
    screen, terminal = os.openpty()
    result = subprocess.run(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120"},
        stdout=subprocess.PIPE,
        stderr=terminal,
        check=True,
    )
    shown = os.read(screen, 1 << 20)
    os.close(screen), os.close(terminal)
    assert result.stdout == b"ran\n"
    assert b"Building" in shown and b"of 2 splits" in shown
    assert list(snapshot.open(tmp_path / "out")) == [0, 1, 0, 1, 2]


def test_the_error_names_the_split_and_carries_its_traceback(tmp_path):
    produce = Producer(tmp_path, {7: ["raise"] * 9, 5: ["hang"]})
    dispatcher = DispatcherConfig(work_dir=tmp_path / "work")
    with pytest.raises(snapshot.SnapshotError, match=r"split 1 \(7\) failed 3 times") as caught:
        snapshot.build(tmp_path / "out", produce, [5, 7], num_workers=2, dispatcher=dispatcher)
    assert 'support.py", line' in str(caught.value)
    assert str(caught.value).endswith("KeyError: 'no luck with 7'")
    assert isinstance(caught.value.__cause__, KeyError)
    assert produce.counts([7]) == [3]
    assert not any(map(is_running, produce.calls(5)))
    assert not (tmp_path / "out").exists() and not any((tmp_path / "work").iterdir())


def test_a_death_is_noticed_while_a_child_keeps_the_pipe_open(tmp_path):
    def produce(split):
        if not os.fork():
            wait_until((tmp_path / "over").exists)
        os._exit(3)

    snapshot.write(tmp_path / "out", [1])
    before = contents(tmp_path / "out")
    try:
        with pytest.raises(snapshot.SnapshotError, match=r"failed once:\n.* exited with status 3"):
            snapshot.build(tmp_path / "out", produce, ["a"], mode="overwrite", retries=0)
    finally:
        (tmp_path / "over").touch()
    assert contents(tmp_path / "out") == before


@pytest.mark.usefixtures("inline")
def test_a_part_damaged_while_it_was_written_is_written_again(tmp_path):
    def produce(split):
        yield from np.arange(400_000).reshape(4, -1)
        if not (tmp_path / "harmed").exists():
            (tmp_path / "harmed").touch()
            with open(min(tmp_path.glob("out/*/*.shard")), "r+b") as shard:
                shard.seek(1000)
                shard.write(b"harm")

    snapshot.build(tmp_path / "out", produce, [0], **SMALL_SHARDS)
    assert (tmp_path / "harmed").exists() and snapshot.validate(tmp_path / "out").problems == ()


@pytest.mark.usefixtures("inline")
def test_an_append_converts_to_the_existing_types_like_a_writer(tmp_path):
    snapshot.write(tmp_path, [np.float32(0.5)])
    assert snapshot.build(tmp_path, lambda n: [n], [1, 2.5], mode="append", num_workers=1) == 2
    assert_same(snapshot.open(tmp_path)[:], np.float32([0.5, 1, 2.5]))


@pytest.mark.usefixtures("inline")
def test_parts_that_do_not_join_stop_the_build_early(tmp_path):
    def produce(split):
        (tmp_path / f"called-{split}").touch()
        return [split]

    with pytest.raises(errors.SchemaError, match="part 1 does not fit"):
        snapshot.build(tmp_path / "out", produce, [0, "a", 2], num_workers=1)
    assert not (tmp_path / "called-2").exists()


def test_no_splits_give_an_empty_snapshot_with_the_schema(tmp_path):
    schema = Schema({"x": Field("int8", ())})
    assert snapshot.build(tmp_path, records_of, [], schema=schema) == 0
    with snapshot.open(tmp_path) as snap:
        assert (len(snap), snap.schema) == (0, schema)


def test_a_taken_path_is_refused_before_any_work(tmp_path):
    produce = Producer(tmp_path)
    with snapshot.Writer(tmp_path / "out"), pytest.raises(errors.LockedError):
        snapshot.build(tmp_path / "out", produce, [0])
    with pytest.raises(errors.ExistsError):
        snapshot.build(tmp_path / "out", produce, [0])
    assert produce.calls(0) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"produce": [1]}, "produce is a function"),
        ({"produce": threading.Lock().acquire}, "produce cannot be sent"),
        ({"splits": "a.csv"}, "splits is a list"),
        ({"splits": 4}, "splits is a list"),
        ({"splits": {1, 2}}, "a set has none"),
        ({"engine": "spark"}, "engine is"),
        ({"num_workers": 0}, "num_workers must be at least 1"),
        ({"retries": -1}, "retries must be at least 0"),
        ({"progress": "yes"}, "progress is"),
        ({"worker": 4}, "worker is a snapshot.WorkerConfig"),
        ({"dispatcher": WorkerConfig()}, "dispatcher is a snapshot.DispatcherConfig"),
        ({"dispatcher": DispatcherConfig(work_dir="out/work")}, "outside"),
        ({"ray_remote_args": {}}, "is for engine='ray'"),
        ({"engine": "ray", "ray_remote_args": ["num_gpus"]}, "is a dict"),
        ({"engine": "ray", "ray_remote_args": {"max_retries": 9}}, "pass retries="),
        ({"mode": "update"}, "mode is"),
        ({"compression": "lz4"}, "compression is"),
        ({"attrs": {"a": object()}}, "JSON"),
    ],
)
def test_bad_options_leave_nothing(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((TypeError, ValueError), match=message):
        snapshot.build("out", **{"produce": records_of, "splits": [0]} | options)
    assert not any(tmp_path.iterdir())


def test_a_late_split_that_cannot_be_sent_is_refused_before_any_work(tmp_path):
    produce = Producer(tmp_path)
    with pytest.raises(TypeError, match=r"split 1 .* cannot be sent"):
        snapshot.build(tmp_path / "out", produce, [0, threading.Lock()], num_workers=1)
    assert not any(tmp_path.iterdir())


def test_cluster_settings_are_not_silently_ignored(tmp_path):
    worker = WorkerConfig(
        port=7, dispatcher_address="head:1", worker_address="node:7", dispatcher_timeout_ms=1
    )
    names = "port, dispatcher_address, dispatcher_timeout_ms, worker_address"
    with pytest.warns(UserWarning, match=f"only engine='ray' makes use of {names}") as caught:
        snapshot.build(tmp_path, records_of, [], worker=worker)
    assert caught[0].filename == __file__


def test_without_ray_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.delitem(sys.modules, "snapshot._jobs.build.cluster", raising=False)
    with pytest.raises(ImportError, match="'ray' extra"):
        snapshot.build(tmp_path, records_of, [0], engine="ray")
