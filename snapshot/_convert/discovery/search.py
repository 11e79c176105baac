"""The files that a folder, a pattern or a list names."""

import fnmatch
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from snapshot._convert.discovery import layouts
from snapshot._convert.files import InputFile
from snapshot._storage import STAGING_MARK, Entry, Folder
from snapshot.errors import NotFoundError, UnsupportedError

_MAX_FOLDER_DEPTH = 32  # which ends a loop of links
_LITTER = {"__macosx", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini", "icon\r"}
_WILDCARD = re.compile(r"[*?[]")


def listed_files(places: list[Folder]) -> list[InputFile]:
    """As with a pattern, a file's parents are the folders below those that all the files share."""
    folders = [place.split()[0].path.replace(os.sep, "/").split("/") for place in places]
    levels = zip(*folders, strict=False)
    num_shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    files = []
    for place, names in zip(places, folders, strict=True):
        entry = place.stat()
        if entry is None:
            raise NotFoundError("there is no such file", file=place.path)
        if entry.is_folder:
            reason = "this is a folder, but several sources must each be a file"
            raise UnsupportedError(reason, file=place.path)
        files.append(InputFile(*place.split(), entry.size, tuple(names[num_shared:])))
    return files


@dataclass
class Search:
    left_out: Folder  # the target, which may be inside the source
    # Spark and Hive start a name with `_` if it is not data, but cameras start names that way too.
    takes_underscores: bool = False
    has_skipped_underscore: bool = False

    def in_folder(self, folder: Folder) -> list[InputFile]:
        layouts.warn_if_inside_table(folder)
        return list(self._walk(folder, ()))

    def matching(self, pattern: Folder) -> list[InputFile]:
        """The files that match, and those in folders that match."""
        base, parts = pattern, list[str]()
        while _WILDCARD.search(base.path) and base.stat() is None:
            base, name = base.split()
            parts.insert(0, name)
        if not parts:
            return []
        layouts.warn_if_inside_table(base)
        found = {(*file.parents, file.name): file for file in self._match(base, parts, ())}
        return [found[place] for place in sorted(found)]

    def _walk(self, folder: Folder, parents: tuple[str, ...]) -> Iterator[InputFile]:
        entries = self._entries(folder, parents)
        for entry in layouts.data_entries(folder, entries, is_source=not parents):
            if self._is_hidden(entry.name):
                continue
            if entry.is_folder:
                yield from self._walk(folder.child(entry.name), (*parents, entry.name))
            else:
                yield InputFile(folder, entry.name, entry.size, parents)

    def _match(
        self, folder: Folder, parts: list[str], parents: tuple[str, ...]
    ) -> Iterator[InputFile]:
        if parts in ([], ["**"]):
            yield from self._walk(folder, parents)
            return
        entries = self._entries(folder, parents)
        matches = [entry for entry in entries if self._matches(entry.name, parts[0])]
        if parts[0] == "**":
            yield from self._match(folder, parts[1:], parents)
        else:
            layouts.warn_of_stale_matches(folder, entries, matches)
        for entry in matches:
            if entry.is_folder:
                rest = parts if parts[0] == "**" else parts[1:]
                yield from self._match(folder.child(entry.name), rest, (*parents, entry.name))
            elif len(parts) == 1:
                yield InputFile(folder, entry.name, entry.size, parents)

    def _entries(self, folder: Folder, parents: tuple[str, ...]) -> list[Entry]:
        if len(parents) > _MAX_FOLDER_DEPTH:
            raise UnsupportedError("the folders are nested too deeply", file=folder.path)
        names = self.left_out.split()[1], os.path.basename(self.left_out.real_path())
        return [
            entry
            for entry in folder.entries()
            # Resolving a path takes system calls, so it is done only where it could be the target.
            if not ((entry.is_link or entry.name in names) and self._is_target(folder, entry))
        ]

    def _is_target(self, folder: Folder, entry: Entry) -> bool:
        return folder.child(entry.name).is_same(self.left_out)

    def _is_hidden(self, name: str) -> bool:
        if name.startswith(".") or STAGING_MARK in name or is_litter(name):
            return True
        if self.takes_underscores or not name.startswith("_") or "=" in name:
            return False
        self.has_skipped_underscore = True
        return True

    def _matches(self, name: str, pattern: str) -> bool:
        """As in a shell, a hidden name is matched only by a pattern that starts like it."""
        is_visible = not self._is_hidden(name) or (
            name[0] == pattern[0] and STAGING_MARK not in name
        )
        return name == pattern or (is_visible and fnmatch.fnmatchcase(name, pattern))


def is_litter(name: str) -> bool:
    """Whether a desktop or a file server leaves files of that name among people's own."""
    return name.lower() in _LITTER
