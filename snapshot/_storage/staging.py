"""Files that wait on the local disk: to appear together as a folder, or to be read back."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from snapshot._storage.base import STAGING_MARK, Folder, Output
from snapshot._storage.local import LocalFolder, translating
from snapshot.errors import StorageError

_COPY_BYTES = 4 << 20


@contextmanager
def scratch_folder() -> Iterator[LocalFolder]:
    """A new folder in TMPDIR, which is removed afterwards."""
    with translating("make a temporary folder (TMPDIR)", "."):
        scratch = tempfile.TemporaryDirectory(prefix="snapshot-", ignore_cleanup_errors=True)
    with scratch as path:
        yield LocalFolder(path)


@contextmanager
def staged_files(place: Folder) -> Iterator["StagedFiles"]:
    """Whatever has not been published when the block ends is removed."""
    if not (isinstance(place, LocalFolder) and place.can_lock):
        with scratch_folder() as scratch:
            yield StagedFiles(scratch, place)
        return
    target = LocalFolder(place.real_path())  # so that a link to it stays a link
    sibling = LocalFolder(_staging_path(target))
    sibling.make()
    try:
        yield _RenamedFiles(sibling, target)
    finally:
        shutil.rmtree(sibling.path, ignore_errors=True)


class StagedFiles:
    """The files of a folder, which get their names once all are written.

    A store cannot rename a folder, so there they appear one after another.
    """

    def __init__(self, staging: LocalFolder, place: Folder) -> None:
        self._staging, self._place = staging, place
        self._count = 0

    def create(self) -> Output:
        self._count += 1
        return self._staging.create(str(self._count - 1))

    def publish(self, paths: Sequence[str], *, replacing: Sequence[str]) -> None:
        """`paths` name the files in the order of their creation. `replacing` is all that is there.

        The old files go first, since a mix of old and new could pass for a whole.
        """
        for path in replacing:
            self._place.remove(path)
        try:
            for number, path in enumerate(paths):
                self._upload(str(number), *self._place.child(path).split())
        except BaseException:
            with suppress(StorageError):
                for path in paths:
                    self._place.remove(path)
            raise

    def _upload(self, staged_name: str, folder: Folder, name: str) -> None:
        file = self._staging.open(staged_name)
        folder.make()
        output = folder.stage(name)
        try:
            for offset in range(0, file.size, _COPY_BYTES):
                output.write(file.read(offset, min(_COPY_BYTES, file.size - offset)))
            output.finish()
        except BaseException:
            output.abandon()
            raise


class _RenamedFiles(StagedFiles):
    def publish(self, paths: Sequence[str], *, replacing: Sequence[str]) -> None:
        staging, target = self._staging, self._place
        with translating("publish the folder", target.path):
            for number, path in enumerate(paths):
                os.makedirs(os.path.dirname(staging.path_of(path)), exist_ok=True)
                os.replace(staging.path_of(str(number)), staging.path_of(path))
            for name in {"", *map(os.path.dirname, paths)}:
                staging.child(name).sync()
            if target.stat():
                self._swap()
            else:
                os.rename(staging.path, target.path)
        target.split()[0].sync()

    def _swap(self) -> None:
        old = _staging_path(self._place)
        os.rename(self._place.path, old)
        try:
            os.rename(self._staging.path, self._place.path)
        except OSError:
            os.rename(old, self._place.path)
            raise
        shutil.rmtree(old, ignore_errors=True)


def _staging_path(place: Folder) -> str:
    return f"{place.path}{STAGING_MARK}{secrets.token_hex(4)}"
