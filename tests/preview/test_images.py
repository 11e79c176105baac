import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from snapshot._preview import encoded, images

PICTURE = np.random.default_rng(0).integers(0, 256, (12, 20, 3), np.uint8)
GREY = PICTURE[..., 0]


def encode(pixels, format, **options):
    output = io.BytesIO()
    Image.fromarray(pixels).save(output, format, **options)
    return output.getvalue()


@pytest.mark.parametrize(
    ("tensor", "expected"),
    [
        (PICTURE, PICTURE),
        (GREY, GREY),
        (GREY[..., None], GREY),
        (GREY[None], GREY),
        (np.dstack([PICTURE, GREY]), np.dstack([PICTURE, GREY])),
        (PICTURE.transpose(2, 0, 1), PICTURE),
        (PICTURE / 255, PICTURE),
        (GREY > 99, (GREY > 99) * 255),
        (np.where(GREY > 99, 16, 0), (GREY > 99) * 255),
        (np.where(GREY > 99, 1e308, -1e308), (GREY > 99) * 255),
        (np.where(GREY > 99, 1, np.nan), (GREY > 99) * 255),
        (np.stack([0 * GREY] * 2 + [GREY] + [0 * GREY] * 2), GREY),
        (np.stack([0 * PICTURE, PICTURE, 0 * PICTURE]), PICTURE),
    ],
)
def test_tensors_become_their_pixels(preview, tensor, expected):
    np.testing.assert_array_equal(preview([tensor]).images()[0], expected)


@pytest.mark.parametrize("shape", [(100,), (4, 4), (100, 3), (8, 1000), (0, 9, 9)])
def test_other_shapes_are_not_images(preview, shape):
    assert "<img" not in preview([np.ones(shape)]).html


@pytest.mark.parametrize("scale", [2, 10])
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_large_images_shrink(preview, scale, axes):
    small = np.resize(PICTURE, (64, images.MAX_SIDE, 3))
    large = small.repeat(scale, 0).repeat(scale, 1).transpose(axes)
    np.testing.assert_array_equal(preview([large]).images()[0], small)


def test_thumbnails_name_their_records(preview):
    found = preview(
        [None] + [np.full((9 + n, 9), 100 + n, np.uint8) for n in range(1, 50)]
    ).images()
    assert len(found) == 20
    for index, pixels in found.items():
        np.testing.assert_array_equal(pixels, np.full((9 + index, 9), 100 + index))


FORMATS = [
    ("PNG", {}),
    ("GIF", {}),
    ("JPEG", {}),
    ("JPEG", {"progressive": True, "comment": b"\xff\xc0" * 50}),
    ("WEBP", {}),
    ("WEBP", {"lossless": True}),
    ("WEBP", {"xmp": b"<x/>"}),
]


@pytest.mark.parametrize(("format", "options"), FORMATS)
def test_every_kind_of_header_is_read(preview, format, options):
    page = preview([encode(PICTURE, format, **options)])
    assert page.images()[0].shape[:2] == (12, 20)
    assert format in page.text


@pytest.mark.parametrize(("format", "options"), FORMATS)
def test_an_image_cut_anywhere_is_whole_or_not_shown(format, options):
    data = encode(PICTURE[:3, :5], format, **options)
    thumbnails = [encoded.shrink(data[:n], format)[0] for n in range(len(data) + 1)]
    assert {shown and (shown.width, shown.height) for shown in thumbnails} == {None, (5, 3)}


@pytest.mark.parametrize("format", ["PNG", "GIF", "JPEG", "WEBP"])
def test_encoded_images_shrink(preview, format):
    page = preview([encode(np.full((300, 600, 3), 200, np.uint8), format)])
    pixels = page.images()[0][..., :3]
    assert pixels.shape == (64, 128, 3)
    assert np.abs(pixels.astype(int) - 200).max() < 4


def test_sixteen_bit_images_are_not_clipped(preview):
    page = preview([encode(GREY.astype(np.uint16) * 257, "PNG")])
    np.testing.assert_array_equal(page.images()[0][..., 0], GREY)


@pytest.mark.parametrize("side", [7_000, 50_000])
def test_bombs_and_documents_are_not_shown(preview, side):
    png = encode(PICTURE, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    bomb = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    assert encoded.shrink(bomb, "PNG") == (None, 0)
    page = preview([bomb, png[:18], b'<svg xmlns="http://www.w3.org/2000/svg"/>'])
    assert "<img" not in page.html
    assert "2 too large or damaged" in page.text


def test_a_damaged_image_does_not_stop_the_others(preview):
    png = encode(PICTURE, "PNG")
    assert list(preview([png[:60], png]).images()) == [1]
