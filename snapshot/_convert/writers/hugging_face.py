"""A stream as a folder that Hugging Face's `load_dataset` reads: Parquet shards with features.

`datasets` believes a feature only where the column has exactly the Arrow type that it would give
that feature itself. So each feature here is made together with its type.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from snapshot._arrow import Exporter
from snapshot._arrow.exporter import top_level
from snapshot._convert.flows import Flow, as_flow, as_table, conformed
from snapshot._convert.tables import Table
from snapshot._convert.writers import parquet
from snapshot._convert.writers.base import FileWriter, Settings
from snapshot._convert.writers.flat import refusal
from snapshot._model.columns import cut
from snapshot._model.types import Field, ListOf, Node, Struct, Unknown, describe
from snapshot._model.types.mismatch import Path
from snapshot.errors import UnsupportedError

_NAME = "Hugging Face"
_SHARD_BYTES = 500_000_000  # as `datasets` cuts its own
# Small, since each row of pixels gets an offset, and since `datasets` has 32 bits for those.
_PIECE_BYTES = 1 << 20
_PIECE_ROWS = 1 << 16
_ARRAY_RANKS = range(2, 6)
_ARRAY_ITEMS = re.compile(r"bool|u?int\d+|float\d+")
_FILE = pa.struct({"bytes": pa.binary(), "path": pa.string()})
_EXPORTED_FILES = [
    pa.struct({"bytes": pa.large_binary(), "path": path}) for path in (pa.large_string(), pa.null())
]
_SIGNATURES = {
    "Image": rb"\x89PNG\r\n|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|II\*\0|MM\0\*",
    "Audio": rb"RIFF....WAVE|fLaC|OggS\0|ID3[\x02-\x04]\0|\xff[\xfb\xf3\xf2]",
}
# Where `datasets` spells a type differently from Arrow.
_DTYPES = {
    "halffloat": "float16",
    "float": "float32",
    "double": "float64",
    "date32[day]": "date32",
}


@dataclass(frozen=True)
class _Feature:
    json: Any
    type: Any
    # How a column claims one of the extension types of `datasets`, without importing it.
    extension: dict[bytes, str] | None = None

    def field(self, name: str, metadata: dict[bytes, Any] | None = None) -> Any:
        return pa.field(name, self.type, metadata=(metadata or {}) | (self.extension or {}) or None)


def _encode(stream: Table | Flow, settings: Settings) -> Iterator[FileWriter]:
    flow = as_flow(stream)
    if flow.widest == Unknown() or flow.widest == Struct((), ()):
        raise UnsupportedError(f"{_NAME} cannot hold records without fields")
    pieces = (
        (node, piece)
        for node, column in flow.batches
        for piece in cut(column, _PIECE_BYTES, _PIECE_ROWS)
    )
    table = as_table(conformed(replace(flow, batches=pieces), _as_lists(flow.widest, ())))
    first = next(table.batches, pa.RecordBatch.from_pylist([], table.schema))
    nodes = top_level(flow.widest).values()
    features = [
        _file_feature(values) or _feature(node, values.type)
        for node, values in zip(nodes, first.columns, strict=True)
    ]
    schema = _schema(Exporter(flow.widest).schema, features)
    batches = (_cast(batch, schema) for batch in chain([first], table.batches))
    return parquet.FORMAT.encode(Table(schema, batches), settings)


FORMAT = replace(
    parquet.FORMAT,
    encode=_encode,
    shard_path="data/train-{}.parquet",
    default_shard_bytes=_SHARD_BYTES,
)


def _as_lists(node: Node, path: Path) -> Node:
    """The type with tensors as nested lists, and without the Arrow types that it came in as."""
    if isinstance(node, Struct):
        children = (_as_lists(child, (*path, key)) for key, child in node.members.items())
        return replace(node, children=tuple(children))
    if isinstance(node, ListOf):
        return ListOf(_as_lists(node.item, path), node.nullable)
    if not isinstance(node, Field):
        return node
    shape, dtype = node.shape, "bytes" if node.item.kind == "bytes" else node.dtype
    has_inner_sizes = node.ragged_rank and len(shape or ()) != node.ragged_rank + 1
    if shape is None or node.sparse or has_inner_sizes or node.item.kind == "complex":
        raise refusal(path, _NAME, describe(node), "use format='parquet'")
    if node.ragged_rank or not shape:
        return replace(node, dtype=dtype, origin=None)
    if len(shape) == 1:
        return Field(dtype, (None,), nullable=node.nullable)
    return ListOf(_as_lists(Field(dtype, shape[1:]), path), node.nullable)


def _feature(node: Node, exported: Any) -> _Feature:
    """`exported` is the Arrow type of the node `_as_lists`."""
    if isinstance(node, Struct) and node.children:
        pairs = zip(node.children, exported, strict=True)
        members = {field.name: _feature(child, field.type) for child, field in pairs}
        fields = [member.field(name) for name, member in members.items()]
        return _Feature({name: member.json for name, member in members.items()}, pa.struct(fields))
    if isinstance(node, ListOf):
        return _list(_feature(node.item, exported.value_type), None)
    if not isinstance(node, Field):
        return _value(exported)
    shape = node.shape or ()
    for _ in shape:
        exported = exported.value_type
    item = _class_label(node) or _value(exported)
    is_array = node.is_dense and len(shape) in _ARRAY_RANKS and all(shape[1:]) and shape[0] != 0
    if is_array and item.json["_type"] == "Value" and _ARRAY_ITEMS.fullmatch(item.json["dtype"]):
        return _array(item, shape)
    for size in reversed(shape):
        item = _list(item, size)
    return item


def _value(kind: Any) -> _Feature:
    kind = {pa.large_string(): pa.string(), pa.large_binary(): pa.binary()}.get(kind, kind)
    return _Feature({"_type": "Value", "dtype": _DTYPES.get(str(kind), str(kind))}, kind)


def _class_label(field: Field) -> _Feature | None:
    names = field.attrs.get("names")
    if field.item.kind != "int" or not isinstance(names, list) or not names:
        return None
    if not all(isinstance(name, str) for name in names) or len(set(names)) < len(names):
        return None
    return _Feature({"_type": "ClassLabel", "names": names}, pa.int64())


def _list(item: _Feature, length: int | None) -> _Feature:
    described = {"_type": "List", "feature": item.json, "length": length or -1}
    return _Feature(described, pa.list_(item.field("item"), length or -1))


def _array(item: _Feature, shape: tuple[int | None, ...]) -> _Feature:
    name, dtype, storage = f"Array{len(shape)}D", item.json["dtype"], item.type
    for _ in shape:
        storage = pa.list_(storage)
    extension = {
        b"ARROW:extension:name": f"datasets.features.features.{name}ExtensionType",
        b"ARROW:extension:metadata": json.dumps([shape, dtype]),
    }
    return _Feature({"_type": name, "shape": shape, "dtype": dtype}, storage, extension)


def _file_feature(values: Any) -> _Feature | None:
    """Images or sound, if all these values start as such files do."""
    if values.type in _EXPORTED_FILES:
        values = pc.struct_field(values, "bytes")
    if values.type != pa.large_binary():
        return None
    for name, signature in _SIGNATURES.items():
        if pc.all(pc.match_substring_regex(values, rb"(?s)\A(?:%s)" % signature)).as_py():
            return _Feature({"_type": name}, _FILE)
    return None


def _schema(ours: Any, features: list[_Feature]) -> Any:
    """With our own metadata too, for the way back."""
    pairs = list(zip(ours, features, strict=True))
    info = {"info": {"features": {field.name: feature.json for field, feature in pairs}}}
    fields = [feature.field(field.name, field.metadata) for field, feature in pairs]
    return pa.schema(fields, (ours.metadata or {}) | {b"huggingface": json.dumps(info)})


def _cast(batch: Any, schema: Any) -> Any:
    columns = []
    for field, values in zip(schema, batch.columns, strict=True):
        if field.type == _FILE and values.type == pa.large_binary():
            members = [values, pa.nulls(len(values), pa.string())]
            values = pa.StructArray.from_arrays(members, _FILE.names, mask=values.is_null())
        try:
            columns.append(values.cast(field.type))
        except pa.ArrowInvalid as error:
            raise refusal((field.name,), _NAME, f"one of its values: {error}") from None
    return pa.record_batch(columns, schema=schema)
