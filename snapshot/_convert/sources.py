"""Opening any source as a stream of the wanted columns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from snapshot._api.read.snapshot import Snapshot, source_of
from snapshot._api.read.snapshot import open as open_snapshot
from snapshot._convert.discovery.find import find_files
from snapshot._convert.files import InputFile
from snapshot._convert.flows import Batch, Flow, as_flow, selected
from snapshot._convert.formats.base import Contents, Request, Source, SourceFormat, TableFormat
from snapshot._convert.formats.hugging_face import HuggingFace
from snapshot._convert.joining import read_joined
from snapshot._convert.splits import Splits, chosen_split, warn_of_joining
from snapshot._convert.tables import Table
from snapshot._formats import TENSORFLOW, detect
from snapshot._formats.tensorflow import has_field_names
from snapshot._model.types.mismatch import Path
from snapshot._storage import Folder

SNAPSHOT_OPTIONS = ("drop_position", "cycle_length")


@dataclass(frozen=True)
class Opened:
    # Called once the target is known to be free, since it may take a pass over the source.
    read: Callable[[], Contents]
    snapshot: Snapshot | None = None
    # Whether the schema went into reading the source, and so need not describe the target.
    has_used_schema: bool = False


@contextmanager
def open_source(
    source: Folder | list[Folder] | Snapshot,
    target: Folder,
    named: SourceFormat | None,
    request: Request,
) -> Iterator[Opened]:
    if isinstance(source, Snapshot):
        _check_for_snapshot(request, (), "already open")
        yield Opened(partial(_from_snapshot, source, request), source)
    elif isinstance(source, Folder) and not named and (format := _snapshot_format(source)):
        _check_for_snapshot(request, SNAPSHOT_OPTIONS, "a snapshot")
        names = request.schema if format == TENSORFLOW and not has_field_names(source) else None
        with open_snapshot(
            source, schema=names, threads=request.threads, **request.options
        ) as snap:
            yield Opened(partial(_from_snapshot, snap, request), snap, names is not None)
    else:
        kind, files = _find(source, target, named, request)
        chosen = [file for file in files if not kind.adopts(file, is_named=True)] or files
        splits = kind.splits(chosen)
        path = source.path if isinstance(source, Folder) else files[0].root.path
        if request.split is not None:
            name = chosen_split(splits, request.split, path)
            chosen, splits = splits[name], {name: splits[name]}
        elif request.split_field is not None and not splits:
            raise ValueError(f"{path} has no splits for split_field to mark")
        elif request.split_field is None and len(splits) > 1 and isinstance(source, Folder):
            warn_of_joining(splits, path)
        read = partial(_from_files, kind, Source(chosen, files), splits, request)
        yield Opened(read, None, kind.uses_schema)


def _find(
    source: Folder | list[Folder], target: Folder, named: SourceFormat | None, request: Request
) -> tuple[SourceFormat, list[InputFile]]:
    stored_as = None if isinstance(named, HuggingFace) else named
    kind, files = find_files(
        source, target, named=stored_as, delimited="delimiter" in request.options
    )
    request.check_options(kind.options, kind.title)
    kind.check_installed()
    if stored_as is None and isinstance(kind, TableFormat):
        return HuggingFace(kind), files
    return kind, files


def _check_for_snapshot(request: Request, known: tuple[str, ...], kind: str) -> None:
    request.check_options(known, kind)
    for name, is_given in [
        ("split", request.split is not None),
        ("split_field", request.split_field is not None),
        ("join_columns", request.joins_columns),
    ]:
        if is_given:
            raise TypeError(f"{name} does not apply to this source, which is {kind}")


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


def _from_files(kind: SourceFormat, source: Source, splits: Splits, request: Request) -> Contents:
    contents, paths = read_joined(kind, source, splits, request), request.columns
    stream = contents.stream
    field = request.split_field
    if paths and field is not None and (field,) not in paths:
        paths = [*paths, (field,)]
    if paths and not _has_just(stream, paths):
        stream = selected(as_flow(stream), paths)
    return Contents(stream, contents.attrs if request.wants_attrs else None)


def _has_just(stream: Table | Flow, paths: list[Path]) -> bool:
    if isinstance(stream, Flow) or any(len(path) > 1 for path in paths):
        return False
    return list(dict.fromkeys(str(name) for (name,) in paths)) == list(stream.schema.names)
