"""Types and values as one line of printable text, at a cost that does not depend on their size."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from snapshot._display.excerpts import as_flat, first_items, is_string
from snapshot._display.labels import is_label, spell_label
from snapshot._display.wording import format_bytes, format_count
from snapshot._formats.source import FlatTensor
from snapshot._model.types import Field, ListOf, Node, Struct, Unknown, describe, with_nullable
from snapshot._model.types.dtypes import DType
from snapshot._model.types.mismatch import Path
from snapshot._text import quote

_EPOCH = np.datetime64(0, "s")
_MAX_SPELLED_MEMBERS = 20


class Spelling(NamedTuple):
    text: str
    extent: str = ""  # the shape or length of a value that was cut short


def spell(node: Node, value: Any, limit: int) -> Spelling:
    """The value as Python would write it, cut after about `limit` characters."""
    text = ""
    for word in _words(node, value, limit):
        if len(text) + len(word) > limit:
            if word.startswith(("'", '"', "b'", 'b"')):  # half a number would mislead
                text += word[: limit - len(text)]
            elif not text:
                return Spelling(word)
            elif not text.endswith((" ", "[", "(", "{", "=")):
                text += ", "
            return Spelling(f"{text}...", extent(node, value))
        text += word
    return Spelling(text)


def extent(node: Node, value: Any) -> str:
    if isinstance(value, str):
        return format_count(len(value), "character")
    if isinstance(value, bytes):
        return format_bytes(len(value))
    if isinstance(value, FlatTensor) and is_string(node):
        return format_bytes(value.shape[0])
    if isinstance(value, np.ndarray | FlatTensor):
        return f"shape {value.shape}"
    return format_count(len(value), "item") if isinstance(value, list) else ""


def spell_types(node: Node, path: Path = ()) -> Iterator[tuple[Path, str]]:
    """The type of each of `leaves(node)`. A field within something that may be null may be too."""
    if isinstance(node, Struct):
        for key, member in node.members.items():
            member = with_nullable(member, member.nullable or node.nullable)
            yield from spell_types(member, (*path, key))
    elif path or node != Unknown():
        yield path, _spell_type(node)


def _spell_type(node: Node) -> str:
    """As `describe` does, and also what the dicts and tuples in a list hold."""
    if isinstance(node, ListOf):
        item = _spell_type(node.item)
        text = f"list of ({item})" if node.item.nullable else f"list of {item}"
    elif isinstance(node, Struct):
        members = [
            _spell_type(member) if node.names is None else f"{quote(key)}: {_spell_type(member)}"
            for key, member in islice(node.members.items(), _MAX_SPELLED_MEMBERS)
        ]
        text = ", ".join(members + ["..."] * (len(node.children) > len(members)))
        text = f"({text})" if node.names is None else f"{{{text}}}"
    else:
        return describe(node)
    return f"{text} or null" if node.nullable else text


def spell_item(item: Any, dtype: DType) -> str:
    """A number, time or decimal, with the fewest digits that tell it from its neighbours."""
    if dtype.kind in ("datetime", "timedelta", "time") and np.isnat(item):
        return "NaT"
    if dtype.kind == "datetime":
        return str(np.datetime_as_string(item, timezone="UTC" if dtype.zone else "naive"))
    if dtype.kind == "time":
        return str(_EPOCH + item).removeprefix("1970-01-01T")
    return f"{item:f}" if dtype.kind == "decimal" else str(item)


def string_start(value: Any, dtype: DType, count: int) -> str | bytes:
    """At least the first `count` characters or bytes."""
    if not isinstance(value, FlatTensor):
        start: str | bytes = value[:count]
        return start
    data = first_items(value, 4 * count).tobytes()
    return data if dtype.kind == "bytes" else codecs.utf_8_decode(data, "replace", False)[0]


def _words(node: Node, value: Any, limit: int) -> Iterator[str]:
    if value is None:
        yield "None"
    elif isinstance(node, Struct) and node.names is None:
        members = (_words(node.children[n], member, limit) for n, member in enumerate(value))
        yield from _listed("(", members, ",)" if len(value) == 1 else ")")
    elif isinstance(node, Struct):
        pairs = (
            _named(f"{quote(key)}: ", member, value[key], limit)
            for key, member in node.members.items()
        )
        yield from _listed("{", pairs, "}")
    elif isinstance(node, ListOf):
        yield from _listed("[", (_words(node.item, item, limit) for item in value), "]")
    elif isinstance(node, Field):
        yield from _field_words(node, value, limit)


def _field_words(field: Field, value: Any, limit: int) -> Iterator[str]:
    if field.sparse:
        parts = {name: getattr(value, name) for name in ("indices", "values", "dense_shape")}
        named = (
            _named(f"{name}=", part, parts[name], limit)
            for name, part in zip(parts, field.parts, strict=True)
        )
        yield from _listed("Sparse(", named, ")")
    elif field.ragged_rank:
        yield from _ragged_rows(field, value, 0, range(len(value)), limit)
    elif is_string(field) or isinstance(value, str | bytes):
        yield _item_word(value, field, limit)
    else:
        tensor = as_flat(value)
        items = (_item_word(item, field, limit) for item in first_items(tensor, limit + 1))
        yield from _nested(tensor.shape, items)


def _item_word(item: Any, field: Field, limit: int) -> str:
    if field.item.kind in ("text", "bytes"):
        return repr(string_start(item, field.item, limit))
    return spell_label(field, int(item)) if is_label(field) else spell_item(item, field.item)


def _nested(shape: tuple[int, ...], items: Iterator[str]) -> Iterator[str]:
    if shape:
        yield from _listed("[", (_nested(shape[1:], items) for _ in range(shape[0])), "]")
    else:
        yield next(items)


def _ragged_rows(field: Field, ragged: Any, level: int, rows: range, limit: int) -> Iterator[str]:
    if level == field.ragged_rank:
        return _field_words(field.parts[0], ragged.flat_values[rows.start : rows.stop], limit)
    splits = ragged.nested_row_splits[level]
    spans = (range(splits[row], splits[row + 1]) for row in rows)
    return _listed("[", (_ragged_rows(field, ragged, level + 1, s, limit) for s in spans), "]")


def _named(label: str, node: Node, value: Any, limit: int) -> Iterator[str]:
    yield label
    yield from _words(node, value, limit)


def _listed(opening: str, members: Iterable[Iterator[str]], closing: str) -> Iterator[str]:
    yield opening
    for position, words in enumerate(members):
        if position:
            yield ", "
        yield from words
    yield closing
