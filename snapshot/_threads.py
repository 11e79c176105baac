"""One thread pool for the whole process, so that opening snapshots never piles up threads."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import groupby
from numbers import Integral
from typing import Generic, SupportsInt, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_MAX_DEFAULT_THREADS = 8
_MAX_POOL_THREADS = 64
# This many calls wait beyond one for each thread, so that none runs dry while the caller is busy.
_SPARE_CALLS = 2
# However large its items are, `map_ahead` fetches no more than this ahead from a store.
_MAX_FETCHED_BYTES = 64 << 20


class _ThisThread(threading.local):
    may_delegate = True


_this_thread = _ThisThread()


def _mark_as_worker() -> None:
    # A worker that waited for other workers could deadlock the pool.
    _this_thread.may_delegate = False


@contextmanager
def single_threaded() -> Iterator[None]:
    """Within this, the thread makes all its calls itself, as a worker does."""
    before = _this_thread.may_delegate
    try:
        _this_thread.may_delegate = False
        yield
    finally:
        _this_thread.may_delegate = before


class Pool:
    """Threads that start on demand, and anew in a forked child."""

    def __init__(self, max_threads: int, name: str) -> None:
        self._max_threads = max_threads
        self._name = name
        self._renew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew)

    def _renew(self) -> None:
        self._executor = ThreadPoolExecutor(self._max_threads, self._name, _mark_as_worker)

    def submit(self, call: Callable[[], R]) -> Future[R] | None:
        """None if the call is left to the caller: no thread can start, or the main one ended."""
        future: Future[R] = Future()
        try:
            self._executor.submit(_fulfil, future, call)
        except RuntimeError:
            # The executor has queued the call all the same. It might run it, or hold it for ever.
            self._renew()
            if future.cancel():
                return None
        return future

    def map(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        if len(items) == 1:
            return [function(items[0])]
        futures = [self.submit(partial(function, item)) for item in items]
        try:
            return [
                function(item) if future is None else future.result()
                for item, future in zip(items, futures, strict=True)
            ]
        finally:
            for future in filter(None, futures):
                future.cancel()


def _fulfil(future: Future[R], call: Callable[[], R]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)
            del future  # or the error's traceback would close a cycle
            if not isinstance(error, Exception):  # Ctrl-C does not wait for the call's turn
                raise


_pool = Pool(_MAX_POOL_THREADS, "snapshot")


def count_cores() -> int:
    """The cores that this process may run on."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def resolve_threads(threads: SupportsInt | None) -> int:
    """The number of threads to use, given the caller's `threads=` option."""
    if threads is None:
        return min(count_cores(), _MAX_DEFAULT_THREADS)
    if not isinstance(threads, Integral) or int(threads) < 1:
        raise ValueError(f"threads must be a positive integer or None, not {threads!r}")
    return int(threads)


class Task(Generic[R]):
    """A call that runs in the pool if there are threads to spare, and otherwise in `result`."""

    def __init__(self, call: Callable[[], R], threads: int) -> None:
        self._call = call
        self._pid = os.getpid()
        self._future: Future[R] | None = None
        if threads > 1 and _this_thread.may_delegate:
            self._future = _pool.submit(call)

    @property
    def is_underway(self) -> bool:
        """Whether `result` would have to wait for the pool."""
        return self._future is not None and self._pid == os.getpid() and not self._future.done()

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
    return _fetch_ahead(((call, 0) for call in calls), threads)


def _fetch_ahead(
    sized_calls: Iterable[tuple[Callable[[], R], int]], threads: int
) -> Generator[R, None, None]:
    """`read_ahead`, given how many bytes each call fetches."""
    running: deque[Task[R]] = deque()
    sizes: deque[int] = deque()
    for call, size in sized_calls:
        running.append(Task(call, threads))
        sizes.append(size)
        while len(running) > threads or sum(sizes) > _MAX_FETCHED_BYTES:
            sizes.popleft()
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


class Backlog(Generic[R]):
    """Calls that keep a core busy. At most `threads` run at once, and results come in order.

    It has one caller, who is one of those threads and makes calls instead of waiting. One thread
    more than cores would slow them all, and each thread holds on to memory of its own.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._queued: deque[tuple[Future[R], Callable[[], R], int]] = deque()
        self._unstarted: deque[tuple[Future[R], Callable[[], R]]] = deque()
        self._helpers: list[Task[None]] = []

    def __len__(self) -> int:
        return len(self._queued)

    def add(self, call: Callable[[], R]) -> None:
        future: Future[R] = Future()
        self._queued.append((future, call, os.getpid()))
        self._unstarted.append((future, call))
        self._helpers = [helper for helper in self._helpers if helper.is_underway]
        if len(self._helpers) < self._threads - 1:
            self._helpers.append(Task(partial(_work, self._unstarted), self._threads))

    def next_result(self) -> R:
        future, call, pid = self._queued.popleft()
        _work(self._unstarted, until=future)
        # After a fork, the thread that was making the call is gone.
        return future.result() if future.done() or pid == os.getpid() else call()

    def clear(self) -> None:
        """Forget all calls. Those that have started run on."""
        self._unstarted.clear()
        self._queued.clear()

    def abandon(self) -> None:
        """`clear`, and return once no call touches its arguments."""
        self.clear()
        for helper in self._helpers:
            helper.abandon()


def _work(
    unstarted: deque[tuple[Future[R], Callable[[], R]]], until: Future[R] | None = None
) -> None:
    while until is None or not until.done():
        try:
            future, call = unstarted.popleft()
        except IndexError:
            return
        _fulfil(future, call)


def compute_ahead(calls: Iterable[Callable[[], R]], threads: int) -> Generator[R, None, None]:
    """`read_ahead` for calls that keep a core busy."""
    backlog = Backlog[R](threads)
    try:
        for call in calls:
            backlog.add(call)
            if len(backlog) > threads + _SPARE_CALLS:
                yield backlog.next_result()
        while backlog:
            yield backlog.next_result()
    finally:
        backlog.clear()


def map_ahead(
    function: Callable[[T], R],
    items: Iterable[T],
    stays: Callable[[T], bool],
    *,
    size_of: Callable[[T], int],
    threads: int,
    concurrent_reads: int,
) -> Iterator[R]:
    """A lazy `map` that works ahead, except on items that `stays` keeps on the caller's thread."""
    for is_kept, run in groupby(items, stays):
        if is_kept or threads == concurrent_reads == 1:
            yield from map(function, run)
        elif concurrent_reads > 1:
            sized_calls = ((partial(function, item), size_of(item)) for item in run)
            yield from _fetch_ahead(sized_calls, max(threads, concurrent_reads))
        else:
            yield from compute_ahead((partial(function, item) for item in run), threads)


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
