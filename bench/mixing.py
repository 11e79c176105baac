"""How well each shuffle mixes records that are sorted by label: `python -m bench.mixing`."""

from collections.abc import Iterable

import numpy as np

from snapshot._api.read.shuffle import BlockOrder, Permutation, StreamOrder, Window
from snapshot._model.types.dtypes import Array

_RECORDS, _RECORD_BYTES, _LABELS = 1_000_000, 4096, 1000
_RANKS, _BATCH_SIZE = 8, 128
_STEP_RECORDS = _RANKS * _BATCH_SIZE


def _joined(windows: Iterable[Window]) -> Array:
    return np.concatenate([window.indices() for window in windows])


def _steps(order: Array) -> Array:
    return order[: _RECORDS - _RECORDS % _STEP_RECORDS].reshape(-1, _STEP_RECORDS)


def _by_batch(order: Array) -> Array:
    """The records by step, rank and row, where the ranks take whole batches in turn."""
    return _steps(order).reshape(-1, _RANKS, _BATCH_SIZE)


def _streamed(streams: int) -> Array:
    """Likewise, where they take single records in turn."""
    lanes = StreamOrder(_RECORDS, _RECORD_BYTES, streams, 0, 0)
    order = np.stack([_joined(lanes.windows(lane, 0)) for lane in range(streams)], axis=1).ravel()
    return _steps(order).reshape(-1, _BATCH_SIZE, _RANKS).swapaxes(1, 2)


def _mean_labels(records: Array, size: int) -> float:
    labels = np.sort(records.reshape(-1, size) * _LABELS // _RECORDS)
    return float(1 + np.count_nonzero(np.diff(labels), axis=1).mean())


def main() -> None:
    orders = {
        "`False`": _by_batch(np.arange(_RECORDS)),
        "`True`": _by_batch(Permutation(_RECORDS, 0, 0)[np.arange(_RECORDS)]),
        '`"block"`': _by_batch(_joined(BlockOrder(_RECORDS, _RECORD_BYTES, 0, 0).windows(0))),
        '`"stream"`': _streamed(_RANKS),
        '`"stream"`, `streams=32`': _streamed(32),
    }
    print("| `shuffle` | Labels in a rank's batch | Labels in a step |\n|---|---|---|")
    for name, records in orders.items():
        in_batch, in_step = (_mean_labels(records, n) for n in (_BATCH_SIZE, _STEP_RECORDS))
        print(f"| {name} | {in_batch:.0f} | {in_step:.0f} |")


if __name__ == "__main__":
    main()
