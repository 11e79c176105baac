"""A workload in the forms that the lines need, and the files made from it."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from bench import disk, tables
from bench.other_workloads import OTHER_WORKLOADS
from bench.workloads import WORKLOADS, Columns, samples

ALL_WORKLOADS = WORKLOADS | OTHER_WORKLOADS | {"samples": samples}
Indices = npt.NDArray[np.int64]


@dataclass(frozen=True)
class Scratch:
    """Where files go. Those in `kept` may serve later runs; `fresh` is emptied for each."""

    kept: Path
    fresh: Path

    def __truediv__(self, name: str) -> "Scratch":
        return Scratch(self.kept / name, self.fresh / name)

    def file(self, name: str, write: Callable[[Path], object], *, keep: bool) -> Path:
        """The path of a file or folder, which `write` makes if it is not there yet."""
        path = (self.kept if keep else self.fresh) / name
        if not path.exists():
            draft = self.output(name)
            write(draft)
            disk.sync(draft)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.rename(path)
        return path

    def output(self, name: str) -> Path:
        """A path at which there is nothing, not even an earlier output of that name."""
        path = self.fresh / "outputs" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        disk.remove(path)
        return path


class Data:
    def __init__(self, name: str, columns: Columns, scratch: Scratch) -> None:
        self.name = name
        self.columns = columns
        self.scratch = scratch
        self.checked_files: set[Path] = set()

    @classmethod
    def generate(cls, name: str, scale: float, scratch: Scratch) -> "Data":
        def write(path: Path) -> None:
            path.write_bytes(pickle.dumps(ALL_WORKLOADS[name](scale)))

        path = scratch.file("columns.pickle", write, keep=True)
        return cls(name, pickle.loads(path.read_bytes()), scratch)

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def table(self) -> pa.Table:
        return tables.from_columns(self.columns)

    @cached_property
    def record_bytes(self) -> int:
        """The mean size of a record in Arrow's memory."""
        return int(self.table.nbytes) // len(self)

    def records(self) -> Iterator[dict[str, Any]]:
        for values in zip(*self.columns.values(), strict=True):
            yield dict(zip(self.columns, values, strict=True))

    def head(self, max_records: int, max_bytes: int) -> "Data":
        """The first records, as a workload with files of its own."""
        count = min(len(self), max_records, max_bytes // self.record_bytes)
        columns = {name: column[:count] for name, column in self.columns.items()}
        return Data(self.name, columns, self.scratch / f"first-{count}")

    def draw(self, seed: int, requests: int, size: int) -> Indices:
        """Random indices, a row for each request. None repeats within a row."""
        rng, size = np.random.default_rng(seed), min(size, len(self))
        return np.stack([rng.choice(len(self), size, replace=False) for _ in range(requests)])
