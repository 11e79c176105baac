"""One build's loop: hand out the splits, try again those that fail, and keep the books."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any

from snapshot._formats.native import Part, join_part
from snapshot._jobs.build.state import JobState
from snapshot._jobs.build.task import Assignment, Destination, Engine, Failure, Heartbeat, pack
from snapshot._model.types import Node, Unknown
from snapshot._text import escape, quote
from snapshot.errors import SnapshotError

_log = logging.getLogger("snapshot")

_MAX_WAIT_SECONDS = 1.0


@dataclass
class Chore:
    """Something to do at the start, and then every so often."""

    call: Callable[[], None]
    interval_seconds: float
    due: float = 0.0


class Job:
    def __init__(
        self,
        destination: Destination,
        splits: Sequence[Any],
        retries: int,
        state: JobState | None,
        on_part: Callable[[Part], None] = lambda part: None,
    ) -> None:
        self._destination = destination
        self._splits = splits
        # All at once, so that one that cannot be sent does not end hours of work.
        self._packed = [pack(self._describe(index), split) for index, split in enumerate(splits)]
        self._retries = retries
        self._state = state
        self._on_part = on_part
        self._earlier = {} if state is None else state.read_parts(destination.run)
        self._waiting = deque(range(len(splits)))
        self._running: dict[int, int] = {}  # each split's records, as of its last heartbeat
        self._failures: Counter[int] = Counter()
        self._parts: dict[int, Part] = {}
        self._root: Node = destination.existing or Unknown()
        self._num_sealed_records = 0

    @property
    def num_finished(self) -> int:
        return len(self._parts)

    @property
    def num_records(self) -> int:
        return self._num_sealed_records + sum(self._running.values())

    @property
    def summary(self) -> str:
        return (
            f"{self.num_finished:,} of {len(self._splits):,} splits, {self.num_records:,} records"
        )

    def run(self, engine: Engine, chores: list[Chore], on_news: Callable[[], None]) -> list[Part]:
        while self._waiting or self._running:
            while self._waiting and len(self._running) < engine.capacity:
                self._submit(engine, self._waiting.popleft())
            for chore in chores:
                if monotonic() >= chore.due:
                    chore.call()
                    chore.due = monotonic() + chore.interval_seconds
            pause = min([_MAX_WAIT_SECONDS, *(chore.due - monotonic() for chore in chores)])
            # Failures come last, so that what finished beside a fatal one is not lost.
            events = sorted(engine.wait(max(0, pause)), key=lambda e: isinstance(e[1], Failure))
            for index, news in events:
                if isinstance(news, Heartbeat):
                    if index in self._running:  # on a cluster, it may arrive after the part
                        self._running[index] = news.num_records
                elif isinstance(news, Failure):
                    self._fail(index, news)
                else:
                    self._finish(news)
            if events:
                on_news()
        return [self._parts[index] for index in range(len(self._splits))]

    def report(self) -> None:
        """Log how far the job is, and save it, which also shows collectors that it is alive."""
        folder = self._destination.folder
        _log.info("building %s: %s", folder.path, self.summary)
        if self._state is None:
            return
        status = {
            "path": folder.path,
            "is_local": folder.can_lock,
            "run": self._destination.run,
            "num_splits": len(self._splits),
            "num_finished": self.num_finished,
            "num_records": self.num_records,
            "running": self._running,
        }
        self._state.write_status(status)

    def _submit(self, engine: Engine, index: int) -> None:
        engine.submit(Assignment(index, self._packed[index], self._earlier.get(index)))
        self._running[index] = 0

    def _finish(self, part: Part) -> None:
        self._root = join_part(self._root, part)  # now, and not after hours more of work
        if self._state is not None and part != self._earlier.get(part.index):
            self._state.add_part(part)
        self._on_part(part)
        del self._running[part.index]
        self._parts[part.index] = part
        self._num_sealed_records += part.num_records

    def _fail(self, index: int, failure: Failure) -> None:
        del self._running[index]
        self._failures[index] += 1
        count, name = self._failures[index], self._describe(index)
        lines = [escape(line) for line in failure.text.split("\n")]
        if count > self._retries:
            times = "once" if count == 1 else f"{count} times, the last like this"
            raise SnapshotError("\n".join([f"{name} failed {times}:", *lines])) from failure.error()
        _log.warning("%s failed, and is tried again: %s", name, lines[-1])
        self._waiting.appendleft(index)

    def _describe(self, index: int) -> str:
        return f"split {index} ({escape(quote(self._splits[index]))})"
