"""Thumbnails and distributions, drawn with HTML and inline SVG."""

import base64

from snapshot._preview.distributions import Distribution, Histogram, Tally
from snapshot._preview.encoded import Thumbnail
from snapshot._preview.markup import Markup, tag

_CHART_HEIGHT = 100
# The shortest bar, so that one value among thousands still shows.
_MIN_BAR_HEIGHT = 2
_MAX_LABELED_BARS = 12
_MAX_LABEL_CHARACTERS = 3
# Smaller images are enlarged without smoothing.
_MIN_SMOOTH_SIDE = 64


def draw_thumbnail(thumbnail: Thumbnail, title: str) -> Markup:
    data = base64.b64encode(thumbnail.data).decode()
    is_small = max(thumbnail.width, thumbnail.height) < _MIN_SMOOTH_SIDE
    source = f"data:image/{thumbnail.format.lower()};base64,{data}"
    return tag("img.sp-pixels" if is_small else "img", src=source, alt=title, title=title)


def draw_distribution(distribution: Distribution) -> Markup:
    body = _histogram(distribution) if isinstance(distribution, Histogram) else _tally(distribution)
    caption = tag("figcaption", tag("b", distribution.title), " ", tag("span", distribution.note))
    return tag("figure.sp-chart", caption, *body)


def draw_meter(share: float) -> Markup:
    return tag("span.sp-meter", tag("span", style=f"width:{100 * min(share, 1):.1f}%"))


def format_share(count: int, total: int) -> str:
    """Never 0% for some, nor 100% for not all."""
    percent = round(100 * count / total)
    if 0 < count < total and percent in (0, 100):
        return ">99%" if percent else "<1%"
    return f"{percent}%"


def _histogram(histogram: Histogram) -> list[Markup]:
    tallest, bars = max(count for _, count in histogram.bins), []
    for position, (name, count) in enumerate(histogram.bins):
        if count:
            height = max(round(_CHART_HEIGHT * count / tallest), _MIN_BAR_HEIGHT)
            place = {"x": 10 * position + 0.5, "y": _CHART_HEIGHT - height}
            title = tag("title", f"{name}: {count:,}")
            bars.append(tag("rect", title, **place, width=9, height=height))
    chart = tag(
        "svg",
        *bars,
        viewBox=f"0 0 {10 * len(histogram.bins)} {_CHART_HEIGHT}",
        preserveAspectRatio="none",
        role="img",
        aria_label=f"Histogram of {histogram.title}, from {histogram.low} to {histogram.high}",
    )
    names = [name for name, _ in histogram.bins]
    if len(names) <= _MAX_LABELED_BARS and max(map(len, names)) <= _MAX_LABEL_CHARACTERS:
        return [chart, tag("div.sp-axis.sp-each", *(tag("span", name) for name in names))]
    return [chart, tag("div.sp-axis", tag("span", histogram.low), tag("span", histogram.high))]


def _tally(tally: Tally) -> list[Markup]:
    return [
        tag(
            "div.sp-tally",
            tag("code", name, title=name),
            draw_meter(count / tally.total),
            tag("span", format_share(count, tally.total)),
        )
        for name, count in tally.common
    ]
