"""A snapshot or a view in a few lines of plain text."""

from itertools import islice

from snapshot._display.wording import format_count
from snapshot._formats import NATIVE
from snapshot._formats.source import Source
from snapshot._model.types import describe, leaves
from snapshot._text import escape, shorten

_MAX_SHOWN_FIELDS = 20


def name_origin(source: Source, first: str) -> str:
    """Where the records come from, given the name of the first stored snapshot."""
    if source.is_whole:
        return first
    others = len({stored.path for stored in source.all_stored}) - 1
    return f"view of {first}" + (f" and {format_count(others, 'other')}" if others else "")


def summarize(source: Source) -> str:
    stored = source.stored
    # Counting the records of a TensorFlow folder can take a pass over it.
    count = len(source) if stored.format == NATIVE else source.metadata.num_elements
    is_known = count > 0 or stored.format == NATIVE or count != stored.metadata.num_elements
    size = f"{count:,} records" if is_known else stored.format
    found = leaves(source.root)
    fields = [
        f"  {escape(shorten('/'.join(map(str, path)))) or 'record'}: {describe(node)}"
        for path, node in islice(found, _MAX_SHOWN_FIELDS)
    ]
    if left_out := sum(1 for _ in found):
        fields.append(f"  and {left_out:,} more fields")
    return "\n".join([f"<Snapshot {name_origin(source, repr(stored.path))}: {size}", *fields]) + ">"
