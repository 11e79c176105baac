"""A fault-tolerant build in a process of its own, for tests to kill."""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import snapshot
from tests.build.support import Producer, wait_until

SPLITS = range(4)
STUCK = 2


def build(folder, *, engine="processes", address=None):
    """The first attempt at split `STUCK` hangs."""
    return snapshot.build(
        folder / "out",
        Producer(folder, {STUCK: ["hang"]}),
        SPLITS,
        engine=engine,
        num_workers=1,
        dispatcher=snapshot.DispatcherConfig(work_dir=folder / "work", fault_tolerant_mode=True),
        worker=snapshot.WorkerConfig(heartbeat_interval_ms=20, dispatcher_address=address),
    )


def status(folder):
    files = list(folder.glob("work/*/job.json"))
    return json.loads(files[0].read_text()) if files else {}


@contextmanager
def stuck(folder, **options):
    """A driver whose worker has reported the records before its hang. It is killed at the end."""
    command = [sys.executable, "-m", __name__, folder, json.dumps(options)]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2]) as process:
        try:
            expected = {str(STUCK): 15}
            wait_until(lambda: process.poll() or status(folder).get("running") == expected)
            assert process.poll() is None
            yield process
        finally:
            process.kill()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    build(Path(sys.argv[1]), **json.loads(sys.argv[2]))
