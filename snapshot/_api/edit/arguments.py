"""Checking the fields, records and values that an edit is given."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from snapshot._api.options import text
from snapshot._api.read import arguments
from snapshot._api.read.filtering import find_matches
from snapshot._api.read.snapshot import Snapshot, source_of
from snapshot._api.tables import arrow_column
from snapshot._formats.native import top_names
from snapshot._formats.source import Source
from snapshot._model import columns
from snapshot._model.columns import Column
from snapshot._model.columns.conform import conform
from snapshot._model.columns.selection import node_at, project, select
from snapshot._model.python.intake import Intake
from snapshot._model.python.tabular import is_instance, is_tabular
from snapshot._model.types import Node, Unknown, describe
from snapshot._model.types.dtypes import Array
from snapshot._model.types.join import join, keep_dtype
from snapshot._model.types.mismatch import Mismatch
from snapshot._text import quote
from snapshot.errors import SchemaError


def field_names(call: str, root: Node) -> tuple[str, ...]:
    names = top_names(root)
    if names is None:
        found = "there are none yet" if root == Unknown() else f"each is {describe(root)}"
        raise SchemaError(f"{call} needs records that are dicts, but {found}")
    return names


def existing_fields(call: str, root: Node, fields: Iterable[Any]) -> list[str]:
    field_names(call, root)
    paths = arguments.as_paths(call, fields)
    for path in paths:
        node_at(root, path)  # names a field that is not there
        if len(path) != 1:
            reason = f"{call} works on whole top-level fields, unlike {quote(path)}"
            raise ValueError(f"{reason}; to change what is in one, use add_fields(replace=True)")
    return [str(name) for (name,) in paths]


def new_names(root: Node, names: Mapping[str, str]) -> dict[str, str]:
    """Those of the renamings that change anything."""
    if not isinstance(names, Mapping):
        raise TypeError(f"rename_fields takes a dict from old names to new, not {quote(names)}")
    olds = existing_fields("rename_fields", root, names)
    renamed = dict(zip(olds, (text("a name", new) for new in names.values()), strict=True))
    taken = set(field_names("rename_fields", root)) - renamed.keys()
    for new in renamed.values():
        if new in taken:
            raise SchemaError(f"the name {quote(new)} is taken")
        taken.add(new)
    return {old: new for old, new in renamed.items() if old != new}


def check_added(added: Node, taken: Collection[str]) -> None:
    if added == Unknown():
        return
    if not (names := top_names(added)):
        example = "such as {'score': scores}"
        raise SchemaError(f"new fields come in a dict, {example}, not as {describe(added)}")
    for name in names:
        if name in taken:
            raise SchemaError(f"the name {quote(name)} is taken; to replace it, pass replace=True")


def chosen_records(source: Source, rows: Any) -> Array:
    """What `subset` takes, or an expression, as indices that ascend."""
    if is_instance(rows, "pyarrow.compute.Expression"):
        return find_matches(source, rows, None)
    if callable(rows) or isinstance(rows, int | np.integer | str | Snapshot):
        kinds = "indices, a mask, a slice, a range or a pyarrow.compute expression"
        raise TypeError(f"delete takes {kinds}, not {type(rows).__name__}")
    listed = sorted(rows) if isinstance(rows, set | frozenset) else rows
    found = arguments.as_rows("delete", listed, len(source))
    return np.unique(found.between(0, len(found)))


def read_update(source: Source, indices: Any, values: Any) -> tuple[Array, Node, Column]:
    """The indices in ascending order, and their values in a type that also holds the old ones."""
    chosen = arguments.as_rows("update", indices, len(source))
    records = chosen.between(0, len(chosen))
    order = records.argsort(kind="stable")
    if len(repeats := np.flatnonzero(np.diff(records[order]) == 0)):
        raise ValueError(f"record {records[order[repeats[0]]]} is given twice")
    try:
        found, column = _read_values(source.root, values)
        names = existing_fields("update", source.root, field_names("update", found))
        if len(column) != len(records):
            raise ValueError(f"there are {len(records):,} indices, but {len(column):,} values")
        node = join(project(source.root, select((name,) for name in names)), found, keep_dtype)
        column = conform(columns.map_arrays(_native_copy, column), found, node)
    except Mismatch as mismatch:
        raise mismatch.to_error() from None
    return records[order], node, columns.take(column, order)


def _read_values(root: Node, values: Any) -> tuple[Node, Column]:
    if isinstance(values, Snapshot):
        source = source_of(values)
        return source.root, source.read(0, len(source))
    if not (is_tabular(values) or isinstance(values, Mapping)):
        example = "such as {'label': [3, 7]}"
        raise TypeError(f"update takes a dict of columns, {example}, not {quote(values)}")
    return read_columns(values, root)


def read_columns(batch: Any, expected: Node) -> tuple[Node, Column]:
    """A dict of columns or a table. Python's numbers take the dtypes that are `expected`."""
    return Intake(expected, None).read_columns(batch, arrow_column)


def _native_copy(array: Array) -> Array:
    return np.array(
        array, array.dtype if array.dtype.isnative else array.dtype.newbyteorder("="), order="C"
    )
