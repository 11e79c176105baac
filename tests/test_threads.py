"""Work goes on, once and without piling up, where no more threads can start."""

import threading
import weakref

import numpy as np
import pytest

from snapshot._threads import Pool, resolve_threads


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


def test_a_numpy_integer_counts_threads():
    assert repr(resolve_threads(np.int64(3))) == "3"


def test_map_runs_in_the_caller(forbid_threads):
    forbid_threads()
    assert Pool(4, "test").map(abs, [-1, -2, -3]) == [1, 2, 3]
