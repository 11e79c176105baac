"""Reading a source's files as one stream, where their splits or their columns differ."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from snapshot._convert.files import InputFile
from snapshot._convert.flows import Batch, Flow, as_flow
from snapshot._convert.formats.base import (
    Contents,
    Request,
    Source,
    SourceFormat,
    TableFormat,
    agreed_attrs,
)
from snapshot._convert.splits import Splits, marked_flow, marked_table
from snapshot._convert.tables import JOIN_ADVICE
from snapshot._model.columns import Group, blank, layout
from snapshot._model.columns.conform import conform
from snapshot._model.types import Node, Struct, Unknown
from snapshot._model.types.join import join
from snapshot._model.types.mismatch import Mismatch
from snapshot._progress import Progress, ignore_progress
from snapshot.errors import SchemaError

_NULL = Unknown(nullable=True)


@dataclass(frozen=True)
class _Group:
    """Files that a format reads in one call."""

    files: list[InputFile]
    split: str | None


def read_joined(kind: SourceFormat, source: Source, splits: Splits, request: Request) -> Contents:
    field, by_file = request.split_field, request.joins_columns and not kind.fills_gaps
    if field is None and (isinstance(kind, TableFormat) or not by_file):
        return kind.read(source, request)
    split_of = {id(file): split for split, files in splits.items() for file in files if field}
    own = _without_split_field(request)
    if isinstance(kind, TableFormat):  # read together, since all the files decide a column's type
        marks = [split_of.get(id(file)) for file in source.files]
        table = marked_table(kind.read_table(source.files, own), str(field), marks)
        return kind.contents_of(table, request)
    groups: dict[object, _Group] = {}
    for position, file in enumerate(source.files):
        split = split_of.get(id(file))
        groups.setdefault(position if by_file else split, _Group([], split)).files.append(file)
    return _read_groups(kind, source, list(groups.values()), own, by_file=by_file)


def _without_split_field(request: Request) -> Request:
    """What to ask of the format, which knows nothing of that field."""
    field, columns, schema = request.split_field, request.columns, request.schema
    if isinstance(schema, Struct) and schema.names and field in schema.names:
        members = {name: schema.members[name] for name in schema.names if name != field}
        schema = replace(schema, names=tuple(members), children=tuple(members.values()))
    columns = [path for path in columns or () if path != (field,)] or None
    return replace(request, columns=columns, schema=schema)


def _read_groups(
    kind: SourceFormat, source: Source, groups: list[_Group], request: Request, *, by_file: bool
) -> Contents:
    pads = by_file or kind.fills_gaps
    if by_file:
        request = replace(request, columns=None)  # some of which a file may lack

    def read(position: int, progress: Progress) -> Contents:
        group = groups[position]
        contents = kind.read(
            replace(source, files=group.files), replace(request, progress=progress)
        )
        flow = as_flow(contents.stream)
        if request.split_field is not None:
            flow = marked_flow(flow, request.split_field, group.split)
        return replace(contents, stream=flow)

    shares = _shares(request.progress, [sum(file.size for file in g.files) for g in groups])
    read_once = cache(lambda position: read(position, shares[position]))
    # An open stream holds a batch. Splits are few, but each file is opened again in its turn.
    survey = partial(read, progress=ignore_progress) if by_file else read_once
    bounds, attrs = [], []
    for position in range(len(groups)):
        contents = survey(position)
        flow = as_flow(contents.stream)
        bounds.append((flow.narrowest, flow.widest))
        attrs += [contents.attrs] if contents.attrs else []
    names = _all_names([widest for _, widest in bounds], request.split_field) if pads else None
    narrowest, widest = (_join(nodes, names, groups) for nodes in zip(*bounds, strict=True))

    def batches() -> Iterator[Batch]:
        for position in range(len(groups)):
            contents = read(position, shares[position]) if by_file else read_once(position)
            for batch in as_flow(contents.stream).batches:
                node, column = _padded(batch, names)
                joined = join(narrowest, node)
                yield joined, conform(column, node, joined)

    merged = agreed_attrs(attrs) if request.wants_attrs else None
    return Contents(Flow(batches(), narrowest, widest), merged)


def _shares(progress: Progress, sizes: list[int]) -> list[Progress]:
    """For each group, a function that reports its progress as a part of the whole."""
    done_by_group, whole = [0] * len(sizes), sum(sizes)
    done_in_all = 0

    def report(position: int, done: int, total: int | None) -> None:
        nonlocal done_in_all
        own = sizes[position] * done // total if total else 0
        done_in_all += own - done_by_group[position]
        done_by_group[position] = own
        progress(done_in_all, whole)

    return [partial(report, position) for position in range(len(sizes))]


def _all_names(nodes: list[Node], last: str | None) -> tuple[str, ...] | None:
    """The keys of all the dicts. None if the records are something else."""
    names: dict[str, None] = {}
    for node in nodes:
        if not isinstance(node, Struct) or node.names is None:
            return None
        names |= dict.fromkeys(node.names)
    return tuple(sorted(names, key=lambda name: name == last))


def _join(nodes: tuple[Node, ...], names: tuple[str, ...] | None, groups: list[_Group]) -> Node:
    joined: Node = Unknown()
    for node, group in zip(nodes, groups, strict=True):
        try:
            joined = join(joined, _padded((node, layout.empty(node)), names)[0])
        except Mismatch as mismatch:
            reason = f"it does not fit the files before it: {mismatch.to_error()}"
            if names is None and _keys(joined) != _keys(node):
                reason += f"; {JOIN_ADVICE}"
            raise SchemaError(reason, file=group.files[0].path) from None
    return joined


def _keys(node: Node) -> set[str]:
    return set(node.names or ()) if isinstance(node, Struct) else set()


def _padded(batch: Batch, names: tuple[str, ...] | None) -> Batch:
    """With those keys, and nulls for the ones that it lacks."""
    node, column = batch
    if names is None or not isinstance(node, Struct):
        return batch
    found = dict(
        zip(node.members, column.children if isinstance(column, Group) else (), strict=True)
    )
    nulls = layout.with_nulls(np.zeros(len(column), bool), blank(0))
    padded = Struct(names, tuple(node.members.get(name, _NULL) for name in names))
    return padded, Group(tuple(found.get(name, nulls) for name in names))
