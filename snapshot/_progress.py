"""How long jobs say how far they are, without knowing who is watching."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeAlias

# Called with the work done so far and the total, if that is known, in any one unit.
Progress: TypeAlias = Callable[[int, int | None], None]


class Bar(Protocol):
    """A `Progress` that can also show a few words."""

    def __call__(self, done: int, total: int | None, note: str = "", /) -> None: ...


def ignore_progress(done: int, total: int | None, note: str = "") -> None:
    """The `Progress` of a job that nobody watches."""


@contextmanager
def progress_bar(label: str, *, show: bool = True) -> Iterator[Bar]:
    """A bar on standard error if that is a terminal, gone when the job ends."""
    if not (show and sys.stderr and sys.stderr.isatty()):
        yield ignore_progress
        return
    from rich import progress
    from rich.console import Console

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
    )
    with progress.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None, note="")
        yield lambda done, total, note="": bar.update(task, completed=done, total=total, note=note)
