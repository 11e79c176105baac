"""Running contenders against each other in alternating rounds."""

import gc
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf
from statistics import median
from time import perf_counter
from typing import Any

from bench.results import Measurement, Metric, Samples

_TURN_PARTS, _TURN_SECONDS = 8, 0.2

# Given the number of a round, does the work once and returns its figures.
Contender = Callable[[int], Mapping[Metric, float]]


@dataclass(frozen=True)
class Rounds:
    """How long a race goes on.

    Those named in `judged` run all `count` rounds, as does whoever leads one of the `groups`. Any
    other contender retires once it has run `minimum` rounds and used `seconds`, or has used
    `max_seconds`. The first runs for as long as another does.
    """

    count: int
    judged: Collection[str] = ()
    groups: Collection[Collection[str]] = ()
    minimum: int = 3
    seconds: float = 0.5
    max_seconds: float = 2

    def at_most(self, count: int) -> "Rounds":
        return replace(self, count=min(self.count, count))

    def is_over_for(self, name: str, done: Samples, spent: float) -> bool:
        leaders = (min(g, key=lambda n: median(done.get(n, [inf]))) for g in self.groups)
        if name in self.judged or name in leaders:
            return False
        return spent >= (self.seconds if len(done[name]) >= self.minimum else self.max_seconds)


def race(contenders: Mapping[str, Contender], rounds: Rounds) -> Measurement:
    """Run the contenders in turn, reversing their order after every round."""
    measurement: Measurement = defaultdict(lambda: defaultdict(list))
    spent = dict.fromkeys(contenders, 0.0)
    reference, *others = contenders
    gc.collect()  # a reader that lingered would keep its file mapped, and so cached
    # The collector stays on, but must not charge anyone for walking the peers' many modules.
    gc.freeze()
    try:
        for number in range(rounds.count):
            if number and others:
                done = next(iter(measurement.values()))
                others = [n for n in others if not rounds.is_over_for(n, done, spent[n])]
                if not others:
                    break
            for name in [reference, *others][:: -1 if number % 2 else 1]:
                gc.collect()
                start = perf_counter()
                for metric, value in contenders[name](number).items():
                    measurement[metric][name].append(value)
                spent[name] += perf_counter() - start
    finally:
        gc.unfreeze()
    return {metric: dict(samples) for metric, samples in measurement.items()}


def clock(call: Callable[[], object], *, per: int = 1) -> dict[Metric, float]:
    """The time of a call, without that of freeing its result."""
    start = perf_counter()
    _result = call()
    return {"time": (perf_counter() - start) / per}


def clock_each(serve: Callable[[Any], object], requests: Sequence[Any]) -> dict[Metric, float]:
    """The mean time of a request. A slow contender stops early, once it has had its turn."""
    step, served, seconds = max(len(requests) // _TURN_PARTS, 1), 0, 0.0
    while served < len(requests) and seconds < _TURN_SECONDS:
        part, start = requests[served : served + step], perf_counter()
        drain(map(serve, part))
        seconds += perf_counter() - start
        served += len(part)
    return {"time": seconds / served}


def drain(items: Iterable[object]) -> None:
    deque(items, maxlen=0)
