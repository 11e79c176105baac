"""Opening any source as a stream of the wanted columns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from snapshot._api.read.snapshot import Snapshot, source_of
from snapshot._api.read.snapshot import open as open_snapshot
from snapshot._convert.discovery.find import find_files
from snapshot._convert.flows import Batch, Flow, as_flow, selected
from snapshot._convert.formats.base import Contents, Request, Source, SourceFormat
from snapshot._formats import TENSORFLOW, detect
from snapshot._formats.tensorflow import has_field_names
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
        request.check_options((), "already open")
        yield Opened(partial(_from_snapshot, source, request), source)
    elif isinstance(source, Folder) and not named and (format := _snapshot_format(source)):
        request.check_options(SNAPSHOT_OPTIONS, "a snapshot")
        names = request.schema if format == TENSORFLOW and not has_field_names(source) else None
        with open_snapshot(
            source, schema=names, threads=request.threads, **request.options
        ) as snap:
            yield Opened(partial(_from_snapshot, snap, request), snap, names is not None)
    else:
        kind, files = find_files(
            source, target, named=named, delimited="delimiter" in request.options
        )
        request.check_options(kind.options, kind.title)
        kind.check_installed()
        yield Opened(
            partial(_from_files, kind, Source(files, files), request), None, kind.uses_schema
        )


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


def _from_files(kind: SourceFormat, source: Source, request: Request) -> Contents:
    contents, paths = kind.read(source, request), request.columns
    stream = contents.stream
    if paths and (isinstance(stream, Flow) or any(len(path) > 1 for path in paths)):
        stream = selected(as_flow(stream), paths)
    return Contents(stream, contents.attrs if request.wants_attrs else None)
