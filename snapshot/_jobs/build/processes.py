"""The engine for one machine.

Workers are fresh interpreters: a fork is unsafe where there are threads, and `multiprocessing`'s
other ways to start run the caller's script again. Each has its own pipe, so a death names its split
and costs no other.
"""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import cache, partial
from multiprocessing.connection import Connection, Pipe, wait

from snapshot._jobs.build.task import Assignment, Engine, Event, Failure, Heartbeat, News, attempt
from snapshot._threads import count_cores

# Ctrl-C reaches the whole process group, and is the driver's to handle.
_BOOTSTRAP = f"""
import sys; sys.path[:] = sys.argv[3:]
import signal; signal.signal(signal.SIGINT, lambda *_: None)
from {__name__} import serve; serve(int(sys.argv[1]), int(sys.argv[2]))
"""
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_DRIVER_CHECK_SECONDS = 0.2
_EXIT_SECONDS = 5


class ProcessEngine(Engine):
    def __init__(self, task: bytes, num_workers: int | None, num_splits: int) -> None:
        cores = count_cores()
        self.capacity = min(num_workers or cores, num_splits)
        # Or every worker's BLAS would start a thread for each core.
        share = str(max(1, cores // self.capacity))
        is_limited = any(name in os.environ for name in _THREAD_LIMITS)
        limits = {} if is_limited else dict.fromkeys(_THREAD_LIMITS, share)
        self._start_worker = partial(_Worker, task, limits | dict(os.environ))
        self._idle: list[_Worker] = []
        self._busy: dict[_Worker, int] = {}

    def submit(self, assignment: Assignment) -> None:
        worker = self._idle.pop() if self._idle else self._start_worker()
        self._busy[worker] = assignment.index
        worker.assign(assignment)

    def wait(self, seconds: float) -> list[Event]:
        wait([worker.connection for worker in self._busy], seconds)
        events: list[Event] = []
        for worker, index in list(self._busy.items()):
            try:
                news = worker.receive()
            except (EOFError, OSError):
                del self._busy[worker]
                events.append((index, Failure(_describe_death(worker.stop(_EXIT_SECONDS)))))
                continue
            if news is not None:
                events.append((index, news))
                if not isinstance(news, Heartbeat):
                    del self._busy[worker]
                    self._idle.append(worker)
        return events

    def close(self) -> None:
        for worker in self._busy:
            worker.stop(0)
        for worker in self._idle:
            worker.dismiss()
        for worker in self._idle:
            worker.stop(_EXIT_SECONDS)


class _Worker:
    def __init__(self, task: bytes, environment: dict[str, str]) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            arguments = map(str, [theirs.fileno(), os.getpid(), *sys.path])
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *arguments],
                stdin=subprocess.DEVNULL,
                env=environment,
                pass_fds=[theirs.fileno()],
            )
        # Held back until it has started: a large message would keep the next one from starting.
        self._unsent: list[object] = [(sys.argv, task)]

    def assign(self, assignment: Assignment) -> None:
        if self._unsent:
            self._unsent.append(assignment)
            return
        with suppress(OSError):  # `receive` reports its death
            self.connection.send(assignment)

    def receive(self) -> News | None:
        """Its next message if there is one, or `EOFError` if there will never be."""
        # A process that it forked may keep the pipe open.
        is_dead = self._process.poll() is not None
        if not self.connection.poll():
            if is_dead:
                raise EOFError
            return None
        news: News | None = self.connection.recv()
        while self._unsent:
            self.connection.send(self._unsent.pop(0))
        return news

    def dismiss(self) -> None:
        with suppress(OSError):
            self.connection.send(None)

    def stop(self, grace_seconds: float) -> int:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace_seconds)
        self._process.kill()
        self.connection.close()
        return self._process.wait()


def _describe_death(status: int) -> str:
    if status >= 0:
        return f"The worker exited with status {status}."
    hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
    return f"The worker was killed by signal {-status} ({signal.strsignal(-status)}){hint}."


def serve(descriptor: int, driver: int) -> None:
    """A worker's life."""
    faulthandler.enable()
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_die_with, args=[driver], daemon=True).start()
    with Connection(descriptor) as connection, suppress(EOFError, ConnectionError):

        def report(heartbeat: Heartbeat) -> None:
            with suppress(ConnectionError):
                connection.send(heartbeat)

        connection.send(None)  # started
        sys.argv, task = connection.recv()
        load = cache(partial(pickle.loads, task))
        while assignment := connection.recv():
            connection.send(attempt(load, assignment, report))


def _die_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(_DRIVER_CHECK_SECONDS)
    os._exit(1)
