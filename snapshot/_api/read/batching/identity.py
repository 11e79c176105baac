"""Telling whether two sources have the same records in the same places, without reading them.

States hold these digests, so they must never change.
"""

import hashlib
import json
from typing import Any

import numpy as np

from snapshot._formats.source import Source
from snapshot._model.types.dtypes import Array, as_bytes
from snapshot._views.base import View
from snapshot._views.concat import Concat
from snapshot._views.pack import Packed
from snapshot._views.pack_plans import WholePlan
from snapshot._views.rows import Listed, Rows
from snapshot._views.subset import Subset

_SAMPLED_ROWS = 1024


def identity_of(source: Source) -> Any:
    """JSON that a copy of a snapshot shares, wherever it lies.

    A view that only changes what each record holds, such as a cast or a map, does not count.
    """
    if isinstance(source, Concat):
        return list(map(identity_of, source.parts))
    if isinstance(source, Subset):
        return {"rows": digest(_telling(source.rows)), "of": identity_of(source.source)}
    if isinstance(source, Packed):
        plan = source.plan
        return {
            "length": plan.length,
            "whole": isinstance(plan, WholePlan),
            # Each offset sums all the lengths before it, so a sample tells them apart.
            "offsets": digest(plan.offsets[_spread(len(plan.offsets))]),
            "of": identity_of(source.source),
        }
    if isinstance(source, View):
        return identity_of(source.source)
    # Every commit has a run of its own.
    return [source.metadata.run_id, source.metadata.creation_timestamp, len(source)]


def digest(value: Any) -> str:
    """Of an array of integers, or of JSON."""
    if isinstance(value, np.ndarray):
        data = as_bytes(value.astype("<i8", copy=False)).data
    else:
        data = memoryview(json.dumps(value).encode())
    return hashlib.sha256(data).hexdigest()[:32]


def _telling(rows: Rows) -> Array:
    """Listed rows may differ anywhere. Computed ones that differ at all do so nearly everywhere."""
    count = len(rows)
    if isinstance(rows, Listed) or count <= _SAMPLED_ROWS:
        return rows.between(0, count)
    return np.append(rows.at(_spread(count)), count)


def _spread(count: int) -> Array:
    """Evenly spaced positions, from the first to the last."""
    return np.array([n * (count - 1) // _SAMPLED_ROWS for n in range(_SAMPLED_ROWS + 1)])
