"""Finding the records that `filter` keeps."""

from collections.abc import Callable
from typing import Any

import numpy as np

from snapshot._api.read.arguments import as_mask, as_paths
from snapshot._formats.source import Source
from snapshot._model.python.tabular import is_instance
from snapshot._model.types.dtypes import Array
from snapshot._text import quote
from snapshot._views.select import Selected


def find_matches(source: Source, condition: Any, reads: Any) -> Array:
    if callable(condition):
        if reads is not None:
            names = [reads] if isinstance(reads, str | int | tuple) else list(reads)
            source = Selected(source, as_paths("reads", names))
        return _by_function(source, condition)
    if not is_instance(condition, "pyarrow.compute.Expression"):
        raise TypeError(
            "filter takes a pyarrow.compute expression, such as pc.field('label') == 3, or a "
            f"function, not {quote(condition)}; for a mask, use subset"
        )
    if reads is not None:
        raise TypeError("reads= is for a function; an expression names its own fields")
    from snapshot._arrow.expressions import check_filter
    from snapshot._views.query import Table

    table = Table(source)
    check_filter(condition, table.schema)
    return table.matches(condition)


def _by_function(source: Source, function: Callable[[Any], Any]) -> Array:
    found, start = [np.empty(0, np.int64)], 0
    for piece in source.scan():
        mask = as_mask(function(source.to_columns(piece)), len(piece))
        found.append(np.flatnonzero(mask) + start)
        start += len(piece)
    return np.concatenate(found)
