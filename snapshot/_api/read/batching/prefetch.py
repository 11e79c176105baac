"""Running an iterator ahead of its consumer.

It gets a thread of its own, and none from the pool, whose threads cannot share out their work.
"""

import atexit
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

T = TypeVar("T")

MAX_AHEAD_BYTES = 64 << 20


def prefetched(items: Iterator[T], max_items: int, size_of: Callable[[T], int]) -> Iterator[T]:
    """The same items, and the same error after them. Dropping the result stops the thread.

    A forked child must drop it too, since the thread is not there.
    """
    return _consume(_Producer(items, max_items, size_of)) if max_items else items


def _consume(producer: "_Producer[T]") -> Iterator[T]:
    try:
        producer.start()
    except RuntimeError:  # no thread can start
        yield from producer.items
        return
    try:
        while producer.wait():
            yield producer.pop()
    finally:
        producer.stop()


class _Producer(threading.Thread, Generic[T]):
    def __init__(self, items: Iterator[T], max_items: int, size_of: Callable[[T], int]) -> None:
        super().__init__(name="snapshot-prefetch", daemon=True)
        self.items = items
        self._max_items, self._size_of = max_items, size_of
        self._pid = os.getpid()
        self._changed = threading.Condition()
        self._ready: deque[tuple[T, int]] = deque()
        self._ready_bytes = 0
        self._error: BaseException | None = None
        self._has_ended = False

    def run(self) -> None:
        try:
            for item in self.items:
                self._put(item, self._size_of(item))
                del item  # or it would outlive its consumer's use of it
                if not self._wait_for_room():
                    break
        except BaseException as error:
            self._error = error
        finally:
            self.items = iter(())
            self.stop()

    def wait(self) -> bool:
        """Whether there is another item."""
        with self._changed:
            self._changed.wait_for(lambda: self._ready or self._has_ended)
        if not self._ready and self._error is not None:
            raise self._error
        return bool(self._ready)

    def pop(self) -> T:
        with self._changed:
            item, size_bytes = self._ready.popleft()
            self._ready_bytes -= size_bytes
            self._changed.notify_all()
        return item

    def stop(self) -> None:
        if self._pid == os.getpid():  # a fork may have copied the lock while it was held
            with self._changed:
                self._has_ended = True
                self._changed.notify_all()

    def _put(self, item: T, size_bytes: int) -> None:
        with self._changed:
            self._ready.append((item, size_bytes))
            self._ready_bytes += size_bytes
            self._changed.notify_all()

    def _wait_for_room(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._has_ended or self._has_room())
            return not self._has_ended

    def _has_room(self) -> bool:
        return len(self._ready) < self._max_items and self._ready_bytes < MAX_AHEAD_BYTES


@atexit.register
def _stop_all() -> None:
    """A thread that is still in native code when the interpreter ends can abort the process."""
    producers: list[_Producer[Any]] = [t for t in threading.enumerate() if isinstance(t, _Producer)]
    for producer in producers:
        producer.stop()
    for producer in producers:
        producer.join()
