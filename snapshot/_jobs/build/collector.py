"""Collecting the state and the parts of builds whose drivers never came back."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from snapshot._formats.native import BUILD_RUN, discard_abandoned_run, is_committed_run
from snapshot._jobs.build.state import JOB_NAME, JobState
from snapshot._storage import Entry, Folder, locate
from snapshot.errors import LockedError, NotFoundError, SnapshotError

_log = logging.getLogger("snapshot")


class Collector:
    """Works for the build of `run` in `folder`, and leaves that one alone."""

    def __init__(self, folder: Folder, run: str, state: JobState | None, timeout: float) -> None:
        self._folder = folder
        self._run = run
        self._state = state
        self._timeout = timeout

    def collect(self) -> None:
        if self._folder.can_lock:  # or nothing would prove that a run's driver has stopped
            with _if_possible():
                self._collect_runs()
        if self._state is not None:
            with _if_possible():
                self._collect_jobs(self._state)

    def _collect_runs(self) -> None:
        for entry in self._folder.entries():
            if _is_named(entry, BUILD_RUN) and entry.name != self._run:
                with _if_possible():
                    if self._is_stale(self._folder.child(entry.name)):
                        discard_abandoned_run(self._folder, entry.name)

    def _collect_jobs(self, own: JobState) -> None:
        for entry in own.work_dir.entries():
            if _is_named(entry, JOB_NAME) and entry.name != own.name:
                with _if_possible():
                    self._collect_job(JobState(own.work_dir, entry.name))

    def _collect_job(self, job: JobState) -> None:
        if not self._is_stale(job.folder):
            return
        with job.lock_if_unused():
            status = job.read_status()
            if status.get("is_local") is True:
                with _if_possible():
                    discard_abandoned_run(locate(str(status.get("path"))), status["run"])
            job.remove()
        _log.info("collected the abandoned build %s", job.folder.path)

    def _is_stale(self, place: Folder) -> bool:
        if is_committed_run(place):
            return False
        entries = place.entries()
        times = [entry.modified for entry in entries or filter(None, [place.stat()])]
        return bool(times) and time.time() - max(times) >= self._timeout


def _is_named(entry: Entry, pattern: re.Pattern[str]) -> bool:
    return entry.is_folder and not entry.is_link and bool(pattern.fullmatch(entry.name))


@contextmanager
def _if_possible() -> Iterator[None]:
    """Another build's leftovers never fail this one."""
    try:
        yield
    except (LockedError, NotFoundError):  # in use after all, or already gone
        pass
    except SnapshotError as error:
        _log.warning("could not collect an abandoned build: %s", error)
