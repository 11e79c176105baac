"""Putting off Ctrl-C for as long as a writer's state is half changed."""

import inspect
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic
from types import FrameType
from typing import Any

# A program's handler for SIGTERM often raises too, so as to stop as it does for Ctrl-C.
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
# Wrappers such as `timeout` pass one signal on twice. A later one comes from an impatient person.
_PATIENCE_SECONDS = 1.0


@contextmanager
def interrupts_held() -> Iterator[None]:
    """Run the signals' handlers after the block, unless a signal insists by coming again."""
    with ExitStack() as held:
        if threading.current_thread() is threading.main_thread():  # the others get no signals
            for number in _SIGNALS:
                handler = signal.getsignal(number)
                if callable(handler) and not isinstance(handler, _Hold):
                    hold = _Hold(number, handler)
                    held.callback(hold.release)
                    signal.signal(number, hold)
        yield


class _Hold:
    """Stands in for a signal's handler."""

    def __init__(self, number: int, handler: Callable[[int, FrameType | None], Any]) -> None:
        self._number = number
        self._handler = handler
        self._waiting_since: float | None = None

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if self._waiting_since is None:
            self._waiting_since = monotonic()
        elif monotonic() - self._waiting_since >= _PATIENCE_SECONDS:
            self._waiting_since = None
            self._handler(number, frame)

    def release(self) -> None:
        signal.signal(self._number, self._handler)
        if self._waiting_since is not None:
            self._handler(self._number, inspect.currentframe())
