"""Measuring a process's heap from outside, where the GIL cannot hide a peak."""

import multiprocessing
import re
from pathlib import Path

MIB = 1 << 20
GIB = 1 << 30


def heap_bytes(pid="self"):
    found = re.search(r"RssAnon:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) << 10 if found else 0


def _child(pipe, function, arguments):
    steps = function(*arguments)
    next(steps)
    pipe.send(heap_bytes())
    pipe.recv()
    next(steps, None)


def peak_heap(function, *arguments):
    """Run a generator in a new process. Its heap at the `yield`, and at the peak after it."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=_child, args=(theirs, function, arguments))
    child.start()
    theirs.close()
    before = peak = ours.recv()
    ours.send("go")
    while child.is_alive():
        peak = max(peak, heap_bytes(child.pid))
        child.join(0.002)
    assert child.exitcode == 0
    return before, peak
