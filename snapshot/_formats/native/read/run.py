"""One run of a tensor's items: its pages are read, verified and decoded, and no others."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from xxhash import xxh3_64

from snapshot._formats.native.read.table import (
    CHECKSUM,
    TENSOR_BYTES,
    TensorTable,
    unpack_tensor,
)
from snapshot._formats.native.spec.encodings import PLAIN, Encoding, signed
from snapshot._formats.native.spec.frames import checksum
from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array
from snapshot._storage import Bytes
from snapshot._threads import map_threaded

# Enough work for one call that the interpreter stays out of the way.
_TASK_BYTES = 8 << 20
# Decoding this many pages one by one costs less than setting out to decode them together.
_FEW_PAGES = 3


def read_items(table: TensorTable, tensor: int, start: int, stop: int) -> Array:
    """Those of the items in C order, read-only; a view of the map if they are stored as is."""
    codes, encoding, base, step = read_codes(table, tensor, start, stop)
    if encoding.name == PLAIN:
        return np.frombuffer(codes, encoding.dtype)
    try:
        items = encoding.decode(codes, range(start, stop), base, step, table.entries.array)
    except ValueError as error:
        raise table.damage(tensor, str(error)) from error
    items.setflags(write=False)
    return items


def read_codes(
    table: TensorTable, tensor: int, start: int, stop: int
) -> tuple[Bytes, Encoding, int, int]:
    """The codes of those items, with their encoding and its base and step.

    A single record takes a few of these calls and little else, so the usual case calls nothing.
    """
    offset, first_page, page_items, num_items, number, base, step = unpack_tensor(
        table.tensors.view, tensor * TENSOR_BYTES
    )
    scheme = table.schemes[number]
    encoding = scheme.encoding
    size = encoding.code_size
    if not 0 <= start <= stop <= num_items:
        raise table.bad_offsets(tensor)
    if start == stop or not size:
        return b"", encoding, base, step
    first, last = start // page_items, (stop - 1) // page_items
    if scheme.is_in_place:
        is_unread, first, last = table.is_unread.view, first_page + first, first_page + last
        if is_unread[first] if first == last else 1 in is_unread[first : last + 1]:
            _read_pages(table, tensor, offset, first_page, first, last + 1)
        view = table.places[tensor].file.view
        return view[offset + start * size : offset + stop * size], encoding, base, step
    skipped = first * page_items
    start, stop, num_items = start - skipped, stop - skipped, num_items - skipped
    first, end = first_page + first, first_page + last + 1
    codes: Bytes
    try:
        if end - first == 1:
            page = _read_pages(table, tensor, offset, first_page, first, end)
            codes = scheme.codec.decode_part(page, min(page_items, num_items), start, stop)
        elif end - first <= _FEW_PAGES:
            pages = _split(
                table, first, end, _read_pages(table, tensor, offset, first_page, first, end)
            )
            counts = [min(page_items, num_items - n * page_items) for n in range(end - first)]
            decoded = map(scheme.codec.decode_part, pages, counts, [0] * len(pages), counts)
            codes = b"".join(decoded)[start * size : stop * size]
        else:
            codes = _decode_pages(table, tensor, first, end)[start * size : stop * size]
    except ValueError as error:
        raise table.damage(tensor, str(error)) from error
    return codes, encoding, base, step


def _read_pages(
    table: TensorTable, tensor: int, offset: int, first_page: int, first: int, end: int
) -> memoryview:
    """Consecutive pages as they are stored, verified. `first_page` is the one at `offset`."""
    edges, file, is_unread = table.edges.view, table.places[tensor].file, table.is_unread.view
    start, size = offset + edges[first] - edges[first_page], edges[end] - edges[first]
    if is_unread[end - 1]:
        file.prefetch(start, size)
    data = file.view[start : start + size] if file.address else file.read(start, size)
    if end - first == 1:
        if table.verify and checksum(data) != table.checksums.view[first]:
            raise table.bad_page(tensor, first)
        is_unread[first] = 0
        return data
    if table.verify:
        is_whole = first == first_page and end == table.pages_of(tensor).stop
        if not (is_whole and signed(checksum(data)) == table.tensors.view[tensor, CHECKSUM]):
            _verify_each(table, tensor, first, end, data)
    is_unread[first:end] = bytes(end - first)
    return data


def _verify_each(table: TensorTable, tensor: int, first: int, end: int, data: memoryview) -> None:
    checksums = table.checksums.view
    for page, stored in enumerate(_split(table, first, end, data), first):
        if checksum(stored) != checksums[page]:
            raise table.bad_page(tensor, page)


def _decode_pages(table: TensorTable, tensor: int, first: int, end: int) -> memoryview:
    offset, first_page, page_items, num_items, number, _, _ = unpack_tensor(
        table.tensors.view, tensor * TENSOR_BYTES
    )
    codec, edges = table.schemes[number].codec, table.edges.view
    page_bytes = page_items * codec.code_size
    size = min(
        (end - first) * page_bytes, num_items * codec.code_size - (first - first_page) * page_bytes
    )
    if not codec.is_compressed and size <= _TASK_BYTES:
        return _read_pages(table, tensor, offset, first_page, first, end)
    output = allocate(size)

    def fill(task: range) -> None:
        data = _read_pages(table, tensor, offset, first_page, task.start, task.stop)
        share = output[(task.start - first) * page_bytes : (task.stop - first) * page_bytes]
        if codec.is_filtered and len(task) > 1 and (short := len(share) % page_bytes):
            cut = edges[task[-1]] - edges[task.start]
            codec.decode([data[cut:]], share[-short:])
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
