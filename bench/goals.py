"""Every goal, declared once. The benchmark prints its verdict on each as it runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import median
from typing import Literal

from bench import names
from bench.results import TIMES, Measurement, Metric, ratio, show, show_number


@dataclass(frozen=True)
class Goal:
    """A bound on one contender's figure.

    "faster" wants `of` at least `bound` times as fast as `against`, "within" wants its figure at
    most `bound` times that of `against`, and "under" bounds the figure itself.
    """

    line: str
    kind: Literal["faster", "within", "under"]
    bound: float
    against: str = ""
    of: str = names.OURS
    metric: Metric = "time"
    # Workloads with a bound of their own.
    but: Mapping[str, float] = field(default_factory=dict)

    def bound_on(self, workload: str) -> float:
        return self.but.get(workload, self.bound)

    def figure(self, measurement: Measurement) -> float:
        samples = measurement[self.metric]
        match self.kind:
            case "faster":
                return ratio(samples[self.against], samples[self.of])
            case "within":
                return ratio(samples[self.of], samples[self.against])
            case "under":
                return median(samples[self.of])

    def is_met(self, measurement: Measurement, workload: str) -> bool:
        figure, bound = self.figure(measurement), self.bound_on(workload)
        return figure >= bound if self.kind == "faster" else figure <= bound

    def verdict(self, measurement: Measurement, workload: str) -> str:
        outcome = "met" if self.is_met(measurement, workload) else "missed"
        return f"{self._show(self.figure(measurement))} {outcome}"

    def __str__(self) -> str:
        bound = self._show(self.bound)
        wording = {
            "faster": f"at least {bound} as fast as {self.against}",
            "within": f"{self.metric} at most {bound} that of {self.against}",
            "under": f"{self.metric} under {bound}",
        }[self.kind]
        subject = "" if self.of == names.OURS else f"{self.of}: "
        others = ", ".join(f"{self._show(bound)} on {name}" for name, bound in self.but.items())
        return subject + wording + (f" ({others})" if others else "")

    def _show(self, value: float) -> str:
        if self.kind == "under":
            return show(value, self.metric)
        return f"{show_number(value)}{TIMES}"


_BULK_OPERATIONS = ("write", "iterate", "validate", "convert")
# What counts as not growing with the data.
_FLAT = 1.5

GOALS = (
    Goal("write", "faster", 1.5, names.IPC),
    Goal("write-records", "faster", 1.5, names.TENSORFLOW),
    Goal("size", "within", 1.1, names.IPC, metric="size"),
    Goal("size-other", "within", 1.1, names.PARQUET, metric="size"),
    Goal("size-other", "within", 1.1, names.VORTEX, metric="size"),
    Goal("scan", "faster", 1.5, names.IPC),
    Goal("scan", "faster", 1, names.PARQUET),
    Goal("fetch-zstd", "faster", 6, names.LANCE, but={"images": 3}),
    Goal("fetch-raw", "faster", 1, names.ARRAY_RECORD),
    Goal("take-zstd", "faster", 1, names.LANCE, but={"images": 0.5}),
    Goal("take-raw", "faster", 4, names.LANCE),
    Goal("iterate", "faster", 15, names.TENSORFLOW, but={"rows": 40, "images": 2}),
    *(
        Goal(f"tensorflow-{codec}", "faster", 2, names.TENSORFLOW, but={"rows": 10, "images": 1})
        for codec in ("none", "gzip", "snappy")
    ),
    Goal("shuffle", "faster", 0.5, names.IN_ORDER, names.BLOCK_SHUFFLE),
    *(
        goal
        for line in (f"growth-{operation}" for operation in _BULK_OPERATIONS)
        for goal in (
            Goal(line, "within", 12, names.USUAL, names.TENFOLD),
            Goal(line, "within", _FLAT, names.USUAL, names.TENFOLD, "heap"),
            Goal(line, "under", 300 * 2**20, of=names.TENFOLD, metric="heap"),
        )
    ),
    Goal("growth-fetch", "within", _FLAT, names.USUAL, names.TENFOLD),
    Goal("growth-fetch", "within", _FLAT, names.USUAL, names.TENFOLD, "heap"),
    Goal("import", "within", 2, names.NUMPY),
    Goal("many-shards", "under", 0.2),
    Goal("lazy-tensor", "faster", 20, names.WHOLE_TENSOR, names.TWO_ROWS),
    Goal("build", "faster", 1.7, names.ONE_PROCESS, names.TWO_PROCESSES),
)


def goals_of(line: str) -> list[Goal]:
    return [goal for goal in GOALS if goal.line == line]
