"""Calling a user's function on records or on columns, and taking in what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import cloudpickle
import numpy as np

from snapshot._formats.source import Source
from snapshot._model.columns import Column, map_arrays, rows
from snapshot._model.columns.conform import conform
from snapshot._model.python.encode import Context, encoder_for
from snapshot._model.python.infer import check_names
from snapshot._model.python.intake import Intake, Typed
from snapshot._model.types import Node, Struct, Unknown
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Key, Mismatch, within
from snapshot._views.base import Records
from snapshot.errors import FunctionError


@dataclass(frozen=True)
class Function(ABC):
    """Takes a column of `source`. A result that does not fit raises a `Mismatch` with its row."""

    call: Callable[[Any], Any]
    # Reads a column that the function returns as an Arrow array or a series.
    read_tabular: Callable[[Any], Typed]

    @abstractmethod
    def apply(self, source: Source, column: Column, records: Records, root: Node) -> Column:
        """The results, as a column of type `root`."""

    @abstractmethod
    def infer(self, source: Source, sample: Column) -> Node:
        """The type of the results for the source's first records."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Plain pickle, which data loaders use, refuses lambdas and local functions.
        return _unpickle, (type(self), cloudpickle.dumps(self.call), self.read_tabular)

    def _type_of_column(self, column: Any) -> Node:
        return Intake(Unknown(), None).read_columns(column, self.read_tabular)[0]


def _unpickle(kind: type[Function], call: bytes, read_tabular: Callable[[Any], Typed]) -> Function:
    return kind(cloudpickle.loads(call), read_tabular)


class RecordFunction(Function):
    def apply(self, source: Source, column: Column, records: Records, root: Node) -> Column:
        encoder = encoder_for(root, Context(converts=True))
        cells: list[Any] = []
        try:
            for record, index in zip(source.to_records(column), records, strict=True):
                cells.append(encoder.encode(self._call(record, index)))
        except Mismatch as mismatch:
            mismatch.row = len(cells)
            raise
        return encoder.assemble(cells)

    def applier(self, root: Node) -> Callable[[Any, int], Column]:
        """`apply` for one record at a time, given as a Python value and its index."""
        encoder = encoder_for(root, Context(converts=True))
        return lambda record, index: encoder.assemble([encoder.encode(self._call(record, index))])

    def infer(self, source: Source, sample: Column) -> Node:
        given = source.to_records(sample)
        results = [self._call(_copy_dicts(record), index) for index, record in enumerate(given)]
        return _type_of(results, given, source.root, self._type_of_column)

    def _call(self, record: Any, index: int) -> Any:
        try:
            return self.call(record)
        except Exception as error:
            raise _failure(error, [index]) from error


class BatchFunction(Function):
    def apply(self, source: Source, column: Column, records: Records, root: Node) -> Column:
        result = self._call(source, column, records, source.to_columns(column))
        found, columns = self._read(result, len(column), root)
        return conform(map_arrays(_own_copy, columns), found, root)

    def infer(self, source: Source, sample: Column) -> Node:
        given = source.to_columns(sample)
        result = self._call(source, sample, range(len(sample)), _copy_dicts(given))
        root = _type_of([result], [given], source.root, lambda one: self._type_of_column(*one))
        self._read(result, len(sample), root)
        return root

    def _call(self, source: Source, column: Column, records: Records, given: Any) -> Any:
        try:
            return self.call(given)
        except Exception as error:
            # Whichever half fails on its own narrows the fault down, in the end to one record.
            middle = len(column) // 2
            for start, stop in [(0, middle), (middle, len(column))] if middle else []:
                half = rows(column, start, stop)
                self._call(source, half, records[start:stop], source.to_columns(half))
            raise _failure(error, records) from error

    def _read(self, result: Any, count: int, root: Node) -> Typed:
        found, column = Intake(root, root).read_columns(result, self.read_tabular)
        if len(column) != count:
            raise WrongCount(f"the function was given {count} records, but returned {len(column)}")
        return found, column


class WrongCount(Mismatch):
    """No schema would cure this."""


def _failure(error: Exception, records: Records | list[int]) -> FunctionError:
    """As it is, an `IndexError` could end a loop, and a `ValueError` could pass for damage."""
    place = f"record {records[0]}"
    if len(records) > 1:
        place = f"the {len(records)} records from {place} on"
    return FunctionError(f"{place}: the function raised {type(error).__name__}: {error}")


def _own_copy(array: Array) -> Array:
    """In C order and this machine's byte order, and safe from a function that reuses it."""
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return np.array(array, dtype, order="C", copy=array.flags.writeable or None)


def _copy_dicts(value: Any) -> Any:
    """The same values in new dicts and tuples, which the function may then change."""
    if isinstance(value, dict):
        return {key: _copy_dicts(member) for key, member in value.items()}
    return tuple(map(_copy_dicts, value)) if isinstance(value, tuple) else value


def _type_of(
    results: list[Any], given: list[Any], before: Node, infer: Callable[[list[Any]], Node]
) -> Node:
    """The results' type. What the function passed on untouched keeps the type that it had.

    That type knows more than a sample shows: that sizes vary, that there are nulls, a time's zone.
    """
    if all(map(_is_untouched, results, given)):
        return before
    keys = _keys(results[0])
    are_alike = all(_keys(result) == keys for result in results)
    if not (keys and are_alike and isinstance(before, Struct) and all(map(_keys, given))):
        return infer(results)
    names = None if isinstance(results[0], tuple) else check_names(results[0])
    children = []
    for key in keys:
        members = [result[key] for result in results]
        with within(key):
            if key in before.members:
                inputs = [value[key] for value in given]
                children.append(_type_of(members, inputs, before.members[key], infer))
            else:
                children.append(infer(members))
    return Struct(names, tuple(children), before.nullable)


def _is_untouched(result: Any, given: Any) -> bool:
    if (keys := _keys(given)) is None:
        return result is given
    return _keys(result) == keys and all(_is_untouched(result[key], given[key]) for key in keys)


def _keys(value: Any) -> Collection[Key] | None:
    if isinstance(value, Mapping):
        return value.keys()
    return range(len(value)) if isinstance(value, tuple) else None
