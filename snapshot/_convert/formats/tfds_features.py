"""TFDS's `features.json`: which features of an `Example` each field is stored as, and how.

As in TFDS, a sequence of dicts is a dict of sequences.
"""

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Any

import numpy as np

from snapshot._arrow.lists import as_lists
from snapshot._convert.files import warn
from snapshot._formats.protobuf_wire import MAX_MESSAGE_BYTES
from snapshot._model.columns import Column, Group, Lists, Runs, array_of, layout, offsets_of
from snapshot._model.columns.strings import decode_strings
from snapshot._model.types import Field, ListOf, Node, Shape, Struct, with_nullable
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Mismatch
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import UnsupportedError

FEATURES_NAME = "features.json"

_MAX_LABELS_BYTES = 256 << 20
_BYTES, _TEXT = Field("bytes"), Field("text")
_STRING_DTYPES = ("string", "str", "object", "bytes")
# Older files name a feature's message, where newer ones name the field that holds it.
_KIND_OF_MESSAGE = {
    "FeaturesDict": "featuresDict",
    "TensorFeature": "tensor",
    "ClassLabel": "classLabel",
    "ImageFeature": "image",
    "VideoFeature": "video",
    "AudioFeature": "audio",
    "BoundingBoxFeature": "boundingBox",
    "TextFeature": "text",
    "TranslationFeature": "translation",
    "Sequence": "sequence",
}


@dataclass(frozen=True)
class Feature:
    node: Node
    # The features of the `Example`, by name, and how their columns become one of type `node`.
    stored: dict[str, Field]
    build: Callable[[Mapping[Any, Any]], Column]


@dataclass(frozen=True)
class _Place:
    folder: Folder
    keys: tuple[str, ...] = ()
    lengths: Shape = ()  # of the sequences that it is in

    @property
    def name(self) -> str:
        return "/".join(self.keys)

    def member(self, key: str) -> "_Place":
        return replace(self, keys=(*self.keys, key))

    def item(self, length: int | None) -> "_Place":
        return replace(self, lengths=(*self.lengths, length))


def read_features(description: Any, folder: Folder) -> Feature:
    feature = _feature(description, _Place(folder))
    if feature is None or not isinstance(feature.node, Struct):
        reason = "it describes no dict of TFDS's own features; leave out source_format="
        raise UnsupportedError(reason, file=folder.path_of(FEATURES_NAME))
    return feature


def _feature(description: Any, place: _Place) -> Feature | None:
    kind, content = _kind_and_content(description)
    match kind:
        case "featuresDict":
            members = sorted(content.get("features", {}).items())
            return _dict({key: _feature(member, place.member(key)) for key, member in members})
        case "sequence":
            return _feature(content["feature"], place.item(_size(content.get("length", 0))))
        case "translation" if content.get("variableLanguagesPerExample"):
            keys = "language", "translation"
            return _dict({key: _plain(_TEXT, place.item(None).member(key)) for key in keys})
        case "translation":
            return _dict({key: _plain(_TEXT, place.member(key)) for key in content["languages"]})
        case "text":
            return _plain(_TEXT, place)
        case "classLabel":
            return _plain(Field("int64", attrs=_label_names(place)), place)
        case "image":
            return _plain(Field("bytes", attrs=_label_names(place)), place)
        case "video":
            return _plain(_BYTES, place.item(None))
        case "audio" if content.get("lazyDecode"):
            return _plain(_BYTES, place)
        case "tensor" | "audio" | "boundingBox":
            return _tensor(content, place)
    reason = f"leaving out {quote(place.name)}, whose type is not one of TFDS's own"
    warn(place.folder.path, f"{reason}; to have it as it is stored, leave out source_format=")
    return None


def _kind_and_content(description: Any) -> tuple[str | None, Any]:
    if "type" in description:
        message, content = description.get("proto_cls", ""), description["content"]
        kind = _KIND_OF_MESSAGE.get(message.rpartition(".")[2])
        return kind, json.loads(content) if isinstance(content, str) else content
    kind = next((kind for kind in _KIND_OF_MESSAGE.values() if kind in description), None)
    return kind, description.get(kind)


def _size(stored: Any) -> int | None:
    return None if int(stored) < 0 else int(stored)


def _label_names(place: _Place) -> dict[str, Any]:
    name = "-".join(key.replace("/", ".") for key in place.keys) + ".labels.txt"
    if place.folder.stat(name) is None:
        return {}
    lines = place.folder.read(name, _MAX_LABELS_BYTES).decode().split("\n")
    return {"names": list(filter(None, map(str.strip, lines)))}


def _dict(features: Mapping[str, Feature | None]) -> Feature | None:
    members = {key: feature for key, feature in features.items() if feature}
    if not members:
        return None
    return Feature(
        Struct(tuple(members), tuple(member.node for member in members.values())),
        {name: field for member in members.values() for name, field in member.stored.items()},
        lambda columns: Group(tuple(member.build(columns) for member in members.values())),
    )


def _tensor(content: Any, place: _Place) -> Feature:
    field = Field(
        "bytes" if content["dtype"] in _STRING_DTYPES else content["dtype"],
        list(map(_size, content.get("shape", {}).get("dimensions", []))),
        nullable=bool(content.get("optional")) and not place.lengths,
        attrs={"sample_rate": int(content["sampleRate"])} if "sampleRate" in content else None,
    )
    if (encoding := content.get("encoding", "none").lower()) in ("bytes", "zlib"):
        return _encoded(field, place, is_compressed=encoding == "zlib")
    if field.dtype == "uint64":  # stored as the int64 with the same bits
        signed = replace(field, dtype="int64")
        return _converted(field, {place.name: signed}, place, partial(_unsigned, signed))
    return _plain(field, place)


def _plain(field: Field, place: _Place) -> Feature:
    if len(place.lengths) > 1:
        return _converted(field, {place.name: field}, place, lambda column: column)
    whole = replace(field, shape=(*place.lengths, *(field.shape or ())))
    return Feature(whole, {place.name: whole}, itemgetter(place.name))


def _encoded(field: Field, place: _Place, *, is_compressed: bool) -> Feature:
    """Each tensor is one string of bytes. If several of its sizes vary, its shape is beside it."""
    shape, blob = field.shape or (), with_nullable(_BYTES, field.nullable)
    parts = {place.name: blob}
    if shape.count(None) > 1:
        sizes = Field("int64", (len(shape),), nullable=field.nullable)
        parts = {f"{place.name}/value": blob, f"{place.name}/shape": sizes}
    decode = partial(_decode, with_nullable(field, False), is_compressed)
    return _converted(field, parts, place, decode)


def _converted(
    field: Field, parts: dict[str, Field], place: _Place, convert: Callable[..., Column]
) -> Feature:
    """A field that `convert` makes of its parts' values, with nulls and sequences taken away."""
    node: Node = field
    for _ in place.lengths:
        node = ListOf(node)
    stored = {
        key: stored_field
        for name, part in parts.items()
        for key, stored_field in _stored(name, part, len(place.lengths)).items()
    }

    def build(columns: Mapping[Any, Any]) -> Column:
        try:
            peeled = [_peel(name, part, place, columns) for name, part in parts.items()]
            column = convert(*(values for _, values in peeled))
        except Mismatch as mismatch:
            mismatch.path = place.keys
            raise
        for offsets in reversed(peeled[0][0]):
            column = Lists(offsets, column)
        return column

    return Feature(node, stored, build)


def _stored(name: str, field: Field, depth: int) -> dict[str, Field]:
    """The features that hold a field inside that many sequences: its values, then any lengths."""
    if not depth:
        return {name: field}
    values = replace(field, shape=(None, *(field.shape or ())))
    if depth == 1:
        return {name: values}
    lengths = (f"{name}/ragged_row_lengths_{level}" for level in range(depth - 1))
    return {f"{name}/ragged_flat_values": values} | dict.fromkeys(lengths, Field("int64", (None,)))


def _peel(
    name: str, field: Field, place: _Place, columns: Mapping[Any, Any]
) -> tuple[list[Array], Column]:
    """The offsets of each level of lists around the values, from the outside in, and the values."""
    (key, stored), *levels = _stored(name, field, len(place.lengths)).items()
    if not (place.lengths or field.nullable):
        return [], columns[key]
    values = as_lists(stored, columns[key]) if place.lengths else columns[key]
    lists = [*(columns[level] for level, _ in levels), values]
    offsets = [lists[0].offsets]
    for above, below in pairwise(lists):
        lengths = array_of(above.items)
        offsets.append(offsets_of(lengths))
        if (lengths < 0).any() or (offsets[-1][above.offsets] != below.offsets).any():
            raise Mismatch("the lengths of its rows do not add up")
    return offsets, values.items


def _unsigned(signed: Field, column: Column) -> Column:
    tensors = layout.unpack_tensors(signed, column)
    assert isinstance(tensors.items, np.ndarray)
    return layout.pack_tensors(signed, replace(tensors, items=tensors.items.view(np.uint64)))


def _decode(field: Field, is_compressed: bool, blobs: Runs, shapes: Array | None = None) -> Column:
    if not len(blobs):
        return layout.empty(field)
    usual = [-1 if size is None else size for size in field.shape or ()]
    tensors = []
    for row, blob in enumerate(decode_strings(blobs, _BYTES.item)):
        try:
            items = np.frombuffer(_inflate(blob) if is_compressed else blob, field.item.numpy)
            tensors.append(items.reshape(usual if shapes is None else shapes[row]))
        except (ValueError, zlib.error) as error:
            raise Mismatch(f"its bytes are not such a tensor: {error}", row) from None
    found = np.array([tensor.shape for tensor in tensors], np.int64)
    offsets = offsets_of([tensor.size for tensor in tensors])
    joined = np.concatenate([tensor.reshape(-1) for tensor in tensors])
    return layout.pack_tensors(field, layout.Tensors(found, offsets, joined))


def _inflate(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    inflated = inflater.decompress(data, MAX_MESSAGE_BYTES)
    if not inflater.eof:
        raise ValueError("they are cut short, or make more than 2 GiB")
    return inflated
