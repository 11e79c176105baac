"""Which of TensorFlow's four layouts a folder has, and the files that hold its records."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from snapshot._formats.base import MAX_METADATA_BYTES, METADATA_NAME, Metadata
from snapshot._formats.report import Problem
from snapshot._formats.tensorflow.spec.element_spec import SPEC_NAME, Spec, parse_spec
from snapshot._proto.snapshot_pb2 import DistributedSnapshotMetadata, SnapshotMetadataRecord
from snapshot._storage import Entry, Folder
from snapshot._text import escape, quote, shorten
from snapshot._threads import map_threaded
from snapshot.errors import (
    CorruptError,
    NotFoundError,
    SnapshotError,
    UnfinalizedError,
    UnsupportedError,
)

SHARD_NAME = re.compile(r"([0-9]{1,20})\.shard")
FILE_NAME = re.compile(r"([0-9]{1,20})\.snapshot")
_CHUNK_NAME = re.compile(r"chunk_([0-9]{1,20})_([0-9]{1,20})(?:_(-1|[0-9]{1,20}))?")
_FINGERPRINT = re.compile(r"[0-9a-f]{1,20}|custom-.*")
_RUN_NAME = re.compile(r"[0-9a-f]{1,20}|custom")
_NATIVE_VERSION = 100
_MAX_LISTED_NAMES = 20


class Kind(Enum):
    SAVE = "Dataset.save"
    SNAPSHOT = "Dataset.snapshot"
    LEGACY = "the legacy snapshot op"
    DISTRIBUTED = "distributed_save"


@dataclass(frozen=True)
class DataFile:
    name: str
    size: int
    num_records: int | None = None  # as its name claims


@dataclass(frozen=True)
class Shard:
    id: int
    files: range  # their numbers in the layout


@dataclass
class FolderLayout:
    """What a folder's names and metadata tell. `problems` are those that they prove."""

    folder: Folder
    kind: Kind
    metadata: Metadata
    spec: Spec | None
    files: list[DataFile] = field(default_factory=list)
    shards: list[Shard] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)

    @property
    def codes(self) -> tuple[int, ...]:
        """The DataType of each component."""
        return self.metadata.dtype or _codes(self.spec)

    @property
    def is_finished(self) -> bool:
        return self.metadata.finalized

    @property
    def num_records(self) -> int | None:
        """The count that the metadata claims, where it has one."""
        has_count = self.kind is Kind.SAVE and self.is_finished
        return self.metadata.num_elements if has_count and self.metadata.num_elements >= 0 else None

    def path_of(self, number: int) -> str:
        return self.folder.path_of(self.files[number].name)

    def add_shard(self, shard_id: int, files: Iterable[DataFile]) -> None:
        start = len(self.files)
        self.files += files
        self.shards.append(Shard(shard_id, range(start, len(self.files))))

    def fail(self, name: str, reason: str, kind: type[SnapshotError] = CorruptError) -> None:
        self.problems.append(Problem("error", reason, self.folder.path_of(name), kind=kind))

    def warn(self, name: str, reason: str) -> None:
        self.problems.append(Problem("warning", reason, self.folder.path_of(name)))


def find_layout(folder: Folder) -> FolderLayout:
    """Raises only where not even the files can be listed."""
    if folder.stat(METADATA_NAME) is None:
        return _from_fingerprints(folder)
    data = folder.read(METADATA_NAME, MAX_METADATA_BYTES)
    if data.startswith((b"element_spec", b"compression")):
        layout = _distributed(folder, data)
    else:
        layout = _from_record(folder, parse_metadata(data, folder.path_of(METADATA_NAME)))
    if not layout.codes:
        raise CorruptError("it lists no components", file=folder.path_of(METADATA_NAME))
    return layout


def has_field_names(folder: Folder) -> bool:
    """Whether a snapshot stores the structure of its records, so that it needs no schema."""
    return folder.stat(SPEC_NAME) is not None


def parse_metadata(data: bytes, path: str) -> Metadata:
    try:
        record = SnapshotMetadataRecord.FromString(data)
    except DecodeError:
        raise CorruptError("the metadata is damaged", file=path) from None
    if record.version == _NATIVE_VERSION or record.checksum or record.HasField("manifest"):
        raise CorruptError("the metadata is that of a native snapshot, and damaged", file=path)
    if record.run_id in ("", ".", "..") or re.search(r"[/\\\0]", record.run_id):
        raise CorruptError(f"the metadata is damaged: its run is {quote(record.run_id)}", file=path)
    if record.version not in (0, 1, 2):
        raise UnsupportedError(f"record version {record.version} is not 0, 1 or 2", file=path)
    return Metadata.from_message(record)


def _codes(spec: Spec | None) -> tuple[int, ...]:
    return tuple(component.code for component in spec.components.values()) if spec else ()


def _from_fingerprints(top: Folder) -> FolderLayout:
    """`Dataset.snapshot` and the legacy op keep a folder for each input pipeline."""
    candidates = [e.name for e in top.entries() if e.is_folder and _FINGERPRINT.fullmatch(e.name)]
    found = {name: metadata for name in candidates if (metadata := _fingerprint(top.child(name)))}
    if not found:
        raise NotFoundError("no snapshot here", file=top.path)
    chosen = [name for name, metadata in found.items() if metadata.finalized] or list(found)
    if len(chosen) > 1:
        names = ", ".join(map(quote, chosen[:_MAX_LISTED_NAMES]))
        names += ", ..." * (len(chosen) > _MAX_LISTED_NAMES)
        is_finished = found[chosen[0]].finalized
        state = "finished" if is_finished else "unfinalized"
        reason = f"it holds {len(chosen)} {state} snapshots; open one of its folders {names}"
        raise (SnapshotError if is_finished else UnfinalizedError)(reason, file=top.path)
    layout = find_layout(top.child(chosen[0]))
    for name in sorted(found.keys() - chosen):
        reason = "this unfinalized snapshot of another pipeline is not read"
        layout.problems.append(Problem("warning", reason, top.path_of(name)))
    return layout


def _fingerprint(folder: Folder) -> Metadata | None:
    if folder.stat(METADATA_NAME) is None or folder.stat(SPEC_NAME):
        return None
    data = folder.read(METADATA_NAME, MAX_METADATA_BYTES)
    if not data.startswith(b"\x0a"):  # a graph_hash
        return None
    return parse_metadata(data, folder.path_of(METADATA_NAME))


def _from_record(folder: Folder, metadata: Metadata) -> FolderLayout:
    entries = {entry.name: entry for entry in folder.entries()}
    spec = None
    if SPEC_NAME in entries:
        spec = parse_spec(folder.read(SPEC_NAME, MAX_METADATA_BYTES), folder.path_of(SPEC_NAME))
    run = metadata.run_id
    inside = folder.child(run).entries() if run in entries else []
    has_shards = any(SHARD_NAME.fullmatch(entry.name) for entry in inside)
    kind = Kind.SAVE
    if spec is None and metadata.graph_hash:
        kind = Kind.SNAPSHOT if has_shards or metadata.version == 2 else Kind.LEGACY
    layout = FolderLayout(folder, kind, metadata, spec)
    if not metadata.finalized:
        layout.fail("", f"{kind.value} is still running, or did not finish", UnfinalizedError)
    if spec and _codes(spec) != layout.codes:
        layout.fail(SPEC_NAME, f"the spec disagrees with the dtypes in {METADATA_NAME}")
        layout.spec = None
    if run not in entries and layout.num_records:
        layout.fail(run, f"the run's folder is missing, with {layout.num_records} records")
    elif run not in entries:  # version control and object stores keep no empty folder
        layout.warn(run, "the run's folder is missing, and is taken to have been empty")
    for name, entry in entries.items():
        if entry.is_folder and name != run and _RUN_NAME.fullmatch(name):
            layout.warn(name, "this stale run is not part of the snapshot")
    (_list_legacy_files if kind is Kind.LEGACY else _list_shards)(layout, run, inside)
    return layout


def _matching(
    layout: FolderLayout, parent: str, entries: Iterable[Entry], pattern: re.Pattern[str]
) -> list[tuple[re.Match[str], Entry]]:
    found = []
    for entry in entries:
        if match := pattern.fullmatch(entry.name):
            found.append((match, entry))
        else:
            layout.warn(f"{parent}/{entry.name}", "this is not named like data, and is not read")
    return found


def _numbered_files(
    layout: FolderLayout, parent: str, entries: Iterable[Entry]
) -> dict[int, DataFile]:
    found = _matching(layout, parent, entries, FILE_NAME)
    files = {int(match[1]): DataFile(f"{parent}/{e.name}", e.size) for match, e in found}
    return dict(sorted(files.items()))


def _list_shards(layout: FolderLayout, run: str, entries: Sequence[Entry]) -> None:
    shards = _matching(layout, run, entries, SHARD_NAME)  # as strings, which is how TF sorts them
    names = [f"{run}/{entry.name}" for _, entry in shards]
    folder = layout.folder
    listings = map_threaded(lambda n: folder.child(n).entries(), names, folder.concurrent_reads)
    is_uncounted = layout.is_finished and layout.num_records is None
    for (match, _), name, listing in zip(shards, names, listings, strict=True):
        files = _numbered_files(layout, name, listing)  # checkpoints leave gaps in the numbers
        if not files and layout.is_finished:
            layout.fail(name, "the shard's file is missing")
        elif is_uncounted and not any(file.size for file in files.values()):
            layout.fail(name, "the shard is empty, but TensorFlow makes none without a record")
        layout.add_shard(int(match[1]), files.values())


def _first_gap(numbers: Iterable[int]) -> int | None:
    return next((n for n, number in enumerate(sorted(numbers)) if n != number), None)


def _list_legacy_files(layout: FolderLayout, run: str, entries: Sequence[Entry]) -> None:
    files = _numbered_files(layout, run, entries)
    if layout.is_finished and (gap := _first_gap(files)) is not None:
        layout.fail(f"{run}/{gap:08d}.snapshot", "the file is missing")
    for number, file in files.items():
        layout.add_shard(number, [file])


def _distributed(folder: Folder, text: bytes) -> FolderLayout:
    path = folder.path_of(METADATA_NAME)
    try:
        message = text_format.Parse(text, DistributedSnapshotMetadata())
    except (text_format.ParseError, ValueError):
        raise CorruptError("the metadata is damaged", file=path) from None
    spec = parse_spec(message.element_spec, path)
    listed = [e for e in folder.child("chunks").entries() if not e.name.endswith(".tmp")]
    failure = _distributed_failure(folder)
    metadata = Metadata("", "", 0, 2, _codes(spec), 0, finalized=failure is None)
    layout = FolderLayout(folder, Kind.DISTRIBUTED, metadata, spec)
    if failure:
        layout.fail("", failure, UnfinalizedError)
    streams: dict[int, dict[int, DataFile]] = {}
    for match, entry in _matching(layout, "chunks", listed, _CHUNK_NAME):
        name, chunks = f"chunks/{entry.name}", streams.setdefault(int(match[1]), {})
        if int(match[2]) in chunks:
            layout.fail(name, "another chunk has the same stream and index")
            continue
        count = None if match[3] in (None, "-1") else int(match[3])
        chunks[int(match[2])] = DataFile(name, entry.size, count)
    for stream, chunks in streams.items():
        if layout.is_finished and (gap := _first_gap(chunks)) is not None:
            layout.fail("chunks", f"chunk {gap} of stream {stream} is missing")
    for index, stream in sorted((index, s) for s, chunks in streams.items() for index in chunks):
        layout.add_shard(len(layout.shards), [streams[stream][index]])
    return layout


def _distributed_failure(folder: Folder) -> str | None:
    places = [folder]
    # The prototype in TensorFlow 2.12, which wrote no spec file, marks only its streams.
    if not any(folder.stat(name) for name in ("DONE", "ERROR", SPEC_NAME)):
        streams = folder.child("streams")
        places = [streams.child(e.name) for e in streams.entries() if e.is_folder] or places
    for place in places:
        if place.stat("ERROR"):
            text = place.read("ERROR", MAX_METADATA_BYTES).decode(errors="replace")
            return f"distributed_save failed: {escape(shorten(' '.join(text.split()), 300))}"
    if all(place.stat("DONE") for place in places):
        return None
    return "distributed_save is still running, or did not finish"
