"""A folder in a store whose files are read through a `DiskCache`."""

import os
import warnings
from typing import Any
from weakref import WeakValueDictionary

import xxhash

from snapshot._storage.base import Bytes
from snapshot._storage.disk_cache import UNIT_BYTES, DiskCache
from snapshot._storage.ranges import MAX_GAP_BYTES, RemoteFile, Span
from snapshot._storage.remote import RemoteFolder
from snapshot._storage.stores import Store


class CachedFolder(RemoteFolder):
    """`read`, which serves the small files that commits replace, always asks the store."""

    def __init__(self, folder: RemoteFolder, cache: DiskCache) -> None:
        super().__init__(folder._store, folder._key, folder.path)
        self._folder, self._cache = folder, cache
        self._files: WeakValueDictionary[str, RemoteFile] = WeakValueDictionary()

    def __reduce__(self) -> tuple[Any, ...]:
        return CachedFolder, (self._folder, self._cache)

    def child(self, name: str) -> "CachedFolder":
        return CachedFolder(self._folder.child(name), self._cache)

    def open(self, name: str, *, mapped: bool = False) -> RemoteFile:
        """Threads that want one file at the same time share it, and the request that opens it."""
        key = self._key_of(name)
        with self._cache.turn(f"{xxhash.xxh3_128_hexdigest(key.encode())}-{os.getpid()}"):
            file = self._files.get(name)
            if file is None:
                file = _CachedFile(self._store, key, self.path_of(name), self._cache)
                self._files[name] = file
        return file

    def read(self, name: str, max_bytes: int) -> bytes:
        return self._folder.read(name, max_bytes)


class _CachedFile(RemoteFile):
    def __init__(self, store: Store, key: str, path: str, cache: DiskCache) -> None:
        super().__init__(store, key, path)
        version = self._handle.version
        self._cache = cache
        self._has_version = any(version) if isinstance(version, list) else version is not None
        self._cache_key = xxhash.xxh3_128_hexdigest(
            repr((store.kind, key, self.size, version)).encode()
        )
        if not self._has_version:
            reason = "the store gives no version or time by which to tell that a file has changed"
            warnings.warn(f"cache_dir is not used: {reason}", stacklevel=1)

    def _fetch(self, span: Span) -> None:
        if not self._has_version:
            super()._fetch(span)
            return
        wanted = sorted({n for offset, buffer in span.targets for n in _units(offset, len(buffer))})
        found = self._cache.load(self._cache_key, wanted)
        if missing := [unit for unit in wanted if unit not in found]:
            # Workers often want the same span at the same time. Then only the first fetches it.
            with self._cache.turn(f"{self._cache_key}-{span.start}-{span.stop}"):
                found |= self._cache.load(self._cache_key, missing)
                for run in _runs([unit for unit in missing if unit not in found]):
                    found |= self._fetch_units(run, found)
        for offset, buffer in span.targets:
            for unit in _units(offset, len(buffer)):
                done = unit * UNIT_BYTES - offset
                data = memoryview(found[unit])[max(-done, 0) : len(buffer) - done]
                buffer[max(done, 0) :][: len(data)] = data

    def _fetch_units(self, run: range, found: dict[int, Bytes]) -> dict[int, Bytes]:
        """Fetch the run, and keep those of its units that were not found."""
        data = self._download(run.start * UNIT_BYTES, min(run.stop * UNIT_BYTES, self.size))
        units: dict[int, Bytes] = {
            unit: data[(unit - run.start) * UNIT_BYTES :][:UNIT_BYTES]
            for unit in run
            if unit not in found
        }
        self._cache.save(self._cache_key, units)
        return units


def _units(offset: int, size: int) -> range:
    return range(offset // UNIT_BYTES, -(-(offset + size) // UNIT_BYTES))


def _runs(units: list[int]) -> list[range]:
    """What to request for these ascending units."""
    runs: list[range] = []
    for unit in units:
        is_near = runs and (unit - runs[-1].stop) * UNIT_BYTES <= MAX_GAP_BYTES
        runs.append(range(runs.pop().start if is_near else unit, unit + 1))
    return runs
