"""What a preview needs of a snapshot. `_api.view.View`, which sits above this package, has it."""

from collections.abc import Iterator
from typing import Any, Protocol

from snapshot._formats.base import Source
from snapshot._model.columns import Column
from snapshot._model.columns.selection import Selection
from snapshot._model.types import Node
from snapshot._model.types.dtypes import Array
from snapshot._model.types.mismatch import Path


class View(Protocol):
    @property
    def source(self) -> Source: ...

    @property
    def selection(self) -> Selection: ...

    @property
    def nodes(self) -> tuple[Node, ...]:
        """The stored type, and then the type after each cast."""

    @property
    def node(self) -> Node: ...

    def select(self, paths: list[Path]) -> "View": ...

    def scan(self, start: int = 0, stop: int | None = None) -> Iterator[Column]: ...

    def take(self, indices: Array) -> Column: ...

    def to_records(self, column: Column) -> list[Any]: ...
