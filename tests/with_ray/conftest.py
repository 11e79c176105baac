"""A real cluster of two nodes, each with one CPU, started from the configs."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from snapshot import DispatcherConfig, WorkerConfig
from tests.build.support import wait_until
from tests.with_ray import isolate

if not isolate.is_isolated():
    raise pytest.UsageError(f"these tests start Ray, so they must be isolated. {isolate.__doc__}")

RAY = "ray.scripts.scripts"  # the `ray` command
# The network namespace is ours alone, so these ports are free.
HEAD = DispatcherConfig(port=7000)
SECOND_NODE = WorkerConfig(
    port=7001, dispatcher_address="127.0.0.1:7000", worker_address="127.0.0.2:%port%"
)
# Told that there is no TPU, Ray does not ask a metadata service about one.
NODE_OPTIONS = ["--num-cpus=1", '--resources={"TPU": 0}', f"--object-store-memory={200 << 20}"]
HEAD_OPTIONS = ["--node-ip-address=127.0.0.1", "--include-dashboard=false", "--block"]
# A head forks for each Ray Client, and gRPC's fork handlers often crash that child before its exec.
NODE_SETTINGS = {"GRPC_ENABLE_FORK_SUPPORT": "0"}


@contextmanager
def running(log, module, *arguments):
    with open(log, "w") as output:
        process = subprocess.Popen(
            [sys.executable, "-u", "-m", module, *arguments, *NODE_OPTIONS],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=os.environ | NODE_SETTINGS,
            process_group=0,
        )
    try:
        wait_until(lambda: process.poll() is not None or "runtime started" in log.read_text())
        assert process.poll() is None, log.read_text()
        yield
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """The second node's config, which also says how to connect."""
    logs = tmp_path_factory.mktemp("nodes")
    # The cluster's token goes in the scratch home, where its nodes and drivers find it.
    generate = [sys.executable, "-m", RAY, "get-auth-token", "--generate"]
    subprocess.run(generate, stdout=subprocess.DEVNULL, check=True)
    with (
        running(logs / "1", RAY, "start", *HEAD.ray_start_args(), *HEAD_OPTIONS),
        running(logs / "2", "tests.with_ray.node", *SECOND_NODE.ray_start_args()),
    ):
        yield SECOND_NODE


@pytest.fixture(scope="module")
def connected(cluster):
    import ray

    ray.init(address=cluster.dispatcher_address, _node_ip_address="127.0.0.1")
    yield
    ray.shutdown()


@pytest.fixture(autouse=True)
def nothing_aims_beyond_loopback():
    yield
    assert isolate.count_attempts_to_leave() == 0
