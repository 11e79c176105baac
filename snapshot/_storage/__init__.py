"""The only code that touches files."""

import os
from typing import Any, TypeAlias

from snapshot._storage.base import STAGING_MARK, Bytes, Entry, File, Folder, Lock, Output
from snapshot._storage.local import LocalFolder

__all__ = [
    "STAGING_MARK",
    "Bytes",
    "Entry",
    "File",
    "Folder",
    "Location",
    "Lock",
    "Output",
    "locate",
]

Location: TypeAlias = str | os.PathLike[str] | Folder


def locate(path: Location, filesystem: Any = None) -> Folder:
    """The place that a caller's `path` and `filesystem=` name."""
    if isinstance(path, Folder):
        return path
    return LocalFolder(os.path.expanduser(os.fsdecode(path)))
