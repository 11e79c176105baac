"""What `work_dir` remembers. Only drivers read and write it.

job-FINGERPRINT/job.json         the snapshot, the run and the workers' latest reports
job-FINGERPRINT/00000007.part    the receipt of each finished split
job-FINGERPRINT/job.lock         held by the driver
"""

import hashlib
import io
import json
import pickle
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from snapshot._formats.base import MAX_METADATA_BYTES
from snapshot._formats.native import BUILD_RUN, Part
from snapshot._jobs.build.task import pack
from snapshot._storage import STAGING_MARK, Folder, Lock
from snapshot._threads import map_threaded
from snapshot.errors import CorruptError, NotFoundError

JOB_NAME = re.compile(r"job-[0-9a-f]{32}")

_LOCK_NAME = "job.lock"
_STATUS_NAME = "job.json"
_RECEIPT_NAME = re.compile(r"[0-9]{8,}\.part")
_JOB_FILE = re.compile(
    rf"(?:{re.escape(_STATUS_NAME)}|{_RECEIPT_NAME.pattern})(?:{re.escape(STAGING_MARK)}[0-9a-f]+)?"
)


class JobState:
    def __init__(self, work_dir: Folder, name: str) -> None:
        self.work_dir = work_dir
        self.name = name
        self.folder = work_dir.child(name)

    def claim(self) -> Lock:
        """Create the job's folder if need be, and keep collectors out of it."""
        while True:
            self.folder.make()
            try:
                return self.folder.lock(_LOCK_NAME, wait=True)
            except NotFoundError:
                if self.folder.stat() is not None:  # or else a collector has just removed it
                    raise

    def lock_if_unused(self) -> Lock:
        return self.folder.lock(_LOCK_NAME)

    def read_status(self) -> dict[str, Any]:
        """Empty if it is missing or damaged, which costs only the work done."""
        with suppress(NotFoundError, ValueError):
            status = json.loads(self.folder.read(_STATUS_NAME, MAX_METADATA_BYTES))
            if isinstance(status, dict) and BUILD_RUN.fullmatch(str(status.get("run"))):
                return status
        return {}

    def write_status(self, status: dict[str, Any]) -> None:
        self.folder.publish(_STATUS_NAME, json.dumps(status, indent=2).encode())

    def read_parts(self, run: str) -> dict[int, Part]:
        def read(name: str) -> Part | None:
            with suppress(CorruptError):
                return Part.from_text(self.folder.read(name, MAX_METADATA_BYTES))
            return None

        names = [e.name for e in self.folder.entries() if _RECEIPT_NAME.fullmatch(e.name)]
        parts = map_threaded(read, names, self.folder.concurrent_reads)
        return {part.index: part for part in parts if part is not None and part.run == run}

    def add_part(self, part: Part) -> None:
        self.folder.publish(f"{part.index:08d}.part", part.to_text().encode())

    def remove(self) -> None:
        """The caller holds the lock."""
        names = [entry.name for entry in self.folder.entries() if _JOB_FILE.fullmatch(entry.name)]
        for name in [*names, _LOCK_NAME]:
            self.folder.remove(name)
        self.work_dir.remove(self.name)


def job_name(values: Iterable[Any]) -> str:
    """The same in every process for the same values, and different for different ones."""
    digest = hashlib.blake2b(digest_size=16)
    for value in values:
        digest.update(_stable_pickle(value))
    return f"job-{digest.hexdigest()}"


def _stable_pickle(value: Any) -> bytes:
    stream = io.BytesIO()
    pickler = _StablePickler(stream, protocol=4)
    pickler.fast = True  # or the bytes would tell equal objects from identical ones
    try:
        pickler.dump(value)
    except Exception:  # a cycle or a lambda; at worst, the job is not recognized and starts afresh
        return pack("a split", value)
    return stream.getvalue()


class _StablePickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if type(value) in (set, frozenset):  # whose order differs between processes
            return b"".join([type(value).__name__.encode(), *sorted(map(_stable_pickle, value))])
        if isinstance(value, type):  # a local class has no other name
            return f"{value.__module__}.{value.__qualname__}"
        return None
