"""Some codes of one page, without the work that only the others need.

A single record spends much of its time here, so each codec gets a function that looks nothing up.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from snapshot._formats.native.spec.encodings import UNSIGNED
from snapshot._formats.native.spec.page_codec import LONG_STRIDE, PageCodec, view_low
from snapshot._formats.native.spec.zstd import decompress
from snapshot._model.types.dtypes import Array
from snapshot._storage import Bytes

# Takes a stored page, the number of its codes, and where the wanted ones start and stop. Returns
# those codes, read-only, or raises `ValueError` if the page is not what it should be.
PartDecoder: TypeAlias = Callable[[Bytes, int, int, int], Bytes]

# With a short stride, numpy's own running sum is quicker, except for this many 1-byte codes.
_MANY_BYTES = 8 << 10


def part_decoder(codec: PageCodec) -> PartDecoder:
    size = codec.code_size
    if not codec.is_compressed:
        return lambda page, _, start, stop: page[start * size : stop * size]
    decode = _from_planes(codec) if codec.compressed_planes else _from_frame(codec)
    return _from_deltas(codec, decode) if codec.delta_stride else decode


def _from_frame(codec: PageCodec) -> PartDecoder:
    size, dictionary = codec.code_size, codec.dictionary

    def decode(page: Bytes, num_codes: int, start: int, stop: int) -> Bytes:
        return decompress(page, num_codes * size, dictionary)[start * size : stop * size]

    return decode


def _from_planes(codec: PageCodec) -> PartDecoder:
    size, low, dictionary = codec.code_size, codec.low_bytes, codec.dictionary
    num_planes = codec.compressed_planes
    lowest, *others = [slice(position, None, size) for position in range(low, size)]

    def decode(page: Bytes, num_codes: int, start: int, stop: int) -> Bytes:
        planes = decompress(page[low * num_codes :], num_planes * num_codes, dictionary)
        codes = bytearray((stop - start) * size)
        if low == 1:
            codes[::size] = page[start:stop]
        elif low:
            numbers = np.ndarray((1, stop - start), UNSIGNED[size], codes)
            numbers[:] = view_low(page[low * start :], low, numbers)
        codes[lowest] = planes[start:stop]
        for plane in others:
            start, stop = start + num_codes, stop + num_codes
            codes[plane] = planes[start:stop]
        return bytes(codes)

    return decode


def _from_deltas(codec: PageCodec, decode_deltas: PartDecoder) -> PartDecoder:
    dtype, stride = UNSIGNED[codec.code_size], codec.delta_stride

    def decode(page: Bytes, num_codes: int, start: int, stop: int) -> Bytes:
        deltas = np.frombuffer(decode_deltas(page, num_codes, 0, num_codes), dtype)
        if stride >= LONG_STRIDE or (dtype.itemsize == 1 and num_codes >= _MANY_BYTES):
            codes = _sum_by_doubling(deltas, stride)
        else:
            codes = np.add.accumulate(deltas.reshape(-1, stride), dtype=dtype).reshape(-1)
        return codes.data[start:stop].cast("B").toreadonly()

    return decode


def _sum_by_doubling(deltas: Array, stride: int) -> Array:
    """The running sum of the rows, in a few long additions: 128 rows take seven.

    After addition k, each row holds the sum of the 2**k rows that end with it. Zeros in front stand
    for the rows before the first. Each result overwrites the earlier of its two operands, since
    numpy would copy one of them to overwrite the later.
    """
    count = len(deltas)
    shifts = [stride << step for step in range((count // stride - 1).bit_length())]
    if not shifts:
        return deltas
    start = sum(shifts)
    space = np.zeros(start + count, deltas.dtype)
    sums = space[start:]
    sums[:] = deltas
    for shift in shifts[:-1]:
        start -= shift
        earlier = space[start : start + count]
        sums = np.add(earlier, sums, earlier)
    codes: Array = space[:count] + sums  # a new array, so that a record does not hold on to `space`
    return codes
