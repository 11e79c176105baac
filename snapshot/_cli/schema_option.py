"""`--schema`: a snapshot whose schema to use, or JSON with types as `snapshot info` spells them."""

import json
import re
from typing import Any

import click

import snapshot
from snapshot._storage import locate
from snapshot._text import quote

_MAX_FILE_BYTES = 16 << 20
_TYPE = re.compile(r"(?P<dtype>.+?)(\[(?P<shape>[\d?, ]+|\.\.\.)\])?(?P<null> or null)?")


def _schema(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    document: str | bytes = text
    if not text.lstrip().startswith(("{", "[")):
        place = locate(text)
        if (entry := place.stat()) is None:
            example = '{"id": "text", "vector": "float32[3]"}'
            reason = f"{quote(text)} is no file or snapshot, and no JSON such as {example}"
            raise click.BadParameter(reason)
        if entry.is_folder:
            with snapshot.open(place) as snap:
                return snap.schema
        folder, name = place.split()
        document = folder.read(name, _MAX_FILE_BYTES)
    try:
        return snapshot.Schema(_structure(json.loads(document)))
    except json.JSONDecodeError as error:
        raise click.BadParameter(f"it is not JSON: {error}") from None
    except (TypeError, ValueError, RecursionError) as error:
        raise click.BadParameter(str(error)) from None


def _structure(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _structure(member) for name, member in value.items()}
    if isinstance(value, list):
        return list(map(_structure, value))
    if not (isinstance(value, str) and (match := _TYPE.fullmatch(value.strip()))):
        raise TypeError(f"a type is text such as 'float32[?, 3] or null', not {quote(value)}")
    return snapshot.Field(match["dtype"], _shape(match["shape"]), nullable=bool(match["null"]))


def _shape(text: str | None) -> list[int | None] | None:
    if text == "...":
        return None
    sizes = text.split(",") if text else []
    return [None if size.strip() == "?" else int(size) for size in sizes]


schema_option = click.option(
    "--schema",
    metavar="JSON|PATH",
    callback=_schema,
    help='The records\' type, as in {"id": "text", "vector": "float32[3]"}; or a file of that, '
    "or a snapshot whose schema to use.",
)
