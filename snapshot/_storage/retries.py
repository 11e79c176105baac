"""Trying a request again after a passing fault, and turning the last fault into our own error."""

import errno
import re
from collections.abc import Callable, Iterator
from random import SystemRandom
from time import sleep
from typing import TypeVar

from snapshot._storage.base import storage_error
from snapshot._storage.urls import without_credentials
from snapshot._text import escape, shorten
from snapshot.errors import SnapshotError

R = TypeVar("R")

MAX_ATTEMPTS = 5
_FIRST_PAUSE_SECONDS = 0.25
_MAX_REASON_CHARACTERS = 400

_PASSING_ERRNOS = (errno.EAGAIN, errno.EBUSY, errno.EHOSTUNREACH, errno.EIO, errno.ENETUNREACH)
# pyarrow's clients tell what happened only in words.
_PASSING_FAULT = re.compile(
    r"AWS Error (INTERNAL_FAILURE|NETWORK_CONNECTION|REQUEST_TIMEOUT|SERVICE_UNAVAILABLE"
    r"|SLOW_DOWN|THROTTLING|UNKNOWN \(HTTP status (408|429|50[0234])\))"
    r"|google::cloud::Status\((DEADLINE_EXCEEDED|INTERNAL|RESOURCE_EXHAUSTED|UNAVAILABLE)\b"
    r"|Azure Error: \[\w*\] (408|429|50[0234]) "
    # Azure's faults of the connection have no code.
    r"|Azure Error: \[\] (Connection was closed|Error while (polling|reading|sending)"
    r"|Fail to get a new connection|Timeout waiting)"
)


def attempts() -> Iterator[int]:
    """Count from 1 to `MAX_ATTEMPTS`, with a growing pause before each but the first."""
    yield 1
    for number in range(2, MAX_ATTEMPTS + 1):
        # Workers that share a seed must not retry in step, nor have their random state moved.
        sleep(_FIRST_PAUSE_SECONDS * 2 ** (number - 2) * SystemRandom().uniform(0.5, 1))
        yield number


def attempt(request: Callable[[], R], action: str, path: str) -> R:
    """The result of a request that is safe to repeat."""
    for number in attempts():
        try:
            return request()
        except (SnapshotError, MemoryError):
            raise
        except Exception as error:  # a file system written in Python may raise anything
            fault = error
        if not is_passing(fault):
            break
        if number == MAX_ATTEMPTS:
            action = f"{action} in {number} attempts"
    kind = (
        FileNotFoundError if isinstance(fault, FileNotFoundError | NotADirectoryError) else OSError
    )
    is_discreet = without_credentials(str(fault)) == str(fault)
    cleaned = kind(getattr(fault, "errno", None), reason_of(fault))
    raise storage_error(cleaned, action, path) from (fault if is_discreet else None)


def reason_of(fault: Exception) -> str:
    """A client's own words, fit to show."""
    reason = getattr(fault, "strerror", None) or str(fault) or type(fault).__name__
    return shorten(escape(without_credentials(reason)), _MAX_REASON_CHARACTERS)


def is_passing(error: Exception) -> bool:
    if isinstance(error, ConnectionError | TimeoutError):
        return True
    if isinstance(error, OSError) and error.errno in _PASSING_ERRNOS:
        return True
    return bool(_PASSING_FAULT.search(str(error)))  # Google's throttling is no OSError
