import os
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def no_fsync(monkeypatch):
    """Real syncs only cost time here: no test can cut the real power."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def scratch():
    """A folder in memory where there is one, since these tests remove thousands of files."""
    memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    with tempfile.TemporaryDirectory(prefix="snapshot-test-", dir=memory) as folder:
        yield Path(folder)


@pytest.fixture
def path(scratch):
    return scratch / "data"
