from contextlib import closing

import pytest

from tests.with_release import programs
from tests.with_release.releases import COMMITS, Release


@pytest.fixture(scope="session", params=COMMITS)
def release(request, tmp_path_factory):
    with closing(Release(request.param, tmp_path_factory.mktemp("release"))) as release:
        assert release.run(programs.package_file).is_relative_to(release.folder)
        yield release


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data"
