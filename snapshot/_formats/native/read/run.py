"""One run of a tensor's items: its pages are read and verified, and only they are decoded."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise

import numpy as np
from xxhash import xxh3_64

from snapshot._formats.native.read.table import (
    CHECKSUM,
    OFFSET,
    TENSOR_BYTES,
    Scheme,
    TensorTable,
    unpack_pages,
    unpack_tensor,
)
from snapshot._formats.native.spec.encodings import signed
from snapshot._formats.native.spec.frames import checksum
from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array
from snapshot._storage import Bytes
from snapshot._threads import map_threaded
from snapshot.errors import CorruptError

# Enough work for one call that the interpreter stays out of the way.
_TASK_BYTES = 8 << 20
# Decoding this many pages one by one costs less than setting out to decode them together.
_FEW_PAGES = 3
# A raw tensor of these sizes may be verified unasked. A larger one would hold up the record, and
# of a smaller one a few reads say too little about whether the rest will be wanted.
_MIN_AHEAD_BYTES, _MAX_AHEAD_BYTES = 128 << 10, 1 << 20


def read_items(table: TensorTable, tensor: int, start: int, stop: int) -> Array:
    """Those of the items in C order, read-only; a view of the map if they are stored as is."""
    codes, scheme, base, step = read_codes(table, tensor, start, stop)
    if scheme.decode is None:
        return np.frombuffer(codes, scheme.encoding.dtype)
    try:
        items = scheme.decode(codes, range(start, stop), base, step, table.entries.array)
    except ValueError as error:
        raise table.damage(tensor, str(error)) from error
    items.setflags(write=False)
    return items


def read_codes(
    table: TensorTable, tensor: int, start: int, stop: int
) -> tuple[Bytes, Scheme, int, int]:
    """The codes of those items, with their scheme and their base and step.

    A single record takes a few of these calls and little else, so the usual cases are written out.
    """
    offset, first_page, page_items, num_items, number, base, step = unpack_tensor(
        table.tensors.view, tensor * TENSOR_BYTES
    )
    scheme = table.schemes[number]
    size = scheme.codec.code_size
    if not (0 <= start < stop <= num_items and size):
        if 0 <= start <= stop <= num_items:
            return b"", scheme, base, step
        raise table.bad_offsets(tensor)
    file, is_unread = table.places[tensor].file, table.is_unread.view
    first, last = first_page + start // page_items, first_page + (stop - 1) // page_items
    if scheme.is_in_place:
        if first < last or is_unread[first]:
            verify_run(table, tensor, size, start, stop)
        return file.view[offset + start * size : offset + stop * size], scheme, base, step
    skipped = start - start % page_items
    start, stop, left = start - skipped, stop - skipped, num_items - skipped
    codes: Bytes = b""
    try:
        if last - first >= _FEW_PAGES:
            codes = _decode_pages(table, tensor, first, last + 1)
            return codes[start * size : stop * size], scheme, base, step
        edges, data = table.edges.view, file.view
        shift = offset - edges[first_page]
        low, end = edges[first] + shift, edges[last + 1] + shift
        if not file.address:
            data, shift, low, end = file.read(low, end - low), shift - low, 0, end - low
        elif is_unread[last]:
            file.prefetch(low, end - low)
            is_unread[first] = is_unread[last] = 0  # only spares a hint: these are always verified
        while True:
            high = end if first == last else edges[first + 1] + shift
            page = data[low:high]
            if table.verify and checksum(page) != table.checksums.view[first]:
                raise table.bad_page(tensor, first)
            if first == last:
                count = page_items if page_items < left else left
                part = scheme.decode_part(page, count, start, stop)
                return b"".join((codes, part)) if codes else part, scheme, base, step
            codes = b"".join((codes, scheme.decode_part(page, page_items, start, page_items)))
            first, low, start, stop, left = first + 1, high, 0, stop - page_items, left - page_items
    except ValueError as error:
        raise table.damage(tensor, str(error)) from error


def verify_run(table: TensorTable, tensor: int, code_size: int, start: int, stop: int) -> None:
    """Verify the unread pages that hold those codes of a tensor that is used in place."""
    offset, first_page, page_items, length = unpack_pages(table.tensors.view, tensor * TENSOR_BYTES)
    is_unread = table.is_unread.view
    page, last = first_page + start // page_items, first_page + (stop - 1) // page_items
    if last - page > 1:
        if 1 in is_unread[page : last + 1]:
            _read_pages(table, tensor, range(page, last + 1))
    elif is_unread[page] or is_unread[last]:
        page_bytes, tensor_bytes = page_items * code_size, length * code_size
        skipped = (page - first_page) * page_bytes
        if page < last:  # one request for both pages costs a disk no more than for one
            both = min(2 * page_bytes, tensor_bytes - skipped)
            table.places[tensor].file.prefetch(offset + skipped, both)
        if is_unread[page]:
            verify_page(table, tensor, page, offset, tensor_bytes, skipped, page_bytes)
        if page < last and is_unread[last]:
            verify_page(table, tensor, last, offset, tensor_bytes, skipped + page_bytes, page_bytes)


def verify_page(
    table: TensorTable,
    tensor: int,
    page: int,
    offset: int,
    tensor_bytes: int,
    skipped: int,
    page_bytes: int,
) -> None:
    """Verify the page that starts `skipped` bytes into a tensor at `offset`, and mark it as read.

    This may verify the rest of the tensor too.
    """
    file, low = table.places[tensor].file, offset + skipped
    size = page_bytes if skipped + page_bytes <= tensor_bytes else tensor_bytes - skipped
    file.prefetch(low, size)
    if table.verify and checksum(file.view[low : low + size]) != table.checksums.view[page]:
        raise table.bad_page(tensor, page)
    table.is_unread.view[page] = 0
    if _MIN_AHEAD_BYTES <= tensor_bytes < _MAX_AHEAD_BYTES and table.verify:
        _verify_rest_if_due(table, tensor)


def _verify_rest_if_due(table: TensorTable, tensor: int) -> None:
    """Verifying an eighth of the pages one by one has cost as much as all do in one call."""
    pages = table.pages_of(tensor)
    is_unread = table.is_unread.view[pages.start : pages.stop]
    if is_unread.tobytes().count(0) == len(pages) // 8:  # only then, since it may fail
        with suppress(CorruptError):  # damage is for whoever reads those records to hear of
            _read_pages(table, tensor, pages)


def _read_pages(table: TensorTable, tensor: int, pages: range) -> memoryview:
    """Consecutive pages as they are stored, verified."""
    edges, file, is_unread = table.edges.view, table.places[tensor].file, table.is_unread.view
    first, end, every_page = pages.start, pages.stop, table.pages_of(tensor)
    start = table.tensors.view[tensor, OFFSET] + edges[first] - edges[every_page.start]
    size = edges[end] - edges[first]
    if is_unread[end - 1]:
        file.prefetch(start, size)
    data = file.view[start : start + size] if file.address else file.read(start, size)
    if table.verify and not (
        pages == every_page and signed(checksum(data)) == table.tensors.view[tensor, CHECKSUM]
    ):
        _verify_each(table, tensor, first, end, data)
    is_unread[first:end] = bytes(len(pages))
    return data


def _verify_each(table: TensorTable, tensor: int, first: int, end: int, data: memoryview) -> None:
    checksums = table.checksums.view
    for page, stored in enumerate(_split(table, first, end, data), first):
        if checksum(stored) != checksums[page]:
            raise table.bad_page(tensor, page)


def _decode_pages(table: TensorTable, tensor: int, first: int, end: int) -> memoryview:
    _, first_page, page_items, num_items, number, _, _ = unpack_tensor(
        table.tensors.view, tensor * TENSOR_BYTES
    )
    scheme, edges = table.schemes[number], table.edges.view
    codec = scheme.codec
    page_bytes = page_items * codec.code_size
    size = min(
        (end - first) * page_bytes, num_items * codec.code_size - (first - first_page) * page_bytes
    )
    if not codec.is_compressed and size <= _TASK_BYTES:
        return _read_pages(table, tensor, range(first, end))
    output = allocate(size)

    def fill(task: range) -> None:
        data = _read_pages(table, tensor, task)
        share = output[(task.start - first) * page_bytes : (task.stop - first) * page_bytes]
        if codec.is_filtered and len(task) > 1 and (short := len(share) % page_bytes):
            cut = edges[task[-1]] - edges[task.start]
            count = short // codec.code_size
            share.data[-short:] = scheme.decode_part(data[cut:], count, 0, count)
            task, data, share = task[:-1], data[:cut], share[:-short]
        starts = table.edges.array[task.start : task.stop] - edges[task.start]
        codec.decode_joined(data, starts, share)

    threads = max(table.threads, table.places[tensor].file.concurrent_reads)
    map_threaded(fill, list(_tasks(range(first, end), page_bytes)), threads)
    return output.data.toreadonly()


def audit_pages(table: TensorTable, tensor: int) -> None:
    """Check both kinds of checksum and each page's size, which one way of reading may skip."""
    offset, first_page, page_items, num_items, number, _, _ = unpack_tensor(
        table.tensors.view, tensor * TENSOR_BYTES
    )
    codec, edges, whole = table.schemes[number].codec, table.edges.view, xxh3_64()
    for task in _tasks(table.pages_of(tensor), page_items * max(codec.code_size, 1)):
        start = offset + edges[task.start] - edges[first_page]
        data = table.places[tensor].file.read(start, edges[task.stop] - edges[task.start])
        whole.update(data)
        _verify_each(table, tensor, task.start, task.stop, data)
        for page, stored in zip(task, _split(table, task.start, task.stop, data), strict=True):
            count = min(page_items, num_items - (page - first_page) * page_items)
            if not codec.has_size(stored, count):
                raise table.bad_page(tensor, page, "a page has the wrong size")
    if signed(whole.intdigest()) != table.tensors.view[tensor, CHECKSUM]:
        raise table.damage(tensor, "a tensor's checksum does not match")


def _split(table: TensorTable, first: int, end: int, data: memoryview) -> list[memoryview]:
    edges = table.edges.view[first : end + 1].tolist()
    origin = edges[0]
    return [data[start - origin : stop - origin] for start, stop in pairwise(edges)]


def _tasks(pages: range, page_bytes: int) -> Iterator[range]:
    step = _TASK_BYTES // page_bytes
    return (pages[start : start + step] for start in range(0, len(pages), step))
