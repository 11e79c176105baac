"""Feeding a PyTorch training loop."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, Literal

import torch

from snapshot._api.options import whole_number
from snapshot._api.read.arguments import as_integer
from snapshot._api.read.batching import BatchOptions
from snapshot._api.read.batching.epoch import Epoch
from snapshot._api.read.batching.padding import Presenter, fills_for
from snapshot._api.read.batching.state import Dataset, make_state, resumed_options
from snapshot._api.read.snapshot import Snapshot, source_of
from snapshot._model.columns.selection import as_path
from snapshot._model.types.mismatch import Key, Path
from snapshot._text import quote
from snapshot._torch import tensors
from snapshot._torch.finishing import Finisher
from snapshot._torch.workers import Workers
from snapshot._views.randomness import random_keys

__all__ = ["Loader", "collate"]


class Loader:
    """One rank's batches of a snapshot or a view, as writable tensors. Each loop is an epoch.

    The batches have the structure and the order of `Snapshot.batches`, whatever `num_workers` is.
    A loop that gets its last batch leads on to the next epoch. One left earlier starts again.

    Args:
        snap: What `snapshot.open` returned, or any view.
        batch_size: The number of records in each of this rank's batches.
        shuffle: As for `Snapshot.batches`, but on by default. Pass False to evaluate in order.
        seed: As for `Snapshot.batches`, like `epoch`, `start`, `streams`, `pad`, `bucket_by` and
            `prefetch`.
        num_workers: How many processes read the batches and run `transform`. With 0, this one does.
        transform: A function from a batch to what the loop gets. While it runs, the global
            generators of `torch` (on the CPU), `numpy` and `random` are seeded for that batch.
        rank: With `world_size`, which share to take. By default those of `torch.distributed`.
        drop_last: By default a shuffled loader spreads the last records so that every rank has the
            same number of batches, and an unshuffled one acts as with False. False gives every
            record once, and some ranks may have a batch fewer. True gives full batches only.
        pin_memory: As for a `DataLoader`, like `multiprocessing_context` and `persistent_workers`.
    """

    def __init__(
        self,
        snap: Snapshot,
        batch_size: int,
        *,
        shuffle: bool | Literal["block", "stream"] = True,
        seed: int = 0,
        num_workers: int = 0,
        transform: Callable[[Any], Any] | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        epoch: int = 0,
        start: int = 0,
        drop_last: bool | None = None,
        streams: int | None = None,
        pad: float | Mapping[Any, float] | None = None,
        bucket_by: Key | Path | None = None,
        prefetch: int | None = None,
        pin_memory: bool = False,
        multiprocessing_context: Any = None,
        persistent_workers: bool = False,
    ) -> None:
        if not isinstance(snap, Snapshot):
            raise TypeError(f"Loader takes what snapshot.open returns, not {quote(snap)}")
        if transform is not None and not callable(transform):
            raise TypeError(f"transform is a function of a batch, not {quote(transform)}")
        self._snap, source = snap, source_of(snap)
        self._is_rank_assumed = rank is None and world_size is None and not _is_distributed()
        rank, world_size = _place_in_job(rank, world_size)
        self._options = options = BatchOptions(
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            epoch=epoch,
            rank=rank,
            world_size=world_size,
            start=start,
            drop_last=bool(drop_last),
            streams=streams,
            bucket_by=None if bucket_by is None else as_path(bucket_by),
            prefetch=prefetch,
            is_even=drop_last is None and bool(shuffle),
        )
        self._dataset = Dataset(source, options.bucket_by)
        self._begin(options)

        # A function may return arrays that it keeps, and the loop must not write to those.
        to_tensor = tensors.copy_of if source.is_computed else tensors.adopt
        presenter = Presenter(source.root, fills_for(source.root, pad), to_tensor, tensors.list_of)
        self._finisher = Finisher(source, presenter, transform)
        self._workers: Workers | None = None
        has_work = transform is not None or source.is_computed or not self._epoch.holds_records
        if whole_number("num_workers", num_workers) and has_work:
            self._workers = Workers(
                self._finisher,
                num_workers=num_workers,
                pin_memory=pin_memory,
                multiprocessing_context=multiprocessing_context,
                persistent_workers=persistent_workers,
            )
        elif pin_memory:
            self._workers = Workers(self._finisher, pin_memory=True)

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or that was last set, loaded or finished."""
        return self._epoch.options.epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next loop. In the epoch of a loaded state, its place is kept."""
        if as_integer("epoch", epoch) != self.epoch or self._is_used_up:
            self._begin(replace(self._options, epoch=epoch, start=0))

    def __len__(self) -> int:
        """The number of this rank's batches in a whole epoch."""
        return len(Epoch(self._dataset, replace(self._options, start=0)).deal)

    def __iter__(self) -> Iterator[Any]:
        if self._is_rank_assumed and _is_distributed() and torch.distributed.get_world_size() > 1:
            raise RuntimeError(
                "this Loader was made before torch.distributed was initialized, so every rank "
                "would get every record; make it afterwards, or pass rank= and world_size="
            )
        if self._is_used_up:
            self.set_epoch(self.epoch + 1)
        self._begin(self._epoch.options)
        return self._run(self._epoch)

    def state_dict(self) -> dict[str, Any]:
        """A small dict of JSON values that counts what the loop has received.

        It takes every rank to have received as many batches as this one, so one rank's serves all.
        """
        deal = self._epoch.deal
        consumed = deal.stop if self._is_finished else deal.consumed(self._num_received)
        return make_state(self._dataset, self._epoch.options, consumed)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next loop continue from a state. Ranks, workers and batch size may have changed.

        Raises `ValueError` if it is from other data, or another `seed`, `shuffle` or `bucket_by`.
        """
        self._begin(resumed_options(self._dataset, self._options, state))

    @property
    def _is_used_up(self) -> bool:
        """A loop that counts its steps gets the last batch, but never asks for one more.

        That counts only if all ranks have as many batches, or they could part into two epochs.
        """
        options, deal = self._epoch.options, self._epoch.deal
        are_alike = options.is_even or options.drop_last or options.world_size == 1
        return self._is_finished or (are_alike and 0 < self._num_received == len(deal))

    def _begin(self, options: BatchOptions) -> None:
        self._epoch = Epoch(self._dataset, options)
        self._num_received = 0
        self._is_finished = False

    def _run(self, epoch: Epoch) -> Iterator[Any]:
        """Only the latest loop moves the state."""
        source_of(self._snap)  # raises once it is closed
        for batch in self._batches(epoch):
            source_of(self._snap)
            self._num_received += epoch is self._epoch
            yield batch
        self._is_finished |= epoch is self._epoch

    def _batches(self, epoch: Epoch) -> Iterator[Any]:
        seeds = repeat(0) if self._finisher.transform is None else _seeds(epoch)
        if self._workers is None:
            return map(self._finisher.finish, epoch.columns(), seeds)
        return self._workers.run(zip(epoch.jobs(), seeds, strict=False))


def collate(records: Sequence[Any]) -> Any:
    """A `collate_fn` for a plain `DataLoader`, which keeps the structure of a record.

    Numbers of one shape are stacked into a tensor, bfloat16 and float8 among them. Text, lists,
    nulls and tensors of uneven size come as a list with an item for each record.
    """
    if not records:
        raise ValueError("collate needs at least one record")
    first = records[0]
    if all(isinstance(r, Mapping) and r.keys() == first.keys() for r in records):
        return {key: collate([record[key] for record in records]) for key in first}
    if all(isinstance(r, tuple) and len(r) == len(first) for r in records):
        return tuple(map(collate, zip(*records, strict=True)))
    return tensors.stack(list(records))


def _seeds(epoch: Epoch) -> Iterator[int]:
    """Each batch's comes from its place in the order, and so is the same after resuming."""
    options = epoch.options
    for places in epoch.deal.batches():
        yield int(random_keys(1, "transform", options.seed, options.epoch, places.start)[0])


def _is_distributed() -> bool:
    return bool(torch.distributed.is_available() and torch.distributed.is_initialized())


def _place_in_job(rank: int | None, world_size: int | None) -> tuple[int, int]:
    if world_size is None:
        world_size = torch.distributed.get_world_size() if _is_distributed() else 1
    if rank is None and world_size != 1:
        if not _is_distributed():
            raise ValueError(f"world_size is {world_size}, so pass rank= too")
        rank = torch.distributed.get_rank()
    return rank or 0, world_size
