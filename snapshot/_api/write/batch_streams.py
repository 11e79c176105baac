"""Streams of batches, as loaders give them."""

import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from snapshot._api.read.batching import Batches
from snapshot._api.read.snapshot import Snapshot
from snapshot._model.python.tabular import is_instance, is_table

_DATA_LOADER = "torch.utils.data.DataLoader"


def warn_of_batches(records: Any) -> None:
    is_loader = isinstance(records, Batches) or is_instance(records, "snapshot.torch.Loader")
    if is_loader or (is_instance(records, _DATA_LOADER) and records.batch_sampler is not None):
        warnings.warn(
            f"each batch of this {type(records).__name__} is stored as one record; pass "
            "batched=True to store the records in the batches, or batched=False if that is meant",
            stacklevel=3,
        )


def columns_of(batches: Any) -> Iterable[Any]:
    """Each batch as `write_batch` takes it."""
    is_one_piece = isinstance(batches, Mapping | Snapshot | np.ndarray | str | bytes)
    if is_one_piece or is_table(batches) or not isinstance(batches, Iterable):
        raise TypeError(f"batched=True takes an iterable of batches, not {type(batches).__name__}")
    stream: Any = batches
    is_data_loader = is_instance(batches, _DATA_LOADER)
    if is_data_loader and stream.collate_fn is sys.modules["torch.utils.data"].default_collate:
        return map(_from_default_collate, stream)
    return iter(batches)


def _from_default_collate(batch: Any) -> Any:
    """PyTorch gives a tuple of fields as a list, and a column of strings as a list or a tuple."""
    if isinstance(batch, Mapping):
        return {key: _from_default_collate(member) for key, member in batch.items()}
    if not isinstance(batch, list | tuple):
        return batch
    if batch and isinstance(batch[0], str | bytes):
        return list(batch)
    return tuple(map(_from_default_collate, batch))
