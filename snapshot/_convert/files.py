"""One input file: its bytes, its errors, and how much of it has been read."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from snapshot._formats.sink import DEFAULT_BATCH_BYTES
from snapshot._progress import Progress
from snapshot._storage import Folder
from snapshot._storage.base import storage_error
from snapshot._text import escape, shorten
from snapshot.errors import CorruptError, SnapshotError, UnsupportedError

# About how much a reader hands on at a time. The writer then stores each piece without a copy.
BATCH_BYTES = DEFAULT_BATCH_BYTES
GIT_LFS_MAGIC = b"version https://git-lfs.github.com/spec/"


@dataclass(frozen=True)
class InputFile:
    folder: Folder
    name: str
    size: int
    # The folders between the source and this file.
    parents: tuple[str, ...] = ()

    @property
    def path(self) -> str:
        return self.folder.path_of(self.name)

    @property
    def root(self) -> Folder:
        """The folder that `parents` starts from."""
        folder = self.folder
        for _ in self.parents:
            folder, _ = folder.split()
        return folder

    def head(self, size: int) -> bytes:
        return bytes(self.folder.open(self.name).read(0, min(size, self.size)))

    def open(self, *, mapped: bool = False) -> Any:
        """The file as pyarrow's readers want it. Call this inside `reading`."""
        if mapped and (mapping := self.folder.open(self.name, mapped=True).mapping) is not None:
            return pa.BufferReader(pa.py_buffer(mapping))
        filesystem, path = self.folder.child(self.name).to_arrow()
        # As bytes, since pyarrow refuses a str for a local name that is not UTF-8.
        return filesystem.open_input_file(path.encode(errors="surrogateescape"))

    @contextmanager
    def reading(self, kind: str) -> Iterator[None]:
        """Turn what other libraries' readers raise into errors of ours that name this file."""
        try:
            yield
        except SnapshotError:
            raise
        except (pa.ArrowException, OSError, ValueError, EOFError, *_ZIP_ERRORS) as error:
            if isinstance(error, OSError) and error.errno:
                raise storage_error(error, "read the file", self.path) from error
            failure = UnsupportedError if isinstance(error, NotImplementedError) else CorruptError
            reason = f"cannot read it as {kind}: {first_line(error)}"
            raise failure(reason, file=self.path) from error


_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, NotImplementedError)


def warn(path: str, message: str) -> None:
    warnings.warn(escape(f"{path}: {message}"), stacklevel=2)


def first_line(error: BaseException) -> str:
    return shorten(str(error).strip().partition("\n")[0], 300)


class Meter:
    """Reports progress through files, each of which may be read several times."""

    def __init__(self, progress: Progress, files: list[InputFile], passes: int = 1) -> None:
        self._progress = progress
        self._total = passes * sum(file.size for file in files)
        self._done = 0

    def advance(self, num_bytes: int) -> None:
        self._done = min(self._done + num_bytes, self._total)
        self._progress(self._done, self._total)
