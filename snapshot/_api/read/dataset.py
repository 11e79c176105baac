"""A snapshot as a `pyarrow.dataset.Dataset`, which query engines push columns and filters into.

pyarrow has no way to write a data set in Python. But duckdb and polars only check the class and
then call Python methods, so every method is overridden here.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from pyarrow.fs import LocalFileSystem

from snapshot._api.options import whole_number
from snapshot._api.read.arguments import as_positions
from snapshot._arrow import expressions
from snapshot._formats.source import Source
from snapshot._text import quote
from snapshot._views.query import Table
from snapshot._views.rows import Listed
from snapshot._views.subset import Subset

_DEFAULT_BATCH_RECORDS = 1 << 17
# pyarrow's options for reading files, which mean nothing here.
_IGNORED_OPTIONS = frozenset(
    {
        "batch_readahead",
        "cache_metadata",
        "fragment_readahead",
        "fragment_scan_options",
        "memory_pool",
        "use_threads",
    }
)
# Arrow's C++ code bypasses the methods. It must fail on this file, and not see an empty data set.
_NO_FILE = f"{os.devnull}/this call cannot read a snapshot; give it scanner().to_reader()"


class Dataset(ds.FileSystemDataset):  # type: ignore[misc]
    def __init__(
        self,
        source: Source,
        check_open: Callable[[], object] = lambda: None,
        condition: pc.Expression | None = None,
    ) -> None:
        self._table, self._check_open, self._condition = Table(source), check_open, condition
        format, filesystem = ds.IpcFileFormat(), LocalFileSystem()
        files = [format.make_fragment(_NO_FILE, filesystem)]
        super().__init__(files, self._table.schema, format, filesystem)

    def __reduce__(self) -> tuple[Any, ...]:
        self._check_open()
        return _unpickle, (self._table.source, self._condition)

    def scanner(
        self,
        columns: Any = None,
        filter: pc.Expression | None = None,
        batch_size: int = _DEFAULT_BATCH_RECORDS,
        **options: Any,
    ) -> "Scanner":
        if unknown := sorted(options.keys() - _IGNORED_OPTIONS):
            raise TypeError(f"a scanner has no option {quote(unknown[0])}")
        self._check_open()
        return Scanner(
            self._table,
            _Projection.of(columns, self.schema),
            self._narrowed(filter),
            whole_number("batch_size", batch_size, least=1),
            self._check_open,
        )

    def to_batches(self, *arguments: Any, **options: Any) -> Iterator[pa.RecordBatch]:
        return self.scanner(*arguments, **options).to_batches()

    def to_table(self, *arguments: Any, **options: Any) -> pa.Table:
        return self.scanner(*arguments, **options).to_table()

    def head(self, num_rows: int, *arguments: Any, **options: Any) -> pa.Table:
        return self.scanner(*arguments, **options).head(num_rows)

    def take(self, indices: Any, *arguments: Any, **options: Any) -> pa.Table:
        return self.scanner(*arguments, **options).take(indices)

    def count_rows(self, filter: pc.Expression | None = None, **options: Any) -> int:
        return self.scanner(None, filter, **options).count_rows()

    def filter(self, expression: pc.Expression) -> "Dataset":
        return Dataset(self._table.source, self._check_open, self._narrowed(expression))

    def get_fragments(self, filter: pc.Expression | None = None) -> Iterator[ds.Fragment]:
        for batch in self.to_batches(filter=filter):
            yield from ds.InMemoryDataset(batch).get_fragments()

    @property
    def files(self) -> list[str]:
        """None that Arrow could read."""
        return []

    def replace_schema(self, schema: pa.Schema) -> ds.Dataset:
        return _in_memory(self).replace_schema(schema)

    def sort_by(self, *arguments: Any, **options: Any) -> ds.Dataset:
        return _in_memory(self).sort_by(*arguments, **options)

    def join(self, right_dataset: Any, *arguments: Any, **options: Any) -> ds.Dataset:
        return _in_memory(self).join(_in_memory(right_dataset), *arguments, **options)

    def join_asof(self, right_dataset: Any, *arguments: Any, **options: Any) -> ds.Dataset:
        return _in_memory(self).join_asof(_in_memory(right_dataset), *arguments, **options)

    def _narrowed(self, condition: pc.Expression | None) -> pc.Expression | None:
        if condition is None:
            return self._condition
        expressions.check_filter(condition, self.schema)
        return condition if self._condition is None else self._condition & condition


def _unpickle(source: Source, condition: pc.Expression | None) -> Dataset:
    return Dataset(source, condition=condition)


def _in_memory(dataset: Any) -> Any:
    return ds.InMemoryDataset(dataset.to_table()) if isinstance(dataset, Dataset) else dataset


@dataclass(frozen=True)
class _Projection:
    """The columns to read, and what to compute from them if they are not the result."""

    schema: pa.Schema
    names: list[str]
    computed: Mapping[str, pc.Expression] | None = None

    @classmethod
    def of(cls, columns: Any, schema: pa.Schema) -> "_Projection":
        if columns is None:
            return cls(schema, schema.names)
        if isinstance(columns, str):
            raise TypeError(f"columns is a list of names, such as [{quote(columns)}]")
        if not isinstance(columns, Mapping):
            names, fields = list(columns), {field.name: field for field in schema}
            if all(name in fields for name in names):
                return cls(pa.schema([fields[name] for name in names], schema.metadata), names)
            # As in pyarrow, a dotted name is a member of a struct.
            paths = ([name] if name in fields else name.split(".") for name in names)
            columns = {path[-1]: pc.field(*path) for path in paths}
        types = {name: expressions.checked_type(e, schema) for name, e in columns.items()}
        read = (names[0] for e in columns.values() for names in expressions.fields_read(e, schema))
        return cls(pa.schema(types), list(dict.fromkeys(read)), columns)

    def apply(self, table: pa.Table) -> pa.Table:
        if self.computed:
            return expressions.evaluate(self.computed, table)
        if not self.names:
            return table.select([])
        return pa.table(table.select(self.names).columns, schema=self.schema)


@dataclass(frozen=True)
class Scanner:
    """Has the methods of pyarrow's `Scanner`, but reads only when a batch is asked for.

    pyarrow's own would go on calling Python from its threads after a query has stopped, which
    hangs or aborts a process that is exiting.
    """

    _table: Table
    _projection: _Projection
    _condition: pc.Expression | None
    _batch_size: int
    _check_open: Callable[[], object]

    @property
    def dataset_schema(self) -> pa.Schema:
        return self._table.schema

    @property
    def projected_schema(self) -> pa.Schema:
        return self._projection.schema

    def to_batches(self) -> Iterator[pa.RecordBatch]:
        self._check_open()
        for table in self._tables():
            for batch in self._projection.apply(table).to_batches(self._batch_size):
                self._check_open()
                yield batch

    def to_reader(self) -> pa.RecordBatchReader:
        return pa.RecordBatchReader.from_batches(self.projected_schema, self.to_batches())

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.to_reader().__arrow_c_stream__(requested_schema)

    def to_table(self) -> pa.Table:
        return pa.Table.from_batches(self.to_batches(), self.projected_schema)

    def head(self, num_rows: int) -> pa.Table:
        wanted, batches, scan = whole_number("num_rows", num_rows), [], self.to_batches()
        while wanted and (batch := next(scan, None)) is not None:
            batches.append(batch.slice(0, min(wanted, len(batch))))
            wanted -= len(batches[-1])
        return pa.Table.from_batches(batches, self.projected_schema)

    def take(self, indices: Any) -> pa.Table:
        self._check_open()
        source = self._table.source
        if self._condition is not None:
            source = Subset(source, Listed(self._table.matches(self._condition)))
        taken = Subset(source, Listed(as_positions(indices, len(source))))
        return replace(self, _table=Table(taken), _condition=None).to_table()

    def count_rows(self) -> int:
        self._check_open()
        if self._condition is None:
            return len(self._table.source)
        return self._table.count(self._condition)

    def _tables(self) -> Iterator[pa.Table]:
        if self._projection.names:
            return self._table.scan(self._projection.names, self._condition)
        return iter([pa.table({"": pa.nulls(self.count_rows())})])
