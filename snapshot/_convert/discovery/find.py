"""From a path, a pattern or a list to a format and its files."""

import json
import re

from snapshot._convert.discovery import names
from snapshot._convert.discovery.kinds import kind_by_name, kind_of, settle_kind
from snapshot._convert.discovery.layouts import missing_shard_error
from snapshot._convert.discovery.search import Search, listed_files
from snapshot._convert.files import InputFile, warn
from snapshot._convert.formats.base import SourceFormat
from snapshot._convert.formats.registry import SOURCE_FORMATS
from snapshot._storage import Folder
from snapshot._text import quote
from snapshot.errors import NotFoundError, UnsupportedError

# What people, TFDS and Hugging Face keep beside their data.
_NOTE = re.compile(
    r"(readme|licen[cs]e)(\.txt)?|.*\.(md|rst|crc|md5|sha256|labels\.txt|image\.json)"
    r"|(dataset_infos?|dataset_dict|features|state)\.json",
    re.IGNORECASE,
)
# One JSON object under such a name most likely describes the data too, but could be a record.
_SIDECAR = re.compile(
    r"(.*[-_.])?(meta|metadata|manifest|schema|config)\.json"
    r"|(index|info|stats|statistics|datapackage|croissant|trainer_state)\.json",
    re.IGNORECASE,
)
_MAX_SIDECAR_BYTES = 16 << 20
_BRACE_RANGE = re.compile(r"\{\d+\.\.\d+\}")  # as WebDataset names its shards


def find_files(
    source: Folder | list[Folder], target: Folder, *, named: SourceFormat | None, delimited: bool
) -> tuple[SourceFormat, list[InputFile]]:
    """`delimited` says that the caller takes a file of no known kind for CSV."""
    if isinstance(source, list):
        files = listed_files(source)
        kind = named or _only_kind(files, delimited)
    elif (entry := source.stat()) and not entry.is_folder:
        files = [InputFile(*source.split(), entry.size)]
        kind = named or _only_kind(files, delimited)
    elif entry and (laid_out := _laid_out(source, named)):
        return laid_out
    else:
        kind, files = _search(source, target, named, is_folder=bool(entry), delimited=delimited)
    if kind.name != "parquet" and not kind.file_is_record:
        _warn_of_partitions(files)
    return kind, files


def _laid_out(
    folder: Folder, named: SourceFormat | None
) -> tuple[SourceFormat, list[InputFile]] | None:
    entries = folder.entries()
    for kind in [named] if named else SOURCE_FORMATS.values():
        if files := kind.files_in(folder, entries):
            return kind, files
    return None


def _only_kind(files: list[InputFile], delimited: bool) -> SourceFormat:
    kind = settle_kind(files[0], delimited=delimited)
    for file in files[1:]:
        if (other := settle_kind(file, delimited=delimited)) is not kind:
            reason = f"it is {other.title}, but the files before it are {kind.title}"
            raise UnsupportedError(reason, file=file.path)
    return kind


def _search(
    source: Folder, target: Folder, named: SourceFormat | None, *, is_folder: bool, delimited: bool
) -> tuple[SourceFormat, list[InputFile]]:
    def find(search: Search) -> list[InputFile]:
        return search.in_folder(source) if is_folder else search.matching(source)

    files = find(search := Search(left_out=target))
    if search.has_skipped_underscore and (not files or _are_records(files, named)):
        more = find(Search(left_out=target, takes_underscores=True))
        files = more if _are_records(more, named) else files
    if not files:
        reason = "the folder holds no files" if is_folder else "there is no such file or folder"
        if not is_folder and _BRACE_RANGE.search(source.path):
            reason += "; a range in braces is not expanded, so use * or [...], or pass a list"
        raise NotFoundError(reason, file=source.path)
    kind, files = _data_among(files, source.path, named, delimited)
    if kind.file_is_record:
        return kind, files
    if missing := names.missing_shard(files):
        if is_folder:
            raise missing_shard_error(missing)
        warn(source.path, f"the files are not a whole set: {missing} is not among them")
    if rivals := names.rival_series(files):
        reason = "joining two series of shards, of which one may be stale"
        warn(source.path, f"{reason}; for one, name {rivals[0]} or {rivals[1]}")
    if pair := names.misordered_pair(files):
        reason = f"paths are sorted as text, so {quote(pair[0])} comes before {quote(pair[1])}"
        warn(source.path, f"{reason}; for another order, pass a list of files")
    return kind, files


def _are_records(files: list[InputFile], named: SourceFormat | None) -> bool:
    """Whether the data among them is of a kind that has a file for each record."""
    kinds = set(_kinds_of([file for file in files if not _NOTE.fullmatch(file.name)], named))
    lowest = min((kind.rank for kind in kinds if kind), default=0)
    leading = [named] if named else [kind for kind in kinds if kind and kind.rank == lowest]
    return any(kind.file_is_record for kind in leading)


def _kinds_of(files: list[InputFile], named: SourceFormat | None) -> list[SourceFormat | None]:
    kinds = list(map(kind_of, files))
    for present in [named] if named else SOURCE_FORMATS.values():
        if present in kinds:
            kinds = [
                present
                if kind is not present and present.adopts(file, is_named=bool(named))
                else kind
                for file, kind in zip(files, kinds, strict=True)
            ]
    return kinds


def _warn_of_partitions(files: list[InputFile]) -> None:
    for file in files:
        if partition := next((name for name in file.parents if "=" in name), None):
            warn(file.path, f"folders such as {quote(partition)} become columns only for Parquet")
            return


def _data_among(
    files: list[InputFile], path: str, named: SourceFormat | None, delimited: bool
) -> tuple[SourceFormat, list[InputFile]]:
    """The files of one kind. Only a note is left out without a warning."""
    candidates = [file for file in files if not _NOTE.fullmatch(file.name)] or files
    candidates = [file for file in candidates if not _is_sidecar(file)] or candidates
    kinds = _kinds_of(candidates, named)
    if named and named not in kinds:
        kind, data = named, [file for file in candidates if named.recognises(file)] or candidates
    elif any(kinds):
        kind = named or _main_kind(candidates, kinds, path)
        if kind.file_is_record:
            data = [file for file, k in zip(candidates, kinds, strict=True) if k is kind]
            _warn_of_left_out(files, data, kind, path)
            return kind, data
        # A file with the extension of the others, or like them with none, is data even if damaged.
        extensions = {_extension(f) for f, k in zip(candidates, kinds, strict=True) if k is kind}
        data = [file for file in candidates if _extension(file) in extensions]
        if kind.name == "jsonl" and ".json" in extensions and len(extensions) > 1:
            example = next(file.name for file in data if _extension(file) == ".json")
            reason = f"reading {quote(example)} as records too"
            warn(path, f"{reason}; if it is not data, name the others with a pattern or a list")
    else:
        kind, data = settle_kind(candidates[0], delimited=delimited), candidates
    _warn_of_left_out(files, data, kind, path)
    return kind, data


def _is_sidecar(file: InputFile) -> bool:
    if not _SIDECAR.fullmatch(file.name):
        return False
    try:
        return isinstance(json.loads(file.head(_MAX_SIDECAR_BYTES)), dict)
    except (ValueError, RecursionError):
        return False


def _main_kind(files: list[InputFile], kinds: list[SourceFormat | None], path: str) -> SourceFormat:
    known = [kind for kind in SOURCE_FORMATS.values() if kind in kinds]
    lowest = min(kind.rank for kind in known)
    known = [kind for kind in known if kind.rank == lowest]
    if len(known) > 1:
        example = files[kinds.index(known[0])]
        pattern = "**/" * bool(example.parents) + "*" + _extension(example)
        cure = f"a pattern such as {quote(pattern)}" if _extension(example) else "a pattern"
        reason = f"it holds both {known[0].title} and {known[1].title} files"
        raise UnsupportedError(
            f"{reason}; pick one kind with source_format= (--source-format) or {cure}", file=path
        )
    return known[0]


def _warn_of_left_out(
    files: list[InputFile], data: list[InputFile], kind: SourceFormat, path: str
) -> None:
    if len(data) == len(files):
        return
    taken, extensions = set(map(id, data)), set(map(_extension, data)) - {""}
    left_out = [
        file.name
        for file in files
        if id(file) not in taken
        and (not _NOTE.fullmatch(file.name) or _extension(file) in extensions)
    ]
    if left_out:
        others = f" and {len(left_out) - 1:,} more" if len(left_out) > 1 else ""
        reason = f"reading only the {kind.title} data, without {quote(left_out[0])}{others}"
        rivals = (
            other for other in map(kind_by_name, left_out) if other and other.rank > kind.rank
        )
        if rival := next(rivals, None):
            reason += (
                f"; for the {rival.title} data, pass source_format={rival.name!r} (--source-format)"
            )
        warn(path, reason)


def _extension(file: InputFile) -> str:
    """With any number as `*`. That of `a.csv.gz` is `.csv.gz`."""
    match = re.search(r"(\.[^.]*)?\.(gz|zst|bz2)$|\.[^.]*$", file.name)
    return re.sub(r"\d+", "*", match[0]) if match else ""
