"""Dealing records out to shares. Who gets which record must never change."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import xxhash

from snapshot._formats.source import Source
from snapshot._model.columns import Column, Lists, items_of
from snapshot._model.columns.selection import map_field, node_at, project, select
from snapshot._model.types import Field, Node, Unknown, describe
from snapshot._model.types.dtypes import Array, as_bytes
from snapshot._model.types.mismatch import Path, describe_path
from snapshot._views.randomness import mix_bits, random_keys
from snapshot._views.rows import Listed, Rows, shuffled

_DEALT_RECORDS = 1 << 16
_FRACTION_BITS = 53


def split_at_random(length: int, shares: Sequence[float], seed: int) -> list[Rows]:
    """Shares whose sizes are exact, but for rounding."""
    order = shuffled(length, "split", seed)
    ends = [round(end * length) for end in _ends(shares)]
    places = (
        order.between(start, min(start + _DEALT_RECORDS, length))
        for start in range(0, length, _DEALT_RECORDS)
    )
    return _by_owner([_owners(ends, some) for some in places], len(shares))


def split_by_field(source: Source, path: Path, shares: Sequence[float], seed: int) -> list[Rows]:
    """Shares in which a record's place depends on its value of the field, and on nothing else."""
    _check_hashable(node_at(source.root, path), path)
    selection, (key,) = select([path]), random_keys(1, "split by", seed)
    node = project(source.root, selection)
    ends = [round(end * (1 << _FRACTION_BITS)) for end in _ends(shares)]
    owners = []
    for piece in source.scan(0, None, selection):
        hashes = mix_bits(map_field(_hash_values, node, piece, path) + key)
        owners.append(_owners(ends, (hashes >> 64 - _FRACTION_BITS).astype(np.int64)))
    return _by_owner(owners, len(shares))


def _ends(shares: Sequence[float]) -> list[float]:
    """Where each share ends, as a part of the whole."""
    ends = list(accumulate(shares))
    return [end / ends[-1] for end in ends]


def _owners(ends: list[int], places: Array) -> Array:
    return np.searchsorted(ends, places, "right").astype(np.min_scalar_type(len(ends)))


def _by_owner(pieces: list[Array], count: int) -> list[Rows]:
    owners = np.concatenate(pieces or [np.empty(0, np.uint8)])
    return [Listed(np.flatnonzero(owners == owner)) for owner in range(count)]


def _check_hashable(node: Node, path: Path) -> None:
    is_scalar = isinstance(node, Field) and node.shape == () and node.item.kind != "complex"
    if not (is_scalar or isinstance(node, Unknown)):
        raise TypeError(
            f"cannot split by {describe_path(path)}: it is {describe(node)}, "
            "not one real number, time or string"
        )


def _hash_values(node: Node, column: Column) -> Array:
    """Equal numbers hash alike in any width of their dtype, and text hashes as its bytes do."""
    values = items_of(column)
    if isinstance(values, Lists):
        data = as_bytes(values.items).data
        strings = (data[start:stop] for start, stop in pairwise(values.offsets.tolist()))
        return np.fromiter(map(xxhash.xxh3_64_intdigest, strings), np.uint64, len(values))
    if isinstance(node, Field) and node.item.kind == "float":
        with np.errstate(invalid="ignore"):
            numbers = values.astype(np.float64) + 0.0  # which turns -0.0 into 0.0
        bits = np.where(np.isnan(numbers), np.nan, numbers).view(np.uint64)
    else:
        bits = values.reshape(-1).astype(np.int64).view(np.uint64)
    hashes: Array = mix_bits(~bits)  # inverted, since 0 would hash as a null does
    return hashes
