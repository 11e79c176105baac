"""What a few stretches of a tensor's codes tell about all of them."""

import math

import numpy as np

from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.encodings import DICTIONARY, PLAIN
from snapshot._formats.native.spec.page_codec import LONG_STRIDE, PAGE_TABLE, PageCodec
from snapshot._formats.native.write.encoders import Encoded, as_plain
from snapshot._formats.native.write.recipe import Recipe
from snapshot._model.types.dtypes import Array

STRETCH_BYTES = 16 << 10
# The sample is an eighth of the codes, but at most this many stretches; more if they are huge.
_MAX_STRETCHES, _MAX_STRETCHES_IF_HUGE, _HUGE_BYTES = 8, 32, 16 << 20
# Each page is listed twice: in its batch's index, and in the shard's.
_PAGE_OVERHEAD_BYTES = 2 * PAGE_TABLE.itemsize
_NUM_DELTAS = 2048
# A plane with this much entropy in a byte is not worth compressing.
_NOISE_BITS = 7.6
# A dictionary is trained on pieces of this size, which add up to this many times its own.
_TRAINING_PIECE_BYTES, _TRAINING_FACTOR = 2 << 10, 16


class Sample:
    def __init__(self, tensor: Array, encoded: Encoded) -> None:
        self._tensor = tensor
        self._encoded = encoded
        self._row_items = max(math.prod(tensor.shape[1:]), 1)
        self._pages: dict[int, Array] = {}

    def stored_bytes(self, recipe: Recipe) -> float:
        """An estimate of the whole tensor's stored size."""
        codes = self._encoded.codes
        if not len(codes):
            return 0
        pages, page_items = self._pages_for(recipe)
        data, sizes = recipe.codec.encode(pages, page_items, recipe.effort)
        ratio = (len(data) + _PAGE_OVERHEAD_BYTES * len(sizes)) / len(pages)
        return ratio * len(codes) + 2 * len(self._encoded.entries)

    def strides(self) -> list[int]:
        """The distances at which codes are most alike: the best short one, and the best long one.

        They divide the length of a row, as an image's width does even if the image is flat.
        """
        name, size = self._encoded.encoding.name, self._encoded.encoding.code_size
        if name == DICTIONARY or (name == PLAIN and self._tensor.dtype.kind not in "iubMm"):
            return []  # the codes are not quantities
        numbers = np.arange(1, min(self._row_items, STRETCH_BYTES // size) + 1)
        strides: list[int] = numbers[self._row_items % numbers == 0].tolist()
        if len(strides) == 1:
            return strides
        pages, _ = self._pages_for(Recipe(as_plain, PageCodec(size), STRETCH_BYTES))
        codes, step = pages.view(f"<i{size}"), len(pages) // size // _NUM_DELTAS | 1

        def mean_bits(stride: int) -> float:
            deltas = codes[stride::step] - codes[:-stride:step]
            return float(np.log2(np.abs(deltas, dtype=np.float32) + 1).mean())

        short = [stride for stride in strides if stride < LONG_STRIDE]
        long = [stride for stride in strides if LONG_STRIDE <= stride < len(codes)]
        return [min(group, key=mean_bits) for group in (short, long) if group]

    def count_compressible_planes(self, recipe: Recipe) -> int:
        """All from the lowest that is not noise, after the recipe's deltas."""
        _, filtered = recipe.codec.filter(*self._pages_for(recipe))
        planes = filtered.reshape(-1, recipe.codec.code_size)[:STRETCH_BYTES].T
        for number, plane in enumerate(planes):
            shares = np.bincount(plane) / len(plane)
            shares = shares[shares > 0]
            if -(shares * np.log2(shares)).sum() < _NOISE_BITS:
                return len(planes) - number
        return 0

    def train_dictionary(self, size_bytes: int, effort: int) -> zstd.Dictionary | None:
        codes, length = self._encoded.codes, _TRAINING_PIECE_BYTES
        step = max(len(codes) // (_TRAINING_FACTOR * size_bytes), 1) * length
        pieces = [codes[start : start + length].tobytes() for start in range(0, len(codes), step)]
        return zstd.Dictionary.train(pieces, size_bytes, effort)

    def _pages_for(self, recipe: Recipe) -> tuple[Array, int]:
        """Whole pages end to end, and the length of one."""
        size = recipe.codec.code_size
        page_items = min(recipe.page_items(self._tensor), len(self._encoded.codes) // size)
        if page_items not in self._pages:
            self._pages[page_items] = self._cut_stretches(page_items * size, self._row_items * size)
        return self._pages[page_items], page_items

    def _cut_stretches(self, page_bytes: int, row_bytes: int) -> Array:
        """They start at about the same places for every size of page, so that sizes compare."""
        codes = self._encoded.codes
        num_pages = min(max(round(STRETCH_BYTES / page_bytes), 1), len(codes) // page_bytes)
        length, unit = num_pages * page_bytes, min(row_bytes, page_bytes)
        most = _MAX_STRETCHES_IF_HUGE if len(codes) >= _HUGE_BYTES else _MAX_STRETCHES
        count = min(max(len(codes) // (8 * STRETCH_BYTES), 1), most, len(codes) // length)
        places = (len(codes) * (2 * number + 1) // (2 * count + 2) for number in range(count))
        starts = (min(place, len(codes) - length) // unit * unit for place in places)
        return np.concatenate([codes[start : start + length] for start in starts])
