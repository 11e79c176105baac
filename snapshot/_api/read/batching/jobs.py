"""The work that is left to do for a batch, in a form that another process can do."""

import copy
from collections.abc import Iterator
from typing import NamedTuple, TypeGuard

import numpy as np

from snapshot._formats.source import Source
from snapshot._model import columns
from snapshot._model.columns import Column
from snapshot._model.columns.selection import Selection, project_column
from snapshot._model.python.tabular import is_instance
from snapshot._model.types.dtypes import Array
from snapshot._views.base import Records, View
from snapshot._views.cast import Cast
from snapshot._views.map import Mapped
from snapshot._views.select import Selected


class Job(NamedTuple):
    """Records to read or, with `held`, to compute from those of `inputs_of(source)`."""

    records: Records
    held: Column | None = None

    @property
    def size_bytes(self) -> int:
        return 0 if self.held is None else columns.size_bytes(self.held)

    def run(self, source: Source) -> Column:
        if self.held is not None and inputs_of(source) is source:
            return self.held
        if isinstance(self.records, range):
            return source.read(self.records.start, self.records.stop)
        if self.held is not None:
            source = _with_inputs(source, _Held(inputs_of(source), self.records, self.held))
        return source.take(self.records)


def inputs_of(source: Source) -> Source:
    """What a source's functions work on. It is read in bulk, and they run a batch at a time."""
    while _works_record_by_record(source):
        source = source.source
    return source


def _works_record_by_record(source: Source) -> TypeGuard[View]:
    """Whether it is a function, or lies over one and keeps each record in its place."""
    # By name, since importing that view loads Pillow.
    decodes = is_instance(source, "snapshot._views.images.DecodedImages")
    return source.is_computed and (decodes or isinstance(source, Cast | Mapped | Selected))


def _with_inputs(source: Source, inputs: Source) -> Source:
    if not _works_record_by_record(source):
        return inputs
    view = copy.copy(source)
    view.source = _with_inputs(source.source, inputs)
    return view


class _Held(View):
    """A source of which only some records are asked for, and those are in memory."""

    def __init__(self, source: Source, indices: Array, column: Column) -> None:
        super().__init__(source, source.root)
        self._rows = indices.argsort()
        self._sorted = indices[self._rows]
        self._column = column

    def take(self, indices: Array, selection: Selection = None) -> Column:
        column = project_column(self.root, self._column, selection)
        return columns.take(column, self._rows[self._sorted.searchsorted(indices)])

    def scan_at(self, indices: Array, selection: Selection = None) -> Iterator[Column]:
        yield self.take(indices, selection)

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        return self.scan_at(np.arange(*slice(start, stop).indices(len(self))), selection)
