"""Telling what kind of data a caller has handed over."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapshot._api.read.snapshot import Snapshot
from snapshot._api.tables import OpenTable
from snapshot._model.python.intake import Typed
from snapshot._model.python.tabular import is_tabular
from snapshot._model.types import Node
from snapshot._model.types.attrs import Attrs, join_attrs
from snapshot._model.types.field_attrs import field_attrs, with_field_attrs
from snapshot._model.types.mismatch import Mismatch, Path, describe_path


@dataclass(frozen=True)
class Feed:
    """Records that a source format has already turned into columns."""

    batches: Iterator[Typed]
    attrs: dict[str, Any] | None
    field_attrs: Mapping[Path, Attrs]

    def columns(self, known: Node) -> Iterator[Typed]:
        """The batches, in which a field has its attrs unless they dispute those in `known`."""
        offered = dict(self.field_attrs)
        for path, attrs in field_attrs(known).items():
            try:
                join_attrs(attrs, offered.get(path, attrs))
            except Mismatch as mismatch:
                del offered[path]
                outcome = "it keeps the attrs that it has, which may not describe the new records"
                warnings.warn(f"{describe_path(path)}: {mismatch.reason}; {outcome}", stacklevel=2)
        return ((with_field_attrs(node, offered), column) for node, column in self.batches)


def check_records(records: Any) -> None:
    """Refuse what `write` would misread."""
    if isinstance(records, Feed):
        return
    is_iterable = isinstance(records, Iterable) or hasattr(records, "__getitem__")
    if isinstance(records, str | bytes) or not (is_iterable or is_tabular(records)):
        raise TypeError(f"expected records, columns or a table, not {type(records).__name__}")
    if _iterates_over_names(records):
        raise TypeError(
            f"iterating a {type(records).__name__} gives only its members' names; to store them "
            "as columns, pass {name: group[name] for name in group}"
        )
    if isinstance(records, tuple) and all(isinstance(r, np.ndarray) and r.ndim for r in records):
        lengths, shapes = {len(array) for array in records}, {array.shape for array in records}
        if len(lengths) == 1 and len(shapes) > 1:
            raise TypeError(
                "this tuple could be records or columns; pass records as a list, and columns "
                "as a dict or as zip(*columns)"
            )


def _iterates_over_names(data: Any) -> bool:
    """Whether it acts like a dict without being a `Mapping`, as a Zarr group does."""
    if isinstance(data, Mapping | Iterator) or is_tabular(data):
        return False
    if not all(hasattr(type(data), name) for name in ("keys", "__getitem__", "__iter__")):
        return False
    first = next(iter(data), None)
    return isinstance(first, str) and first in data.keys()  # noqa: SIM118


def attrs_of(data: Any) -> dict[str, Any] | None:
    """The attrs that come with the data, if it is of a kind that has any."""
    if isinstance(data, OpenTable) and isinstance(data.data, Snapshot):
        return data.data.attrs
    return data.attrs if isinstance(data, Snapshot | Feed | OpenTable) else None
