"""The engine for a Ray cluster.

It never starts one. A Ray head opens ports and asks cloud metadata services where it runs, which is
for the caller to decide and to set up.
"""

import logging
import pickle
import socket
import time
import warnings
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from snapshot._formats.native import Part
from snapshot._jobs.build.config import WorkerConfig
from snapshot._jobs.build.task import Assignment, Engine, Event, Failure, Heartbeat, attempt

try:
    import ray
except ImportError as error:
    raise ImportError("engine='ray' needs Ray: install this package's 'ray' extra") from error

_log = logging.getLogger("snapshot")

_DEFAULT_TIMEOUT_MS = 3_600_000
_RETRY_SECONDS = 0.5
_PROBE_SECONDS = 5
# Tasks wait in Ray's queue beyond what the cluster can run, since that is what makes it grow.
_TASKS_PER_CPU = 4
_MIN_TASKS = 256


class RayEngine(Engine):
    def __init__(
        self, task: bytes, num_workers: int | None, config: WorkerConfig, options: dict[str, Any]
    ) -> None:
        self._running: dict[Any, int] = {}
        self._function = ray.remote(_attempt).options(
            **{"name": "snapshot.build", **options, "max_retries": 0}
        )
        with ExitStack() as held:
            if _connect(config):
                held.callback(ray.shutdown)
            cpus = int(ray.cluster_resources().get("CPU", 0))
            self.capacity = num_workers or max(_MIN_TASKS, _TASKS_PER_CPU * cpus)
            self._task = ray.put(task)
            self._mailbox = ray.remote(_Mailbox).options(num_cpus=0, max_restarts=-1).remote()
            held.callback(ray.kill, self._mailbox)
            self._mail = self._mailbox.take.remote()
            self._held = held.pop_all()

    def submit(self, assignment: Assignment) -> None:
        future = self._function.remote(self._task, assignment, self._mailbox)
        self._running[future] = assignment.index

    def wait(self, seconds: float) -> list[Event]:
        futures = list(self._running)
        ray.wait(futures, timeout=seconds)
        finished, _ = ray.wait(futures, num_returns=len(futures), timeout=0)
        events = self._take_mail()
        for future in finished:
            try:
                outcome = ray.get(future)
            except ray.exceptions.RayError as error:
                outcome = Failure(f"{type(error).__name__}: {error}")
            events.append((self._running.pop(future), outcome))
        return events

    def close(self) -> None:
        with self._held:
            for future in self._running:
                ray.cancel(future, force=True)
            if futures := list(self._running):  # so that they add nothing to a discarded run
                ray.wait(futures, num_returns=len(futures), timeout=_PROBE_SECONDS)

    def _take_mail(self) -> list[Event]:
        """The heartbeats that have arrived. A build never waits for them, or fails for them."""
        if not ray.wait([self._mail], timeout=0)[0]:
            return []
        mail, self._mail = self._mail, self._mailbox.take.remote()
        with suppress(ray.exceptions.RayError):
            return list(ray.get(mail).items())
        return []


class _Mailbox:
    """An actor that holds each split's latest heartbeat for the driver."""

    def __init__(self) -> None:
        self._latest: dict[int, Heartbeat] = {}

    def put(self, index: int, heartbeat: Heartbeat) -> None:
        self._latest[index] = heartbeat

    def take(self) -> dict[int, Heartbeat]:
        latest, self._latest = self._latest, {}
        return latest


def _attempt(task: bytes, assignment: Assignment, mailbox: Any) -> Part | Failure:
    report = partial(mailbox.put.remote, assignment.index)
    return attempt(partial(pickle.loads, task), assignment, report)


def _connect(config: WorkerConfig) -> bool:
    """Connect unless the caller has, and say whether we did."""
    address, head = config.dispatcher_address, config._head()
    if ray.is_initialized():
        if address is not None and address != (used := ray.get_runtime_context().gcs_address):
            message = f"Ray is already connected to {used}, so dispatcher_address is not used"
            warnings.warn(message, stacklevel=5)
        return False
    # Without an address there is nothing in particular to wait for, unless the caller says so.
    timeout_ms = config.dispatcher_timeout_ms or (_DEFAULT_TIMEOUT_MS if address else 0)
    deadline, has_warned = time.monotonic() + timeout_ms / 1000, False
    while True:
        try:
            if head is not None:  # Ray would keep trying by itself, whatever our deadline
                patience = min(_PROBE_SECONDS, max(_RETRY_SECONDS, deadline - time.monotonic()))
                socket.create_connection(head, patience).close()
            ray.init(address=address or "auto")
            return True
        except OSError as error:
            ray.shutdown()  # or a failed Ray Client would leave the process in client mode
            if time.monotonic() >= deadline:
                raise ConnectionError(_unreachable(address, timeout_ms)) from error
            if not has_warned:
                _log.warning("waiting for the Ray cluster at %s: %s", address or "auto", error)
            has_warned = True
            time.sleep(max(0, min(_RETRY_SECONDS, deadline - time.monotonic())))


def _unreachable(address: str | None, timeout_ms: int) -> str:
    if address is not None:
        return f"no Ray cluster answered at {address} within {timeout_ms} ms"
    return (
        "found no Ray cluster, and build does not start one: call ray.init() first, give "
        "worker=WorkerConfig(dispatcher_address=...), or use engine='processes'"
    )
