"""Noticing that a snapshot is overwritten from an earlier version of itself.

Records reach a writer through any code of the caller's, so their origin cannot be traced. Instead,
readers report what they read, and a writer watches for reads of its own folder.
"""

import threading
import weakref
from collections.abc import Collection

from snapshot._formats.native.spec.manifest import Manifest
from snapshot._storage import Folder
from snapshot.errors import ConflictError

# Weak, so that a dropped writer stops watching.
_watches: set["weakref.ref[ReadWatch]"] = set()


def report_read(folder: Folder, manifest: Manifest) -> None:
    """For a reader to call whenever it hands out records."""
    if _watches:
        for reference in _watches.copy():
            if (watch := reference()) is not None:
                watch.note(folder, manifest)


class ReadWatch:
    """The versions of a folder's snapshot that this process reads, until `stop`."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._thread = threading.get_ident()
        self._is_watched: dict[str, bool] = {}
        self._read_here: set[str] = set()
        self._read_elsewhere: set[str] = set()
        self._reference = weakref.ref(self, _watches.discard)
        _watches.add(self._reference)

    @property
    def versions(self) -> frozenset[str]:
        return frozenset(self._read_here | self._read_elsewhere)

    def note(self, folder: Folder, manifest: Manifest) -> None:
        if folder.path not in self._is_watched:
            self._is_watched[folder.path] = folder.is_same(self._folder)
        if self._is_watched[folder.path]:
            is_here = threading.get_ident() == self._thread
            (self._read_here if is_here else self._read_elsewhere).add(version_of(manifest))

    def check(self, base: Manifest | None) -> None:
        """Raise if replacing `base` would undo a commit that the reads did not see."""
        # Another thread may well read for its own ends, so only a lost change is held against it.
        was_changed = base is not None and base.lineage.mode in ("append", "edit")
        check_current(self.versions if was_changed else self._read_here, base, self._folder)

    def has_read(self, manifest: Manifest) -> bool:
        return version_of(manifest) in self._read_here

    def stop(self) -> None:
        _watches.discard(self._reference)


def check_current(versions: Collection[str], base: Manifest | None, folder: Folder) -> None:
    if base is not None and set(versions) - {version_of(base)}:
        reason = (
            "the snapshot has changed since it was opened, and overwriting it from what was read "
            "would undo that change; open it again, and repeat the write"
        )
        raise ConflictError(reason, file=folder.path)


def version_of(manifest: Manifest) -> str:
    """Names the last commit that a reader of the manifest knows of."""
    if manifest.chosen_over:
        return manifest.chosen_over
    lineage = manifest.lineage
    if manifest.finalized:
        return f"{manifest.run_id}/{lineage.generation}"
    return f"{lineage.parent_run_id}/{lineage.generation - 1}"
