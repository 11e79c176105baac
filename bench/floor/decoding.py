"""From stored pages to items. The spans that are decoded together have one scheme."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise
from typing import Any

import numpy as np
import zstandard

from bench.floor.recording import Recorder
from bench.floor.stored import Page, Scheme, Span

Pieces = Sequence[tuple[Page, int, int]]

# From here on, one call for each row of deltas has enough to do.
_MANY_PAGES = 16
_LONG_STRIDE = 32
_SPARE = bytes(8)


def read_items(recorder: Recorder, spans: Sequence[Span]) -> Any:
    return _decode(recorder, spans, read_codes(recorder, spans))


def read_codes(recorder: Recorder, spans: Sequence[Span]) -> Any:
    scheme, pieces = spans[0].tensor.scheme, [piece for span in spans for piece in span.pieces]
    if not scheme.code_size:
        return np.zeros(sum(span.stop - span.start for span in spans), np.uint8)
    size = scheme.code_size
    if not scheme.is_compressed:
        return _join(
            recorder, [s.tensor.stored[s.start * size : s.stop * size] for s in spans], size
        )

    pages = list(dict.fromkeys(page for page, _, _ in pieces))
    has_long_rows = scheme.delta_stride >= _LONG_STRIDE and not scheme.compressed_planes
    is_doubled = has_long_rows and len(pages) == 1
    # The shifts of `_sum_by_doubling` add up to less than twice the page.
    expanded = _expand(recorder, scheme, pages, room=2 * pages[0].num_items * size * is_doubled)
    whole = [(page, 0, page.num_items) for page in pages]
    if scheme.compressed_planes and not scheme.delta_stride and pieces != whole:
        return _merge_pieces(recorder, scheme, pages, pieces, expanded)
    if scheme.compressed_planes:
        codes = _merge_pages(recorder, scheme, pages, expanded)
    else:
        codes = expanded.view(f"u{size}")
    if is_doubled:
        codes = _sum_by_doubling(recorder, codes, pages[0].num_items, scheme.delta_stride)
    elif scheme.delta_stride:
        for _, rows in by_length(pages, codes):
            _sum_rows(recorder, rows.reshape(len(rows), -1, scheme.delta_stride))
    if pieces == whole:
        return codes
    starts = _starts(pages)
    return _join(recorder, [codes[starts[p] + a : starts[p] + b].data for p, a, b in pieces], size)


def by_length(
    pages: Sequence[Page], items: Any, width: int = 1
) -> Iterator[tuple[list[Page], Any]]:
    """Each run of equally long pages, and its part of `items` with a row for each page."""
    for length, found in groupby(pages, lambda page: page.num_items * width):
        run = list(found)
        yield run, items[: len(run) * length].reshape(len(run), length)
        items = items[len(run) * length :]


def _expand(recorder: Recorder, scheme: Scheme, pages: Sequence[Page], room: int) -> Any:
    """The pages' frames, decompressed, after `room` spare bytes."""
    decompressor = recorder.decompressor(scheme.zstd_dictionary)
    if len(pages) == 1 and not scheme.delta_stride:  # deltas are summed in place
        return np.frombuffer(recorder.do(decompressor.decompress, pages[0].frame), np.uint8)
    size = sum(page.num_items for page in pages) * (scheme.code_size - scheme.low_bytes)
    expanded = recorder.array(room + size, np.uint8)
    frames = b"".join(page.frame for page in pages)
    recorder.do(_decompress, decompressor, frames, expanded[room:])
    return expanded


def _decompress(decompressor: zstandard.ZstdDecompressor, frames: bytes, output: Any) -> None:
    decompressor.stream_reader(frames, read_across_frames=True).readinto(output)


def _starts(pages: Sequence[Page]) -> dict[Page, int]:
    return dict(zip(pages, accumulate((page.num_items for page in pages), initial=0), strict=False))


def _join(recorder: Recorder, parts: Sequence[memoryview], code_size: int) -> Any:
    joined = parts[0] if len(parts) == 1 else recorder.do(b"".join, parts)
    return np.frombuffer(joined, f"u{code_size}")


def _merge_pages(recorder: Recorder, scheme: Scheme, pages: Sequence[Page], expanded: Any) -> Any:
    codes = recorder.array(sum(page.num_items for page in pages), f"u{scheme.code_size}")
    compressed = by_length(pages, expanded, scheme.compressed_planes)
    for (run, rows), (_, high) in zip(by_length(pages, codes), compressed, strict=True):
        low = [page.stored[: page.num_items * scheme.low_bytes] for page in run]
        _widen(recorder, scheme, b"".join([*low, _SPARE]), rows.reshape(-1))
        _merge(recorder, scheme, high.reshape(len(run), -1, rows.shape[1]).swapaxes(0, 1), rows)
    return codes


def _merge_pieces(
    recorder: Recorder, scheme: Scheme, pages: Sequence[Page], pieces: Pieces, expanded: Any
) -> Any:
    starts, size = _starts(pages), scheme.low_bytes

    def plane_of(page: Page, plane: int) -> Any:
        return expanded.data[starts[page] * scheme.compressed_planes + plane * page.num_items :]

    planes = [
        _join(recorder, [plane_of(page, plane)[start:stop] for page, start, stop in pieces], 1)
        for plane in range(scheme.compressed_planes)
    ]
    codes = recorder.array(len(planes[0]), f"u{scheme.code_size}")
    low = [page.stored[start * size : stop * size] for page, start, stop in pieces]
    _widen(recorder, scheme, recorder.do(b"".join, [*low, _SPARE]), codes)
    _merge(recorder, scheme, planes, codes)
    return codes


def _widen(recorder: Recorder, scheme: Scheme, low: bytes, codes: Any) -> None:
    """Give the codes their low bytes, reading past each where no integer has that size."""
    if size := scheme.low_bytes:
        dtype = f"u{size}" if size in (1, 2, 4) else codes.dtype
        recorder.do(codes.__setitem__, ..., np.ndarray(len(codes), dtype, low, 0, (size,)))


def _merge(recorder: Recorder, scheme: Scheme, planes: Sequence[Any], codes: Any) -> None:
    bytes_of_codes = codes.view(np.uint8).reshape(*codes.shape, -1)
    for at, plane in enumerate(planes, scheme.low_bytes):
        # Widening beats a strided copy.
        recorder.do((bytes_of_codes[..., at] if at else codes).__setitem__, ..., plane)


def _sum_rows(recorder: Recorder, pages: Any) -> None:
    count, num_rows, stride = pages.shape
    if stride < _LONG_STRIDE:
        recorder.do(np.add.accumulate, pages, 1, pages.dtype, pages)
        return
    # Summing within groups of rows, and then across them, takes two passes but few calls.
    group = num_rows if count >= _MANY_PAGES else math.isqrt(num_rows // 2) or 1
    grouped = num_rows - num_rows % group
    groups = pages[:, :grouped].reshape(count, -1, group, stride)
    _accumulate(recorder, groups.transpose(2, 0, 1, 3))
    if group < grouped:
        totals = recorder.array(groups[:, 1:, 0].size, pages.dtype).reshape(count, -1, stride)
        recorder.do(np.copyto, totals, groups[:, :-1, -1])
        _accumulate(recorder, totals.swapaxes(0, 1))
        recorder.do(np.add, groups[:, 1:], totals[:, :, None], groups[:, 1:])
    _accumulate(recorder, pages[:, grouped - 1 :].swapaxes(0, 1))


def _sum_by_doubling(recorder: Recorder, space: Any, count: int, stride: int) -> Any:
    """For one page, at the end of `space`. Each addition reaches twice as many rows back."""
    shifts = [stride << step for step in range((count // stride - 1).bit_length())]
    start = len(space) - count
    recorder.do(space[start - sum(shifts) : start].fill, 0)
    sums = space[start:]
    for shift in shifts:
        start -= shift
        earlier = space[start : start + count]
        sums = recorder.do(np.add, earlier, sums, earlier)
    return sums


def _accumulate(recorder: Recorder, arrays: Any) -> None:
    for before, array in pairwise(arrays):
        recorder.do(np.add, array, before, array)


def _decode(recorder: Recorder, spans: Sequence[Span], codes: Any) -> Any:
    scheme = spans[0].tensor.scheme
    if scheme.encoding == "plain":
        return codes
    kind = "f" if scheme.encoding == "decimal" else "u"
    items = recorder.array(len(codes), f"{kind}{scheme.item_size}")
    if scheme.encoding == "dictionary":
        tensors = list(dict.fromkeys(span.tensor for span in spans))
        tables = [np.frombuffer(tensor.pages.dictionary, items.dtype) for tensor in tensors]
        if len(tables) > 1:
            firsts = dict(zip(tensors, accumulate(map(len, tables), initial=0), strict=False))
            shifts = np.concatenate([np.full(s.stop - s.start, firsts[s.tensor]) for s in spans])
            codes = recorder.do(np.add, codes, shifts)
        return recorder.do(np.concatenate(tables).take, codes, None, items, "wrap")
    recorder.do(items.__setitem__, ..., codes)
    if (bases := bases_of(spans, items.dtype)).any():
        recorder.do(np.add, items, bases, items)
    if scheme.exponent:
        recorder.do(np.divide, items, items.dtype.type(10**scheme.exponent), items)
    return items


def bases_of(spans: Sequence[Span], dtype: Any) -> Any:
    """What is added to each code; just one number if it is the same for all."""
    lines = np.array([(s.tensor.pages.base, s.tensor.pages.step) for s in spans], np.uint64)
    bases, steps = lines.view(np.int64).T
    if not steps.any() and (bases == bases[0]).all():
        return bases[:1].astype(dtype).reshape(())
    each = zip(spans, bases, steps, strict=True)
    parts = [base + step * np.arange(span.start, span.stop) for span, base, step in each]
    return np.concatenate(parts).astype(dtype)
