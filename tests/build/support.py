"""Splits whose workers misbehave on cue, and checks that both engines share."""

import os
import signal
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import snapshot
from tests.support import assert_same

LOCK = threading.Lock()
PATIENCE_SECONDS = 120
SMALL_SHARDS = {"max_batch_bytes": 200, "max_shard_bytes": 1000}


def records_of(split):
    return [
        {"id": 100 * split + n, "tokens": np.arange(n + split, dtype=np.int32), "text": f"#{n}"}
        for n in range(20 + split)
    ]


def assert_equals_serial(path, splits):
    with tempfile.TemporaryDirectory() as serial_path:
        snapshot.write(serial_path, [record for split in splits for record in records_of(split)])
        with snapshot.open(path) as snap, snapshot.open(serial_path) as serial:
            assert snap.schema == serial.schema
            assert_same(list(snap), list(serial))
    assert snapshot.validate(path).problems == ()


def shards_of(path):
    return sorted(path.rglob("*.shard"))


def flip_a_bit(file, offset):
    data = bytearray(file.read_bytes())
    data[offset] ^= 1
    file.write_bytes(data)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.01)
    return found


def is_running(pid):
    try:
        os.kill(pid, 0)
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (ProcessLookupError, FileNotFoundError):
        return False


@dataclass
class Producer:
    """Yields `records_of(split)`, and notes each call in a folder.

    `faults` lists, for a split, what goes wrong half-way through each of its first attempts.
    """

    folder: Path
    faults: dict = field(default_factory=dict)

    def __call__(self, split):
        attempt = len(self.calls(split))
        with open(self.folder / f"calls-{split}", "a") as file:
            print(os.getpid(), file=file)
        records = records_of(split)
        yield from records[:15]
        for fault in self.faults.get(split, [])[attempt:][:1]:
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            elif fault == "hang":
                wait_until((self.folder / "go-on").exists)
            else:
                raise KeyError(f"no luck with {split}")
        yield from records[15:]

    def calls(self, split):
        """The process of each attempt."""
        file = self.folder / f"calls-{split}"
        return list(map(int, file.read_text().split())) if file.exists() else []

    def counts(self, splits):
        return [len(self.calls(split)) for split in splits]
