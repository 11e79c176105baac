"""What files' names say of the set that they form: its shards, its splits and its order."""

import fnmatch
import re
from collections import defaultdict

from snapshot._convert.files import InputFile

_SHARD = re.compile(r"(.*-)(\d{5})-of-(\d{5})((?:\.[^/]*)?)")
_SHARD_STEM = re.compile(r"(.+?)(?:\.tfrecord)?-\d{5}-of-\d{5}")
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:train(?:ing)?|test(?:ing)?|val(?:id|idation)?|dev|eval)(?![a-z])", re.IGNORECASE
)
_NUMBER = re.compile(r"[0-9]+")


def _series(files: list[InputFile]) -> dict[tuple[str, str, str], set[int]]:
    """The numbers of the files named like `x-00002-of-00003.y`, by stem, count and suffix."""
    series = defaultdict(set)
    for file in files:
        if match := _SHARD.fullmatch(file.path):
            series[match[1], match[3], match[4]].add(int(match[2]))
    return series


def missing_shard(files: list[InputFile]) -> str | None:
    """The first file that the others' names call for in vain."""
    for (stem, count, suffix), numbers in _series(files).items():
        first = int(int(count) in numbers)  # some tools count from 1
        absent = (n for n in range(first, first + int(count)) if n not in numbers)
        if (number := next(absent, None)) is not None:
            return f"{stem}{number:0{len(count)}}-of-{count}{suffix}"
    return None


def rival_series(files: list[InputFile]) -> tuple[str, str] | None:
    """Patterns for two series that differ only in their count, as two runs of a job leave them."""
    seen: dict[tuple[str, str], str] = {}
    for stem, count, suffix in _series(files):
        pattern = f"{stem}*-of-{count}{suffix}"
        if (earlier := seen.setdefault((stem, suffix), pattern)) != pattern:
            return earlier, pattern
    return None


def splits(files: list[InputFile], *, by_folder: bool = False) -> dict[str, list[InputFile]]:
    """The files of each split that has a name. `by_folder` says that each top folder is one."""
    found = defaultdict(list)
    for file in files:
        if split := file.parents[0] if by_folder and file.parents else _split_of(file):
            found[split].append(file)
    return found


def _split_of(file: InputFile) -> str | None:
    stem = _SHARD_STEM.match(file.name)
    if stem and ".tfrecord-" in file.name and _SPLIT_WORD.search(stem[1]):
        return stem[1]
    # A partition folder, such as `split=train`, becomes a column that tells the splits apart.
    names = [*(name for name in file.parents if "=" not in name), file.name]
    words: list[str] = _SPLIT_WORD.findall("/".join(names))
    return words[-1] if words else stem and stem[1]


def split_pattern(split: str, members: list[InputFile], files: list[InputFile]) -> str | None:
    """A pattern, relative to the source, that matches just those members of the files."""
    names = (*members[0].parents, members[0].name)
    depth = max(depth for depth, name in enumerate(names) if split in name)
    for last in f"{split}*", f"*{split}*":
        if [file for file in files if _has_name_at(file, depth, last)] == members:
            return "*/" * depth + last
    return None


def _has_name_at(file: InputFile, depth: int, pattern: str) -> bool:
    names = (*file.parents, file.name)
    return depth < len(names) and fnmatch.fnmatchcase(names[depth], pattern)


def misordered_pair(files: list[InputFile]) -> tuple[str, str] | None:
    """Two paths that differ only in their numbers, of which the larger comes first."""
    previous: dict[tuple[str, ...], str] = {}
    for file in files:
        path = "/".join((*file.parents, file.name))
        form = tuple(_NUMBER.split(path))
        if form in previous and _numbers(previous[form]) > _numbers(path):
            return previous[form], path
        previous[form] = path
    return None


def _numbers(path: str) -> list[int]:
    return list(map(int, _NUMBER.findall(path)))
