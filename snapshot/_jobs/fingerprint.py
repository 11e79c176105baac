"""The fingerprint of a key and some input files, without reading those that have not changed."""

import hashlib
import json
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from snapshot._storage import Entry, Folder
from snapshot.errors import NotFoundError, SnapshotError

_READ_BYTES = 8 << 20
_MAX_MEMO_BYTES = 1 << 30
# A file edited twice within one tick of its file system's clock looks unchanged.
_TICK_SECONDS = 0.02
_COARSE_TICK_SECONDS = 2


@dataclass(frozen=True)
class _Input:
    name: str  # what the fingerprint knows it by
    folder: Folder
    entry: Entry

    @property
    def identity(self) -> str:
        """Changes whenever the contents may have."""
        entry = self.entry
        return f"{self.folder.path_of(entry.name)}:{entry.size}:{entry.modified}:{entry.version}"

    @property
    def is_settled(self) -> bool:
        """Whether another edit would show, once `_TICK_SECONDS` have passed."""
        modified = self.entry.modified
        return modified % 1 != 0 or abs(time.time() - modified) > _COARSE_TICK_SECONDS


def fingerprint(key: str, inputs: Sequence[Folder], memos: Folder, skip: Folder) -> str:
    """`memos` remembers the hashes of files. The folder `skip` never counts as an input."""
    places = {place.path: place for place in inputs}
    files = sorted(_list_inputs(places, skip), key=lambda file: file.name)
    memo_name = f"{_digest(sorted(places))}.hashes"
    known = _read_memo(memos, memo_name) if files else {}
    if unknown := [file for file in files if file.identity not in known]:
        settled = [file.identity for file in files if file.is_settled]
        time.sleep(_TICK_SECONDS)
        known |= {file.identity: _hash_file(file) for file in unknown}
        with suppress(SnapshotError):  # a read-only cache still works, if slowly
            memos.publish(memo_name, json.dumps({file: known[file] for file in settled}).encode())
    return _digest([key, [(file.name, known[file.identity]) for file in files]])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:32]


def _list_inputs(places: dict[str, Folder], skip: Folder) -> Iterator[_Input]:
    for place, name in zip(places.values(), _short_names(list(places)), strict=True):
        parent, own_name = place.split()
        entry = parent.stat(own_name)
        if entry is None:
            raise NotFoundError("this input does not exist", file=place.path)
        if not entry.is_folder:
            yield _Input(name, parent, entry)
        else:  # a lone folder needs no name to tell it from others
            yield from _list_folder(place, f"{name}/" if len(places) > 1 else "", skip)


def _short_names(paths: list[str]) -> list[str]:
    """Each path's last part, with as many before it as it takes to tell it from the others."""
    parts, lengths = [path.split("/") for path in paths], [1] * len(paths)
    while True:
        names = ["/".join(p[-length:]) for p, length in zip(parts, lengths, strict=True)]
        uses = Counter(names)
        if len(uses) == len(names):
            return names
        lengths = [n + (uses[name] > 1) for n, name in zip(lengths, names, strict=True)]


def _list_folder(folder: Folder, prefix: str, skip: Folder) -> Iterator[_Input]:
    if folder.is_same(skip):
        return
    for entry in folder.entries():
        if entry.is_folder:
            yield from _list_folder(folder.child(entry.name), f"{prefix}{entry.name}/", skip)
        else:
            yield _Input(prefix + entry.name, folder, entry)


def _read_memo(memos: Folder, name: str) -> dict[str, str]:
    with suppress(SnapshotError, ValueError, TypeError):
        return dict(json.loads(memos.read(name, _MAX_MEMO_BYTES)))
    return {}


def _hash_file(source: _Input) -> str:
    file, digest = source.folder.open(source.entry.name), hashlib.sha256()
    for offset in range(0, file.size, _READ_BYTES):
        digest.update(file.read(offset, min(_READ_BYTES, file.size - offset)))
    return digest.hexdigest()
