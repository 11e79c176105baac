"""The local file system. Every change goes through `os`, where tests inject faults."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self

import numpy as np

from snapshot._storage.base import (
    STAGING_MARK,
    Bytes,
    Entry,
    File,
    Folder,
    Lock,
    Output,
    check_size,
    storage_error,
)
from snapshot._storage.locks import FileLock, is_locked
from snapshot._storage.maps import MappedFile, map_file
from snapshot._storage.mounts import advise_nolock, warn_of_bucket
from snapshot.errors import CorruptError, SnapshotError, StorageError

_BINARY = getattr(os, "O_BINARY", 0)
_WRITEBACK_BYTES = 4 << 20


@contextmanager
def translating(action: str, path: str) -> Iterator[None]:
    try:
        yield
    except SnapshotError:
        raise
    except OSError as error:
        raise storage_error(error, action, path) from error


def _absolute(path: str) -> str:
    """As `abspath`, except that `link/..` is the parent of the link's target, as for the system."""
    if os.pardir not in path or os.name == "nt":
        return os.path.abspath(path)
    walked = os.sep if os.path.isabs(path) else os.getcwd()
    for name in path.split(os.sep):
        if name == os.pardir and os.path.islink(walked):
            walked = os.path.realpath(walked)
        walked = os.path.normpath(os.path.join(walked, name))
    return walked


def _file_status(path: str) -> os.stat_result:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):  # opening a pipe would block
        raise StorageError("this is not a regular file", file=path)
    return status


class _UnmappedFile(File):
    def __init__(self, path: str, size: int) -> None:
        self.path = path
        self.size = size

    def read(self, offset: int, size: int) -> memoryview:
        self.check_range(offset, size)
        data = np.empty(size, np.uint8).data
        with translating("read the file", self.path), open(self.path, "rb") as file:
            file.seek(offset)
            if file.readinto(data) != size:
                raise CorruptError("the file shrank while open", file=self.path, offset=offset)
        return data.toreadonly()


class _LocalOutput(Output):
    def __init__(self, path: str, size: int) -> None:
        self._path = path
        self.size = self._written_back = size
        with translating("create the file", path):
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | _BINARY, 0o666)
            # A file object closes the descriptor even if the output is dropped unfinished.
            self._file = open(descriptor, "wb", buffering=0)  # noqa: SIM115
            try:
                os.ftruncate(descriptor, size)
            except OSError:
                self._file.close()
                raise

    def write(self, data: Bytes) -> None:
        rest = memoryview(data)
        with translating("write the file", self._path):
            while rest:
                written = os.write(self._file.fileno(), rest)
                self.size += written
                rest = rest[written:]
        self._start_writeback()

    def _start_writeback(self) -> None:
        """Have the disk work while we compress, instead of all at once in the final sync."""
        backlog = self.size - self._written_back
        if backlog >= _WRITEBACK_BYTES and hasattr(os, "posix_fadvise"):
            with suppress(OSError):
                descriptor = self._file.fileno()
                os.posix_fadvise(descriptor, self._written_back, backlog, os.POSIX_FADV_DONTNEED)
            self._written_back = self.size

    def sync(self) -> None:
        with translating("sync the file", self._path):
            os.fsync(self._file.fileno())

    def finish(self) -> None:
        self.sync()
        with translating("close the file", self._path):
            self._file.close()

    def abandon(self) -> None:
        with suppress(OSError):
            self._file.close()


class _StagedOutput(_LocalOutput):
    def __init__(self, folder: "LocalFolder", name: str) -> None:
        self._folder = folder
        self._target = folder.path_of(name)
        super().__init__(f"{self._target}{STAGING_MARK}{secrets.token_hex(4)}", 0)

    def finish(self) -> None:
        super().finish()
        with translating("publish the file", self._target), advise_nolock("rename", self._target):
            os.replace(self._path, self._target)
        self._folder.sync()

    def abandon(self) -> None:
        super().abandon()
        with suppress(OSError):
            os.unlink(self._path)


class LocalFolder(Folder):
    can_reopen = True
    can_lock = True

    def __init__(self, path: str) -> None:
        self.path = _absolute(path)

    def real_path(self) -> str:
        return os.path.realpath(self.path)

    def child(self, name: str) -> Self:
        return type(self)(self.path_of(name))

    def split(self) -> tuple[Self, str]:
        parent, name = os.path.split(self.path)
        return type(self)(parent), name

    def stat(self, name: str = "") -> Entry | None:
        path = self.path_of(name)
        with translating("look at the path", path):
            try:
                status = os.lstat(path)
                if is_link := stat.S_ISLNK(status.st_mode):
                    status = os.stat(path)
            except (FileNotFoundError, NotADirectoryError):
                return None
        version = f"{status.st_ino}:{status.st_ctime_ns}"
        is_folder = stat.S_ISDIR(status.st_mode)
        return Entry(name, is_folder, status.st_size, status.st_mtime, version, is_link)

    def entries(self) -> list[Entry]:
        with translating("list the folder", self.path):
            try:
                names = sorted(os.listdir(self.path))
            except FileNotFoundError:
                return []
        return [entry for name in names if (entry := self.stat(name))]

    def open(self, name: str, *, mapped: bool = False) -> File:
        path = self.path_of(name)
        with translating("open the file", path):
            status = _file_status(path)
            if mapped and status.st_size and (mapping := map_file(path, status)) is not None:
                return MappedFile(path, mapping)
            return _UnmappedFile(path, status.st_size)

    def read(self, name: str, max_bytes: int) -> bytes:
        path = self.path_of(name)
        with translating("read the file", path):
            check_size(_file_status(path).st_size, max_bytes, path)
            with open(path, "rb") as file:
                return file.read()

    def make(self) -> None:
        parent, _ = self.split()
        if not os.path.isdir(parent.path):
            parent.make()
        if not os.path.isdir(self.path):
            with translating("create the folder", self.path):
                try:
                    os.mkdir(self.path)
                except FileExistsError:
                    if not os.path.isdir(self.path):
                        raise
        # Also if it was there already: whoever made it may have been killed before syncing.
        if os.access(parent.path, os.R_OK | os.W_OK):
            parent.sync()

    def create(self, name: str) -> Output:
        self.remove(name)  # cutting a file would crash whoever has it mapped
        return _LocalOutput(self.path_of(name), 0)

    def reopen(self, name: str, size: int) -> Output:
        return _LocalOutput(self.path_of(name), size)

    def stage(self, name: str) -> Output:
        return _StagedOutput(self, name)

    def sync(self) -> None:
        if os.name == "nt":  # Windows cannot open a folder
            return
        with translating("sync the folder", self.path):
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            except OSError as error:
                if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts cannot
                    raise
            finally:
                os.close(descriptor)

    def remove(self, name: str) -> None:
        path = self.path_of(name)
        with translating("remove", path), suppress(FileNotFoundError):
            if stat.S_ISDIR(os.lstat(path).st_mode):
                os.rmdir(path)
            else:
                os.unlink(path)

    def lock(self, name: str, *, shared: bool = False, wait: bool = False) -> Lock:
        if not shared:
            warn_of_bucket(self.path)
        with translating("lock", self.path), advise_nolock("flock", self.path):
            return FileLock(self.path_of(name), shared=shared, wait=wait)

    def is_locked(self, name: str) -> bool:
        with translating("look at the lock", self.path), advise_nolock("flock", self.path):
            return is_locked(self.path_of(name))

    def to_arrow(self) -> tuple[Any, str]:
        from pyarrow.fs import LocalFileSystem

        return LocalFileSystem(), self.path
