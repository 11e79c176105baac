"""Reordering a window so that each batch has records of like length.

Training runs resume from this order, so it must never change.
"""

from dataclasses import dataclass, replace

import numpy as np

from snapshot._api.read.shuffle import Window
from snapshot._model.types.dtypes import Array
from snapshot._views.randomness import random_keys, sorted_at_random

# Sorting more at once would pad less, but put the same records together in every epoch.
POOL_BATCHES = 256


@dataclass(frozen=True)
class Buckets:
    lengths: Array  # of every record
    size: int
    labels: tuple[object, ...] | None  # None leaves each pool's batches from short to long

    def reorder(self, window: Window) -> Window:
        lengths = self.lengths[window.indices()]
        count = len(lengths)
        num_pools = -(-count // (POOL_BATCHES * self.size))
        order = np.empty_like(window.order)
        for pool in range(num_pools):
            low, high = pool * count // num_pools, (pool + 1) * count // num_pools
            picks = self._sort_pool(lengths[low:high], window.first + low)
            order[low:high] = window.order[low:high][picks]
        return replace(window, order=order)

    def _sort_pool(self, lengths: Array, first: int) -> Array:
        by_length = lengths.argsort(kind="stable")
        # The batches that it shares with its neighbours get its shortest records.
        head = min(-first % self.size, len(lengths))
        tail = (len(lengths) - head) % self.size
        batches = by_length[head + tail :].reshape(-1, self.size)
        if self.labels is not None:
            # The same in every lane, so that a batch from several lanes is of like length too.
            key = random_keys(1, "bucket", first, *self.labels)[0]
            batches = batches[sorted_at_random(len(batches), key)]
        return np.concatenate([by_length[:head], batches.ravel(), by_length[head : head + tail]])
