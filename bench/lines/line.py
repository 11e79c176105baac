"""What a module of lines declares. A line is one measurement, with its goals."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from bench.data import Data, Scratch
from bench.goals import Goal
from bench.results import Measurement
from bench.timing import Rounds
from bench.workloads import WORKLOADS


@dataclass(frozen=True)
class WorkloadLine:
    """A line that is measured once for each workload."""

    title: str
    measure: Callable[[Data, Rounds], Measurement]
    goals: tuple[Goal, ...] = ()
    workloads: tuple[str, ...] = tuple(WORKLOADS)


@dataclass(frozen=True)
class StandaloneLine:
    """A line that makes its own data, given the scale."""

    title: str
    measure: Callable[[float, Scratch, Rounds], Measurement]
    goals: tuple[Goal, ...] = ()


@dataclass(frozen=True)
class CompoundLine:
    """A standalone line with several cases, which share data that is slow to prepare."""

    title: str
    measure: Callable[[float, Scratch, Rounds], Mapping[str, Measurement]]
    goals: tuple[Goal, ...] = ()


Line = WorkloadLine | StandaloneLine | CompoundLine


@dataclass(frozen=True)
class Question:
    """What someone who is choosing a format asks: a section of docs/performance.md."""

    text: str
    # By the names that `--only` takes.
    lines: Mapping[str, Line]
    note: str = ""
