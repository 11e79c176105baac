"""A job that trains from a slow store: `python -m bench.loaders.from_store JOB SNAPSHOT FOLDER`."""

import json
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import snapshot
from bench.loaders.slow_store import SlowStore
from snapshot.torch import Loader

_RANKS, _WORKERS, _BATCH_SIZE = 8, 2, 512
_STEP_SECONDS = 0.2
_RESUMED_SHARE, _RESUME_ROUNDS = 0.9, 5
_FORK = multiprocessing.get_context("fork")


def _loader(path: str, store: SlowStore | None, cache: Path | None, **options: Any) -> Loader:
    snap = snapshot.open(path, filesystem=store, cache_dir=cache)
    # The transform gives the workers something to do.
    return Loader(
        snap, _BATCH_SIZE, world_size=_RANKS, num_workers=_WORKERS, transform=dict, **options
    )


def _train(
    path: str, store: SlowStore, cache: Path, epoch: int, step_seconds: float, rank: int
) -> tuple[int, float, float]:
    """A rank's records, and how long it waited and worked after its first batch."""
    loader = _loader(path, store, cache, shuffle="stream", rank=rank, epoch=epoch)
    count, waited, worked, step_end = 0, 0.0, 0.0, None
    for batch in loader:
        arrival = time.perf_counter()
        waited += 0 if step_end is None else arrival - step_end
        count += len(next(iter(batch.values())))
        time.sleep(step_seconds)
        step_end = time.perf_counter()
        worked += step_end - arrival
    return count, waited, worked


def _epoch(path: str, folder: Path, epoch: int, step_seconds: float) -> dict[str, float]:
    store = SlowStore(str(folder / "log"))
    train = partial(_train, path, store, folder / "cache", epoch, step_seconds)
    with ProcessPoolExecutor(_RANKS, _FORK) as ranks:
        results = list(ranks.map(train, range(_RANKS)))
    if sum(count for count, _, _ in results) != len(snapshot.open(path)):
        raise AssertionError("the ranks did not get all the records")
    _, waited, worked = max(results, key=lambda result: result[1])
    return store.take_traffic()._asdict() | {"waited": waited, "elapsed": waited + worked}


def _resume(path: str, folder: Path) -> dict[str, dict[str, list[float]]]:
    """The time from opening to the first batch."""

    def first_batch(store: SlowStore | None, shuffle: Any, share: float, seed: int) -> float:
        start = time.perf_counter()
        loader = _loader(path, store, None, shuffle=shuffle, seed=seed, rank=0)
        if share:
            state = loader.state_dict()
            loader.load_state_dict(state | {"consumed": int(share * state["num_records"])})
        next(batches := iter(loader))
        seconds = time.perf_counter() - start
        del batches  # which ends the workers
        return seconds

    cases = {"local": (None, True), "store": (SlowStore(str(folder / "log")), "stream")}
    found: dict[str, dict[str, list[float]]] = {n: {"fresh": [], "resumed": []} for n in cases}
    for name, case in cases.items():
        for seed in range(_RESUME_ROUNDS):
            found[name]["fresh"].append(first_batch(*case, 0, seed))
            found[name]["resumed"].append(first_batch(*case, _RESUMED_SHARE, seed))
    return found


_JOBS = {
    "epochs": lambda path, folder: [_epoch(path, folder, epoch, 0) for epoch in range(2)],
    "steps": lambda path, folder: _epoch(path, folder, 0, _STEP_SECONDS),
    "resume": _resume,
}

if __name__ == "__main__":
    job, path, folder = sys.argv[1:]
    Path(folder).mkdir()
    print(json.dumps(_JOBS[job](path, Path(folder))))
