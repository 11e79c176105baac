"""The only code that touches files."""

import os
from typing import Any, TypeAlias

from snapshot._storage.base import STAGING_MARK, Bytes, Entry, File, Folder, Lock, Output
from snapshot._storage.local import LocalFolder
from snapshot._storage.urls import is_url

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
    text = os.fsdecode(path)
    if not is_url(text) and filesystem is None:
        return LocalFolder(os.path.expanduser(text))
    from snapshot._storage import filesystems  # pyarrow's clients are slow to import

    if filesystem is None:
        return filesystems.folder_at(text)
    return filesystems.folder_in(filesystem, text)
