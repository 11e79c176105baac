"""Control over the benchmark's own files and their place in the page cache. Linux only."""

import ctypes
import mmap
import os
import shutil
from pathlib import Path

import numpy as np


def files(path: Path) -> list[Path]:
    return [path] if path.is_file() else sorted(p for p in path.rglob("*") if p.is_file())


def size(path: Path) -> int:
    return sum(file.stat().st_size for file in files(path))


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Make a file, or the files of a folder, durable along with its name."""
    for target in [*files(path), path.parent]:
        descriptor = os.open(target, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def warm(path: Path) -> None:
    """Read every byte: some machines drop a file from the cache within seconds."""
    buffer = bytearray(1 << 20)
    for file in files(path):
        with file.open("rb", buffering=0) as stream:
            while stream.readinto(buffer):
                pass


def evict(path: Path) -> None:
    """Drop synced files from the page cache, or raise if the kernel keeps them."""
    for file in files(path):
        with file.open("rb") as stream:
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if _cached_bytes(path) > size(path) / 10:
        raise RuntimeError(f"{path} stays cached: it is still mapped, or not on a disk")


def bytes_read() -> int:
    """What this process has had fetched from disks so far, through maps and read-ahead too."""
    counters = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(counters["read_bytes"])


def _cached_bytes(path: Path) -> int:
    mincore = ctypes.CDLL(None, use_errno=True).mincore
    mincore.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_void_p]
    pages = 0
    for file in files(path):
        if file.stat().st_size:
            mapped = np.memmap(file, mode="r")
            flags = np.zeros(-(-len(mapped) // mmap.PAGESIZE), np.uint8)
            if mincore(mapped.ctypes.data, len(mapped), flags.ctypes.data):
                raise OSError(ctypes.get_errno(), "mincore failed", str(file))
            pages += int(np.count_nonzero(flags & 1))
    return pages * mmap.PAGESIZE
