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
    "with_cache",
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


def with_cache(folder: Folder, cache_dir: str | os.PathLike[str], max_bytes: int | None) -> Folder:
    """The same place. If it is in a store, what is read from it is kept in `cache_dir`."""
    path = os.fsdecode(cache_dir)
    if not path or is_url(path):
        raise ValueError("cache_dir must name a folder on a local disk")
    if isinstance(folder, LocalFolder):
        return folder
    from snapshot._storage.cached import CachedFolder
    from snapshot._storage.disk_cache import DiskCache
    from snapshot._storage.remote import RemoteFolder

    assert isinstance(folder, RemoteFolder)
    return CachedFolder(folder, DiskCache(path, max_bytes))


def _local_path(text: str) -> str:
    if not text:  # as from a variable that was never set
        raise ValueError("the path is empty; write '.' for the working folder")
    return os.path.expanduser(text)
