"""A local folder that answers like an object store, and counts what all processes ask of it."""

import os
import time
from pathlib import Path
from typing import Any, NamedTuple

from fsspec import AbstractFileSystem

LATENCY_SECONDS = 0.03


class Traffic(NamedTuple):
    requests: int
    size_bytes: int
    shard_bytes: int


class SlowStore(AbstractFileSystem):  # type: ignore[misc]
    protocol = "slow"
    cachable = False

    def __init__(self, log: str) -> None:
        super().__init__(log)
        self._log = Path(log)

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        self._answer(path, 0)
        return _details(path)

    def ls(self, path: str, detail: bool = True, **_: Any) -> list[dict[str, Any]]:
        self._answer(path, 0)
        return [_details(os.path.join(path, name)) for name in os.listdir(path)]

    def cat_file(self, path: str, start: int, end: int, **_: Any) -> bytes:
        with open(path, "rb") as file:
            data = os.pread(file.fileno(), end - start, start)
        self._answer(path, len(data))
        return data

    def take_traffic(self) -> Traffic:
        """What was asked since the last call."""
        entries = [line.split() for line in self._log.read_text().splitlines()]
        self._log.unlink()
        sizes = [(suffix, int(size)) for size, suffix in entries]
        in_shards = sum(size for suffix, size in sizes if suffix == ".shard")
        return Traffic(len(sizes), sum(size for _, size in sizes), in_shards)

    def _answer(self, path: str, size_bytes: int) -> None:
        with self._log.open("a") as log:
            log.write(f"{size_bytes} {Path(path).suffix or '-'}\n")
        time.sleep(LATENCY_SECONDS)


def _details(path: str) -> dict[str, Any]:
    status, kind = os.stat(path), "directory" if os.path.isdir(path) else "file"
    return {"name": path, "size": status.st_size, "type": kind, "mtime": status.st_mtime}
