"""A local folder that is written as an object store is: whole files, and no locks."""

import os
import secrets
import shutil
from contextlib import suppress
from functools import partial
from typing import IO

from snapshot._storage.base import STAGING_MARK, Lock, Output
from snapshot._storage.local import LocalFolder, translating
from snapshot._storage.mounts import UNSUPPORTED_ERRNOS
from snapshot._storage.spool import SpooledOutput
from snapshot.errors import UnsupportedError


class NolockFolder(LocalFolder):
    can_reopen = False
    can_lock = False

    def create(self, name: str) -> Output:
        return SpooledOutput(partial(self._create, name), self.path_of(name))

    def _create(self, name: str, source: IO[bytes]) -> None:
        self.remove(name)  # cutting a file would crash whoever has it mapped
        with translating("write the file", self.path_of(name)):
            _write_whole(self.path_of(name), source)

    def reopen(self, name: str, size: int) -> Output:
        reason = "this file was begun with locks, and cannot be continued without them"
        raise UnsupportedError(reason, file=self.path_of(name))

    def stage(self, name: str) -> Output:
        return SpooledOutput(partial(self._replace, name), self.path_of(name))

    def _replace(self, name: str, source: IO[bytes]) -> None:
        target = self.path_of(name)
        staged = f"{target}{STAGING_MARK}{secrets.token_hex(4)}"
        try:
            with translating("publish the file", target):
                _write_whole(staged, source)
                if not _rename(staged, target):
                    # As on mountpoint-s3, which shows others a file only once it is closed.
                    _write_whole(target, source)
        finally:
            with suppress(OSError):
                os.unlink(staged)
        self.sync()

    def lock(self, name: str, *, shared: bool = False, wait: bool = False) -> Lock:
        return Lock()

    def is_locked(self, name: str) -> bool:
        return False


def _write_whole(path: str, source: IO[bytes]) -> None:
    """One pass, one sync and a close: all that a mounted bucket allows, and what it needs."""
    source.seek(0)
    with open(path, "wb") as file:
        shutil.copyfileobj(source, file)
        file.flush()
        os.fsync(file.fileno())


def _rename(old: str, new: str) -> bool:
    """False if the file system cannot rename at all."""
    try:
        os.replace(old, new)
    except OSError as error:
        if error.errno not in UNSUPPORTED_ERRNOS:
            raise
        return False
    return True
