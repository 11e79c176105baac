"""One thread pool for the whole process, so that opening snapshots never piles up threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MAX_DEFAULT_THREADS = 8
_MAX_POOL_THREADS = 64

_this_thread = threading.local()


def _mark_as_worker() -> None:
    _this_thread.is_worker = True


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(_MAX_POOL_THREADS, "snapshot", initializer=_mark_as_worker)


_pool: ThreadPoolExecutor
_start_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_pool)


def count_cores() -> int:
    """The cores that this process may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def resolve_threads(threads: int | None) -> int:
    """The number of threads to use, given the caller's `threads=` option."""
    if threads is None:
        return min(count_cores(), _MAX_DEFAULT_THREADS)
    if not isinstance(threads, int) or threads < 1:
        raise ValueError(f"threads must be a positive integer or None, not {threads!r}")
    return threads


class Task(Generic[R]):
    """A call that runs in the pool if there are threads to spare, and otherwise in `result`."""

    def __init__(self, call: Callable[[], R], threads: int) -> None:
        self._call = call
        self._pid = os.getpid()
        self._future: Future[R] | None = None
        # A worker that waited for other workers could deadlock the pool.
        if threads > 1 and not getattr(_this_thread, "is_worker", False):
            with suppress(RuntimeError):  # the pool takes no work once the main thread has ended
                self._future = _pool.submit(call)

    def result(self) -> R:
        # After a fork, the thread that was to run the call is gone.
        if self._future is None or self._pid != os.getpid():
            return self._call()
        return self._future.result()

    def abandon(self) -> None:
        """Return once the call has stopped touching its arguments, or will never start."""
        if self._future is not None and self._pid == os.getpid() and not self._future.cancel():
            self._future.exception()


def read_ahead(calls: Iterable[Callable[[], R]], threads: int) -> Generator[R, None, None]:
    """Yield the result of each call, in order, with up to `threads` of them running ahead."""
    running: deque[Task[R]] = deque()
    for call in calls:
        running.append(Task(call, threads))
        if len(running) > threads:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def map_ahead(
    function: Callable[[T], R], items: Iterable[T], threads: int, is_large: Callable[[T], bool]
) -> Iterator[R]:
    """A lazy `map` that works ahead, except on items too large to hold several results of."""
    for large, run in groupby(items, is_large):
        if large:
            yield from map(function, run)
        else:
            yield from read_ahead((partial(function, item) for item in run), threads)


def map_threaded(function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """`map` on up to `threads` threads, the caller's among them."""
    threads = min(threads, len(items))
    if threads <= 1:
        return [function(item) for item in items]
    results: dict[int, R] = {}
    waiting = deque(enumerate(items))

    def work() -> None:
        try:
            while True:
                try:
                    position, item = waiting.popleft()
                except IndexError:
                    return
                results[position] = function(item)
        finally:
            waiting.clear()  # one failure stops the others

    helpers = [Task(work, threads) for _ in range(threads - 1)]
    try:
        work()
        while helpers:
            helpers.pop().result()
    finally:
        for helper in helpers:
            helper.abandon()
    return [results[position] for position in range(len(items))]
