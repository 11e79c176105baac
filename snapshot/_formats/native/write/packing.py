"""From a batch's column to stored pages, by the recipes that a trial of an earlier batch chose."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from itertools import count, pairwise
from typing import TypeAlias

import numpy as np

from snapshot._formats.native.spec import features, zstd
from snapshot._formats.native.spec.frames import checksum
from snapshot._formats.native.spec.page_codec import PAGE_TABLE, PageCodec, check_empty_rows
from snapshot._formats.native.spec.statistics import measure
from snapshot._formats.native.write import trial
from snapshot._formats.native.write.encoders import Encoded, as_plain
from snapshot._formats.native.write.recipe import Recipe, uncompressed
from snapshot._formats.native.write.string_codes import code_strings
from snapshot._model.columns import Column, Group, Lists, arrays, offsets_of, size_bytes
from snapshot._model.types import Node
from snapshot._model.types.dtypes import Array
from snapshot._proto import native_pb2
from snapshot._storage import Bytes
from snapshot._threads import compute_ahead

# A tensor past this is compressed while it is written, so that it is never held twice.
STREAMED_BYTES = 16 << 20
_RUN_BYTES = 4 << 20
# To be quick to read, a batch's other tensors may together add this share of its largest one.
_SLACK = 0.04
# A recipe holds within these factors of the size, and of the ratio, that its trial saw.
_MAX_SIZE_DRIFT, _MAX_RATIO_DRIFT = 4, 1.5
# Trials come at the first batch, this one, and then ever more rarely.
_SECOND_TRIAL = 32


class _Role(Enum):
    AS_IS = auto()
    CODES = auto()  # of strings
    VALUES = auto()  # the offsets or the bytes of those strings' distinct values


# The position of an array in a batch's column, and what the tensor is to that array.
_Key: TypeAlias = tuple[int, _Role]


@dataclass(frozen=True)
class PageRun:
    """Consecutive pages as they are stored, with their rows of the page table."""

    data: Bytes
    table: bytes


@dataclass(frozen=True)
class PackedTensor:
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]
    size_bytes: int
    encoded: Encoded
    codec: PageCodec
    page_bytes: int
    runs: Iterable[PageRun]


@dataclass
class PackedBatch:
    num_records: int
    raw_bytes: int
    statistics: list[native_pb2.FieldStatistics]
    tensors: list[PackedTensor] = field(default_factory=list)
    coded_strings: list[native_pb2.CodedStrings] = field(default_factory=list)

    @property
    def features(self) -> set[str]:
        used = (tensor.encoded.features | tensor.codec.features for tensor in self.tensors)
        return {features.CODED_STRINGS for _ in self.coded_strings}.union(*used)

    @property
    def dictionaries(self) -> list[zstd.Dictionary]:
        return [tensor.codec.dictionary for tensor in self.tensors if tensor.codec.dictionary]


@dataclass(frozen=True)
class _Recipes:
    by_key: dict[_Key, Recipe]
    slack_bytes: float
    tried_bytes: int


class Packer:
    """Packs batches one after another. Trials run on the caller's thread, so in a fixed order."""

    def __init__(self, *, compress: bool, threads: int, bytes_elsewhere: float = 0) -> None:
        self._bytes_elsewhere = bytes_elsewhere
        self._compress = compress
        self._threads = threads
        self._recipes = _Recipes({}, 0, 0)
        self._node: Node | None = None
        self.has_dictionaries = False
        self._num_batches = 0
        self._next_trial = _SECOND_TRIAL

    def prepare(self, node: Node, column: Column) -> Callable[[], PackedBatch]:
        """The call that packs the next batch, on any thread."""
        for tensor in arrays(column):
            check_empty_rows(tensor.shape)
        if not self._compress:
            return partial(_pack_uncompressed, node, column, self._threads)
        if node is not self._node and node != self._node:
            self._node, self._recipes = node, _Recipes({}, 0, 0)
        is_due = self._num_batches == self._next_trial
        if is_due or not _is_near(size_bytes(column), self._recipes.tried_bytes):
            self._recipes = _try(column, self._recipes, self._bytes_elsewhere)
            self.has_dictionaries |= any(r.codec.dictionary for r in self._recipes.by_key.values())
        self._next_trial *= 2 if is_due else 1
        self._num_batches += 1
        return partial(_pack_batch, node, column, self._recipes, self._threads)


def _is_near(size: int, tried: int) -> bool:
    return size <= _MAX_SIZE_DRIFT * tried and tried <= _MAX_SIZE_DRIFT * size


def _tensors(
    column: Column, may_code: Callable[[int], bool], positions: Iterator[int]
) -> Iterator[tuple[_Key, Array, int]]:
    """Each tensor to store; the codes of strings come with the size of those strings."""
    if isinstance(column, Group):
        for child in column.children:
            yield from _tensors(child, may_code, positions)
    elif not isinstance(column, Lists):
        yield (next(positions), _Role.AS_IS), column, 0
    elif may_code(position := next(positions)) and (coded := code_strings(column)):
        codes, values = coded
        yield (position, _Role.CODES), codes, size_bytes(column.items)
        yield (position, _Role.VALUES), values.offsets, 0
        yield (next(positions), _Role.VALUES), values.items, 0
    else:
        yield (position, _Role.AS_IS), column.offsets, 0
        yield from _tensors(column.items, may_code, positions)


def _try(column: Column, earlier: _Recipes, bytes_elsewhere: float) -> _Recipes:
    tensors = {key: tensor for key, tensor, _ in _tensors(column, lambda _: True, count())}
    recipes: dict[_Key, Recipe] = {}
    # A small field that an edit adds is stored as it would be beside the rest of its records.
    slack_elsewhere = _SLACK * bytes_elsewhere * len(column)
    is_small_addition = size_bytes(column) < slack_elsewhere
    slack_bytes = left_bytes = slack_elsewhere if is_small_addition else 0.0
    for key, tensor in sorted(tensors.items(), key=lambda pair: -pair[1].nbytes):
        dictionary = earlier.by_key[key].codec.dictionary if key in earlier.by_key else None
        recipe, _ = trial.choose(tensor, left_bytes, dictionary, may_train=True)
        if recipes or is_small_addition:
            left_bytes = max(left_bytes - recipe.excess_bytes, 0)
        else:
            slack_bytes = left_bytes = _SLACK * recipe.ratio * tensor.nbytes
        recipes[key] = recipe.for_records(tensor, len(column))
    return _Recipes(recipes, slack_bytes / len(tensors), size_bytes(column))


def _pack_uncompressed(node: Node, column: Column, threads: int) -> PackedBatch:
    batch = PackedBatch(len(column), size_bytes(column), measure(node, column))
    for tensor in arrays(column):
        recipe = uncompressed(tensor).for_records(tensor, len(column))
        batch.tensors.append(_pack(tensor, recipe, as_plain(tensor.reshape(-1)), threads))
    return batch


def _pack_batch(node: Node, column: Column, recipes: _Recipes, threads: int) -> PackedBatch:
    batch = PackedBatch(len(column), size_bytes(column), measure(node, column))
    tensors = _tensors(column, lambda at: (at, _Role.CODES) in recipes.by_key, count())
    for key, tensor, string_bytes in tensors:
        if key[1] == _Role.CODES:
            coded = native_pb2.CodedStrings(tensor=len(batch.tensors), size_bytes=string_bytes)
            batch.coded_strings.append(coded)
        recipe = recipes.by_key.get(key)
        packed = _follow(recipe, tensor, recipes.slack_bytes, threads) if recipe else None
        if packed is None:
            dictionary = recipe.codec.dictionary if recipe else None
            chosen = trial.choose(tensor, recipes.slack_bytes, dictionary, may_train=False)
            packed = _pack(tensor, *chosen, threads)
        batch.tensors.append(packed)
    return batch


def _follow(recipe: Recipe, tensor: Array, slack_bytes: float, threads: int) -> PackedTensor | None:
    """None if the recipe does not suit this tensor after all."""
    encoded = _is_near(tensor.nbytes, recipe.tried_bytes) and recipe.encoder(tensor.reshape(-1))
    if not encoded or encoded.encoding.code_size != recipe.codec.code_size:
        return None
    packed = _pack(tensor, recipe, encoded, threads)
    if isinstance(packed.runs, list):
        stored_bytes = sum(len(run.data) for run in packed.runs)
        if stored_bytes > _MAX_RATIO_DRIFT * recipe.ratio * tensor.nbytes + slack_bytes:
            return None
    return packed


def _pack(tensor: Array, recipe: Recipe, encoded: Encoded, threads: int) -> PackedTensor:
    page_items, codes = recipe.page_items(tensor), encoded.codes
    page_bytes = page_items * max(recipe.codec.code_size, 1)
    runs: Iterable[PageRun]
    if len(codes) > STREAMED_BYTES:
        step = _RUN_BYTES // page_bytes * page_bytes
        parts = (codes[start : start + step] for start in range(0, len(codes), step))
        calls = (partial(_pack_run, recipe, part, page_items) for part in parts)
        runs = compute_ahead(calls, threads)
    else:
        runs = [_pack_run(recipe, codes, page_items)] if len(codes) else []
    described = replace(encoded, codes=np.empty(0, np.uint8))  # or they would stay in memory
    return PackedTensor(
        tensor.dtype, tensor.shape, tensor.nbytes, described, recipe.codec, page_bytes, runs
    )


def _pack_run(recipe: Recipe, codes: Array, page_items: int) -> PageRun:
    data, sizes = recipe.codec.encode(codes, page_items, recipe.effort)
    view, table = memoryview(data), np.empty(len(sizes), PAGE_TABLE)
    table["size"] = sizes
    table["checksum"] = [
        checksum(view[start:stop]) for start, stop in pairwise(offsets_of(sizes).tolist())
    ]
    return PageRun(data, table.tobytes())
