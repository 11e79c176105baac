"""Some codes of one page, without the work that only the others need.

A single record spends much of its time here, so each codec gets a function that looks nothing up.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from snapshot._formats.native.spec.encodings import UNSIGNED
from snapshot._formats.native.spec.page_codec import PageCodec, sum_rows, view_low
from snapshot._formats.native.spec.zstd import decompress
from snapshot._storage import Bytes

# Takes a stored page, the number of its codes, and where the wanted ones start and stop. Returns
# those codes, read-only, or raises `ValueError` if the page is not what it should be.
PartDecoder: TypeAlias = Callable[[Bytes, int, int, int], Bytes]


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
        codes = np.frombuffer(bytearray(decode_deltas(page, num_codes, 0, num_codes)), dtype)
        sum_rows(codes.reshape(1, -1, stride))
        return codes[start:stop].view(np.uint8).data.toreadonly()

    return decode
