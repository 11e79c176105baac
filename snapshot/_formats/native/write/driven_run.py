"""A run whose driver stays with it from the first part to the commit."""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import Self

from snapshot._formats.native.folder import run_files
from snapshot._formats.native.folder.commit import (
    already_exists,
    check_destination,
    manifest_of,
    read_head,
)
from snapshot._formats.native.write import part_commit
from snapshot._formats.native.write.part import Part
from snapshot._formats.sink import SinkOptions
from snapshot._model.types import Node
from snapshot._storage import Folder
from snapshot.errors import ConflictError, SnapshotError

# Tells the runs that builds may collect from those that callers named.
BUILD_RUN = re.compile(r"build-[0-9]{8}T[0-9]{6}-[0-9a-f]{8}")


def new_build_run() -> str:
    return f"build-{run_files.new_run_id()}"


class DrivenRun:
    """Holds the writer's lock, so that hours of work never end in a refused commit.

    Leaving the `with` block before a commit removes the run, unless `keep` is set.
    """

    def __init__(self, folder: Folder, options: SinkOptions, *, keep: bool = False) -> None:
        check_destination(folder, options.mode)
        self._folder = folder
        self._options = options
        self._keep = keep
        with ExitStack() as held:
            if folder.stat() is None:
                held.callback(run_files.remove_if_empty, folder)
            folder.make()
            held.enter_context(folder.lock(run_files.WRITER_LOCK_NAME))
            self._head = read_head(folder, options.mode)
            self._base = manifest_of(self._head)
            self._held = held.pop_all()

    def count_committed(self, run: str) -> int | None:
        """The run's number of records, if a driver committed it and died before it could say so."""
        shards = part_commit.shards_of_run(self._base, run)
        return None if shards is None else sum(shard.num_records for shard in shards)

    def start(self, run: str) -> Node | None:
        """Claim the run. Returns the type of the records that it is appended to, if any."""
        base, mode = self._base, self._options.mode
        if base is not None and mode == "create":
            raise already_exists(self._folder)
        self._held.callback(self._discard, run)
        self._held.enter_context(run_files.lock_run(self._folder, run))
        return base.root if base is not None and mode == "append" else None

    def commit(self, parts: Sequence[Part]) -> int:
        self._keep = True  # a commit that raises may still take effect
        try:
            work = part_commit.commit_parts(self._folder, parts, self._options, self._head)
        except ConflictError:
            self._keep = False  # a resumed build must not use these parts
            raise
        part_commit.remove_losers(self._folder, work)
        return work.num_records

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    def _discard(self, run: str) -> None:
        if not self._keep:
            with suppress(SnapshotError):  # the error that brought us here matters more
                part_commit.discard_run(self._folder, run)


def is_committed_run(run: Folder) -> bool:
    return any(map(run_files.is_commit_file, run.entries()))


def discard_abandoned_run(folder: Folder, run: str) -> None:
    """Remove a run that never committed, or raise `LockedError` if anyone still works in it."""
    with folder.child(run).lock(run_files.RUN_LOCK_NAME):
        part_commit.discard_run(folder, run)
