"""`build` on Ray when the caller has not connected."""

import socket
from functools import cache

import pytest
import ray

import snapshot
from snapshot import WorkerConfig
from tests.build import driver
from tests.build.support import (
    Producer,
    assert_equals_serial,
    is_running,
    records_of,
    wait_until,
)


def test_it_never_starts_a_cluster(tmp_path, monkeypatch):
    from ray._private import services

    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))  # hide the other tests' cluster
    monkeypatch.setattr(services, "find_gcs_addresses", cache(set))
    with pytest.raises(ConnectionError, match=r"does not start one: call ray.init\(\)"):
        snapshot.build(tmp_path / "out", records_of, [0], engine="ray")
    assert not ray.is_initialized() and not (tmp_path / "out").exists()


def test_it_keeps_trying_until_the_timeout(tmp_path, monkeypatch):
    tries, connect = [], socket.create_connection
    monkeypatch.setattr(socket, "create_connection", lambda *a: tries.append(a) or connect(*a))
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        worker = WorkerConfig(dispatcher_address=address, dispatcher_timeout_ms=1500)
        with pytest.raises(ConnectionError, match=f"answered at {address} within 1500 ms"):
            snapshot.build(tmp_path / "out", records_of, [0], engine="ray", worker=worker)
    assert len(tries) > 1


def test_it_waits_for_a_late_cluster_and_builds_across_both_nodes(tmp_path, cluster, monkeypatch):
    refusals, connect = [ConnectionRefusedError()] * 2, socket.create_connection

    def late(*arguments):
        if refusals:
            raise refusals.pop()
        return connect(*arguments)

    def produce(split):
        (tmp_path / f"started-{split}").touch()
        wait_until((tmp_path / f"started-{1 - split}").exists)
        here = ray.get_runtime_context().get_node_id()
        [node] = [node for node in ray.nodes() if node["NodeID"] == here]
        return [f"{node['NodeManagerAddress']}:{node['NodeManagerPort']}"]

    monkeypatch.setattr(socket, "create_connection", late)
    snapshot.build(tmp_path / "out", produce, [0, 1], engine="ray", worker=cluster)
    nodes = set(snapshot.open(tmp_path / "out"))
    assert len(nodes) == 2 and f"127.0.0.2:{cluster.port}" in nodes
    assert not refusals and not ray.is_initialized()


def test_a_killed_driver_redoes_only_the_unfinished_splits(tmp_path, cluster):
    calls = Producer(tmp_path)
    with driver.stuck(tmp_path, engine="ray", address=cluster.dispatcher_address):
        pass
    wait_until(lambda: not is_running(calls.calls(driver.STUCK)[0]))
    driver.build(tmp_path, engine="ray")  # without an address, it finds the running cluster
    assert calls.counts(driver.SPLITS) == [1, 1, 2, 1]
    assert_equals_serial(tmp_path / "out", driver.SPLITS)


def test_ray_client(tmp_path, cluster):
    worker = WorkerConfig(dispatcher_address="ray://127.0.0.1:10001", dispatcher_timeout_ms=60_000)
    snapshot.build(tmp_path / "out", records_of, [0, 1], engine="ray", worker=worker)
    assert_equals_serial(tmp_path / "out", [0, 1])
    assert not ray.is_initialized()


def test_a_client_that_was_turned_away_can_connect_in_another_way(tmp_path, cluster, monkeypatch):
    from ray.util.client.worker import Worker

    def turn_away(*_, **__):
        raise ConnectionAbortedError

    monkeypatch.setattr(Worker, "__init__", turn_away)
    worker = WorkerConfig(dispatcher_address="ray://127.0.0.1:10001", dispatcher_timeout_ms=1)
    with pytest.raises(ConnectionError, match="no Ray cluster answered"):
        snapshot.build(tmp_path / "out", records_of, [0, 1], engine="ray", worker=worker)
    snapshot.build(tmp_path / "out", records_of, [0, 1], engine="ray", worker=cluster)
    assert_equals_serial(tmp_path / "out", [0, 1])
