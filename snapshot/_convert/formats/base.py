"""The interface that every source format stands behind."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, ClassVar

from snapshot._arrow.metadata import attrs_in
from snapshot._convert.discovery import names
from snapshot._convert.files import InputFile
from snapshot._convert.flows import Flow
from snapshot._convert.tables import Table
from snapshot._formats.attrs import JobAttrs
from snapshot._model.types import Field, Node, Struct
from snapshot._model.types.dtypes import DType
from snapshot._model.types.mismatch import Path
from snapshot._progress import Progress, ignore_progress
from snapshot._storage import Entry, Folder


@dataclass(frozen=True)
class Request:
    """What the caller wants of the source. A `Flow` may hold more than `columns`."""

    columns: list[Path] | None = None
    schema: Node | None = None
    options: dict[str, Any] = field(default_factory=dict)
    threads: int = 1
    progress: Progress = ignore_progress
    wants_attrs: bool = True
    split: str | None = None
    split_field: str | None = None
    joins_columns: bool = False

    @property
    def names(self) -> list[str] | None:
        """The top-level fields that `columns` reaches into."""
        if self.columns is None:
            return None
        return list(dict.fromkeys(str(path[0]) for path in self.columns))

    @property
    def scalar_dtypes(self) -> dict[str, DType]:
        """The types that `schema` gives to top-level scalars."""
        members = self.schema.members if isinstance(self.schema, Struct) else {}
        return {
            str(k): n.item for k, n in members.items() if isinstance(n, Field) and n.shape == ()
        }

    def check_options(self, known: Sequence[str], kind: str) -> None:
        if stray := [name for name in self.options if name not in known]:
            raise TypeError(f"{stray[0]} does not apply to this source, which is {kind}")


@dataclass(frozen=True)
class Source:
    files: list[InputFile]  # those to read, in order
    all_files: list[InputFile]  # with those of the other splits, and those that the format adopts


@dataclass(frozen=True)
class Contents:
    stream: Table | Flow
    attrs: dict[str, Any] | None = None


def agreed_attrs(attrs_of_files: Sequence[dict[str, Any]]) -> dict[str, Any] | None:
    """Several files' attrs as one dict. A key that they disagree on is left out, with a warning."""
    merged = JobAttrs(given=None, existing={})
    for attrs in attrs_of_files:
        merged.inherit(attrs)
    return merged.values or None


class SourceFormat(ABC):
    """A format says how it is recognised, and reads its files. It keeps no state."""

    name: ClassVar[str]  # for `source_format=`
    title: ClassVar[str]  # for messages
    # How its files are told: a pattern for the extension, without the dot, and their first bytes.
    suffixes: ClassVar[str | None] = None
    magic: ClassVar[tuple[bytes, ...]] = ()
    # Among the kinds of files in one folder, that of the lowest rank is the data. Tables are 0;
    # text is 1, since it often describes them; and what often lies beside either is 2.
    rank: ClassVar[int] = 2
    options: ClassVar[tuple[str, ...]] = ()  # those of `convert` that it takes
    # The module that it needs, and this package's extra that installs it.
    needs: ClassVar[tuple[str, str] | None] = None
    # Whether `schema=` goes into reading it, and so need not describe the target.
    uses_schema: ClassVar[bool] = False
    # Whether a field that some records lack is null there, even without `join_columns=`.
    fills_gaps: ClassVar[bool] = False
    # Whether each file is one record. Such files are many, so only their extension is looked at.
    file_is_record: ClassVar[bool] = False

    def recognises(self, file: InputFile) -> bool:
        """A closer look at a file of which no format knows the name or the first bytes."""
        return False

    def adopts(self, file: InputFile, *, is_named: bool) -> bool:
        """Whether a file of another kind belongs with the files of this one that lie beside it.

        `is_named` says that the caller has named this format.
        """
        return False

    def files_in(self, folder: Folder, entries: list[Entry]) -> list[InputFile] | None:
        """The files that stand for a folder with this format's layout. None leaves it to a search.

        Formats are asked in the registry's order, or only the one that the caller has named.
        """
        return None

    def splits(self, files: list[InputFile]) -> dict[str, list[InputFile]]:
        """The files of each split."""
        return names.splits(files)

    @abstractmethod
    def read(self, source: Source, request: Request) -> Contents:
        """The records of the files, a few MiB at a time, with calls to `request.progress`."""

    def read_object(self, data: Any) -> Contents:
        """The records of an open object, of a class that `objects.py` gives to this format."""
        raise NotImplementedError

    def check_installed(self) -> None:
        if self.needs is None:
            return
        module, extra = self.needs
        try:
            import_module(module)
        except ImportError as error:
            reason = f"reading {self.title} needs {module}, from the `{extra}` extra"
            raise ImportError(f"{reason}: pip install 'tensor-snapshot[{extra}]'") from error


class TableFormat(SourceFormat):
    """A format whose files are tables. It joins their columns itself, if the request says so."""

    def read(self, source: Source, request: Request) -> Contents:
        return self.contents_of(self.read_table(source.files, request), request)

    @abstractmethod
    def read_table(self, files: list[InputFile], request: Request) -> Table:
        """A table of just `request.names`, with a part for each file."""

    def contents_of(self, table: Table, request: Request) -> Contents:
        attrs = agreed_attrs(list(map(attrs_in, table.schemas))) if request.wants_attrs else None
        return Contents(table, attrs)
