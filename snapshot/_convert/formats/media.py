"""Folders of images or sound: a record for each file, with its bytes undecoded."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, ClassVar

import pyarrow as pa

from snapshot._arrow.field_metadata import annotated
from snapshot._convert.discovery import names
from snapshot._convert.files import BATCH_BYTES, GIT_LFS_MAGIC, InputFile, Meter, warn
from snapshot._convert.formats.base import Contents, Request, Source, SourceFormat
from snapshot._convert.formats.media_metadata import Metadata, is_metadata, names_files
from snapshot._convert.formats.text import Csv, in_given_widths
from snapshot._convert.runs import runs_within
from snapshot._convert.tables import Table, pick_columns
from snapshot._model.types import Field
from snapshot._text import quote
from snapshot._threads import map_threaded
from snapshot.errors import NotFoundError, SchemaError, UnsupportedError

_MAX_BATCH_ROWS = 1024
_MAX_BINARY_BYTES = (1 << 31) - 2  # what Arrow's usual type holds


class _MediaFormat(SourceFormat):
    field: ClassVar[str]
    options = Csv.options  # for the metadata
    file_is_record = True
    fills_gaps = True

    def adopts(self, file: InputFile, *, is_named: bool) -> bool:
        return is_metadata(file) and (is_named or names_files(file))

    def splits(self, files: list[InputFile]) -> dict[str, list[InputFile]]:
        depth, found = _split_depth(files), defaultdict(list)
        for file in files:
            if depth is not None and depth < len(file.parents):
                found[file.parents[depth]].append(file)
        return found

    def read(self, source: Source, request: Request) -> Contents:
        files = source.files
        all_files = [file for file in source.all_files if not is_metadata(file)]
        if not all_files:
            raise NotFoundError(f"there are no {self.title} files", file=files[0].root.path)
        metadata = Metadata(list(filter(is_metadata, source.all_files)), all_files, request)
        classes = _Classes(all_files)
        is_large = any(file.size > _MAX_BINARY_BYTES for file in all_files)
        own = [
            pa.field(self.field, pa.large_binary() if is_large else pa.binary()),
            pa.field("path", pa.string()),
        ]
        if taken := [field.name for field in own if field.name in metadata.schema.names]:
            reason = f"its column {quote(taken[0])} has the name of a field that each record gets"
            raise SchemaError(f"{reason}; rename the column", file=metadata.path)
        # With metadata, a lone folder is only where the files are kept.
        has_classes = len(classes.names) > (1 if metadata.path else 0)
        if has_classes and "label" not in metadata.schema.names:
            classes.warn_of_strays(self.splits(all_files))
            label = Field("int64", attrs={"names": classes.names})
            own.append(annotated(pa.field("label", pa.int64()), label))
        fields = {field.name: field for field in (*own, *metadata.schema)}
        wanted = pick_columns([(files[0].folder.path, list(fields))], request.names)
        schema = pa.schema(fields[name] for name in wanted)
        meter = Meter(request.progress, files)

        def batch_of(run: list[InputFile]) -> Any:
            run, columns = metadata.rows_of(run)
            columns["path"] = [_as_text("/".join((*file.parents, file.name))) for file in run]
            columns.setdefault("label", list(map(classes.label_of, run)))
            if self.field in wanted:
                columns[self.field] = map_threaded(_read, run, run[0].folder.concurrent_reads)
            return pa.record_batch({name: columns[name] for name in wanted}, schema)

        def batches() -> Iterator[Any]:
            for run in runs_within(files, lambda file: file.size, BATCH_BYTES, _MAX_BATCH_ROWS):
                yield batch_of(run)
                meter.advance(sum(file.size for file in run))

        return in_given_widths(Table(schema, batches()), request)


class Images(_MediaFormat):
    name = "images"
    title = "image"
    field = "image"
    suffixes = r"jpe?g|jfif|a?png|gif|bmp|webp|tiff?|p[bgpn]m|avif|hei[cf]|jp2|jxl|tga|exr"


class Audio(_MediaFormat):
    name = "audio"
    title = "audio"
    field = "audio"
    suffixes = r"wav|flac|mp3|ogg|oga|opus|m4a|aac|aiff?|au|caf|sph|wma"


class _Classes:
    """The first level of folders that tells the files of a split apart."""

    def __init__(self, files: list[InputFile]) -> None:
        split_depth = _split_depth(files)
        self._depth = _first_fork(files, 0 if split_depth is None else split_depth + 1)
        folders = sorted(_folders_at(files, self._depth))
        self._labels = {folder: label for label, folder in enumerate(folders)}
        self.names = list(map(_as_text, folders))

    def label_of(self, file: InputFile) -> int | None:
        return self._labels[file.parents[self._depth]] if self._depth < len(file.parents) else None

    def warn_of_strays(self, splits: dict[str, list[InputFile]]) -> None:
        """A folder such as `test/unknown` may be no class, and yet it takes a number."""
        labels = {name: set(map(self.label_of, files)) - {None} for name, files in splits.items()}
        largest = max(labels.values(), key=len, default=set())
        for name, own in labels.items():
            if len(own) == 1 and len(largest) > 1 and not own <= largest:
                file = next(file for file in splits[name] if self.label_of(file) is not None)
                reason = f"{quote(file.parents[self._depth])}, the only folder in {quote(name)}"
                cure = "if it is none, convert each split's folder by its own path"
                warn(file.root.path, f"counting {reason}, as one more class; {cure}")


def _split_depth(files: list[InputFile]) -> int | None:
    """The level of the folders that name splits."""
    depths = range(_first_fork(files, 0) + 1)
    return next((depth for depth in depths if _are_splits(_folders_at(files, depth))), None)


def _are_splits(folders: set[str]) -> bool:
    """Two are called plainly, as `train` and `val2017` are, or most like `seg_test`.

    A `train` beside `bus` is a class, and so are `bullet_train` and `test_tube` among others.
    """
    plain = [folder for folder in folders if names.is_plain_split(folder)]
    alike = [name for name in folders if names.split_words(name) and not re.search(r"\s", name)]
    return len(plain) >= 2 or len(alike) > len(folders) / 2


def _first_fork(files: list[InputFile], depth: int) -> int:
    """The first level from `depth` down at which a folder has several, or else the last level."""
    while _folders_at(files, depth + 1) and not _forks_at(files, depth):
        depth += 1
    return depth


def _forks_at(files: list[InputFile], depth: int) -> bool:
    paths = {file.parents[: depth + 1] for file in files if depth < len(file.parents)}
    return len(paths) > len({path[:-1] for path in paths})


def _folders_at(files: list[InputFile], depth: int) -> set[str]:
    return {file.parents[depth] for file in files if depth < len(file.parents)}


def _read(file: InputFile) -> bytes:
    data = file.folder.read(file.name, file.size)
    if data.startswith(GIT_LFS_MAGIC):
        raise UnsupportedError(
            "it is a Git LFS pointer, not the data it stands for", file=file.path
        )
    return data


def _as_text(name: str) -> str:
    """A name that is not UTF-8 gets escapes."""
    return os.fsencode(name).decode(errors="backslashreplace")
