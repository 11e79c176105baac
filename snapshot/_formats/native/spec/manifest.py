"""The metadata file: a checksum, then a SnapshotMetadataRecord that lists the shards."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from snapshot._cached import cached_property
from snapshot._formats.base import MAX_METADATA_BYTES, METADATA_NAME, Metadata
from snapshot._formats.native.spec.entries import (
    Deletions,
    FieldMap,
    ShardEntry,
    Track,
    place_shards,
    tracks_of,
)
from snapshot._formats.native.spec.features import (
    BASE_FEATURE,
    EDITS,
    FIELD_ATTRS,
    TAGS,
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
_DELETIONS_NAME = re.compile(rf"{SAFE_NAME}/{SAFE_NAME}\.deleted")


class Lineage(NamedTuple):
    mode: str = ""
    parent_run_id: str = ""
    generation: int = 0


class Commit(NamedTuple):
    timestamp: int
    operation: str
    message: str = ""


class Edits(NamedTuple):
    """What a snapshot keeps once it has been edited."""

    block_record_bytes: int | None = None  # so that edits leave the block order alone
    num_deleted: int = 0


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
    commit: Commit | None = None  # which the first release did not record
    edits: Edits | None = None
    tags: dict[str, int] = field(default_factory=dict)
    # Not stored. If a reader chose this revision over a later one, the version that it passed over.
    chosen_over: str = ""

    @property
    def revision(self) -> int:
        return self.lineage.generation

    @cached_property
    def tracks(self) -> list[Track]:
        return tracks_of(self.root, self.shards) if self.edits else [Track(None, self.shards)]

    @cached_property
    def num_records(self) -> int:
        if self.edits is None:
            return sum(shard.num_records for shard in self.shards)
        return sum(shard.num_live for shard in self.tracks[0].shards)

    @property
    def files(self) -> set[str]:
        """All that a reader needs, besides the metadata."""
        bitmaps = {shard.deletions.name for shard in self.shards if shard.deletions}
        return {shard.name for shard in self.shards} | bitmaps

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
    contents = native_pb2.Manifest(
        required_features=[BASE_FEATURE, *sorted(_features_of(manifest))],
        writer_features=manifest.writer_features,
        schema=encode_schema(manifest.root),
        attrs_json=json.dumps(manifest.attrs),
        jobs=[native_pb2.Job(key=key, num_records=count) for key, count in manifest.jobs.items()],
        lineage=native_pb2.Lineage(**manifest.lineage._asdict()),
        commit=native_pb2.Commit(**manifest.commit._asdict()) if manifest.commit else None,
        edits=native_pb2.Edits(**manifest.edits._asdict()) if manifest.edits else None,
        tags=[native_pb2.Tag(name=name, revision=at) for name, at in sorted(manifest.tags.items())],
    )
    record = snapshot_pb2.SnapshotMetadataRecord(**vars(manifest.metadata), manifest=contents)
    _add_shards(record.manifest, manifest.shards)
    if record.ByteSize() + _PREFIX_BYTES > MAX_METADATA_BYTES:
        raise LimitError(f"the metadata would pass {MAX_METADATA_BYTES} bytes, which is the limit")
    body = record.SerializeToString(deterministic=True)
    return _CHECKSUM_TAG + checksum(body).to_bytes(8, "little") + body


def _features_of(manifest: Manifest) -> set[str]:
    """The first release ignores `writer_features`, and would drop each of these when it appends."""
    uses = {EDITS: manifest.edits, FIELD_ATTRS: field_attrs(manifest.root), TAGS: manifest.tags}
    return {*manifest.features, *(feature for feature, used in uses.items() if used)}


def _add_shards(contents: native_pb2.Manifest, shards: tuple[ShardEntry, ...]) -> None:
    numbers: dict[FieldMap, int] = {}
    for name, size, num_records, own_checksum, index_offset, raw_bytes, fields, deletions in shards:
        listed = contents.shards.add(
            name=name,
            size_bytes=size,
            num_records=num_records,
            checksum=own_checksum,
            index_offset=index_offset,
            raw_bytes=raw_bytes,
        )
        if fields is not None:
            listed.field_map = numbers.setdefault(fields, len(numbers) + 1)
        if deletions is not None:
            stored = {key: value for key, value in deletions._asdict().items() if key != "unsaved"}
            listed.deletions.CopyFrom(native_pb2.Deletions(**stored))
    for fields in numbers:
        contents.edits.field_maps.add(**fields._asdict())


def stated_checksum(metadata: bytes) -> int:
    """The checksum at its start, which names these very bytes."""
    return int.from_bytes(metadata[len(_CHECKSUM_TAG) : _PREFIX_BYTES], "little")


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
    lineage, commit = contents.lineage, contents.commit
    manifest = Manifest(
        record.run_id,
        record.creation_timestamp,
        decode_schema(contents.schema, path),
        _decode_shards(contents, path),
        record.finalized,
        record.graph_hash,
        _decode_attrs(contents.attrs_json, path),
        {job.key: job.num_records for job in contents.jobs},
        Lineage(lineage.mode, lineage.parent_run_id, lineage.generation),
        frozenset(contents.required_features) - {BASE_FEATURE, EDITS, FIELD_ATTRS, TAGS},
        tuple(contents.writer_features),
        _has_unknown_fields(record),
        Commit(commit.timestamp, commit.operation, commit.message) if commit.timestamp else None,
        _decode_edits(contents),
        {tag.name: tag.revision for tag in contents.tags},
    )
    _check(manifest, Metadata.from_message(record), path)
    return manifest


def _decode_edits(contents: native_pb2.Manifest) -> Edits | None:
    if EDITS not in contents.required_features:
        return None
    edits = contents.edits
    record_bytes = edits.block_record_bytes if edits.HasField("block_record_bytes") else None
    return Edits(record_bytes, edits.num_deleted)


def _decode_shards(contents: native_pb2.Manifest, path: str) -> tuple[ShardEntry, ...]:
    shards = [
        ShardEntry(s.name, s.size_bytes, s.num_records, s.checksum, s.index_offset, s.raw_bytes)
        for s in contents.shards
    ]
    if EDITS not in contents.required_features:
        return tuple(shards)
    maps: list[FieldMap | None] = [None]
    for found in contents.edits.field_maps:
        maps.append(FieldMap(tuple(found.names), tuple(found.stored_names), found.has_unused))
    for position, listed in enumerate(contents.shards):
        if listed.field_map >= len(maps):
            raise CorruptError("a shard's fields are not listed", file=path)
        deletions = _decode_deletions(listed, path) if listed.HasField("deletions") else None
        if listed.field_map or deletions:
            fields = maps[listed.field_map]
            shards[position] = shards[position]._replace(fields=fields, deletions=deletions)
    return tuple(shards)


def _decode_deletions(shard: native_pb2.Shard, path: str) -> Deletions:
    found = shard.deletions
    if not (_DELETIONS_NAME.fullmatch(found.name) and 0 < found.num_rows < shard.num_records):
        raise CorruptError(f"the deleted rows of {quote(shard.name)} are listed wrongly", file=path)
    return Deletions(found.name, found.offset, found.size_bytes, found.checksum, found.num_rows)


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
    if manifest.edits is not None:
        try:
            place_shards(manifest.tracks)
        except (ValueError, OverflowError) as error:
            raise CorruptError(f"the shards do not fit together: {error}", file=path) from None
    if manifest.metadata != declared or manifest.num_records > _MAX_COUNT:
        raise CorruptError("the count or dtypes disagree with the shards or schema", file=path)
