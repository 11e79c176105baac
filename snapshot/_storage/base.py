"""What the formats need from a file system."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from types import TracebackType
from typing import Any, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from snapshot.errors import CorruptError, ExistsError, LimitError, NotFoundError, StorageError

Bytes: TypeAlias = bytes | bytearray | memoryview

# `Folder.publish` stages a file under its name, this mark and a random suffix.
STAGING_MARK = ".staged-"


@dataclass(frozen=True)
class Entry:
    name: str
    is_folder: bool
    size: int
    modified: float  # Unix seconds
    version: str = ""  # changes with the contents, even if `modified` is set back
    is_link: bool = False  # then the other fields describe what it points to


class File(ABC):
    """A file open for ranged reads, from any thread. It holds no descriptor and needs no close."""

    path: str
    size: int
    # The whole file, if it is memory-mapped. Views of it keep the map alive.
    mapping: npt.NDArray[np.uint8] | None = None
    # The same bytes, and where they start in memory.
    view = memoryview(b"")
    address = 0
    # The same again, as the items of any dtype that is looked up.
    arrays: Mapping[np.dtype[Any], npt.NDArray[Any]]
    # As for `Folder`.
    concurrent_reads: int = 1
    # Whether `prefetch` has lately found that a range was still on the disk.
    is_cold = False

    @abstractmethod
    def read(self, offset: int, size: int) -> memoryview:
        """Exactly those bytes, or an error."""

    def read_many(self, ranges: Sequence[tuple[int, int]]) -> list[memoryview]:
        """The bytes of each `(offset, size)`, given in file order."""
        return [self.read(offset, size) for offset, size in ranges]

    def will_read(self, ranges: Iterable[tuple[int, int]]) -> None:  # noqa: B027
        """A hint that each `(offset, size)` will be read soon.

        Without it, a mapped file comes from the disk one memory page at a time.
        """

    def prefetch(self, offset: int, size: int) -> None:  # noqa: B027
        """`will_read` for one range that is about to be read. It is quick if the file is cached."""

    def is_in_memory(self, offset: int, size: int) -> bool:
        """Whether the ends of that range can be read without waiting for a disk or a store."""
        return False

    def holding(self, ranges: Iterable[tuple[int, int]]) -> AbstractContextManager[None]:
        """A hint that all of each `(offset, size)` is about to be read, in any number of reads."""
        return nullcontext()

    def check_range(self, offset: int, size: int) -> None:
        if offset < 0 or size < 0 or offset + size > self.size:
            reason = f"the file ends at byte {self.size}, but {size} bytes are expected here"
            raise CorruptError(reason, file=self.path, offset=offset)


class Output(ABC):
    """A file being written from start to end."""

    size: int

    @abstractmethod
    def write(self, data: Bytes) -> None: ...

    @abstractmethod
    def sync(self) -> None:
        """Make what was written durable. Only where the folder `can_reopen`."""

    @abstractmethod
    def finish(self) -> None:
        """Make the file durable and close it."""

    @abstractmethod
    def abandon(self) -> None:
        """Close the file without any promise about its contents. Never raises."""


class Lock:
    """A lock that its holder's death releases. This base class holds nothing."""

    def release(self) -> None:
        """Let go; doing so twice is harmless."""

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.release()


class Folder(ABC):
    """A picklable place that may not exist yet. Names are relative and use `/`.

    Every failure is a `StorageError`.
    """

    path: str
    # Whether a file can be synced while open, and continued later. Objects in a store cannot.
    can_reopen: bool
    # Whether `lock` keeps anyone out.
    can_lock: bool
    # How many reads are worth having under way at once, beyond what the cores could do.
    concurrent_reads: int = 1

    @abstractmethod
    def child(self, name: str) -> "Folder": ...

    @abstractmethod
    def split(self) -> tuple["Folder", str]:
        """The parent folder, and this one's name in it."""

    @abstractmethod
    def stat(self, name: str = "") -> Entry | None: ...

    @abstractmethod
    def entries(self) -> list[Entry]:
        """What the folder holds, sorted by name; nothing if it does not exist."""

    @abstractmethod
    def open(self, name: str, *, mapped: bool = False) -> File:
        """Open a file. `mapped` is a wish, for files that are never changed in place."""

    @abstractmethod
    def make(self) -> None:
        """Create the folder and its parents, durably."""

    @abstractmethod
    def create(self, name: str) -> Output:
        """Start a file, in place of any of that name."""

    @abstractmethod
    def reopen(self, name: str, size: int) -> Output:
        """Cut a file to `size` bytes and continue it."""

    @abstractmethod
    def stage(self, name: str) -> Output:
        """Start a file that appears, or replaces its namesake, in one durable step at `finish`."""

    @abstractmethod
    def sync(self) -> None:
        """Make the creation and removal of this folder's entries durable."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file or an empty folder, if it is there."""

    @abstractmethod
    def lock(self, name: str, *, shared: bool = False, wait: bool = False) -> Lock:
        """Take the lock of that name, or raise `LockedError`. The folder must exist."""

    def is_locked(self, name: str) -> bool:
        """Whether anyone holds that lock just now. Changes nothing."""
        return False

    @abstractmethod
    def to_arrow(self) -> tuple[Any, str]:
        """This place as a `pyarrow.fs` file system and a path, for pyarrow's own readers."""

    @abstractmethod
    def real_path(self) -> str:
        """One spelling for all the paths that lead here. For comparing, not for showing."""

    def is_same(self, other: "Folder") -> bool:
        return self.real_path() == other.real_path()

    def contains(self, other: "Folder") -> bool:
        """Whether `other` is this place or lies below it."""
        return f"{other.real_path()}/".startswith(f"{self.real_path().rstrip('/')}/")

    def path_of(self, name: str) -> str:
        return f"{self.path.rstrip('/')}/{name}" if name else self.path

    def read(self, name: str, max_bytes: int) -> bytes:
        """A whole small file, as one version of it even while it is being replaced."""
        file = self.open(name)
        check_size(file.size, max_bytes, file.path)
        return bytes(file.read(0, file.size))

    def publish(self, name: str, data: Bytes) -> None:
        """Create or replace a small file in one durable step."""
        output = self.stage(name)
        try:
            output.write(data)
            output.finish()
        except BaseException:
            output.abandon()
            raise

    def why_no_swap(self, name: str) -> str | None:
        """None if that file can be swapped. Finding out may write, and remove, a staged file."""
        return "a file system has no conditional write"

    def swap(self, name: str, old: bytes | None, new: bytes) -> bool:
        """Publish a small file only if it holds `old`, or with None if it is missing.

        False means that it was found to hold neither. If a reply was lost, it may have held `new`
        in between. Ask `why_no_swap` first.
        """
        raise NotImplementedError


def check_size(size: int, max_bytes: int, path: str) -> None:
    if size > max_bytes:
        raise LimitError(f"the file has {size} bytes; the limit is {max_bytes}", file=path)


def storage_error(error: OSError, action: str, path: str) -> StorageError:
    """The library's form of a file system's error."""
    kind = StorageError
    if isinstance(error, FileNotFoundError | NotADirectoryError):
        kind = NotFoundError
    elif isinstance(error, FileExistsError):
        kind = ExistsError
    translated = kind(f"cannot {action}: {error.strerror or error}", file=path)
    translated.errno = error.errno
    return translated
