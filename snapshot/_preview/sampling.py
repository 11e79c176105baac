"""Reading enough of a snapshot to describe it, within a budget of bytes."""

import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapshot._display.excerpts import field_values, first_records, is_string
from snapshot._formats.base import Sizes
from snapshot._formats.source import Source
from snapshot._model.columns import cut, size_bytes
from snapshot._model.types import Node, is_numeric_tensor, leaves
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path
from snapshot._views.select import Selected

MAX_RECORDS = 2048
# A function may take long over each record, and a notebook shows the short form unasked.
_MAX_COMPUTED_RECORDS = 64
_MAX_FIELD_BYTES = 8 << 20
# Values of this mean size or more are opened instead of read, and only so many of them.
_LARGE_VALUE_BYTES = 64 << 10
_MAX_LARGE_VALUES = 64
_MAX_SHOWN_ITEMS = 1 << 12
# Each place read costs a batch's index, and each shard measured several; both grow with the fields.
_MAX_PLACES = 128
_MAX_MEASURED_SHARDS = 8
_MAX_INDEX_ENTRIES = 8192
# Of whole records, so that the run at one place stays within a batch or two.
_MAX_RUN_BYTES = 4 << 20


@dataclass(frozen=True)
class FieldSample:
    """Large values are left unread, as `excerpts` says. `values` is None if all are too large."""

    path: Path
    node: Node
    values: list[Any] | None
    first_values: list[Any] | None  # of the first records


@dataclass(frozen=True)
class Sample:
    num_records: int | None  # None where counting would take a pass over the data
    sizes: Sizes
    indices: list[int]  # each field's values are those of a prefix of these records
    fields: list[FieldSample]
    is_spread: bool  # over the whole snapshot, as opposed to taken from its start


def take_sample(source: Source, *, max_fields: int, num_first: int, max_bytes: int) -> Sample:
    """A sample of the first `max_fields` fields. The same data always gives the same sample."""
    fields = list(leaves(source.root))[:max_fields]
    affordable = _MAX_INDEX_ENTRIES // max(sum(1 for _ in leaves(source.root)), 1)
    sizes = source.stored.sizes(min(max(affordable // _MAX_PLACES, 1), _MAX_MEASURED_SHARDS))
    if source.is_computed or not source.can_seek:
        return _sample_start(source, fields, sizes, num_first, max_bytes)
    num_places = min(max(affordable, 1), _MAX_PLACES)
    record_bytes = max(source.mean_record_bytes(), 1)
    run = min(MAX_RECORDS // num_places, _MAX_RUN_BYTES // record_bytes)
    indices = _spread_indices(len(source), num_places, max(run, 1))
    field_bytes = min(max_bytes // max(len(fields), 1), _MAX_FIELD_BYTES)
    # A view may have fewer or larger records than the snapshot that the sizes are of.
    total_bytes = max(sum(raw for _, raw in sizes.fields.values()), 1)
    sampled = {}
    for path, node in fields:
        _, raw_bytes = sizes.fields.get(source.stored_path(path), (0, 0))
        mean_bytes = max(raw_bytes * record_bytes // total_bytes, 1)
        if mean_bytes >= _LARGE_VALUE_BYTES and (is_numeric_tensor(node) or is_string(node)):
            chosen = indices[:_MAX_LARGE_VALUES].tolist()
            sampled[path] = [source.open_tensor(index, path) for index in chosen]
        elif count := min(field_bytes // mean_bytes, len(indices)):
            only = Selected(source, [path])
            (sampled[path],) = _by_field(only, only.to_records(only.take(indices[:count])))
    first = {}
    if sampled:
        shown = Selected(source, list(sampled))
        records = list(first_records(shown, num_first, _MAX_SHOWN_ITEMS))
        first = dict(zip(sampled, _by_field(shown, records), strict=True))
    samples = [FieldSample(path, node, sampled.get(path), first.get(path)) for path, node in fields]
    return Sample(len(source), sizes, indices.tolist(), samples, is_spread=True)


def _spread_indices(length: int, num_places: int, run: int) -> Array:
    """Runs of records from all over, ordered so that every prefix is spread out too.

    The places are random, since evenly spaced ones could fall in step with the data.
    """
    rng = random.Random(0)
    if length <= num_places * run:
        return np.array(rng.sample(range(length), length), np.int64)
    slack = length // num_places - run + 1
    starts = [place * length // num_places + rng.randrange(slack) for place in range(num_places)]
    rng.shuffle(starts)
    return (np.arange(run)[:, None] + starts).reshape(-1)


def _by_field(source: Source, records: list[Any]) -> list[list[Any]]:
    """Each field's values."""
    rows = [list(field_values(source.root, record)) for record in records]
    return [[row[position] for row in rows] for position, _ in enumerate(leaves(source.root))]


def _sample_start(
    source: Source, fields: list[tuple[Path, Node]], sizes: Sizes, num_first: int, max_bytes: int
) -> Sample:
    """Where a record costs a pass over those before it, or a call of a function."""
    if fields:
        source = Selected(source, [path for path, _ in fields])
    records: list[Any] = []
    num_records, budget = len(source) if source.can_seek else None, max_bytes
    stop = _MAX_COMPUTED_RECORDS if source.is_computed else None
    if stop is not None and num_records is not None:
        stop = min(stop, num_records)
    for piece in source.scan(0, stop):
        if len(records) == MAX_RECORDS or budget <= 0:
            break
        part = next(cut(piece, budget, MAX_RECORDS - len(records)))
        records += source.to_records(part)
        budget -= size_bytes(part)
        if len(part) < len(piece):
            break
    else:
        if len(records) != stop:
            num_records = len(records)
    samples = [
        FieldSample(path, node, values, values[:num_first])
        for (path, node), values in zip(fields, _by_field(source, records), strict=True)
    ]
    return Sample(num_records, sizes, list(range(len(records))), samples, is_spread=False)
