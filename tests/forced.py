"""A writer that is told how to store each tensor, so that small data reaches every encoding."""

import math
from contextlib import contextmanager
from unittest import mock

import numpy as np

import snapshot
from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.encodings import DICTIONARY, UNSIGNED, Encoding
from snapshot._formats.native.spec.page_codec import PageCodec
from snapshot._formats.native.write import encoders, packing, string_codes, trial
from snapshot._formats.native.write.recipe import Recipe
from snapshot._model.columns import Lists
from tests.generate import rows_of

# zstd takes any bytes as a dictionary.
WORDS = zstd.Dictionary(b"the quick brown fox jumps over the lazy dog")


def by_dictionary(items):
    """Unlike the writer's own, it does not ask whether that pays."""
    if items.itemsize not in (2, 4, 8) or not 0 < len(items) < 1 << 16:
        return None
    entries, codes = np.unique(items.view(UNSIGNED[items.itemsize]), return_inverse=True)
    size = 1 if len(entries) <= 256 else 2
    if size == items.itemsize:
        return None
    codes = codes.astype(UNSIGNED[size]).view(np.uint8)
    encoding = Encoding(DICTIONARY, items.dtype, size)
    return encoders.Encoded(encoding, codes, entries=entries.tobytes())


ENCODERS = [encoders.above_minimum, encoders.along_slope, encoders.as_decimals, by_dictionary]


@contextmanager
def forcing(choose, is_coded):
    """`choose(tensor)` gives an encoder, the bytes for a frame, and the codec for a size of code.

    `is_coded(strings)` says whether to store codes in the place of those strings.
    """

    def choose_recipe(tensor, *_, **__):
        encoder, frame_bytes, codec_for = choose(tensor)
        encoded = encoder(tensor.reshape(-1))
        codec = codec_for(encoded.encoding.code_size)
        return Recipe(encoder, codec, frame_bytes, tried_bytes=-1), encoded

    def code_strings(lists):
        items = lists.items
        are_bytes = isinstance(items, np.ndarray) and (items.ndim, items.dtype) == (1, np.uint8)
        if not (are_bytes and len(items) and is_coded(lists)):
            return None
        return string_codes._distinct(Lists(lists.offsets.copy(), items.copy()))

    with (
        mock.patch.object(trial, "choose", choose_recipe),
        mock.patch.object(packing, "code_strings", code_strings),
    ):
        yield


def at_random(rng):
    """Each tensor of each batch is stored in one of the ways that the format allows."""

    def choose(tensor):
        usable = [encoder for encoder in ENCODERS if encoder(tensor.reshape(-1))]
        row_items = max(math.prod(tensor.shape[1:]), 1)
        strides = [stride for stride in range(1, 100) if row_items % stride == 0]

        def codec_for(size):
            if not size or rng.random() < 0.3:
                return PageCodec(size)
            dictionary = WORDS if rng.random() < 0.3 else None
            if size not in UNSIGNED:
                return PageCodec(size, True, dictionary=dictionary)
            stride = int(rng.choice(strides)) if rng.random() < 0.5 else 0
            return PageCodec(size, True, stride, int(rng.integers(size + 1)), dictionary)

        return rng.choice([encoders.as_plain, *usable]), int(rng.choice([16, 100, 4096])), codec_for

    return forcing(choose, lambda _: rng.random() < 0.7)


def filters(path, rng):
    """The golden snapshot of decimals, deltas, planes, a zstd dictionary and coded strings."""
    count = 17
    columns = {
        "price": rng.integers(-5000, 5000, count) / 100,
        "tenths": np.float32(rng.integers(200, size=count)) / np.float32(10),
        "wave": np.int16(rng.integers(-9000, 9000, (count, 2)).cumsum(axis=0)),
        "weights": np.float32([np.nan, -0.0, 1e-45, *rng.normal(size=count - 3)])[:, None],
        "text": [f"the lazy fox {n} jumps" for n in range(count)],
        "label": [["dög", "", "cat"][n % 3] for n in range(count)],
    }

    def choose(tensor):
        match tensor.dtype.name, tensor.shape[1:]:
            case "float64", ():
                return encoders.as_decimals, 64, lambda size: PageCodec(size, True, 1)
            case "float32", ():
                return encoders.as_decimals, 64, PageCodec
            case "int16", _:
                return encoders.as_plain, 20, lambda size: PageCodec(size, True, 2, 1)
            case "float32", _:
                return encoders.as_plain, 40, lambda size: PageCodec(size, True, 0, 4)
            case "uint8", () if len(tensor) > 100:
                return encoders.as_plain, 200, lambda size: PageCodec(size, True, dictionary=WORDS)
        return encoders.as_plain, 4096, PageCodec

    with forcing(choose, lambda strings: len(strings.items) < 100):
        snapshot.write(path, columns, threads=1)
    return rows_of(columns, count)


def low_bytes(path, rng):
    """The golden snapshot of planes under which codes keep from two to seven low bytes."""
    count, sizes = 7, [(4, 2), (4, 3), *((8, low) for low in range(2, 8))]
    columns = {
        f"{low} of {size}": rng.normal(size=(count, low)).astype(f"f{size}") for size, low in sizes
    }

    def choose(tensor):
        return encoders.as_plain, 64, lambda size: PageCodec(size, True, 0, size - tensor.shape[1])

    with forcing(choose, lambda strings: False):
        snapshot.write(path, columns, threads=1)
    return rows_of(columns, count)
