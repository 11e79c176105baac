"""Publishing sealed shards. Create, append and overwrite differ only in what they build on."""

from contextlib import suppress
from dataclasses import replace

from snapshot._formats.base import MAX_METADATA_BYTES, METADATA_NAME
from snapshot._formats.native.folder import run_files
from snapshot._formats.native.spec.manifest import (
    Lineage,
    Manifest,
    check_changeable,
    encode_manifest,
    is_manifest,
)
from snapshot._model.types import check_limits
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import schema_errors
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import CorruptError, ExistsError, SnapshotError, StorageError, UnsupportedError

MODES = ("create", "append", "overwrite")


def check_destination(folder: Folder, mode: str) -> None:
    """Refuse, before anything is created, a place that is not ours or an unsafe mode."""
    if mode not in MODES:
        raise ValueError(f"mode is 'create', 'append' or 'overwrite', not {mode!r}")
    if mode == "append" and not folder.can_lock:
        reason = "cannot append where there are no locks: two appends at once would lose one"
        raise UnsupportedError(reason, file=folder.path)
    found = folder.stat()
    if found is not None and not found.is_folder:
        raise ExistsError("this is a file, not a snapshot's folder", file=folder.path)
    if folder.stat(METADATA_NAME) is not None:
        if is_manifest(folder.read(METADATA_NAME, MAX_METADATA_BYTES)) or run_files.list_runs(
            folder
        ):
            return
        raise ExistsError("the folder holds a snapshot in another format", file=folder.path)
    for run in run_files.list_runs(folder).values():
        if any(e.name == run_files.CHECKPOINT_NAME or run_files.is_commit_file(e) for e in run):
            return  # a stray file must not stand in the way of resuming
    for entry in folder.entries():
        inside = folder.child(entry.name).entries() if entry.is_folder else None
        if not (
            run_files.is_top_file(entry)
            if inside is None
            else all(map(run_files.is_run_file, inside))
        ):
            reason = f"the folder holds other files, such as {quote(entry.name)}; use an empty one"
            raise ExistsError(reason, file=folder.path)


def read_base(folder: Folder, mode: str) -> Manifest | None:
    """The snapshot that a run would follow. Overwriting a damaged one is allowed."""
    try:
        base = run_files.read_committed(folder)
    except CorruptError as error:
        if mode == "create":
            reason = "a damaged snapshot exists here; to replace it, use mode='overwrite'"
            raise ExistsError(reason, file=folder.path) from error
        if mode == "append":
            raise
        return None
    if base is not None and mode != "create":
        check_changeable(base, folder.path, is_extended=mode == "append")
    return base


def already_exists(folder: Folder) -> ExistsError:
    modes = "mode='overwrite' or mode='append'" if folder.can_lock else "mode='overwrite'"
    return ExistsError(f"a snapshot already exists here; use {modes}", file=folder.path)


def lineage_after(folder: Folder, base: Manifest | None, mode: str) -> Lineage:
    if base is None:
        copies = [
            e.name
            for run in run_files.list_runs(folder).values()
            for e in run
            if run_files.is_commit_file(e)
        ]
        return Lineage(mode, "", 1 + max(map(run_files.generation_of, copies), default=0))
    if mode == "create":
        raise already_exists(folder)
    return Lineage(mode, base.run_id, base.lineage.generation + 1)


def combine(base: Manifest | None, work: Manifest) -> Manifest:
    """What the snapshot is with a run's work added."""
    if base is None or work.lineage.mode != "append":
        return work
    with schema_errors():
        root = join(base.root, work.root)
    check_limits(root)
    return replace(
        work,
        root=root,
        shards=base.shards + work.shards,
        graph_hash=work.graph_hash or base.graph_hash,
        attrs=base.attrs | work.attrs,
        jobs=base.jobs | work.jobs,
        features=base.features | work.features,
        writer_features=base.writer_features,
    )


def commit(folder: Folder, work: Manifest, mode: str) -> Manifest:
    """Publish a run's sealed and synced shards in one step. The caller holds the writer's lock."""
    base = read_base(folder, mode)
    work = replace(work, finalized=True, lineage=lineage_after(folder, base, mode))
    manifest = combine(base, work)
    if base is not None:
        settle(folder, base)
    _publish(folder, encode_manifest(manifest))
    with suppress(StorageError):  # the commit stands, and the next one settles it
        _mark_committed(folder, manifest)
    return manifest


def settle(folder: Folder, committed: Manifest) -> None:
    """Finish the last commit, whose writer may have died just after replacing the metadata."""
    folder.sync()
    _mark_committed(folder, committed)


def _publish(folder: Folder, metadata: bytes) -> None:
    try:
        folder.publish(METADATA_NAME, metadata)
    except StorageError as error:
        with suppress(SnapshotError):
            if folder.read(METADATA_NAME, MAX_METADATA_BYTES) == metadata:
                error.reason += "; the commit is visible, but may not survive a power cut"
        raise


def _mark_committed(folder: Folder, committed: Manifest) -> None:
    """Leave the copy of the metadata that marks a run as committed, and that `recover` needs."""
    run = folder.child(committed.run_id)
    name = run_files.commit_name(committed.lineage.generation)
    if run.stat(name) is None:
        with run_files.lock_run(folder, committed.run_id):
            run.publish(name, encode_manifest(committed))
    if run.stat(run_files.CHECKPOINT_NAME) is not None:
        run.sync()  # one of the two must survive a power cut
        run.remove(run_files.CHECKPOINT_NAME)
