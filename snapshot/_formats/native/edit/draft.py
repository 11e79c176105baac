"""An edit in progress: its locks, its run, and the manifest that it will commit."""

import os
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import count

from snapshot._formats.native.edit import saved_parts
from snapshot._formats.native.edit.changes import as_edited
from snapshot._formats.native.folder import races, run_files
from snapshot._formats.native.folder.commit import EDIT, commit, lineage_after, read_head, settle
from snapshot._formats.native.folder.history import find_revision
from snapshot._formats.native.folder.history_lock import keep_history
from snapshot._formats.native.read.opening import source_for
from snapshot._formats.native.spec.entries import ShardEntry
from snapshot._formats.native.spec.manifest import Commit, Manifest
from snapshot._formats.native.write.part import Part, work_of
from snapshot._formats.native.write.part_commit import check_unchanged, discard_run
from snapshot._formats.source import Source
from snapshot._storage import Folder
from snapshot.errors import ConflictError, LockedError, SnapshotError


class Draft:
    """Holds the writer's lock until `close`. `resume` is True or a key if the edit may resume."""

    def __init__(self, folder: Folder, message: str, resume: bool | str, threads: int) -> None:
        races.check_guarded(folder, EDIT)
        self.folder = folder
        self.threads = threads
        self.resumes = bool(resume)
        self._message = message
        self._key = f"{EDIT}:{resume}" if isinstance(resume, str) else ""
        self._operations: list[str] = []
        self._trail = ""
        self._tried: list[object] = []  # the functions given since the last operation
        self._part_numbers = count()
        self._process_id = os.getpid()
        self._source: Source | None = None
        self._has_run = self._keeps_run = False
        # Neither may refer back to the draft, or a dropped edit would keep its locks.
        self._writer_lock, self._held = ExitStack(), ExitStack()
        try:
            self._writer_lock.enter_context(folder.lock(run_files.WRITER_LOCK_NAME))
            self._start()
        except BaseException:
            self.close()
            raise

    def _start(self) -> None:
        head = read_head(self.folder, EDIT)
        if head is None or not head.manifest.finalized:
            raise run_files.unfinalized(self.folder)
        self._head, base = head, head.manifest
        self.manifest = as_edited(base)
        # Whether an edit with this key has committed, so that there is nothing left to do.
        self.is_done = bool(self._key) and self._key in base.jobs
        self._job = saved_parts.digest(base.run_id, base.revision, self._key, self._message)
        earlier = saved_parts.find_run(self.folder, base, self._job) if self.resumes else None
        self._run_id = earlier or run_files.EDIT_PREFIX + run_files.new_run_id()
        self._started = run_files.now_microseconds()
        if self.is_done:
            settle(self.folder, head)
        elif earlier:
            self._keeps_run = True
            self.claim_run()

    @property
    def source(self) -> Source:
        """The records as edited so far."""
        if self._source is None:
            self._source = self.open_source()
        return self._source

    def open_source(self) -> Source:
        return source_for(self.folder, self.manifest, True, self.threads)

    def claim_run(self) -> str:
        """The run that new files go to, which is made when it is first needed."""
        self._check_process()
        if not self._has_run:
            self._has_run = True
            self._held.enter_context(run_files.lock_run(self.folder, self._run_id))
        return self._run_id

    def next_part_number(self) -> int:
        return next(self._part_numbers)

    def apply(
        self, operation: str, manifest: Manifest, parts: Iterable[Part] = (), detail: object = None
    ) -> None:
        """Go on from another manifest, which may list the shards of these parts.

        `detail` tells this operation from others of its kind, so that only the same edit resumes.
        """
        features = manifest.features.union(*(work_of(part).features for part in parts))
        self.manifest, self._source = replace(manifest, features=features), None
        self._operations.append(operation)
        self._tried.clear()
        self._trail = saved_parts.digest(self._trail, operation, detail)

    def restore(self, revision: int | str) -> None:
        self._held.enter_context(keep_history(self.folder))
        base = self._head.manifest
        old = as_edited(find_revision(self.folder, base, revision))
        self.apply(
            "restore", replace(old, run_id=base.run_id, lineage=base.lineage), detail=old.revision
        )

    def saved_parts_for(self, function: object, *step: object) -> saved_parts.SavedParts | None:
        """Those of the next operation, which `step` describes. None unless the edit may resume."""
        if not self.resumes:
            return None
        if function not in self._tried:  # it must not finish what another began before raising
            self._tried.append(function)
        name = saved_parts.digest(self._trail, self._tried.index(function), step)
        return saved_parts.SavedParts(self.folder.child(self.claim_run()), f"{self._job}-{name}")

    def keep_for_resuming(self) -> None:
        self._keeps_run = True

    def commit(self) -> None:
        """Publish the edit, if it has changed anything."""
        if self.is_done or not self._operations:
            return
        run_id, manifest = self.claim_run(), self.manifest
        lineage = lineage_after(self.folder, self._head.manifest, EDIT)
        own = [shard for shard in manifest.shards if shard.name.startswith(f"{run_id}/")]
        check_unchanged(self.folder, own)
        work = replace(
            manifest,
            run_id=run_id,
            creation_timestamp=self._started,
            shards=self._save_deletions(lineage.generation),
            jobs=manifest.jobs | ({self._key: 0} if self._key else {}),
            lineage=lineage,
            commit=Commit(0, ", ".join(dict.fromkeys(self._operations)), self._message),
        )
        self._keeps_run = True  # a commit that raises may still take effect
        commit(self.folder, work, EDIT, self._head)
        if self.resumes:
            with suppress(SnapshotError):  # the commit stands, and `gc` can finish this
                saved_parts.remove_all(self.folder.child(run_id))

    def _save_deletions(self, generation: int) -> tuple[ShardEntry, ...]:
        """Put the new bitmaps in one file. Even an empty one tells `recover` of the edit."""
        name = f"{self._run_id}/{run_files.deletions_name(generation)}"
        data, shards = bytearray(), []
        for shard in self.manifest.shards:
            if shard.deletions and (bitmap := shard.deletions.unsaved):
                saved = shard.deletions._replace(name=name, offset=len(data), unsaved=b"")
                shard = shard._replace(deletions=saved)
                data += bitmap
            shards.append(shard)
        self._write_deletions(name, bytes(data))
        return tuple(shards)

    def _write_deletions(self, name: str, data: bytes) -> None:
        if not self.folder.can_lock:  # so a rival may have resumed this run, and committed its own
            if not self.folder.swap(name, None, data):
                reason = "another edit has deleted other records in this run; nothing was committed"
                raise ConflictError(reason, file=self.folder.path_of(name))
            return
        output = self.folder.create(name)
        try:
            output.write(data)
            output.finish()
        finally:
            output.abandon()
        self.folder.child(self._run_id).sync()

    def _check_process(self) -> None:
        if os.getpid() != self._process_id:
            raise LockedError(
                "a forked process cannot use its parent's edit", file=self.folder.path
            )

    def close(self) -> None:
        """Release the locks, and remove what was written unless it is committed or may resume."""
        if os.getpid() == self._process_id:
            with suppress(SnapshotError), self._writer_lock:
                self._held.close()
                if self._has_run and not self._keeps_run:
                    self._has_run = False
                    discard_run(self.folder, self._run_id)
