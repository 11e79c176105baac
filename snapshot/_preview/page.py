"""Laying out the page and its short form."""

import json
import re
from dataclasses import dataclass
from itertools import islice
from typing import Any

from snapshot._display.spelling import extent, spell, spell_types
from snapshot._display.summary import name_origin
from snapshot._display.wording import (
    format_bytes,
    format_count,
    format_path,
    format_ratio,
    format_time,
)
from snapshot._formats.source import Source
from snapshot._model.types import Field
from snapshot._model.types.field_attrs import field_attrs
from snapshot._model.types.mismatch import Path
from snapshot._preview import style
from snapshot._preview.distributions import describe_values
from snapshot._preview.figures import draw_distribution, draw_meter, draw_thumbnail, format_share
from snapshot._preview.images import Gallery, holds_images, make_gallery
from snapshot._preview.markup import Markup, join, tag
from snapshot._preview.sampling import FieldSample, Sample, take_sample
from snapshot._text import shorten

# Even if escaping failed, the page could run nothing and fetch nothing.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
# Notebooks would typeset stored text between dollar signs.
_ROOT = "div.snapshot-preview.tex2jax_ignore.mathjax_ignore"
_MAX_ATTRS = 50
_MAX_VALUE_CHARACTERS = 200


@dataclass(frozen=True)
class _Limits:
    charted_fields: int
    listed_fields: int  # beyond those
    records: int
    cell_characters: int
    thumbnails: int  # of one field's sample
    total_thumbnails: int
    sample_bytes: int


_PAGE = _Limits(
    charted_fields=40,
    listed_fields=500,
    records=10,
    cell_characters=90,
    thumbnails=20,
    total_thumbnails=60,
    sample_bytes=32 << 20,
)
_FRAGMENT = _Limits(
    charted_fields=8,
    listed_fields=0,
    records=3,
    cell_characters=60,
    thumbnails=8,
    total_thumbnails=16,
    sample_bytes=8 << 20,
)


def document(source: Source) -> str:
    report = _Report(source, _PAGE)
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", report.name),
        tag("style", Markup(style.COMMON + style.PAGE)),
    )
    body = tag(
        _ROOT,
        tag("header", tag("h1", report.name), tag("p.sp-muted", source.stored.path)),
        report.figures(),
        _section("Fields", report.sampling_note(), report.fields()),
        _section("First records", "", report.records()),
        _section("Attributes of fields", "", report.field_attrs()),
        _section("Attributes", "", report.attrs()),
        _section("Metadata", "", report.metadata()),
    )
    return f"<!doctype html>\n{tag('html', head, tag('body', body), lang='en')}\n"


def fragment(source: Source) -> str:
    report = _Report(source, _FRAGMENT)
    facts = [f"{value} {label}" for label, value in report.totals().items()]
    return str(
        tag(
            f"{_ROOT}.sp-short",
            tag("style", Markup(style.COMMON)),
            tag("p", tag("b", report.name), " ", tag("span.sp-muted", " · ".join(facts))),
            report.fields(),
            report.records(),
            tag("p.sp-muted", report.sampling_note()),
        )
    )


def _section(title: str, note: str, body: Markup) -> str:
    heading = tag("div.sp-heading", tag("h2", title), tag("span.sp-muted", note))
    return body and tag("section", heading, body)


def _table(header: list[str], rows: list[list[str]], kind: str = "") -> Markup:
    head = tag("thead", tag("tr", *(tag("th", name) for name in header))) if header else ""
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div.sp-card", tag(f"table{kind}", head, body)) if rows else Markup()


class _Report:
    """The parts of the page, from one sample."""

    def __init__(self, source: Source, limits: _Limits) -> None:
        self._source, self._limits = source, limits
        self._types = {p: shorten(t, _MAX_VALUE_CHARACTERS) for p, t in spell_types(source.root)}
        self._sample: Sample = take_sample(
            source,
            max_fields=limits.charted_fields,
            num_first=limits.records,
            max_bytes=limits.sample_bytes,
        )
        self._galleries = self._make_galleries()
        folder = re.split(r"[/\\]", source.stored.path.rstrip("/\\"))[-1]
        self.name = name_origin(source, shorten(folder))

    def _make_galleries(self) -> dict[Path, tuple[Gallery, Gallery]]:
        """Of each field's sample and of its first values, if it holds images."""
        limits, galleries = self._limits, {}
        pictured = [f for f in self._sample.fields if holds_images(f.node, f.values or [])]
        for field in pictured:
            count = max(limits.total_thumbnails // len(pictured), 1)
            max_bytes = limits.sample_bytes // len(pictured)
            galleries[field.path] = (
                make_gallery(
                    field.node, field.values or [], min(count, limits.thumbnails), max_bytes
                ),
                make_gallery(field.node, field.first_values or [], count, max_bytes),
            )
        return galleries

    def totals(self) -> dict[str, str]:
        sample, metadata = self._sample, self._source.metadata
        totals = {}
        if sample.num_records is not None:
            noun = "record" if sample.num_records == 1 else "records"
            totals[noun if metadata.finalized else f"{noun} so far"] = f"{sample.num_records:,}"
        elif metadata.num_elements > 0:
            totals["records claimed"] = f"{metadata.num_elements:,}"
        totals["field" if len(self._types) == 1 else "fields"] = f"{len(self._types):,}"
        if not self._source.is_whole:
            return totals  # the sizes are those of other records
        totals["on disk"] = format_bytes(sample.sizes.stored_bytes)
        stored, raw = (sum(pair[n] for pair in sample.sizes.fields.values()) for n in (0, 1))
        if stored and raw:
            totals["compression"] = format_ratio(raw, stored)
        totals["shard" if sample.sizes.num_shards == 1 else "shards"] = (
            f"{sample.sizes.num_shards:,}"
        )
        return totals

    def figures(self) -> Markup:
        tiles = (tag("div", tag("b", v), tag("span", label)) for label, v in self.totals().items())
        return tag("div.sp-totals.sp-card", *tiles)

    def sampling_note(self) -> str:
        sample = self._sample
        count = max((len(field.values or ()) for field in sample.fields), default=0)
        if not count:
            return ""
        if all(len(field.values or ()) == sample.num_records for field in sample.fields):
            note = "Charts cover every record."
        elif sample.is_spread:
            note = f"Charts cover a sample of up to {format_count(count, 'record')}."
        else:
            note = f"Charts cover the first {format_count(count, 'record')}."
        shows_estimates = sample.sizes.is_estimate and self._source.is_whole
        return f"{note} Sizes of fields are estimates." if shows_estimates else note

    def fields(self) -> Markup:
        charted = [self._field(field) for field in self._sample.fields]
        listed = islice(self._types, len(charted), len(charted) + self._limits.listed_fields)
        rows = list(map(self._field_row, listed))
        header = ["field", "type", "stored", "raw", "ratio"][: len(rows[0]) if rows else 0]
        left_out = len(self._types) - len(charted) - len(rows)
        return join(
            tag("div.sp-card", *charted) if charted else "",
            _table(header, rows),
            tag("p.sp-muted", f"and {format_count(left_out, 'more field')}") if left_out else "",
        )

    def _size_of(self, path: Path) -> tuple[int, int] | None:
        if not self._source.is_whole:
            return None
        return self._sample.sizes.fields.get(self._source.stored_path(path))

    def _field_row(self, path: Path) -> list[str]:
        row = [format_path(path), tag("code", self._types[path])]
        if self._sample.sizes.fields and self._source.is_whole:
            stored, raw = self._size_of(path) or (0, 0)
            row += [format_bytes(stored), format_bytes(raw), format_ratio(raw, stored)]
        return row

    def _field(self, field: FieldSample) -> Markup:
        about = [tag("h3", format_path(field.path)), tag("code.sp-type", self._types[field.path])]
        if size := self._size_of(field.path):
            stored, raw = size
            meter = draw_meter(stored / max(self._sample.sizes.stored_bytes, 1))
            about.append(tag("div", meter, title="share of the bytes on disk"))
            sizes = [f"{format_bytes(stored)} stored", f"{format_bytes(raw)} raw"]
            sizes += [format_ratio(raw, stored)] if stored else []
            about.append(tag("p.sp-muted", " · ".join(sizes)))
        if field.values is None:
            shown = [tag("p.sp-muted", "The values are too large to sample.")]
        else:
            if num_nulls := sum(value is None for value in field.values):
                about.append(
                    tag("p.sp-muted", f"{format_share(num_nulls, len(field.values))} null")
                )
            charts = map(draw_distribution, describe_values(field.node, field.values))
            shown = [self._gallery(field), *charts]
        return tag("div.sp-field", tag("div.sp-about", *about), tag("div.sp-shown", *shown))

    def _gallery(self, field: FieldSample) -> Markup:
        if field.path not in self._galleries:
            return Markup()
        gallery, _ = self._galleries[field.path]
        images = (
            draw_thumbnail(thumbnail, f"record {self._sample.indices[position]:,}")
            for position, thumbnail in gallery.thumbnails.items()
        )
        caption = tag("figcaption", tag("b", "images"), " ", tag("span", gallery.note))
        return tag("figure.sp-gallery", caption, tag("div", *images))

    def records(self) -> Markup:
        fields = self._sample.fields
        count = max((len(field.first_values or ()) for field in fields), default=0)
        rows = [[str(n), *(self._cell(field, n) for field in fields)] for n in range(count)]
        return _table(["#", *(format_path(field.path) for field in fields)], rows, ".sp-records")

    def _cell(self, field: FieldSample, index: int) -> Markup:
        if field.first_values is None:
            return tag("span.sp-muted", "too large")
        value = field.first_values[index]
        galleries = self._galleries.get(field.path)
        if thumbnail := galleries and galleries[1].thumbnails.get(index):
            shown = draw_thumbnail(thumbnail, f"record {index}")
            if isinstance(field.node, Field) and field.node.fixed_shape:
                return shown
            return join(shown, " ", tag("span.sp-muted", extent(field.node, value)))
        text, size = spell(field.node, value, self._limits.cell_characters)
        shown = tag("code.sp-muted" if value is None else "code", text)
        return tag(
            "div.sp-long" if len(text) > 30 else "div", shown, " ", tag("span.sp-muted", size)
        )

    def attrs(self) -> Markup:
        return _attrs_table([(shorten(key), value) for key, value in self._source.attrs.items()])

    def field_attrs(self) -> Markup:
        named = [
            (f"{format_path(path)}: {shorten(key)}", value)
            for path, attrs in field_attrs(self._source.root).items()
            for key, value in attrs.items()
        ]
        return _attrs_table(named)

    def metadata(self) -> Markup:
        metadata = self._source.metadata
        started = metadata.creation_timestamp
        facts = {
            "format": f"{self._source.stored.format}, version {metadata.version}",
            "state": "finalized" if metadata.finalized else "not finalized",
            "created": format_time(started / 1e6) if started else "",
            "run": metadata.run_id,
            "graph hash": metadata.graph_hash,
        }
        rows = [[k, shorten(v, _MAX_VALUE_CHARACTERS)] for k, v in facts.items() if v]
        return _table([], rows, ".sp-pairs")


def _attrs_table(attrs: list[tuple[str, Any]]) -> Markup:
    rows = [[name, _json(value)] for name, value in attrs[:_MAX_ATTRS]]
    if len(attrs) > len(rows):
        rows.append([f"and {len(attrs) - len(rows):,} more", ""])
    return _table([], rows, ".sp-pairs")


def _json(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return shorten(text, _MAX_VALUE_CHARACTERS)
