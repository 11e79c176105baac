"""Choosing how to store a tensor, by trying the ways on a sample of it.

A way that is slower to read has to earn its place by being clearly smaller.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.encodings import DICTIONARY, PLAIN, UNSIGNED
from snapshot._formats.native.spec.page_codec import LONG_STRIDE, PAGE_TABLE, PageCodec
from snapshot._formats.native.write import encoders
from snapshot._formats.native.write.encoders import Encoded, Encoder
from snapshot._model.types.dtypes import Array

# Raw pages cost no space for being small, and leave less to verify for one record.
_RAW_PAGE_BYTES = 4 << 10
# The bytes that zstd is given at a time: as few as compress about as well as the usual number.
_FRAME_BYTES = (2 << 10, 4 << 10, 8 << 10)
_USUAL_FRAME_BYTES = 16 << 10
_LARGEST_PAGE_BYTES = 64 << 10
# A page that is stored in less is cheap to read however much it holds.
_TINY_STORED_BYTES = 1 << 10
# Each page is listed twice: in its batch's index, and in the shard's.
_PAGE_OVERHEAD_BYTES = 2 * PAGE_TABLE.itemsize
_NUM_SAMPLES = 8
_STRIDE_SAMPLES = 2048
# For a smaller tensor, the trial would take longer than what it saves is worth.
_MIN_FILTERED_BYTES = 16 << 10

# The share of the size that each must save.
_ZSTD_SAVING = 0.05
_DELTA_SAVING = 0.05
_PLANES_SAVING = 0.03
_MATCHES_SAVING = 0.02
_THOROUGH_SAVING = 0.08
_PAGE_SAVING = 0.03
_NOISE_BITS = 7.6
# A zstd dictionary takes this share of its first tensor's stored bytes, within these bounds.
_DICTIONARY_SHARE = 1 / 16
_DICTIONARY_BYTES = range(4 << 10, 110_000)
_TRAINING_FACTOR = 16  # how many times a dictionary's size its samples are


@dataclass(frozen=True)
class Recipe:
    """How to store a tensor. It also suits the same field in the batches that follow."""

    encoder: Encoder
    codec: PageCodec
    frame_bytes: int = _RAW_PAGE_BYTES
    effort: int = zstd.QUICK
    # What the trial saw: the tensor's size, and the share of that which it took stored.
    tried_bytes: int = 0
    ratio: float = 1.0
    # How much more that was than the smallest way took.
    excess_bytes: float = 0

    def page_items(self, tensor: Array) -> int:
        """Pages hold whole rows where they can, so that one record seldom needs two."""
        codec, row_items = self.codec, max(math.prod(tensor.shape[1:]), 1)
        items = self.frame_bytes // max(codec.code_size - codec.raw_planes, 1)
        most = _LARGEST_PAGE_BYTES // max(codec.code_size, 1)
        if row_items <= most:
            return max(min(items, most) // row_items, 1) * row_items
        unit = codec.delta_stride or 1
        return math.ceil(row_items / math.ceil(row_items / most) / unit) * unit


def uncompressed(tensor: Array) -> Recipe:
    return Recipe(encoders.as_plain, PageCodec(tensor.itemsize))


def choose(
    tensor: Array, slack_bytes: float, dictionary: zstd.Dictionary | None, *, may_train: bool
) -> tuple[Recipe, Encoded]:
    """The tensor may take `slack_bytes` more to be quick to read. `dictionary` is its field's."""
    encodings = list(_encodings(tensor.reshape(-1)))
    encoder, encoded = min(encodings, key=lambda pair: _size_of(pair[1]))
    best, best_bytes = Recipe(encoder, PageCodec(encoded.encoding.code_size)), _size_of(encoded)
    least_bytes = 0.0
    if len(encoded.codes) > slack_bytes / 4:  # a smaller one is not worth a trial
        trials = [_Trial(tensor, *pair) for pair in encodings]
        trial = min(trials, key=lambda trial: trial.cost)
        least_bytes = min(best_bytes, trial.size_bytes)
        if best_bytes - trial.size_bytes > max(_ZSTD_SAVING * best_bytes, slack_bytes):
            trial.shrink_pages(slack_bytes, dictionary, may_train=may_train)
            trial.try_harder(may_train=may_train and dictionary is None)
            best, best_bytes, encoded = trial.recipe, trial.size_bytes, trial.encoded
    ratio = best_bytes / max(tensor.nbytes, 1)
    excess_bytes = max(best_bytes - least_bytes, 0)
    return replace(best, tried_bytes=tensor.nbytes, ratio=ratio, excess_bytes=excess_bytes), encoded


def _size_of(encoded: Encoded) -> float:
    return len(encoded.codes) + 2 * len(encoded.entries)


def _encodings(items: Array) -> Iterator[tuple[Encoder, Encoded]]:
    """The encodings that are worth a trial."""
    narrowing: list[Encoder] = [encoders.above_minimum, encoders.along_slope]
    if items.nbytes >= _MIN_FILTERED_BYTES:
        narrowing.append(encoders.as_decimals)
    found = [(encoder, encoded) for encoder in narrowing if (encoded := encoder(items))]
    found = found or [(encoders.as_plain, encoders.as_plain(items))]
    yield from found
    is_wide = min(encoded.encoding.code_size for _, encoded in found) > 2
    if is_wide and (coded := encoders.by_dictionary(items)):
        yield encoders.by_dictionary, coded


class _Trial:
    """The best way to compress one encoding's codes."""

    def __init__(self, tensor: Array, encoder: Encoder, encoded: Encoded) -> None:
        self._tensor = tensor
        self.encoded = encoded
        self._samples: dict[int, Array] = {}
        simplest = Recipe(encoder, PageCodec(encoded.encoding.code_size, True), _USUAL_FRAME_BYTES)
        sizes = {recipe: self._measure(recipe) for recipe in self._filtered(simplest)}
        self.recipe = min(sizes, key=lambda recipe: sizes[recipe] * _burden(recipe.codec))
        self.size_bytes = sizes[self.recipe]
        if self._is_worth_tuning:
            is_searching = self.recipe.effort != zstd.ENTROPY_ONLY
            other = replace(self.recipe, effort=zstd.ENTROPY_ONLY if is_searching else zstd.QUICK)
            saving = -_MATCHES_SAVING if is_searching else _MATCHES_SAVING
            self._accept(other, self.size_bytes * (1 - saving))

    @property
    def cost(self) -> float:
        return self.size_bytes * _burden(self.recipe.codec)

    @property
    def _is_worth_tuning(self) -> bool:
        return self._tensor.nbytes >= _MIN_FILTERED_BYTES and len(self.encoded.codes) > 0

    def _filtered(self, simplest: Recipe) -> Iterator[Recipe]:
        yield simplest
        code_size = simplest.codec.code_size
        if not self._is_worth_tuning or code_size not in UNSIGNED:
            return
        for stride in [0, *self._strides()]:
            # What a filter leaves seldom has repeats that are worth a search.
            codec = replace(simplest.codec, delta_stride=stride)
            recipe = replace(simplest, codec=codec, effort=zstd.ENTROPY_ONLY)
            if stride:
                yield recipe
            if code_size > 1 and (planes := self._count_compressible_planes(recipe)):
                # The planes share one code table, which the noisiest of them can spoil.
                for count in {planes, max(planes - 1, 1)}:
                    yield replace(recipe, codec=replace(codec, compressed_planes=count))

    def _strides(self) -> list[int]:
        """The distances at which codes are most alike: the best short one, and the best long one.

        They divide the length of a row, as an image's width does even if the image is flat.
        """
        name, size = self.encoded.encoding.name, self.encoded.encoding.code_size
        if name == DICTIONARY or (name == PLAIN and self._tensor.dtype.kind not in "iubMm"):
            return []
        row_items = math.prod(self._tensor.shape[1:])
        numbers = np.arange(1, min(row_items, _USUAL_FRAME_BYTES // size) + 1)
        strides: list[int] = numbers[row_items % numbers == 0].tolist()
        if len(strides) == 1:
            return strides
        codes = self._sample(Recipe(encoders.as_plain, PageCodec(size), _USUAL_FRAME_BYTES))[0]
        signed = codes.view(f"<i{size}")

        def distance(stride: int) -> float:
            deltas = (signed[stride:] - signed[:-stride])[:: len(signed) // _STRIDE_SAMPLES | 1]
            return float(np.log2(np.abs(deltas, dtype=np.float32) + 1).mean())

        short = [stride for stride in strides if stride < LONG_STRIDE]
        long = [stride for stride in strides if LONG_STRIDE <= stride < len(signed)]
        return [min(group, key=distance) for group in (short, long) if group]

    def _count_compressible_planes(self, recipe: Recipe) -> int:
        """All from the lowest that is not noise."""
        sample, page_items = self._sample(recipe)
        planes = recipe.codec.filter(sample, page_items)[1].reshape(-1, recipe.codec.code_size).T
        for number, plane in enumerate(planes):
            shares = np.bincount(plane[:_USUAL_FRAME_BYTES]) / len(plane[:_USUAL_FRAME_BYTES])
            shares = shares[shares > 0]
            if -(shares * np.log2(shares)).sum() < _NOISE_BITS:
                return len(planes) - number
        return 0

    def shrink_pages(
        self, slack_bytes: float, dictionary: zstd.Dictionary | None, *, may_train: bool
    ) -> None:
        """Small pages make one record cheap to read, and a dictionary keeps them compact."""
        usual, allowed_bytes = self.recipe, self.size_bytes * (1 + _PAGE_SAVING) + slack_bytes
        num_pages = self._tensor.size / usual.page_items(self._tensor)
        if self.size_bytes < _TINY_STORED_BYTES * num_pages and num_pages > 1:
            larger = replace(usual, frame_bytes=_LARGEST_PAGE_BYTES)
            if self._accept(larger, self.size_bytes * (1 - _PAGE_SAVING)):
                return
        if usual.effort == zstd.ENTROPY_ONLY:
            dictionary = None
        elif dictionary is None and may_train:
            dictionary = self._train()
        codecs = [usual.codec, replace(usual.codec, dictionary=dictionary)][
            : 2 if dictionary else 1
        ]
        for frame_bytes in _FRAME_BYTES if len(self.encoded.codes) > _FRAME_BYTES[0] else ():
            for codec in codecs:
                smaller = replace(usual, codec=codec, frame_bytes=frame_bytes)
                # Pages with matches are the slowest to decode, so small ones are worth more.
                if self._accept(
                    smaller, allowed_bytes * (1 + _PAGE_SAVING * bool(codec.dictionary))
                ):
                    return
        self._accept(replace(usual, codec=codecs[-1]), self.size_bytes * (1 - _PAGE_SAVING))

    def try_harder(self, *, may_train: bool) -> None:
        """A thorough search costs time only when writing."""
        if self._is_worth_tuning and self.recipe.effort == zstd.QUICK:
            thorough = replace(self.recipe, effort=zstd.THOROUGH)
            is_better = self._accept(thorough, self.size_bytes * (1 - _THOROUGH_SAVING))
            if is_better and may_train and thorough.codec.dictionary:
                # A dictionary also holds code tables, which suit the search that made it.
                codec = replace(thorough.codec, dictionary=self._train())
                self._accept(replace(thorough, codec=codec), self.size_bytes)

    def _train(self) -> zstd.Dictionary | None:
        size_bytes = int(self.size_bytes * _DICTIONARY_SHARE)
        if size_bytes < _DICTIONARY_BYTES.start or self.recipe.codec.is_filtered:
            return None
        codes, length = self.encoded.codes, _FRAME_BYTES[0]
        size_bytes = min(size_bytes, _DICTIONARY_BYTES.stop)
        step = max(len(codes) // (_TRAINING_FACTOR * size_bytes), 1) * length
        samples = [codes[start : start + length].tobytes() for start in range(0, len(codes), step)]
        return zstd.Dictionary.train(samples, size_bytes, self.recipe.effort)

    def _accept(self, recipe: Recipe, max_bytes: float) -> bool:
        if is_accepted := (size_bytes := self._measure(recipe)) <= max_bytes:
            self.recipe, self.size_bytes = recipe, size_bytes
        return is_accepted

    def _measure(self, recipe: Recipe) -> float:
        """An estimate of the tensor's stored size."""
        if not len(self.encoded.codes):
            return 0
        sample, page_items = self._sample(recipe)
        data, sizes = recipe.codec.encode(sample, page_items, recipe.effort)
        ratio = (len(data) + _PAGE_OVERHEAD_BYTES * len(sizes)) / len(sample)
        return ratio * len(self.encoded.codes) + 2 * len(self.encoded.entries)

    def _sample(self, recipe: Recipe) -> tuple[Array, int]:
        """Whole pages from a few places that are the same for every recipe, and their length."""
        codes, size = self.encoded.codes, recipe.codec.code_size
        page_items = min(recipe.page_items(self._tensor), len(codes) // size)
        page_bytes = page_items * size
        if page_bytes not in self._samples:
            stretch = max(round(_USUAL_FRAME_BYTES / page_bytes), 1) * page_bytes
            stretch = min(stretch, len(codes) // page_bytes * page_bytes)
            count = min(
                max(len(codes) // (8 * _USUAL_FRAME_BYTES), 1),
                _NUM_SAMPLES * (1 + (len(codes) >> 24)),
                len(codes) // stretch,
            )
            row_bytes = max(math.prod(self._tensor.shape[1:]), 1) * size
            unit = row_bytes if row_bytes <= page_bytes else page_bytes
            places = (
                len(codes) * (2 * n + 1) // (2 * count + 2) // unit * unit for n in range(count)
            )
            starts = (min(start, (len(codes) - stretch) // unit * unit) for start in places)
            self._samples[page_bytes] = np.concatenate([codes[s : s + stretch] for s in starts])
        return self._samples[page_bytes], page_items


def _burden(codec: PageCodec) -> float:
    """How much smaller the codec must be than zstd alone, to be worth the time that it takes."""
    burden = 1 + _PLANES_SAVING * bool(codec.compressed_planes)
    if codec.delta_stride:
        burden *= 1 + (_DELTA_SAVING if codec.delta_stride >= LONG_STRIDE else 2 * _DELTA_SAVING)
    return burden
