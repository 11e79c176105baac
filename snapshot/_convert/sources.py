"""Opening any source as a stream of the wanted columns."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from snapshot._api.read.snapshot import Snapshot, source_of
from snapshot._api.read.snapshot import open as open_snapshot
from snapshot._convert.discovery import find_files
from snapshot._convert.discovery.kinds import Kind
from snapshot._convert.files import InputFile
from snapshot._convert.flows import Batch, Flow, as_flow, rounded, selected
from snapshot._convert.readers.arrays import read_arrays
from snapshot._convert.readers.ipc import read_ipc
from snapshot._convert.readers.parquet import read_parquet
from snapshot._convert.tables import Table
from snapshot._convert.text.csv_table import read_csv
from snapshot._convert.text.json_table import read_json
from snapshot._convert.text.options import TextOptions
from snapshot._formats import TENSORFLOW, detect
from snapshot._formats.attrs import JobAttrs
from snapshot._formats.tensorflow import has_field_names, read_examples
from snapshot._model.types import Field, Node, Struct
from snapshot._model.types.mismatch import Path
from snapshot._progress import Progress
from snapshot._storage import Folder

SNAPSHOT_OPTIONS = ("drop_position", "cycle_length")
CSV_OPTIONS = tuple(option.name for option in fields(TextOptions))
_OPTIONS = {Kind.CSV: CSV_OPTIONS, Kind.JSON: ("encoding", "text_columns")}


@dataclass(frozen=True)
class Request:
    """What the caller wants of the source."""

    columns: list[Path] | None
    schema: Node | None
    options: dict[str, Any]
    threads: int
    progress: Progress
    wants_attrs: bool

    def check_options(self, known: Sequence[str], kind: str) -> None:
        if stray := [name for name in self.options if name not in known]:
            raise TypeError(f"{stray[0]} does not apply to this source, which is {kind}")


@dataclass(frozen=True)
class Contents:
    stream: Table | Flow
    attrs: dict[str, Any] | None  # None if the source has none, or they are not wanted


@dataclass(frozen=True)
class Opened:
    # Called once the target is known to be free, since it may take a pass over the source.
    read: Callable[[], Contents]
    snapshot: Snapshot | None = None
    # Whether the schema went into reading the source, and so need not describe the target.
    has_used_schema: bool = False


@contextmanager
def open_source(
    source: Folder | list[Folder] | Snapshot, target: Folder, request: Request
) -> Iterator[Opened]:
    if isinstance(source, Snapshot):
        request.check_options((), "already open")
        yield Opened(partial(_from_snapshot, source, request), source)
    elif isinstance(source, Folder) and (format := _snapshot_format(source)):
        request.check_options(SNAPSHOT_OPTIONS, "a snapshot")
        names = request.schema if format == TENSORFLOW and not has_field_names(source) else None
        with open_snapshot(
            source, schema=names, threads=request.threads, **request.options
        ) as snap:
            yield Opened(partial(_from_snapshot, snap, request), snap, names is not None)
    else:
        kind, files = find_files(source, target, delimited="delimiter" in request.options)
        request.check_options(_OPTIONS.get(kind, ()), kind.value)
        yield Opened(partial(_from_files, kind, files, request), None, kind is Kind.TFRECORD)


def _snapshot_format(source: Folder) -> str | None:
    entry = source.stat()
    return detect(source) if entry and entry.is_folder else None


def _from_snapshot(snapshot: Snapshot, request: Request) -> Contents:
    if request.columns is not None:
        snapshot = snapshot.select(*request.columns)
    # `len` could cost a pass over a TensorFlow folder.
    total, done = max(snapshot.metadata.num_elements, 0) or None, 0

    def report(batch: Batch) -> Batch:
        nonlocal done
        done += len(batch[1])
        request.progress(done, total and max(total, done))
        return batch

    flow = Flow.of_one_type(map(report, source_of(snapshot).typed_pieces()))
    return Contents(flow, snapshot.attrs if request.wants_attrs else None)


def _from_files(kind: Kind, files: list[InputFile], request: Request) -> Contents:
    paths, schema = request.columns, request.schema
    names = None if paths is None else list(dict.fromkeys(str(path[0]) for path in paths))
    stream = _read(kind, files, names, request)
    attrs = None
    if request.wants_attrs and isinstance(stream, Table):
        attrs = _agreed(stream.attrs) or None
    if paths and (isinstance(stream, Flow) or any(len(path) > 1 for path in paths)):
        stream = selected(as_flow(stream), paths)
    if schema is not None and kind in (Kind.CSV, Kind.JSON):
        stream = rounded(as_flow(stream), schema)
    return Contents(stream, attrs)


def _agreed(attrs_of_files: Sequence[dict[str, Any]]) -> dict[str, Any]:
    merged = JobAttrs(given=None, existing={})
    for attrs in attrs_of_files:
        merged.inherit(attrs)
    return merged.values


def _read(
    kind: Kind, files: list[InputFile], names: list[str] | None, request: Request
) -> Table | Flow:
    schema, progress = request.schema, request.progress
    members = schema.members if isinstance(schema, Struct) else {}
    scalars = {str(k): n.item for k, n in members.items() if isinstance(n, Field) and n.shape == ()}
    match kind:
        case Kind.PARQUET:
            return read_parquet(files, names, request.threads, progress)
        case Kind.ARROW:
            return read_ipc(files, names, progress)
        case Kind.NPY | Kind.NPZ:
            return read_arrays(files, names, progress)
        case Kind.CSV:
            return read_csv(files, names, TextOptions(**request.options), scalars, progress)
        case Kind.JSON:
            texts = [name for name, dtype in scalars.items() if dtype.kind == "text"]
            return read_json(files, names, TextOptions(**request.options), texts, progress)
        case Kind.TFRECORD:
            places = [(file.folder, file.name) for file in files]
            return Flow.of_one_type(read_examples(places, schema=schema, progress=progress))
