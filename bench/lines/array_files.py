"""Converting HDF5 and Zarr, beside reading their arrays whole and writing those."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import snapshot
from bench import disk, names, tables
from bench.data import Data
from bench.goals import Goal
from bench.lines.line import Question, WorkloadLine
from bench.results import Measurement, Metric
from bench.timing import Rounds, clock, race


def _save_hdf5(columns: Any, path: Path) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file.update(columns)


def _load_hdf5(path: Path) -> dict[str, Any]:
    import h5py

    with h5py.File(path) as file:
        return {name: file[name][:] for name in file}


def _save_zarr(columns: Any, path: Path) -> None:
    import zarr

    group = zarr.open_group(path, mode="w")
    for name, array in columns.items():
        group.create_array(name, data=array)


def _load_zarr(path: Path) -> dict[str, Any]:
    import zarr

    return {name: array[:] for name, array in zarr.open_group(path, mode="r").arrays()}


def _import_arrays(
    save: Callable[[Any, Path], None], load: Callable[[Path], Any], data: Data, rounds: Rounds
) -> Measurement:
    source = data.scratch.file(save.__name__, partial(save, data.columns), keep=False)

    def run(store: Callable[[Path], object], number: int) -> dict[Metric, float]:
        target = data.scratch.output("imported")
        disk.warm(source)
        figures = clock(partial(store, target))
        if not number:
            with snapshot.open(target) as snap:
                found = snap.take(range(len(snap)))
                is_same = all(np.array_equal(found[k], array) for k, array in data.columns.items())
            tables.check(is_same, "the records differ from the arrays")
        return figures

    contenders = {
        names.OURS: partial(run, partial(snapshot.convert, source)),
        names.READ_THEN_WRITE: partial(run, lambda target: snapshot.write(target, load(source))),
    }
    return race(contenders, rounds)


_GOALS = (Goal("within", 1.5, names.READ_THEN_WRITE),)
QUESTIONS = (
    Question(
        "How fast is converting HDF5 or Zarr?",
        {
            "convert-hdf5": WorkloadLine(
                "Convert HDF5",
                partial(_import_arrays, _save_hdf5, _load_hdf5),
                _GOALS,
                ("images", "embeddings"),
            ),
            "convert-zarr": WorkloadLine(
                "Convert Zarr",
                partial(_import_arrays, _save_zarr, _load_zarr),
                _GOALS,
                ("embeddings",),
            ),
        },
        "Each library writes its source with its default settings. The other side reads every "
        "array into memory with that library, and passes them to `write`.",
    ),
)
