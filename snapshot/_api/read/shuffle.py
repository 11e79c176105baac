"""Orders that depend on the seed and epoch alone: not on the machine, nor on numpy's generators.

Training runs resume from these, so they must never change.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from snapshot._model.types.dtypes import Array
from snapshot._views.randomness import MAX_SORTED_LENGTH, mix_bits, random_keys, sorted_at_random

_ROUNDS = 6
_Round = Callable[[Array], Array]

BLOCK_BYTES = 256 << 10
_MAX_BLOCK_RECORDS = 4096
_WINDOW_BLOCKS, _MAX_WINDOW_BLOCKS = 64, 256

_STREAM_BLOCK_BYTES = 8 << 20
_MAX_STREAM_BLOCK_RECORDS = 1 << 16
_STREAM_WINDOW_BLOCKS = 16


class Permutation:
    """A permutation of `range(length)` that computes any of its positions, so takes no memory.

    A Feistel network permutes a power of four; what lands past the end goes through it again.
    """

    def __init__(self, length: int, *labels: object) -> None:
        self._length = length
        self._half_bits = ((length - 1).bit_length() + 1) // 2
        self._mask = (1 << self._half_bits) - 1
        self._keys = random_keys(_ROUNDS, length, *labels)

    def __getitem__(self, positions: Array) -> Array:
        if self._length <= MAX_SORTED_LENGTH:
            indices: Array = sorted_at_random(self._length, self._keys[0])[positions]
            return indices
        rounds = self._rounds(len(positions))
        values = self._scramble(positions.astype(np.uint64), rounds)
        outside = np.flatnonzero(values >= self._length)
        while len(outside):
            values[outside] = self._scramble(values[outside], rounds)
            outside = outside[values[outside] >= self._length]
        return values.astype(np.int64)

    def _rounds(self, num_positions: int) -> list[_Round]:
        """With more positions than a half has values, looking up is quicker than hashing."""
        rounds: list[_Round] = [partial(self._hash, key) for key in self._keys]
        if num_positions <= self._mask:
            return rounds
        halves = np.arange(self._mask + 1, dtype=np.uint64)
        return [hash_of(halves).__getitem__ for hash_of in rounds]

    def _hash(self, key: np.uint64, halves: Array) -> Array:
        hashes: Array = mix_bits(halves + key) & self._mask
        return hashes

    def _scramble(self, values: Array, rounds: list[_Round]) -> Array:
        left, right = values >> self._half_bits, values & self._mask
        for hash_of in rounds:
            left, right = right, left ^ hash_of(right)
        scrambled: Array = left << self._half_bits | right
        return scrambled


@dataclass(frozen=True)
class Window:
    """Some runs of consecutive records, and the order in which to serve all their records."""

    first: int  # how many records are served before it
    runs: list[range]
    order: Array

    def indices(self) -> Array:
        """The records, in the order in which to serve them."""
        if len(self.runs) == 1:
            return self.order + self.runs[0].start
        return np.concatenate([np.arange(run.start, run.stop) for run in self.runs])[self.order]


class BlockOrder:
    """Blocks of consecutive records in random order, mixed within windows of several blocks.

    Up to a limit, a window takes more blocks than usual if it needs them for `wanted_records`.
    """

    def __init__(
        self, length: int, record_bytes: int, seed: int, epoch: int, wanted_records: int = 0
    ) -> None:
        self._length = length
        self._labels = ("block", seed, epoch)
        # A power of two, so that two writes of the same records nearly always agree on it.
        self._block = min(max(BLOCK_BYTES >> record_bytes.bit_length(), 1), _MAX_BLOCK_RECORDS)
        self._num_full = length // self._block
        self._blocks = Permutation(self._num_full, *self._labels)
        # Moves the blocks' edges each epoch, and with them the short block, which comes last.
        self._shift = int(random_keys(1, "shift", *self._labels)[0]) % max(length, 1)
        wanted_blocks = min(wanted_records // self._block, _MAX_WINDOW_BLOCKS)
        self._window_blocks = max(wanted_blocks, _WINDOW_BLOCKS)
        self.window_records = self._window_blocks * self._block

    def windows(self, start: int) -> Iterator[Window]:
        """From the one that holds position `start`."""
        size = self.window_records
        return map(self.window, range(start // size, -(-self._length // size)))

    def window(self, number: int) -> Window:
        first, end = number * self._window_blocks, (number + 1) * self._window_blocks
        blocks = sorted(self._blocks[np.arange(first, min(end, self._num_full))].tolist())
        if end > self._num_full:
            blocks.append(self._num_full)
        runs = []
        for block in blocks:
            count = min(self._block, self._length - block * self._block)
            start = (block * self._block + self._shift) % self._length
            runs += [range(start, min(start + count, self._length))]
            runs += [range(start + count - self._length)]
        order = sorted_at_random(sum(map(len, runs)), random_keys(1, number, *self._labels)[0])
        return Window(number * self.window_records, [run for run in runs if run], order)


class StreamOrder:
    """Large blocks, dealt out to lanes. Place `p` of the order comes from lane `p % num_lanes`.

    The seed alone lines the blocks up, and each lane owns one stretch of that line, which may start
    and end within a block. Each epoch, a lane reorders its whole blocks, and mixes them in windows.
    """

    def __init__(
        self, length: int, record_bytes: int, num_lanes: int, seed: int, epoch: int
    ) -> None:
        self._length, self._num_lanes = length, num_lanes
        self._labels = ("stream", seed, epoch)
        fitting = _STREAM_BLOCK_BYTES >> (record_bytes - 1).bit_length()
        self._block = min(max(fitting, 1), _MAX_STREAM_BLOCK_RECORDS)
        self._num_full = length // self._block
        self._line = Permutation(self._num_full, "lanes", seed)
        # Every lane cuts its windows at the same positions, and none of them is very short.
        self._num_slots = max(-(-(length // num_lanes) // self._block), 1)
        self._num_windows = -(-self._num_slots // _STREAM_WINDOW_BLOCKS)
        self.window_records = -(-self._num_slots // self._num_windows) * self._block

    def windows(self, lane: int, start: int) -> Iterator[Window]:
        """A lane's windows, from the one that holds its position `start`."""
        first = ((start // self._block + 1) * self._num_windows - 1) // self._num_slots
        numbers = range(min(first, self._num_windows - 1), self._num_windows)
        return (self._window(lane, number) for number in numbers)

    def _window(self, lane: int, number: int) -> Window:
        block, low, high = self._block, self._lane_start(lane), self._lane_start(lane + 1)
        whole = range(-(-low // block), high // block)
        first, end = (n * self._num_slots // self._num_windows for n in (number, number + 1))
        stretches = []
        if number == self._num_windows - 1:  # it also takes the parts of blocks at both ends
            end, head_end = len(whole), min(whole.start * block, high)
            stretches = [range(low, head_end), range(max(whole.stop * block, head_end), high)]
        slots = Permutation(len(whole), lane, *self._labels)[np.arange(first, end)]
        stretches += [range(whole[s] * block, (whole[s] + 1) * block) for s in slots.tolist()]
        runs = self._runs([stretch for stretch in stretches if stretch])
        key = random_keys(1, lane, number, *self._labels)[0]
        return Window(first * block, runs, sorted_at_random(sum(map(len, runs)), key))

    def _lane_start(self, lane: int) -> int:
        share, extra = divmod(self._length, self._num_lanes)
        return lane * share + min(lane, extra)

    def _runs(self, stretches: list[range]) -> list[range]:
        """The records at stretches of the line, each within a block. The short block stays last."""
        blocks, skipped = np.divmod([stretch.start for stretch in stretches], self._block)
        is_full = blocks < self._num_full
        blocks[is_full] = self._line[blocks[is_full]]
        starts = (blocks * self._block + skipped).tolist()
        return [range(a, a + n) for a, n in sorted(zip(starts, map(len, stretches), strict=True))]
