"""Reading protobuf's wire format in many messages at once."""

from typing import Any

import numpy as np

from snapshot._formats.protobuf_wire import varint
from snapshot._model.columns import Lists, array_of, take, take_ranges
from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array

_MAX_VARINT_SHIFT = 56  # nine bytes: all that a size can need
# From this size on, a block has few messages. numpy keeps the GIL while it indexes so few, which
# would stall the threads that decompress.
_MAX_INDEXED_BYTES = 16 << 10


def unaligned(data: Array, dtype: str) -> Array:
    """A view whose item `i` is the number that starts at byte `i`."""
    count = max(len(data) - np.dtype(dtype).itemsize + 1, 0)
    return np.ndarray((count,), dtype, data, strides=(1,))


class Irregular(Exception):
    """A message is not laid out the way TensorFlow writes it. It may be valid all the same."""

    def __init__(self, row: int) -> None:
        self.row = row


def require(condition: Array) -> None:
    if not condition.all():
        raise Irregular(int(condition.argmin()))


class Cursor:
    """A position in each of many messages in one buffer. Each step advances them all."""

    def __init__(self, data: Array, at: Array, stops: Array) -> None:
        self.data = data
        self.at = at
        self.stops = stops

    def __len__(self) -> int:
        return len(self.at)

    @property
    def remaining(self) -> Array:
        sizes: Array = self.stops - self.at
        return sizes

    def skip(self, literal: bytes) -> bool:
        """Step over these bytes if every message has them next."""
        if (self.remaining < len(literal)).any():
            return False
        if unaligned(self.data, f"V{len(literal)}")[self.at].tobytes() != literal * len(self):
            return False
        self.at = self.at + len(literal)
        return True

    def expect(self, literal: bytes, where: Array | None = None) -> None:
        """Step over these bytes, in all the messages or those that `where` marks."""
        for byte in literal:
            found = self.data.take(self.at, mode="clip") == byte
            require(found if where is None else found | ~where)
            self.at = self.at + (1 if where is None else where)

    def varint(self, where: Array | None = None) -> Array:
        """Read a number; 0 for the messages that `where` leaves out."""
        numbers = np.zeros(len(self), np.int64)
        for shift in range(0, _MAX_VARINT_SHIFT + 1, 7):
            byte = self.data.take(self.at, mode="clip")
            if where is not None:
                byte *= where
            self.at = self.at + (1 if where is None else where)
            numbers |= (byte & 0x7F).astype(np.int64) << shift
            where = byte > 0x7F
            if not where.any():
                return numbers
        assert where is not None
        raise Irregular(int(where.argmax()))

    def sized(self, where: Array | None = None) -> "Cursor":
        """Step over a size and that many bytes, and return a cursor on those bytes."""
        sizes = self.varint(where)
        require(sizes <= self.remaining)
        inner = Cursor(self.data, self.at, self.at + sizes)
        self.at = inner.stops
        return inner

    def field(self, number: int, where: Array | None = None) -> "Cursor":
        """Step over a bytes or message field, and return a cursor on its content."""
        self.expect(varint(number << 3 | 2), where)
        return self.sized(where)

    def finish(self) -> None:
        require(self.at == self.stops)

    def gather(self) -> Array:
        """The rest of each message, end to end. It keeps no much larger buffer alive."""
        sizes = self.remaining
        size = int(sizes[0])
        if len(self) == 1 and size > len(self.data) // 2:
            return self.data[self.at[0] : self.stops[0]]
        if size > 0 and (sizes == size).all():
            items, steps = unaligned(self.data, f"V{size}"), self.at[1:] - self.at[:-1]
            if len(steps) and steps[0] > 0 and (steps == steps[0]).all():  # a slice will do
                copied = allocate(len(self) * size)
                copied.view(items.dtype)[:] = items[self.at[0] : self.at[-1] + 1 : steps[0]]
                return copied
            if size < _MAX_INDEXED_BYTES:
                return items[self.at].view(np.uint8)
        edges = np.stack([self.at, self.stops], axis=1).reshape(-1)
        if (edges[1:] < edges[:-1]).any():
            gathered = array_of(take_ranges(self.data, self.at, sizes))
        else:  # in stored order they are every second list of a column, which is taken faster
            lists = Lists(edges - edges[0], self.data[edges[0] : edges[-1]])
            taken: Any = take(lists, np.arange(0, len(edges), 2))
            gathered = taken.items
        return gathered
