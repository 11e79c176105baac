"""A view with a type that holds more than its records need."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from snapshot._formats.source import FlatTensor
from snapshot._formats.statistics import Statistics
from snapshot._model.columns import Column
from snapshot._model.columns.conform import conform
from snapshot._model.columns.selection import Selection, project
from snapshot._model.types import Field, ListOf, Node, Struct, Unknown
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path
from snapshot._views.base import View


class Widened(View):
    """`root` is a join of the source's type with another."""

    def scan(
        self, start: int = 0, stop: int | None = None, selection: Selection = None
    ) -> Iterator[Column]:
        return map(self._widener(selection), self.source.scan(start, stop, selection))

    def scan_at(self, indices: Array, selection: Selection = None) -> Iterator[Column]:
        return map(self._widener(selection), self.source.scan_at(indices, selection))

    def read(self, start: int, stop: int, selection: Selection = None) -> Column:
        return self._widener(selection)(self.source.read(start, stop, selection))

    def take(self, indices: Array, selection: Selection = None) -> Column:
        return self._widener(selection)(self.source.take(indices, selection))

    def record_reader(self, selection: Selection = None) -> Callable[[int], Any]:
        if _read_alike(project(self.source.root, selection), project(self.root, selection)):
            return self.source.record_reader(selection)
        return super().record_reader(selection)

    def open_tensor(self, index: int, path: Path) -> FlatTensor | None:
        if isinstance(self._narrow_node(path), Field):
            return self.source.open_tensor(index, path)
        return super().open_tensor(index, path)

    def lengths(self, path: Path) -> Array:
        if isinstance(self._narrow_node(path), Unknown):
            return np.zeros(len(self), np.int64)
        return self.source.lengths(path)

    def statistics(self, paths: Sequence[Path]) -> Statistics | None:
        return self.source.statistics([p for p in paths if isinstance(self._narrow_node(p), Field)])

    def _widener(self, selection: Selection) -> Callable[[Column], Column]:
        narrow, wide = project(self.source.root, selection), project(self.root, selection)
        return partial(conform, source=narrow, target=wide)

    def _narrow_node(self, path: Path) -> Node:
        """What the source has at `path`, or the null that it has above that."""
        node = self.source.root
        for key in path:
            if isinstance(node, Struct):
                node = node.members[key]
        return node


def _read_alike(narrow: Node, wide: Node) -> bool:
    """Whether both types give a record the same Python values."""
    if isinstance(narrow, Struct) and isinstance(wide, Struct):
        return narrow.names == wide.names and all(map(_read_alike, narrow.children, wide.children))
    if isinstance(narrow, ListOf) and isinstance(wide, ListOf):
        return _read_alike(narrow.item, wide.item)
    return isinstance(narrow, Unknown) or type(narrow) is type(wide)
