"""A record's type as a `Schema` message.

Names and attrs are stored once per shard. A batch's own type, its layout, leaves them out and
borrows them from the shard's header.
"""

import json
from collections.abc import Iterator

from snapshot._formats.native.spec.frames import checksum
from snapshot._model.types import (
    MAX_DEPTH,
    MAX_NODES,
    ArrowOrigin,
    Field,
    ListOf,
    Node,
    Struct,
    Unknown,
    check_limits,
    too_deep,
)
from snapshot._model.types.dtypes import named_dtype
from snapshot._model.types.field_attrs import field_attrs, with_field_attrs
from snapshot._proto import native_pb2 as pb
from snapshot._text import quote
from snapshot.errors import CorruptError, LimitError, SnapshotError, UnsupportedError


def encode_schema(root: Node, *, as_layout: bool = False) -> pb.Schema:
    schema = pb.Schema(names_checksum=_names_checksum(root) if as_layout else 0)
    _append(schema, root, "", as_layout)
    return schema


def _append(schema: pb.Schema, node: Node, name: str, as_layout: bool) -> None:
    message = schema.nodes.add(name="" if as_layout else name, nullable=node.nullable)
    if isinstance(node, Field | ListOf) and node.origin and not as_layout:
        message.arrow_type, message.arrow_dictionaries = node.origin.type, node.origin.dictionaries
    if isinstance(node, Struct):
        message.kind = pb.Node.TUPLE if node.names is None else pb.Node.DICT
        message.num_children = len(node.children)
        for key, child in node.members.items():
            _append(schema, child, key if isinstance(key, str) else "", as_layout)
    elif isinstance(node, ListOf):
        message.kind, message.num_children = pb.Node.LIST, 1
        _append(schema, node.item, "", as_layout)
    elif isinstance(node, Field):
        message.kind = pb.Node.SPARSE if node.sparse else pb.Node.DENSE
        message.dtype, message.unknown_rank = node.dtype, node.shape is None
        message.shape.extend(-1 if size is None else size for size in node.shape or ())
        if node.attrs and not as_layout:
            message.attrs_json = json.dumps(node.attrs)
        if node.ragged_rank:
            message.kind = pb.Node.RAGGED
            message.ragged_rank, message.splits_dtype = node.ragged_rank, node.splits_dtype


def decode_schema(schema: pb.Schema, path: str, *, names_from: Node | None = None) -> Node:
    """The type in a schema or, given the header's type in `names_from`, in a layout."""
    try:
        if len(schema.nodes) > MAX_NODES:
            raise LimitError(f"the schema has more than {MAX_NODES} fields, which is the limit")
        messages = iter(schema.nodes)
        _, root = _take_node(messages, names_from, 1)
        if next(messages, None) is not None:
            raise ValueError("it has more than one root")
        check_limits(root)
        if names_from is not None and _names_checksum(root) != schema.names_checksum:
            raise ValueError("the batch was written with other names")
    except SnapshotError as error:
        error.file = path
        raise
    except (TypeError, ValueError, RecursionError) as error:
        raise CorruptError(f"the schema is malformed: {error}", file=path) from error
    return root if names_from is None else with_field_attrs(root, field_attrs(names_from))


def _take_node(messages: Iterator[pb.Node], named: Node | None, depth: int) -> tuple[str, Node]:
    if depth > MAX_DEPTH:
        raise too_deep()
    message = next(messages, None)
    if message is None:
        raise ValueError("it ends early")
    origin = None
    if message.arrow_type:
        origin = ArrowOrigin(message.arrow_type, message.arrow_dictionaries)
    node: Node
    if message.kind in (pb.Node.DICT, pb.Node.TUPLE):
        node = _take_struct(message, messages, named, depth)
    elif message.kind == pb.Node.LIST:
        _, item = _take_node(messages, _named_child(named, 0), depth + 1)
        node = ListOf(item, message.nullable, origin)
    elif message.kind in (pb.Node.DENSE, pb.Node.RAGGED, pb.Node.SPARSE):
        node = _field(message, origin)
    elif message.kind == pb.Node.UNKNOWN:
        node = Unknown(message.nullable)
    else:
        raise UnsupportedError(f"a field is of kind {message.kind}, which needs a newer release")
    return message.name, node


def _take_struct(
    message: pb.Node, messages: Iterator[pb.Node], named: Node | None, depth: int
) -> Struct:
    members = [
        _take_node(messages, _named_child(named, position), depth + 1)
        for position in range(message.num_children)
    ]
    names: tuple[str, ...] | None = None
    if message.kind == pb.Node.DICT:
        names = tuple(name for name, _ in members)
        if named is not None:
            names = named.names if isinstance(named, Struct) else None
        if names is None or len(set(names)) != len(members) or len(names) != len(members):
            raise ValueError("a dict does not have one name for each member")
    return Struct(names, tuple(child for _, child in members), message.nullable)


def _named_child(named: Node | None, position: int) -> Node | None:
    if isinstance(named, Struct) and position < len(named.children):
        return named.children[position]
    if isinstance(named, ListOf):
        return named.item
    return None if named is None else Unknown()


def _field(message: pb.Node, origin: ArrowOrigin | None) -> Field:
    if named_dtype(message.dtype) is None:
        raise UnsupportedError(f"dtype {quote(message.dtype)} needs a newer release")
    return Field(
        message.dtype,
        None if message.unknown_rank else [None if size == -1 else size for size in message.shape],
        nullable=message.nullable,
        ragged_rank=message.ragged_rank if message.kind == pb.Node.RAGGED else 0,
        splits_dtype="int32" if message.splits_dtype == "int32" else "int64",
        sparse=message.kind == pb.Node.SPARSE,
        attrs=json.loads(message.attrs_json or "{}"),
        origin=origin,
    )


def header_contents(node: Node) -> list[object]:
    """A type's names and attrs. A shard can hold a batch only if its header has the same ones."""
    return [*_names(node), *field_attrs(node).items()]


def _names(node: Node) -> list[tuple[str, ...]]:
    if isinstance(node, ListOf):
        return _names(node.item)
    if not isinstance(node, Struct):
        return []
    own = [] if node.names is None else [node.names]
    return own + [names for child in node.children for names in _names(child)]


def _names_checksum(root: Node) -> int:
    """Keeps recovery from reading a batch under names that are not its own."""
    names = (name.encode() for names in _names(root) for name in names)
    return checksum(b"".join(name + b"\xff" for name in names))
