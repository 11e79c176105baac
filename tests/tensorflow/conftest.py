import shutil
import tarfile

import pytest

from tests.tensorflow.corpus import ARCHIVES


@pytest.fixture(scope="session")
def corpora(tmp_path_factory):
    """The folder that holds each release's cases, which tests must not change."""
    folder = tmp_path_factory.mktemp("corpora")
    for path in ARCHIVES:
        with tarfile.open(path) as archive:
            archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def case(corpora, tmp_path):
    """Gives a copy of a folder that TensorFlow 2.22 wrote."""
    return lambda name: shutil.copytree(corpora / "corpus-2.22" / name / "data", tmp_path / name)
