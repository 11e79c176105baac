"""A bounded cache that is safe across threads and forks, and costs a dict lookup on a hit."""

import os
import threading
from collections import deque
from collections.abc import Hashable
from typing import Any


class Cache:
    """Evicts the oldest entries: random reads would gain nothing from tracking use."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._values: dict[Hashable, Any] = {}
        self.get = self._values.get
        self.clear()

    def put(self, key: Hashable, value: Any, size_bytes: int) -> None:
        if self._pid != os.getpid():  # the fork may have caught another thread in here
            self.clear()
        with self._lock:
            self._values[key] = value
            self._queue.append((key, size_bytes))
            self._size_bytes += size_bytes
            while self._size_bytes > self._max_bytes and len(self._queue) > 2:
                oldest, freed = self._queue.popleft()
                self._values.pop(oldest, None)
                self._size_bytes -= freed

    def clear(self) -> None:
        self._lock = threading.Lock()
        self._pid = os.getpid()
        self._queue: deque[tuple[Hashable, int]] = deque()
        self._size_bytes = 0
        self._values.clear()
