"""Writing the folder that `Dataset.load` reads: one shard of one file, so its order is fixed."""

import secrets
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from isal import isal_zlib

from snapshot._formats.base import MAX_METADATA_BYTES, METADATA_NAME
from snapshot._formats.sink import Sink, SinkOptions
from snapshot._formats.tensorflow.folder_layout import FILE_NAME, SHARD_NAME, parse_metadata
from snapshot._formats.tensorflow.read.blocks import BLOCK_BYTES
from snapshot._formats.tensorflow.spec.element_spec import SPEC_NAME, serialize_spec, stored_fields
from snapshot._formats.tensorflow.spec.snappy_blocks import SIZE_BYTES, snappy
from snapshot._formats.tensorflow.spec.streams import Codec
from snapshot._formats.tensorflow.write import encoder
from snapshot._model.columns import Column, cut
from snapshot._model.types import Field, ListOf, Node, Struct, Unknown
from snapshot._model.types.mismatch import Path
from snapshot._proto.snapshot_pb2 import SnapshotMetadataRecord
from snapshot._storage import STAGING_MARK, Entry, Folder, Output
from snapshot._text import quote
from snapshot.errors import CorruptError, ExistsError, SnapshotError, UnsupportedError

_LOCK_NAME = "snapshot.lock"
_CODECS = {"auto": Codec.NONE, "none": Codec.NONE, "gzip": Codec.GZIP, "snappy": Codec.SNAPPY}
# TensorFlow refuses a snappy block that is over 256 KiB, before or after it expands.
_SNAPPY_BLOCK_BYTES = 128 << 10
_MAX_ENCODED_RECORDS = 8192


def open_sink(folder: Folder, options: SinkOptions) -> Sink:
    refused = {
        f"mode={options.mode!r}": options.mode not in ("create", "overwrite"),
        "resume=": options.resume,
        "attrs=": options.attrs,
        "a field's attrs in schema=": options.has_field_attrs,
    }
    for name, is_given in refused.items():
        if is_given:
            raise UnsupportedError(f"TensorFlow's format does not support {name}")
    codec = _CODECS.get(str(options.compression).lower())
    if codec is None:
        raise UnsupportedError(
            f"compression {quote(options.compression)} is not one that is written for "
            "TensorFlow; use 'none', 'gzip' or 'snappy'"
        )
    version = 2 if options.version is None else options.version
    if type(version) is not int or version not in (1, 2):
        raise ValueError(f"version must be 1 or 2, not {quote(version)}")
    return _TensorFlowSink(folder, options, codec, version)


class _TensorFlowSink(Sink):
    """Nothing points at the new run until it is complete: `Dataset.load` ignores `finalized`."""

    def __init__(self, folder: Folder, options: SinkOptions, codec: Codec, version: int) -> None:
        self._folder = folder
        self._mode = options.mode
        self._is_packed = version == 1 and codec is Codec.SNAPPY
        self._record = SnapshotMetadataRecord(
            graph_hash=options.graph_hash,
            run_id=str(secrets.randbits(63)),
            creation_timestamp=time.time_ns() // 1000,
            version=version,
        )
        self._written: dict[Path, Node] = {}  # the fields of the records in the file
        self._file = _File(
            folder.child(f"{self._record.run_id}/00000000.shard"),
            Codec.NONE if self._is_packed else codec,
        )
        _find_replaced_run(folder, options.mode)  # before leaving a lock in a stranger's folder
        self._is_new_folder = folder.stat() is None
        folder.make()
        self._lock = folder.lock(_LOCK_NAME)
        self._is_open = True
        self._may_be_published = False
        try:
            self._replaced_run = _find_replaced_run(folder, options.mode)
        except BaseException:
            self.abandon()
            raise

    def check(self, node: Node) -> None:
        if node == Unknown():  # no record yet
            return
        fields = _tensorflow_fields(_assume_items(node))
        if not fields:
            raise encoder.refuse((), "a record without any tensor")
        for path, field in fields.items():
            written = self._written.get(path, field)
            assert isinstance(field, Field) and isinstance(written, Field)
            if field.ragged_rank != written.ragged_rank:
                raise encoder.refuse(path, "both dense and ragged values on one axis; give schema=")
            is_numeric = field.is_dense and field.item.is_number
            if self._is_packed and is_numeric and 0 in (field.shape or ()):
                raise encoder.refuse(path, encoder.EMPTY_WHEN_PACKED)

    def write(self, node: Node, column: Column) -> None:
        self.check(node)
        self._written = _tensorflow_fields(node)
        version, packed = self._record.version, self._is_packed
        for piece in cut(column, BLOCK_BYTES, _MAX_ENCODED_RECORDS):
            self._file.write(encoder.encode(node, piece, version=version, packed=packed))
            self._record.num_elements += len(piece)

    def drain(self) -> None:
        """`write` keeps nothing."""

    def checkpoint(self, node: Node) -> None:
        raise UnsupportedError("TensorFlow's format has no checkpoints, as it cannot be resumed")

    def finalize(self, node: Node) -> None:
        self.check(node)
        root = encoder.tensorflow_type(node)
        self._file.finish()
        if not self._folder.can_lock:  # so another writer may have finished since
            self._replaced_run = _find_replaced_run(self._folder, self._mode)
        self._record.dtype.extend(encoder.stored_codes(root).values())  # type: ignore[arg-type]
        self._publish(serialize_spec(root))
        if self._replaced_run:
            with suppress(SnapshotError):  # at worst a stale run stays
                _remove_run(self._folder, self._replaced_run)
        self._is_open = False
        self._lock.release()

    def _publish(self, spec: bytes) -> None:
        folder = self._folder
        old = {
            name: folder.read(name, MAX_METADATA_BYTES)
            for name in (SPEC_NAME, METADATA_NAME)
            if folder.stat(name)
        }
        self._may_be_published = True
        try:
            if old.get(SPEC_NAME) != spec:
                # Two files cannot change at once. In between, be unfinalized rather than wrong.
                if METADATA_NAME in old:
                    folder.publish(METADATA_NAME, self._record.SerializeToString())
                folder.publish(SPEC_NAME, spec)
            self._record.finalized = True
            folder.publish(METADATA_NAME, self._record.SerializeToString())
        except BaseException:
            with suppress(SnapshotError):
                self._restore(old)
            raise

    def _restore(self, old: dict[str, bytes]) -> None:
        for name in (SPEC_NAME, METADATA_NAME) if old else (METADATA_NAME, SPEC_NAME):
            if name in old:
                self._folder.publish(name, old[name])
            else:
                self._folder.remove(name)
        self._may_be_published = False

    def abandon(self) -> None:
        if not self._is_open:
            return
        self._is_open = False
        self._file.abandon()
        with suppress(SnapshotError):
            if not self._may_be_published:
                _remove_run(self._folder, self._record.run_id)
        self._lock.release()
        with suppress(SnapshotError):
            if self._is_new_folder:  # which fails unless it is empty
                parent, name = self._folder.split()
                parent.remove(name)


def _tensorflow_fields(node: Node) -> dict[Path, Node]:
    return dict(stored_fields(encoder.tensorflow_type(node), by_key=True))


def _assume_items(node: Node) -> Node:
    """Lists that were all empty so far may yet show their type, before any is written."""
    if isinstance(node, Struct):
        return replace(node, children=tuple(map(_assume_items, node.children)))
    if isinstance(node, ListOf):
        return replace(node, item=_assume_items(node.item))
    return Field("int64") if node == Unknown() else node


class _File:
    """The data file. A snapshot without records has none."""

    def __init__(self, shard: Folder, codec: Codec) -> None:
        self._shard = shard
        self._codec = codec
        self._deflater = isal_zlib.compressobj(wbits=31) if codec is Codec.GZIP else None
        self._output: Output | None = None

    def write(self, pieces: Iterable[Any]) -> None:
        gathered = bytearray()
        for piece in pieces:
            if len(piece) < BLOCK_BYTES:
                gathered += piece
                continue
            self._compress(memoryview(gathered))
            gathered = bytearray()
            for start in range(0, len(piece), BLOCK_BYTES):
                self._compress(memoryview(piece)[start : start + BLOCK_BYTES])
        self._compress(memoryview(gathered))

    def _compress(self, data: memoryview) -> None:
        if self._output is None:
            self._shard.make()
            self._output = self._shard.create("00000000.snapshot")
        if self._codec is Codec.SNAPPY:
            starts = range(0, len(data), _SNAPPY_BLOCK_BYTES)
            blocks = (snappy().compress(data[n : n + _SNAPPY_BLOCK_BYTES]) for n in starts)
            self._output.write(b"".join(len(b).to_bytes(SIZE_BYTES, "big") + b for b in blocks))
        else:
            self._output.write(self._deflater.compress(data) if self._deflater else data)

    def finish(self) -> None:
        if self._output is None:
            self._shard.split()[0].make()
            return
        if self._deflater:
            self._output.write(self._deflater.flush())
        self._output.finish()
        self._shard.sync()

    def abandon(self) -> None:
        if self._output is not None:
            self._output.abandon()


def _find_replaced_run(folder: Folder, mode: str) -> str | None:
    """Raise unless the folder may be written in this mode."""
    if (entry := folder.stat()) is not None and not entry.is_folder:
        raise ExistsError("this is a file, not a folder", file=folder.path)
    run = None
    if folder.stat(METADATA_NAME):
        if mode == "create":
            reason = "there is a snapshot here already; pass mode='overwrite' to replace it"
            raise ExistsError(reason, file=folder.path)
        try:
            run = parse_metadata(folder.read(METADATA_NAME, MAX_METADATA_BYTES), "").run_id
        except (CorruptError, UnsupportedError):
            reason = "TensorFlow's format only replaces a snapshot like those of Dataset.save"
            raise ExistsError(reason, file=folder.path) from None
    for entry in folder.entries():
        is_ours = entry.name.split(STAGING_MARK)[0] in (METADATA_NAME, SPEC_NAME, _LOCK_NAME)
        is_run = (entry.name == run or entry.name.isdigit()) and _holds_only_data(folder, entry)
        if not is_ours and not is_run:
            reason = f"the folder holds {quote(entry.name)}, which is not part of a snapshot"
            raise ExistsError(reason, file=folder.path)
    return run


def _holds_only_data(parent: Folder, entry: Entry) -> bool:
    folder = parent.child(entry.name)
    return entry.is_folder and all(
        SHARD_NAME.fullmatch(inner.name) and _holds_only_data(folder, inner)
        if inner.is_folder
        else FILE_NAME.fullmatch(inner.name)
        for inner in folder.entries()
    )


def _remove_run(parent: Folder, name: str) -> None:
    folder = parent.child(name)
    for entry in folder.entries():
        if entry.is_folder and SHARD_NAME.fullmatch(entry.name):
            _remove_run(folder, entry.name)
        elif FILE_NAME.fullmatch(entry.name):
            folder.remove(entry.name)
    parent.remove(name)
