"""Columns as the bytes of a record file."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain, pairwise
from typing import Any

import google_crc32c
import numpy as np

from snapshot._formats.protobuf_wire import (
    MAX_MESSAGE_BYTES,
    number_field,
    prefix,
    sized_field,
    varint,
)
from snapshot._formats.tensorflow.spec.checksums import checksum, mask
from snapshot._formats.tensorflow.spec.element_spec import NONE, stored_fields
from snapshot._formats.tensorflow.spec.record_cutter import LENGTH
from snapshot._formats.tensorflow.spec.snappy_blocks import snappy
from snapshot._formats.tensorflow.spec.tensors import shape_field, tensor_header
from snapshot._formats.tensorflow.spec.variants import RAGGED_OPENING, SPARSE_OPENING
from snapshot._model.columns import Column, Items, Lists, array_of, children_of, lists_of
from snapshot._model.columns.conform import conform
from snapshot._model.columns.layout import Tensors, pack_tensors, unpack_tensors
from snapshot._model.types import Field, ListOf, Node, Struct, Unknown, describe
from snapshot._model.types.dtypes import VARIANT_CODE, Array, DType, as_bytes
from snapshot._model.types.mismatch import Path, describe_path
from snapshot.errors import LimitError, UnsupportedError

EMPTY_WHEN_PACKED = "an empty numeric tensor from version 1 with snappy; use version 2"
_MAX_HEADER_BYTES = 512
_FIRST_SMALL_CODE = 24  # float8, float4, int4 and int2 have the DataTypes from here on


def refuse(path: Path, what: str) -> UnsupportedError:
    return UnsupportedError(f"{describe_path(path)}: TensorFlow cannot load {what}")


def tensorflow_type(node: Node, path: Path = ()) -> Node:
    """The nearest type that TensorFlow has: a list becomes a tensor, or a ragged one."""
    if node == NONE:
        return node
    if node.nullable:
        raise refuse(path, "a null; fill it in, or leave the field out")
    if isinstance(node, Struct):
        members = node.members.items()
        return Struct(node.names, tuple(tensorflow_type(c, (*path, key)) for key, c in members))
    if isinstance(node, Unknown):
        raise refuse(path, "values of unknown type; give their type in schema=")
    field = node if isinstance(node, Field) else _list_type(node, path)
    if not field.item.is_number and field.item.kind not in ("text", "bytes"):
        raise refuse(path, f"{field.dtype}; store it as numbers or text")
    if field.ragged_rank and field.item.code >= _FIRST_SMALL_CODE:
        raise refuse(path, f"a ragged tensor of {field.dtype}")
    return field


def _list_type(node: ListOf, path: Path) -> Field:
    item = node.item if node.item == NONE else tensorflow_type(node.item, path)
    if isinstance(item, Field) and item.fixed_shape is not None:
        return Field(item.dtype, (None, *item.fixed_shape))
    if isinstance(item, Field) and item.shape is not None:
        is_ragged_list = isinstance(node.item, ListOf) and item.ragged_rank
        if is_ragged_list or (item.is_dense and None not in item.shape[1:]):
            return Field(item.dtype, (None, *item.shape), ragged_rank=item.ragged_rank + 1)
    raise refuse(path, f"a {describe(node)}")


def stored_codes(root: Node) -> dict[Path, int]:
    """The DataType of each component of a `tensorflow_type`, in stored order."""
    return {
        path: node.item.code if isinstance(node, Field) and node.is_dense else VARIANT_CODE
        for path, node in stored_fields(root, by_key=True)
    }


@dataclass(frozen=True)
class _Component:
    """One tensor for each record, as its shape and its `tensor_content`."""

    path: Path
    code: int
    is_numeric: bool
    shapes: Sequence[tuple[int, ...]]
    contents: Sequence[Any]

    def headers(self) -> list[bytes]:
        """What makes each content a TensorProto."""
        sizes = map(len, self.contents)
        return [tensor_header(self.code, *pair) for pair in zip(self.shapes, sizes, strict=True)]

    def protos(self) -> list[bytes]:
        return [a + b for a, b in zip(self.headers(), self.contents, strict=True)]


def _string_content(strings: Sequence[bytes]) -> bytes:
    return b"".join([*(varint(len(string)) for string in strings), *strings])


def _components(node: Node, column: Column, path: Path) -> Iterator[_Component]:
    if isinstance(node, Struct):
        children = dict(zip(node.members, children_of(column), strict=True))
        for key in sorted(children):
            yield from _components(node.members[key], children[key], (*path, key))
    elif isinstance(field := tensorflow_type(node, path), Field):
        if field.is_dense:
            yield _dense(field, conform(column, node, field), path)
        elif isinstance(node, ListOf):
            yield _variants(field, _ragged_parts(field, node, column), path)
        else:
            yield _variants(field, children_of(column), path)


def _ragged_parts(field: Field, node: Node, column: Column) -> list[Column]:
    """The columns of `field.parts`, from that of nested lists."""
    levels: list[Column] = []
    bounds, row_type = lists_of(column).offsets, Field(field.dtype, field.parts[0].shape)
    for _ in range(field.ragged_rank):
        assert isinstance(node, ListOf)
        node, column = node.item, lists_of(column).items
        if isinstance(node, ListOf):
            offsets = lists_of(column).offsets
        else:
            shapes = array_of(unpack_tensors(row_type, conform(column, node, row_type)).shapes)
            offsets = np.append(0, shapes[:, 0].cumsum())
        splits = [offsets[a : b + 1] - offsets[a] for a, b in pairwise(bounds.tolist())]
        levels.append(Lists(bounds + np.arange(len(bounds)), np.concatenate(splits)))
        bounds = offsets[bounds]
    inner = [size or 0 for size in (row_type.shape or ())[1:]]
    shapes = np.column_stack([np.diff(bounds), np.tile(inner, (len(bounds) - 1, 1))])
    items = unpack_tensors(row_type, conform(column, node, row_type)).items
    values = Tensors(shapes.astype(np.int64), bounds * math.prod(inner), items)
    return [pack_tensors(row_type, values), *levels]


def _dense(field: Field, column: Column, path: Path) -> _Component:
    tensors = unpack_tensors(field, column)
    if isinstance(tensors.shapes, Lists):
        sizes = tensors.shapes.items.tolist()
        shapes = [tuple(sizes[a:b]) for a, b in pairwise(tensors.shapes.offsets.tolist())]
    else:
        shapes = list(map(tuple, tensors.shapes.tolist()))
    contents = _contents(tensors.items, tensors.offsets, field.item)
    return _Component(path, field.item.code, field.item.is_number, shapes, contents)


def _contents(items: Items, offsets: Array, dtype: DType) -> list[Any]:
    if not isinstance(items, Lists):
        data = as_bytes(items).data
        return [data[a:b] for a, b in pairwise((offsets * dtype.numpy.itemsize).tolist())]
    data, edges = as_bytes(items.items).data, items.offsets.tolist()
    lengths = list(map(varint, np.diff(items.offsets).tolist()))
    bounds = pairwise(offsets.tolist())
    return [b"".join([*lengths[a:b], data[edges[a] : edges[b]]]) for a, b in bounds]


def _variants(field: Field, columns: Sequence[Column], path: Path) -> _Component:
    parts = [_dense(part, c, path).protos() for part, c in zip(field.parts, columns, strict=True)]
    contents = []
    for protos in zip(*parts, strict=True):
        tensors = [sized_field(3, proto) for proto in protos]
        if field.sparse:
            items = [SPARSE_OPENING + tensor for tensor in tensors]
        else:
            items = [b"".join([RAGGED_OPENING, *tensors[1:], tensors[0]])]
        contents.append(_string_content(items))
    shapes = [(3,) if field.sparse else ()] * len(contents)
    return _Component(path, VARIANT_CODE, False, shapes, contents)


def encode(node: Node, column: Column, *, version: int, packed: bool) -> Iterator[Any]:
    """The pieces of these records' frames. `packed` is version 1's own use of snappy."""
    components = list(_components(node, column, ()))
    for component in components:
        _check_size(max(map(len, component.contents)), component.path, "a tensor")
    if version == 2:
        rows = zip(*(frames for c in components for frames in _checked_frames(c)), strict=True)
        return chain.from_iterable(rows)
    return _packed_frames(components) if packed else _plain_frames(components)


def _check_size(size: int, path: Path, what: str) -> None:
    if size > MAX_MESSAGE_BYTES - _MAX_HEADER_BYTES:
        raise LimitError(f"{describe_path(path)}: TensorFlow cannot load {what} past 2 GiB")


def _checked_frames(component: _Component) -> tuple[Sequence[Any], ...]:
    """Each frame in three pieces: up to the content, the content, and its checksum."""
    pairs = zip(component.shapes, map(len, component.contents), strict=True)
    openings, header_crcs = zip(*(_opening(component.code, *pair) for pair in pairs), strict=True)
    crcs = np.fromiter(map(google_crc32c.extend, header_crcs, component.contents), np.uint32)
    return openings, component.contents, mask(crcs).astype("<u4").view("V4").tolist()


@lru_cache(maxsize=4096)
def _opening(code: int, shape: tuple[int, ...], size: int) -> tuple[bytes, int]:
    header = tensor_header(code, shape, size)
    length = LENGTH.pack(len(header) + size)
    return length + checksum(length).to_bytes(4, "little") + header, google_crc32c.value(header)


def _plain_frames(components: Sequence[_Component]) -> Iterator[Any]:
    for tensors in zip(
        *(zip(c.headers(), c.contents, strict=True) for c in components), strict=True
    ):
        pieces = []
        for header, content in tensors:
            pieces += [prefix(1, len(header) + len(content)) + header, content]
        size = sum(map(len, pieces))
        _check_size(size, (), "a record of version 1")
        yield LENGTH.pack(size)
        yield from pieces


def _packed_frames(components: Sequence[_Component]) -> Iterator[Any]:
    for component in components:
        if component.is_numeric and not all(map(len, component.contents)):
            raise refuse(component.path, EMPTY_WHEN_PACKED)
    stored = [c if c.is_numeric else replace(c, contents=c.protos()) for c in components]
    for tensors in zip(*(zip(c.shapes, c.contents, strict=True) for c in stored), strict=True):
        _check_size(sum(len(content) for _, content in tensors), (), "a record of version 1")
        listing = b"".join(
            sized_field(1, shape_field(shape) + number_field(3, len(content)))
            for shape, content in tensors
        )
        block = snappy().compress(b"".join(content for _, content in tensors), asbytes=True)
        _check_size(len(block), (), "a record of version 1")
        yield from (LENGTH.pack(len(listing)), listing, LENGTH.pack(len(block)), block)
