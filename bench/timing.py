"""Running contenders against each other in alternating rounds."""

import gc
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from time import perf_counter

from bench.results import Measurement, Metric

# Given the number of a round, does the work once and returns its figures.
Contender = Callable[[int], Mapping[Metric, float]]


@dataclass(frozen=True)
class Rounds:
    """How long a race goes on.

    Those named in `judged` run all `count` rounds. Any other contender retires once it has run
    `minimum` rounds and used `seconds`, and the first runs for as long as another does.
    """

    count: int
    judged: Collection[str] = ()
    minimum: int = 3
    seconds: float = 1.5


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
            if number >= rounds.minimum and others:
                others = [n for n in others if n in rounds.judged or spent[n] < rounds.seconds]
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


def drain(items: Iterable[object]) -> None:
    deque(items, maxlen=0)
