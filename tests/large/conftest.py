import shutil

import pytest


@pytest.fixture
def scratch(tmp_path):
    """Like `tmp_path`, but gone afterwards: these tests write gigabytes."""
    yield tmp_path
    shutil.rmtree(tmp_path)
