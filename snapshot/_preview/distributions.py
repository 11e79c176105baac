"""What a field's sampled values look like: histograms, and the most common values."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from snapshot._display.excerpts import as_flat, is_string
from snapshot._display.labels import is_label, spell_label
from snapshot._display.spelling import spell, spell_item
from snapshot._display.wording import format_count, format_number
from snapshot._formats.source import FlatTensor
from snapshot._model.types import Field, ListOf, Node
from snapshot._model.types.dtypes import Array, DType, dtype_of

MAX_BINS = 40
_MAX_ITEMS = 1 << 18
_MAX_STRINGS = 1 << 13
# A large tensor is sampled in this many runs, from its start to its end.
_RUNS = 8
_MAX_SHOWN_CATEGORIES = 5
_MAX_SHOWN_LABELS = 10
_MAX_CATEGORY_CHARACTERS = 40
_INT64 = dtype_of("int64")


@dataclass(frozen=True)
class Histogram:
    title: str
    low: str
    high: str
    bins: list[tuple[str, int]]  # each one's range, and its count
    note: str


@dataclass(frozen=True)
class Tally:
    title: str
    total: int
    common: list[tuple[str, int]]
    note: str = ""


Distribution: TypeAlias = Histogram | Tally


def describe_values(node: Node, values: list[Any]) -> Iterator[Distribution]:
    """The distributions of the values that are not null, and of their lengths if those vary."""
    values = [value for value in values if value is not None]
    if not values:
        return
    if isinstance(node, ListOf):
        yield from _numbers("length", np.array(list(map(len, values))), _INT64)
        items = (item for value in values for item in value[: _MAX_STRINGS // len(values) + 1])
        yield from islice(describe_values(node.item, list(items)), 1)
    elif is_string(node):
        yield from _strings(node, values)
    elif isinstance(node, Field):
        yield from _tensors(node, values)


def _tensors(field: Field, values: list[Any]) -> Iterator[Distribution]:
    if not field.is_dense:
        values = [value.values if field.sparse else value.flat_values for value in values]
    if field.item.is_string:
        values = [np.array(v, object) if isinstance(v, str | bytes) else v for v in values]
    tensors = list(map(as_flat, values))
    share = max((_MAX_STRINGS if field.item.is_string else _MAX_ITEMS) // len(tensors), 1)
    items = np.concatenate([run for tensor in tensors for run in _runs(tensor, share)])
    if field.item.kind in ("text", "bytes"):
        yield from islice(describe_values(Field(field.dtype), items.tolist()), 1)
    elif is_label(field):
        yield from _labels(field, items)
    else:
        yield from _numbers("values", items, field.item)
    if field.fixed_shape is None:
        is_vector = field.is_dense and field.shape == (None,)
        counts = np.array([tensor.size for tensor in tensors])
        yield from _numbers("length" if is_vector else "items per record", counts, _INT64)


def _runs(tensor: FlatTensor, count: int) -> Iterable[Array]:
    """About `count` of the items."""
    size = tensor.size
    if size <= count:
        return [tensor.read(0, size)]
    if size <= _MAX_ITEMS:
        # A step of the golden ratio falls in line with no row or channel.
        positions = (np.arange(count) * 0.6180339887498949 % 1 * size).astype(np.int64)
        return [tensor.read(0, size)[positions]]
    length = max(count // _RUNS, 1)
    starts = ((size - length) * (2 * run + 1) // (2 * _RUNS) for run in range(_RUNS))
    return [tensor.read(start, start + length) for start in starts]


def _strings(field: Field, values: list[Any]) -> Iterator[Distribution]:
    is_read = not isinstance(values[0], FlatTensor)
    counts = Counter(values) if is_read else None
    if counts and 2 * len(counts) <= len(values):
        common = counts.most_common(_MAX_SHOWN_CATEGORIES)
        spelled = [(spell(field, value, _MAX_CATEGORY_CHARACTERS).text, n) for value, n in common]
        yield Tally("most common", len(values), spelled, f"{len(counts):,} distinct")
        if max(map(len, counts)) <= _MAX_CATEGORY_CHARACTERS:
            return
    unit = "characters" if is_read and field.item.kind == "text" else "bytes"
    lengths = np.array([len(value) if is_read else value.size for value in values])
    yield from _numbers(f"length in {unit}", lengths, _INT64)


def _labels(field: Field, items: Array) -> Iterator[Distribution]:
    if counts := Counter(items.tolist()):
        common = counts.most_common(_MAX_SHOWN_LABELS)
        spelled = [(spell_label(field, label), count) for label, count in common]
        yield Tally("most common", len(items), spelled, f"{len(counts):,} distinct")


def _numbers(title: str, items: Array, dtype: DType) -> Iterator[Distribution]:
    if not len(items):
        return
    if dtype.kind == "bool":
        num_true = int(np.count_nonzero(items))
        yield Tally(title, len(items), [("True", num_true), ("False", len(items) - num_true)])
    elif dtype.kind == "int":
        integers = items.astype(np.uint64 if dtype.name == "uint64" else np.int64)
        yield _integer_histogram(title, integers, format_number, _moments(integers))
    elif dtype.kind in ("datetime", "timedelta", "time"):
        yield _time_histogram(title, items, dtype)
    else:
        with np.errstate(all="ignore"):
            floats = (np.abs(items) if dtype.kind == "complex" else items).astype(np.float64)
        yield _float_histogram("magnitude" if dtype.kind == "complex" else title, floats)


def _time_histogram(title: str, items: Array, dtype: DType) -> Distribution:
    def spell_time(count: int) -> str:
        return spell_item(np.array(count).astype(items.dtype)[()], dtype)

    times = items[~np.isnat(items)].astype(np.int64)
    if not len(times):
        return Tally(title, len(items), [("NaT", len(items))])
    note = f"{len(items) - len(times):,} NaT" if len(times) < len(items) else ""
    return _integer_histogram(title, times, spell_time, note)


def _integer_histogram(
    title: str, items: Array, label: Callable[[int], str], note: str
) -> Distribution:
    """Every bin spans the same whole number of values, or the bars would alternate in height."""
    low, high = int(items.min()), int(items.max())
    if low == high:
        return Tally(title, len(items), [(label(low), len(items))])
    width = (high - low) // MAX_BINS + 1
    distances = (items - items.min()).view(np.uint64)  # right even where the subtraction wraps
    counts = np.bincount((distances // np.uint64(width)).astype(np.int64)).tolist()
    spans = ((start, min(start + width - 1, high)) for start in range(low, high + 1, width))
    names = (label(a) if a == b else f"{label(a)} to {label(b)}" for a, b in spans)
    return Histogram(title, label(low), label(high), list(zip(names, counts, strict=True)), note)


def _float_histogram(title: str, items: Array) -> Distribution:
    finite = items[np.isfinite(items)]
    num_nan = int(np.isnan(items).sum())
    others = [("NaN", num_nan), ("infinite", len(items) - len(finite) - num_nan)]
    others = [(name, count) for name, count in others if count]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    half_span = high / 2 - low / 2  # the whole span can overflow
    if not half_span:
        constant = [(format_number(low), len(finite))] if len(finite) else []
        return Tally(title, len(items), constant + others)
    note = ", ".join([_moments(finite), *(format_count(n, name, name) for name, n in others)])
    if max(-low, high) < 2**53 and (finite == np.rint(finite)).all():
        return _integer_histogram(title, finite.astype(np.int64), format_number, note)
    places = ((finite / 2 - low / 2) / half_span * MAX_BINS).astype(np.int64)
    counts = np.bincount(places.clip(0, MAX_BINS - 1), minlength=MAX_BINS).tolist()
    shares = (n / MAX_BINS for n in range(MAX_BINS + 1))
    # Values that lie close together need more digits to tell the bins apart.
    digits = min(4 + max(int(math.log10(max(-low, high) / half_span)), 0), 17)
    edges = [format_number(low * (1 - share) + high * share, digits) for share in shares]
    bins = [(f"{edges[n]} to {edges[n + 1]}", count) for n, count in enumerate(counts)]
    return Histogram(title, edges[0], edges[-1], bins, note)


def _moments(items: Array) -> str:
    floats = items.astype(np.float64)
    scale = float(np.abs(floats).max()) or 1.0  # keeps the squares from overflowing
    mean, deviation = (floats / scale).mean() * scale, (floats / scale).std() * scale
    return f"mean {format_number(float(mean))}, sd {format_number(float(deviation))}"
