"""The metadata file: a checksum, then a SnapshotMetadataRecord that lists the shards."""

import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from snapshot._formats.base import MAX_METADATA_BYTES, METADATA_NAME, Metadata
from snapshot._formats.native.spec.features import (
    BASE_FEATURE,
    FIELD_ATTRS,
    check_features,
    unknown_features,
)
from snapshot._formats.native.spec.frames import checksum, parse
from snapshot._formats.native.spec.schemas import decode_schema, encode_schema
from snapshot._model.types import Node, dtype_codes
from snapshot._model.types.field_attrs import field_attrs
from snapshot._proto import native_pb2, snapshot_pb2
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import CorruptError, LimitError, UnsupportedError

VERSION = 100
_CHECKSUM_TAG = b"\x81\x7d"  # field 2000, fixed64
_PREFIX_BYTES = len(_CHECKSUM_TAG) + 8
_MAX_COUNT = 1 << 62

SAFE_NAME = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}"
_SHARD_NAME = re.compile(rf"{SAFE_NAME}/{SAFE_NAME}\.shard")


class ShardEntry(NamedTuple):
    name: str
    size_bytes: int
    num_records: int
    checksum: int  # of its last frame
    index_offset: int  # 0 while the shard is not sealed
    raw_bytes: int


class Lineage(NamedTuple):
    mode: str = ""
    parent_run_id: str = ""
    generation: int = 0


@dataclass(frozen=True)
class Manifest:
    run_id: str
    creation_timestamp: int
    root: Node
    shards: tuple[ShardEntry, ...] = ()
    finalized: bool = False
    graph_hash: str = ""
    attrs: dict[str, Any] = field(default_factory=dict)
    jobs: dict[str, int] = field(default_factory=dict)  # each job's key, and its record count
    lineage: Lineage = field(default_factory=Lineage)
    features: frozenset[str] = frozenset()  # those that a reader needs for the shards
    writer_features: tuple[str, ...] = ()
    # Whether a newer release stored something that writing this manifest again would drop.
    has_unknown_fields: bool = False

    @cached_property
    def num_records(self) -> int:
        return sum(shard.num_records for shard in self.shards)

    @cached_property
    def raw_bytes(self) -> int:
        return sum(shard.raw_bytes for shard in self.shards)

    @cached_property
    def metadata(self) -> Metadata:
        return Metadata(
            self.graph_hash,
            self.run_id,
            self.creation_timestamp,
            VERSION,
            tuple(dtype_codes(self.root)),
            self.num_records,
            self.finalized,
        )


def is_manifest(data: bytes) -> bool:
    """Whether these bytes are, or before some damage were, native metadata."""
    return data.startswith(_CHECKSUM_TAG[:1]) or (
        BASE_FEATURE.encode() in data and data[:1] not in (b"\x0a", b"\x12", b"e")
    )


def encode_manifest(manifest: Manifest) -> bytes:
    # The first release ignores `writer_features`, and would drop the attrs when it appends.
    features = manifest.features | ({FIELD_ATTRS} if field_attrs(manifest.root) else set())
    contents = native_pb2.Manifest(
        required_features=[BASE_FEATURE, *sorted(features)],
        writer_features=manifest.writer_features,
        schema=encode_schema(manifest.root),
        attrs_json=json.dumps(manifest.attrs),
        shards=[native_pb2.Shard(**shard._asdict()) for shard in manifest.shards],
        jobs=[native_pb2.Job(key=key, num_records=count) for key, count in manifest.jobs.items()],
        lineage=native_pb2.Lineage(**manifest.lineage._asdict()),
    )
    record = snapshot_pb2.SnapshotMetadataRecord(**vars(manifest.metadata), manifest=contents)
    if record.ByteSize() + _PREFIX_BYTES > MAX_METADATA_BYTES:
        raise LimitError(f"the metadata would pass {MAX_METADATA_BYTES} bytes, which is the limit")
    body = record.SerializeToString(deterministic=True)
    return _CHECKSUM_TAG + checksum(body).to_bytes(8, "little") + body


def read_manifest(folder: Folder, name: str = METADATA_NAME) -> Manifest:
    return decode_manifest(folder.read(name, MAX_METADATA_BYTES), folder.path_of(name))


def decode_manifest(data: bytes, path: str) -> Manifest:
    body = data[_PREFIX_BYTES:]
    if data[:_PREFIX_BYTES] != _CHECKSUM_TAG + checksum(body).to_bytes(8, "little"):
        reason = "the metadata is damaged: its checksum does not match; try `snapshot recover`"
        raise CorruptError(reason, file=path, offset=0)
    record = parse(snapshot_pb2.SnapshotMetadataRecord, body, path)
    contents = record.manifest
    if record.version != VERSION:
        raise UnsupportedError(f"format version {record.version} needs a newer release", file=path)
    check_features(contents.required_features, path)
    lineage = contents.lineage
    manifest = Manifest(
        record.run_id,
        record.creation_timestamp,
        decode_schema(contents.schema, path),
        tuple(
            ShardEntry(s.name, s.size_bytes, s.num_records, s.checksum, s.index_offset, s.raw_bytes)
            for s in contents.shards
        ),
        record.finalized,
        record.graph_hash,
        _decode_attrs(contents.attrs_json, path),
        {job.key: job.num_records for job in contents.jobs},
        Lineage(lineage.mode, lineage.parent_run_id, lineage.generation),
        frozenset(contents.required_features) - {BASE_FEATURE, FIELD_ATTRS},
        tuple(contents.writer_features),
        _has_unknown_fields(record),
    )
    _check(manifest, Metadata.from_message(record), path)
    return manifest


def _has_unknown_fields(record: snapshot_pb2.SnapshotMetadataRecord) -> bool:
    size_bytes = record.ByteSize()
    record.DiscardUnknownFields()
    return record.ByteSize() < size_bytes


def check_changeable(manifest: Manifest, path: str, *, is_extended: bool = False) -> None:
    """Refuse to change a folder where that could lose what a newer release has stored."""
    if unknown := unknown_features(manifest.writer_features):
        reason = (
            f"changing this snapshot needs a newer release, for its feature {quote(unknown[0])}"
        )
        raise UnsupportedError(reason, file=path)
    if is_extended and manifest.has_unknown_fields:
        reason = "adding to this snapshot needs a newer release: its metadata has unknown fields"
        raise UnsupportedError(reason, file=path)


def _decode_attrs(text: str, path: str) -> dict[str, Any]:
    try:
        attrs = json.loads(text or "{}")
    except (ValueError, RecursionError):
        attrs = None
    if not isinstance(attrs, dict):
        raise CorruptError("the attributes are not a JSON object", file=path)
    return attrs


def _check(manifest: Manifest, declared: Metadata, path: str) -> None:
    if not re.fullmatch(SAFE_NAME, manifest.run_id):
        raise CorruptError(f"{quote(manifest.run_id)} is not a run's name", file=path)
    for shard in manifest.shards:
        if not _SHARD_NAME.fullmatch(shard.name):
            raise CorruptError(f"{quote(shard.name)} is not a shard in this folder", file=path)
        if not shard.num_records or (manifest.finalized and not shard.index_offset):
            raise CorruptError(f"{shard.name} is listed as empty or unsealed", file=path)
    if len({shard.name for shard in manifest.shards}) < len(manifest.shards):
        raise CorruptError("a shard is listed twice", file=path)
    if manifest.metadata != declared or manifest.num_records > _MAX_COUNT:
        raise CorruptError("the count or dtypes disagree with the shards or schema", file=path)
