"""Names for revisions, which also keep them from `gc`."""

from collections.abc import Iterator
from contextlib import contextmanager

from snapshot._formats.native.folder import run_files
from snapshot._formats.native.folder.commit import EDIT, Head, read_head, set_tags
from snapshot._formats.native.folder.history import find_revision, number_of
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import ExistsError, UnsupportedError


def add_tag(folder: Folder, name: str, revision: int | str | None) -> int:
    with _locked(folder) as head:
        tags, number = head.manifest.tags, find_revision(folder, head.manifest, revision).revision
        if tags.get(name, number) != number:
            reason = (
                f"the tag {quote(name)} is on revision {tags[name]}; to move it, untag it first"
            )
            raise ExistsError(reason, file=folder.path)
        set_tags(folder, head, tags | {name: number})
    return number


def remove_tag(folder: Folder, name: str) -> None:
    with _locked(folder) as head:
        number_of(name, head.manifest, folder)  # says so if there is no such tag
        set_tags(folder, head, {tag: at for tag, at in head.manifest.tags.items() if tag != name})


@contextmanager
def _locked(folder: Folder) -> Iterator[Head]:
    if not folder.can_lock:
        reason = "cannot change tags where there are no locks: that could undo another's commit"
        raise UnsupportedError(reason, file=folder.path)
    with (
        folder.lock(run_files.HISTORY_LOCK_NAME, shared=True, wait=True),
        folder.lock(run_files.WRITER_LOCK_NAME),
    ):
        head = read_head(folder, EDIT)
        if head is None or not head.manifest.finalized:
            raise run_files.unfinalized(folder)
        yield head
