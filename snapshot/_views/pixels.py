"""From the bytes of an image file to its pixels."""

import io
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from snapshot._model.types.dtypes import Array

Size: TypeAlias = tuple[int, int]  # height and width

# Pillow knows more, but hands some of them to other programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000")


def decode_image(data: Array, size: Size | None) -> Array:
    """Upright uint8 RGB. With `size`, the largest centred part of that shape, resized to it."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data.data), formats=_FORMATS)
    except UnidentifiedImageError:
        raise ValueError(f"its {len(data)} bytes are none of {', '.join(_FORMATS)}") from None
    if size is not None:  # a JPEG decodes faster at a half, a quarter or an eighth of its size
        image.draft(None, (max(size), max(size)))
    ImageOps.exif_transpose(image, in_place=True)
    image = _as_rgb(image)
    if size is not None:
        image = ImageOps.fit(image, size[::-1], Image.Resampling.BILINEAR)
    return np.asarray(image)


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image).clip(0, 0xFFFF) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)  # or `convert` warns that it is dropped
    return image if image.mode == "RGB" else image.convert("RGB")
