"""Time and peak heap at the usual size and at ten times that, each run in a new process."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import snapshot
from bench import disk, names, probes, tables
from bench.data import Data
from bench.formats import IPC_RAW
from bench.results import Measurement, Metric
from bench.timing import Rounds, race

_COPIES = {names.USUAL: 1, names.TENFOLD: 10}


def growth(data: Data, rounds: Rounds, *, probe: Callable[..., probes.Timed]) -> Measurement:
    def run(copies: int, number: int) -> dict[Metric, float]:
        source = IPC_RAW.file(data) if probe is probes.write else _stored(data, copies)
        target = data.scratch.output("grown")
        arguments: dict[object, tuple[object, ...]] = {
            probes.write: (target, copies),
            probes.convert: (target,),
            probes.fetch: (number,),
        }
        disk.warm(source)
        seconds, count, heap = probes.run(probe, source, *arguments.get(probe, ()))
        if probe is probes.fetch:
            seconds /= count
        else:
            tables.check(count == copies * len(data), f"{probe.__name__} saw {count} records")
        if probe is probes.write:
            _check_copies(target, data, copies)
        disk.remove(target)
        return {"time": seconds, "heap": heap}

    if probe is not probes.write:
        for copies in _COPIES.values():
            _check_copies(_stored(data, copies), data, copies)
    contenders = {name: partial(run, copies) for name, copies in _COPIES.items()}
    # Gigabytes take seconds: only the quicker operations run every round.
    return race(contenders, replace(rounds, judged=(), minimum=3, seconds=3))


def _stored(data: Data, copies: int) -> Path:
    def write(path: Path) -> None:
        probes.write(str(IPC_RAW.file(data)), str(path), str(copies))()

    return data.scratch.file(f"copies-{copies}", write, keep=False)


def _check_copies(path: Path, data: Data, copies: int) -> None:
    """Compare a sample of every copy with the workload."""
    with snapshot.open(path) as snap:
        for copy, indices in enumerate(data.draw(0, copies, 32)):
            taken = tables.from_columns(snap.take(indices + copy * len(data)))
            tables.check_equal(taken, data.table.take(indices), names.OURS)
