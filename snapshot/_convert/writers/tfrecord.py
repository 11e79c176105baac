"""A stream as TFRecord files of `tf.train.Example`."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from isal import isal_zlib

from snapshot._convert.flows import Flow, as_flow
from snapshot._convert.tables import Table
from snapshot._convert.writers.base import FileWriter, Settings, TargetFormat, cut_into_files
from snapshot._convert.writers.flat import Flattener, Leaf, refusal
from snapshot._formats.tensorflow import encode_examples
from snapshot._model.columns import cut, runs_of
from snapshot._model.types import Field, describe
from snapshot._model.types.dtypes import Array

_NAME = "an Example"
# Small, since a byte among the integers takes several times eight while it is encoded.
_PIECE_BYTES = 512 << 10
_DTYPES = {"bool": "int64", "int": "int64", "float": "float32", "text": "bytes", "bytes": "bytes"}
_WINDOW_BITS = {"gzip": 31, "zlib": 15}


@dataclass(frozen=True)
class _Records:
    count: int
    data: Array

    @property
    def nbytes(self) -> int:
        return self.data.nbytes


def _encode(stream: Table | Flow, settings: Settings) -> Iterator[FileWriter]:
    flattener = Flattener(as_flow(stream), _NAME, _feature_type, has_nulls=True)
    records = _records(flattener, settings.piece_bytes(_PIECE_BYTES))
    return cut_into_files(records, partial(_write, settings.compression), settings.max_shard_bytes)


FORMAT = TargetFormat(
    _encode,
    ("none", "gzip", "zlib"),
    {"gz": "gzip", "gzip": "gzip", "zlib": "zlib", "zz": "zlib", "z": "zlib"},
    options=("max_shard_bytes",),
    shard_path="part-{}.tfrecord",
)


def _feature_type(leaf: Leaf) -> Field:
    field = leaf.field
    if field.item.kind not in _DTYPES:
        raise refusal(leaf.path, _NAME, field.dtype, "store it as numbers or text")
    if field.shape is None or field.shape.count(None) > 1:
        what = f"{describe(field)}, whose shape would not follow from the number of values"
        raise refusal(leaf.path, _NAME, what, "use format='tensorflow'")
    return Field(_DTYPES[field.item.kind], field.shape)


def _records(flattener: Flattener, max_bytes: int) -> Iterator[_Records]:
    for columns in flattener.pieces(_PIECE_BYTES):
        pairs = zip(flattener.leaves, columns, strict=True)
        records = encode_examples({leaf.name: (leaf.field, column) for leaf, column in pairs})
        for piece in cut(records, max_bytes, len(records)):
            yield _Records(len(piece), runs_of(piece).items)


def _write(compression: str, pieces: Iterator[_Records], sink: Any) -> int:
    count, is_plain = 0, compression == "none"
    deflate = None if is_plain else isal_zlib.compressobj(wbits=_WINDOW_BITS[compression])
    for records in pieces:
        sink.write(deflate.compress(records.data.data) if deflate else records.data)
        count += records.count
    if deflate:
        sink.write(deflate.flush())
    return count
