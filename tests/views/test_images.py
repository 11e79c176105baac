import io
import pickle

import numpy as np
import pytest
from PIL import Image

import snapshot
from snapshot.errors import SchemaError
from tests.views.support import stored

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 10, 3), np.uint8)


def encode(image, kind="PNG", **options):
    file = io.BytesIO()
    image = image if isinstance(image, Image.Image) else Image.fromarray(image)
    image.save(file, kind, **options)
    return file.getvalue()


def decode(path, data, **options):
    return stored(path, [data]).decode_images(**options)[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("RGB", "JPEG", {}),
        ("RGB", "WEBP", {}),
        ("L", "JPEG", {}),
        ("CMYK", "JPEG", {}),
        ("P", "GIF", {}),
        ("P", "PNG", {"transparency": bytes(range(9))}),
        ("RGBA", "PNG", {}),
        ("LA", "PNG", {}),
        ("1", "TIFF", {}),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, mode, kind, options):
    data = encode(Image.fromarray(PIXELS).convert(mode), kind, **options)
    expected = np.asarray(Image.open(io.BytesIO(data)).convert("RGBA"))[..., :3]
    np.testing.assert_array_equal(decode(tmp_path, data), expected, strict=True)


def test_16_bit_grey_is_scaled(tmp_path):
    data = encode(np.array([[0, 0x8000, 0xFFFF]], np.uint16))
    assert decode(tmp_path, data)[0].tolist() == [[0] * 3, [128] * 3, [255] * 3]


def test_an_image_is_turned_as_exif_says(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    data = encode(PIXELS, exif=exif)
    np.testing.assert_array_equal(decode(tmp_path / "a", data), np.rot90(PIXELS, -1))
    np.testing.assert_array_equal(decode(tmp_path / "b", data, size=(10, 6)), np.rot90(PIXELS, -1))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_size_resizes_and_crops_the_centre(tmp_path, kind):
    pixels = np.zeros((128, 512, 3), np.uint8)
    pixels[:64, 112:400] = 200
    found = decode(tmp_path, encode(pixels, kind), size=(16, 32)).astype(int)
    assert found.shape == (16, 32, 3)
    assert np.abs(found[:7] - 200).max() < 4 and found[9:].max() < 4


def test_images_of_one_size_stack_and_other_fields_stay(tmp_path):
    records = [{"image": encode(PIXELS[: n % 5 + 1]), "label": n} for n in range(20)]
    snap = stored(tmp_path, records)
    view = pickle.loads(pickle.dumps(snap.decode_images("image", size=(4, 3))))
    assert view.schema["image"] == snapshot.Field("uint8", (4, 3, 3))
    assert [batch["image"].shape for batch in view.batches(16)] == [(16, 4, 3, 3), (4, 4, 3, 3)]
    assert view.take([7, 2])["label"].tolist() == [7, 2]
    assert snap.decode_images("image").lengths("image").tolist() == [1, 2, 3, 4, 5] * 4


def test_hugging_faces_dicts_and_nulls(tmp_path):
    images = [{"bytes": encode(PIXELS), "path": None}, None, {"bytes": None, "path": "cat.jpg"}]
    view = stored(tmp_path, [{"a": (0, image)} for image in images]).decode_images(("a", 1))
    first, second = view[:2]["a"][1]
    np.testing.assert_array_equal(first, PIXELS)
    assert second is None and view[1] == {"a": (0, None)}
    with pytest.raises(SchemaError, match="record 2, field .*'bytes' are null"):
        list(view)


@pytest.mark.parametrize("size", [None, (4, 4)])
@pytest.mark.parametrize("broken", [b"", b"not an image", encode(PIXELS, "JPEG")[:-30]])
def test_a_broken_image_names_its_record(tmp_path, broken, size):
    records = [{"image": broken if n == 7 else encode(PIXELS), "label": n} for n in range(9)]
    view = stored(tmp_path, records).decode_images("image", size=size)
    for read in list, lambda v: v[7], lambda v: v.take([8, 7]), lambda v: list(v.shuffle()):
        with pytest.raises(SchemaError, match="record 7, field 'image': cannot decode the image"):
            read(view)
    assert view.select("label")[:]["label"].tolist() == list(range(9))
    assert len(list(view.subset([6, 8]))) == 2


@pytest.mark.parametrize(
    ("field", "size", "error", "message"),
    [
        ("name", None, TypeError, "cannot decode field 'name'"),
        ("image", 224, TypeError, r"such as \(224, 224\)"),
        ("image", (0, 4), ValueError, "at least 1"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, field, size, error, message):
    with pytest.raises(error, match=message):
        stored(tmp_path, [{"image": b"", "name": "a"}]).decode_images(field, size=size)
