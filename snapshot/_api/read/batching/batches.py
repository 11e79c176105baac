"""The iterator that `Snapshot.batches` returns."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from snapshot._api.read.batching.epoch import Epoch
from snapshot._api.read.batching.options import BatchOptions
from snapshot._api.read.batching.padding import Presenter, fills_for
from snapshot._api.read.batching.state import Dataset, make_state, resumed_options
from snapshot._formats.source import Source
from snapshot._model.columns import Column


class Batches:
    """An iterator over one rank's batches of one epoch. Get one from `Snapshot.batches`.

    Dropping it stops its reading ahead. An error comes where its batch would have, and ends the
    pass. In a forked child it goes on from the same batch.
    """

    def __init__(self, open_source: Callable[[], Source], epoch: Epoch, present: Presenter) -> None:
        self._open_source = open_source
        self._present = present
        self._begin(epoch)

    def _begin(self, epoch: Epoch) -> None:
        self._epoch = epoch
        self._columns: Iterator[Column] | None = None
        self._pid = os.getpid()
        self._num_received = 0
        self._has_ended = self._is_complete = False

    @classmethod
    def of(cls, open_source: Callable[[], Source], options: BatchOptions, pad: Any) -> Self:
        source = open_source()
        epoch = Epoch(Dataset(source, options.bucket_by), options)
        return cls(open_source, epoch, Presenter(source.root, fills_for(source.root, pad)))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._has_ended:
            raise StopIteration
        source = self._open_source()
        try:
            batch = present(source, self._present, self._next_column())
        except BaseException as error:
            # After Ctrl-C, a new reader takes over at the same batch.
            self._columns, self._has_ended = None, isinstance(error, Exception)
            raise
        self._num_received += 1
        return batch

    def __len__(self) -> int:
        """The number of this rank's batches, from `start` or the loaded state to the end."""
        return len(self._epoch.deal)

    def __bool__(self) -> bool:
        return True  # like any other iterator

    def state_dict(self) -> dict[str, Any]:
        """A small dict of JSON values that says how far the loop has got.

        It takes every rank to have received as many batches as this one, so one rank's serves all.
        """
        epoch = self._epoch
        consumed = epoch.deal.stop if self._is_complete else self._consumed()
        return make_state(epoch.dataset, epoch.options, consumed)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Continue from a state, in its epoch. The ranks and the batch size may have changed.

        Raises `ValueError` if it is from other data, or another `seed`, `shuffle` or `bucket_by`.
        """
        dataset = self._epoch.dataset
        self._begin(Epoch(dataset, resumed_options(dataset, self._epoch.options, state)))

    def _consumed(self) -> int:
        return self._epoch.deal.consumed(self._num_received)

    def _next_column(self) -> Column:
        if self._columns is None or self._pid != os.getpid():
            rest = self._epoch.from_place(self._consumed()) if self._num_received else self._epoch
            self._columns, self._pid = rest.columns(), os.getpid()
        try:
            return next(self._columns)
        except StopIteration:
            self._is_complete = True
            raise


def present(source: Source, presenter: Presenter, column: Column) -> Any:
    with source.decoding():
        return presenter(column)
