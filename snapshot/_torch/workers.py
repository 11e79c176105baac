"""Finishing batches in a `DataLoader`, which keeps their order and looks after the processes."""

from collections.abc import Generator, Iterator
from typing import Any

import torch

from snapshot._api.read.batching.jobs import Job
from snapshot._torch.finishing import Failure, Finisher


class Workers:
    def __init__(self, finisher: Finisher, **options: Any) -> None:
        self._sampler = _Sampler()
        self._loader = torch.utils.data.DataLoader(
            finisher,
            batch_size=None,
            sampler=self._sampler,
            collate_fn=_as_it_is,
            generator=torch.Generator(),  # or it would draw from the model's
            **options,
        )

    def run(self, jobs: Iterator[tuple[Job, int]]) -> Iterator[Any]:
        """The batch of each job and seed."""
        errors: list[Exception] = []
        self._sampler.keys = keys = _until_error(jobs, errors)
        try:
            for batch in self._loader:
                if isinstance(batch, Failure):
                    raise batch.error
                yield batch
                if self._loader.persistent_workers and self._sampler.keys is not keys:
                    # Going on would take that loop's batches from it.
                    raise RuntimeError("a later loop has taken over the persistent workers")
        finally:
            keys.close()
        if errors:
            raise errors.pop()


class _Sampler:
    """Lets workers that persist have new jobs in each epoch."""

    keys: Iterator[tuple[Job, int]]

    def __iter__(self) -> Iterator[tuple[Job, int]]:
        return self.keys


def _until_error(items: Iterator[Any], errors: list[Exception]) -> Generator[Any, None, None]:
    """Jobs are drawn early, so an error must wait for the batches before it."""
    try:
        yield from items
    except Exception as error:
        errors.append(error)


def _as_it_is(batch: Any) -> Any:
    return batch
