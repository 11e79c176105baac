"""`build` on the cluster that the caller has connected to."""

import pytest
import ray

import snapshot
from tests.build.support import (
    SMALL_SHARDS,
    Producer,
    assert_equals_serial,
    is_running,
    wait_until,
)

pytestmark = pytest.mark.usefixtures("connected")


def test_killed_and_raising_workers_still_give_a_serial_write(tmp_path):
    produce = Producer(tmp_path, {1: ["kill", "raise"], 3: ["raise"]})
    snapshot.build(tmp_path / "out", produce, range(5), engine="ray", **SMALL_SHARDS)
    assert_equals_serial(tmp_path / "out", range(5))
    assert produce.counts(range(5)) == [1, 3, 1, 2, 1]
    assert ray.is_initialized()


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise", r'support.py", line .*no luck with 7'), ("kill", "WorkerCrashedError")],
)
def test_the_error_names_the_split_and_stops_the_others(tmp_path, fault, message):
    calls = Producer(tmp_path, {7: [fault] * 9, 5: ["hang"]})

    def produce(split):
        wait_until(lambda: split == 5 or calls.calls(5))
        return calls(split)

    with pytest.raises(snapshot.SnapshotError, match=rf"(?s)split 1 \(7\) failed 2 .*{message}"):
        snapshot.build(tmp_path / "out", produce, [5, 7], engine="ray", retries=1)
    assert calls.counts([5, 7]) == [1, 2]
    wait_until(lambda: not is_running(calls.calls(5)[0]))
    assert not (tmp_path / "out").exists()


def test_tasks_get_the_remote_args_and_another_address_is_not_silently_ignored(tmp_path):
    with pytest.warns(UserWarning, match="already connected to 127.0.0.1:7000") as caught:
        snapshot.build(
            tmp_path,
            lambda _: [ray.get_runtime_context().get_assigned_resources()["CPU"]],
            [0],
            engine="ray",
            ray_remote_args={"num_cpus": 0.5},
            worker=snapshot.WorkerConfig(dispatcher_address="127.0.0.1:7999"),
        )
    assert list(snapshot.open(tmp_path)) == [0.5]
    assert __file__ in [warning.filename for warning in caught]
