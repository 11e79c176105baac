"""Thumbnails of image-like tensors and of encoded images."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from snapshot._display.excerpts import as_flat, first_items
from snapshot._display.wording import format_number
from snapshot._formats.source import FlatTensor
from snapshot._model.types import Field, Node, is_numeric_tensor
from snapshot._model.types.dtypes import Array
from snapshot._preview import encoded
from snapshot._preview.encoded import MAX_SIDE, Thumbnail

_MIN_SIDE = 8
_MAX_ASPECT = 16
_MAX_SNIFFED_VALUES = 256
_MAX_TENSOR_SIDE = 1 << 16
# A larger image is thinned to some of its rows, and the others are never read.
_MAX_WHOLE_ITEMS = 1 << 20
_MAX_ENCODED_BYTES = 16 << 20


@dataclass(frozen=True)
class Gallery:
    """Thumbnails by the position of their value, and what a viewer should know about them."""

    thumbnails: dict[int, Thumbnail]
    note: str = ""


@dataclass(frozen=True)
class _Plane:
    """Where an image lies among a tensor's items."""

    first: int
    height: int
    width: int
    channels: int
    is_planar: bool  # channels first
    is_slice: bool

    @property
    def step(self) -> int:
        return -(-max(self.height, self.width) // MAX_SIDE)


def holds_images(node: Node, values: list[Any]) -> bool:
    """Whether at least half of the values, nulls aside, look like images."""
    values = [value for value in values[:_MAX_SNIFFED_VALUES] if value is not None]
    if is_numeric_tensor(node) and node.item.kind in ("bool", "int", "float"):
        count = sum(_find_plane(value.shape) is not None for value in values)
    elif isinstance(node, Field) and node.is_dense and node.item.kind == "bytes":
        count = sum(_format_of(_as_string(value)) is not None for value in values)
    else:
        return False
    return 0 < len(values) <= 2 * count


def make_gallery(node: Node, values: list[Any], max_count: int, max_bytes: int) -> Gallery:
    """Thumbnails for a field that `holds_images`, until `max_bytes` have been read."""
    if is_numeric_tensor(node):
        return _tensor_gallery(node, values, max_count, max_bytes)
    return _encoded_gallery(values, max_count, max_bytes)


def _tensor_gallery(field: Field, values: list[Any], max_count: int, max_bytes: int) -> Gallery:
    images: dict[int, Array] = {}
    is_sliced = False
    for position, value in enumerate(values):
        if len(images) == max_count or max_bytes <= 0:
            break
        if value is not None and (plane := _find_plane(value.shape)):
            images[position], num_read = _shrink(as_flat(value), plane)
            max_bytes -= num_read * field.item.numpy.itemsize
            is_sliced |= plane.is_slice
    if not images:
        return Gallery({})
    low, high, is_stretched = _levels(field, list(images.values()))
    thumbnails = {}
    for position, image in images.items():
        with np.errstate(all="ignore"):
            levels = np.nan_to_num((image / 2 - low / 2) / (high / 2 - low / 2)).clip(0, 1)
        thumbnails[position] = encoded.encode(np.rint(levels * 255).astype(np.uint8))
    notes = ["middle slices"] * is_sliced
    notes += [f"black is {format_number(low)}, white {format_number(high)}"] * is_stretched
    return Gallery(thumbnails, "; ".join(notes))


def _find_plane(shape: tuple[int, ...]) -> _Plane | None:
    """The last axes as an image, taken from the middle of any axes before them."""
    if len(shape) < 2 or 0 in shape:
        return None
    is_planar = False
    if len(shape) > 2 and shape[-1] in (1, 3, 4):
        *outer, height, width, channels = shape
    elif len(shape) > 2 and shape[-3] == 3:
        *outer, channels, height, width = shape
        is_planar = True
    else:
        *outer, height, width = shape
        channels = 1
    short, long = sorted((height, width))
    if short < _MIN_SIDE or long > min(_MAX_ASPECT * short, _MAX_TENSOR_SIDE):
        return None
    middle = sum(size // 2 * math.prod(outer[axis + 1 :]) for axis, size in enumerate(outer))
    first = middle * height * width * channels
    return _Plane(first, height, width, channels, is_planar, math.prod(outer) > 1)


def _shrink(tensor: FlatTensor, plane: _Plane) -> tuple[Array, int]:
    """The image as floats of shape (height, width, channels), and how many items that read."""
    height, width, step = plane.height, plane.width, plane.step
    layers, depth = (plane.channels, 1) if plane.is_planar else (1, plane.channels)
    row_items = width * depth

    def read_rows(layer: int, start: int, stop: int) -> Array:
        first = plane.first + layer * height * row_items
        items = tensor.read(first + start * row_items, first + stop * row_items)
        return _average(items.astype(np.float64).reshape(-1, width, depth), 1, step)

    if height * width * plane.channels <= _MAX_WHOLE_ITEMS:
        rows = range(height)
        image = [_average(read_rows(layer, 0, height), 0, step) for layer in range(layers)]
    else:
        rows = range(0, height, step)
        image = [np.vstack([read_rows(n, row, row + 1) for row in rows]) for n in range(layers)]
    return np.concatenate(image, axis=2), len(rows) * row_items * layers


def _average(image: Array, axis: int, step: int) -> Array:
    starts = np.arange(0, image.shape[axis], step)
    counts = np.diff(starts, append=image.shape[axis]).reshape(-1, *[1] * (2 - axis))
    with np.errstate(all="ignore"):
        means: Array = np.add.reduceat(image, starts, axis) / counts
    return means


def _levels(field: Field, images: list[Array]) -> tuple[float, float, bool]:
    """The values for black and white, and whether they are other than the usual ones."""
    values = np.concatenate([image[np.isfinite(image)] for image in images])
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    if low >= 0 and high <= 1 and (high > 0.25 or low == high):
        return 0, 1, field.item.kind == "int"
    if low >= 0 and high <= 255 and (high > 63 or low == high):
        return 0, 255, field.dtype != "uint8"
    return (low, high, True) if low < high else (min(low, 0), max(high, 0), True)


def _encoded_gallery(values: list[Any], max_count: int, max_bytes: int) -> Gallery:
    thumbnails: dict[int, Thumbnail] = {}
    formats, num_failed = set(), 0
    for position, value in enumerate(values):
        if len(thumbnails) + num_failed == max_count or max_bytes <= 0:
            break
        string = _as_string(value)
        if not (format := _format_of(string)):
            continue
        formats.add(format)
        thumbnail = None
        if string.size <= _MAX_ENCODED_BYTES:
            data = first_items(string, _MAX_ENCODED_BYTES).tobytes()
            thumbnail, num_pixels = encoded.shrink(data, format)
            max_bytes -= len(data) + num_pixels // 8  # decoding takes time too
        if thumbnail is None:
            num_failed += 1
        else:
            thumbnails[position] = thumbnail
    note = ", ".join(sorted(formats))
    if num_failed:
        note += f"; {num_failed} too large or damaged to show"
    return Gallery(thumbnails, note)


def _as_string(value: Any) -> FlatTensor:
    if isinstance(value, np.ndarray) and value.size:  # TFRecord features are lists of strings
        value = value.flat[0]
    if isinstance(value, FlatTensor):
        return value
    return as_flat(np.frombuffer(value if isinstance(value, bytes) else b"", np.uint8))


def _format_of(string: FlatTensor) -> str | None:
    return encoded.format_of(first_items(string, encoded.MAGIC_BYTES).tobytes())
