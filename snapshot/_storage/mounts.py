"""Telling people that a mount lacks what a local write relies on, and what to do about it."""

import errno
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from snapshot._storage.urls import NOLOCK_PREFIX
from snapshot._text import escape
from snapshot.errors import StorageError

UNSUPPORTED_ERRNOS = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP)

_ADVICE = f"put {NOLOCK_PREFIX} before the path to write there as to an object store"
_MOUNT_TABLE = Path("/proc/self/mounts")
_OCTAL_ESCAPE = re.compile(r"\\([0-7]{3})")


@contextmanager
def advise_nolock(call: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in UNSUPPORTED_ERRNOS:
            raise
        reason = f"this file system does not support {call} ({error.strerror}); {_ADVICE}"
        refusal = StorageError(reason, file=path)
        refusal.errno = error.errno
        raise refusal from error


def warn_of_bucket(path: str) -> None:
    """These mounts accept `flock` and `fsync`, so no error would show that they fall short."""
    for mount in _mounted_buckets():
        if Path(os.path.realpath(path)).is_relative_to(mount):
            reason = "is a mounted bucket, where locks and checkpoints do not hold"
            warnings.warn(f"{escape(mount)} {reason}; {_ADVICE}", stacklevel=1)


@cache
def _mounted_buckets() -> list[str]:
    try:
        table = os.fsdecode(_MOUNT_TABLE.read_bytes())
    except OSError:  # only Linux has one
        return []
    rows = (line.split(" ") for line in table.split("\n") if line)
    return [
        _OCTAL_ESCAPE.sub(lambda digits: chr(int(digits[1], 8)), mount)
        for source, mount, kind, *_ in rows
        if source == "mountpoint-s3" or kind == "fuse.gcsfuse"
    ]
