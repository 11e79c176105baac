"""From a URL, or a path in the caller's file system, to a folder."""

import posixpath
import sys
from typing import Any

import pyarrow.fs

from snapshot._storage.base import Folder
from snapshot._storage.local import LocalFolder
from snapshot._storage.remote import RemoteFolder
from snapshot._storage.retries import attempt
from snapshot._storage.stores import FsspecStore, Store
from snapshot._storage.urls import Url, is_url, parse_url, without_credentials

# The file systems whose paths are their URLs without the scheme.
_SCHEMES = {"s3": ("s3",), "gcs": ("gs", "gcs"), "local": ("file",)}


def folder_at(text: str) -> Folder:
    url = parse_url(text)
    connected = attempt(lambda: _connect(url), "reach the store", str(url))
    if isinstance(connected, str):
        raise ValueError(f"{url}: {connected}")
    filesystem, key = connected
    return _folder(filesystem, key, str(url))


def _connect(url: Url) -> tuple[Any, str] | str:
    """The file system and the path in it, or what is wrong. pyarrow's errors quote the URL."""
    try:
        filesystem, key = pyarrow.fs.FileSystem.from_uri(url.reveal())
    except ValueError as error:
        if "Unrecognized filesystem" in str(error):
            return "pyarrow has no file system for this scheme; pass one as filesystem="
        if "Cannot parse URI" in str(error):
            return "this is not a valid URL; percent-encode special characters in it"
        return without_credentials(str(error))
    return filesystem, key


def folder_in(filesystem: Any, path: str) -> Folder:
    url = parse_url(path) if is_url(path) else None
    if url is not None and url.credentials:
        raise ValueError(f"{url}: with filesystem=, give the credentials to it and not in the URL")
    if _is_fsspec(filesystem, "fsspec", "AbstractFileSystem"):
        handler = pyarrow.fs.FSSpecHandler(filesystem)
        return _folder(pyarrow.fs.PyFileSystem(handler), filesystem._strip_protocol(path))
    if not isinstance(filesystem, pyarrow.fs.FileSystem):
        kind = type(filesystem).__name__
        raise TypeError(f"filesystem must be one of pyarrow.fs or fsspec, not a {kind}")
    if url is None:
        return _folder(filesystem, path)
    if url.query or url.scheme not in _SCHEMES.get(filesystem.type_name, ()):
        raise ValueError(f"{url}: with filesystem=, give a path in it rather than this URL")
    return _folder(filesystem, url.host + url.path)


def _folder(filesystem: Any, key: str, shown: str | None = None) -> Folder:
    if isinstance(filesystem, pyarrow.fs.SubTreeFileSystem):
        key = posixpath.join(filesystem.base_path, key.lstrip("/"))
        return _folder(filesystem.base_fs, key, shown)
    handler = getattr(filesystem, "handler", None)
    inner = handler.fs if isinstance(handler, pyarrow.fs.FSSpecHandler) else None
    if inner is not None and _is_fsspec(inner, "fsspec.implementations.arrow", "ArrowFSWrapper"):
        return _folder(inner.fs, key, shown)
    is_fsspec_local = _is_fsspec(inner, "fsspec.implementations.local", "LocalFileSystem")
    if filesystem.type_name == "local" or is_fsspec_local:
        return LocalFolder(key)
    key = _without_last_slash(key)
    if shown is None:
        schemes = _SCHEMES.get(filesystem.type_name)
        shown = f"{schemes[0]}://{key}" if schemes else without_credentials(key)
    store = Store(filesystem) if inner is None else FsspecStore(filesystem)
    return RemoteFolder(store, key, _without_last_slash(shown))


def _is_fsspec(filesystem: Any, module: str, kind: str) -> bool:
    """An `isinstance` that does not import fsspec, which is optional."""
    return isinstance(filesystem, getattr(sys.modules.get(module), kind, ()))


def _without_last_slash(path: str) -> str:
    return path.rstrip("/") or path[:1]
