"""Single requests to a `pyarrow.fs` file system, with the quirks of its clients evened out."""

import ctypes
import os
import pickle
import posixpath
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import IO, Any, NamedTuple

import pyarrow.fs

from snapshot._storage.base import STAGING_MARK

_CHUNK_BYTES = 8 << 20
_MAX_UNSENT_BYTES = 64 << 20
_FSSPEC_TIME_KEYS = ("mtime", "LastModified", "last_modified")
_FSSPEC_VERSION_KEYS = ("ETag", "etag", "generation", "created", *_FSSPEC_TIME_KEYS)
# The kinds of store whose paths start with a bucket, as pyarrow and fsspec name them.
_BUCKET_KINDS = ("abfs", "az", "gcs", "gs", "s3", "s3a")


class Handle(NamedTuple):
    """An object as it was when it was opened. Reads see whatever is there by then."""

    size: int
    version: object
    # Fills a buffer from an offset, on any thread, and returns how many bytes it claims to have.
    read_into: Callable[[int, memoryview], int]


class Store:
    def __init__(self, filesystem: Any) -> None:
        self._filesystem = filesystem
        self._pid = os.getpid()
        self.kind = self._find_kind()
        # These have no real folders, and show an object only once its upload is complete.
        self._is_flat = filesystem.type_name in ("s3", "gcs")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._filesystem,)

    def _find_kind(self) -> str:
        return str(self._filesystem.type_name)

    @property
    def filesystem(self) -> Any:
        # A forked child that used its parent's connections would get some of its replies.
        if self._pid != os.getpid():
            if self._has_connections():
                self._filesystem = pickle.loads(pickle.dumps(self._filesystem))
            self._pid = os.getpid()
        return self._filesystem

    def _has_connections(self) -> bool:
        return self._filesystem.type_name in ("s3", "gcs", "abfs")

    def info(self, key: str) -> Any:
        return self.filesystem.get_file_info(key)

    def children(self, key: str) -> Any:
        # Google's client leaves a folder out of a plain listing, unless an object marks it.
        recursive = self.kind == "gcs"
        selector = pyarrow.fs.FileSelector(key, allow_not_found=True, recursive=recursive)
        infos = self.filesystem.get_file_info(selector)
        return _top_level(key, infos) if recursive else infos

    def open(self, key: str) -> Handle:
        filesystem = self.filesystem
        file = filesystem.open_input_file(key)
        tags = [value for name, value in file.metadata().items() if name.lower() == "etag"]
        if isinstance(filesystem, pyarrow.fs.PyFileSystem):
            read_into = _overlapping_reads(file, partial(filesystem.open_input_file, key))
        else:
            read_into = partial(_read_into, file)
        return Handle(file.size(), tags or self.info(key).mtime_ns, read_into)

    def make_folder(self, key: str) -> None:
        # A bucket needs no folders, and its client would create a bucket whose name is mistyped.
        if key and self.kind not in _BUCKET_KINDS:
            self.filesystem.create_dir(key)

    def remove_folder(self, key: str) -> None:
        """Remove an empty folder, but never a bucket."""
        if "/" in key.strip("/") or self.kind not in _BUCKET_KINDS:
            self._remove_folder(key)

    def _remove_folder(self, key: str) -> None:
        self.filesystem.delete_dir(key)

    def remove_file(self, key: str) -> None:
        self.filesystem.delete_file(key)

    def upload(self, key: str, source: IO[bytes]) -> None:
        """Copy all of `source`. Unless the store is flat, a failure may leave a part of it."""
        source.seek(0)
        start = partial(self.filesystem.open_output_stream, compression=None)
        streams: list[Any] = []
        try:
            # With an assignment, Ctrl-C could drop the stream before we hold it.
            streams.extend(map(start, [key]))
            _copy(source, streams[0])
            streams[0].close()
        except BaseException:
            for stream in streams:
                self._give_up(stream)
            raise

    def _give_up(self, stream: Any) -> None:
        if self._is_flat:
            # pyarrow cannot abort an upload, and completes one whose stream is ever collected.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(stream))
        else:
            with suppress(Exception):
                stream.close()

    def replace(self, key: str, source: IO[bytes]) -> None:
        """Upload so that nobody ever sees a part."""
        if self._is_flat:
            self.upload(key, source)
            return
        staged = f"{key}{STAGING_MARK}{secrets.token_hex(4)}"
        try:
            self.upload(staged, source)
            self._move(staged, key)
        except BaseException:
            with suppress(Exception):
                self.remove_file(staged)
            raise

    def _move(self, old_key: str, new_key: str) -> None:
        try:
            self.filesystem.move(old_key, new_key)
        except NotImplementedError:  # as on Azure without a hierarchical namespace
            self.filesystem.copy_file(old_key, new_key)
            self.filesystem.delete_file(old_key)


class FsspecStore(Store):
    """Only uploads and new folders go through pyarrow's handler.

    Its reads would fetch megabytes ahead, its listings may be stale and lack times, and its moves
    and removals take `[`, `?` and `*` in a key for a pattern.
    """

    def _find_kind(self) -> str:
        protocol = _unwrap(self._filesystem.handler.fs, "")[0].protocol
        return protocol if isinstance(protocol, str) else str(protocol[0])

    def _has_connections(self) -> bool:
        return True

    def _uncached(self) -> Any:
        filesystem = self.filesystem.handler.fs
        filesystem.invalidate_cache()
        return filesystem

    def info(self, key: str) -> Any:
        try:
            return _file_info(key, self._uncached().info(key))
        except (FileNotFoundError, NotADirectoryError):
            return pyarrow.fs.FileInfo(key, pyarrow.fs.FileType.NotFound)

    def children(self, key: str) -> Any:
        try:
            listing = self._uncached().ls(key, detail=True)
        except FileNotFoundError:
            return []
        inside = (details for details in listing if details["name"].strip("/") != key.strip("/"))
        return [_file_info(details["name"], details) for details in inside]

    def open(self, key: str) -> Handle:
        filesystem = self._uncached()
        details = filesystem.info(key)
        if details["type"] == "directory":
            raise IsADirectoryError("this is not a regular file")

        def read_into(offset: int, buffer: memoryview) -> int:
            data = filesystem.cat_file(key, start=offset, end=offset + len(buffer))
            buffer[: len(data)] = data
            return len(data)

        return Handle(details["size"], list(map(details.get, _FSSPEC_VERSION_KEYS)), read_into)

    def _remove_folder(self, key: str) -> None:
        if self.kind not in _BUCKET_KINDS:  # where a folder goes with its last file
            self._uncached().rmdir(key)

    def remove_file(self, key: str) -> None:
        filesystem = self._uncached()
        try:
            filesystem.rm_file(key)
        except NotImplementedError:  # then it has an `rm` of its own, since fsspec's needs this
            filesystem.rm(key)

    def _move(self, old_key: str, new_key: str) -> None:
        from fsspec import AbstractFileSystem

        filesystem, old = _unwrap(self._uncached(), old_key)
        _, new = _unwrap(self._uncached(), new_key)
        if self.kind in _BUCKET_KINDS or type(filesystem).mv is AbstractFileSystem.mv:
            filesystem.cp_file(old, new)
            self.remove_file(old_key)
        else:  # a true rename
            filesystem.mv(old, new)


def _unwrap(filesystem: Any, key: str) -> tuple[Any, str]:
    """The fsspec file system that does the work, and the key in it."""
    from fsspec.implementations.dirfs import DirFileSystem

    while isinstance(filesystem, DirFileSystem):
        filesystem, key = filesystem.fs, posixpath.join(filesystem.path, key.lstrip("/"))
    return filesystem, key


def _file_info(key: str, details: dict[str, Any]) -> Any:
    if details["type"] == "directory":
        return pyarrow.fs.FileInfo(key, pyarrow.fs.FileType.Directory)
    times = map(details.get, _FSSPEC_TIME_KEYS)
    modified = next((time for time in times if isinstance(time, int | float | datetime)), None)
    return pyarrow.fs.FileInfo(key, pyarrow.fs.FileType.File, size=details["size"], mtime=modified)


def _top_level(key: str, infos: Any) -> list[Any]:
    """What a folder holds directly, given all that lies below it."""
    found = {}
    for info in infos:
        name, is_deeper, _ = info.path.removeprefix(key).strip("/").partition("/")
        if is_deeper:
            folder = posixpath.join(key, name)
            found[name, True] = pyarrow.fs.FileInfo(folder, pyarrow.fs.FileType.Directory)
        elif name:
            found[name, not info.is_file] = info
    return list(found.values())


def _read_into(file: Any, offset: int, buffer: memoryview) -> int:
    return int(file.get_stream(offset, len(buffer)).readinto(buffer))


def _overlapping_reads(
    file: Any, open_another: Callable[[], Any]
) -> Callable[[int, memoryview], int]:
    """A Python file serves one read at a time, so a read that finds it busy opens another."""
    in_use = threading.Lock()

    def read_into(offset: int, buffer: memoryview) -> int:
        if not in_use.acquire(blocking=False):
            with open_another() as another:
                return _read_into(another, offset, buffer)
        try:
            return _read_into(file, offset, buffer)
        finally:
            in_use.release()

    return read_into


def _copy(source: IO[bytes], stream: Any) -> None:
    unsent = 0
    while chunk := source.read(_CHUNK_BYTES):
        stream.write(chunk)
        unsent += len(chunk)
        if unsent >= _MAX_UNSENT_BYTES:  # the S3 client would queue the whole file in memory
            stream.flush()
            unsent = 0
