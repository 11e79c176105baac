"""`snapshot info`."""

import json
import warnings
from dataclasses import dataclass
from typing import Any, TypeAlias

import click

import snapshot
from snapshot._api.read.snapshot import source_of
from snapshot._cli import options
from snapshot._cli.output import (
    format_bytes,
    format_count,
    format_time,
    json_option,
    print_facts,
    print_json,
    print_line,
    print_table,
)
from snapshot._display.spelling import spell_types
from snapshot._display.wording import format_path, format_ratio
from snapshot._formats import NATIVE
from snapshot._formats.base import Sizes
from snapshot._formats.native import UnfinishedRun, find_unfinished_run
from snapshot._formats.source import Source
from snapshot._jobs.cache import is_cache_root, list_entries
from snapshot._model.types import Field, Node, leaves
from snapshot._model.types.field_attrs import field_attrs
from snapshot._progress import progress_bar
from snapshot._storage import Folder, locate
from snapshot._text import shorten
from snapshot.errors import SnapshotError, UnfinalizedError

# Past this many shards, each field's size is estimated from so many of them.
MAX_MEASURED_SHARDS = 64
# TensorFlow stores no count that can be trusted, and counting reads the whole folder.
MAX_COUNTED_BYTES = 64 << 20
_MAX_SHOWN_ATTRS = 50
_MAX_VALUE_CHARACTERS = 100

# The cells that name an attribute, and its value.
_NamedValue: TypeAlias = tuple[list[str], Any]


@dataclass
class _Findings:
    source: Source
    sizes: Sizes | None = None
    num_records: int | None = None
    work: UnfinishedRun | None = None


@click.command()
@click.argument("path")
@json_option
@options.revision_option
@options.position_option
def info(path: str, as_json: bool, revision: int | str | None, drop_position: bool | None) -> None:
    """Show the schema, counts and sizes of the snapshot at PATH, or the entries of a cache root.

    For a snapshot that is not finalized, it shows the records written so far and exits 1. This
    does not check the data; `snapshot validate` does.
    """
    folder = locate(path)
    if is_cache_root(folder):
        _show_cache(folder, as_json)
        return
    try:
        snap = snapshot.open(folder, revision=revision, drop_position=drop_position)
    except UnfinalizedError:
        snap = snapshot.open(
            folder, revision=revision, drop_position=drop_position, allow_unfinalized=True
        )
    with snap:
        found = _Findings(source_of(snap))
        try:
            _measure(found, folder)
        except SnapshotError:
            _show(found, as_json)  # what the metadata tells is of most use when shards are damaged
            raise
        _show(found, as_json)
    if not snap.metadata.finalized:
        reason = "the snapshot is not finalized: its writer is still running or was interrupted"
        raise UnfinalizedError(reason, file=folder.path)


def _measure(found: _Findings, folder: Folder) -> None:
    source = found.source
    if source.stored.format == NATIVE:
        found.num_records = len(source)
        found.work = (
            _find_work(folder, source.threads) if source.stored.metadata.finalized else None
        )
    with progress_bar("Measuring"):
        found.sizes = source.stored.sizes(MAX_MEASURED_SHARDS)
        if found.sizes.stored_bytes <= MAX_COUNTED_BYTES or not source.stored.metadata.finalized:
            found.num_records = len(source)


def _find_work(folder: Folder, threads: int) -> UnfinishedRun | None:
    try:
        return find_unfinished_run(folder, threads)
    except SnapshotError as error:
        warnings.warn(f"cannot read the write in progress: {error}", stacklevel=1)
        return None


def _show(found: _Findings, as_json: bool) -> None:
    if as_json:
        print_json(_as_json(found))
        return
    print_facts(_facts(found))
    _print_fields(found.source.root, found.sizes)
    _print_attrs(["field", "attribute"], _named_field_attrs(found.source.root))
    _print_attrs(
        ["attribute"], [([key], value) for key, value in found.source.stored.attrs.items()]
    )


def _as_json(found: _Findings) -> dict[str, Any]:
    source, sizes = found.source, found.sizes
    fields = []
    types = dict(spell_types(source.root))
    for path, node in leaves(source.root):
        stored, raw = sizes.fields.get(path, (None, None)) if sizes else (None, None)
        fields.append(
            {
                "path": path,
                "type": types[path],
                "dtype": node.dtype if isinstance(node, Field) else None,
                "shape": node.shape if isinstance(node, Field) else None,
                "stored_bytes": stored,
                "raw_bytes": raw,
            }
        )
    return {
        "path": source.stored.path,
        "format": source.stored.format,
        "finalized": source.stored.metadata.finalized,
        "num_records": found.num_records,
        "revision": source.stored.revision,
        "num_deleted": sizes and sizes.num_deleted,
        "num_shards": sizes and sizes.num_shards,
        "stored_bytes": sizes and sizes.stored_bytes,
        "in_progress": found.work and vars(found.work),
        "metadata": vars(source.stored.metadata),
        "attrs": source.stored.attrs,
        "field_attrs": [
            {"path": path, "attrs": attrs} for path, attrs in field_attrs(source.root).items()
        ],
        "field_sizes_estimated": bool(sizes and sizes.is_estimate),
        "fields": fields,
    }


def _facts(found: _Findings) -> list[tuple[str, str]]:
    source, sizes, work, metadata = (
        found.source,
        found.sizes,
        found.work,
        found.source.stored.metadata,
    )
    facts = {
        "path": source.stored.path,
        "format": f"{source.stored.format}, version {metadata.version}",
        "state": "finalized" if metadata.finalized else "not finalized",
        "records": _describe_count(found),
        "deleted": sizes
        and sizes.num_deleted
        and f"{format_count(sizes.num_deleted, 'record')}, until `snapshot compact`",
        "revision": source.stored.revision,
        "in progress": work
        and f"{work.mode}, with {format_count(work.num_records, 'record')} written so far",
        "size": sizes
        and f"{format_bytes(sizes.stored_bytes)} in {format_count(sizes.num_shards, 'shard')}",
        "created": metadata.creation_timestamp and format_time(metadata.creation_timestamp / 1e6),
        "run": shorten(metadata.run_id, _MAX_VALUE_CHARACTERS),
        "graph hash": shorten(metadata.graph_hash, _MAX_VALUE_CHARACTERS),
    }
    return [(label, str(value)) for label, value in facts.items() if value]


def _describe_count(found: _Findings) -> str:
    metadata = found.source.stored.metadata
    if found.num_records is not None:
        return f"{found.num_records:,}" + ("" if metadata.finalized else " written so far")
    claim = f"{metadata.num_elements:,} claimed" if metadata.num_elements > 0 else "not stored"
    return f"{claim}; `snapshot validate` counts them"


def _print_fields(root: Node, sizes: Sizes | None) -> None:
    fields = dict(spell_types(root))
    if not fields:
        return
    header = ["field", "type"]
    rows = [
        [format_path(path), shorten(kind, _MAX_VALUE_CHARACTERS)] for path, kind in fields.items()
    ]
    if sizes and sizes.fields:
        header += ["stored", "raw", "ratio"]
        for row, path in zip(rows, fields, strict=True):
            stored, raw = sizes.fields.get(path, (0, 0))
            row += [format_bytes(stored), format_bytes(raw), format_ratio(raw, stored)]
    print_line()
    print_table(header, rows, "<<>>>")
    if sizes and sizes.is_estimate:
        print_line("The sizes of the fields are estimated from a sample.")


def _named_field_attrs(root: Node) -> list[_NamedValue]:
    return [
        ([format_path(path), key], value)
        for path, attrs in field_attrs(root).items()
        for key, value in attrs.items()
    ]


def _print_attrs(header: list[str], attrs: list[_NamedValue]) -> None:
    if not attrs:
        return
    rows = [
        [
            *map(shorten, names),
            shorten(json.dumps(value, ensure_ascii=False), _MAX_VALUE_CHARACTERS),
        ]
        for names, value in attrs[:_MAX_SHOWN_ATTRS]
    ]
    print_line()
    print_table([*header, "value"], rows)
    if len(attrs) > len(rows):
        print_line(f"and {len(attrs) - len(rows):,} more; --json shows them all")


def _show_cache(folder: Folder, as_json: bool) -> None:
    entries = list_entries(folder)
    if as_json:
        names = ("fingerprint", "key", "num_records", "size_bytes", "last_used")
        listed = [{name: getattr(entry, name) for name in names} for entry in entries]
        print_json({"path": folder.path, "format": "cache", "entries": listed})
        return
    size = format_bytes(sum(entry.size_bytes for entry in entries))
    total = f"{size} in {format_count(len(entries), 'entry', 'entries')}"
    print_facts([("path", folder.path), ("format", "cache"), ("size", total)])
    rows = [
        [
            entry.fingerprint,
            shorten(entry.key),
            "unfinished" if entry.num_records is None else f"{entry.num_records:,}",
            format_bytes(entry.size_bytes),
            format_time(entry.last_used),
        ]
        for entry in entries
    ]
    if rows:
        print_line()
        print_table(["fingerprint", "key", "records", "size", "last used"], rows, "<<>>")
