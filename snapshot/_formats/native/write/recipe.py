"""A way to store a tensor."""

import math
from dataclasses import dataclass, replace

from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.page_codec import PageCodec
from snapshot._formats.native.write import encoders
from snapshot._formats.native.write.encoders import Encoder
from snapshot._model.types.dtypes import Array

# Raw pages cost no space for being small, and leave less to verify for one record.
_RAW_PAGE_BYTES = 4 << 10
LARGEST_PAGE_BYTES = 64 << 10
_MIN_RECORD_PAGES = 3


@dataclass(frozen=True)
class Recipe:
    """How to store a tensor. It also suits the same field in the batches that follow."""

    encoder: Encoder
    codec: PageCodec
    frame_bytes: int = _RAW_PAGE_BYTES  # how much of a page zstd is given
    effort: int = zstd.QUICK
    # What the trial saw: the tensor's size, and the share of that which it took stored.
    tried_bytes: int = 0
    ratio: float = 1.0
    # How much more that was than the smallest way took.
    excess_bytes: float = 0

    def for_records(self, tensor: Array, num_records: int) -> "Recipe":
        """Where a record takes many raw pages anyway, larger ones leave fewer to sum and list."""
        share_bytes = tensor.nbytes // num_records // _MIN_RECORD_PAGES
        if self.codec.is_compressed or tensor.ndim > 1 or share_bytes < 2 * _RAW_PAGE_BYTES:
            return self
        return replace(self, frame_bytes=min(1 << share_bytes.bit_length() - 1, LARGEST_PAGE_BYTES))

    def page_items(self, tensor: Array) -> int:
        """Pages hold whole rows where they can, so that one record seldom needs two."""
        codec, row_items = self.codec, max(math.prod(tensor.shape[1:]), 1)
        items = self.frame_bytes // max(codec.code_size - codec.low_bytes, 1)
        most = LARGEST_PAGE_BYTES // max(codec.code_size, 1)
        if row_items <= most:
            return max(min(items, most) // row_items, 1) * row_items
        unit = codec.delta_stride or 1
        return math.ceil(row_items / math.ceil(row_items / most) / unit) * unit


def uncompressed(tensor: Array) -> Recipe:
    return Recipe(encoders.as_plain, PageCodec(tensor.itemsize))
