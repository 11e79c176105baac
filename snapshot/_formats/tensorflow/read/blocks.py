"""Records that are found and verified, but not yet decoded."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from snapshot._formats.tensorflow.spec.cursor import Cursor
from snapshot._model.types.dtypes import Array

BLOCK_BYTES = 2 << 20
_FIELDS_PER_BLOCK = 1024
_MAX_SCALE = 16

# A record's file, by its number in the layout, and its bytes in that file's stream.
PLACE = np.dtype([("file", np.int32), ("offset", np.int64), ("size", np.int64)])


def scale_for(num_fields: int) -> int:
    """How many times the usual size a block of such records has.

    Each field of a block costs a few calls. If wider records meant fewer of them in a block, the
    time would grow with the square of the number of fields.
    """
    return min(1 + num_fields // _FIELDS_PER_BLOCK, _MAX_SCALE)


@dataclass(frozen=True)
class Block:
    """`data[starts[r, c]:stops[r, c]]` is component `c` of record `r`, as a TensorProto."""

    data: Array
    starts: Array
    stops: Array
    places: Array

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: slice) -> "Block":
        return Block(self.data, self.starts[rows], self.stops[rows], self.places[rows])

    def take(self, rows: Array) -> "Block":
        tables = self.starts, self.stops, self.places
        return Block(self.data, *(table.take(rows, axis=0) for table in tables))

    def component(self, number: int) -> Cursor:
        return Cursor(self.data, self.starts[:, number].copy(), self.stops[:, number].copy())


def merge(blocks: Sequence[Block]) -> Block:
    """The blocks end to end. Each must have its records in stored order."""
    if len(blocks) == 1:
        return blocks[0]
    pieces = [block.data[block.starts[0, 0] : block.stops[-1, -1]] for block in blocks]
    starts = np.concatenate([block.starts for block in blocks])
    stops = np.concatenate([block.stops for block in blocks])
    moves = np.cumsum([len(piece) for piece in pieces]) - [block.stops[-1, -1] for block in blocks]
    shifts = np.repeat(moves, [len(block) for block in blocks])[:, None]
    places = np.frombuffer(b"".join([block.places.tobytes() for block in blocks]), PLACE)
    return Block(np.concatenate(pieces), starts + shifts, stops + shifts, places)
