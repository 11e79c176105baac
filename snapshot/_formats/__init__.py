"""The formats, side by side. Each is imported only when a folder turns out to need it."""

from snapshot._formats import native
from snapshot._formats.base import MAX_METADATA_BYTES, METADATA_NAME
from snapshot._formats.sink import Sink, SinkOptions
from snapshot._formats.source import Source
from snapshot._model.types import Node
from snapshot._storage import Folder
from snapshot.errors import NotFoundError, UnsupportedError

NATIVE, TENSORFLOW = "snapshot", "tensorflow"


def detect(folder: Folder) -> str | None:
    """The format that a folder's snapshot, whole or not, is in; None if it shows no sign of one."""
    return _identify(folder, _read_metadata(folder))


def _read_metadata(folder: Folder) -> bytes | None:
    try:
        return folder.read(METADATA_NAME, MAX_METADATA_BYTES)
    except NotFoundError:
        return None


def _identify(folder: Folder, metadata: bytes | None) -> str | None:
    if metadata is not None:
        return NATIVE if native.is_manifest(metadata) or native.has_runs(folder) else TENSORFLOW
    found = folder.stat()
    if found is None or not found.is_folder:
        return None
    if native.has_runs(folder):
        return NATIVE
    # `Dataset.snapshot` keeps its metadata one level down.
    inner = (_read_metadata(folder.child(e.name)) for e in folder.entries() if e.is_folder)
    return TENSORFLOW if any(data and not native.is_manifest(data) for data in inner) else None


def no_snapshot(folder: Folder) -> NotFoundError:
    found = folder.stat()
    if found is None:
        return NotFoundError("there is no such folder", file=folder.path)
    if not found.is_folder:
        reason = "this is a file, but a snapshot is a folder; `snapshot convert` imports files"
        return NotFoundError(reason, file=folder.path)
    return NotFoundError(f"there is no snapshot here: {METADATA_NAME} is missing", file=folder.path)


def no_revisions(folder: Folder) -> UnsupportedError:
    reason = (
        "TensorFlow's folders have no edits or revisions; `snapshot convert` makes a native copy"
    )
    return UnsupportedError(reason, file=folder.path)


def check_native(folder: Folder) -> None:
    """For the work that only a native snapshot allows."""
    found = detect(folder)
    if found != NATIVE:
        raise no_snapshot(folder) if found is None else no_revisions(folder)


def open_source(
    folder: Folder,
    *,
    verify: bool,
    schema: Node | None,
    allow_unfinalized: bool,
    cycle_length: int | None,
    drop_position: bool | None,
    threads: int,
    revision: int | str | None = None,
) -> Source:
    metadata = _read_metadata(folder)
    found = _identify(folder, metadata)
    if found is None:
        raise no_snapshot(folder)
    if found == TENSORFLOW:
        if revision is not None:
            raise no_revisions(folder)
        from snapshot._formats import tensorflow

        return tensorflow.open_source(
            folder,
            verify=verify,
            schema=schema,
            allow_unfinalized=allow_unfinalized,
            cycle_length=cycle_length,
            drop_position=drop_position,
            threads=threads,
        )
    return native.open_source(
        folder,
        metadata,
        verify=verify,
        allow_unfinalized=allow_unfinalized,
        threads=threads,
        revision=revision,
    )


def open_sink(folder: Folder, format: str, options: SinkOptions) -> Sink:
    if format == NATIVE:
        return native.JobSink(folder, options)
    if format == TENSORFLOW:
        from snapshot._formats import tensorflow

        return tensorflow.open_sink(folder, options)
    raise ValueError(f"format is {NATIVE!r} or {TENSORFLOW!r}, not {format!r}")
