"""Advisory file locks, which the kernel releases when their holder dies."""

import os
import sys
import weakref
from contextlib import suppress

from snapshot._storage.base import Lock
from snapshot.errors import LockedError, UnsupportedError

if sys.platform != "win32":
    import fcntl

_held: "weakref.WeakSet[FileLock]" = weakref.WeakSet()


class FileLock(Lock):
    """A `flock` on a file that the last holder removes. A leftover file locks nothing."""

    def __init__(self, path: str, *, shared: bool, wait: bool) -> None:
        if sys.platform == "win32":
            raise UnsupportedError("writing needs flock, which Windows lacks; use WSL", file=path)
        self._path = path
        operation = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
        while True:
            descriptor = _open(path, create=True)
            self._descriptor = descriptor
            self._close = weakref.finalize(self, os.close, descriptor)
            _held.add(self)
            try:
                fcntl.flock(descriptor, operation)
                # The last holder may have removed the file while we were opening it.
                if self._is_at_path():
                    return
            except BlockingIOError:
                self._close()
                folder = os.path.dirname(path)
                raise LockedError("another writer is at work here", file=folder) from None
            except BaseException:
                self._close()
                raise
            self._close()

    def _is_at_path(self) -> bool:
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self._path))
        except FileNotFoundError:
            return False

    def release(self) -> None:
        if not self._close.alive:
            return
        with suppress(OSError):  # as when others still share the lock
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if self._is_at_path():
                os.unlink(self._path)
        with suppress(OSError):
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        self._close()


def _open(path: str, *, create: bool) -> int:
    try:
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW | (os.O_CREAT if create else 0), 0o666)
    except PermissionError:
        # Another user's leftover. Only NFS needs a lock's file to be open for writing.
        with suppress(FileNotFoundError):
            return os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
        raise


def is_locked(path: str) -> bool:
    """Whether anyone holds the lock just now. Creates and removes nothing."""
    if sys.platform == "win32":
        raise UnsupportedError("this needs flock, which Windows lacks; use WSL", file=path)
    try:
        descriptor = _open(path, create=False)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # closing would not do, if we have just forked
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def _disown_locks() -> None:
    """A forked child must not keep its parent's locks alive."""
    for lock in list(_held):
        lock._close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_locks)
