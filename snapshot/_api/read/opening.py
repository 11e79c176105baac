"""When the files behind a snapshot and its views are let go."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any
from weakref import WeakSet

from snapshot._formats.source import Source


class Opening:
    """What a snapshot and its views share, until the last of them is closed."""

    def __init__(self, source: Source) -> None:
        self.users: WeakSet[Lease] = WeakSet()
        self.held = ExitStack()
        self.held.callback(source.close)


class Lease:
    """One snapshot's use of the openings that it reads from, of which a concat has several."""

    def __init__(self, openings: Iterable[Opening], *, is_owner: bool) -> None:
        self.openings = list(dict.fromkeys(openings))
        self.is_closed = False
        # Kept here, so that it is dropped on closing, along with the caches that it holds.
        self.read_record: Callable[[int], Any] | None = None
        self._is_owner = is_owner
        for opening in self.openings:
            opening.users.add(self)

    @classmethod
    def own(cls, source: Source) -> "Lease":
        return cls([Opening(source)], is_owner=True)

    @classmethod
    def share(cls, leases: Iterable["Lease"]) -> "Lease":
        return cls((opening for lease in leases for opening in lease.openings), is_owner=False)

    def close(self) -> None:
        """An owner also closes its views."""
        for lease in list(self.openings[0].users) if self._is_owner else [self]:
            lease._end()

    def _end(self) -> None:
        self.is_closed, self.read_record = True, None
        for opening in self.openings:
            opening.users.discard(self)
            if not opening.users:
                opening.held.close()
