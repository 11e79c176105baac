"""Running the code of a release, taken from git, in a process of its own.

That process imports this module before it has chosen its `snapshot`, so none is imported here.
"""

import io
import multiprocessing
import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
# The commit of each release, oldest first.
COMMITS = {"0.1.0": "aae8b60849f591943a4c532ac5e5f4ceaf5ffd90"}
UNRELEASED = "unreleased"
_TIMEOUT_SECONDS = 120


class Release:
    def __init__(self, version, folder):
        self.version = version
        self.folder = folder
        _extract(COMMITS[version], folder)
        self._process = ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), _import_from, (str(folder),)
        )

    def run(self, program, *args, **options):
        """Call a function of `programs` where `snapshot` is this release; return or raise as it."""
        request = io.BytesIO()
        _Pickler(request).dump(partial(program, *args, **options))
        return self._process.submit(_answer, request).result(_TIMEOUT_SECONDS)

    def is_at_least(self, version):
        order = [*COMMITS, UNRELEASED]
        return order.index(self.version) >= order.index(version)

    def close(self):
        self._process.shutdown()


class _Pickler(pickle.Pickler):
    """Refers to our classes by their public names, since a release has them in other modules."""

    def persistent_id(self, value):
        is_ours = isinstance(value, type) and value.__module__.startswith("snapshot._")
        return value.__name__ if is_ours else None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, name):
        return getattr(import_module("snapshot"), name)


def _answer(request):
    request.seek(0)
    return _Unpickler(request).load()()


def _extract(commit, folder):
    archive = folder / "release.zip"
    command = ["git", "archive", f"--output={archive}", commit, "snapshot"]
    git = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    if git.returncode:
        raise LookupError(
            f"these tests need the released commit {commit}, which git cannot find here; in a "
            f"shallow clone, run `git fetch --unshallow` first ({git.stderr.strip()})"
        )
    with zipfile.ZipFile(archive) as files:
        files.extractall(folder)


def _import_from(folder):
    sys.path.insert(0, folder)
