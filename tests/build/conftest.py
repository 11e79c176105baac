import pickle
from functools import partial

import pytest

from snapshot._jobs.build import driver
from snapshot._jobs.build.task import Engine, attempt


class InlineEngine(Engine):
    capacity = 1

    def __init__(self, task, *_):
        self._load = partial(pickle.loads, task)

    def submit(self, assignment):
        self._assignment = assignment

    def wait(self, seconds):
        return [(self._assignment.index, attempt(self._load, self._assignment, lambda _: None))]

    def close(self):
        pass


@pytest.fixture
def inline(monkeypatch):
    """Spares the start of an interpreter, in tests of what does not depend on the engine."""
    monkeypatch.setattr(driver, "ProcessEngine", InlineEngine)
