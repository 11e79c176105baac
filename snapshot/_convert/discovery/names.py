"""What files' names say of the set that they form: its shards, its splits and its order."""

import re
from collections import defaultdict
from itertools import takewhile

from snapshot._convert.files import InputFile

_SHARD = re.compile(r"(.*-)(\d{5})-of-(\d{5})((?:\.[^/]*)?)")
_SHARD_STEM = re.compile(r"(.+?)(?:\.tfrecord)?-\d{5}-of-\d{5}")
_SPLIT_WORD = re.compile(
    r"(?<![a-z])(?:train(?:ing)?|test(?:ing)?|val(?:id|idation)?|dev|eval)(?![a-z])", re.IGNORECASE
)
_SYNONYMS = {"training": "train", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "dev"), "validation"
)
_TFX_FOLDER = re.compile(r"Split-(.+)")
_TFDS_SHARD = re.compile(r"\w+-(.+)\.tfrecord-\d+-of-\d+")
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


def splits(files: list[InputFile]) -> dict[str, list[InputFile]]:
    """The files of each split that has a name."""
    levels = zip(*(file.parents for file in files), strict=False)
    num_shared = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    found = defaultdict(list)
    for file in files:
        if split := _split_of(file, num_shared):
            found[split].append(file)
    if len(found) == 1 and not split_words(*found):  # as in `data-00000-of-00001`
        return {}
    return found


def _split_of(file: InputFile, num_shared: int) -> str | None:
    """Folders say more than a file's name, unless all the files are in them."""
    if file.parents and (tfx := _TFX_FOLDER.fullmatch(file.parents[-1])):
        return tfx[1]
    if tfds := _TFDS_SHARD.match(file.name):
        return tfds[1]
    if word := _last_word(file.parents[num_shared:]):
        return word
    stem = _SHARD_STEM.match(file.name)
    if stem and _SPLIT_WORD.match(stem[1]):  # the hub's `train_sft-00000-of-00003`
        return stem[1]
    return _last_word((*file.parents, file.name)) or (stem and stem[1])


def _last_word(path: tuple[str, ...]) -> str | None:
    # A partition folder, such as `split=train`, becomes a column that tells the splits apart.
    words = split_words("/".join(name for name in path if "=" not in name))
    return words[-1] if words else None


def split_words(name: str) -> list[str]:
    return _SPLIT_WORD.findall(name)


def is_plain_split(name: str) -> bool:
    """Whether it is nothing but a word for a split, and perhaps a number."""
    return _SPLIT_WORD.fullmatch(name.rstrip("0123456789")) is not None


def usual_name(split: str) -> str:
    """One name for all the ways to call a split: `Val`, `dev` and `val2017` are `validation`."""
    word = split_words(split)[0].lower() if is_plain_split(split) else split
    return _SYNONYMS.get(word, word)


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
