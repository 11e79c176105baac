"""A target that is one file. It appears whole or not at all."""

import io
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from snapshot._arrow import with_attrs
from snapshot._convert.files import first_line
from snapshot._convert.flows import Flow, as_flow, as_table
from snapshot._convert.tables import Table
from snapshot._convert.writers import ipc, jsonl, parquet
from snapshot._storage import Folder, Output
from snapshot._text import quote
from snapshot.errors import ExistsError, SnapshotError, UnsupportedError

_COMPRESSIONS = {
    "parquet": parquet.COMPRESSIONS,
    "arrow": ipc.COMPRESSIONS,
    "jsonl": jsonl.COMPRESSIONS,
}
_SUFFIX_COMPRESSIONS = {"gz": "gzip", "zst": "zstd", "bz2": "bz2"}
_BUFFER_BYTES = 1 << 20


class FileTarget:
    def __init__(
        self, place: Folder, format: str, *, mode: str = "create", compression: str = "auto"
    ) -> None:
        if mode not in ("create", "overwrite"):
            raise ValueError(f"mode is 'create' or 'overwrite' for {format}, not {quote(mode)}")
        self._place, self._format, self._overwrites = place, format, mode == "overwrite"
        self._suffix = place.path.rpartition(".")[2].lower()
        choices = _COMPRESSIONS[format]
        if format == "jsonl" and self._suffix in _SUFFIX_COMPRESSIONS:
            choices = (_SUFFIX_COMPRESSIONS[self._suffix],)
        if compression not in ("auto", *choices):
            allowed = ", ".join(choices)
            raise ValueError(f"compression for this target is {allowed}, not {quote(compression)}")
        self._compression = choices[0] if compression == "auto" else compression
        self._check_vacant()

    def write(self, stream: Table | Flow, attrs: Mapping[str, Any]) -> int:
        folder, name = self._place.split()
        folder.make()
        output = folder.stage(name)
        try:
            count = self._encode(stream, attrs, output)
            self._check_vacant()  # again, since that may have taken hours
            output.finish()
        except BaseException:
            output.abandon()
            raise
        return count

    def _encode(self, stream: Table | Flow, attrs: Mapping[str, Any], output: Output) -> int:
        try:
            with pa.output_stream(_OutputFile(output), buffer_size=_BUFFER_BYTES) as sink:
                if self._format == "jsonl":
                    return jsonl.write_jsonl(as_flow(stream), sink, self._compression)
                table = as_table(stream)
                table = Table(with_attrs(table.schema, attrs), table.batches)
                if self._format == "parquet":
                    return parquet.write_parquet(table, sink, self._compression)
                as_stream = self._suffix == "arrows"
                return ipc.write_ipc(table, sink, self._compression, as_stream=as_stream)
        except SnapshotError:
            raise
        except (pa.ArrowException, OSError) as error:
            reason = f"{self._format} cannot hold these records: {first_line(error)}"
            raise UnsupportedError(reason, file=self._place.path) from error

    def _check_vacant(self) -> None:
        entry = self._place.stat()
        if entry and entry.is_folder:
            raise ExistsError(
                "this is a folder, which a file never replaces", file=self._place.path
            )
        if entry and not self._overwrites:
            reason = "the file exists; to replace it, pass mode='overwrite' (--mode overwrite)"
            raise ExistsError(reason, file=self._place.path)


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
