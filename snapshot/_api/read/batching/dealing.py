"""Which places of an epoch's order go to which rank."""

from collections.abc import Iterator

import numpy as np

from snapshot._api.read.batching.options import BatchOptions
from snapshot._model.types.dtypes import Array


class Deal:
    """The order is dealt in rounds, each of which gives every rank a batch.

    A round is a run of places. So after any round, one count says what all ranks have consumed.
    """

    def __init__(self, length: int, options: BatchOptions) -> None:
        self._options = options
        self._round_size = options.batch_size * options.world_size
        left = length - options.start
        num_rounds = -(-left // self._round_size)
        self._is_even = options.is_even and not options.drop_last
        # Only with fewer records than batches can the ranks not be made even.
        if options.drop_last or (self._is_even and left < num_rounds * options.world_size):
            num_rounds = left // self._round_size
        self._num_rounds = num_rounds
        self._num_full = max(num_rounds - 2, 0)  # the last two rounds may be short
        self.stop = min(options.start + num_rounds * self._round_size, length)

    def __len__(self) -> int:
        """The number of this rank's batches."""
        sits_out = self._num_rounds > 0 and not self.places(self._num_rounds - 1)
        return self._num_rounds - sits_out

    def consumed(self, num_rounds: int) -> int:
        """The place that follows those rounds."""
        place = self._options.start + num_rounds * self._round_size
        if self._is_even and num_rounds == self._num_rounds - 1:
            return min(place, self.stop - self._options.world_size)  # leaves a record for each
        return min(place, self.stop)

    def places(self, number: int) -> range:
        """This rank's places in a round."""
        options = self._options
        rank, world_size = options.rank, options.world_size
        places = range(self.consumed(number), self.consumed(number + 1))
        if options.shuffle == "stream":
            return places[(rank - places.start) % world_size :: world_size]
        shared = len(places) if self._is_even else self._round_size
        return places[shared * rank // world_size : shared * (rank + 1) // world_size]

    def batches(self) -> Iterator[range]:
        """This rank's places in each round."""
        first = self.places(0)
        for shift in range(0, self._num_full * self._round_size, self._round_size):
            yield range(first.start + shift, first.stop + shift, first.step)
        yield from map(self.places, range(self._num_full, len(self)))

    def owns(self, places: Array) -> Array:
        """Which of the places are this rank's."""
        options = self._options
        is_ours: Array = (places >= options.start) & (places < self.stop)
        if options.world_size == 1:
            return is_ours
        if options.shuffle == "stream":
            is_ours &= places % options.world_size == options.rank
            return is_ours
        is_ours &= places < self.consumed(self._num_full)
        is_ours &= (places - options.start) // options.batch_size % options.world_size == (
            options.rank
        )
        for ours in map(self.places, range(self._num_full, self._num_rounds)):
            is_ours |= (places >= ours.start) & (places < ours.stop)
        return is_ours


def as_array(places: range) -> Array:
    return np.arange(places.start, places.stop, places.step)
