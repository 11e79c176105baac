"""Ruling out zones of records, by what their statistics guarantee."""

import operator
import re
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import compress
from typing import TypeGuard

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from snapshot._arrow.builders import Member
from snapshot._arrow.expressions import Names, result_type
from snapshot._arrow.scalars import has_arrow_type
from snapshot._formats.statistics import FieldStatistics
from snapshot._model.types import Field, Node
from snapshot._model.types.dtypes import Array

_BRANCHES = 4
_ANYTHING = pc.scalar(True)
_NAN_CONSTANT = re.compile(r"\bnan\b")


def has_order(node: Node) -> TypeGuard[Field]:
    """Whether Arrow compares the node's values as their statistics do."""
    if not isinstance(node, Field) or node.shape != () or not node.is_dense:
        return False
    return node.item.kind != "complex" and has_arrow_type(node.item)


def possible_zones(
    expression: pc.Expression,
    schema: pa.Schema,
    starts: Array,
    fields: Mapping[Names, tuple[Field, FieldStatistics]],
) -> Array:
    """For each zone, whether the expression may be true of a record in it.

    Asking Arrow about one zone costs about as much as reading a small column of it. So zones are
    judged in groups, and a group is split only if it can be neither dropped nor kept as a whole.
    """
    possible = np.ones(len(starts) - 1, bool)
    if _NAN_CONSTANT.search(str(expression)):
        return possible  # Arrow orders NaN against the bounds as if it were a number
    schema = pa.schema(map(_plain, schema))
    try:
        bounds = [
            _Bounds(names, schema, *found, np.diff(starts)) for names, found in fields.items()
        ]
        groups = [np.arange(len(possible))]
        while groups:
            anywhere = _may_hold(expression, schema, ([b.hull(g) for b in bounds] for g in groups))
            for group in compress(groups, ~anywhere):
                possible[group] = False
            groups = [group for group in compress(groups, anywhere) if len(group) > 1]
            everywhere = _may_hold(
                expression, schema, ([b.core(g) for b in bounds] for g in groups)
            )
            groups = [
                part
                for group in compress(groups, ~everywhere)
                for part in np.array_split(group, min(_BRANCHES, len(group)))
            ]
    except pa.ArrowException:
        pass  # Arrow cannot order some type, or compare it with a constant; reading will decide
    return possible


class _Bounds:
    """What one field's statistics guarantee of groups of zones."""

    def __init__(
        self, names: Names, schema: pa.Schema, node: Field, found: FieldStatistics, sizes: Array
    ) -> None:
        self._field = pc.field(*names)
        build = Member(Field(node.dtype)).build
        values = pa.concat_arrays([build(found.minimum), build(found.maximum)])
        self._values = values.cast(result_type(self._field, schema), safe=False)
        ranks = pc.rank(values, tiebreaker="dense").to_numpy()
        self._lows, self._highs = np.split(ranks, 2)
        self._is_null = found.null_count == sizes
        self._is_bounded = found.has_bounds & ~found.has_nan & ~self._is_null
        self._may_be_null = found.null_count != 0

    def hull(self, zones: Array) -> pc.Expression:
        """True of every record in the zones."""
        with_values = zones[~self._is_null[zones]]
        if not len(with_values):
            return self._field.is_null()
        if not self._is_bounded[with_values].all():
            return _ANYTHING
        low = with_values[self._lows[with_values].argmin()]
        high = with_values[self._highs[with_values].argmax()]
        return self._between(low, high, self._may_be_null[zones].any())

    def core(self, zones: Array) -> pc.Expression | None:
        """What each of the zones leaves possible. None if they have nothing in common."""
        if self._is_null[zones].any():
            return self._field.is_null() if self._may_be_null[zones].all() else None
        zones = zones[self._is_bounded[zones]]
        if not len(zones):
            return _ANYTHING
        low, high = zones[self._lows[zones].argmax()], zones[self._highs[zones].argmin()]
        if self._lows[low] > self._highs[high]:
            return None
        return self._between(low, high, self._may_be_null[zones].all())

    def _between(self, low: int, high: int, or_null: bool) -> pc.Expression:
        """From the minimum of one zone to the maximum of another."""
        above = self._field >= self._values[low]
        below = self._field <= self._values[len(self._lows) + high]
        if or_null:
            return (above | self._field.is_null()) & (below | self._field.is_null())
        return above & below


def _may_hold(
    expression: pc.Expression, schema: pa.Schema, cases: Iterable[list[pc.Expression | None]]
) -> Array:
    """For each list of guarantees, whether the expression can be true. None rules it out."""
    guarantees = [
        None if any(part is None for part in case) else reduce(operator.and_, case)
        for case in cases
    ]
    known = {str(n): guarantee for n, guarantee in enumerate(guarantees) if guarantee is not None}
    may_hold = np.zeros(len(guarantees), bool)
    if known:
        # Arrow applies guarantees only to the files of a data set. It opens none of these.
        files = ds.FileSystemDataset.from_paths(
            list(known), schema, ds.IpcFileFormat(), LocalFileSystem(), list(known.values())
        )
        may_hold[[int(file.path) for file in files.get_fragments(expression)]] = True
    return may_hold


def _plain(field: pa.Field) -> pa.Field:
    """Without dictionaries, to which Arrow applies no bounds."""
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct(map(_plain, field.type)))
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
