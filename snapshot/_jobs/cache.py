"""Running a producer once for each fingerprint.

A cache's root holds one snapshot for each fingerprint, and a folder of bookkeeping: for each entry
a record of its last use, a lock that its readers share, and one that its producer holds.
"""

import inspect
import json
import os
import re
import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Unpack

from snapshot._api.options import ContentOptions, plain_attrs
from snapshot._api.read.snapshot import Snapshot, open, release_on_close, source_of
from snapshot._api.schemas import schema_bounds
from snapshot._api.write.job_writer import JobWriter
from snapshot._convert.objects import as_records
from snapshot._formats import native
from snapshot._formats.base import MAX_METADATA_BYTES, METADATA_NAME
from snapshot._jobs.fingerprint import fingerprint
from snapshot._model.types.field_attrs import field_attrs, with_attrs_of
from snapshot._storage import Folder, Location, locate
from snapshot._text import quote
from snapshot.errors import (
    ExistsError,
    LockedError,
    SnapshotError,
    StorageError,
    UnsupportedError,
)

_BOOKS_NAME = "snapshot.cache"
_USE_FILE = re.compile(r"([0-9a-f]{32})\.used")
_FIXED_OPTIONS = ("mode", "format", "resume", "graph_hash")


@dataclass(frozen=True)
class CacheEntry:
    fingerprint: str
    key: str
    num_records: int | None  # None while it is unfinished
    size_bytes: int
    last_used: float  # Unix seconds


def cache(
    root: Location,
    produce: Callable[[], Any],
    *,
    key: str = "",
    inputs: Location | Iterable[Location] = (),
    threads: int | None = None,
    filesystem: Any = None,
    **options: Unpack[ContentOptions],
) -> Snapshot:
    """Open the snapshot of what `produce()` returns, calling it only if there is none yet.

    The fingerprint comes from `key` and from the names and contents of the `inputs`, which are
    files and folders. Change the key when you change the code. `filesystem` is that of `root`, and
    the options are the writer's. `gc` leaves the entry alone until the result is closed.
    """
    if not isinstance(key, str):
        raise TypeError(f"key is a str, not {quote(key)}")
    if not callable(produce):
        raise TypeError(f"produce is a function that returns the records, not {quote(produce)}")
    if fixed := [name for name in _FIXED_OPTIONS if name in options]:
        raise TypeError(f"cache sets {fixed[0]}= itself")
    inspect.signature(JobWriter).bind(root, **options)  # also where nothing has to be written
    attrs = plain_attrs(options.get("attrs"))
    folder = locate(root, filesystem)
    books = folder.child(_BOOKS_NAME)
    named = [inputs] if isinstance(inputs, str | os.PathLike | Folder) else inputs
    places = [locate(place) for place in named]
    if not key and not places:
        raise ValueError("give a key or inputs, which tell this data set from the others")
    if any(place.is_same(folder) for place in places):
        raise ValueError("the cache's root cannot be an input; use a folder beside or inside it")
    books.make()
    name = fingerprint(key, places, books, skip=folder)
    entry = folder.child(name)

    def fill() -> None:
        records = as_records(produce())
        with JobWriter(entry, graph_hash=name, threads=threads, **options) as writer:
            writer.write_all(records)
            if fingerprint(key, places, books, skip=folder) != name:
                raise SnapshotError("an input changed while it was being read", file=folder.path)

    with ExitStack() as held:
        try:
            held.enter_context(books.lock(f"{name}.lock", shared=True, wait=True))
            books.publish(f"{name}.used", key.encode(errors="backslashreplace"))
        except (StorageError, UnsupportedError):
            if entry.stat(METADATA_NAME) is None:  # reading needs no locks and no writes
                raise
        if entry.stat(METADATA_NAME) is None:
            with books.lock(f"{name}.producer.lock", wait=True):
                _fill_once(entry, fill)
        result = open(entry, schema=options.get("schema"), threads=threads)
        release_on_close(result, held.pop_all())
    if _has_other_attrs(result, attrs, options.get("schema")):
        reason = "the cached entry has other attrs than these; change the key to store them"
        warnings.warn(reason, stacklevel=2)
    return result


def _has_other_attrs(entry: Snapshot, attrs: dict[str, Any] | None, schema: Any) -> bool:
    """Whether the caller asks for attrs, of the whole or of a field, that the entry lacks."""
    # As JSON, in which NaN equals itself.
    if attrs and json.dumps(attrs, sort_keys=True) != json.dumps(entry.attrs, sort_keys=True):
        return True
    if (bounds := schema_bounds(schema)) is None:
        return False
    stored = source_of(entry).root
    return field_attrs(with_attrs_of(stored, bounds[1])) != field_attrs(stored)


def _fill_once(entry: Folder, fill: Callable[[], None]) -> None:
    if entry.stat(METADATA_NAME) is not None:  # we waited for another producer
        return
    if entry.can_lock:
        native.remove_snapshot(entry)
    try:
        fill()
    except ExistsError:
        if entry.can_lock or entry.stat(METADATA_NAME) is None:  # else a rival finished first
            raise


def is_cache_root(folder: Folder) -> bool:
    found = folder.stat(_BOOKS_NAME)
    return found is not None and found.is_folder


def list_entries(folder: Folder) -> list[CacheEntry]:
    """The entries, from the most recently used."""
    books, entries = folder.child(_BOOKS_NAME), []
    for use in books.entries():
        if match := _USE_FILE.fullmatch(use.name):
            entry, key, num_records = folder.child(match[1]), "", None
            with suppress(SnapshotError):
                key = books.read(use.name, MAX_METADATA_BYTES).decode(errors="replace")
                num_records = native.read_manifest(entry).num_records
            size_bytes = sum(size for _, size in native.own_files(entry))
            entries.append(CacheEntry(match[1], key, num_records, size_bytes, use.modified))
    return sorted(entries, key=lambda entry: -entry.last_used)


def remove_unused(folder: Folder, *, older_than: timedelta, dry_run: bool) -> list[tuple[str, int]]:
    """Remove the entries that nobody has open or has used lately; return their names and sizes."""
    if not folder.can_lock:
        reason = "cannot collect a cache where there are no locks to tell which entries are open"
        raise UnsupportedError(reason, file=folder.path)
    books, removed = folder.child(_BOOKS_NAME), []
    for entry in list_entries(folder):
        name = entry.fingerprint
        with suppress(LockedError), books.lock(f"{name}.lock"):
            use = books.stat(f"{name}.used")  # again, now that nobody can start using it
            if use is None or time.time() - use.modified < older_than.total_seconds():
                continue
            removed.append((name, entry.size_bytes))
            if not dry_run:
                native.remove_snapshot(folder.child(name))
                books.remove(f"{name}.producer.lock")
                books.remove(use.name)
    return removed
