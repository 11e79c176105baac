"""Turning a batch's column into what the caller gets, with fields of varying size stacked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from snapshot._model.columns import Column
from snapshot._model.columns.layout import unpack_tensors
from snapshot._model.columns.selection import as_path, node_at
from snapshot._model.python.decode import is_stacked, to_values
from snapshot._model.types import Field, Node, Struct, describe, is_numeric_tensor
from snapshot._model.types.dtypes import Array, read_only
from snapshot._model.types.mismatch import Path, describe_path
from snapshot._text import quote


@dataclass(frozen=True)
class Presenter:
    """`to_columns`, with padding, and with a choice of what becomes of arrays and lists."""

    root: Node
    fills: Mapping[Path, Array]
    present_array: Callable[[Array], Any] = read_only
    present_list: Callable[[list[Any]], Any] = list

    def __call__(self, column: Column) -> Any:
        return self._present(self.root, column, ())

    def _present(self, node: Node, column: Any, path: Path) -> Any:
        if isinstance(node, Struct) and not node.nullable:
            return self._present_struct(node, column, path)
        if isinstance(node, Field) and path in self.fills:
            return tuple(map(self.present_array, _pad(node, column, self.fills[path])))
        if is_stacked(node):
            return self.present_array(column)
        return self.present_list(to_values(node, column))

    def _present_struct(self, node: Struct, column: Any, path: Path) -> Any:
        members: dict[Any, Any] = {}
        for number, (key, child) in enumerate(node.members.items()):
            members[key] = self._present(child, column.children[number], (*path, key))
            if node.names is not None and (*path, key) in self.fills:
                members[key], members[f"{key}_mask"] = members[key]
        return tuple(members.values()) if node.names is None else members


def fills_for(root: Node, pad: Any) -> dict[Path, Array]:
    """The value that pads each field, given the caller's `pad=`."""
    if pad is None:
        return {}
    fields = _paddable(root, ())
    if not isinstance(pad, Mapping):
        _check_number(pad)
        pad = dict.fromkeys(fields, pad)
    fills = {}
    for name, value in pad.items():
        node = node_at(root, path := as_path(name))
        if path not in fields:
            raise TypeError(
                "pad is for numeric tensors of one rank and of varying size, outside any list or "
                f"nullable dict, but {describe_path(path)} is {describe(node)}"
            )
        parent = node_at(root, path[:-1])
        if isinstance(parent, Struct) and (mask := f"{path[-1]}_mask") in parent.members:
            raise ValueError(f"pad would add {quote(mask)}, but there is such a field; drop it")
        fills[path] = _as_fill(value, fields[path], path)
    return fills


def _paddable(node: Node, path: Path) -> dict[Path, Field]:
    if isinstance(node, Struct) and not node.nullable:
        found = (_paddable(child, (*path, key)) for key, child in node.members.items())
        return {path: field for fields in found for path, field in fields.items()}
    if is_numeric_tensor(node) and node.item.is_number and None in (node.shape or ()):
        return {path: node}
    return {}


def _check_number(value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"pad is the number to fill with, such as 0, not {quote(value)}")


def _as_fill(value: Any, field: Field, path: Path) -> Array:
    _check_number(value)
    with np.errstate(all="ignore"):
        fill = np.array(value).astype(field.item.numpy)
    if field.item.kind in ("bool", "int"):
        fits = int(fill) == value
    else:
        fits = bool(np.isfinite(fill) == np.isfinite(float(value)))
    if not fits:
        raise ValueError(
            f"{describe_path(path)} is {field.dtype}, which cannot be padded with {value}; "
            "give pad a dict with a value for each field"
        )
    return fill


def _pad(field: Field, column: Any, fill: Array) -> tuple[Array, Array]:
    """The stacked values and their mask. A null has no real items."""
    tensors: Any = unpack_tensors(field, column.items if field.nullable else column)
    shapes = tensors.shapes
    if field.nullable:
        shapes = np.zeros((len(column), shapes.shape[1]), np.int64)
        shapes[np.diff(column.offsets) > 0] = tensors.shapes
    largest = zip(field.shape or (), shapes.max(axis=0).tolist(), strict=True)
    sizes = [found if fixed is None else fixed for fixed, found in largest]
    mask = np.ones((len(shapes), *sizes), bool)
    for axis, positions in enumerate(np.indices(sizes, sparse=True)):
        mask &= positions < shapes[:, axis].reshape(-1, *[1] * len(sizes))
    values = np.full(mask.shape, fill)
    values[mask] = tensors.items
    return values, mask
