"""Putting the records of several shards in the order of `tf.data`'s interleave.

The slots are visited in a circle. A free slot takes the next unopened shard. If the slot's shard
has a record left it gives one, and otherwise the slot is freed and that turn gives nothing.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import numpy as np

from snapshot._formats.tensorflow.read.blocks import BLOCK_BYTES, Block, merge, scale_for

# Gives a shard's next block, or None at its end.
ReadBlock: TypeAlias = Callable[[], Block | None]


class _Slot:
    def __init__(self) -> None:
        self.read: ReadBlock | None = None
        self.block: Block | None = None  # let go with its last record: there may be thousands
        self.left = 0
        self.record_bytes = 0

    def refill(self) -> None:
        assert self.read is not None
        self.block = self.read()
        if self.block is None:
            self.read = None
        else:
            self.left = len(self.block)
            self.record_bytes = len(self.block.data) // self.left + 1


class _Piece:
    """The turns taken since the last block went out."""

    def __init__(self) -> None:
        self.size_bytes = 0
        self._sources: list[tuple[Block, int]] = []  # each with the first row taken from it
        self._numbers: dict[int, int] = {}
        self._turns: list[int] = []

    def take(self, slots: Iterable[_Slot], rounds: int) -> None:
        numbers = []
        for slot in slots:
            assert slot.block is not None
            number = self._numbers.setdefault(id(slot.block), len(self._sources))
            if number == len(self._sources):
                self._sources.append((slot.block, len(slot.block) - slot.left))
            numbers.append(number)
            self.size_bytes += rounds * slot.record_bytes
            slot.left -= rounds
            if not slot.left:
                slot.block = None
        self._turns += numbers * rounds

    def to_block(self) -> Block:
        if len(self._sources) == 1:
            block, first = self._sources[0]
            return block[first : first + len(self._turns)]
        turns = np.array(self._turns)
        sources = zip(self._sources, np.bincount(turns).tolist(), strict=True)
        merged = merge([block[first : first + count] for (block, first), count in sources])
        order = np.empty(len(turns), np.int64)
        order[turns.argsort(kind="stable")] = np.arange(len(turns))
        return merged.take(order)


def interleave(shards: Iterator[ReadBlock], cycle_length: int, num_fields: int) -> Iterator[Block]:
    block_bytes = BLOCK_BYTES * scale_for(num_fields)
    slots = [_Slot() for _ in range(cycle_length)]
    piece = _Piece()
    while slots:
        # Whole rounds at once, as long as no slot needs attention.
        if rounds := min(slot.left for slot in slots):
            fitting = block_bytes // sum(slot.record_bytes for slot in slots) + 1
            piece.take(slots, rounds if len(slots) == 1 else min(rounds, fitting))
        retired = set()
        for slot in slots:
            if piece.size_bytes >= block_bytes // 2:
                yield piece.to_block()
                piece = _Piece()
            slot.read = slot.read or next(shards, None)
            if slot.read is None:
                retired.add(slot)
                continue
            if not slot.left:
                slot.refill()
            if slot.left and len(slots) > 1:  # a lone shard's block goes out whole, next round
                piece.take([slot], 1)
        slots = [slot for slot in slots if slot not in retired]
    if piece.size_bytes:
        yield piece.to_block()
