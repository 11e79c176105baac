"""Measurements, and the JSON file that collects them across runs."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import Literal, Self

DEFAULT_PATH = Path(__file__).with_name("results.json")
# Stands for the workload on lines that bring their own data.
NO_WORKLOAD = ""
TIMES = "\N{MULTIPLICATION SIGN}"

Metric = Literal["time", "size", "heap", "read", "requests"]
# Each contender's figure in each round, in seconds, bytes or requests. The first is the reference.
Samples = dict[str, list[float]]
Measurement = dict[Metric, Samples]


def ratio(numerators: list[float], denominators: list[float]) -> float:
    """The median of the ratios within rounds, so that a slow spell of the machine cancels out."""
    return median(a / b for a, b in zip(numerators, denominators, strict=False))


def show(value: float, metric: Metric) -> str:
    if metric == "requests":
        return show_number(value)
    if metric != "time":
        unit, size = ("MiB", 2**20) if value >= 2**17 else ("KiB", 2**10)
        return f"{show_number(value / size)} {unit}"
    if value >= 1:
        return f"{show_number(value)} s"
    return f"{show_number(value * 1e3)} ms" if value >= 1e-3 else f"{show_number(value * 1e6)} µs"


def show_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass(frozen=True)
class Setup:
    """All that must be equal for figures to share a table."""

    scale: float
    machine: str
    versions: dict[str, str]


@dataclass
class Results:
    setup: Setup
    # By line, then by workload.
    lines: dict[str, dict[str, Measurement]] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> Self:
        stored = json.loads(path.read_text("utf-8"))
        return cls(Setup(**stored["setup"]), stored["lines"])

    @classmethod
    def resume(cls, path: Path, setup: Setup) -> Self:
        """The results so far, to which a run on `setup` may add."""
        results = cls.load(path) if path.exists() else cls(setup)
        if results.setup != setup:
            changed = [k for k, v in asdict(setup).items() if getattr(results.setup, k) != v]
            raise ValueError(f"{path} differs from this run in its {' and '.join(changed)}")
        return results

    def record(self, line: str, workload: str, measurement: Measurement) -> None:
        self.lines.setdefault(line, {})[workload] = measurement

    def forget(self, line: str, workload: str) -> None:
        """A line that brings its own data loses all its cases."""
        if workload == NO_WORKLOAD:
            self.lines.pop(line, None)
        else:
            self.lines.get(line, {}).pop(workload, None)

    def save(self, path: Path) -> None:
        draft = path.with_name(path.name + ".draft")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n", "utf-8")
        draft.replace(path)
