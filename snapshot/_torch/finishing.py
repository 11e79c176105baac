"""From a batch's records to what the loop gets. This runs in the workers, if there are any."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np
import torch

from snapshot._api.read.batching.batches import present
from snapshot._api.read.batching.jobs import Job
from snapshot._api.read.batching.padding import Presenter
from snapshot._formats.source import Source
from snapshot._model.columns import Column
from snapshot.errors import SnapshotError


@dataclass(frozen=True)
class Finisher:
    """For a `DataLoader`, this is a data set whose keys are jobs."""

    source: Source
    presenter: Presenter
    transform: Callable[[Any], Any] | None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.source, self.presenter, cloudpickle.dumps(self.transform))

    def __getitem__(self, key: tuple[Job, int]) -> Any:
        job, seed = key
        try:
            column = job.run(self.source)
        except SnapshotError as error:
            if error.__cause__ is not None:  # only PyTorch's own report keeps its traceback
                raise
            return Failure(error)
        return self.finish(column, seed)

    def finish(self, column: Column, seed: int) -> Any:
        batch = present(self.source, self.presenter, column)
        if self.transform is None:
            return batch
        with _seeded(seed):
            return self.transform(batch)


@dataclass(frozen=True)
class Failure:
    """Carries an error out of a worker whole, where PyTorch would keep only its text."""

    error: Exception


def _unpickle(source: Source, presenter: Presenter, transform: bytes) -> Finisher:
    return Finisher(source, presenter, cloudpickle.loads(transform))


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators for a while. The model may be using them too."""
    generator = torch.default_generator
    states = random.getstate(), np.random.get_state(), generator.get_state()
    random.seed(seed)
    np.random.seed(divmod(seed, 1 << 32))
    generator.manual_seed(seed)
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        generator.set_state(states[2])
