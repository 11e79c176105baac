"""The `metadata.csv` or `metadata.jsonl` that adds columns to a folder of images or sound."""

import mmap
import posixpath
import re
import tempfile
import unicodedata
from collections import defaultdict
from dataclasses import replace
from typing import Any

import pyarrow as pa

from snapshot._convert.files import InputFile, warn
from snapshot._convert.formats.base import Request
from snapshot._convert.formats.text import Csv, JsonLines
from snapshot._convert.tables import Table
from snapshot._progress import ignore_progress
from snapshot._text import quote
from snapshot.errors import NotFoundError, SchemaError, UnsupportedError

_FORMATS = {"metadata.csv": Csv(), "metadata.jsonl": JsonLines()}
_KEY = "file_name"
_KEY_AS_TYPED = re.compile(r"file[-_ ]name", re.IGNORECASE)
_HEAD_BYTES = 64 << 10


def is_metadata(file: InputFile) -> bool:
    return file.name.lower() in _FORMATS


def names_files(file: InputFile) -> bool:
    """Whether it seems to have the column that ties rows to files, in UTF-8 or UTF-16."""
    return bool(_KEY_AS_TYPED.search(file.head(_HEAD_BYTES).replace(b"\0", b"").decode("latin-1")))


class Metadata:
    """The rows of any number of metadata files, by the file that each describes."""

    def __init__(self, sheets: list[InputFile], files: list[InputFile], request: Request) -> None:
        self.path = sheets[0].path if sheets else None
        self.schema = pa.schema([])
        self._batches: list[Any] = []
        self._places: dict[str, list[tuple[int, int]]] = defaultdict(list)  # batch and row
        if not sheets:
            request.check_options((), "a folder without a metadata.csv")
            return
        table = _read(sheets, request)
        key = _key_column(table.schema.names, sheets[0])
        self.schema = pa.schema(field for field in table.schema if field.name != key)
        known = {_spelling(file.parents, file.name) for file in files}
        for sheet, part in zip(sheets, table.parts, strict=True):
            for batch in _spooled(table.schema, part):
                self._add(batch, key, sheet, known)
        if bare := known - self._places.keys():
            others = f" and {len(bare) - 1:,} more" if len(bare) > 1 else ""
            warn(sheets[0].path, f"no row describes {quote(min(bare))}{others}; using nulls")

    def rows_of(self, files: list[InputFile]) -> tuple[list[InputFile], dict[str, Any]]:
        """The files, each once for every row that describes it, and those rows' columns."""
        if self.path is None:
            return files, {}
        nulls = pa.RecordBatch.from_pylist([{}], self.schema)
        repeated, rows = [], []
        for file in files:
            places = self._places.get(_spelling(file.parents, file.name), ())
            found = [self._batches[batch].slice(row, 1) for batch, row in places] or [nulls]
            rows += found
            repeated += [file] * len(found)
        return repeated, dict(zip(self.schema.names, pa.concat_batches(rows).columns, strict=True))

    def _add(self, batch: Any, key: str, sheet: InputFile, known: set[str]) -> None:
        for row, name in enumerate(batch[key].to_pylist()):
            if not isinstance(name, str):
                found = "nothing" if name is None else quote(name)
                reason = (
                    f"a row has {found} for its {_KEY}, which must be a path; mend or remove it"
                )
                raise SchemaError(reason, file=sheet.path)
            # As written, or else as typed: with stray spaces, or with Windows' separator.
            spellings = (
                _spelling(sheet.parents, n) for n in (name, name.strip().replace("\\", "/"))
            )
            if (path := next(filter(known.__contains__, spellings), None)) is None:
                reason = f"a row describes {quote(name)}, which is not among the files"
                cure = f"{_KEY} is a path from this file's folder, so mend or remove the row"
                raise NotFoundError(f"{reason}; {cure}", file=sheet.path)
            self._places[path].append((len(self._batches), row))
        self._batches.append(batch.drop_columns(key))


def _read(sheets: list[InputFile], request: Request) -> Table:
    kind = _FORMATS[sheets[0].name.lower()]
    for sheet in sheets:
        if _FORMATS[sheet.name.lower()] is not kind:
            reason = f"the metadata must be of one kind, but there is also {sheets[0].path}"
            raise UnsupportedError(reason, file=sheet.path)
    request.check_options(kind.options, f"described in {kind.title}")
    whole = replace(request, columns=None, joins_columns=True, progress=ignore_progress)
    return kind.read_table(sheets, whole)


def _key_column(names: list[str], sheet: InputFile) -> str:
    for name in names:
        if _KEY_AS_TYPED.fullmatch(name.strip()):
            return name
    reason = f"it has no column {quote(_KEY)}, to say which file each row describes"
    raise SchemaError(reason, file=sheet.path)


def _spooled(schema: Any, batches: Any) -> list[Any]:
    """The batches, mapped from a temporary file, since they are needed in another order."""
    with tempfile.TemporaryFile() as spool:
        with pa.ipc.new_stream(spool, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        spool.flush()
        mapping = mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ)
    return list(pa.ipc.open_stream(pa.py_buffer(mapping)))


def _spelling(parents: tuple[str, ...], name: str) -> str:
    """One for all the ways to write a path. macOS keeps accents apart from their letters."""
    return unicodedata.normalize("NFC", posixpath.normpath(posixpath.join(*parents, name)))
