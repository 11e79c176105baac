"""Reading snapshots."""

import copy
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import chain
from types import TracebackType
from typing import TYPE_CHECKING, Any, Literal, Self
from weakref import WeakSet

import numpy as np
import numpy.typing as npt

from snapshot._api.read.batching import BatchOptions, hand_over, read_batches
from snapshot._api.read.tensor import LazyTensor
from snapshot._api.schemas import schema_bounds
from snapshot._formats import NATIVE, open_source
from snapshot._formats.base import Metadata
from snapshot._formats.source import Source
from snapshot._model.columns import Column, cut, layout
from snapshot._model.columns.selection import as_path, node_at
from snapshot._model.python.decode import writable
from snapshot._model.types import Node, describe, is_numeric_tensor, leaves
from snapshot._model.types.dtypes import Array
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Key, Path, describe_path, schema_errors
from snapshot._model.types.schema import Schema
from snapshot._storage import Location, locate
from snapshot._text import escape, quote, shorten
from snapshot._threads import resolve_threads
from snapshot._views.cast import Cast
from snapshot._views.select import Selected
from snapshot.errors import SchemaError, SnapshotError, UnsupportedError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

# Iteration turns this many records into Python objects at a time, which then stay in the cache.
_DECODED_RECORDS = 512
_MAX_SHOWN_FIELDS = 20


class _Opening:
    """What a snapshot and its views share, until the last of them is closed."""

    def __init__(self, source: Source) -> None:
        self.users: WeakSet[Snapshot] = WeakSet()
        self.held = ExitStack()
        self.held.callback(source.close)


class Snapshot:
    """An open snapshot, or a view of one: a sequence of records. Get one from `snapshot.open`.

    It works from several threads and after a fork, and pickles without its data. Returned arrays
    are read-only and stay valid after `close()`.
    """

    def __init__(self, source: Source, opening: "_Opening | None" = None) -> None:
        self._source = source
        self._is_view = opening is not None
        self._opening = opening or _Opening(source)
        self._opening.users.add(self)
        self._is_closed = False
        self._read_record: Callable[[int], Any] | None = None
        self._length = -1

    @property
    def schema(self) -> Schema:
        return Schema(self._source.root)

    @property
    def attrs(self) -> dict[str, Any]:
        """A copy of the attributes that the writer was given."""
        return copy.deepcopy(self._source.stored.attrs)

    @property
    def metadata(self) -> Metadata:
        """The seven fields of the SnapshotMetadataRecord."""
        return self._source.stored.metadata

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
            key = self._position(key)
        source = self._open_source()
        if self._read_record is None:
            self._read_record = source.record_reader()
        try:
            return self._read_record(key)
        except SnapshotError:
            raise
        except (ValueError, IndexError) as error:
            raise source.undecodable(error) from error

    def __iter__(self) -> Iterator[Any]:
        def split(piece: Column) -> Iterator[Column]:
            return hand_over(list(cut(piece, sys.maxsize, _DECODED_RECORDS)))

        def decode(piece: Column) -> Iterator[Any]:
            return hand_over(self._open_source().to_records(piece))

        pieces = chain.from_iterable(map(split, self._open_source().scan()))
        return chain.from_iterable(map(decode, pieces))

    def take(self, indices: npt.ArrayLike | Iterable[int]) -> Any:
        """The columns of those records, in the order asked for and with any repeats."""
        return self._source.to_columns(self._take(indices))

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """PyTorch's batched fetch: a list of records whose arrays are writable copies."""
        return list(map(writable, self._source.to_records(self._take(indices))))

    def batches(
        self,
        batch_size: int,
        *,
        shuffle: bool | Literal["block"] = False,
        seed: int = 0,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        start: int = 0,
        drop_last: bool = False,
    ) -> Iterator[Any]:
        """One pass over the records, as columns.

        Args:
            batch_size: The number of records in each batch but the last.
            shuffle: True for a global permutation; "block" to mix runs of records, which is
                faster. `seed` and `epoch` fix the order, on every machine.
            rank: With `world_size`, which share of the batches to take: every `world_size`-th.
            start: How many records all ranks together have already consumed.
            drop_last: Give every rank the same number of batches, all of them full.
        """
        options = BatchOptions(batch_size, shuffle, seed, epoch, rank, world_size, start, drop_last)
        columns = read_batches(self._open_source(), options)
        return map(lambda column: self._open_source().to_columns(column), columns)  # noqa: C417

    def select(self, *fields: Key | Path | list[Key | Path]) -> "Snapshot":
        """A view of some fields, each named by a key or a path tuple. The structure is kept."""
        names = chain.from_iterable(name if isinstance(name, list) else [name] for name in fields)
        paths = list(map(as_path, names))
        if not paths:
            raise ValueError("select needs at least one field")
        return Snapshot(Selected(self._open_source(), paths), self._opening)

    def cast(self, dtypes: Mapping[Any, Any]) -> "Snapshot":
        """A view with other dtypes for some fields. Values may round; an overflow raises."""
        if not isinstance(dtypes, Mapping):
            raise TypeError(f"cast takes a dict from fields to dtypes, not {quote(dtypes)}")
        by_path = {as_path(name): dtype for name, dtype in dtypes.items()}
        return Snapshot(Cast(self._open_source(), by_path), self._opening)

    def tensor(self, index: int, field: Key | Path = ()) -> LazyTensor | None:
        """One record's numeric tensor, of which slicing reads only part. None for a null."""
        source, position = self._open_source(), self._position(operator.index(index))
        path = as_path(field)
        if not is_numeric_tensor(node := node_at(source.root, path)):
            raise TypeError(f"{describe_path(path)} is {describe(node)}, not a numeric tensor")
        tensor = source.open_tensor(position, path)
        return None if tensor is None else LazyTensor(tensor, node.item.numpy)

    def to_arrow(self) -> "pa.Table":
        """All the records as a table. Uncompressed numeric fields share memory with the files."""
        import pyarrow as pa

        schema, batches = self._arrow_batches()
        return pa.Table.from_batches(batches, schema)

    def to_pandas(self) -> "pd.DataFrame":
        """All the records as a data frame, with shaped arrays in the cells of tensor fields."""
        import pyarrow as pa

        from snapshot import _arrow

        source = self._open_source()
        with source.decoding():
            try:
                return _arrow.to_pandas(source.root, source.scan())
            except pa.ArrowException as error:
                raise UnsupportedError(f"pandas cannot hold the data: {error}") from error

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        import pyarrow as pa

        reader = pa.RecordBatchReader.from_batches(*self._arrow_batches())
        return reader.__arrow_c_stream__(requested_schema)

    def close(self) -> None:
        """Release the caches and maps. Arrays already returned stay valid.

        This also closes its views. Closing a view releases them if nothing else uses them.
        """
        users = self._opening.users
        for user in [self] if self._is_view else list(users):
            user._is_closed, user._read_record = True, None
            users.discard(user)
        if not users:
            self._opening.held.close()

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
        stored = self._source.stored
        # Counting the records of a TensorFlow folder can take a pass over it.
        count = len(self) if stored.format == NATIVE else stored.metadata.num_elements
        size = f"{count:,} records" if count > 0 or stored.format == NATIVE else stored.format
        fields = [
            f"  {escape(shorten('/'.join(map(str, path)))) or 'record'}: {describe(node)}"
            for path, node in leaves(self._source.root)
        ]
        if len(fields) > _MAX_SHOWN_FIELDS:
            fields[_MAX_SHOWN_FIELDS:] = [f"  and {len(fields) - _MAX_SHOWN_FIELDS:,} more fields"]
        return "\n".join([f"<Snapshot {stored.path!r}: {size}", *fields]) + ">"

    def _repr_html_(self) -> str:
        from snapshot._preview import render_fragment

        return render_fragment(self._open_source())

    def _open_source(self) -> Source:
        if self._is_closed:
            raise ValueError("the snapshot is closed")
        return self._source

    def _position(self, index: int) -> int:
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} records")
        return index % len(self)

    def _positions(self, indices: Any) -> Array:
        array = np.asarray(list(indices) if isinstance(indices, Iterator) else indices)
        if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
            found = f"{array.dtype} of shape {array.shape}"
            raise TypeError(f"indices are a sequence of integers, not {found}")
        if not array.size:
            return np.empty(0, np.int64)
        lowest = int(array.min())
        self._position(lowest), self._position(int(array.max()))
        positions = array.astype(np.int64)
        return positions % len(self) if lowest < 0 else positions

    def _take(self, indices: Any) -> Column:
        source, positions = self._open_source(), self._positions(indices)
        return source.take(positions) if len(positions) else layout.empty(source.root)

    def _slice(self, positions: range) -> Any:
        source = self._open_source()
        if positions.step != 1:
            return self.take(np.arange(positions.start, positions.stop, positions.step))
        return source.to_columns(source.read(positions.start, positions.start + len(positions)))

    def _arrow_batches(self) -> "tuple[pa.Schema, Iterator[pa.RecordBatch]]":
        from snapshot import _arrow

        exporter = _arrow.Exporter(self._open_source().root)

        def export(piece: Column) -> "Iterator[pa.RecordBatch]":
            with self._open_source().decoding():
                return hand_over(list(exporter.batches(piece)))

        return exporter.schema, chain.from_iterable(map(export, self._source.scan()))


def source_of(snap: Snapshot) -> Source:
    """What an open snapshot reads from, for the rest of the library."""
    return snap._open_source()


def release_on_close(snap: Snapshot, held: ExitStack) -> None:
    snap._opening.held.enter_context(held)


def open(
    path: Location,
    *,
    verify: bool = True,
    schema: Any = None,
    allow_unfinalized: bool = False,
    cycle_length: int | None = None,
    drop_position: bool | None = None,
    threads: int | None = None,
    filesystem: Any = None,
) -> Snapshot:
    """Open a snapshot, native or TensorFlow's. Only its metadata is read, and nothing is written.

    Args:
        path: The snapshot's folder, or a URL.
        verify: Check the checksums of whatever is read.
        schema: The schema that the records must fit. It also names the components of a TensorFlow
            folder that stores no spec.
        allow_unfinalized: Read the records written so far by a job that has not finalized.
        cycle_length: Reproduce the order in which TensorFlow reads its folder on that many CPUs.
        drop_position: Whether to drop the position column that `Dataset.snapshot` may have added.
            By default it is dropped, with a warning, if the values fit.
        threads: How many threads decode. By default one for each core, up to 8.
        filesystem: The `pyarrow.fs` file system that `path` is in.
    """
    bounds = schema_bounds(schema)
    source = open_source(
        locate(path, filesystem),
        verify=verify,
        schema=None if bounds is None else bounds[0],
        allow_unfinalized=allow_unfinalized,
        cycle_length=cycle_length,
        drop_position=drop_position,
        threads=resolve_threads(threads),
    )
    if bounds is not None and source.stored.format == NATIVE:
        _check_fit(source.root, bounds[1])
    return Snapshot(source)


def _check_fit(stored: Node, expected: Node) -> None:
    with schema_errors():
        fits = join(expected, stored) == expected
    if not fits:
        raise SchemaError(f"the records have {Schema(stored)}, which is wider than expected")
