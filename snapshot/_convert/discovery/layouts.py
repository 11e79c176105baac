"""Folders that other tools lay out, in which not every file is current data."""

import json
import re
from contextlib import suppress

from snapshot._convert.files import warn
from snapshot._formats.base import METADATA_NAME
from snapshot._storage import Entry, Folder
from snapshot._text import quote
from snapshot.errors import NotFoundError, StorageError, UnsupportedError

ZARR_METADATA = {"zarr.json", ".zarray", ".zgroup"}
_TABLES = {"_delta_log": "a Delta table", ".hoodie": "a Hudi table"}
_ICEBERG_METADATA = re.compile(r"(v\d+|\d+-[-0-9a-f]{36})(\.gz)?\.metadata\.json(\.gz)?")
# With any of these, a job may have left files that it never committed, or has since replaced.
_JOB_LOG = re.compile(r"_spark_metadata|_temporary|_committed_\d+")
_HUGGING_FACE_CACHE = re.compile(r"cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow")
_HUGGING_FACE_INFO, _HUGGING_FACE_STATE = "dataset_info.json", "state.json"
_MAX_STATE_BYTES = 16 << 20


def data_entries(folder: Folder, entries: list[Entry], *, is_source: bool) -> list[Entry]:
    """Those of a folder's entries that may be data, when the whole folder is asked for."""
    names = {entry.name for entry in entries}
    if METADATA_NAME in names:
        raise UnsupportedError("this is a snapshot; convert it by its own path", file=folder.path)
    if names & ZARR_METADATA:
        if is_source:
            raise UnsupportedError("this is a Zarr store; convert it as one", file=folder.path)
        warn(folder.path, "leaving out this folder, a Zarr store; convert it by its own path")
        return []
    if table := _table_kind(folder, entries):
        reason = (
            f"this is {table}, and only its log knows which files are current; export it first, "
            f"or read every file, stale ones too, with the pattern {folder.path_of('**/*.parquet')}"
        )
        raise UnsupportedError(reason, file=folder.path)
    _warn_of_job_log(folder, entries)
    surplus = _hugging_face_surplus(folder, entries)
    return [entry for entry in entries if entry.name not in surplus]


def warn_of_stale_matches(folder: Folder, entries: list[Entry], matches: list[Entry]) -> None:
    """A pattern gets whatever it matches, but with a warning where that may not be data."""
    if table := _table_kind(folder, entries):
        _warn_of_table(folder, table)
    _warn_of_job_log(folder, entries)
    if any(entry.name in ZARR_METADATA for entry in matches):
        warn(folder.path, "the pattern matches Zarr's metadata; to read the store, name its folder")
    if not any(entry.name.endswith(".arrow") for entry in matches):
        return
    with suppress(NotFoundError):  # a pattern is how to read what is left of a data set
        if surplus := _hugging_face_surplus(folder, entries) & {entry.name for entry in matches}:
            reason = f"reading {quote(min(surplus))}, which Hugging Face does not count as data"
            warn(folder.path, f"{reason}; to leave such files out, name the folder")


def warn_if_inside_table(folder: Folder) -> None:
    """A table keeps its files in partition folders, which may be in one named `data`."""
    parent, name = folder.split()
    with suppress(StorageError):  # the caller may have no right to the folders above
        while "=" in name or name == "data":
            if table := _table_kind(parent, parent.entries()):
                _warn_of_table(parent, table)
                return
            parent, name = parent.split()


def _table_kind(folder: Folder, entries: list[Entry]) -> str | None:
    """Which kind of table with a log this is, if any."""
    for entry in entries:
        if entry.name in _TABLES:
            return _TABLES[entry.name]
        if entry.name == "metadata" and entry.is_folder:
            names = (inner.name for inner in folder.child(entry.name).entries())
            if any(map(_ICEBERG_METADATA.fullmatch, names)):
                return "an Iceberg table"
    return None


def _warn_of_table(folder: Folder, table: str) -> None:
    warn(folder.path, f"this is {table}; without its log, deleted and replaced rows are read too")


def _warn_of_job_log(folder: Folder, entries: list[Entry]) -> None:
    if log := next((entry.name for entry in entries if _JOB_LOG.fullmatch(entry.name)), None):
        reason = f"Spark's {quote(log)} is not read, so the files may be unfinished or stale"
        warn(folder.path, f"{reason}; to choose them yourself, pass a list of files")


def _hugging_face_surplus(folder: Folder, entries: list[Entry]) -> set[str]:
    """The results that `map` and `shuffle` have cached here, and the shards of an earlier save."""
    names = {entry.name for entry in entries}
    if _HUGGING_FACE_INFO not in names:
        return set()
    listed = _listed_shards(folder) if _HUGGING_FACE_STATE in names else None
    if listed is None:
        return set(filter(_HUGGING_FACE_CACHE.fullmatch, names))
    if missing := listed - names:
        raise missing_shard_error(folder.path_of(min(missing)))
    return {name for name in names - listed if name.endswith(".arrow")}


def _listed_shards(folder: Folder) -> set[str] | None:
    text = folder.read(_HUGGING_FACE_STATE, _MAX_STATE_BYTES)
    try:
        return {str(file["filename"]) for file in json.loads(text)["_data_files"]}
    except (ValueError, KeyError, TypeError, RecursionError):  # some other tool's state
        return None


def missing_shard_error(path: str) -> NotFoundError:
    reason = "this shard is missing; to convert the others, name them with a pattern"
    return NotFoundError(reason, file=path)
