"""Dealing a source's records, such as files or tar samples, into runs that each make a batch."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def runs_within(
    items: Iterable[T], size_of: Callable[[T], int], max_bytes: int, max_items: int
) -> Iterator[list[T]]:
    """Neighbours within both bounds; an item over `max_bytes` is a run of its own."""
    run: list[T] = []
    run_bytes = 0
    for item in items:
        item_bytes = size_of(item)
        if run and (run_bytes + item_bytes > max_bytes or len(run) == max_items):
            yield run
            run, run_bytes = [], 0
        run.append(item)
        run_bytes += item_bytes
    if run:
        yield run
