"""Python values as columns, in two steps.

`encode` checks one value and copies it into a cell of plain Python objects. It changes nothing
else, so a refused record leaves no trace. `assemble` then turns many cells into a column at once.

When the type loosens, `widened` replaces only the encoders of the fields that changed, and the
cells made so far stay valid. So a loosening costs little more than encoding its record.
"""

import math
import struct
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from snapshot._cached import cached_property
from snapshot._model.columns import Column, Group, Items, Lists, blank, concat, group, offsets_of
from snapshot._model.columns.conform import conform
from snapshot._model.columns.layout import (
    Form,
    Tensors,
    form_of,
    pack_tensors,
    with_nulls,
    wrong_shape,
)
from snapshot._model.columns.strings import encode_string, pack_strings
from snapshot._model.python.arrays import is_array_like
from snapshot._model.python.coerce import as_array, as_composite, to_tensor
from snapshot._model.python.composites import Ragged, Sparse
from snapshot._model.python.infer import infer, join_items
from snapshot._model.types import MAX_RANK, Field, ListOf, Node, Struct, describe, with_nullable
from snapshot._model.types.dtypes import Array, as_bytes
from snapshot._model.types.join import check_keys
from snapshot._model.types.mismatch import Key, Mismatch

# An array this large is not copied: its cell borrows the caller's memory.
BORROWED_BYTES = 4 << 20
# Counted for each cell, so that tiny values are metered too.
_CELL_BYTES = 16
_STRUCT_CODES = {
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "float32": "f",
    "float64": "d",
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
    "bool": "?",
}


@dataclass(slots=True)
class Context:
    """What all the encoders of one record share."""

    # With a given schema, arrays convert to its dtypes if that is exact, and a missing key is None.
    converts: bool
    size_bytes: int = 0  # grows with each cell, and is the caller's to reset


class Encoder(ABC):
    def __init__(self, node: Node, context: Context) -> None:
        self.node = node
        self._context = context

    @abstractmethod
    def encode(self, value: Any) -> Any:
        """The value's cell, which is None only for None, or a `Mismatch`."""

    @abstractmethod
    def assemble(self, cells: Sequence[Any]) -> Column: ...

    def type_of(self, value: Any) -> Node:
        """The type of a refused value, in which the parts that were fine keep their own node."""
        return infer(value)

    def widened(self, node: Node) -> "Encoder":
        """An encoder for a join of this type, which also assembles the cells of this one."""
        if node is self.node:
            return self
        if node.nullable:
            return _Nullable(node, self._context, self.widened(with_nullable(node, False)))
        later = encoder_for(node, self._context)
        return later if node == self.node else _Widened(self, later)

    def _type_if_refused(self, value: Any) -> Node:
        try:
            self.encode(value)
        except Mismatch:
            return self.type_of(value)
        return self.node

    def _refuse(self, value: Any) -> Mismatch:
        if value is None:
            return Mismatch("it is None, but not nullable")
        return Mismatch(f"expected {describe(self.node)}, got {type(value).__name__}")


def encoder_for(node: Node, context: Context) -> Encoder:
    if node.nullable:
        return _Nullable(node, context)
    if isinstance(node, Struct):
        return _Struct(node, context)
    if isinstance(node, ListOf):
        return _List(node, context)
    if not isinstance(node, Field):
        return _Unknown(node, context)
    if not node.is_dense:
        return _Composite(node, context)
    if form_of(node) is Form.STACKED:
        is_plain_scalar = not node.shape and node.dtype in _STRUCT_CODES
        return _Scalar(node, context) if is_plain_scalar else _Stacked(node, context)
    return _String(node, context) if form_of(node) is Form.STRING else _Varying(node, context)


class _Unknown(Encoder):
    def encode(self, value: Any) -> Any:
        raise self._refuse(value)

    def widened(self, node: Node) -> Encoder:
        return self if node is self.node else encoder_for(node, self._context)  # it made no cells

    def assemble(self, cells: Sequence[Any]) -> Column:
        return blank(0)


class _Later(NamedTuple):
    cell: Any


class _Widened(Encoder):
    """The cells of a narrower type, followed by marked ones of the present type."""

    def __init__(self, earlier: Encoder, later: Encoder) -> None:
        super().__init__(later.node, later._context)
        self._earlier = earlier
        self._later = later

    def encode(self, value: Any) -> Any:
        return _Later(self._later.encode(value))

    def type_of(self, value: Any) -> Node:
        return self._later.type_of(value)

    def widened(self, node: Node) -> Encoder:
        if node is self.node or node.nullable:
            return super().widened(node)
        return _Widened(self._earlier, self._later.widened(node))

    def assemble(self, cells: Sequence[Any]) -> Column:
        count = bisect_left(cells, True, key=lambda cell: type(cell) is _Later)
        later = self._later.assemble([marked.cell for marked in cells[count:]])
        if not count:
            return later
        earlier = conform(self._earlier.assemble(cells[:count]), self._earlier.node, self.node)
        return concat([earlier, later])


class _Nullable(Encoder):
    def __init__(self, node: Node, context: Context, values: Encoder | None = None) -> None:
        super().__init__(node, context)
        self._values = values or encoder_for(with_nullable(node, False), context)

    def encode(self, value: Any) -> Any:
        self._context.size_bytes += _CELL_BYTES
        return None if value is None else self._values.encode(value)

    def type_of(self, value: Any) -> Node:
        return self._values.type_of(value)

    def widened(self, node: Node) -> Encoder:
        if node is self.node:
            return self
        return _Nullable(node, self._context, self._values.widened(with_nullable(node, False)))

    def assemble(self, cells: Sequence[Any]) -> Column:
        valid = np.array([cell is not None for cell in cells], bool)
        return with_nulls(valid, self._values.assemble([c for c in cells if c is not None]))


class _Struct(Encoder):
    def __init__(self, node: Struct, context: Context, children: Sequence[Encoder] = ()) -> None:
        super().__init__(node, context)
        self._names = node.names
        self._keys = node.members
        self._type = tuple if node.names is None else dict
        self._children = children or [encoder_for(child, context) for child in node.children]
        self._members = [(k, c.encode) for k, c in zip(self._keys, self._children, strict=True)]

    def encode(self, value: Any) -> Any:
        if type(value) is not self._type or len(value) != len(self._members):
            value = self._with_every_key(value)
        self._context.size_bytes += _CELL_BYTES
        cells = []
        for key, encode in self._members:
            try:
                member = value[key]
            except KeyError:
                self._with_every_key(value)  # names this key, or the one that took its place
                raise
            try:
                cells.append(encode(member))
            except Mismatch as mismatch:
                mismatch.within(key)
                raise
        return tuple(cells)

    @cached_property
    def _nulls(self) -> dict[Key, None]:
        return {key: None for key, child in self._keys.items() if child.nullable}

    def _with_every_key(self, value: Any) -> Any:
        if not isinstance(value, tuple if self._type is tuple else Mapping):
            raise self._refuse(value)
        if self._context.converts and isinstance(value, Mapping):
            value = self._nulls | dict(value)
        check_keys(self._keys, range(len(value)) if isinstance(value, tuple) else value.keys())
        return value

    def type_of(self, value: Any) -> Node:
        if self._context.converts and self._type is dict and isinstance(value, Mapping):
            value = dict.fromkeys(self._keys) | dict(value)  # the bound has allowed these nulls
        try:
            self._with_every_key(value)
        except Mismatch:
            return infer(value)
        children = []
        for key, child in zip(self._keys, self._children, strict=True):
            try:
                children.append(child._type_if_refused(value[key]))
            except Mismatch as mismatch:
                mismatch.within(key)
                raise
        return Struct(self._names, tuple(children))

    def widened(self, node: Node) -> Encoder:
        if node is self.node or node.nullable or not isinstance(node, Struct):
            return super().widened(node)
        pairs = zip(self._children, node.children, strict=True)
        return _Struct(node, self._context, [child.widened(wider) for child, wider in pairs])

    def assemble(self, cells: Sequence[Any]) -> Column:
        members = [[cell[position] for cell in cells] for position in range(len(self._children))]
        children = zip(self._children, members, strict=True)
        return group([child.assemble(member) for child, member in children], len(cells))


class _List(Encoder):
    def __init__(self, node: ListOf, context: Context, items: Encoder | None = None) -> None:
        super().__init__(node, context)
        self._items = items or encoder_for(node.item, context)

    def encode(self, value: Any) -> Any:
        if not isinstance(value, list):
            if not is_array_like(value) or not as_array(value).ndim:
                raise self._refuse(value)
            value = as_array(value)
        self._context.size_bytes += _CELL_BYTES * (1 + len(value))
        return tuple(map(self._items.encode, value))

    def type_of(self, value: Any) -> Node:
        if isinstance(value, list) and _holds_structs(self.node):
            return ListOf(join_items(map(self._items._type_if_refused, value)))
        return infer(value)

    def widened(self, node: Node) -> Encoder:
        if node is self.node or node.nullable or not isinstance(node, ListOf):
            return super().widened(node)
        return _List(node, self._context, self._items.widened(node.item))

    def assemble(self, cells: Sequence[Any]) -> Column:
        offsets = offsets_of(np.fromiter(map(len, cells), np.int64, len(cells)))
        return Lists(offsets, self._items.assemble(list(chain.from_iterable(cells))))


def _holds_structs(node: Node) -> bool:
    return _holds_structs(node.item) if isinstance(node, ListOf) else isinstance(node, Struct)


class _Tensor(Encoder):
    def __init__(self, field: Field, context: Context) -> None:
        super().__init__(field, context)
        self._field = field
        self._item = field.item
        self._dtype = field.item.numpy

    def _to_tensor(self, value: Any) -> Array:
        tensor = to_tensor(value, self._item, self._context.converts)
        if isinstance(value, list) and not value and self._field.shape:  # `[]` has any rank
            tensor = tensor.reshape(0, *(size or 0 for size in self._field.shape[1:]))
        _check_shape(self._field, tensor.shape)
        return tensor

    def _content(self, tensor: Array) -> Any:
        self._context.size_bytes += _CELL_BYTES + tensor.nbytes
        return tensor.tobytes() if tensor.nbytes < BORROWED_BYTES else as_bytes(tensor).data

    def _join(self, contents: Sequence[Any]) -> Array:
        joined = contents[0] if len(contents) == 1 else b"".join(contents)
        return np.frombuffer(joined, np.uint8).view(self._dtype)


def _check_shape(field: Field, shape: tuple[int | None, ...]) -> None:
    if field.shape is None:
        if len(shape) > MAX_RANK:
            raise Mismatch(f"a tensor has at most {MAX_RANK} dimensions")
    elif len(shape) != len(field.shape) or any(
        None not in sizes and sizes[0] != sizes[1] for sizes in zip(shape, field.shape, strict=True)
    ):
        raise wrong_shape(field, shape)


class _Stacked(_Tensor):
    def __init__(self, field: Field, context: Context) -> None:
        super().__init__(field, context)
        self._shape = field.fixed_shape or ()

    def encode(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.dtype == self._dtype and value.shape == self._shape:
            return self._content(value)
        return self._content(self._to_tensor(value))

    def assemble(self, cells: Sequence[Any]) -> Column:
        return self._join(cells).reshape(len(cells), *self._shape)


class _Scalar(_Stacked):
    """Skips making an array of each number."""

    def __init__(self, field: Field, context: Context) -> None:
        super().__init__(field, context)
        self._pack = struct.Struct(f"<{_STRUCT_CODES[field.dtype]}").pack
        python_type = {"bool": bool, "int": int, "float": float}[field.item.kind]
        # A float32 would pass through a double, which can change the bits of a NaN.
        self._packed = {python_type} | ({self._dtype.type} - {np.float32})

    def encode(self, value: Any) -> Any:
        self._context.size_bytes += _CELL_BYTES
        if type(value) in self._packed:
            try:
                return self._pack(value)
            except (struct.error, OverflowError):
                pass  # the general path says why
        elif type(value) is self._dtype.type:
            return value.tobytes()
        return super().encode(value)


class _String(_Tensor):
    def __init__(self, field: Field, context: Context) -> None:
        super().__init__(field, context)
        self._is_text = field.item.kind == "text"

    def encode(self, value: Any) -> Any:
        if self._is_text and type(value) is str and value.isascii():
            data = value.encode()
        elif isinstance(value, str | bytes):
            data = encode_string(value, self._item)
        else:
            data = encode_string(self._to_tensor(value).item(), self._item)
        self._context.size_bytes += _CELL_BYTES + len(data)
        return data

    def assemble(self, cells: Sequence[Any]) -> Column:
        return pack_strings(cells)


class _Varying(_Tensor):
    """Tensors that vary in shape, or hold strings. A cell is a shape and a content."""

    def __init__(self, field: Field, context: Context) -> None:
        super().__init__(field, context)
        self._is_vector = field.shape == (None,) and not field.item.is_string

    def encode(self, value: Any) -> Any:
        is_array = type(value) is np.ndarray
        if self._is_vector and is_array and value.dtype == self._dtype and value.ndim == 1:
            return value.shape, self._content(value)
        tensor = self._to_tensor(value)
        if not self._item.is_string:
            return tensor.shape, self._content(tensor)
        strings = [encode_string(item, self._item) for item in tensor.flat]
        self._context.size_bytes += _CELL_BYTES * (1 + len(strings)) + sum(map(len, strings))
        return tensor.shape, strings

    def assemble(self, cells: Sequence[Any]) -> Column:
        shapes, contents = [cell[0] for cell in cells], [cell[1] for cell in cells]
        ranks = np.fromiter(map(len, shapes), np.int64, len(cells))
        sizes = Lists(offsets_of(ranks), np.fromiter(chain.from_iterable(shapes), np.int64))
        offsets = offsets_of(np.fromiter(map(math.prod, shapes), np.int64, len(cells)))
        items: Items
        if self._item.is_string:
            items = pack_strings(list(chain.from_iterable(contents)))
        else:
            items = self._join(contents)
        return pack_tensors(self._field, Tensors(sizes, offsets, items))


class _Composite(Encoder):
    def __init__(self, field: Field, context: Context) -> None:
        super().__init__(field, context)
        self._field = field
        self._parts = [_Varying(part, context) for part in field.parts]

    def encode(self, value: Any) -> Any:
        field, composite = self._field, as_composite(value)
        if field.sparse and isinstance(composite, Sparse):
            _check_shape(field, tuple(composite.dense_shape.tolist()))
            parts = [composite.indices, composite.values, composite.dense_shape]
        elif field.ragged_rank and isinstance(composite, Ragged):
            parts = [composite.flat_values, *composite.nested_row_splits]
            if len(parts) != len(self._parts):
                raise Mismatch(f"expected ragged_rank {field.ragged_rank}, got {len(parts) - 1}")
            ragged_sizes = [None] * field.ragged_rank
            _check_shape(field, (len(composite), *ragged_sizes, *parts[0].shape[1:]))
        else:
            raise self._refuse(value)
        if not parts[at := int(field.sparse)].size:  # `[]` has no dtype of its own
            parts[at] = np.empty(
                parts[at].shape, object if field.item.is_string else field.item.numpy
            )
        return tuple(encoder.encode(part) for encoder, part in zip(self._parts, parts, strict=True))

    def assemble(self, cells: Sequence[Any]) -> Column:
        parts = enumerate(self._parts)
        return Group(tuple(part.assemble([cell[n] for cell in cells]) for n, part in parts))
