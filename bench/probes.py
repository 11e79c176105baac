"""Operations that run in a process of their own, so that nothing else is on its heap."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import pyarrow as pa  # also so that no probe times its import

import snapshot

SPLITS = 8
_POLL_SECONDS = 0.005

# A probe prepares what is not to be timed, and returns a call that counts the records it handles.
Timed = Callable[[], int]


def run(probe: Callable[..., Timed], *arguments: object) -> tuple[float, int, int]:
    """The seconds that a probe takes, the records it handles, and its process's peak RssAnon."""
    command = [sys.executable, "-m", __name__, probe.__name__, *map(str, arguments)]
    root, peak = Path(__file__).parents[1], 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=root) as child:
        # The kernel keeps no high-water mark of RssAnon, and a thread within would need the GIL.
        while True:
            peak = max(peak, heap_bytes(child.pid))
            try:
                output, _ = child.communicate(timeout=_POLL_SECONDS)
                break
            except subprocess.TimeoutExpired:
                continue
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    seconds, count = json.loads(output)
    return seconds, count, peak


def write(source: str, target: str, copies: str) -> Timed:
    """Stream a raw Arrow file, several times over. It is mapped, so it is not on the heap."""
    file = pa.ipc.open_file(pa.memory_map(source))
    numbers = [*range(file.num_record_batches)] * int(copies)
    stream = pa.RecordBatchReader.from_batches(file.schema, map(file.get_batch, numbers))
    return partial(snapshot.write, target, stream)


def iterate(path: str) -> Timed:
    return lambda: sum(1 for _ in snapshot.open(path))


def validate(path: str) -> Timed:
    def check() -> int:
        snapshot.validate(path).raise_if_invalid()
        return len(snapshot.open(path))

    return check


def convert(source: str, target: str) -> Timed:
    import pyarrow  # noqa: F401  (loading it is no part of the work)

    return partial(snapshot.convert, source, target, format="arrow")


def build(target: str, workers: str, steps: str) -> Timed:
    def run_build() -> int:
        work = partial(produce, steps=int(steps))
        snapshot.build(target, work, range(SPLITS), num_workers=int(workers), progress=False)
        return len(snapshot.open(target))

    return run_build


def produce(split: int, steps: int) -> list[dict[str, Any]]:
    """A hundred small records, each of which costs `steps` of pure Python arithmetic."""
    records, state = [], split
    for _ in range(100):
        for _ in range(steps):
            state = (state * 48_271 + 1) % 2_147_483_647
        records.append({"split": split, "state": state})
    return records


def heap_bytes(pid: int) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) << 10 for line in lines if line.startswith("RssAnon:"))


if __name__ == "__main__":
    timed = globals()[sys.argv[1]](*sys.argv[2:])
    start = perf_counter()
    count = timed()
    print(json.dumps([perf_counter() - start, count]))
