"""Reading one stored tensor: any run of its items, touching and verifying only their pages."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_64

from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.encodings import Plain, parse_encoding
from snapshot._formats.native.spec.frames import checksum
from snapshot._formats.native.spec.record_framing import dtype_code
from snapshot._model.columns import offsets_of
from snapshot._model.columns.memory import allocate
from snapshot._model.types.dtypes import Array, read_only
from snapshot._proto.snapshot_pb2 import TensorMetadata
from snapshot._storage import Bytes, File
from snapshot._text import quote
from snapshot._threads import map_threaded
from snapshot.errors import CorruptError, LimitError, UnsupportedError

RAW, ZSTD = "raw", "zstd"
PAGE_TABLE = np.dtype([("size", "<u4"), ("checksum", "<u8")])
MAX_PAGE_BYTES = 1 << 20
# Enough work for one call that the interpreter stays out of the way.
TASK_BYTES = 4 << 20

_MAX_EMPTY_ROWS = 1 << 24
_MIN_ZSTD_FRAME_BYTES = 9


def check_empty_rows(shape: tuple[int, ...]) -> None:
    """Rows without items take no space, so nothing else bounds their number."""
    if shape[0] > _MAX_EMPTY_ROWS and 0 in shape:
        raise LimitError(f"a batch has more than {_MAX_EMPTY_ROWS} empty values, the limit")


@dataclass(frozen=True, slots=True)
class Access:
    """How a batch is read, and where it is, for errors."""

    file: File
    verify: bool
    threads: int
    records: range

    def damage(self, reason: str, offset: int) -> CorruptError:
        return CorruptError(reason, file=self.file.path, offset=offset, records=self.records)


class StoredTensor:
    """An array in a shard. `like` has its dtype and the shape of a row.

    Raises `ValueError` if the metadata does not describe such an array.
    """

    __slots__ = (
        "_checksums",
        "_unverified",
        "_whole_checksum",
        "access",
        "codec",
        "dtype",
        "encoded_bytes",
        "encoding",
        "mapped",
        "page_bytes",
        "page_offsets",
        "row_items",
        "shape",
        "size_bytes",
    )

    def __init__(self, metadata: TensorMetadata, like: Array, access: Access) -> None:
        pages = metadata.pages
        self.access = access
        self.dtype = like.dtype
        self.shape = tuple(dim.size for dim in metadata.tensor_shape.dim)
        self.row_items = math.prod(like.shape[1:])
        self.size_bytes = metadata.tensor_size_bytes
        if not self.shape or self.shape[0] < 0 or self.shape[1:] != like.shape[1:]:
            raise ValueError(f"a tensor has shape {quote(self.shape)}, unlike its field")
        if metadata.dtype != dtype_code(like.dtype):
            raise ValueError("a tensor's dtype is not its field's")
        if self.size_bytes != len(self) * self.row_items * like.itemsize:
            raise ValueError("a tensor's size disagrees with its shape")
        check_empty_rows(self.shape)
        self.codec = pages.codec
        if self.codec not in (RAW, ZSTD):
            raise UnsupportedError(f"the codec {quote(self.codec)} needs a newer release")
        self.encoding = parse_encoding(pages, like.dtype, self.size_bytes)
        self.encoded_bytes = len(self) * self.row_items * self.encoding.code_size
        self.page_bytes = pages.page_size_bytes

        table = np.frombuffer(pages.table, PAGE_TABLE)
        self._check_pages(table["size"])
        if pages.offset + int(table["size"].sum()) > access.file.size:
            raise ValueError("a tensor's pages lie outside the file")
        # Memoryviews give Python integers several times faster than arrays do.
        self.page_offsets = (offsets_of(table["size"]) + pages.offset).data
        self._checksums = table["checksum"].copy().data
        self._whole_checksum = pages.checksum
        self._unverified = bytearray([access.verify]) * len(table)
        # The codes as they lie in the map. Only those that `codes` has returned are verified.
        self.mapped: memoryview | None = None
        if self.codec == RAW and access.file.mapping is not None:
            self.mapped = access.file.read(pages.offset, self.encoded_bytes)

    def _check_pages(self, sizes: Array) -> None:
        if not 0 < self.page_bytes <= MAX_PAGE_BYTES:
            raise ValueError("a tensor's page size is out of range")
        fit = len(sizes) == -(-self.encoded_bytes // self.page_bytes)
        if fit and len(sizes) and self.codec == RAW:
            fit = (sizes[:-1] == self.page_bytes).all() and sizes.sum() == self.encoded_bytes
        elif fit and len(sizes):
            fit = sizes.min() >= _MIN_ZSTD_FRAME_BYTES
        if not fit:
            raise ValueError("a tensor's pages disagree with its size")

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def offset(self) -> int:
        return self.page_offsets[0]

    @property
    def stored_bytes(self) -> int:
        return self.page_offsets[-1] - self.page_offsets[0]

    @property
    def is_plain(self) -> bool:
        return isinstance(self.encoding, Plain)

    def rows(self, start: int, stop: int) -> Array:
        items = self.items(start * self.row_items, stop * self.row_items)
        return items.reshape(stop - start, *self.shape[1:])

    def items(self, start: int, stop: int) -> Array:
        """Those of the items in C order, read-only; a view of the map if they are stored as is."""
        code_size = self.encoding.code_size
        return self.decode(self.codes(start * code_size, stop * code_size), range(start, stop))

    def decode(self, codes: Any, positions: range | Array) -> Array:
        try:
            return read_only(self.encoding.decode(codes, self.dtype, positions))
        except IndexError:
            raise self.access.damage("a code is not in its dictionary", self.offset) from None

    def codes(self, start: int, stop: int) -> Bytes:
        """Those bytes of the encoded tensor."""
        if start >= stop:
            return b""
        first, last = start // self.page_bytes, (stop - 1) // self.page_bytes
        if self.mapped is None:
            skipped = first * self.page_bytes
            return self._decoded_pages(first, last + 1)[start - skipped : stop - skipped]
        if self._unverified[first] if first == last else 1 in self._unverified[first : last + 1]:
            self._verify_mapped(self.mapped, first, last + 1)
        return self.mapped[start:stop]

    def _verify_mapped(self, mapped: memoryview, first: int, end: int) -> None:
        """Check those raw pages, and remember that they passed."""
        size, checksums, unverified = self.page_bytes, self._checksums, self._unverified
        if end - first == len(checksums) > 1 and checksum(mapped) == self._whole_checksum:
            unverified[:] = bytes(len(checksums))
            return
        for number in range(first, end):
            if checksum(mapped[number * size : (number + 1) * size]) != checksums[number]:
                raise self._bad_page(number)
            unverified[number] = 0

    def _tasks(self, first: int, end: int) -> list[tuple[int, int]]:
        step = 2 * TASK_BYTES // self.page_bytes
        return [(page, min(page + step, end)) for page in range(first, end, step)]

    def _decoded_size(self, first: int, end: int) -> int:
        return min(end * self.page_bytes, self.encoded_bytes) - first * self.page_bytes

    def _decoded_pages(self, first: int, end: int) -> memoryview:
        size = self._decoded_size(first, end)
        if self.codec == RAW and size <= 2 * TASK_BYTES:
            return self._stored_pages(first, end)
        try:
            if end - first == 1:
                return memoryview(zstd.decompress(self._stored_pages(first, end), size))
            output = allocate(size).data

            def fill(task: tuple[int, int]) -> None:
                low, high = ((page - first) * self.page_bytes for page in task)
                if self.codec == RAW:
                    output[low:high] = self._stored_pages(*task)
                else:
                    zstd.decompress_into(self._stored_pages(*task), output[low:high])

            threads = max(self.access.threads, self.access.file.concurrent_reads)
            map_threaded(fill, self._tasks(first, end), threads)
        except ValueError as error:
            raise self.access.damage(str(error), self.page_offsets[first]) from error
        return output.toreadonly()

    def _stored_pages(self, first: int, end: int) -> memoryview:
        start = self.page_offsets[first]
        data = self.access.file.read(start, self.page_offsets[end] - start)
        if not self.access.verify:
            return data
        if end - first == 1:
            self.check_page(first, data)
        elif end - first < len(self._checksums) or checksum(data) != self._whole_checksum:
            for number, page in self._split(first, end, data):
                self.check_page(number, page)
        return data

    def _split(self, first: int, end: int, data: memoryview) -> Iterator[tuple[int, memoryview]]:
        offsets = self.page_offsets
        start = offsets[first]
        for number in range(first, end):
            yield number, data[offsets[number] - start : offsets[number + 1] - start]

    def page_range(self, number: int) -> tuple[int, int]:
        """A page's offset in the file, and its stored size."""
        start = self.page_offsets[number]
        return start, self.page_offsets[number + 1] - start

    def check_page(self, number: int, page: memoryview) -> None:
        if checksum(page) != self._checksums[number]:
            raise self._bad_page(number)

    def _bad_page(self, number: int) -> CorruptError:
        return self.access.damage("a page's checksum does not match", self.page_offsets[number])

    def audit(self) -> None:
        """Check both kinds of checksum and each page's size, which one way of reading may skip."""
        whole, offsets = xxh3_64(), self.page_offsets
        for first, end in self._tasks(0, len(self._checksums)):
            data = self.access.file.read(offsets[first], offsets[end] - offsets[first])
            whole.update(data)
            for number, page in self._split(first, end, data):
                self.check_page(number, page)
                size = zstd.declared_size(page) if self.codec == ZSTD else len(page)
                if size != self._decoded_size(number, number + 1):
                    raise self.access.damage("a page has the wrong size", offsets[number])
        if whole.intdigest() != self._whole_checksum:
            raise self.access.damage("a tensor's checksum does not match", self.offset)
