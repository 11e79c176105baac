"""Names for revisions, which also keep them from `gc`."""

from collections.abc import Iterator
from contextlib import contextmanager

from snapshot._formats.native.folder import races, run_files
from snapshot._formats.native.folder.commit import EDIT, Head, read_head, set_tags
from snapshot._formats.native.folder.history import find_revision, number_of
from snapshot._formats.native.folder.history_lock import keep_history
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import ConflictError, ExistsError


def add_tag(folder: Folder, name: str, revision: int | str | None) -> int:
    with _locked(folder) as head:
        tags, number = head.manifest.tags, find_revision(folder, head.manifest, revision).revision
        if tags.get(name, number) != number:
            reason = (
                f"the tag {quote(name)} is on revision {tags[name]}; to move it, untag it first"
            )
            raise ExistsError(reason, file=folder.path)
        _change_tag(folder, head, name, number)
    return number


def remove_tag(folder: Folder, name: str) -> None:
    with _locked(folder) as head:
        number_of(name, head.manifest, folder)  # says so if there is no such tag
        _change_tag(folder, head, name, None)


def _change_tag(folder: Folder, head: Head, name: str, number: int | None) -> None:
    """Where there are no locks, others may commit meanwhile. Only this tag is in their way."""
    before = head.manifest.tags.get(name)
    for _ in races.turns():
        tags = head.manifest.tags | {name: number}
        if set_tags(folder, head, {tag: at for tag, at in tags.items() if at is not None}):
            return
        head = _read_head(folder)
        if (found := head.manifest.tags.get(name)) == number:
            return
        if found != before:
            reason = f"another writer has changed the tag {quote(name)} meanwhile"
            raise ConflictError(reason, file=folder.path)
    raise races.always_beaten(folder)


@contextmanager
def _locked(folder: Folder) -> Iterator[Head]:
    races.check_guarded(folder, "change tags")
    with keep_history(folder), folder.lock(run_files.WRITER_LOCK_NAME):
        yield _read_head(folder)


def _read_head(folder: Folder) -> Head:
    head = read_head(folder, EDIT)
    if head is None or not head.manifest.finalized:
        raise run_files.unfinalized(folder)
    return head
