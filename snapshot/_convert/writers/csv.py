"""A stream of scalar fields as CSV.

The cells are joined here, since pyarrow's writer would make an integer of `1.0`, and of a lone
null an empty line, which readers skip.
"""

import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from snapshot._arrow import Exporter
from snapshot._convert.flows import Flow, as_flow
from snapshot._convert.tables import Table
from snapshot._convert.text.formulas import escape_formulas
from snapshot._convert.writers.base import FileWriter, Settings, TargetFormat
from snapshot._convert.writers.flat import Flattener, Leaf, refusal
from snapshot._convert.writers.text_files import COMPRESSIONS, SUFFIXES, compressing
from snapshot._model.columns import Group
from snapshot._model.types import Field, Struct, describe
from snapshot._text import quote

_NAME = "CSV"
_PIECE_BYTES = 1 << 20
_DELIMITERS = {"csv": ",", "tsv": "\t", "tab": "\t", "psv": "|"}
_TEXT = pa.large_string()


def _encode(stream: Table | Flow, settings: Settings) -> Iterator[FileWriter]:
    flattener = Flattener(as_flow(stream), _NAME, _cell_type, has_nulls=True)
    yield partial(_write, flattener, settings)


FORMAT = TargetFormat(_encode, COMPRESSIONS, SUFFIXES, options=("escape_formulas",))


def _cell_type(leaf: Leaf) -> Field:
    field, dtype = leaf.field, leaf.field.item
    if field.shape != ():
        raise refusal(leaf.path, _NAME, f"{describe(field)}, only scalars", "use Parquet")
    if dtype.kind == "bytes":
        raise refusal(leaf.path, _NAME, "bytes", "cast it to text")
    if dtype.kind in ("complex", "timedelta"):
        raise refusal(leaf.path, _NAME, dtype.name, "store it as real numbers or text")
    return Field("float32") if dtype.kind == "float" and dtype.numpy.itemsize < 4 else field


def _write(flattener: Flattener, settings: Settings, sink: Any) -> int:
    names = tuple(leaf.name for leaf in flattener.leaves)
    fields = tuple(replace(leaf.field, nullable=True) for leaf in flattener.leaves)
    exporter, lines = Exporter(Struct(names, fields)), _Lines(settings)
    count = 0
    with compressing(sink, settings.compression) as stream:
        stream.write(lines.of({name: pa.array([name], _TEXT) for name in names}))
        for columns in flattener.pieces(_PIECE_BYTES):
            batch = exporter.batch(Group(tuple(columns)))
            stream.write(lines.of(dict(zip(names, batch.columns, strict=True))))
            count += len(batch)
    lines.warn_of_formulas()
    return count


class _Lines:
    def __init__(self, settings: Settings) -> None:
        extension = re.search(r"\.(csv|tsv|tab|psv)(\.\w+)?$", settings.name)
        self._delimiter = _DELIMITERS[extension[1] if extension else "csv"]
        self._escapes = settings.escape_formulas
        self._first_escaped: str | None = None

    def of(self, columns: dict[str, Any]) -> Any:
        cells = [self._cells(name, values) for name, values in columns.items()]
        if all(column.null_count for column in cells):
            _mark_empty_rows(cells, [values.type for values in columns.values()])
        lines = _joined(_joined(*cells, between=self._delimiter), "\n")
        return lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()]

    def warn_of_formulas(self) -> None:
        if self._first_escaped is not None:
            warnings.warn(
                f"column {quote(self._first_escaped)} has text that a spreadsheet would run as a "
                "formula, so such text got an apostrophe before it; read it back with "
                "unescape_formulas=True (--unescape-formulas), or write it as it is with "
                "escape_formulas=False (--no-escape-formulas)",
                stacklevel=2,
            )

    def _cells(self, name: str, values: Any) -> Any:
        if values.type == _TEXT:
            return self._quoted(name, values)
        if pa.types.is_timestamp(values.type) and values.type.tz:
            values = values.cast(pa.timestamp(values.type.unit, "UTC"))
        if pa.types.is_floating(values.type):
            return pc.replace_substring_regex(values.cast(_TEXT), r"^(-?\d+)$", r"\1.0")
        return values.cast(_TEXT)

    def _quoted(self, name: str, texts: Any) -> Any:
        safe = escape_formulas(texts) if self._escapes else texts
        if self._first_escaped is None and not safe.equals(texts):
            self._first_escaped = name
        quoted = _joined('"', pc.replace_substring(safe, '"', '""'), '"')
        return pc.if_else(texts.is_valid(), quoted, None)


def _mark_empty_rows(cells: list[Any], types: list[Any]) -> None:
    """Readers skip a row with nothing in it. Among numbers, `""` is a null as well."""
    typed = [position for position, kind in enumerate(types) if kind != _TEXT]
    if typed or len(cells) == 1:
        position = typed[0] if typed else 0
        is_empty = reduce(pc.and_, (column.is_null() for column in cells))
        cells[position] = pc.if_else(is_empty, pa.scalar('""', _TEXT), cells[position])


def _joined(*parts: Any, between: str = "") -> Any:
    """For each row, its texts end to end. A null counts as empty."""
    texts = [pa.scalar(p, _TEXT) if isinstance(p, str) else p for p in (*parts, between)]
    return pc.binary_join_element_wise(*texts, null_handling="replace")
