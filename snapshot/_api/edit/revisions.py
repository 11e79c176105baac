"""A snapshot's history, and the tags in it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from snapshot._api.options import as_revision, text
from snapshot._formats import check_native, native
from snapshot._storage import Folder, Location, locate
from snapshot._text import quote

_MAX_TAG_CHARACTERS = 200


@dataclass(frozen=True)
class Revision:
    """One commit of a snapshot.

    Attributes:
        number: Counted from 1. `snapshot.open(path, revision=number)` reads it.
        time: When it was committed, in UTC. For a commit of release 0.1.0, when its job began.
        operation: "create", "append", "overwrite", or what an edit did, such as "delete, compact".
        message: The one that the edit was given.
        num_records: How many records the snapshot had afterwards.
        tags: Its tags, sorted.
    """

    number: int
    time: datetime
    operation: str
    message: str
    num_records: int
    tags: tuple[str, ...]


def history(path: Location, *, filesystem: Any = None) -> list[Revision]:
    """The revisions of a snapshot that can still be opened, oldest first."""
    folder = native_folder(path, filesystem)
    current = native.read_current(folder)
    found, revisions = native.History(folder, current), []
    for manifest in filter(found.is_whole, found):
        unrecorded = manifest.creation_timestamp, manifest.lineage.mode, ""
        timestamp, operation, message = manifest.commit or unrecorded
        tags = tuple(sorted(name for name, at in current.tags.items() if at == manifest.revision))
        time = datetime.fromtimestamp(timestamp / 1e6, UTC)
        revisions.append(
            Revision(manifest.revision, time, operation, message, manifest.num_records, tags)
        )
    return revisions


def tag(
    path: Location, name: str, revision: int | str | None = None, *, filesystem: Any = None
) -> int:
    """Name a revision, by default the latest, and return its number. `gc` keeps a tagged revision.

    This makes no new revision. A name that another revision has raises `ExistsError`.
    """
    if not 0 < len(text("a tag", name)) <= _MAX_TAG_CHARACTERS or not name.isprintable():
        raise ValueError(
            f"a tag has 1 to {_MAX_TAG_CHARACTERS} printable characters, unlike {quote(name)}"
        )
    if is_number(name):
        raise ValueError(f"the tag {quote(name)} would pass for a revision's number; add a letter")
    chosen = None if revision is None else as_revision(revision)
    return native.add_tag(native_folder(path, filesystem), name, chosen)


def untag(path: Location, name: str, *, filesystem: Any = None) -> None:
    """Remove a tag. Its revision stays until `gc` removes it."""
    native.remove_tag(native_folder(path, filesystem), text("a tag", name))


def is_number(name: str) -> bool:
    """Whether a command takes this for a revision's number."""
    return bool(re.fullmatch(r"-?[0-9]+", name))


def native_folder(path: Location, filesystem: Any) -> Folder:
    folder = locate(path, filesystem)
    check_native(folder)
    return folder
