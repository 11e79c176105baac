import pytest

from snapshot._storage import locate, retries
from tests.storage.fake_store import FakeStore


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The seconds that retries would have slept."""
    pauses = []
    monkeypatch.setattr(retries, "sleep", pauses.append)
    return pauses


@pytest.fixture
def store():
    return FakeStore()


@pytest.fixture
def folder(store):
    return locate("bucket/data", store.filesystem)
