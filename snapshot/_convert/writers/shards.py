"""The names in a folder of shards, by which ours are told from anyone else's files."""

import re
from collections.abc import Iterator

from snapshot._convert.writers.base import TargetFormat
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import ExistsError


class ShardFolder:
    def __init__(self, place: Folder, format: TargetFormat, compression: str) -> None:
        self._place = place
        suffixes = (f".{suffix}" for suffix, name in format.suffixes.items() if name == compression)
        self._template = format.shard_path + next(suffixes, "")
        self._subfolder = format.shard_path.rpartition("/")[0]
        start, end = map(re.escape, format.shard_path.split("{}"))
        endings = "".join(rf"|\.{suffix}" for suffix in format.suffixes)
        self._pattern = re.compile(rf"{start}\d{{5,}}-of-\d{{5,}}{end}({endings})")

    def paths(self, count: int) -> list[str]:
        """With the count in each name, a reader can tell that one is missing."""
        width = max(5, len(str(count)))
        return [self._template.format(f"{n:0{width}}-of-{count:0{width}}") for n in range(count)]

    def existing(self) -> list[str]:
        """The shards that are there now. A folder that holds anything else is refused."""
        paths = list(self._paths_in(""))
        for path in paths:
            if not self._pattern.fullmatch(path):
                reason = f"the folder holds {quote(path)}, which is not a shard; name a new folder"
                raise ExistsError(reason, file=self._place.path)
        return paths

    def _paths_in(self, name: str) -> Iterator[str]:
        for entry in self._place.child(name).entries():
            path = f"{name}/{entry.name}" if name else entry.name
            if not entry.is_folder:
                yield path
            elif path == self._subfolder and not entry.is_link:
                yield from self._paths_in(path)
            else:
                yield f"{path}/"
