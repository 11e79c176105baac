"""A folder in an object store, or in any other file system that pyarrow reaches."""

import errno
import io
import posixpath
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import IO, Any

from pyarrow.fs import FileType

from snapshot._storage import swaps
from snapshot._storage.base import Bytes, Entry, Folder, Lock, Output, check_size
from snapshot._storage.ranges import CONCURRENT_READS, ChangedError, RemoteFile
from snapshot._storage.retries import attempt, attempts
from snapshot._storage.spool import SpooledOutput
from snapshot._storage.stores import Store
from snapshot.errors import StorageError, UnsupportedError


class RemoteFolder(Folder):
    """`key` is its path in the store. `path` is what people are shown, without credentials."""

    can_reopen = False
    can_lock = False
    concurrent_reads = CONCURRENT_READS

    def __init__(self, store: Store, key: str, path: str) -> None:
        self._store = store
        self._key = key
        self.path = path

    def _key_of(self, name: str) -> str:
        return posixpath.join(self._key, name) if name else self._key

    def real_path(self) -> str:
        return f"{self._store.kind}://{posixpath.normpath(self._key)}"

    def path_of(self, name: str) -> str:
        return posixpath.join(self.path, name) if name else self.path

    def child(self, name: str) -> "RemoteFolder":
        return RemoteFolder(self._store, self._key_of(name), self.path_of(name))

    def split(self) -> tuple["RemoteFolder", str]:
        key, name = posixpath.split(self._key)
        path = self.path.removesuffix(name)
        path = path if path.endswith("//") else posixpath.dirname(path)
        return RemoteFolder(self._store, key, path), name

    def stat(self, name: str = "") -> Entry | None:
        request = partial(self._store.info, self._key_of(name))
        return _entry(name, attempt(request, "look at the path", self.path_of(name)))

    def entries(self) -> list[Entry]:
        infos = attempt(partial(self._store.children, self._key), "list the folder", self.path)
        found = (_entry(posixpath.basename(info.path.rstrip("/")), info) for info in infos)
        return sorted(filter(None, found), key=lambda entry: entry.name)

    def open(self, name: str, *, mapped: bool = False) -> RemoteFile:
        return RemoteFile(self._store, self._key_of(name), self.path_of(name))

    def read(self, name: str, max_bytes: int) -> bytes:
        for _ in attempts():
            file = self.open(name)
            check_size(file.size, max_bytes, file.path)
            with suppress(ChangedError):
                return bytes(file.read(0, file.size))
        raise StorageError("cannot read the file: it keeps being replaced", file=file.path)

    def make(self) -> None:
        attempt(partial(self._store.make_folder, self._key), "create the folder", self.path)

    def create(self, name: str) -> Output:
        return SpooledOutput(partial(self._send, self._store.upload, name), self.path_of(name))

    def reopen(self, name: str, size: int) -> Output:
        reason = "this file was begun on a local disk, and cannot be continued in an object store"
        raise UnsupportedError(reason, file=self.path_of(name))

    def stage(self, name: str) -> Output:
        return SpooledOutput(partial(self._send, self._store.replace, name), self.path_of(name))

    def publish(self, name: str, data: Bytes) -> None:
        self._send(self._store.replace, name, io.BytesIO(data))

    def why_no_swap(self, name: str) -> str | None:
        request = partial(swaps.check_swaps, self._store, self._key_of(name))
        try:
            attempt(request, "try out a conditional write", self.path)
        except UnsupportedError as error:
            return str(error)
        return None

    def swap(self, name: str, old: bytes | None, new: bytes) -> bool:
        request = partial(swaps.swap, self._store, self._key_of(name), old, new)
        return attempt(request, "upload the file", self.path_of(name))

    def _send(self, how: Callable[[str, IO[bytes]], None], name: str, source: IO[bytes]) -> None:
        attempt(partial(how, self._key_of(name), source), "upload the file", self.path_of(name))

    def sync(self) -> None:
        """What a store has acknowledged is durable."""

    def remove(self, name: str) -> None:
        attempt(partial(self._remove, self._key_of(name)), "remove", self.path_of(name))

    def _remove(self, key: str) -> None:
        with suppress(FileNotFoundError):
            kind = self._store.info(key).type
            if kind == FileType.Directory:
                if self._store.children(key):  # pyarrow would remove them too
                    raise OSError(errno.ENOTEMPTY, "the folder is not empty")
                self._store.remove_folder(key)
            elif kind != FileType.NotFound:
                self._store.remove_file(key)

    def lock(self, name: str, *, shared: bool = False, wait: bool = False) -> Lock:
        return Lock()

    def to_arrow(self) -> tuple[Any, str]:
        return self._store.filesystem, self._key


def _entry(name: str, info: Any) -> Entry | None:
    if info.type == FileType.NotFound:
        return None
    if info.type == FileType.Directory:  # which in a store has no age of its own
        return Entry(name, True, 0, (info.mtime_ns or 0) / 1e9)
    # A file of unknown age counts as new, so that nothing takes it for abandoned.
    modified = time.time() if info.mtime_ns is None else info.mtime_ns / 1e9
    return Entry(name, False, info.size or 0, modified)
