"""Keeping `gc` from removing a revision that is being tagged or restored.

Where there are no locks, each side leaves a note, and then looks for one of the other side's. Of
two that overlap, at least one sees the other, and gives way.
"""

import secrets
from contextlib import suppress

from snapshot._formats.native.folder.run_files import HISTORY_LOCK_NAME
from snapshot._storage import Folder, Lock
from snapshot.errors import LockedError, StorageError

# An older note is taken for that of a process that was killed.
_NOTE_SECONDS = 24 * 3600
_KEEPING, _COLLECTING = f"{HISTORY_LOCK_NAME}-keep-", f"{HISTORY_LOCK_NAME}-gc-"


def keep_history(folder: Folder) -> Lock:
    """Until this is released, `gc` removes no revision."""
    if folder.can_lock:
        return folder.lock(HISTORY_LOCK_NAME, shared=True, wait=True)
    return _leave_note(folder, _KEEPING, _COLLECTING)


def claim_history(folder: Folder) -> Lock:
    """For `gc`. Raises `LockedError` if someone needs the revisions to stay."""
    if folder.can_lock:
        return folder.lock(HISTORY_LOCK_NAME)
    return _leave_note(folder, _COLLECTING, _KEEPING)


class _Note(Lock):
    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._name = folder, name

    def release(self) -> None:
        with suppress(StorageError):  # it expires
            self._folder.remove(self._name)


def _leave_note(folder: Folder, own_prefix: str, rival_prefix: str) -> Lock:
    name = own_prefix + secrets.token_hex(8)
    note = _Note(folder, name)
    try:
        folder.create(name).finish()
        notes = [e for e in folder.entries() if e.name.startswith((own_prefix, rival_prefix))]
        now = max((entry.modified for entry in notes), default=0)  # by the store's clock
        for entry in notes:
            if entry.modified < now - _NOTE_SECONDS:
                _Note(folder, entry.name).release()
            elif entry.name.startswith(rival_prefix):
                reason = "gc is at work here, so try later; if it was killed, remove this file"
                raise LockedError(reason, file=folder.path_of(entry.name))
    except BaseException:
        note.release()
        raise
    return note
