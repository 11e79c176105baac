"""The only code that touches files."""

import os
from typing import Any, TypeAlias

from snapshot._storage.base import STAGING_MARK, Bytes, Entry, File, Folder, Lock, Output
from snapshot._storage.local import LocalFolder
from snapshot._storage.urls import NOLOCK_PREFIX, is_url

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
    if filesystem is None and not is_url(text):
        return LocalFolder(_local_path(text))
    if filesystem is None and text.startswith(NOLOCK_PREFIX):
        from snapshot._storage.nolock import NolockFolder

        return NolockFolder(_local_path(text.removeprefix(NOLOCK_PREFIX)))
    from snapshot._storage import filesystems  # pyarrow's clients are slow to import

    if filesystem is None:
        return filesystems.folder_at(text)
    return filesystems.folder_in(filesystem, text)


def _local_path(text: str) -> str:
    if not text:  # as from a variable that was never set
        raise ValueError("the path is empty; write '.' for the working folder")
    return os.path.expanduser(text)
