import multiprocessing
import threading

import pytest

from snapshot._cached import cached_property


class Lazy:
    def __init__(self, compute):
        self.compute = compute

    @cached_property
    def value(self):
        return self.compute()


def test_each_instance_computes_its_value_once():
    first, second = Lazy(object), Lazy(object)
    assert first.value is first.value
    assert first.value is not second.value


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_first_use_does_not_wait_for_it():
    started, release = threading.Event(), threading.Event()

    def hold():
        started.set()
        release.wait()

    thread = threading.Thread(target=lambda: Lazy(hold).value)
    child = multiprocessing.get_context("fork").Process(target=lambda: Lazy(object).value)
    thread.start()
    started.wait()
    child.start()
    release.set()
    thread.join()
    child.join(30)
    child.kill()
    assert child.exitcode == 0
