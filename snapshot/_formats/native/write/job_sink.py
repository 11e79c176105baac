"""One writer's job: a run of a single part that can be checkpointed, resumed and committed."""

import os
import secrets
import warnings
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Any

from snapshot._formats.attrs import JobAttrs
from snapshot._formats.base import METADATA_NAME
from snapshot._formats.native.folder import run_files
from snapshot._formats.native.folder.commit import (
    check_destination,
    commit,
    lineage_after,
    read_base,
    read_head,
    settle,
)
from snapshot._formats.native.folder.rewrites import ReadWatch
from snapshot._formats.native.spec.entries import ShardEntry
from snapshot._formats.native.spec.manifest import Manifest, check_changeable, encode_manifest
from snapshot._formats.native.write.part_commit import check_unchanged
from snapshot._formats.native.write.part_writer import PartWriter, compresses
from snapshot._formats.sink import Sink, SinkOptions
from snapshot._model.columns import Column
from snapshot._model.types import Node, Unknown
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import schema_errors
from snapshot._proto import native_pb2
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import ConflictError, LockedError, SnapshotError

_CHECKPOINT_SECONDS = 30
# Where a checkpoint has to seal the shard, frequent ones would leave many small shards.
_SEALING_CHECKPOINT_SECONDS = 600


class JobSink(Sink):
    def __init__(self, folder: Folder, options: SinkOptions) -> None:
        compresses(options.compression)  # refuses a wrong name before anything is created
        if options.version is not None:
            raise ValueError("version= is for format='tensorflow'; the native format has one")
        if options.resume is True and options.mode != "create":
            raise ValueError(f"with mode={options.mode!r}, resume= must be a key naming the job")
        check_destination(folder, options.mode)
        self._folder = folder
        self._options = options
        self._key = options.resume if isinstance(options.resume, str) else ""
        self.resumed_by = self._key or options.mode == "create"
        # Neither may refer back to the sink, or a dropped writer would keep its locks.
        self._writer_lock, self._held = ExitStack(), ExitStack()
        self._watch: ReadWatch | None = None
        self._process_id = os.getpid()
        self._made_folder = folder.stat() is None
        self._run_id = ""  # of the run that we started; a resumed one is never dropped
        # An append or overwrite whose first records are refused leaves no trace.
        self._is_worthless = False
        self._may_be_committed = False
        self.checkpoint_seconds = (
            _CHECKPOINT_SECONDS if folder.can_reopen else _SEALING_CHECKPOINT_SECONDS
        )
        try:
            if self._made_folder or folder.stat(METADATA_NAME) is None:  # or else it is durable
                folder.make()
            self._writer_lock.enter_context(folder.lock(run_files.WRITER_LOCK_NAME))
            self._start()
        except BaseException:
            self.discard()
            raise

    def _start(self) -> None:
        folder, options = self._folder, self._options
        self._head = head = read_head(folder, options.mode)
        self._base = base = None if head is None else head.manifest
        if options.resume and head is not None and self._has_committed(head.manifest):
            settle(folder, head)
            self.is_done, self.existing = True, head.manifest.root
            self.num_resumed = head.manifest.jobs[self._key]
            return
        lineage = lineage_after(folder, base, options.mode)
        appended_to = base.attrs if base is not None and options.mode == "append" else {}
        self._attrs = JobAttrs(options.attrs, appended_to)
        self.inherits_attrs = options.attrs is None
        if options.mode == "overwrite":
            self._watch = ReadWatch(folder)
            self._held.callback(self._watch.stop)
        work = self._claim_interrupted(base) if options.resume else None
        if work is None:
            work = Manifest(run_files.new_run_id(), run_files.now_microseconds(), Unknown())
            self._run_id, self._is_worthless = work.run_id, base is not None
            self._held.enter_context(run_files.lock_run(folder, work.run_id))
        self.num_resumed, self.existing = work.num_records, work.root
        if base is not None and options.mode == "append":
            with schema_errors():
                self.existing = join(base.root, work.root)
        self._work = replace(
            work, lineage=lineage, graph_hash=options.graph_hash or work.graph_hash
        )
        identity = native_pb2.ShardHeader(
            run_id=work.run_id,
            # Without a lock, the writer that we resume from may still be at work.
            attempt="" if folder.can_lock else secrets.token_hex(8),
            lineage=native_pb2.Lineage(**lineage._asdict()),
            creation_timestamp=work.creation_timestamp,
        )
        self._part = PartWriter(folder, identity, options)
        self._held.callback(self._part.abandon)
        self._part.resume(work.shards, work.features)
        self._save_checkpoint(self._work_with(work.root, work.shards))

    def _has_committed(self, base: Manifest) -> bool:
        if self._key not in base.jobs:
            return False
        # Appends share one graph_hash, so it is only known to be this job's if there were none.
        num_written = base.num_records + (base.edits.num_deleted if base.edits else 0)
        is_hash_known = self._options.mode != "append" and base.jobs[self._key] == num_written
        return not is_hash_known or self._options.graph_hash in ("", base.graph_hash)

    def _claim_interrupted(self, base: Manifest | None) -> Manifest | None:
        """The latest checkpoint of this very job, with its run locked against `gc`."""
        ours = filter(self._is_same_job, run_files.read_checkpoints(self._folder, base))
        work = max(ours, key=lambda checkpoint: checkpoint.creation_timestamp, default=None)
        if work is None:
            return None
        check_changeable(work, self._folder.path, is_extended=True)
        self._held.enter_context(run_files.lock_run(self._folder, work.run_id))
        was_collected = self._folder.stat(f"{work.run_id}/{run_files.CHECKPOINT_NAME}") is None
        return None if was_collected else work

    def _is_same_job(self, checkpoint: Manifest) -> bool:
        return (
            self._key in checkpoint.jobs
            and checkpoint.lineage.mode == self._options.mode
            and self._options.graph_hash in ("", checkpoint.graph_hash)
        )

    def inherit_attrs(self, attrs: dict[str, Any]) -> None:
        self._attrs.inherit(attrs)

    def write(self, node: Node, column: Column) -> None:
        self._check_process()
        self._check_reads(self._base)
        self._is_worthless = False
        self._part.write(node, column)

    def drain(self) -> None:
        self._check_process()
        self._part.drain()

    def checkpoint(self, node: Node) -> None:
        self._check_process()
        self._check_reads(self._base)
        self._save_checkpoint(self._work_with(node, self._part.sync()))

    def _work_with(self, root: Node, shards: tuple[ShardEntry, ...]) -> Manifest:
        attrs, features = self._work.attrs | self._attrs.values, self._part.features
        return replace(
            self._work, root=root, shards=shards, attrs=attrs, jobs={}, features=features
        )

    def _save_checkpoint(self, work: Manifest) -> None:
        work = replace(work, jobs={self._key: work.num_records})
        self._folder.child(work.run_id).publish(run_files.CHECKPOINT_NAME, encode_manifest(work))

    def finalize(self, node: Node) -> None:
        self._check_process()
        work = self._work_with(node, self._part.seal())
        check_unchanged(self._folder, work.shards)
        if self._watch is not None:
            # Read again: where there are no locks, another writer may have committed.
            self._check_reads(read_base(self._folder, "overwrite"))
            self._warn_of_dropped_attrs(self._watch, work)
        # A job without a key can only be asked about as the one that created the snapshot.
        if self._key or self._options.mode == "create":
            work = replace(work, jobs={self._key: work.num_records})
        self._may_be_committed = True
        commit(self._folder, work, self._options.mode, self._head, is_resumed=not self._run_id)
        self.abandon()

    def _check_reads(self, base: Manifest | None) -> None:
        if self._watch is None:
            return
        try:
            self._watch.check(base)
        except ConflictError:
            self._is_worthless, self.resumed_by = bool(self._run_id), False
            raise

    def _warn_of_dropped_attrs(self, watch: ReadWatch, work: Manifest) -> None:
        """Records that passed through the caller's code may no longer be what attrs describe."""
        base = self._base
        if base is None or not base.attrs or work.attrs or self._attrs.has_origin:
            return
        if watch.has_read(base):
            warnings.warn(
                f"this rewrite of {self._folder.path} drops its attrs {quote(list(base.attrs))}; "
                "pass them as attrs= to keep them, or attrs={} to drop them",
                stacklevel=2,
            )

    def _check_process(self) -> None:
        """A forked child shares the open shard, but not our count of what is in it."""
        if os.getpid() != self._process_id:
            reason = "a forked process cannot use its parent's writer; see `snapshot.build`"
            raise LockedError(reason, file=self._folder.path)

    def abandon(self) -> None:
        if os.getpid() == self._process_id:
            with suppress(SnapshotError), self._writer_lock:
                self._held.close()
                if self._is_worthless:
                    self._is_worthless = False
                    self._drop_run()

    def discard(self) -> None:
        self.abandon()
        with suppress(SnapshotError):
            if self._run_id:
                with self._folder.lock(run_files.WRITER_LOCK_NAME):
                    self._drop_run()
            if self._made_folder:
                run_files.remove_if_empty(self._folder)

    def _drop_run(self) -> None:
        """Remove our run. The caller holds the writer's lock, and no longer the run's."""
        if self._may_be_committed:
            return
        run, base = self._folder.child(self._run_id), read_base(self._folder, "overwrite")
        files = list(filter(run_files.is_run_file, run.entries()))
        # Another writer may have resumed and finished it since we let go.
        if not any(map(run_files.is_commit_file, files)) and (base and base.run_id) != self._run_id:
            run_files.remove_files(run, {file.name for file in files} - {run_files.RUN_LOCK_NAME})
            run_files.remove_if_empty(run)
