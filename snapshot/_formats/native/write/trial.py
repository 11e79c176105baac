"""Choosing how to store a tensor, by trying the ways on a sample of it.

A way that is slower to read has to earn its place by being clearly smaller.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.encodings import UNSIGNED
from snapshot._formats.native.spec.page_codec import LONG_STRIDE, PageCodec
from snapshot._formats.native.write import encoders
from snapshot._formats.native.write.encoders import Encoded, Encoder
from snapshot._formats.native.write.recipe import LARGEST_PAGE_BYTES, Recipe
from snapshot._formats.native.write.sample import Sample
from snapshot._model.types.dtypes import Array

# The bytes that zstd is given at a time: as few as compress about as well as the usual number.
_SMALL_FRAME_BYTES = (2 << 10, 4 << 10, 8 << 10)
_USUAL_FRAME_BYTES = 16 << 10
# A page that is stored in less is cheap to read however much it holds.
_TINY_STORED_BYTES = 1 << 10
# For a smaller tensor, trying more than zstd would take longer than what it saves is worth.
_MIN_TUNED_BYTES = 16 << 10

# The share of the size that each of these must save.
_ZSTD_SAVING = 0.05  # over raw pages
_DELTA_SAVING = 0.05  # twice that for a short stride, which is slower to undo
_PLANES_SAVING = 0.03
_MATCHES_SAVING = 0.02  # over entropy coding alone
_THOROUGH_SAVING = 0.08  # over a quick search for matches
_PAGE_SAVING = 0.03  # larger pages over smaller ones

# A zstd dictionary takes this share of its first tensor's stored bytes, within these bounds.
_DICTIONARY_SHARE = 1 / 16
_MIN_DICTIONARY_BYTES, _MAX_DICTIONARY_BYTES = 4 << 10, 110_000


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
    if items.nbytes >= _MIN_TUNED_BYTES:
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
        self._sample = Sample(tensor, encoded)
        simplest = Recipe(encoder, PageCodec(encoded.encoding.code_size, True), _USUAL_FRAME_BYTES)
        sizes = {recipe: self._sample.stored_bytes(recipe) for recipe in self._filtered(simplest)}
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
        return self._tensor.nbytes >= _MIN_TUNED_BYTES and len(self.encoded.codes) > 0

    def _filtered(self, simplest: Recipe) -> Iterator[Recipe]:
        yield simplest
        code_size = simplest.codec.code_size
        if not self._is_worth_tuning or code_size not in UNSIGNED:
            return
        for stride in [0, *self._sample.strides()]:
            # What a filter leaves seldom has repeats that are worth a search.
            codec = replace(simplest.codec, delta_stride=stride)
            recipe = replace(simplest, codec=codec, effort=zstd.ENTROPY_ONLY)
            if stride:
                yield recipe
            if code_size > 1 and (planes := self._sample.count_compressible_planes(recipe)):
                # The planes share one code table, which the noisiest of them can spoil.
                for count in range(max(planes - 1, 1), planes + 1):
                    yield replace(recipe, codec=replace(codec, compressed_planes=count))

    def shrink_pages(
        self, slack_bytes: float, dictionary: zstd.Dictionary | None, *, may_train: bool
    ) -> None:
        """Small pages make one record cheap to read, and a dictionary keeps them compact."""
        usual, allowed_bytes = self.recipe, self.size_bytes * (1 + _PAGE_SAVING) + slack_bytes
        num_pages = self._tensor.size / usual.page_items(self._tensor)
        if self.size_bytes < _TINY_STORED_BYTES * num_pages and num_pages > 1:
            larger = replace(usual, frame_bytes=LARGEST_PAGE_BYTES)
            if self._accept(larger, self.size_bytes * (1 - _PAGE_SAVING)):
                return
        if usual.effort == zstd.ENTROPY_ONLY:
            dictionary = None
        elif dictionary is None and may_train:
            dictionary = self._train()
        codecs = dict.fromkeys([usual.codec, replace(usual.codec, dictionary=dictionary)])
        for frame_bytes, codec in product(_SMALL_FRAME_BYTES, codecs):
            # Pages with a dictionary's matches are the slowest to decode, so small ones gain most.
            max_bytes = allowed_bytes * (1 + _PAGE_SAVING) if codec.dictionary else allowed_bytes
            if self._accept(replace(usual, codec=codec, frame_bytes=frame_bytes), max_bytes):
                return
        if dictionary is not None:
            self._accept(replace(usual, codec=[*codecs][-1]), self.size_bytes * (1 - _PAGE_SAVING))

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
        size_bytes = min(int(self.size_bytes * _DICTIONARY_SHARE), _MAX_DICTIONARY_BYTES)
        if size_bytes < _MIN_DICTIONARY_BYTES or self.recipe.codec.is_filtered:
            return None
        return self._sample.train_dictionary(size_bytes, self.recipe.effort)

    def _accept(self, recipe: Recipe, max_bytes: float) -> bool:
        if is_accepted := (size_bytes := self._sample.stored_bytes(recipe)) <= max_bytes:
            self.recipe, self.size_bytes = recipe, size_bytes
        return is_accepted


def _burden(codec: PageCodec) -> float:
    """How much smaller the codec must be than zstd alone, to be worth the time that it takes."""
    burden = 1 + _PLANES_SAVING * bool(codec.compressed_planes)
    if codec.delta_stride:
        burden *= 1 + (_DELTA_SAVING if codec.delta_stride >= LONG_STRIDE else 2 * _DELTA_SAVING)
    return burden
