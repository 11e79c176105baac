"""Snapshots as the source and the sink of a Ray Data pipeline."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import pairwise
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from snapshot._api.options import Mode, OpenOptions
from snapshot._api.read.snapshot import Snapshot, open, source_of
from snapshot._api.write.writer import Writer
from snapshot._arrow import Exporter, tags
from snapshot._arrow.scalars import scalar_dtype
from snapshot._formats.native import DrivenRun, Part, new_build_run
from snapshot._formats.sink import DEFAULT_SHARD_BYTES
from snapshot._jobs.build.task import Destination
from snapshot._jobs.parts import PartOptions, commit_options
from snapshot._model.columns import offsets_of
from snapshot._model.types import Field
from snapshot._model.types.mismatch import Key, Path
from snapshot._storage import Location, locate
from snapshot._text import quote
from snapshot.errors import SchemaError, SnapshotError

try:
    import ray
    from ray.data import Dataset, Datasink, Datasource, ReadTask, read_datasource
    from ray.data.block import BlockAccessor, BlockMetadata
except ImportError as error:
    raise ImportError("snapshot.ray needs Ray Data: install this package's 'ray' extra") from error

__all__ = ["read", "write"]


def read(
    path: Location | Snapshot,
    *,
    columns: Iterable[Key | Path] | None = None,
    num_blocks: int | None = None,
    threads: int | None = 1,
    **options: Unpack[OpenOptions],
) -> Dataset:
    """A snapshot as a Ray data set, each of whose tasks reads one range of the records.

    Every task sees the snapshot as it is now, whatever is appended later.

    Args:
        path: A snapshot's folder or URL, or an open snapshot or view, which keeps its own options.
        columns: The fields to read, as for `select`. The others are never fetched.
        num_blocks: How many ranges to read. By default Ray decides, from the size.
        threads: How many threads decode in each task.

    The other options are those of `open`.
    """
    if isinstance(columns, str):
        raise TypeError(f"columns is a list of fields, such as [{quote(columns)}]")
    if isinstance(path, Snapshot) and (options or threads != 1):
        raise TypeError(f"{next(iter(options), 'threads')} does not apply to an open snapshot")
    snap = path if isinstance(path, Snapshot) else open(path, threads=threads, **options)
    source = _SnapshotDatasource(snap if columns is None else snap.select(*columns))
    return read_datasource(source, override_num_blocks=num_blocks)


def write(
    path: Location,
    dataset: Dataset,
    *,
    mode: Mode = "create",
    verify: bool = True,
    schema: Any = None,
    compression: str = "auto",
    graph_hash: str = "",
    attrs: Mapping[str, Any] | None = None,
    max_batch_bytes: int | None = None,
    max_shard_bytes: int = DEFAULT_SHARD_BYTES,
    threads: int | None = 1,
    filesystem: Any = None,
) -> int:
    """Run a Ray data set into a snapshot, and return the number of records.

    Each write task seals a part, and one commit publishes them all. The options are those of
    `build`.
    """
    if not isinstance(dataset, Dataset):
        raise TypeError(f"expected a ray.data.Dataset, not {type(dataset).__name__}")
    options = PartOptions.checked(schema, compression, max_batch_bytes, max_shard_bytes, threads)
    folder, run = locate(path, filesystem), new_build_run()
    with DrivenRun(folder, commit_options(mode, graph_hash, attrs)) as target:
        destination = Destination(folder, run, options, target.start(run), verify)
        sink = _SnapshotDatasink(destination)
        dataset.write_datasink(sink)
        return target.commit(sink.parts or [destination.write_empty()])


class _SnapshotDatasource(Datasource):  # type: ignore[misc]
    def __init__(self, snap: Snapshot) -> None:
        super().__init__()
        self._snap = snap
        self._record_bytes = max(1, source_of(snap).mean_record_bytes())

    def get_name(self) -> str:
        return "Snapshot"

    def estimate_inmemory_data_size(self) -> int:
        return len(self._snap) * self._record_bytes

    def get_read_tasks(
        self, parallelism: int, per_task_row_limit: int | None = None, data_context: Any = None
    ) -> list[ReadTask]:
        source, length = source_of(self._snap), len(self._snap)
        # Where skipping records costs as much as reading them, more tasks only repeat the work.
        count = max(1, min(parallelism, length)) if source.can_seek else 1
        schema = Exporter(source.root).schema
        shared = ray.put(self._snap)  # once, and not in each task: it lists every shard
        return [
            ReadTask(
                partial(_read_range, shared, start, stop),
                BlockMetadata(
                    num_rows=stop - start,
                    size_bytes=(stop - start) * self._record_bytes,
                    exec_stats=None,
                    input_files=None,
                ),
                schema,
                per_task_row_limit,
            )
            for start, stop in pairwise(n * length // count for n in range(count + 1))
        ]


def _read_range(shared: Any, start: int, stop: int) -> Iterator[pa.Table]:
    source = source_of(ray.get(shared))
    exporter = Exporter(source.root)
    if start == stop:
        yield exporter.schema.empty_table()
    for piece in source.scan(start, stop):
        with source.decoding():
            table = pa.Table.from_batches(exporter.batches(piece))
        yield table


class _SnapshotDatasink(Datasink):  # type: ignore[misc]
    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self.parts: list[Part] = []

    def get_name(self) -> str:
        return "Snapshot"

    def write(self, blocks: Iterable[Any], ctx: Any) -> Part:
        def fill(writer: Writer) -> None:
            for block in map(BlockAccessor.for_block, blocks):
                if block.num_rows():  # Ray's empty blocks often have no columns, or wrong types
                    writer.write_batch(_without_rays_types(block.to_arrow()))

        return self._destination.write(ctx.task_idx, fill)

    def on_write_complete(self, write_result: Any) -> None:
        # Ray returns one result for each task: that of the attempt that succeeded.
        self.parts = sorted(write_result.write_returns, key=lambda part: part.index)
        written, expected = sum(part.num_records for part in self.parts), write_result.num_rows
        if written != expected:
            raise SnapshotError(f"the parts hold {written} records, but Ray wrote {expected}")


def _without_rays_types(table: pa.Table) -> pa.Table:
    """Stored as they are, Ray's tensors would lose their shapes, and its objects become bytes."""
    for position, field in enumerate(table.schema):
        if _extension_name(field.type).startswith("ray.data.arrow_tensor"):
            items = _tensor_items(table[position].combine_chunks().storage)
            tensor = pa.fixed_shape_tensor(items.type.value_type, field.type.shape)
            field, column = (
                field.with_type(tensor),
                tensor.wrap_array(items.cast(tensor.storage_type)),
            )
        elif _extension_name(field.type) == "ray.data.arrow_variable_shaped_tensor":
            items, shapes = table[position].combine_chunks().storage.flatten()
            column = items = _tensor_items(items)
            if (rank := field.type.ndim) != 1:
                members = [items, shapes.cast(pa.list_(pa.int32(), rank))]
                column = pa.StructArray.from_arrays(
                    members, ["data", "shape"], mask=items.is_null()
                )
            node = Field(scalar_dtype(items.type.value_type).name, (None,) * rank)
            field = tags.tagged(field.with_type(column.type), node)
        else:
            _refuse_rays_types(field.name, field.type)
            continue
        table = table.set_column(position, field, column)
    return table


def _tensor_items(lists: pa.Array) -> pa.Array:
    """Ray keeps text as numpy does, in padded UTF-32."""
    if not pa.types.is_fixed_size_binary(lists.type.value_type):
        return lists
    padded = lists.flatten()
    dtype = np.dtype(f"<U{padded.type.byte_width // 4}")
    text = np.frombuffer(padded.buffers()[1], dtype, len(padded), padded.offset * dtype.itemsize)
    offsets = offsets_of(lists.value_lengths().fill_null(0).to_numpy())
    # pyarrow would end each of numpy's strings at its first NUL.
    items = pa.array(text.astype(object), pa.large_string())
    return pa.LargeListArray.from_arrays(offsets, items, mask=lists.is_null())


def _refuse_rays_types(name: str, arrow_type: pa.DataType) -> None:
    if (kind := _extension_name(arrow_type)).startswith("ray.data."):
        reason = "Ray holds it as pickled Python objects"
        if "tensor" in kind:
            reason = "it has one of Ray's tensors inside; make that a column of its own"
        raise SchemaError(f"field {quote(name)}: {reason}")
    for position in range(arrow_type.num_fields):
        _refuse_rays_types(name, arrow_type.field(position).type)


def _extension_name(arrow_type: pa.DataType) -> str:
    return getattr(arrow_type, "extension_name", "")
