"""TFRecord files of `tf.train.Example` and `SequenceExample` as columns."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from google.protobuf.message import DecodeError

from snapshot._formats.tensorflow.read.blocks import scale_for
from snapshot._formats.tensorflow.spec.element_spec import NONE
from snapshot._formats.tensorflow.spec.examples import is_other_message
from snapshot._formats.tensorflow.spec.record_cutter import (
    HEAD_BYTES,
    FrameReader,
    Framing,
    starts_with_checked_length,
    tfrecord_codec,
)
from snapshot._formats.tensorflow.spec.streams import Stream, open_stream
from snapshot._model.columns import Column, Items, Lists, blank, group, layout, offsets_of
from snapshot._model.columns.conform import conform, counting_rows
from snapshot._model.columns.strings import pack_strings
from snapshot._model.types import MAX_NODES, Field, ListOf, Node, Struct, Unknown, with_nullable
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Mismatch, describe_path, schema_errors, within
from snapshot._progress import Progress
from snapshot._proto.example_pb2 import Feature, SequenceExample
from snapshot._storage import Folder
from snapshot.errors import LimitError, SchemaError, UnsupportedError

_WINDOW_BYTES = 1 << 20  # parsed messages are many times larger
_MAX_CELLS = 1 << 18  # records times features, in one column
_NO_EXAMPLE = "the record is intact, but is not a tf.train.Example or SequenceExample"
_DTYPES = {"bytes_list": "bytes", "float_list": "float32", "int64_list": "int64"}

# A feature's name, and whether it is a feature list.
_Key: TypeAlias = tuple[str, bool]


def is_tfrecord(folder: Folder, name: str) -> bool:
    """Whether the file, once decompressed, starts with a length and its checksum."""
    return starts_with_checked_length(_open(folder, name, 64 << 10).read(HEAD_BYTES).tobytes())


def read_examples(
    files: Sequence[tuple[Folder, str]], *, schema: Node | None, progress: Progress
) -> Iterator[tuple[Node, Column]]:
    """Reads the files twice: first to find the features, of which `schema` may name any."""
    sizes = [folder.open(name).size for folder, name in files]
    done, total = 0, 2 * sum(sizes)
    survey = _Survey()
    for (folder, name), size in zip(files, sizes, strict=True):
        for offset, example in _examples(folder, name, check_type=True):
            survey.add(example, folder.path_of(name), offset)
        progress(done := done + size, total)
    keys, root = survey.keys_by_field(), survey.root(schema)
    if not survey.count:
        yield root, layout.empty(root)
        return
    count = 0
    for (folder, name), size in zip(files, sizes, strict=True):
        for piece in _pieces(_examples(folder, name, check_type=False), len(keys)):
            with schema_errors(count, file=folder.path_of(name)):
                yield root, _to_column(piece, root, keys, survey.features)
            count += len(piece)
        progress(done := done + size, total)


def _open(folder: Folder, name: str, window: int) -> Stream:
    file = folder.open(name)
    head = bytes(file.read(0, min(HEAD_BYTES, file.size))) if file.size else b""
    return open_stream(file, file.size, tfrecord_codec(head), window)


def _examples(
    folder: Folder, name: str, *, check_type: bool
) -> Iterator[tuple[int, SequenceExample]]:
    """Each record with its offset. One that matches its checksum is not damaged, whatever it is."""
    reader = FrameReader(_open(folder, name, _WINDOW_BYTES), Framing(1, has_checksums=True))
    while found := reader.read():
        base, frames = found
        view: Any = frames.data.data
        offsets = (base + frames.edges).tolist()
        bounds = frames.starts[:, 0].tolist(), frames.stops[:, 0].tolist()
        for offset, start, stop in zip(offsets, *bounds, strict=False):
            payload = view[start:stop]
            try:
                example = SequenceExample.FromString(payload)
            except (DecodeError, UnicodeDecodeError):
                example = None
            if example is None or (check_type and is_other_message(payload, example)):
                raise UnsupportedError(_NO_EXAMPLE, file=folder.path_of(name), offset=offset)
            yield offset, example


def _pieces(
    examples: Iterator[tuple[int, SequenceExample]], num_features: int
) -> Iterator[list[SequenceExample]]:
    scale = scale_for(num_features)
    limit = max(scale * _MAX_CELLS // max(num_features, 1), 1)
    for start, first in examples:
        piece = [first]
        for offset, example in islice(examples, limit - 1):
            piece.append(example)
            if offset - start > scale * _WINDOW_BYTES:
                break
        yield piece


@dataclass
class _Seen:
    """What the records have shown of one feature."""

    kind: str | None = None
    count: int = 0
    lengths: set[int] = field(default_factory=set)  # two are enough to know that they vary


class _Survey:
    def __init__(self) -> None:
        self.count = 0
        self.features: dict[_Key, _Seen] = defaultdict(_Seen)

    def add(self, example: SequenceExample, path: str, offset: int) -> None:
        try:
            for name, feature in example.context.feature.items():
                self.features[name, False].count += self._add((name, False), feature)
            for name, steps in example.feature_lists.feature_list.items():
                self.features[name, True].count += 1
                for feature in steps.feature:
                    self._add((name, True), feature)
        except Mismatch as mismatch:  # `schema_errors` would cost time for every record
            raise mismatch.to_error(self.count, file=path, offset=offset) from None
        if len(self.features) >= MAX_NODES // 2:
            raise LimitError(f"the records have {len(self.features)} distinct features", file=path)
        self.count += 1

    def _add(self, key: _Key, feature: Feature) -> bool:
        seen, kind = self.features[key], feature.WhichOneof("kind")
        seen.kind = seen.kind or kind
        if kind and kind != seen.kind:
            raise Mismatch(f"expected {seen.kind}, got {kind}").within(key[0])
        if len(seen.lengths) < 2 and (kind or key[1]):
            seen.lengths.add(len(getattr(feature, kind).value) if kind else 0)
        return kind is not None

    def keys_by_field(self) -> dict[str, _Key]:
        """A feature list keeps its name, unless a feature of the context has the same."""
        uses = Counter(name for name, _ in self.features)
        keys = {
            f"feature_lists/{name}" if is_list and uses[name] > 1 else name: (name, is_list)
            for name, is_list in self.features
        }
        if len(keys) < len(self.features):
            raise SchemaError("a feature list has the name of a feature of the context")
        return dict(sorted(keys.items()))

    def root(self, schema: Node | None) -> Struct:
        if schema is not None and (not isinstance(schema, Struct) or schema.names is None):
            raise SchemaError("the schema of TFRecord files must be a dict of features")
        nodes = {name: self._node(key) for name, key in self.keys_by_field().items()}
        for name, node in schema.members.items() if schema else ():
            if name not in nodes and self.count and not node.nullable:
                raise SchemaError(f"{describe_path((name,))}: no record has this feature")
            nodes[str(name)] = node
        return Struct(tuple(nodes), tuple(nodes.values()))

    def _node(self, key: _Key) -> Node:
        seen = self.features[key]
        shape = tuple(seen.lengths) if len(seen.lengths) == 1 else (None,)
        node: Node = Field(_DTYPES[seen.kind], shape) if seen.kind else Unknown()
        if key[1]:
            node = ListOf(node if seen.kind or not seen.lengths else NONE)
        return with_nullable(node, seen.count < self.count)


def _to_column(
    examples: Sequence[SequenceExample],
    root: Struct,
    keys: dict[str, _Key],
    seen: dict[_Key, _Seen],
) -> Column:
    found: dict[_Key, dict[int, Any]] = defaultdict(dict)
    for row, example in enumerate(examples):
        for name, feature in example.context.feature.items():
            if feature.WhichOneof("kind"):
                found[name, False][row] = feature
        for name, steps in example.feature_lists.feature_list.items():
            found[name, True][row] = steps.feature
    columns = []
    for name, node in zip(root.names or (), root.children, strict=True):
        key = keys.get(name, (name, False))
        with within(name):
            columns.append(_field(found[key], len(examples), node, seen[key].kind, key[1]))
    return group(columns, len(examples))


def _field(rows: dict[int, Any], count: int, node: Node, kind: str | None, is_list: bool) -> Column:
    valid = np.zeros(count, bool)
    valid[list(rows)] = True
    if not node.nullable and len(rows) < count:
        raise Mismatch("the feature is absent, but not nullable", int(valid.argmin()))
    plain = with_nullable(node, False)
    try:
        if not rows:
            column = layout.empty(plain)
        elif is_list:
            column = _feature_lists(list(rows.values()), kind, plain)
        else:
            column = _features(list(rows.values()), kind, plain)
    except Mismatch as mismatch:
        raise Mismatch(mismatch.reason, list(rows)[mismatch.row or 0]) from None
    return layout.with_nulls(valid, column) if node.nullable else column


def _feature_lists(lists: Sequence[Any], kind: str | None, node: Node) -> Column:
    """As a list of steps, or as one tensor with the steps along its first axis."""
    step = node.item if isinstance(node, ListOf) else node
    if isinstance(node, Field):
        step = Field(node.dtype, (None,) if node.shape is None else node.shape[1:])
    offsets = offsets_of([len(steps) for steps in lists])
    with counting_rows(offsets):
        steps = _features([feature for steps in lists for feature in steps], kind, step)
    return conform(Lists(offsets, steps), ListOf(step), node)


def _features(features: Sequence[Feature], kind: str | None, node: Node) -> Column:
    if kind is None or not features:
        return conform(Lists(np.zeros(len(features) + 1, np.int64), blank(0)), NONE, node)
    lists = [getattr(feature, kind) for feature in features]
    lengths = np.array([len(values.value) for values in lists], np.int64)
    items: Items
    if kind == "bytes_list":
        items = pack_strings([string for values in lists for string in values.value])
    else:
        joined = type(lists[0]).FromString(b"".join([v.SerializeToString() for v in lists]))
        is_float = kind == "float_list"
        items = np.array(joined.value, np.uint32 if is_float else np.int64).view(_DTYPES[kind])
    shape = node.shape if isinstance(node, Field) and node.shape is not None else (None,)
    stored = Field(_DTYPES[kind], shape)
    tensors = layout.Tensors(_shapes(lengths, shape), offsets_of(lengths), items)
    return conform(layout.pack_tensors(stored, tensors), stored, node)


def _shapes(lengths: Array, shape: tuple[int | None, ...]) -> Array:
    """The shape of each run of values. One of its sizes may be left to follow from the length."""
    if shape.count(None) > 1:
        raise Mismatch(f"a feature's length cannot settle the sizes of shape {shape}")
    known = math.prod(size for size in shape if size is not None)
    free = lengths // max(known, 1) if None in shape else np.ones_like(lengths)
    if (wrong := free * known != lengths).any():
        row = int(wrong.argmax())
        raise Mismatch(f"{lengths[row]} values do not make shape {shape}", row)
    shapes = np.empty((len(lengths), len(shape)), np.int64)
    for axis, size in enumerate(shape):
        shapes[:, axis] = free if size is None else size
    return shapes
