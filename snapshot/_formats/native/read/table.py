"""Where the pages of stored tensors are, in arrays that stay small for any number of them.

Every read goes through a table: `run` gives one stretch of a tensor, and `gather` many.
"""

import math
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from xxhash import xxh3_64

from snapshot._formats.native.read.growing import Growing
from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.encodings import (
    DICTIONARY,
    PLAIN,
    Encoding,
    parse_encoding,
    parse_line,
    signed,
)
from snapshot._formats.native.spec.frames import checksum
from snapshot._formats.native.spec.page_codec import (
    MAX_PAGE_BYTES,
    MIN_ZSTD_FRAME_BYTES,
    PAGE_TABLE,
    PageCodec,
    check_empty_rows,
    parse_codec,
)
from snapshot._formats.native.spec.record_framing import dtype_code
from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array
from snapshot._proto.native_pb2 import Pages
from snapshot._proto.snapshot_pb2 import TensorMetadata
from snapshot._storage import Bytes, File
from snapshot._text import quote
from snapshot._threads import map_threaded
from snapshot.errors import CorruptError

# The columns of `TensorTable.tensors`. A tensor's size in the file follows from its pages.
OFFSET, FIRST_PAGE, PAGE_ITEMS, NUM_ITEMS, SCHEME, BASE, STEP, NUM_ROWS, ADDRESS, CHECKSUM = range(
    10
)
_NUM_COLUMNS = 10
_unpack_tensor = struct.Struct(f"{NUM_ROWS}q").unpack_from
_TENSOR_BYTES = 8 * _NUM_COLUMNS
_PAGE_BYTES = 17

# Enough work for one call that the interpreter stays out of the way.
_TASK_BYTES = 8 << 20
# Decoding this many pages one by one costs less than setting out to decode them together.
_FEW_PAGES = 3
# For less, asking the disk in advance costs more than it saves.
_MIN_HINTED_BYTES = 8 << 10


@dataclass(frozen=True, slots=True)
class Place:
    """Where a batch is."""

    file: File
    records: range
    find_dictionary: Callable[[int], zstd.Dictionary | None]

    def damage(self, reason: str, offset: int) -> CorruptError:
        return CorruptError(reason, file=self.file.path, offset=offset, records=self.records)


@dataclass(frozen=True, slots=True)
class Scheme:
    """How a tensor is stored. Those of one scheme are decoded together."""

    encoding: Encoding
    codec: PageCodec
    # Whether the codes can be used where they lie in a map. Their pages are then verified once.
    is_in_place: bool


class TensorTable:
    """Tensors are known by their row here. Any thread may read while one other adds."""

    def __init__(self, *, verify: bool, threads: int) -> None:
        self.verify = verify
        self.threads = threads
        self.tensors = Growing(np.int64, (_NUM_COLUMNS,))
        self.places: list[Place] = []
        self.schemes: list[Scheme] = []
        # For each page: the stored bytes of all before it, its checksum, and whether it is unread.
        self.edges, self.checksums = Growing(np.int64), Growing(np.uint64)
        self.is_unread = Growing(np.uint8)
        # The entries of all dictionary encodings.
        self.entries = Growing(np.uint8)
        self.edges.write(0, [0])
        self._scheme_numbers: dict[tuple[Any, ...], int] = {}
        self._num_tensors = self._num_pages = self._entry_bytes = 0

    @property
    def size_bytes(self) -> int:
        tensor_bytes = self._num_tensors * (_TENSOR_BYTES + 8)
        return tensor_bytes + self._num_pages * _PAGE_BYTES + self._entry_bytes

    def add(self, place: Place, tensors: Sequence[tuple[TensorMetadata, Array]]) -> int:
        """Add tensors of a batch, each with an array of its dtype and row shape.

        Returns the row of the first. Raises `ValueError` if the metadata describes no such arrays.
        """
        rows, tables, first_page = [], [], self._num_pages
        for metadata, like in tensors:
            tables.append(page_table := metadata.pages.table)
            rows.append(self._describe(metadata, like, place, first_page, len(page_table)))
            first_page += len(page_table) // PAGE_TABLE.itemsize
        pages = np.frombuffer(b"".join(tables), PAGE_TABLE)
        first, known = self._num_tensors, self._num_pages
        ends = pages["size"].cumsum(dtype=np.int64) + self.edges.view[known]
        self.edges.write(known + 1, ends)
        self.checksums.write(known, pages["checksum"])
        self.is_unread.write(known, np.ones(len(pages), np.uint8))
        for row in rows:
            self._check_pages(row, place.file)
        self.tensors.write(first, rows)
        self.places[first:] = [place] * len(rows)
        self._num_pages, self._num_tensors = first_page, first + len(rows)
        return first

    def _describe(
        self, metadata: TensorMetadata, like: Array, place: Place, first_page: int, table_bytes: int
    ) -> tuple[int, ...]:
        pages, size_bytes = metadata.pages, metadata.tensor_size_bytes
        shape = tuple([dim.size for dim in metadata.tensor_shape.dim])
        if not shape or shape[0] < 0 or shape[1:] != like.shape[1:]:
            raise ValueError(f"a tensor has shape {quote(shape)}, unlike its field")
        if metadata.dtype != dtype_code(like.dtype):
            raise ValueError("a tensor's dtype is not its field's")
        if size_bytes != (num_items := math.prod(shape)) * like.itemsize:
            raise ValueError("a tensor's size disagrees with its shape")
        check_empty_rows(shape)
        number = self._scheme_number(pages, like.dtype, place)
        encoding, stride = self.schemes[number].encoding, self.schemes[number].codec.delta_stride
        base, step = (0, 0) if encoding.name == PLAIN else parse_line(pages, encoding, size_bytes)
        if encoding.name == DICTIONARY:
            base, step = self._add_entries(np.frombuffer(pages.dictionary, like.dtype))
        page_items, rest = divmod(pages.page_size_bytes, encoding.code_size or 1)
        if rest or not 0 < pages.page_size_bytes <= MAX_PAGE_BYTES:
            raise ValueError("a tensor's page size is out of range")
        if stride and (page_items % stride or num_items % stride):
            raise ValueError("a tensor's deltas do not fit its pages")
        num_pages = -(-num_items // page_items) if encoding.code_size else 0
        if table_bytes != num_pages * PAGE_TABLE.itemsize:
            raise ValueError("a tensor's pages disagree with its size")
        if (offset := pages.offset) > place.file.size:
            raise ValueError("a tensor's pages lie outside the file")
        address, whole = place.file.address + offset, signed(pages.checksum)
        return (
            offset,
            first_page,
            page_items,
            num_items,
            number,
            base,
            step,
            shape[0],
            address,
            whole,
        )

    def _scheme_number(self, pages: Pages, dtype: np.dtype[Any], place: Place) -> int:
        is_mapped = place.file.mapping is not None
        encoding_key = pages.encoding, pages.code_size_bytes, pages.exponent, dtype
        codec_key = pages.codec, pages.delta_stride, pages.compressed_planes, pages.zstd_dictionary
        number = self._scheme_numbers.get(key := (encoding_key, codec_key, is_mapped))
        if number is None:
            encoding = parse_encoding(pages, dtype)
            codec = parse_codec(pages, encoding.code_size, place.find_dictionary)
            self.schemes.append(Scheme(encoding, codec, is_mapped and not codec.is_compressed))
            number = self._scheme_numbers[key] = len(self.schemes) - 1
        return number

    def _add_entries(self, entries: Array) -> tuple[int, int]:
        """Where they start among all the entries, and how many they are."""
        start = self._entry_bytes
        padded = np.append(entries.view(np.uint8), np.zeros(-entries.nbytes % 8, np.uint8))
        self.entries.write(start, padded)
        self._entry_bytes += len(padded)
        return start // entries.itemsize, len(entries)

    def _check_pages(self, row: tuple[int, ...], file: File) -> None:
        """Reads in place, and allocations, rely on this."""
        codec, edges, first = self.schemes[row[SCHEME]].codec, self.edges.view, row[FIRST_PAGE]
        num_pages = -(-row[NUM_ITEMS] // row[PAGE_ITEMS]) if codec.code_size else 0
        stored_bytes = edges[first + num_pages] - edges[first]
        if codec.is_compressed:
            fits = stored_bytes >= num_pages * MIN_ZSTD_FRAME_BYTES
        else:
            fits = stored_bytes == row[NUM_ITEMS] * codec.code_size
            if fits and num_pages > 1:
                starts = self.edges.array[first : first + num_pages]
                fits = not np.count_nonzero(
                    starts[1:] - starts[:-1] - row[PAGE_ITEMS] * codec.code_size
                )
        if not fits:
            raise ValueError("a tensor's pages disagree with its size")
        if row[OFFSET] + stored_bytes > file.size:
            raise ValueError("a tensor's pages lie outside the file")

    def num_rows(self, tensor: int) -> int:
        count: int = self.tensors.view[tensor, NUM_ROWS]
        return count

    def extent(self, tensor: int) -> tuple[int, int]:
        """A tensor's offset in its file, and its stored size."""
        pages, edges = self._pages_of(tensor), self.edges.view
        return self.tensors.view[tensor, OFFSET], edges[pages.stop] - edges[pages.start]

    def damage(self, tensor: int, reason: str) -> CorruptError:
        return self.places[tensor].damage(reason, self.tensors.view[tensor, OFFSET])

    def bad_offsets(self, tensor: int) -> CorruptError:
        return self.damage(tensor, "offsets are out of order or out of range")

    def items(self, tensor: int, start: int, stop: int) -> Array:
        """Those of the items in C order, read-only; a view of the map if they are stored as is."""
        codes, encoding, base, step = self.run(tensor, start, stop)
        if encoding.name == PLAIN:
            return np.frombuffer(codes, encoding.dtype)
        try:
            items = encoding.decode(codes, range(start, stop), base, step, self.entries.array)
        except ValueError as error:
            raise self.damage(tensor, str(error)) from error
        items.setflags(write=False)
        return items

    def run(self, tensor: int, start: int, stop: int) -> tuple[Bytes, Encoding, int, int]:
        """The verified codes of those items, with their encoding and its base and step."""
        offset, first_page, page_items, num_items, number, base, step = _unpack_tensor(
            self.tensors.view, tensor * _TENSOR_BYTES
        )
        scheme = self.schemes[number]
        encoding = scheme.encoding
        size = encoding.code_size
        if not 0 <= start <= stop <= num_items:
            raise self.bad_offsets(tensor)
        if start == stop or not size:
            return b"", encoding, base, step
        first, last = first_page + start // page_items, first_page + (stop - 1) // page_items
        codes: Bytes
        if scheme.is_in_place:
            is_unread = self.is_unread.view
            if is_unread[first] if first == last else 1 in is_unread[first : last + 1]:
                self._read_pages(tensor, offset, first_page, first, last + 1)
            codes = self.places[tensor].file.view[offset + start * size : offset + stop * size]
            return codes, encoding, base, step
        try:
            if last - first >= _FEW_PAGES:
                skipped = (first - first_page) * page_items
                codes = self._decode_pages(tensor, first, last + 1)
                return (
                    codes[(start - skipped) * size : (stop - skipped) * size],
                    encoding,
                    base,
                    step,
                )
            data = self._read_pages(tensor, offset, first_page, first, last + 1)
            if first == last:
                skipped = (first - first_page) * page_items
                count = min(page_items, num_items - skipped)
                codes = scheme.codec.decode_part(data, count, start - skipped, stop - skipped)
                return codes, encoding, base, step
            parts = []
            for page, stored in enumerate(self._split(first, last + 1, data), first - first_page):
                skipped = page * page_items
                count = min(page_items, num_items - skipped)
                low, high = max(start - skipped, 0), min(stop - skipped, count)
                parts.append(scheme.codec.decode_part(stored, count, low, high))
            return b"".join(parts), encoding, base, step
        except ValueError as error:
            raise self.damage(tensor, str(error)) from error

    def _read_pages(
        self, tensor: int, offset: int, first_page: int, first: int, end: int
    ) -> memoryview:
        """Consecutive pages as they are stored, verified."""
        edges, file, is_unread = self.edges.view, self.places[tensor].file, self.is_unread.view
        start, size = offset + edges[first] - edges[first_page], edges[end] - edges[first]
        if size >= _MIN_HINTED_BYTES and is_unread[end - 1] and not file.is_in_memory(start, size):
            file.will_read([(start, size)])
        data = file.read(start, size)
        if end - first == 1:
            if self.verify and checksum(data) != self.checksums.view[first]:
                raise self.bad_page(tensor, first)
            is_unread[first] = 0
            return data
        if self.verify and not (first == first_page and self._is_all_intact(tensor, end, data)):
            self._verify_each(tensor, first, end, data)
        is_unread[first:end] = bytes(end - first)
        return data

    def _is_all_intact(self, tensor: int, end: int, data: memoryview) -> bool:
        """One checksum covers all of a tensor's pages."""
        is_whole = end == self._pages_of(tensor).stop
        return is_whole and signed(checksum(data)) == self.tensors.view[tensor, CHECKSUM]

    def _verify_each(self, tensor: int, first: int, end: int, data: memoryview) -> None:
        found = list(map(checksum, self._split(first, end, data)))
        if found != (expected := self.checksums.view[first:end].tolist()):
            wrong = next(n for n, value in enumerate(found) if value != expected[n])
            raise self.bad_page(tensor, first + wrong)

    def bad_page(self, tensor: int, page: int, reason: str = "") -> CorruptError:
        edges, (offset, _) = self.edges.view, self.extent(tensor)
        offset += edges[page] - edges[self._pages_of(tensor).start]
        return self.places[tensor].damage(reason or "a page's checksum does not match", offset)

    def _decode_pages(self, tensor: int, first: int, end: int) -> memoryview:
        offset, first_page, page_items, num_items, number = self.tensors.array[
            tensor, :BASE
        ].tolist()
        codec, file = self.schemes[number].codec, self.places[tensor].file
        page_bytes = page_items * codec.code_size
        size = min((end - first_page) * page_items, num_items) * codec.code_size
        size -= (first - first_page) * page_bytes
        if not codec.is_compressed and size <= _TASK_BYTES:
            return self._read_pages(tensor, offset, first_page, first, end)
        output = allocate(size)

        def fill(task: range) -> None:
            data = self._read_pages(tensor, offset, first_page, task.start, task.stop)
            share = output[(task.start - first) * page_bytes : (task.stop - first) * page_bytes]
            if codec.is_filtered and len(task) > 1 and (short := len(share) % page_bytes):
                cut = self.edges.view[task[-1]] - self.edges.view[task.start]
                codec.decode([data[cut:]], share[-short:])
                task, data, share = task[:-1], data[:cut], share[:-short]
            if codec.raw_planes:
                codec.decode(self._split(task.start, task.stop, data), share)
            else:
                codec.decode_joined(data, len(task), share)

        threads = max(self.threads, file.concurrent_reads)
        map_threaded(fill, list(_tasks(range(first, end), page_bytes)), threads)
        return output.data.toreadonly()

    def audit(self, tensor: int) -> None:
        """Check both kinds of checksum and each page's size, which one way of reading may skip."""
        offset, first_page, page_items, num_items, number = self.tensors.array[
            tensor, :BASE
        ].tolist()
        codec, edges, whole = self.schemes[number].codec, self.edges.view, xxh3_64()
        for task in _tasks(self._pages_of(tensor), page_items * max(codec.code_size, 1)):
            start = offset + edges[task.start] - edges[first_page]
            data = self.places[tensor].file.read(start, edges[task.stop] - edges[task.start])
            whole.update(data)
            self._verify_each(tensor, task.start, task.stop, data)
            for page, stored in zip(task, self._split(task.start, task.stop, data), strict=True):
                count = min(page_items, num_items - (page - first_page) * page_items)
                if not codec.has_size(stored, count):
                    raise self.bad_page(tensor, page, "a page has the wrong size")
        if signed(whole.intdigest()) != self.tensors.view[tensor, CHECKSUM]:
            raise self.damage(tensor, "a tensor's checksum does not match")

    def _pages_of(self, tensor: int) -> range:
        _, first, page_items, num_items, number, _, _ = _unpack_tensor(
            self.tensors.view, tensor * _TENSOR_BYTES
        )
        has_pages = self.schemes[number].encoding.code_size
        return range(first, first + -(-num_items // page_items) if has_pages else first)

    def _split(self, first: int, end: int, data: memoryview) -> list[memoryview]:
        edges = self.edges.view[first : end + 1].tolist()
        origin = edges[0]
        return [data[start - origin : stop - origin] for start, stop in pairwise(edges)]


def _tasks(pages: range, page_bytes: int) -> Iterator[range]:
    step = _TASK_BYTES // page_bytes
    return (pages[start : start + step] for start in range(0, len(pages), step))
