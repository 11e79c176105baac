"""Pieces of remote objects, kept in a local folder that many processes share.

An object is cut into units. An entry is a file for a run of them: a table with each unit's place
and checksum, and then the units in the order in which they came. Readers take no lock, and nothing
is synced: whatever a kill, a race or the disk has spoilt fails its checksum, and counts as missing.
"""

import os
import re
import shutil
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby

import xxhash

from snapshot._storage.base import Bytes, Lock, storage_error
from snapshot._storage.locks import FileLock

UNIT_BYTES = 16 << 10
_ENTRY_UNITS = 256
_SLOT = struct.Struct("<QIQ")  # a unit's offset in the entry, its size and its checksum
_TABLE_BYTES = _ENTRY_UNITS * _SLOT.size
_ENTRY_NAME = re.compile(r"[0-9a-f]{32}-[0-9]+\.units")

# It holds no less than the size of all the entries, since they grow only after it has.
_LEDGER_NAME = "units.ledger"
_LEDGER = struct.Struct("<QQ")  # that size, and its checksum
# Making room lists every entry, so it makes this much more than is needed.
_SPARE_SHARE = 0.1


class DiskCache:
    """An object is named by a `key` of 32 hex digits, which must change with its contents.

    Once it is made, no fault of the local disk is an error: reading goes on without it.
    """

    def __init__(self, path: str, max_bytes: int | None) -> None:
        self._path = os.path.abspath(os.path.expanduser(path))
        self._ledger_path = os.path.join(self._path, _LEDGER_NAME)
        try:
            os.makedirs(self._path, exist_ok=True)
            if max_bytes is None:
                max_bytes = (
                    shutil.disk_usage(self._path).free + (self._recorded_bytes() or 0)
                ) // 2
        except OSError as error:
            raise storage_error(error, "use this folder as cache_dir", self._path) from error
        self._max_entry_bytes = max(max_bytes - _LEDGER.size, 0)
        if (self._recorded_bytes() or 0) > self._max_entry_bytes:
            with suppress(OSError), self._lock(_LEDGER_NAME):
                self._record(self._make_room(0))

    def load(self, key: str, units: Iterable[int]) -> dict[int, Bytes]:
        """Those of the ascending units that are here and intact."""
        found: dict[int, Bytes] = {}
        for entry, group in groupby(units, _entry_of):
            with suppress(OSError), _opened(self._entry_path(key, entry), os.O_RDONLY) as file:
                table = os.pread(file, _TABLE_BYTES, 0).ljust(_TABLE_BYTES, b"\0")
                for unit in group:
                    offset, size, checksum = _SLOT.unpack_from(table, _slot_offset(unit))
                    if 0 < size <= UNIT_BYTES and offset < 1 << 62:
                        data = os.pread(file, size, offset)
                        if _checksum(key, unit, data) == checksum:
                            found[unit] = data
                os.utime(file)  # so that it is evicted last
        return found

    def save(self, key: str, units: Mapping[int, Bytes]) -> None:
        """Keep these ascending units, as far as there is room."""
        for entry, group in groupby(units, _entry_of):
            with suppress(OSError):
                self._append(key, entry, {unit: units[unit] for unit in group})

    def turn(self, name: str) -> Lock:
        """Wait until nobody else is fetching what `name` stands for."""
        try:
            return self._lock(name)
        except OSError:
            return Lock()

    def _append(self, key: str, entry: int, units: dict[int, Bytes]) -> None:
        size = sum(map(len, units.values()))
        if _TABLE_BYTES + size > self._max_entry_bytes:
            return
        with ExitStack() as opened:
            with self._lock(_LEDGER_NAME):
                total = self._make_room(_TABLE_BYTES + size)
                flags = os.O_WRONLY | os.O_CREAT
                file = opened.enter_context(_opened(self._entry_path(key, entry), flags))
                old_size = os.fstat(file).st_size
                offset = max(old_size, _TABLE_BYTES)
                self._record(total + offset + size - old_size)
                os.ftruncate(file, offset + size)  # which claims that stretch of the entry
            for unit, data in units.items():
                os.pwrite(file, data, offset)
                slot = _SLOT.pack(offset, len(data), _checksum(key, unit, data))
                os.pwrite(file, slot, _slot_offset(unit))
                offset += len(data)

    def _make_room(self, size: int) -> int:
        """Evict until that much more fits, and return what is left. Needs the ledger's lock."""
        total = self._recorded_bytes()
        if total is not None and total + size <= self._max_entry_bytes:
            return total
        with os.scandir(self._path) as listing:
            entries = [(e.stat(), e.path) for e in listing if _ENTRY_NAME.fullmatch(e.name)]
        total = sum(status.st_size for status, _ in entries)
        if total + size > self._max_entry_bytes:
            entries.sort(key=lambda entry: entry[0].st_mtime_ns, reverse=True)
            while entries and total + size > self._max_entry_bytes * (1 - _SPARE_SHARE):
                status, path = entries.pop()
                os.unlink(path)
                total -= status.st_size
        return total

    def _recorded_bytes(self) -> int | None:
        """None if the ledger is missing or damaged."""
        with suppress(OSError, struct.error), _opened(self._ledger_path, os.O_RDONLY) as file:
            total, checksum = _LEDGER.unpack(os.pread(file, _LEDGER.size, 0))
            if checksum == xxhash.xxh3_64_intdigest(b"", total):
                return int(total)
        return None

    def _record(self, total: int) -> None:
        with _opened(self._ledger_path, os.O_WRONLY | os.O_CREAT) as file:
            os.pwrite(file, _LEDGER.pack(total, xxhash.xxh3_64_intdigest(b"", total)), 0)

    def _lock(self, name: str) -> Lock:
        os.makedirs(self._path, exist_ok=True)  # it may have been deleted, or be on another machine
        return FileLock(os.path.join(self._path, f"{name}.lock"), shared=False, wait=True)

    def _entry_path(self, key: str, entry: int) -> str:
        return os.path.join(self._path, f"{key}-{entry}.units")


@contextmanager
def _opened(path: str, flags: int) -> Iterator[int]:
    descriptor = os.open(path, flags | os.O_NOFOLLOW, 0o666)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _entry_of(unit: int) -> int:
    return unit // _ENTRY_UNITS


def _slot_offset(unit: int) -> int:
    return unit % _ENTRY_UNITS * _SLOT.size


def _checksum(key: str, unit: int, data: Bytes) -> int:
    """It also fails for the right bytes in a wrong place."""
    return xxhash.xxh3_64_intdigest(data, int(key[:15], 16) + unit)
