"""The peers that have views or queries: a Lance data set, and Hugging Face's `datasets`."""

import os
from pathlib import Path
from types import ModuleType
from typing import Any

from bench.data import Data


def lance_folder(data: Data) -> Path:
    import lance

    def write(path: Path) -> None:
        lance.write_dataset(data.table, path)

    return data.scratch.file("dataset.lance", write, keep=True)


def open_lance(path: Path) -> Any:
    import lance

    return lance.dataset(path)


def hugging_face_folder(data: Data) -> Path:
    def write(path: Path) -> None:
        # Given no fingerprint, it would hash the whole table.
        dataset = _datasets().Dataset(data.table, fingerprint=data.name)
        dataset.save_to_disk(path, num_shards=1)

    return data.scratch.file("hugging-face", write, keep=True)


def open_hugging_face(path: Path) -> Any:
    """Mapped, and returning Arrow, which is its fastest format."""
    return _datasets().load_from_disk(path).with_format("arrow")


def _datasets() -> ModuleType:
    # Otherwise it contacts its hosts unasked.
    os.environ.update(HF_DATASETS_OFFLINE="1", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    import datasets

    datasets.disable_progress_bars()
    module: ModuleType = datasets
    return module
