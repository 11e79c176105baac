"""From one order of the records to each rank's batches."""

from snapshot._api.read.batching.batches import Batches
from snapshot._api.read.batching.options import BatchOptions
from snapshot._api.read.batching.scanning import hand_over, in_batches

__all__ = ["BatchOptions", "Batches", "hand_over", "in_batches"]
