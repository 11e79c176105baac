"""Several sources, interleaved in given proportions. The order must never change."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from heapq import heappop, heappush
from itertools import accumulate, pairwise

import numpy as np

from snapshot._model.columns import expand_ranges, offsets_of
from snapshot._model.types.dtypes import Array
from snapshot._views.randomness import mix_bits, random_keys
from snapshot._views.rows import Rows

# The sources take turns in a round that repeats. A short one could fall into step with the ranks.
_MIN_ROUND = 4096
_MAX_ROUND = 1_000_000
_JITTER_STEPS = 8
_FEISTEL_ROUNDS = 6


class Mixed(Rows):
    """Indices into sources of these sizes, laid end to end."""

    def __init__(
        self, sizes: Sequence[int], weights: Sequence[Fraction], seed: int, length: int | None
    ) -> None:
        turns = _turns_per_round(weights)
        used = [(size, count) for size, count in zip(sizes, turns, strict=True) if count]
        self._round = sum(turns)
        self._sizes, self._turns = np.array(sizes, np.int64), np.array(turns, np.int64)
        self._starts = offsets_of(sizes)
        self._keys = random_keys(len(sizes), "mix passes", seed)
        longest = min((size + 1) * self._round // count for size, count in used) + 1
        places = min(self._round, longest if length is None else length)
        self._owners, self._earlier = _schedule(self._turns, places, seed)
        self._length = self._first_shortage() if length is None else length

    def __len__(self) -> int:
        return self._length

    def at(self, positions: Array) -> Array:
        rounds, places = np.divmod(positions, self._round)
        owners = self._owners[places]
        sizes = self._sizes[owners]
        passes, indices = np.divmod(rounds * self._turns[owners] + self._earlier[places], sizes)
        if len(again := np.flatnonzero(passes)):
            keys = mix_bits(self._keys[owners[again]] + passes[again].astype(np.uint64))
            indices[again] = _permute(indices[again], sizes[again], keys)
        found: Array = indices + self._starts[owners]
        return found

    def lookup(self) -> Callable[[int], int]:
        owners, earlier = self._owners.data, self._earlier.data
        sizes, turns, starts = self._sizes.data, self._turns.data, self._starts.data

        def index_at(position: int) -> int:
            rounds, place = divmod(position, self._round)
            owner = owners[place]
            index = rounds * turns[owner] + earlier[place]
            if index < sizes[owner]:
                return starts[owner] + index
            return int(self.at(np.array([position]))[0])

        return index_at

    def _first_shortage(self) -> int:
        """The first position at which a source would have to start again."""
        rounds, rest = np.divmod(self._sizes[self._owners], self._turns[self._owners])
        places = np.flatnonzero(self._earlier == rest).tolist()
        return min(int(rounds[place]) * self._round + place for place in places)


def _turns_per_round(weights: Sequence[Fraction]) -> list[int]:
    """Exact for simple fractions, such as 0.7 or 1/3. Other weights are rounded to millionths."""
    total = sum(weights)
    shares = [weight / total for weight in weights]
    simple = [share.limit_denominator(_MAX_ROUND) for share in shares]
    period = math.lcm(*(share.denominator for share in simple))
    if period <= _MAX_ROUND and sum(simple) == 1:
        shares, period = simple, period * -(-_MIN_ROUND // period)
    else:
        period = _MAX_ROUND
    ends = [round(end * period) for end in accumulate(shares)]
    turns = [stop - start for start, stop in pairwise([0, *ends])]
    for number, (weight, count) in enumerate(zip(weights, turns, strict=True)):
        if weight and not count:
            raise ValueError(f"the weight of snapshot {number} is under a millionth of their sum")
    return turns


def _schedule(turns: Array, places: int, seed: int) -> tuple[Array, Array]:
    """For a round's first places: whose turn it is, and how many turns that source has had.

    Each place goes to the turn that is due soonest, of those that may begin. Tijdeman (1980) showed
    that k sources can so stay within 1 - 1/(2k - 2) of their shares. The seed gets half the rest.
    """
    period = int(turns.sum())
    counts = np.minimum(turns, places * turns // period + 1)
    owners = np.repeat(np.arange(len(turns)), counts)
    earlier = expand_ranges(np.zeros_like(counts), counts)
    # In units of which a record has `scale`, half the margin is `_JITTER_STEPS`.
    scale = 4 * max(int(np.count_nonzero(turns)) - 1, 1) * _JITTER_STEPS
    noise = mix_bits(random_keys(len(turns), "mix", seed)[owners] + earlier.astype(np.uint64))
    jitter = (noise % _JITTER_STEPS).astype(np.int64)
    begins = ((earlier * scale + _JITTER_STEPS) * period - 1) // (turns[owners] * scale)
    due = ((earlier + 1) * scale - 2 * _JITTER_STEPS + jitter) * period // turns[owners]
    by_urgency = np.lexsort((noise, due))
    chosen = by_urgency[_serve_in_order(begins[by_urgency], places)]
    return owners[chosen].astype(np.int32), earlier[chosen].astype(np.int32)


def _serve_in_order(begins: Array, places: int) -> list[int]:
    """For each place, the first of the turns not yet served that may begin there."""
    arrivals = begins.argsort(kind="stable")
    arrived = begins[arrivals].searchsorted(np.arange(-1, places), "right").tolist()
    queue, served = arrivals.tolist(), []
    ready: list[int] = []
    for start, stop in pairwise(arrived):
        for turn in queue[start:stop]:
            heappush(ready, turn)
        served.append(heappop(ready))
    return served


def _permute(indices: Array, sizes: Array, keys: Array) -> Array:
    """Where each index goes in the permutation of `range(size)` that its key fixes.

    A Feistel network, through which whatever lands past the end goes again.
    """
    bits = sum((sizes - 1 >> shift) > 0 for shift in range(0, int(sizes.max()).bit_length(), 2))
    half = np.asarray(bits, np.uint64)
    mask = (np.uint64(1) << half) - np.uint64(1)
    found, pending = indices.copy(), np.arange(len(indices))
    while len(pending):
        cells, shift, low = found[pending].astype(np.uint64), half[pending], mask[pending]
        left, right, key = cells >> shift, cells & low, keys[pending]
        for _ in range(_FEISTEL_ROUNDS):
            key = mix_bits(key + np.uint64(1))
            left, right = right, left ^ mix_bits(right + key) & low
        found[pending] = left << shift | right
        pending = pending[found[pending] >= sizes[pending]]
    return found
