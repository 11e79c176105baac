"""A target that is a file, or a folder of shards. It appears whole or not at all."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa

from snapshot._api.options import whole_number
from snapshot._convert.files import first_line
from snapshot._convert.flows import Flow
from snapshot._convert.tables import Table
from snapshot._convert.writers.base import FileWriter, Settings
from snapshot._convert.writers.registry import FILE_FORMATS
from snapshot._convert.writers.shards import ShardFolder
from snapshot._storage import Folder, Output
from snapshot._storage.staging import staged_files
from snapshot._text import quote
from snapshot.errors import ExistsError, SnapshotError, UnsupportedError

_BUFFER_BYTES = 1 << 20


class FileTarget:
    def __init__(
        self,
        place: Folder,
        format: str,
        *,
        mode: str = "create",
        compression: str = "auto",
        max_shard_bytes: int | None = None,
        escape_formulas: bool = True,
    ) -> None:
        if mode not in ("create", "overwrite"):
            raise ValueError(f"mode is 'create' or 'overwrite' for {format}, not {quote(mode)}")
        if not isinstance(escape_formulas, bool):
            raise TypeError(f"escape_formulas is True or False, not {quote(escape_formulas)}")
        self._place, self._name, self._overwrites = place, format, mode == "overwrite"
        self._format = FILE_FORMATS[format]
        if max_shard_bytes is not None:
            max_shard_bytes = whole_number("max_shard_bytes", max_shard_bytes, least=1)
        self._settings = Settings(
            name=place.split()[1].lower(),
            compression=self._settle(compression),
            max_shard_bytes=max_shard_bytes or self._format.default_shard_bytes,
            escape_formulas=escape_formulas,
        )
        self._shards = None
        if self._settings.max_shard_bytes:
            self._shards = ShardFolder(place, self._format, self._settings.compression)
        self._check_vacant()

    def write(self, stream: Table | Flow, attrs: Mapping[str, Any]) -> int:
        with self._explaining():
            files = self._format.encode(stream, replace(self._settings, attrs=attrs))
            first = next(files)
        if self._shards is None:
            return self._write_file(first)
        return self._write_shards(chain([first], files), self._shards)

    def _write_file(self, write: FileWriter) -> int:
        folder, name = self._place.split()
        folder.make()
        with _finishing(folder.stage(name)) as output:
            count = self._fill(output, write)
            self._check_vacant()  # again, since that may have taken hours
        return count

    def _write_shards(self, files: Iterator[FileWriter], shards: ShardFolder) -> int:
        counts = []
        with staged_files(self._place) as staged:
            for write in files:
                with _finishing(staged.create()) as output:
                    counts.append(self._fill(output, write))
            self._check_vacant()
            staged.publish(shards.paths(len(counts)), replacing=shards.existing())
        return sum(counts)

    def _fill(self, output: Output, write: FileWriter) -> int:
        file = _OutputFile(output)
        with self._explaining(), pa.output_stream(file, buffer_size=_BUFFER_BYTES) as sink:
            return write(sink)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except SnapshotError:
            raise
        except (pa.ArrowException, OSError) as error:
            reason = f"{self._name} cannot hold these records: {first_line(error)}"
            raise UnsupportedError(reason, file=self._place.path) from error

    def _settle(self, compression: str) -> str:
        named = self._format.suffixes.get(self._place.path.rpartition(".")[2].lower())
        choices = (named,) if named else self._format.compressions
        if compression not in ("auto", *choices):
            allowed = ", ".join(choices)
            raise ValueError(f"compression for this target is {allowed}, not {quote(compression)}")
        return choices[0] if compression == "auto" else compression

    def _check_vacant(self) -> None:
        entry, path = self._place.stat(), self._place.path
        if entry is None:
            return
        if entry.is_folder and self._shards is None:
            raise ExistsError("this is a folder, which a file never replaces", file=path)
        if not entry.is_folder and self._shards is not None:
            raise ExistsError("this is a file, which a folder of shards never replaces", file=path)
        if (self._shards is None or self._shards.existing()) and not self._overwrites:
            kind = "folder" if entry.is_folder else "file"
            reason = f"the {kind} exists; to replace it, pass mode='overwrite' (--mode overwrite)"
            raise ExistsError(reason, file=path)


@contextmanager
def _finishing(output: Output) -> Iterator[Output]:
    try:
        yield output
        output.finish()
    except BaseException:
        output.abandon()
        raise


class _OutputFile(io.RawIOBase):
    """An `Output` as the file object that pyarrow's writers take. Closing it does nothing."""

    def __init__(self, output: Output) -> None:
        self._output = output

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._output.size

    def write(self, data: Any) -> int:
        self._output.write(view := memoryview(data).cast("B"))
        return len(view)
