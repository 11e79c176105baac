import warnings

import ml_dtypes
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import snapshot
from tests.support import assert_same

IMAGES = np.random.default_rng(0).integers(0, 9, (200, 4, 3), np.uint8)


@pytest.fixture(params=["zstd", "none"])
def snap(request, tmp_path):
    columns = {"image": IMAGES, "meta": (np.arange(200), [f"n{n}" for n in range(200)])}
    snapshot.write(tmp_path, columns, compression=request.param, max_batch_bytes=1000)
    return snapshot.open(tmp_path)


def collate_without_warnings(records):
    """PyTorch warns only once in a process unless told otherwise, and workers have own filters."""
    torch.set_warn_always(True)
    with warnings.catch_warnings(action="error"):
        return torch.utils.data.default_collate(records)


@pytest.mark.parametrize("start_method", [None, "fork", "spawn"])
def test_data_loader(snap, start_method):
    snap[0], snap[:]  # the parent's maps, caches and threads are in use
    loader = DataLoader(
        snap.cast({"image": "float32"}),
        batch_size=32,
        shuffle=True,
        num_workers=2 if start_method else 0,
        multiprocessing_context=start_method,
        collate_fn=collate_without_warnings,
    )
    seen = []
    for batch in loader:
        numbers, names = batch["meta"]
        assert_same(batch["image"].numpy(), IMAGES[numbers.numpy()].astype(np.float32))
        assert list(names) == [f"n{n}" for n in numbers.tolist()]
        seen += numbers.tolist()
    assert sorted(seen) == list(range(200))


def test_the_loader_fetches_whole_batches(snap, monkeypatch):
    monkeypatch.setattr(snapshot.Snapshot, "__getitem__", None)
    subset = torch.utils.data.Subset(snap, range(100, 200))
    assert next(iter(DataLoader(subset, batch_size=3)))["meta"][0].tolist() == [100, 101, 102]


def test_tensors_are_written(tmp_path):
    values = torch.arange(6.0).reshape(2, 3)
    tensors = (values.T, values.bfloat16(), values.clone().requires_grad_(), values[0, 1])
    snapshot.write(tmp_path / "records", [tensors])
    array = values.numpy()
    expected = (array.T.copy(), array.astype(ml_dtypes.bfloat16), array, np.float32(1))
    assert_same(snapshot.open(tmp_path / "records")[0], expected)
    snapshot.write(tmp_path / "columns", {"x": values})
    assert_same(snapshot.open(tmp_path / "columns")[:], {"x": array})
