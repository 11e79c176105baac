"""Each file format on its fastest ordinary path. A peer is imported only when it is used."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import snapshot
from bench import disk, names, tables
from bench.data import Data, Indices

_IPC_BATCH_BYTES = 1 << 20


@dataclass(frozen=True)
class Reader:
    """An open file. Dropping the reader closes it."""

    fetch: Callable[[int], Any]
    take: Callable[[Any], Any]


class Format(ABC):
    name: str
    file_name: str

    def file(self, data: Data) -> Path:
        """The workload in this format."""
        return data.scratch.file(self.file_name, lambda path: self.write(data, path), keep=True)

    @abstractmethod
    def write(self, data: Data, path: Path) -> None:
        """Store the workload durably."""

    @abstractmethod
    def scan(self, path: Path) -> Any:
        """Open the file and read all of it, to Arrow if the library can."""

    def open(self, path: Path) -> Reader:
        raise NotImplementedError(f"{self.name} has no random access")

    def order(self, indices: Indices) -> Any:
        """Indices as `take` likes them best. Preparing them is not timed."""
        return sorted(indices.tolist())

    def check_scanned(self, result: Any, data: Data) -> None:
        tables.check_equal(result, data.table, self.name)

    def check_fetched(self, result: Any, expected: pa.Table) -> None:
        self.check_taken(result, expected)

    def check_taken(self, result: Any, expected: pa.Table) -> None:
        tables.check_equal(result, expected, self.name)


class Snapshot(Format):
    name = names.OURS

    def __init__(self, compression: str) -> None:
        self.compression = compression
        self.file_name = f"snapshot-{compression}"

    def file(self, data: Data) -> Path:
        def write(path: Path) -> None:
            snapshot.write(path, data.columns, compression=self.compression)

        # Never kept, since the library may have changed by the next run.
        return data.scratch.file(self.file_name, write, keep=False)

    def write(self, data: Data, path: Path) -> None:
        snapshot.write(path, data.table, compression=self.compression)

    def scan(self, path: Path) -> pa.Table:
        with snapshot.open(path) as snap:
            return snap.to_arrow()

    def open(self, path: Path) -> Reader:
        snap = snapshot.open(path)
        return Reader(snap.__getitem__, snap.take)

    def order(self, indices: Indices) -> Any:
        return indices

    def check_fetched(self, result: Any, expected: pa.Table) -> None:
        tables.check_equal(tables.from_records([result]), expected, self.name)

    def check_taken(self, result: Any, expected: pa.Table) -> None:
        tables.check_equal(tables.from_columns(result), expected, self.name)


class Ipc(Format):
    name = names.IPC

    def __init__(self, compression: str | None, *, is_batched: bool = True) -> None:
        self.compression = compression
        self.is_batched = is_batched
        self.file_name = f"{compression or 'raw'}-{'batched' if is_batched else 'whole'}.arrow"

    def write(self, data: Data, path: Path) -> None:
        options = pa.ipc.IpcWriteOptions(compression=self.compression)
        with pa.ipc.new_file(str(path), data.table.schema, options=options) as writer:
            batch_size = _IPC_BATCH_BYTES // data.record_bytes if self.is_batched else None
            writer.write_table(data.table, max_chunksize=batch_size)
        disk.sync(path)

    def scan(self, path: Path) -> pa.Table:
        return pa.ipc.open_file(pa.memory_map(str(path))).read_all()

    def open(self, path: Path) -> Reader:
        file = pa.ipc.open_file(pa.memory_map(str(path)))
        # Raw batches are only views of the map, so a user would keep them all.
        kept = None if self.compression else file.read_all().to_batches()
        get_batch = file.get_batch if kept is None else kept.__getitem__
        batch_size = len(get_batch(0))
        assert self.is_batched or file.num_record_batches == 1

        def fetch(index: int) -> pa.RecordBatch:
            return get_batch(index // batch_size).slice(index % batch_size, 1)

        def take(indices: list[int]) -> pa.Table:
            numbers, rows = np.divmod(indices, batch_size)
            pieces = [get_batch(n).take(rows[numbers == n]) for n in np.unique(numbers).tolist()]
            return pa.Table.from_batches(pieces)

        if self.is_batched:
            return Reader(fetch, take)
        whole = get_batch(0)
        return Reader(lambda index: whole.slice(index, 1), whole.take)

    def order(self, indices: Indices) -> Any:
        return super().order(indices) if self.is_batched else pa.array(np.sort(indices))

    def check_taken(self, result: Any, expected: pa.Table) -> None:
        super().check_taken(pa.table(result), expected)


class Parquet(Format):
    name = names.PARQUET
    file_name = "zstd.parquet"

    def write(self, data: Data, path: Path) -> None:
        pq.write_table(data.table, path, compression="zstd")
        disk.sync(path)

    def scan(self, path: Path) -> pa.Table:
        return pq.ParquetFile(path, memory_map=True).read()


class Lance(Format):
    name = names.LANCE
    file_name = "default.lance"

    def write(self, data: Data, path: Path) -> None:
        from lance.file import LanceFileWriter

        with LanceFileWriter(str(path), data.table.schema) as writer:
            writer.write_batch(data.table)
        disk.sync(path)

    def scan(self, path: Path) -> pa.Table:
        from lance.file import LanceFileReader

        reader = LanceFileReader(str(path))
        # Its default of 1,024 rows is slow on small records, and the faster on large ones.
        batch_size = 16_384 if disk.size(path) < 4096 * reader.num_rows() else 1_024
        return reader.read_all(batch_size=batch_size).to_table()

    def open(self, path: Path) -> Reader:
        from lance.file import LanceFileReader

        take_rows = LanceFileReader(str(path)).take_rows
        return Reader(
            lambda index: take_rows([index]).to_table(),
            lambda indices: take_rows(indices).to_table(),
        )


class Vortex(Format):
    name = names.VORTEX
    file_name = "default.vortex"

    def write(self, data: Data, path: Path) -> None:
        import vortex

        vortex.io.write(data.table, str(path))
        disk.sync(path)

    def scan(self, path: Path) -> pa.Table:
        import vortex

        return vortex.open(str(path), memory_map=True).to_arrow().read_all()

    def open(self, path: Path) -> Reader:
        import vortex

        file = vortex.open(str(path), memory_map=True)
        repeated_scan = file.to_repeated_scan()

        def fetch(index: int) -> pa.Table:
            return repeated_scan.execute(row_range=(index, index + 1)).read_all().to_arrow_table()

        def take(indices: list[int]) -> pa.Table:
            return file.to_arrow(indices=vortex.array(pa.array(indices, pa.uint64()))).read_all()

        return Reader(fetch, take)


class ArrayRecord(Format):
    """Stores each record's values end to end, and returns those bytes without parsing them."""

    name = names.ARRAY_RECORD
    file_name = "zstd.array_record"

    def write(self, data: Data, path: Path) -> None:
        from array_record.python.array_record_module import ArrayRecordWriter

        writer = ArrayRecordWriter(str(path), "group_size:1,zstd:1")
        for record in data.records():
            writer.write(_pack(record))
        writer.close()
        disk.sync(path)

    def scan(self, path: Path) -> Any:
        from array_record.python.array_record_module import ArrayRecordReader

        return ArrayRecordReader(str(path)).read_all()

    def open(self, path: Path) -> Reader:
        from array_record.python.array_record_module import ArrayRecordReader

        # The settings of its own random-access data source.
        options = "readahead_buffer_size:0"
        read = ArrayRecordReader(str(path), options, file_reader_buffer_size=1 << 15).read
        return Reader(lambda index: read([index]), read)

    def check_scanned(self, result: Any, data: Data) -> None:
        tables.check(result == list(map(_pack, data.records())), "ArrayRecord lost records")

    def check_taken(self, result: Any, expected: pa.Table) -> None:
        def value(scalar: pa.Scalar) -> Any:
            return scalar.values.to_numpy() if pa.types.is_nested(scalar.type) else scalar.as_py()

        packed = [
            _pack({name: value(expected[name][row]) for name in expected.column_names})
            for row in range(len(expected))
        ]
        tables.check(result == packed, f"{self.name} returned other bytes")


def _pack(record: Mapping[str, Any]) -> bytes:
    values = record.values()
    return b"".join(v.encode() if isinstance(v, str) else np.asarray(v).tobytes() for v in values)


OURS, OURS_RAW = Snapshot("zstd"), Snapshot("none")
IPC, IPC_RAW = Ipc("zstd"), Ipc(None)
PARQUET, LANCE, VORTEX, ARRAY_RECORD = Parquet(), Lance(), Vortex(), ArrayRecord()
# One mapped batch is the fastest at random access.
IPC_WHOLE = Ipc(None, is_batched=False)
