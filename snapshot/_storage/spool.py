"""Writing a file that its destination can only take whole."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO

from snapshot._storage.base import Bytes, Output, storage_error
from snapshot.errors import UnsupportedError


class SpooledOutput(Output):
    """Collects a file on the local disk, so that its upload can be repeated, or never begun."""

    def __init__(self, upload: Callable[[IO[bytes]], None], path: str) -> None:
        self._upload = upload
        self._path = path
        self.size = 0
        with self._spooling():
            # Without a buffer, which a forked child would flush into it.
            self._spool = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    @contextmanager
    def _spooling(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            action = "keep the file in the temporary folder (TMPDIR) until its upload"
            raise storage_error(error, action, self._path) from error

    def write(self, data: Bytes) -> None:
        rest = memoryview(data)
        with self._spooling():
            while rest:
                written = self._spool.write(rest)
                self.size += written
                rest = rest[written:]

    def sync(self) -> None:
        raise UnsupportedError("an object is durable only once it is whole", file=self._path)

    def finish(self) -> None:
        with self._spool:
            self._upload(self._spool)

    def abandon(self) -> None:
        with suppress(OSError):
            self._spool.close()
