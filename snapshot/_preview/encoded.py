"""Encoded images: what their headers say, and writing a PNG with zlib alone.

Only raster formats are known. SVG is a document, and stays bytes.
"""

import struct
import zlib
from typing import NamedTuple

import numpy as np

from snapshot._model.types.dtypes import Array

_PNG_MAGIC = b"\x89PNG\r\n\x1a\n"
_PNG_COLOR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels
_JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
MAGIC_BYTES = 12


class Header(NamedTuple):
    format: str  # as Pillow names it, and in lower case the media type
    width: int
    height: int


def format_of(start: bytes) -> str | None:
    if start.startswith(_PNG_MAGIC):
        return "PNG"
    if start.startswith(b"\xff\xd8\xff"):
        return "JPEG"
    if start.startswith((b"GIF87a", b"GIF89a")):
        return "GIF"
    return "WEBP" if start.startswith(b"RIFF") and start[8:12] == b"WEBP" else None


def read_header(data: bytes) -> Header | None:
    """None unless the bytes start like an image with some pixels."""
    format = format_of(data)
    try:
        match format:
            case "PNG":
                width, height = struct.unpack_from(">II", data, 16)
            case "GIF":
                width, height = struct.unpack_from("<HH", data, 6)
            case "JPEG":
                width, height = _jpeg_size(data)
            case "WEBP":
                width, height = _webp_size(data)
            case _:
                return None
    except struct.error:
        return None
    return Header(format, width, height) if width and height else None


def _jpeg_size(data: bytes) -> tuple[int, int]:
    offset = 2
    while True:
        lead, marker, length = struct.unpack_from(">BBH", data, offset)
        if lead != 0xFF:
            return 0, 0
        if marker in _JPEG_FRAME_MARKERS:
            height, width = struct.unpack_from(">HH", data, offset + 5)
            return width, height
        offset += 1 if marker == 0xFF else 2 + length  # a marker may be padded with 0xFF


def _webp_size(data: bytes) -> tuple[int, int]:
    if data[12:16] == b"VP8X":
        width, height = (int.from_bytes(n, "little") for n in struct.unpack_from("3s3s", data, 24))
        return width + 1, height + 1
    if data[12:16] == b"VP8L":
        (bits,) = struct.unpack_from("<I", data, 21)
        return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
    width, height = struct.unpack_from("<HH", data, 26)
    return width & 0x3FFF, height & 0x3FFF


def encode_png(pixels: Array) -> bytes:
    """`pixels` is uint8 of shape (height, width, 1, 3 or 4)."""
    height, width, channels = pixels.shape
    # Filter 1 stores each pixel as its difference from the one to its left.
    differences = np.diff(pixels, axis=1, prepend=np.uint8(0)).reshape(height, -1)
    rows = np.insert(differences, 0, 1, axis=1)
    chunks = {
        b"IHDR": struct.pack(">II5B", width, height, 8, _PNG_COLOR_TYPES[channels], 0, 0, 0),
        b"IDAT": zlib.compress(rows.tobytes()),
        b"IEND": b"",
    }
    return _PNG_MAGIC + b"".join(
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks.items()
    )
