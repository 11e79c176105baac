"""Shuffled epochs of one loader: `python -m bench.loaders.epochs NAME ROWS.npy FOLDER`.

It stores the rows and checks an epoch. Then, for each line of input, it times an epoch.
"""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from pathlib import Path
from time import process_time
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader

BATCH_SIZE = 64
# Otherwise some of the peers contact their hosts unasked.
_OFFLINE = {
    "HF_DATASETS_OFFLINE": "1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "LITDATA_DISABLE_VERSION_CHECK": "1",
}

# Each pass over it is a new epoch of batches, which have a tensor of "tokens".
Epochs = Iterable[Any]


def ours(rows: Any, folder: Path, compression: str) -> Epochs:
    import snapshot
    from snapshot.torch import Loader

    snapshot.write(folder, {"tokens": rows}, compression=compression)
    return Loader(snapshot.open(folder), BATCH_SIZE, shuffle=True)


def hugging_face(rows: Any, folder: Path) -> Epochs:
    import datasets
    import pyarrow as pa

    datasets.disable_progress_bars()
    table = pa.table({"tokens": pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])})
    datasets.Dataset(table, fingerprint="rows").save_to_disk(folder, num_shards=1)
    return _shuffled(datasets.load_from_disk(folder).with_format("torch"))


class _MappedRows:
    """A map-style data set over `np.memmap`, which fetches each batch in one call."""

    def __init__(self, rows: Any, folder: Path) -> None:
        rows.tofile(file := folder.with_suffix(".bin"))
        self._rows = np.memmap(file, rows.dtype, "r", shape=rows.shape)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitems__(self, indices: Any) -> dict[str, Any]:
        return {"tokens": torch.from_numpy(self._rows[indices])}

    def __iter__(self) -> Iterator[Any]:
        """With no loader at all."""
        order = np.random.default_rng().permutation(len(self))
        return map(self.__getitems__, np.split(order, range(BATCH_SIZE, len(order), BATCH_SIZE)))


def lit_data(rows: Any, folder: Path) -> Epochs:
    from litdata import StreamingDataLoader, StreamingDataset
    from litdata.streaming import Cache

    cache = Cache(str(folder), chunk_bytes="64MB")
    for number, row in enumerate(rows):
        cache[number] = {"tokens": torch.from_numpy(row)}
    cache.done()
    cache.merge()
    dataset = StreamingDataset(str(folder), shuffle=True)
    loader: Epochs = StreamingDataLoader(dataset, batch_size=BATCH_SIZE)
    return loader


def mosaic(rows: Any, folder: Path) -> Epochs:
    # Only its ready-made image data sets need torchvision, which has no build for every PyTorch.
    sys.modules["streaming.vision"] = ModuleType("vision")
    from streaming import MDSWriter, StreamingDataset

    columns = {"tokens": f"ndarray:{rows.dtype}:{rows.shape[1]}"}
    with MDSWriter(out=str(folder), columns=columns) as writer:
        for row in rows:
            writer.write({"tokens": row})
    dataset = StreamingDataset(local=str(folder), shuffle=True, batch_size=BATCH_SIZE)
    loader: Epochs = DataLoader(dataset, BATCH_SIZE)
    return loader


def _shuffled(dataset: Any, **options: Any) -> Epochs:
    loader: Epochs = DataLoader(dataset, BATCH_SIZE, shuffle=True, **options)
    return loader


_LOADERS: dict[str, Callable[[Any, Path], Epochs]] = {
    "zstd": lambda rows, folder: ours(rows, folder, "zstd"),
    "none": lambda rows, folder: ours(rows, folder, "none"),
    "datasets": hugging_face,
    "memmap": lambda rows, folder: _shuffled(_MappedRows(rows, folder), collate_fn=dict),
    "bare": _MappedRows,
    "litdata": lit_data,
    "mosaic": mosaic,
}


def _check(epochs: Epochs, rows: Any) -> None:
    found = np.concatenate([batch["tokens"].numpy() for batch in epochs]).astype(rows.dtype)
    if np.array_equal(found, rows) or sorted(map(bytes, found)) != sorted(map(bytes, rows)):
        raise AssertionError("the epoch is not a shuffle of the rows")


def main(name: str, rows_file: str, folder: str) -> None:
    os.environ.update(_OFFLINE)
    torch.set_num_threads(1)  # as in a worker; idle threads would spin, and count as work
    rows, output = np.load(rows_file), sys.stdout
    with redirect_stdout(sys.stderr):
        _check(epochs := _LOADERS[name](rows, Path(folder)), rows)
        for _ in sys.stdin:
            start = process_time()
            count = sum(batch["tokens"].shape[0] for batch in epochs)
            print(json.dumps((process_time() - start) / count), file=output, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
