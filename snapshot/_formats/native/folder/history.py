"""A snapshot's revisions, as the commits' copies of the metadata tell them."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from snapshot._formats.native.folder import copies, run_files
from snapshot._formats.native.spec.manifest import Manifest
from snapshot._storage import Entry, Folder
from snapshot._text import quote
from snapshot.errors import CorruptError, NotFoundError


class History:
    """What one listing of the folder shows, up to the commit `current`."""

    def __init__(self, folder: Folder, current: Manifest) -> None:
        self._folder = folder
        self._current = current
        self._reader = copies.CopyReader(folder)
        self.files: dict[str, Entry] = {}
        self._copies: dict[int, list[str]] = defaultdict(list)
        for run_id, entries in run_files.list_runs(folder).items():
            for entry in entries:
                self.files[name := f"{run_id}/{entry.name}"] = entry
                if run_files.is_commit_file(entry) and entry.size:
                    self._copies[run_files.generation_of(entry.name)].append(name)

    def __iter__(self) -> Iterator[Manifest]:
        """Each revision whose metadata is intact, oldest first. It may have lost other files."""
        for number in sorted(n for n in self._copies if n < self._current.revision):
            with suppress(CorruptError, NotFoundError):
                yield self._read(number)
        yield self._current

    def is_whole(self, manifest: Manifest) -> bool:
        return manifest is self._current or self.files.keys() >= manifest.files

    def find(self, revision: int | str) -> Manifest:
        """The revision of that number or tag, or an error that says why it cannot be read."""
        number = number_of(revision, self._current, self._folder)
        if number == self._current.revision:
            return self._current
        manifest = self._read(number)
        if not self.is_whole(manifest):
            raise self._removed(number)
        return manifest

    def _read(self, number: int) -> Manifest:
        found, errors = [], []
        for name in self._copies.get(number, ()):
            try:
                found.append(self._reader.manifest(name))
            except copies.EmptiedError:
                continue
            except (CorruptError, NotFoundError) as error:
                errors.append(error)
        if len(found) > 1:  # without locks, two writers can both commit under one number
            is_last = number + 1 == self._current.revision
            following = self._current if is_last else self._read(number + 1)
            found = [one for one in found if one.run_id == following.lineage.parent_run_id]
        if found:
            return found[0]
        if not errors:
            raise self._removed(number)
        reason = f"the metadata of revision {number} is damaged, or one that it builds on is gone"
        raise CorruptError(reason, file=errors[0].file, offset=0) from errors[0]

    def _removed(self, number: int) -> NotFoundError:
        reason = f"revision {number} was removed by gc, which keeps only recent and tagged ones"
        return NotFoundError(reason, file=self._folder.path)


def number_of(revision: int | str, current: Manifest, folder: Folder) -> int:
    if isinstance(revision, str):
        if revision not in current.tags:
            known = f"its tags are {quote(sorted(current.tags))}" if current.tags else "it has none"
            raise NotFoundError(f"there is no tag {quote(revision)}; {known}", file=folder.path)
        revision = current.tags[revision]
    if not 1 <= revision <= current.revision:
        reason = f"there is no revision {revision}; they count from 1 to {current.revision}"
        raise NotFoundError(reason, file=folder.path)
    return revision


def find_revision(folder: Folder, current: Manifest, revision: int | str | None) -> Manifest:
    """None is the current one."""
    if revision is None or number_of(revision, current, folder) == current.revision:
        return current
    return History(folder, current).find(revision)


def read_current(folder: Folder) -> Manifest:
    manifest = run_files.read_committed(folder)
    if manifest is None or not manifest.finalized:
        raise run_files.unfinalized(folder)
    return manifest
