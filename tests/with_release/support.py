from contextlib import contextmanager

import pytest

import snapshot
from snapshot.errors import UnsupportedError
from tests.support import assert_same, contents


def assert_holds(path, records):
    """Assert that today's code finds the snapshot whole, with just these records."""
    snapshot.validate(path).raise_if_invalid()
    with snapshot.open(path) as snap:
        assert_same(list(snap), records)


@contextmanager
def unharmed(path):
    """Assert that no file which is there now is changed or removed."""
    before = contents(path)
    yield
    after = contents(path)
    changed = [name for name in before if after.get(name) != before[name]]
    # A lock's file holds nothing, and whoever takes the lock next removes it.
    harmed = [name for name in changed if not name.endswith(".lock")]
    assert not harmed, f"these files were changed or removed: {harmed}"


@contextmanager
def refused(path):
    with unharmed(path), pytest.raises(UnsupportedError):
        yield
