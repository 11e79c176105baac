"""The files that a source names, in order, and what kind they are."""

import fnmatch
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from snapshot._convert.files import InputFile, warn
from snapshot._formats.base import METADATA_NAME
from snapshot._formats.tensorflow import is_tfrecord
from snapshot._storage import STAGING_MARK, Entry, Folder
from snapshot._text import quote
from snapshot.errors import NotFoundError, UnsupportedError

_MAX_FOLDER_DEPTH = 32  # which ends a loop of links
_WILDCARD = re.compile(r"[*?[]")
_TFDS_SHARD = re.compile(r"(.+)\.tfrecord-\d+-of-\d+")
_NUMBERED = re.compile(r"(.*-)(\d{5})-of-(\d{5})((?:\.[^/]*)?)")
# What people, TFDS and Hugging Face keep beside their data.
_NOTE = re.compile(
    r"(readme|licen[cs]e)(\.txt)?|.*\.(md|rst|crc|md5|sha256|labels\.txt|image\.json)"
    r"|(dataset_info|dataset_dict|features|state)\.json",
    re.IGNORECASE,
)
_NOT_PLAIN_FOLDERS = {
    METADATA_NAME: "this is a snapshot; convert it by its own path",
    "_delta_log": "only the log of a Delta table knows which files are current; export it first",
}


class Kind(Enum):
    PARQUET = "Parquet"
    ARROW = "Arrow IPC"
    TFRECORD = "TFRecord"
    NPY = ".npy"
    NPZ = ".npz"
    JSON = "JSON Lines"
    CSV = "CSV"


_MAGIC = {
    Kind.PARQUET: (b"PAR1\x15", b"PARE"),
    Kind.ARROW: (b"ARROW1\0\0", b"\xff\xff\xff\xff"),
    Kind.NPY: (b"\x93NUMPY",),
}
_SUFFIXES = {
    Kind.PARQUET: r"parquet|parq|pq",
    Kind.ARROW: r"arrows?|feather|ipc",
    Kind.TFRECORD: r"tfrec(ords?)?([-_.]\d.*)?(\.(gz|gzip|zlib|zz|z))?",
    Kind.NPY: r"npy",
    Kind.NPZ: r"npz",
    Kind.JSON: r"(jsonl?|ndjson|jsonlines)(\.(gz|zst|bz2))?",
    Kind.CSV: r"(csv|tsv|tab|psv)(\.(gz|zst|bz2))?",
}


def find_files(source: Folder, target: Folder, *, delimited: bool) -> tuple[Kind, list[InputFile]]:
    """`delimited` says that the caller takes a file of no known kind for CSV."""
    entry = source.stat()
    if entry is not None and not entry.is_folder:
        files = [InputFile(*source.split(), entry.size)]
        return _settle_kind(files[0], delimited), files
    search = _Search(left_out=target.path)
    files = list(search.walk(source, ())) if entry else search.expand(source)
    if not files:
        reason = "the folder holds no files" if entry else "there is no such file or folder"
        raise NotFoundError(reason, file=source.path)
    kind, files = _data_among(files, source.path, delimited)
    if missing := _missing_shard(files):
        if entry:
            reason = "this shard is missing; to convert the others, name them with a pattern"
            raise NotFoundError(reason, file=missing)
        warn(source.path, f"the files are not a whole set: {missing} is not among them")
    splits = sorted({match[1] for file in files if (match := _TFDS_SHARD.fullmatch(file.name))})
    if entry and len(splits) > 1:
        pattern = source.path_of(f"{splits[-1]}.tfrecord*")
        warn(source.path, f"joining the splits {', '.join(splits)}; for one, name {pattern}")
    partition = next((name for file in files for name in file.parents if "=" in name), None)
    if partition and kind is not Kind.PARQUET:
        warn(source.path, f"folders such as {quote(partition)} become columns only for Parquet")
    return kind, files


def _missing_shard(files: list[InputFile]) -> str | None:
    """The first file that names such as `x-00002-of-00003` call for in vain."""
    sets: dict[tuple[str, str, str], set[int]] = defaultdict(set)
    for file in files:
        if match := _NUMBERED.fullmatch(file.path):
            sets[match[1], match[3], match[4]].add(int(match[2]))
    for (stem, count, suffix), numbers in sets.items():
        first = int(int(count) in numbers)  # some tools count from 1
        absent = (n for n in range(first, first + int(count)) if n not in numbers)
        if (number := next(absent, None)) is not None:
            return f"{stem}{number:0{len(count)}}-of-{count}{suffix}"
    return None


def kind_by_name(name: str) -> Kind | None:
    matching = (k for k, suffix in _SUFFIXES.items() if re.search(rf"\.({suffix})$", name.lower()))
    return next(matching, None)


def _kind_of(file: InputFile) -> Kind | None:
    head = file.head(8)
    by_content = next((kind for kind, magic in _MAGIC.items() if head.startswith(magic)), None)
    by_name = kind_by_name(file.name)
    if by_name is Kind.TFRECORD or not (by_content or by_name):
        return by_name or (Kind.TFRECORD if head and is_tfrecord(file.folder, file.name) else None)
    return by_content or by_name


def _settle_kind(file: InputFile, delimited: bool) -> Kind:
    if kind := _kind_of(file):
        return kind
    head = file.head(256)
    if delimited:
        return Kind.CSV
    if re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', head):
        return Kind.JSON
    if re.search(r"\.txt(\.\w+)?$", file.name.lower()):
        return Kind.CSV
    reason = (
        f"it is not a snapshot or one of {', '.join(kind.value for kind in Kind)}; "
        "if it is delimited text, pass delimiter= (--delimiter)"
    )
    raise UnsupportedError(reason, file=file.path)


def _data_among(files: list[InputFile], path: str, delimited: bool) -> tuple[Kind, list[InputFile]]:
    """The files of one kind. Only a note is left out without a warning."""
    candidates = [file for file in files if not _NOTE.fullmatch(file.name)] or files
    kinds = list(map(_kind_of, candidates))
    if not any(kinds):
        return _settle_kind(candidates[0], delimited), candidates
    known = [kind for kind in Kind if kind in kinds]
    # Binary data often has descriptions in text beside it.
    known = [kind for kind in known if kind not in (Kind.JSON, Kind.CSV)] or known
    if len(known) > 1:
        example = "*." + candidates[kinds.index(known[0])].name.rpartition(".")[2]
        reason = (
            f"it holds both {known[0].value} and {known[1].value} files; "
            f"pick one kind with a pattern such as {quote(example)}"
        )
        raise UnsupportedError(reason, file=path)
    # A file with the extension of the others, or like them with none, is data even if damaged.
    extensions = {_extension(f) for f, k in zip(candidates, kinds, strict=True) if k is known[0]}
    data = [file for file in candidates if _extension(file) in extensions]
    taken = {file.path for file in data}
    if left_out := [
        file.name
        for file in files
        if file.path not in taken
        and (not _NOTE.fullmatch(file.name) or _extension(file) in extensions - {""})
    ]:
        others = f" and {len(left_out) - 1:,} more" if len(left_out) > 1 else ""
        warn(path, f"reading only the {known[0].value} data, without {quote(left_out[0])}{others}")
    return known[0], data


def _extension(file: InputFile) -> str:
    """With any number as 0. That of `a.csv.gz` is `.csv.gz`."""
    match = re.search(r"(\.[^.]*)?\.(gz|zst|bz2)$|\.[^.]*$", file.name)
    return re.sub(r"\d+", "0", match[0]) if match else ""


def _is_hidden(name: str) -> bool:
    """Spark, Hive and we ourselves mark files that are not data this way."""
    return (name.startswith((".", "_")) and "=" not in name) or STAGING_MARK in name


def _matches(name: str, pattern: str) -> bool:
    """As in a shell, a hidden name is matched only by a pattern that starts like it."""
    is_visible = not _is_hidden(name) or (name[0] == pattern[0] and STAGING_MARK not in name)
    return name == pattern or (is_visible and fnmatch.fnmatchcase(name, pattern))


@dataclass(frozen=True)
class _Search:
    left_out: str  # the target's path, which may be inside the source

    def walk(self, folder: Folder, parents: tuple[str, ...]) -> Iterator[InputFile]:
        for entry in self._entries(folder, parents):
            if entry.name in _NOT_PLAIN_FOLDERS:
                raise UnsupportedError(_NOT_PLAIN_FOLDERS[entry.name], file=folder.path)
            if _is_hidden(entry.name):
                continue
            if entry.is_folder:
                yield from self.walk(folder.child(entry.name), (*parents, entry.name))
            else:
                yield InputFile(folder, entry.name, entry.size, parents)

    def expand(self, pattern: Folder) -> list[InputFile]:
        """The files that match, and those in folders that match."""
        base, parts = pattern, list[str]()
        while _WILDCARD.search(base.path) and base.stat() is None:
            base, name = base.split()
            parts.insert(0, name)
        if not parts:
            return []
        found = {(*file.parents, file.name): file for file in self._match(base, parts, ())}
        return [found[place] for place in sorted(found)]

    def _match(
        self, folder: Folder, parts: list[str], parents: tuple[str, ...]
    ) -> Iterator[InputFile]:
        if not parts:
            yield from self.walk(folder, parents)
            return
        if parts[0] == "**":
            yield from self._match(folder, parts[1:], parents)
        for entry in self._entries(folder, parents):
            if not _matches(entry.name, parts[0]):
                continue
            if entry.is_folder:
                rest = parts if parts[0] == "**" else parts[1:]
                yield from self._match(folder.child(entry.name), rest, (*parents, entry.name))
            elif len(parts) == 1:
                yield InputFile(folder, entry.name, entry.size, parents)

    def _entries(self, folder: Folder, parents: tuple[str, ...]) -> list[Entry]:
        if len(parents) > _MAX_FOLDER_DEPTH:
            raise UnsupportedError("the folders are nested too deeply", file=folder.path)
        return [e for e in folder.entries() if folder.path_of(e.name) != self.left_out]
