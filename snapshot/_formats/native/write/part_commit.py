"""Committing a run that was written as parts, and clearing away one that never will be."""

import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import pairwise

from snapshot._formats.attrs import JobAttrs
from snapshot._formats.native.folder import run_files
from snapshot._formats.native.folder.commit import (
    Head,
    check_destination,
    combine,
    commit,
    lineage_after,
    manifest_of,
    read_base,
    read_head,
)
from snapshot._formats.native.folder.copies import CopyReader
from snapshot._formats.native.folder.rewrites import check_current
from snapshot._formats.native.spec.entries import ShardEntry
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._formats.native.write.part import Part, check_parts, missing_shard
from snapshot._formats.sink import SinkOptions
from snapshot._model.types import Node, Unknown, check_limits
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Mismatch
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import (
    ConflictError,
    CorruptError,
    ExistsError,
    NotFoundError,
    SchemaError,
    StorageError,
    UnfinalizedError,
)


def check_and_commit_parts(
    folder: Folder,
    parts: Collection[Part],
    options: SinkOptions,
    num_parts: int | None,
    *,
    verify: bool,
    threads: int,
) -> int:
    """Publish parts that other processes wrote, and return their number of records."""
    ordered = _in_order(parts, num_parts)
    check_destination(folder, options.mode)
    if folder.stat(ordered[0].run) is None:  # say so before creating anything at a wrong path
        check_parts(folder, ordered, verify=False, threads=1)
    with run_files.lock_run(folder, ordered[0].run):
        if num_parts is None:
            _check_none_follow(folder, ordered[-1])
        _check_fit(folder, ordered, options)  # before what may be hours of reading
        check_parts(folder, ordered, verify=verify, threads=threads)
        with folder.lock(run_files.WRITER_LOCK_NAME):
            start = read_head(folder, options.mode)
            return commit_parts(folder, ordered, options, start).num_records


def _in_order(parts: Collection[Part], num_parts: int | None) -> list[Part]:
    """Sorted by index, provided that they are of one run and each index is there once."""
    ordered = sorted(parts, key=lambda part: part.index)
    for before, after in pairwise(ordered):
        if before.run != after.run:
            raise ValueError(f"the parts are of two runs, {before.run!r} and {after.run!r}")
        if before.index == after.index:
            raise ValueError(f"part {after.index} is given twice; keep one receipt for each index")
    if num_parts is not None and ordered[-1].index >= num_parts:
        raise ValueError(f"there is a part {ordered[-1].index}, but num_parts is {num_parts}")
    gap = next((n for n, part in enumerate(ordered) if part.index != n), len(ordered))
    if gap < (num_parts or len(ordered)):
        raise ValueError(f"part {gap} is missing; parts are numbered from 0, without gaps")
    return ordered


@contextmanager
def attempting_part(folder: Folder, run: str, index: int) -> Iterator[None]:
    """Hold the run, and keep an empty shard until the block succeeds, for a commit to find.

    The attempt's own shards would not do: it removes them if it raises, and may die before any.
    """
    # The check lists the whole run, which each of many thousand parts should not do again.
    if index == 0 or folder.stat(run) is None:
        check_destination(folder, "create")
    name = f"{run}/{run_files.shard_name(0, index, secrets.token_hex(8))}"
    with run_files.lock_run(folder, run):
        folder.create(name).finish()
        yield
        with suppress(StorageError):  # the part stands, and `gc` can finish this
            folder.remove(name)


def _check_none_follow(folder: Folder, last: Part) -> None:
    """Receipts cannot show that the last ones are missing, but the run's folder may."""
    for entry in filter(run_files.is_shard_file, folder.child(last.run).entries()):
        if (index := run_files.parse_shard_name(entry.name)[0]) > last.index:
            reason = (
                f"part {index} is missing: it was started, but its receipt is not given; "
                f"to commit without it, pass num_parts={last.index + 1}"
            )
            raise UnfinalizedError(reason, file=folder.path_of(f"{last.run}/{entry.name}"))


def join_part(root: Node, part: Part) -> Node:
    try:
        return join(root, part._work.root)
    except Mismatch as mismatch:
        reason = f"part {part.index} does not fit the other records: {mismatch.to_error()}"
        raise SchemaError(f"{reason}; give every part the same schema=") from None


def shards_of_run(manifest: Manifest | None, run: str) -> tuple[ShardEntry, ...] | None:
    """What the run adds to the snapshot; None if it is not in it."""
    if manifest is None:
        return None
    shards = tuple(shard for shard in manifest.shards if shard.name.startswith(f"{run}/"))
    return shards if shards or manifest.run_id == run else None


def commit_parts(
    folder: Folder, parts: Sequence[Part], options: SinkOptions, start: Head | None
) -> Manifest:
    """Publish parts, and return the run's work. The caller holds the writer's and the run's lock.

    Doing it again changes nothing, so a caller who lost the outcome can simply retry.
    """
    work, mode = _join_parts(parts, options), options.mode
    _check_present(folder, parts)
    base = manifest_of(read_head(folder, mode, start))
    if not _is_committed(folder, base, work, mode):
        _check_reads(folder, parts, base, mode)
        attrs = JobAttrs(options.attrs, base.attrs if base and mode == "append" else {})
        for part in parts:
            attrs.inherit(part._work.attrs)
        try:
            commit(folder, replace(work, attrs=attrs.values), mode, start)
        except ConflictError:  # perhaps with a rival that had the same parts
            if not _is_committed(folder, read_base(folder, mode), work, mode):
                raise
    return work


def _check_reads(folder: Folder, parts: Sequence[Part], base: Manifest | None, mode: str) -> None:
    if mode != "overwrite" or base is None:
        return
    is_retry = base.run_id == parts[0].run and base.shards == _shards_of(parts)
    if not is_retry:
        check_current({version for part in parts for version in part._versions_read}, base, folder)


def _shards_of(parts: Sequence[Part]) -> tuple[ShardEntry, ...]:
    return tuple(shard for part in parts for shard in part._work.shards)


def _check_fit(folder: Folder, parts: Sequence[Part], options: SinkOptions) -> None:
    """Raise if the parts' schemas, or the snapshot as it is now, would block `commit_parts`."""
    work, base = _join_parts(parts, options), read_base(folder, options.mode)
    if base is not None and not _is_committed(folder, base, work, options.mode):
        _check_reads(folder, parts, base, options.mode)
        combine(base, replace(work, lineage=lineage_after(folder, base, options.mode)))


def _join_parts(parts: Sequence[Part], options: SinkOptions) -> Manifest:
    root: Node = Unknown()
    for part in parts:
        root = join_part(root, part)
    check_limits(root)
    return replace(
        parts[0]._work,
        creation_timestamp=min(part._work.creation_timestamp for part in parts),
        root=root,
        shards=_shards_of(parts),
        features=frozenset().union(*(part._work.features for part in parts)),
        graph_hash=options.graph_hash,
    )


def _check_present(folder: Folder, parts: Sequence[Part]) -> None:
    """One listing, whatever the size: workers' own checks cannot show that we see their files."""
    run = parts[0].run
    sizes = {f"{run}/{entry.name}": entry.size for entry in folder.child(run).entries()}
    for part in parts:
        for shard in part._work.shards:
            if shard.name not in sizes:
                raise missing_shard(folder, part, shard)
            if sizes[shard.name] != shard.size_bytes:
                reason = f"part {part.index} is damaged: the shard's size is not its receipt's"
                raise CorruptError(reason, file=folder.path_of(shard.name), offset=0)


def check_unchanged(folder: Folder, shards: Sequence[ShardEntry]) -> None:
    """Hours may have passed since a shard was sealed, and a lock only keeps out our own."""
    if not folder.can_lock:
        return  # it would take a request for each shard
    for shard in shards:
        found = folder.stat(shard.name)
        if found is None or found.size != shard.size_bytes:
            reason = "another program removed or changed the shard, so nothing was committed"
            raise CorruptError(reason, file=folder.path_of(shard.name))


def _is_committed(folder: Folder, base: Manifest | None, work: Manifest, mode: str) -> bool:
    if base is not None and base.edits is not None and mode != "overwrite":
        base = _as_committed(folder, work) or base  # edits may have replaced the run's shards
    live = shards_of_run(base, work.run_id)
    if base is None or live is None or mode == "overwrite":
        return False
    if mode == "create":
        return base.shards == work.shards
    if live != work.shards:
        reason = f"run {quote(work.run_id)} is already committed, with other parts"
        raise ExistsError(f"{reason}; give each append a run of its own", file=folder.path)
    return True


def _as_committed(folder: Folder, work: Manifest) -> Manifest | None:
    """The snapshot as the run's last commit left it, if there was one."""
    marks = list(filter(run_files.is_commit_file, folder.child(work.run_id).entries()))
    if not marks:
        return None
    try:
        return CopyReader(folder).manifest(f"{work.run_id}/{marks[-1].name}")
    except (CorruptError, NotFoundError):
        reason = f"run {quote(work.run_id)} is already committed, and was edited since"
        raise ExistsError(reason, file=folder.path) from None


def remove_losers(folder: Folder, work: Manifest) -> None:
    """Remove the shards that killed attempts left in a run that has just been committed."""
    if not folder.can_lock:
        return  # a second driver of this run may be about to publish them
    run, listed = folder.child(work.run_id), {shard.name for shard in work.shards}
    with suppress(StorageError):  # the commit stands, and `gc` can finish this
        for entry in filter(run_files.is_shard_file, run.entries()):
            if f"{work.run_id}/{entry.name}" not in listed:
                run.remove(entry.name)


def discard_run(folder: Folder, run: str) -> None:
    """Remove a run unless it was ever committed. The caller makes sure that nobody will."""
    entries = folder.child(run).entries()
    if any(map(run_files.is_commit_file, entries)):
        return
    if shards_of_run(run_files.read_committed(folder), run) is not None:
        return
    own = [entry.name for entry in entries if run_files.is_run_file(entry) and not entry.is_link]
    run_files.remove_files(folder.child(run), own)
    run_files.remove_if_empty(folder.child(run))
