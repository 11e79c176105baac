"""Large snapshots that take seconds to make, and a process that reads one at random."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import snapshot
from bench.probes import heap_bytes
from bench.results import Metric
from bench.timing import clock_each
from snapshot._formats.base import METADATA_NAME
from snapshot._formats.native.read import catalog
from snapshot._formats.native.spec.manifest import encode_manifest, read_manifest
from snapshot._storage import locate, maps

RECORD_BYTES = 1 << 10
_WARM_UP_RECORDS = 256

_snap: snapshot.Snapshot
_peak_heap = 0


def columns(count: int) -> dict[str, Any]:
    """50 fields: short vectors, counts and prices."""
    rng = np.random.default_rng(0)
    return {
        **{f"count{n:02}": rng.integers(0, 4 ** (n + 1), count) for n in range(12)},
        **{f"price{n:02}": rng.gamma(2, 20, count).round(2) for n in range(12)},
        **{f"vector{n:02}": rng.standard_normal((count, 8), np.float32) for n in range(26)},
    }


def repeat(source: Path, target: Path, *, copies: int) -> None:
    """Make a snapshot whose shards are hard links to those of `source`, over and over."""
    manifest, shards = read_manifest(locate(source, None)), []
    (target / manifest.run_id).mkdir(parents=True)
    for number, shard in enumerate(manifest.shards * copies):
        shards.append(shard._replace(name=f"{manifest.run_id}/{number}.shard"))
        os.link(source / shard.name, target / shards[-1].name)
    (target / METADATA_NAME).write_bytes(encode_manifest(replace(manifest, shards=tuple(shards))))


# The functions below run in the reading process.


def open_snapshot(path: Path, max_cache_bytes: int | None) -> None:
    global _snap
    # Links to one file would share one map, which shards of their own could not.
    patch.object(maps, "_identity", lambda status: object()).start()
    if max_cache_bytes is not None:
        patch.object(catalog, "MAX_CACHE_BYTES", max_cache_bytes).start()
    _snap = snapshot.open(path)


def warm_up(indices: Any) -> None:
    for start in range(0, len(indices), _WARM_UP_RECORDS):
        _snap.take(indices[start : start + _WARM_UP_RECORDS])
        _note_heap()


def read(request: Any) -> Any:
    return _snap[request]


def time_reads(requests: list[Any]) -> dict[Metric, float]:
    figures = clock_each(_snap.__getitem__, requests)
    _note_heap()
    return {**figures, "heap": _peak_heap}


def _note_heap() -> None:
    global _peak_heap
    _peak_heap = max(_peak_heap, heap_bytes(os.getpid()))
