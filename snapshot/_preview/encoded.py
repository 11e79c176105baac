"""Encoded images, read and written with Pillow, which is loaded on use."""

import io
import warnings
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from snapshot._model.types.dtypes import Array

if TYPE_CHECKING:
    from PIL.Image import Image

MAX_SIDE = 128
MAGIC_BYTES = 16
# Only raster formats: SVG is a document, and stays bytes.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")
# A few bytes can claim billions of pixels.
_MAX_PIXELS = 40_000_000


@dataclass(frozen=True)
class Thumbnail:
    format: str  # as Pillow names it, and in lower case the media type
    data: bytes
    width: int
    height: int


def format_of(start: bytes) -> str | None:
    """The format of an image that starts with these bytes, even if the rest is damaged."""
    from PIL import Image

    Image.init()
    for format in _FORMATS:
        _, accepts = Image.OPEN[format]
        if accepts and accepts(start):
            return format
    return None


def encode(pixels: Array) -> Thumbnail:
    """`pixels` is uint8 of shape (height, width, 1, 3 or 4)."""
    from PIL import Image

    return _save(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), "PNG")


def shrink(data: bytes, format: str) -> tuple[Thumbnail | None, int]:
    """A thumbnail, unless the image is too large or damaged, and how many pixels were decoded."""
    from PIL import Image

    num_pixels = 0
    try:
        with warnings.catch_warnings(action="ignore"):
            image: Image.Image = Image.open(io.BytesIO(data), formats=[format])
            if image.width * image.height > _MAX_PIXELS:
                return None, 0
            num_pixels = image.width * image.height
            image.draft("RGB", (2 * MAX_SIDE, 2 * MAX_SIDE))
            if image.mode.startswith("I"):  # 16 bits, which `convert` would clip to 8
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image = image.convert("RGB" if format == "JPEG" else "RGBA")
            image.thumbnail((MAX_SIDE, MAX_SIDE))
            return _save(image, "JPEG" if format == "JPEG" else "PNG"), num_pixels
    except Exception:  # Pillow's decoders raise errors of many kinds for a damaged image
        return None, num_pixels


def _save(image: "Image", format: str) -> Thumbnail:
    output = io.BytesIO()
    image.save(output, format, quality=88)
    return Thumbnail(format, output.getvalue(), *image.size)
