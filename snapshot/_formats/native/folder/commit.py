"""Publishing sealed shards. Create, append, overwrite and edit differ in what they build on."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from snapshot._formats.base import MAX_METADATA_BYTES, METADATA_NAME
from snapshot._formats.native.folder import copies, races, run_files
from snapshot._formats.native.spec.entries import top_names
from snapshot._formats.native.spec.manifest import (
    Commit,
    Lineage,
    Manifest,
    check_changeable,
    decode_manifest,
    encode_manifest,
    is_manifest,
)
from snapshot._model.types import check_limits
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import schema_errors
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import (
    ConflictError,
    CorruptError,
    ExistsError,
    NotFoundError,
    SchemaError,
    SnapshotError,
    StorageError,
)

MODES = ("create", "append", "overwrite")
EDIT = "edit"


class Head(NamedTuple):
    """A snapshot's metadata, decoded and as it is stored."""

    manifest: Manifest
    data: bytes

    @property
    def copy(self) -> bytes:
        """Tags come and go without a commit, so the copies have none."""
        return encode_manifest(replace(self.manifest, tags={})) if self.manifest.tags else self.data


def check_destination(folder: Folder, mode: str) -> None:
    """Refuse, before anything is created, a place that is not ours or an unsafe mode."""
    if mode not in MODES:
        raise ValueError(f"mode is 'create', 'append' or 'overwrite', not {mode!r}")
    _check_is_ours(folder)
    if mode == "append":
        races.check_guarded(folder, "append")


def _check_is_ours(folder: Folder) -> None:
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


def read_head(folder: Folder, mode: str, known: Head | None = None) -> Head | None:
    """The snapshot that a run would follow. Overwriting a damaged one is allowed.

    `known` is an earlier result, which saves decoding the same bytes again.
    """
    try:
        head = _read_metadata(folder, known)
    except CorruptError as error:
        if mode == "create":
            reason = "a damaged snapshot exists here; to replace it, use mode='overwrite'"
            raise ExistsError(reason, file=folder.path) from error
        if mode != "overwrite":
            raise
        return None
    if head is not None and mode != "create":
        check_changeable(head.manifest, folder.path, is_extended=mode != "overwrite")
    return head


def _read_metadata(folder: Folder, known: Head | None) -> Head | None:
    try:
        data = folder.read(METADATA_NAME, MAX_METADATA_BYTES)
    except NotFoundError:
        if run_files.read_committed(folder) is None:
            return None
        data = folder.read(METADATA_NAME, MAX_METADATA_BYTES)  # the first commit came just now
    if known is not None and known.data == data:
        return known
    return Head(decode_manifest(data, folder.path_of(METADATA_NAME)), data)


def read_base(folder: Folder, mode: str) -> Manifest | None:
    return manifest_of(read_head(folder, mode))


def manifest_of(head: Head | None) -> Manifest | None:
    return None if head is None else head.manifest


def already_exists(folder: Folder) -> ExistsError:
    modes = "mode='overwrite' or mode='append'" if folder.can_lock else "mode='overwrite'"
    return ExistsError(f"a snapshot already exists here; use {modes}", file=folder.path)


def lineage_after(folder: Folder, base: Manifest | None, mode: str) -> Lineage:
    if base is None:
        names = [
            e.name
            for run in run_files.list_runs(folder).values()
            for e in run
            if run_files.is_commit_file(e)
        ]
        return Lineage(mode, "", 1 + max(map(run_files.generation_of, names), default=0))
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
    if top_names(root) is None and any(shard.fields for shard in base.shards):
        raise SchemaError("a record cannot be None here, since an edit has changed the fields")
    return replace(
        work,
        root=root,
        shards=base.shards + work.shards,
        graph_hash=work.graph_hash or base.graph_hash,
        attrs=base.attrs | work.attrs,
        jobs=base.jobs | work.jobs,
        features=base.features | work.features,
        writer_features=base.writer_features,
        edits=base.edits,
    )


def next_manifest(folder: Folder, base: Manifest | None, work: Manifest, mode: str) -> Manifest:
    """What committing a run's work on `base` would publish. It changes nothing."""
    lineage = lineage_after(folder, base, mode)
    if mode == EDIT and lineage != work.lineage:
        reason = "the snapshot has changed since this edit began, so nothing was committed"
        raise ConflictError(reason, file=folder.path)
    note = work.commit or Commit(0, "create" if base is None else mode)
    work = replace(
        work,
        finalized=True,
        lineage=lineage,
        commit=note._replace(timestamp=run_files.now_microseconds()),
        tags={} if base is None else base.tags,
    )
    return combine(base, work)


def commit(
    folder: Folder, work: Manifest, mode: str, start: Head | None, *, is_resumed: bool = False
) -> Manifest:
    """Publish a run's sealed and synced files in one step. The caller holds both locks.

    A copy of the metadata then marks the run as committed, and serves the history and `recover`.
    `start` is the snapshot as it was when the work began.
    """
    if races.is_raced(folder, mode):
        head, committed = _win_race(folder, work, mode, start)
    else:
        head = read_head(folder, mode, start)
        committed = _prepare(folder, head, work, mode)
        _publish(folder, committed.data)
    with suppress(StorageError):  # the commit stands, and the next one settles it
        copy = committed.copy
        if head is not None and not is_resumed and _may_be_difference(head.manifest, work, mode):
            copy = copies.shortened(folder, copy, committed.manifest.lineage, head.copy)
        run = folder.child(work.run_id)
        run.publish(run_files.commit_name(committed.manifest.revision), copy)
        _remove_checkpoint(run, is_synced=True)
    return committed.manifest


def _prepare(folder: Folder, head: Head | None, work: Manifest, mode: str) -> Head:
    """The metadata to publish, once the commit that it follows is ready to be replaced."""
    manifest = next_manifest(folder, manifest_of(head), work, mode)
    following = Head(manifest, encode_manifest(manifest))
    if head is not None:
        settle(folder, head)
        if mode == "overwrite":
            _make_copy_whole(folder, head)
    return following


def _win_race(
    folder: Folder, work: Manifest, mode: str, start: Head | None
) -> tuple[Head | None, Head]:
    """Swap the metadata, for as long as the work may follow what others commit.

    Returns the metadata before and after.
    """
    for _ in races.turns():
        # Damaged metadata gives no head, but an overwrite must still name it to replace it.
        damaged = _read_if_there(folder) if start is None and mode == "overwrite" else None
        head = read_head(folder, mode, start)
        races.check_may_follow(folder, work, mode, manifest_of(start), manifest_of(head))
        following = _prepare(folder, head, work, mode)
        if _swap(folder, damaged if head is None else head.data, following):
            return head, following
    raise races.always_beaten(folder)


def _read_if_there(folder: Folder) -> bytes | None:
    try:
        return folder.read(METADATA_NAME, MAX_METADATA_BYTES)
    except NotFoundError:
        return None


def _swap(folder: Folder, old: bytes | None, new: Head) -> bool:
    """False only if the commit has not taken effect, and never will."""
    try:
        return folder.swap(METADATA_NAME, old, new.data) or races.has_landed(folder, new.manifest)
    except StorageError as error:
        with suppress(SnapshotError):
            if races.has_landed(folder, new.manifest):
                return True
        error.reason += "; the commit may still take effect"
        raise


def _may_be_difference(base: Manifest, work: Manifest, mode: str) -> bool:
    """The first release takes a difference for a damaged copy, and recovers from shards' headers.

    So those must tell the truth, which a resumed run's may not, or a whole copy must turn it away.
    """
    if mode == EDIT:
        return base.edits is not None
    is_lineage_true = not work.lineage.mode or work.lineage.parent_run_id == base.run_id
    return mode == "append" and is_lineage_true


def _make_copy_whole(folder: Folder, head: Head) -> None:
    """The first release's `gc` needs it, to know for how long to keep the overwritten shards."""
    name = copies.name_of_copy(head.manifest)
    if copies.difference_in(folder, name) is not None:
        copies.replace_copy(folder, name, head.copy)


def set_tags(folder: Folder, head: Head, tags: dict[str, int]) -> bool:
    """Change the tags, which makes no revision. The caller holds the writer's lock.

    Where that holds nothing, the result is False if the metadata is no longer `head`.
    """
    settle(folder, head)
    metadata = encode_manifest(replace(head.manifest, tags=tags))
    if not folder.can_lock:
        return folder.swap(METADATA_NAME, head.data, metadata)
    with run_files.lock_run(folder, head.manifest.run_id):  # keeps `gc` from the staged file
        _publish(folder, metadata)
    return True


def settle(folder: Folder, head: Head) -> None:
    """Finish the last commit, whose writer may have died just after replacing the metadata."""
    folder.sync()
    name = copies.name_of_copy(head.manifest)
    if folder.stat(name) is None:
        copies.replace_copy(folder, name, head.copy)
    _remove_checkpoint(folder.child(head.manifest.run_id), is_synced=False)


def _publish(folder: Folder, metadata: bytes) -> None:
    try:
        folder.publish(METADATA_NAME, metadata)
    except StorageError as error:
        with suppress(SnapshotError):
            if folder.read(METADATA_NAME, MAX_METADATA_BYTES) == metadata:
                error.reason += "; the commit is visible, but may not survive a power cut"
        raise


def _remove_checkpoint(run: Folder, *, is_synced: bool) -> None:
    if run.stat(run_files.CHECKPOINT_NAME) is not None:
        if not is_synced:
            run.sync()  # it or the commit's copy must survive a power cut
        run.remove(run_files.CHECKPOINT_NAME)
