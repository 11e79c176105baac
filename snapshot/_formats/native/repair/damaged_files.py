"""What damaged files still say about themselves."""

import errno
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from snapshot._cached import cached_property
from snapshot._formats.native.folder import run_files
from snapshot._formats.native.folder.copies import CopyReader, copy_name, difference_in
from snapshot._formats.native.spec import frames
from snapshot._formats.native.spec.frames import Frame, parse, read_frame, scan_frames
from snapshot._formats.native.spec.manifest import Lineage, Manifest, decode_manifest
from snapshot._proto import native_pb2, snapshot_pb2
from snapshot._storage import Entry, File, Folder
from snapshot.errors import CorruptError, NotFoundError, StorageError

T = TypeVar("T")

_SECTOR_BYTES = 4096


def manifest_if_intact(folder: Folder, name: str) -> Manifest | None:
    """The metadata, a checkpoint, or a commit's copy."""
    return _if_intact(
        lambda: decode_manifest(CopyReader(folder).metadata(name), folder.path_of(name))
    )


def _if_intact(read: Callable[[], T]) -> T | None:
    try:
        return read()
    except (CorruptError, NotFoundError):
        return None
    except StorageError as error:
        if error.errno != errno.EIO:
            raise
        return None


class PatchyFile(File):
    """Reads a failing disk's bad sectors as zeros, so that they cost only the batches in them."""

    def __init__(self, file: File) -> None:
        self._file = file
        self.path, self.size = file.path, file.size

    def read(self, offset: int, size: int) -> memoryview:
        try:
            return self._file.read(offset, size)
        except StorageError as error:
            if error.errno != errno.EIO:
                raise
        middle = (offset + size // 2) // _SECTOR_BYTES * _SECTOR_BYTES
        if middle <= offset:
            middle += _SECTOR_BYTES
        if middle >= offset + size:
            return memoryview(bytes(size))
        halves = self.read(offset, middle - offset), self.read(middle, offset + size - middle)
        return memoryview(b"".join(halves))


@dataclass(frozen=True)
class Survey:
    """What a search of a whole shard for intact frames found."""

    num_records: int  # up to the end of the last batch that is known of
    layout: bytes | None  # of the first batch
    index_checksum: int | None


class DamagedShard:
    """A shard that may be damaged anywhere. Only what is asked about is read."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder = folder
        self.name = name
        self.path = folder.path_of(name)

    @cached_property
    def file(self) -> File:
        return PatchyFile(self._folder.open(self.name))  # a map would crash on a bad sector

    @cached_property
    def header(self) -> native_pb2.ShardHeader | None:
        with suppress(CorruptError):
            frame = read_frame(self.file, 0)
            if frame.kind == frames.HEADER:
                return parse(native_pb2.ShardHeader, frame.payload, self.path)
        return None

    @property
    def written_as(self) -> str | None:
        """The name that the header gives the shard."""
        if (header := self.header) is None:
            return None
        return (
            f"{header.run_id}/{run_files.shard_name(header.sequence, header.part, header.attempt)}"
        )

    @cached_property
    def survey(self) -> Survey:
        num_records, layout, index_checksum = 0, None, None
        for frame in scan_frames(self.file, self.file.size):
            num_records = max(num_records, frame.first_record)
            if frame.kind == frames.INDEX:
                index_checksum = frame.checksum
            elif (batch := self._batch_in(frame)) is not None:
                num_records = max(num_records, frame.first_record + batch.num_records)
                layout = layout or batch.layout
        return Survey(num_records, layout, index_checksum)

    def _batch_in(self, frame: Frame) -> snapshot_pb2.SnapshotTensorMetadata | None:
        with suppress(CorruptError):
            if frame.kind == frames.BATCH:
                return parse(snapshot_pb2.SnapshotTensorMetadata, frame.payload, self.path)
        return None

    @property
    def is_sealed(self) -> bool:
        return self.survey.index_checksum is not None

    @property
    def num_records(self) -> int:
        return self.survey.num_records


class Run:
    """A run's folder, of which any file may be damaged or gone."""

    def __init__(self, folder: Folder, run_id: str, entries: list[Entry]) -> None:
        self._folder = folder
        self.id = run_id
        self.path = folder.path_of(run_id)
        self.generations = sorted(
            run_files.generation_of(entry.name)
            for entry in entries
            if run_files.is_commit_file(entry)
        )
        self.is_edit = run_id.startswith(run_files.EDIT_PREFIX) and run_files.is_generated_run_id(
            run_id
        )
        # The commit that it made or, as far as its deleted rows tell, was about to make.
        self.deleted_in = [
            run_files.generation_of(e.name) for e in entries if run_files.is_deletions_file(e)
        ]
        self.has_checkpoint = any(entry.name == run_files.CHECKPOINT_NAME for entry in entries)
        self.shards = [
            DamagedShard(folder, f"{run_id}/{entry.name}")
            for entry in entries
            if run_files.is_shard_file(entry)
        ]

    def copy(self, generation: int) -> Manifest | None:
        return self._read(run_files.commit_name(generation))

    @cached_property
    def last_copy(self) -> Manifest | None:
        return self.copy(self.generations[-1]) if self.generations else None

    @cached_property
    def checkpoint(self) -> Manifest | None:
        return self._read(run_files.CHECKPOINT_NAME)

    def _read(self, name: str) -> Manifest | None:
        manifest = manifest_if_intact(self._folder, f"{self.id}/{name}")
        return manifest if manifest is not None and manifest.run_id == self.id else None

    @cached_property
    def lineage(self) -> Lineage:
        if self.generations:
            name = copy_name(self.id, self.generations[-1])
            if (difference := _if_intact(lambda: difference_in(self._folder, name))) is not None:
                return difference.lineage
        if (manifest := self.last_copy or self.checkpoint) is not None:
            return manifest.lineage
        for shard in reversed(self.shards):  # resuming may have given the run another parent
            if shard.header is not None:
                found = shard.header.lineage
                return Lineage(found.mode, found.parent_run_id, found.generation)
        return Lineage()

    @property
    def generation(self) -> int:
        known = self.generations or self.deleted_in
        return known[-1] if known else self.lineage.generation

    @property
    def is_unfinished(self) -> bool:
        """Whether the run certainly never committed, which takes sealed shards."""
        if self.generations or not self.has_checkpoint:
            return False
        return not self.shards or not self.shards[-1].is_sealed
