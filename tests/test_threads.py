"""Work on other threads is done once, in order and within bounds, even if none can start."""

import operator
import threading
import time
import weakref
from functools import partial
from itertools import islice

import numpy as np
import pytest

from snapshot._threads import (
    Backlog,
    Pool,
    Task,
    compute_ahead,
    map_ahead,
    resolve_threads,
    single_threaded,
)


@pytest.fixture
def forbid_threads(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    return lambda: monkeypatch.setattr(threading.Thread, "start", refuse)


def test_a_refused_call_is_not_kept(forbid_threads):
    pool, data = Pool(4, "test"), np.zeros(1)
    alive = weakref.ref(data)
    forbid_threads()
    assert pool.submit(data.sum) is None
    del data
    assert alive() is None


def test_a_refused_call_is_not_run_by_a_thread_that_comes_free(forbid_threads):
    pool, go, calls = Pool(4, "test"), threading.Event(), []
    busy = pool.submit(lambda: go.wait(20) and threading.current_thread())
    forbid_threads()
    assert pool.submit(lambda: calls.append(1)) is None
    go.set()
    busy.result().join(20)
    assert not calls


def test_a_worker_never_delegates_even_after_single_threaded():
    def nested():
        with single_threaded():
            pass
        return Task(threading.current_thread, 2).result() is threading.current_thread()

    assert Task(nested, 2).result()
    assert not nested()


def test_a_numpy_integer_counts_threads():
    assert repr(resolve_threads(np.int64(3))) == "3"


def test_map_runs_in_the_caller(forbid_threads):
    forbid_threads()
    assert Pool(4, "test").map(abs, [-1, -2, -3]) == [1, 2, 3]


def test_the_caller_makes_queued_calls_while_the_first_is_underway():
    has_started, second_is_done = threading.Event(), threading.Event()

    def first():
        has_started.set()
        return second_is_done.wait(20)

    def second():
        second_is_done.set()
        return threading.current_thread()

    def calls():
        yield first
        assert has_started.wait(20)
        yield second

    assert list(compute_ahead(calls(), 2)) == [True, threading.current_thread()]


@pytest.mark.parametrize("threads", [2, 5])
def test_computing_ahead_makes_each_call_once_and_raises_in_its_turn(threads):
    made = []

    def call(number):
        made.append(number)
        return 1 // (50 - number) + number

    results = compute_ahead((partial(call, number) for number in range(1000)), threads)
    assert list(islice(results, 49)) == list(range(49))
    assert next(results) == 50
    with pytest.raises(ZeroDivisionError):
        next(results)
    assert len(made) == len(set(made)) < 70


def test_ctrl_c_in_a_later_call_comes_at_once():
    has_started, go = threading.Event(), threading.Event()

    def interrupted():
        go.set()
        raise KeyboardInterrupt

    def calls():
        yield lambda: (has_started.set(), go.wait(20))
        assert has_started.wait(20)
        yield interrupted

    with pytest.raises(KeyboardInterrupt):
        next(compute_ahead(calls(), 2))


def test_an_abandoned_backlog_waits_for_the_call_underway_and_starts_no_other():
    backlog, has_started, made = Backlog(2), threading.Event(), []

    def first():
        has_started.set()
        while backlog:
            time.sleep(0.001)
        time.sleep(0.02)
        made.append("first")

    backlog.add(first)
    backlog.add(lambda: made.append("second"))
    assert has_started.wait(20)
    backlog.abandon()
    assert made == ["first"]


def test_computing_ahead_goes_on_without_threads(forbid_threads):
    forbid_threads()
    assert list(compute_ahead((partial(abs, -n) for n in range(20)), 4)) == list(range(20))


@pytest.mark.parametrize(("size_mib", "ahead"), [(1, 16), (4, 16), (8, 8), (16, 4)])
def test_a_store_is_read_ahead_by_a_bounded_number_of_bytes(size_mib, ahead):
    items = iter(range(40))
    results = map_ahead(
        str,
        items,
        lambda _: False,
        size_of=lambda _: size_mib << 20,
        threads=2,
        concurrent_reads=16,
    )
    assert next(results) == "0"
    assert operator.length_hint(items) == 39 - ahead
    assert list(results) == [str(n) for n in range(1, 40)]
