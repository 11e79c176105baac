"""Goals. Each line declares its own, and the benchmark prints its verdict on them as it runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Literal

from bench import names
from bench.results import TIMES, Measurement, Metric, ratio, show, show_number

MAX_HEAP_BYTES = 300 << 20


@dataclass(frozen=True)
class Goal:
    """A bound on one contender's figure.

    "faster" wants `of` at least `bound` times as fast as `against`, "within" wants its figure at
    most `bound` times that of `against`, and "under" bounds the figure itself.
    """

    kind: Literal["faster", "within", "under"]
    bound: float
    # Of several, the best counts.
    against: str | tuple[str, ...] = ()
    of: str = names.OURS
    metric: Metric = "time"
    # Workloads or cases with a bound of their own.
    but: Mapping[str, float] = field(default_factory=dict)
    # The workloads or cases that it is for, if not all.
    only: tuple[str, ...] = ()

    @property
    def rivals(self) -> tuple[str, ...]:
        return (self.against,) if isinstance(self.against, str) else self.against

    def is_for(self, workload: str) -> bool:
        return not self.only or workload in self.only

    def is_met(self, measurement: Measurement, workload: str) -> bool:
        figure, bound = self._figure(measurement), self._bound_on(workload)
        return figure >= bound if self.kind == "faster" else figure <= bound

    def verdict(self, measurement: Measurement, workload: str) -> str:
        """The outcome, the goal, and the outcome that the line's floor would have."""
        text = f"{self._outcome(measurement, workload)}: {self._wording(measurement, workload)}"
        if self.of == names.OURS and names.FLOOR in measurement[self.metric]:
            text += f"; floor {replace(self, of=names.FLOOR)._outcome(measurement, workload)}"
        return text

    def _bound_on(self, workload: str) -> float:
        return self.but.get(workload, self.bound)

    def _best_rival(self, measurement: Measurement) -> str:
        return min(self.rivals, key=lambda name: median(measurement[self.metric][name]))

    def _figure(self, measurement: Measurement) -> float:
        samples = measurement[self.metric]
        if self.kind == "under":
            return median(samples[self.of])
        ours, theirs = samples[self.of], samples[self._best_rival(measurement)]
        return ratio(theirs, ours) if self.kind == "faster" else ratio(ours, theirs)

    def _outcome(self, measurement: Measurement, workload: str) -> str:
        word = "met" if self.is_met(measurement, workload) else "missed"
        return f"{self._show(self._figure(measurement))} {word}"

    def _wording(self, measurement: Measurement, workload: str) -> str:
        subject = "" if self.of == names.OURS else f"{self.of}, "
        bound = self._show(self._bound_on(workload))
        if self.kind == "under":
            return f"{subject}{self.metric} under {bound}"
        rival = self._best_rival(measurement) + (", the best peer" if self.rivals[1:] else "")
        if self.kind == "faster":
            return f"{subject}at least {bound} as fast as {rival}"
        return f"{subject}{self.metric} at most {bound} that of {rival}"

    def _show(self, value: float) -> str:
        if self.kind == "under":
            return show(value, self.metric)
        return f"{show_number(value)}{TIMES}"
