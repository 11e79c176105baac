"""Our own columns on their way through a conversion, and the ways to and from Arrow."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import TypeAlias, TypeVar

from snapshot._arrow import Exporter, import_batch, import_schema
from snapshot._convert.tables import Table
from snapshot._model.columns import Column
from snapshot._model.columns.conform import conform
from snapshot._model.columns.selection import node_at, project, project_column, select
from snapshot._model.types import Field, ListOf, Node, Struct
from snapshot._model.types.field_attrs import with_attrs_of
from snapshot._model.types.join import item_of
from snapshot._model.types.mismatch import Path, schema_errors

T = TypeVar("T")
Batch: TypeAlias = tuple[Node, Column]


@dataclass(frozen=True)
class Flow:
    """Batches that each have their own type, between `narrowest` and `widest`."""

    batches: Iterator[Batch]
    narrowest: Node
    widest: Node

    @classmethod
    def of_one_type(cls, batches: Iterator[Batch]) -> "Flow":
        """There must be a first batch, if only an empty one."""
        root, column = next(batches)
        return cls(chain(iter([(root, column)]), batches), root, root)


def _each(function: Callable[[T], Batch], items: Iterator[T]) -> Iterator[Batch]:
    """`map`, with errors that name the record."""
    position = 0
    for item in items:
        with schema_errors(position):
            batch = function(item)
        position += len(batch[1])
        yield batch
        del item, batch  # a record may be huge


def as_flow(stream: Table | Flow) -> Flow:
    if isinstance(stream, Flow):
        return stream
    with schema_errors():
        flow = Flow(_each(import_batch, stream.batches), *import_schema(stream.schema))
    return _retyped(flow, stream.refine) if stream.refine else flow


def as_table(stream: Table | Flow) -> Table:
    if isinstance(stream, Table):
        return stream
    exporter = Exporter(stream.widest)
    columns = map(itemgetter(1), conformed(stream, stream.widest).batches)
    return Table(exporter.schema, chain.from_iterable(map(exporter.batches, columns)))


def conformed(flow: Flow, root: Node) -> Flow:
    with schema_errors():
        root = with_attrs_of(root, flow.widest)
    return Flow(_each(lambda b: (root, conform(b[1], b[0], root)), flow.batches), root, root)


def selected(flow: Flow, paths: list[Path]) -> Flow:
    for path in paths:
        node_at(flow.widest, path)  # names a field that is not there
    chosen = select(paths)
    batches = ((project(n, chosen), project_column(n, c, chosen)) for n, c in flow.batches)
    return Flow(batches, project(flow.narrowest, chosen), project(flow.widest, chosen))


def rounded(flow: Flow, given: Node) -> Flow:
    """With the floats in the widths that `given` has for them. Text gave them no width."""
    return _retyped(flow, partial(_with_floats_of, given), rounding=True)


def _retyped(flow: Flow, change: Callable[[Node], Node], *, rounding: bool = False) -> Flow:
    def changed(batch: Batch) -> Batch:
        node, column = batch
        target = change(node)
        return target, conform(column, node, target, rounding=rounding)

    return Flow(_each(changed, flow.batches), change(flow.narrowest), change(flow.widest))


def _with_floats_of(given: Node | None, node: Node) -> Node:
    if isinstance(node, Struct) and isinstance(given, Struct):
        members = (_with_floats_of(given.members.get(k), n) for k, n in node.members.items())
        return replace(node, children=tuple(members))
    if isinstance(node, ListOf) and given is not None:
        return replace(node, item=_with_floats_of(item_of(given) or given, node.item))
    while isinstance(given, ListOf):
        given = given.item
    if isinstance(node, Field) and isinstance(given, Field):  # noqa: SIM102
        if node.item.kind == given.item.kind == "float":
            return replace(node, dtype=given.dtype, origin=None)
    return node
