"""Orders that depend on the seed and epoch alone: not on the machine, nor on numpy's generators.

Training runs resume from these, so they must never change.
"""

from dataclasses import dataclass

import numpy as np

from snapshot._model.types.dtypes import Array
from snapshot._views.randomness import MAX_SORTED_LENGTH, mix_bits, random_keys, sorted_at_random

_ROUNDS = 6

BLOCK_BYTES = 256 << 10
_MAX_BLOCK_RECORDS = 4096
_WINDOW_BLOCKS = 64


class Permutation:
    """A permutation of `range(length)` that computes any of its positions, so takes no memory.

    A Feistel network permutes a power of four; what lands past the end goes through it again.
    """

    def __init__(self, length: int, *labels: object) -> None:
        self._length = length
        self._half_bits = ((length - 1).bit_length() + 1) // 2
        self._keys = random_keys(_ROUNDS, length, *labels)

    def __getitem__(self, positions: Array) -> Array:
        if self._length <= MAX_SORTED_LENGTH:
            indices: Array = sorted_at_random(self._length, self._keys[0])[positions]
            return indices
        values = self._scramble(positions.astype(np.uint64))
        outside = np.flatnonzero(values >= self._length)
        while len(outside):
            values[outside] = self._scramble(values[outside])
            outside = outside[values[outside] >= self._length]
        return values.astype(np.int64)

    def _scramble(self, values: Array) -> Array:
        mask = (1 << self._half_bits) - 1
        left, right = values >> self._half_bits, values & mask
        for key in self._keys:
            left, right = right, left ^ mix_bits(right + key) & mask
        scrambled: Array = left << self._half_bits | right
        return scrambled


@dataclass(frozen=True)
class Window:
    """Some runs of consecutive records, and the order in which to serve all their records."""

    runs: list[range]
    order: Array

    def indices(self) -> Array:
        """The records, in the order in which to serve them."""
        return np.concatenate([np.arange(run.start, run.stop) for run in self.runs])[self.order]


class BlockOrder:
    """Blocks of consecutive records in random order, mixed within windows of several blocks."""

    def __init__(self, length: int, record_bytes: int, seed: int, epoch: int) -> None:
        self._length = length
        self._labels = ("block", seed, epoch)
        # A power of two, so that two writes of the same records nearly always agree on it.
        self._block = min(max(BLOCK_BYTES >> record_bytes.bit_length(), 1), _MAX_BLOCK_RECORDS)
        self._num_full = length // self._block
        self._blocks = Permutation(self._num_full, *self._labels)
        # Moves the blocks' edges each epoch, and with them the short block, which comes last.
        self._shift = int(random_keys(1, "shift", *self._labels)[0]) % max(length, 1)
        self.window_records = _WINDOW_BLOCKS * self._block

    def window(self, number: int) -> Window:
        first, end = number * _WINDOW_BLOCKS, (number + 1) * _WINDOW_BLOCKS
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
        return Window([run for run in runs if run], order)
