"""TensorFlow's side of the lines that it takes part in."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bench import tables
from bench.data import Data

BATCH_SIZE = 256


def in_memory(data: Data) -> Any:
    """The workload as a `Dataset` that slices tensors, with no Python in its loop."""
    tf = _tensorflow()
    tensors = dict(data.columns)
    for name in _ragged_names(data):
        column = data.columns[name]
        lengths = [len(item) for item in column]
        tensors[name] = tf.RaggedTensor.from_row_lengths(np.concatenate(column), lengths)
    dataset = tf.data.Dataset.from_tensor_slices(tensors)
    # Only after a map does a ragged row count as the plain tensor that it is.
    return dataset.map(lambda record: record) if _ragged_names(data) else dataset


def folder(data: Data, codec: str) -> Path:
    """The workload as `Dataset.save` writes it."""

    def write(path: Path) -> None:
        in_memory(data).save(str(path), compression=_compression(codec))

    return data.scratch.file(f"tensorflow-{codec}", write, keep=True)


def load(path: Path, codec: str) -> Any:
    return _tensorflow().data.Dataset.load(str(path), compression=_compression(codec))


def batched(dataset: Any, data: Data) -> Any:
    return (dataset.padded_batch if _ragged_names(data) else dataset.batch)(BATCH_SIZE)


def to_table(batches: Any, data: Data) -> pa.Table:
    """The records in a `batched` data set of this workload, without their padding."""
    pieces = []
    for number, batch in enumerate(batches.as_numpy_iterator()):
        for name in _ragged_names(data):
            originals = data.columns[name][number * BATCH_SIZE : (number + 1) * BATCH_SIZE]
            pairs = zip(batch[name], originals, strict=True)
            batch[name] = [padded[: len(original)] for padded, original in pairs]
        pieces.append(tables.from_columns(batch))
    return pa.concat_tables(pieces)


def _ragged_names(data: Data) -> list[str]:
    return [field.name for field in data.table.schema if pa.types.is_list(field.type)]


def _compression(codec: str) -> str | None:
    return None if codec == "none" else codec.upper()


def _tensorflow() -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    import tensorflow

    return tensorflow
