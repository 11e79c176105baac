"""`snapshot.convert`: from the caller's arguments to a source, a target, and one stream between."""

import os
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Unpack

from snapshot._api.options import JobOptions, TensorFlowOptions, plain_attrs, text
from snapshot._api.read.snapshot import Snapshot
from snapshot._api.schemas import schema_bounds
from snapshot._convert.discovery.kinds import has_known_extension, kind_by_name
from snapshot._convert.flows import as_flow, conformed
from snapshot._convert.formats.base import Request
from snapshot._convert.formats.registry import SOURCE_OPTIONS, source_format_named
from snapshot._convert.sources import SNAPSHOT_OPTIONS, open_source
from snapshot._convert.writers.registry import FILE_FORMATS, FORMATS
from snapshot._convert.writers.snapshot import inherited_options, write_snapshot
from snapshot._convert.writers.target import FileTarget
from snapshot._formats import NATIVE
from snapshot._model.columns.selection import as_path
from snapshot._model.types.mismatch import Key, Path
from snapshot._progress import Progress, ignore_progress
from snapshot._storage import Folder, Location, locate
from snapshot._text import quote
from snapshot._threads import resolve_threads
from snapshot.errors import LimitError, SchemaError

_STANDARD_OUTPUT = "-"
_PATH_TYPES = (str, bytes, os.PathLike, Folder)


class ConvertOptions(JobOptions, TensorFlowOptions, total=False):
    """The options of the target, of a TensorFlow source and of a text source."""

    escape_formulas: bool | None
    encoding: str | None
    text_columns: Sequence[str] | None
    delimiter: str | None
    header_line: int | None
    quoting: bool | None
    decimal: str | None
    date_format: str | None
    null_values: Sequence[str] | None
    keep_empty_rows: bool | None
    unescape_formulas: bool | None


def convert(
    source: Location | Sequence[Location] | Snapshot,
    target: Location,
    *,
    format: str | None = None,
    source_format: str | None = None,
    columns: Sequence[Key | Path] | None = None,
    split: str | None = None,
    split_field: str | None = None,
    join_columns: bool = False,
    filesystem: Any = None,
    threads: int | None = None,
    progress: Progress | None = None,
    **options: Unpack[ConvertOptions],
) -> int:
    """Stream records from one format to another, and return how many were written.

    The target appears whole or not at all, and replaces another only with `mode="overwrite"`.

    Args:
        source: A snapshot, open or by its path; or a file, folder, pattern or list of files of
            Parquet, Arrow IPC, TFRecord, `.npy`, `.npz`, JSON Lines, CSV, images, sound,
            WebDataset, Hugging Face, TFDS, HDF5, Zarr or safetensors.
        target: The path or URL to write.
        format: "snapshot", "tensorflow", "parquet", "arrow", "jsonl", "huggingface", "tfrecord",
            "csv", "npy" or "npz". By default the target's extension decides, and without a known
            one it is "snapshot".
        source_format: The source's kind, such as "csv", where it cannot be told.
        columns: The fields to keep, each named by a key or a path tuple.
        split: The one split to take, such as "train".
        split_field: The name of a text field to add, which holds each record's split.
        join_columns: Whether files may differ in their columns. One that a file lacks is null.
        filesystem: The `pyarrow.fs` file system that both paths are in.
        threads: How many threads to use. By default one for each core, up to 8.
        progress: Called with the work done so far and the total, if that is known.
        **options: Those of `Writer`, such as `schema`, `compression` and `mode`. For a TensorFlow
            source, `drop_position` and `cycle_length`. For text, `encoding` and `text_columns`,
            and for CSV also `delimiter`, `header_line`, `quoting`, `decimal`, `date_format`,
            `null_values`, `keep_empty_rows` and `unescape_formulas`. `max_shard_bytes` makes a
            Parquet or TFRecord target a folder of shards, and `escape_formulas=False` writes text
            to CSV as it is, even if a spreadsheet would run it.
    """
    origin = _origin(source, filesystem)
    place = _place("target", target, filesystem)
    if progress is not None and not callable(progress):
        raise TypeError(f"progress is a function of two numbers, not {quote(progress)}")
    format = _target_format(format, place)
    named = None if source_format is None else source_format_named(source_format)
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    schema = given.pop("schema", None)
    bounds = schema_bounds(schema)
    file_format = FILE_FORMATS.get(format)
    has_attrs = file_format.has_attrs if file_format else format == NATIVE
    attrs = plain_attrs(given.pop("attrs")) if has_attrs and "attrs" in given else None
    reading = _take(given, (*SNAPSHOT_OPTIONS, *SOURCE_OPTIONS))
    writing = _take(given, _target_options(format))
    if given:
        raise TypeError(f"{next(iter(given))} is not an option for converting to {format}")
    root = None if bounds is None else bounds[1]
    threads = resolve_threads(threads)
    request = Request(
        _paths(columns),
        root,
        reading,
        threads,
        progress or ignore_progress,
        wants_attrs=has_attrs and attrs is None,
        split=None if split is None else text("split", split),
        split_field=None if split_field is None else text("split_field", split_field),
        joins_columns=bool(join_columns),
    )
    try:
        with open_source(origin, place, named, request) as opened:
            if opened.has_used_schema:
                schema = root = None
            if format in FILE_FORMATS:
                file, contents = FileTarget(place, format, **writing), opened.read()
                stream = (
                    contents.stream if root is None else conformed(as_flow(contents.stream), root)
                )
                return file.write(stream, attrs or contents.attrs or {})
            inherited = inherited_options(opened.snapshot, writing.get("mode", "create"))
            settled = {"format": format, "schema": schema, "attrs": attrs, "threads": threads}
            writing = inherited | settled | writing
            return write_snapshot(opened.read, place, **writing)
    except (SchemaError, LimitError) as error:
        if error.file is None and isinstance(origin, Folder):
            error.file = origin.path
        raise


def _origin(source: Any, filesystem: Any) -> Folder | list[Folder] | Snapshot:
    if isinstance(source, Snapshot):
        return source
    if isinstance(source, list | tuple):
        if not source:
            raise ValueError("source is an empty list; it must name at least one file")
        return [_place("each file of source", file, filesystem) for file in source]
    if not isinstance(source, _PATH_TYPES):
        raise TypeError(
            f"source is a path, a list of paths or a Snapshot, not {type(source).__name__}; "
            "to store records or a table, use snapshot.write"
        )
    return _place("source", source, filesystem)


def _place(name: str, path: Any, filesystem: Any) -> Folder:
    if not isinstance(path, _PATH_TYPES):
        raise TypeError(f"{name} is a path, not {type(path).__name__}")
    if isinstance(path, bytes):
        path = os.fsdecode(path)
    if path == "":
        raise ValueError(f"{name} is an empty path; the current folder is '.'")
    return locate(path, filesystem)


def _take(options: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


def _target_options(format: str) -> Collection[str]:
    if format in FILE_FORMATS:
        return "mode", "compression", *FILE_FORMATS[format].options
    return JobOptions.__optional_keys__


def _target_format(format: str | None, place: Folder) -> str:
    if format is not None:
        if format not in FORMATS:
            raise ValueError(f"format is one of {', '.join(FORMATS)}, not {quote(format)}")
        return format
    name = place.split()[1]
    kind = kind_by_name(name)
    if kind and kind.name in FILE_FORMATS and not name.lower().endswith(".json"):
        return kind.name
    if name == _STANDARD_OUTPUT or has_known_extension(name):
        raise ValueError(
            f"cannot write a file like {quote(name)}; use .parquet, .arrow, .jsonl, .csv, "
            ".tfrecord, .npy or .npz, no extension for a snapshot, or name the format with format= "
            "(--format)"
        )
    return NATIVE


def _paths(columns: Sequence[Key | Path] | None) -> list[Path] | None:
    if columns is None:
        return None
    if isinstance(columns, str | bytes) or not isinstance(columns, Iterable):
        raise TypeError(f"columns is a list of names, such as [{quote(columns)}]")
    paths = list(map(as_path, columns))
    if not paths or () in paths:
        raise ValueError("columns must name at least one field, or be None for all of them")
    return paths
