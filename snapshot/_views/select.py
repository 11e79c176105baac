"""A view of some fields."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from snapshot._cached import cached_property
from snapshot._formats.source import FlatTensor, Source
from snapshot._formats.statistics import Statistics
from snapshot._model.columns import Column
from snapshot._model.columns.selection import (
    Selection,
    complement,
    compose,
    node_at,
    paths_in_source,
    project,
    select,
)
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path
from snapshot._views.base import View


class Selected(View):
    def __init__(self, source: Source, paths: Sequence[Path]) -> None:
        for path in paths:
            node_at(source.root, path)  # names a field that is not there
        self._paths = paths
        self._selection = select(paths)
        super().__init__(source, project(source.root, self._selection))

    def __reduce__(self) -> tuple[Any, ...]:
        return Selected, (self.source, self._paths)

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        return self.source.scan(start, stop, compose(self._selection, selection))

    def scan_at(self, indices: Array, selection: Selection = None) -> Iterator[Column]:
        return self.source.scan_at(indices, compose(self._selection, selection))

    def read(self, start: int, stop: int, selection: Selection = None) -> Column:
        return self.source.read(start, stop, compose(self._selection, selection))

    def take(self, indices: Array, selection: Selection = None) -> Column:
        return self.source.take(indices, compose(self._selection, selection))

    def record_reader(self, selection: Selection = None) -> Callable[[int], Any]:
        return self.source.record_reader(compose(self._selection, selection))

    def open_tensor(self, index: int, path: Path) -> FlatTensor | None:
        return self.source.open_tensor(index, self._path_in_source(path))

    def lengths(self, path: Path) -> Array:
        return self.source.lengths(self._path_in_source(path))

    def statistics(self, paths: Sequence[Path]) -> Statistics | None:
        ours = {self._path_in_source(path): path for path in paths}
        found = self.source.statistics(list(ours))
        return found and replace(found, fields={ours[p]: f for p, f in found.fields.items()})

    def stored_path(self, path: Path) -> Path:
        return self.source.stored_path(self._path_in_source(path))

    @cached_property
    def _path_in_source(self) -> Callable[[Path], Path]:
        return paths_in_source(self._selection)


def without_fields(source: Source, paths: Sequence[Path]) -> Selected:
    """A dict or tuple that loses all its members goes too."""
    for path in paths:
        node_at(source.root, path)
    if kept := complement(source.root, select(paths)):
        return Selected(source, kept)
    raise ValueError("drop would leave no field")
