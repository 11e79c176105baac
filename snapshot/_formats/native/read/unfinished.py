"""The records that an unfinished run has written so far."""

from dataclasses import dataclass, replace
from itertools import count
from math import inf

from snapshot._formats.native.folder import run_files
from snapshot._formats.native.folder.commit import combine
from snapshot._formats.native.read.walk import Walk
from snapshot._formats.native.spec.entries import ShardEntry
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._model.types import Node
from snapshot._model.types.join import join, keep_dtype
from snapshot._model.types.mismatch import Mismatch
from snapshot._storage import File, Folder
from snapshot.errors import CorruptError, NotFoundError, SnapshotError, UnsupportedError


@dataclass(frozen=True)
class UnfinishedRun:
    """An append or overwrite that has not committed."""

    mode: str
    run_id: str
    num_records: int


def find_unfinished_run(folder: Folder, threads: int) -> UnfinishedRun | None:
    manifest = read_so_far(folder, threads)
    if manifest.finalized:
        return None
    own = [shard for shard in manifest.shards if shard.name.startswith(f"{manifest.run_id}/")]
    return UnfinishedRun(manifest.lineage.mode, manifest.run_id, sum(s.num_records for s in own))


def read_so_far(folder: Folder, threads: int) -> Manifest:
    """The snapshot as it would be if the run started since its last commit were to stop now."""
    try:
        return _look(folder, threads)
    except CorruptError:
        # A run that is collected or resumed while we look seems damaged, but only once.
        return _look(folder, threads)


def _look(folder: Folder, threads: int) -> Manifest:
    base = run_files.read_committed(folder)
    if (checkpoint := _latest_checkpoint(folder, base)) is not None:
        return combine(base, _extend(folder, checkpoint, threads))
    if base is None and (base := run_files.read_committed(folder)) is None:
        raise run_files.unfinalized(folder)
    return base


def _latest_checkpoint(folder: Folder, base: Manifest | None) -> Manifest | None:
    parent = "" if base is None else base.run_id
    started = [
        c for c in run_files.read_checkpoints(folder, base) if c.lineage.parent_run_id == parent
    ]
    return max(started, key=lambda checkpoint: _last_active(folder, checkpoint), default=None)


def _last_active(folder: Folder, checkpoint: Manifest) -> tuple[float, int]:
    """The run that started last need not be the one at work: an older one may have resumed."""
    found = folder.stat(f"{checkpoint.run_id}/{run_files.CHECKPOINT_NAME}")
    return inf if found is None else found.modified, checkpoint.creation_timestamp


def _extend(folder: Folder, checkpoint: Manifest, threads: int) -> Manifest:
    """The checkpoint, and the whole batches that follow it without a gap."""
    shards = [shard for shard in checkpoint.shards if shard.index_offset]
    root = checkpoint.root
    for sequence in count(len(shards)):
        name = f"{checkpoint.run_id}/{run_files.shard_name(sequence)}"
        try:
            entry, root, is_sealed = _whole_start(folder.open(name), name, root, threads)
        except NotFoundError:
            break
        if entry.num_records:
            shards.append(entry)
        if not is_sealed:
            break
    work = replace(checkpoint, root=root, shards=tuple(shards))
    if work.num_records < checkpoint.num_records:
        lost = range(work.num_records, checkpoint.num_records)
        reason = "checkpointed records are damaged; `snapshot recover` saves the rest"
        raise CorruptError(reason, file=folder.path_of(name), records=lost)
    return work


def _whole_start(file: File, name: str, root: Node, threads: int) -> tuple[ShardEntry, Node, bool]:
    """The shard up to its first fault, the type so far, and whether it was whole and sealed.

    The entry lists it as unsealed either way, since a resumed writer may still cut it.
    """
    entry = ShardEntry(name, 0, 0, 0, 0, 0)
    walk = Walk(file, threads=threads)
    for step in walk:
        if isinstance(step, UnsupportedError):
            raise step
        if isinstance(step, SnapshotError):
            return entry, root, False
        try:
            root = join(root, step.node, keep_dtype)
        except Mismatch:
            return entry, root, False
        frame, raw_bytes = step.frame, entry.raw_bytes + step.raw_bytes
        entry = ShardEntry(name, frame.end, step.records.stop, frame.checksum, 0, raw_bytes)
    return entry, root, walk.index is not None
