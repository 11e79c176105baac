"""Time and peak heap at the usual size and at ten times that, each run in a new process."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import snapshot
from bench import disk, names, probes, tables
from bench.data import Data
from bench.formats import IPC_RAW
from bench.goals import MAX_HEAP_BYTES, Goal
from bench.lines.line import Question, WorkloadLine
from bench.results import Measurement, Metric
from bench.timing import Rounds, race
from bench.workloads import WORKLOADS

_COPIES = {names.USUAL: 1, names.TENFOLD: 10}
# Gigabytes take seconds.
_ROUNDS = 3


def growth(data: Data, rounds: Rounds, *, probe: Callable[..., probes.Timed]) -> Measurement:
    def run(copies: int, number: int) -> dict[Metric, float]:
        source = IPC_RAW.file(data) if probe is probes.write else _stored(data, copies)
        target = data.scratch.output("grown")
        arguments: dict[object, tuple[object, ...]] = {
            probes.write: (target, copies),
            probes.convert: (target,),
        }
        disk.warm(source)
        seconds, count, heap = probes.run(probe, source, *arguments.get(probe, ()))
        tables.check(count == copies * len(data), f"{probe.__name__} saw {count} records")
        if probe is probes.write:
            _check_copies(target, data, copies)
            # The lines that read would otherwise have to write it again.
            data.scratch.file(f"copies-{copies}", target.rename, keep=False)
        disk.remove(target)
        return {"time": seconds, "heap": heap}

    if probe is not probes.write:
        for copies in _COPIES.values():
            _check_copies(_stored(data, copies), data, copies)
    contenders = {name: partial(run, copies) for name, copies in _COPIES.items()}
    return race(contenders, rounds.at_most(_ROUNDS))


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


_GOALS = (
    Goal("within", 12, names.USUAL, names.TENFOLD),
    Goal("within", 1.5, names.USUAL, names.TENFOLD, "heap"),
    Goal("under", MAX_HEAP_BYTES, of=names.TENFOLD, metric="heap"),
)
# Reading is measured on one workload of small records and one of large ones.
_WORKLOADS: dict[Callable[..., probes.Timed], tuple[str, ...]] = {
    probes.write: tuple(WORKLOADS),
    probes.iterate: ("tokens", "embeddings"),
    probes.validate: ("rows", "embeddings"),
    probes.convert: ("rows", "embeddings"),
}

QUESTIONS = (
    Question(
        "What happens with ten times the data?",
        {
            f"growth-{probe.__name__}": WorkloadLine(
                f"Growth of {probe.__name__}", partial(growth, probe=probe), _GOALS, workloads
            )
            for probe, workloads in _WORKLOADS.items()
        },
    ),
)
