"""Reading snapshots."""

import copy
import operator
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

import numpy as np
import numpy.typing as npt

from snapshot._api.options import as_revision, whole_number
from snapshot._api.read import arguments
from snapshot._api.read.batching import Batches, BatchOptions, hand_over
from snapshot._api.read.filtering import find_matches
from snapshot._api.read.opening import Lease
from snapshot._api.read.tensor import LazyTensor
from snapshot._api.schemas import schema_bounds
from snapshot._api.tables import arrow_column
from snapshot._cached import cached_property
from snapshot._display.summary import summarize
from snapshot._formats import NATIVE, open_source
from snapshot._formats.base import Metadata
from snapshot._formats.source import Source
from snapshot._model.columns import Column, cut, layout
from snapshot._model.columns.lengths import has_lengths
from snapshot._model.columns.selection import as_path, node_at
from snapshot._model.python.decode import compile_columns, writable
from snapshot._model.types import Node, describe, is_numeric_tensor
from snapshot._model.types.dtypes import read_only
from snapshot._model.types.join import is_within
from snapshot._model.types.mismatch import Key, Path, describe_path, schema_errors
from snapshot._model.types.schema import Schema
from snapshot._storage import Location, locate, with_cache
from snapshot._text import quote
from snapshot._threads import resolve_threads
from snapshot._views.cast import Cast
from snapshot._views.concat import concatenate
from snapshot._views.functions import BatchFunction, RecordFunction
from snapshot._views.map import Mapped
from snapshot._views.mix import Mixed
from snapshot._views.pack import Packed
from snapshot._views.rows import Listed, shuffled
from snapshot._views.select import Selected, without_fields
from snapshot._views.split import split_at_random, split_by_field
from snapshot._views.subset import Subset
from snapshot.errors import SchemaError, SnapshotError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.dataset as ds

Name = TypeVar("Name")

# Iteration turns this many records into Python objects at a time, which then stay in the cache.
_DECODED_RECORDS = 512


class Snapshot:
    """An open snapshot, or a view of one: a sequence of records. Get one from `snapshot.open`.

    It works from several threads and after a fork, and pickles without its data. Returned arrays
    are read-only and stay valid after `close()`.
    """

    def __init__(self, source: Source, lease: Lease | None = None) -> None:
        self._source = source
        self._lease = lease or Lease.own(source)
        self._length = -1

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def attrs(self) -> dict[str, Any]:
        """A copy of the attributes that the writer was given. A view has those of its snapshot."""
        return copy.deepcopy(self._source.attrs)

    @property
    def metadata(self) -> Metadata:
        """The seven fields of the SnapshotMetadataRecord.

        A view has those of its first snapshot, but `num_elements` counts its own records.
        """
        return self._source.metadata

    @property
    def revision(self) -> int | None:
        """The number of the commit that it reads, counted from 1. A view has its first snapshot's.

        None for TensorFlow's folders, and for a write that has not finalized.
        """
        return self._source.stored.revision

    @property
    def indices(self) -> npt.NDArray[np.int64]:
        """Where each record is in the snapshot that a subset was taken from.

        That is the one on which `subset`, `filter`, `shuffle` or `split` was last called, so
        `snap.subset(view.indices)` has the records of `view`. Without one, they count from 0.
        """
        return read_only(self._open_source().indices())

    def __len__(self) -> int:
        if self._length < 0:
            self._length = len(self._source)
        return self._length

    def __getitem__(self, key: Any) -> Any:
        """The record at an index, or the columns of a slice or of several indices."""
        if type(key) is not int:
            if isinstance(key, slice):
                return self._slice(range(len(self))[key])
            if isinstance(key, str):
                raise TypeError(f"indices are integers; for a field, use select({quote(key)})")
            if isinstance(key, list | range) or getattr(key, "ndim", 0) > 0:
                return self.take(key)
            key = operator.index(key)
        if not 0 <= key < self._length:
            key = arguments.as_position(key, len(self))
        read_record = self._lease.read_record
        if read_record is None:
            read_record = self._lease.read_record = self._open_source().record_reader()
        try:
            return read_record(key)
        except SnapshotError:
            raise
        except (ValueError, IndexError) as error:
            raise self._source.undecodable(error) from error

    def __iter__(self) -> Iterator[Any]:
        def split(piece: Column) -> Iterator[Column]:
            return hand_over(list(cut(piece, sys.maxsize, _DECODED_RECORDS)))

        def decode(piece: Column) -> Iterator[Any]:
            return hand_over(self._open_source().to_records(piece))

        pieces = chain.from_iterable(map(split, self._open_source().scan()))
        return chain.from_iterable(map(decode, pieces))

    def take(self, indices: npt.ArrayLike | Iterable[int]) -> Any:
        """The columns of those records, in the order asked for and with any repeats."""
        column = self._take(indices)
        with self._source.decoding():
            return self._to_columns(column)

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """PyTorch's batched fetch: a list of records whose arrays are writable copies."""
        return list(map(writable, self._source.to_records(self._take(indices))))

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool | Literal["block", "stream"] = False,
        seed: int = 0,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        start: int = 0,
        drop_last: bool = False,
        streams: int | None = None,
        pad: float | Mapping[Any, float] | None = None,
        bucket_by: Key | Path | None = None,
        prefetch: int | None = None,
    ) -> Batches:
        """One pass over the records, as columns: an iterator with a length and a state.

        Args:
            batch_size: The number of records in each batch but the last.
            shuffle: True for a global permutation; "block" to mix runs of records, which is
                faster; "stream" to have each rank read only its own large blocks, which suits an
                object store. `seed` and `epoch` fix the order, on every machine.
            rank: With `world_size`, which share to take: every `world_size`-th batch or, with
                "stream", every `world_size`-th record.
            start: How many records all ranks together have already consumed. With "stream", the
                order also depends on `streams`, and with `bucket_by` on `batch_size`.
            drop_last: Give every rank the same number of batches, all of them full.
            streams: How many lanes "stream" deals the blocks out to. By default `world_size`.
            pad: Stack each numeric field of varying size, filled with this value, and add
                `FIELD_mask`, which is true for real items. A dict pads only the fields it names.
            bucket_by: A field. Each batch is drawn from records in which it has a like length.
            prefetch: The most batches to read ahead on a thread, within 64 MiB. By default up to
                256 where reading is slow: from a store, through `map`, or of large batches.
        """
        options = BatchOptions(
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            epoch=epoch,
            rank=rank,
            world_size=world_size,
            start=start,
            drop_last=drop_last,
            streams=streams,
            bucket_by=None if bucket_by is None else as_path(bucket_by),
            prefetch=prefetch,
        )
        return Batches.of(self._open_source, options, pad)

    def tensor(self, index: int, field: Key | Path = ()) -> LazyTensor | None:
        """One record's numeric tensor, of which slicing reads only part. None for a null."""
        source, path = self._open_source(), as_path(field)
        position = arguments.as_position(operator.index(index), len(self))
        if not is_numeric_tensor(node := node_at(source.root, path)):
            raise TypeError(f"{describe_path(path)} is {describe(node)}, not a numeric tensor")
        tensor = source.open_tensor(position, path)
        return None if tensor is None else LazyTensor(tensor, node.item.numpy)

    def lengths(self, field: Key | Path = ()) -> npt.NDArray[np.int64]:
        """The length of a field's value in each record, without reading the values.

        A tensor has the size of its first axis, a list its number of items, and a string its
        number of bytes, in UTF-8 for text. A null has 0.
        """
        source, path = self._open_source(), as_path(field)
        if not has_lengths(node := node_at(source.root, path)):
            raise TypeError(f"{describe_path(path)} is {describe(node)}, which has no length")
        return read_only(source.lengths(path))

    def select(self, *fields: Key | Path | list[Key | Path]) -> "Snapshot":
        """A view of some fields, each named by a key or a path tuple. The structure is kept."""
        return self._view(Selected(self._open_source(), arguments.as_paths("select", fields)))

    def drop(self, *fields: Key | Path | list[Key | Path]) -> "Snapshot":
        """A view of all but these fields, which are named as for `select`."""
        return self._view(without_fields(self._open_source(), arguments.as_paths("drop", fields)))

    def cast(self, dtypes: Mapping[Any, Any]) -> "Snapshot":
        """A view with other dtypes for some fields. Values may round; an overflow raises."""
        if not isinstance(dtypes, Mapping):
            raise TypeError(f"cast takes a dict from fields to dtypes, not {quote(dtypes)}")
        by_path = {as_path(name): dtype for name, dtype in dtypes.items()}
        return self._view(Cast(self._open_source(), by_path))

    def subset(self, rows: npt.ArrayLike | Iterable[int] | slice) -> "Snapshot":
        """A view of some records.

        `rows` is a slice, a range, a mask with a bool for each record, or indices, whose order and
        repeats are kept. A null in a mask leaves the record out.
        """
        return self._view(Subset(self._open_source(), arguments.as_rows("subset", rows, len(self))))

    def filter(
        self,
        condition: "pc.Expression | Callable[[Any], Any]",
        *,
        reads: Iterable[Key | Path] | None = None,
    ) -> "Snapshot":
        """A view of the records of which a condition is true. This call finds them.

        Args:
            condition: A `pyarrow.compute` expression over the columns of `to_arrow`, or a function
                from columns to a mask. The function gets consecutive runs of the records, in order
                and on the caller's thread. A null result leaves the record out.
            reads: The fields that the function needs, as for `select`. By default all of them.
        """
        source = self._open_source()
        return self._view(Subset(source, Listed(find_matches(source, condition, reads))))

    def shuffle(self, seed: int = 0) -> "Snapshot":
        """A view of the records in a random order, which is computed and not stored.

        The seed and the number of records fix the order, on every machine and in every release.
        """
        source, seed = self._open_source(), arguments.as_integer("seed", seed)
        return self._view(Subset(source, shuffled(len(self), "shuffle", seed)))

    def split(
        self, shares: Mapping[Name, float], seed: int = 0, *, by: Key | Path | None = None
    ) -> "dict[Name, Snapshot]":
        """Deal the records out at random to views, in each of which they keep their order.

        The same call gives the same views, on every machine and in every release.

        Args:
            shares: Each view's name and its part of the records. They sum to 1, and their order
                counts. Without `by`, each size is exact to within a record.
            seed: Fixes who gets which record.
            by: A scalar field. A hash of its value and the seed then decides, so records with the
                same value stay together, and stay where they are after an append.
        """
        source, parts = self._open_source(), arguments.as_shares(shares)
        seed = arguments.as_integer("seed", seed)
        if by is None:
            found = split_at_random(len(self), parts, seed)
        else:
            found = split_by_field(source, as_path(by), parts, seed)
        return {n: self._view(Subset(source, rows)) for n, rows in zip(shares, found, strict=True)}

    def map(
        self, function: Callable[[Any], Any], *, batched: bool = False, schema: Any = None
    ) -> "Snapshot":
        """A view of what a function makes of each record. It runs each time a record is read.

        It is called from the snapshot's threads, and may be a lambda even if the view is pickled.
        If it raises, reading raises a `FunctionError` that names the record.

        Args:
            function: Takes a record and returns one.
            batched: The function takes columns, as `take` returns them, and returns columns of
                the same number of records.
            schema: The type of the results. By default this call infers it from the first 16
                records. Reading a result that does not fit raises a `SchemaError`.
        """
        if not callable(function):
            raise TypeError(f"map takes a function, not {quote(function)}")
        kind = BatchFunction if arguments.as_flag("batched", batched) else RecordFunction
        bounds = schema_bounds(schema)
        root = None if bounds is None else bounds[1]
        return self._view(Mapped(self._open_source(), kind(function, arrow_column), root))

    def pack(
        self, field: Key | Path, length: int, *, separator: Any = None, whole: bool = False
    ) -> "Snapshot":
        """A view of a field's documents, packed into records of one length.

        Each record has the field, `segment_ids` and `positions`. Segment ids count from 1 in each
        record, and 0 marks padding. Positions count from 0 in each segment. This call reads only
        the lengths, which fix the records on every machine and in every release.

        Args:
            field: Holds a 1-D array of numbers. A null counts as an empty one. If the field has no
                name, it gets the name `tokens`.
            length: The number of items in each record.
            separator: An item to put after each document.
            whole: Fit whole documents, cutting only those that are too long, and pad with zeros.
                By default the joined documents are cut, and the last partial record is dropped.
        """
        length, whole = arguments.as_integer("length", length), arguments.as_flag("whole", whole)
        return self._view(Packed(self._open_source(), as_path(field), length, separator, whole))

    def decode_images(
        self, field: Key | Path = (), *, size: tuple[int, int] | None = None
    ) -> "Snapshot":
        """A view with the pixels of a field's image files, as uint8 RGB, turned as EXIF says.

        Pillow decodes them on the snapshot's threads, each time they are read. Reading a broken
        image raises a `SchemaError` that names the record.

        Args:
            field: Holds bytes, or Hugging Face's `{"bytes": ..., "path": ...}`.
            size: A height and a width. Each image is resized to cover them and cropped at its
                centre, so that a batch is one array.
        """
        from snapshot._views.images import DecodedImages

        size = None if size is None else arguments.as_image_size(size)
        return self._view(DecodedImages(self._open_source(), as_path(field), size))

    def to_arrow(self) -> "pa.Table":
        """All the records as a table. Uncompressed numeric fields share memory with the files."""
        from snapshot._api.read import export

        return export.arrow_table(self._open_source)

    def to_pandas(self) -> "pd.DataFrame":
        """All the records as a data frame, with shaped arrays in the cells of tensor fields."""
        from snapshot._api.read import export

        return export.data_frame(self._open_source())

    def to_dataset(self) -> "ds.Dataset":
        """A `pyarrow.dataset.Dataset`, of which a query reads only what it needs.

        duckdb, `polars.scan_pyarrow_dataset` and the data set's own methods pass their columns and
        filters down to it.
        """
        from snapshot._api.read.dataset import Dataset

        return Dataset(self._open_source(), self._open_source)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        from snapshot._api.read import export

        return export.arrow_reader(self._open_source).__arrow_c_stream__(requested_schema)

    def close(self) -> None:
        """Release the caches and maps. Arrays already returned stay valid.

        This also closes its views. Closing a view releases them if nothing else uses them.
        """
        self._lease.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return Snapshot, (self._open_source(),)

    def __repr__(self) -> str:
        return summarize(self._source)

    def _repr_html_(self) -> str:
        from snapshot._preview import render_fragment

        return render_fragment(self._open_source())

    @cached_property
    def _schema(self) -> Schema:
        return Schema(self._source.root)

    @cached_property
    def _to_columns(self) -> Callable[[Column], Any]:
        return compile_columns(self._source.root)

    def _open_source(self) -> Source:
        if self._lease.is_closed:
            raise ValueError("the snapshot is closed")
        return self._source

    def _view(self, source: Source) -> "Snapshot":
        return Snapshot(source, Lease.share([self._lease]))

    def _take(self, indices: Any) -> Column:
        source, positions = self._open_source(), arguments.as_positions(indices, len(self))
        return source.take(positions) if len(positions) else layout.empty(source.root)

    def _slice(self, positions: range) -> Any:
        source = self._open_source()
        if positions.step != 1:
            return self.take(np.arange(positions.start, positions.stop, positions.step))
        return source.to_columns(source.read(positions.start, positions.start + len(positions)))


def source_of(snap: Snapshot) -> Source:
    """What an open snapshot reads from, for the rest of the library."""
    return snap._open_source()


def release_on_close(snap: Snapshot, held: ExitStack) -> None:
    snap._lease.openings[0].held.enter_context(held)


def concat(snapshots: Iterable[Snapshot]) -> Snapshot:
    """A view of the records of several snapshots or views, one after the other.

    Their schemas are joined as for an append. It has the `attrs` of them all, except those on which
    they differ, which it leaves out with a warning. Closing one of the snapshots closes it.
    """
    parts = _as_snapshots("concat", snapshots)
    source = concatenate([part._open_source() for part in parts])
    return Snapshot(source, Lease.share(part._lease for part in parts))


def mix(
    snapshots: Iterable[Snapshot],
    weights: Iterable[float],
    *,
    seed: int = 0,
    length: int | None = None,
) -> Snapshot:
    """A view that interleaves several snapshots or views, which are joined as for `concat`.

    However many records are taken from its start, each snapshot has its share of them to within a
    record. The arguments and the snapshots' lengths fix the order, in every release.

    Args:
        snapshots: Each gives its records in their order.
        weights: Each snapshot's share of the records, in proportion to their sum. Unless the shares
            are simple fractions, such as 0.7 or 1/3, they are rounded to millionths.
        seed: Varies the turns that the snapshots take, and the orders in which they start again.
        length: The number of records. By default the view ends where a snapshot would run out.
            Past that, a snapshot starts again, in a new order each time.
    """
    parts = _as_snapshots("mix", snapshots)
    sizes, seed = list(map(len, parts)), arguments.as_integer("seed", seed)
    if length is not None and not 0 <= (length := arguments.as_integer("length", length)) < 2**63:
        raise ValueError(f"length must be from 0 to 2**63 - 1, not {length}")
    rows = Mixed(sizes, arguments.as_weights(weights, sizes), seed, length)
    source = Subset(concatenate([part._open_source() for part in parts]), rows)
    return Snapshot(source, Lease.share(part._lease for part in parts))


def _as_snapshots(call: str, snapshots: Any) -> list[Snapshot]:
    if isinstance(snapshots, Snapshot | Mapping | str) or not isinstance(snapshots, Iterable):
        raise TypeError(f"{call} takes a list of snapshots, not {type(snapshots).__name__}")
    parts = list(snapshots)
    if not parts:
        raise ValueError(f"{call} needs at least one snapshot")
    for part in parts:
        if not isinstance(part, Snapshot):
            raise TypeError(f"{call} takes what snapshot.open returns, not {quote(part)}")
    return parts


def open(
    path: Location,
    *,
    revision: int | str | None = None,
    verify: bool = True,
    schema: Any = None,
    allow_unfinalized: bool = False,
    cycle_length: int | None = None,
    drop_position: bool | None = None,
    threads: int | None = None,
    filesystem: Any = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_bytes: int | None = None,
) -> Snapshot:
    """Open a snapshot, native or TensorFlow's. Only its metadata is read, and nothing is written.

    Args:
        path: The snapshot's folder, or a URL.
        revision: The number or the tag of a revision. By default the latest.
        verify: Check the checksums of whatever is read.
        schema: The schema that the records must fit. It also names the components of a TensorFlow
            folder that stores no spec.
        allow_unfinalized: Read the records written so far by a job that has not finalized.
        cycle_length: Reproduce the order in which TensorFlow reads its folder on that many CPUs.
        drop_position: Whether to drop the position column that `Dataset.snapshot` may have added.
            By default it is dropped, with a warning, if the values fit.
        threads: How many threads decode. By default one for each core, up to 8.
        filesystem: The `pyarrow.fs` file system that `path` is in.
        cache_dir: A local folder in which to keep what is read from a store. Processes and
            snapshots may share it. It has no effect on a local `path`.
        cache_bytes: The most that `cache_dir` may hold. By default half the room on its disk.
    """
    bounds, folder = schema_bounds(schema), locate(path, filesystem)
    if cache_dir is not None:
        max_bytes = None if cache_bytes is None else whole_number("cache_bytes", cache_bytes)
        folder = with_cache(folder, cache_dir, max_bytes)
    elif cache_bytes is not None:
        raise ValueError("cache_bytes needs cache_dir")
    source = open_source(
        folder,
        verify=arguments.as_flag("verify", verify),
        schema=None if bounds is None else bounds[0],
        allow_unfinalized=allow_unfinalized,
        cycle_length=cycle_length,
        drop_position=drop_position,
        threads=resolve_threads(threads),
        revision=None if revision is None else as_revision(revision),
    )
    if bounds is not None and source.stored.format == NATIVE:
        _check_fit(source.root, bounds[1])
    return Snapshot(source)


def _check_fit(stored: Node, expected: Node) -> None:
    with schema_errors():
        fits = is_within(stored, expected)
    if not fits:
        raise SchemaError(f"the records have {Schema(stored)}, which is wider than expected")
