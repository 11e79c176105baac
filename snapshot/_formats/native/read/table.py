"""Where the pages of stored tensors are, in arrays that stay small for any number of them.

Every read goes through a table: `run.py` reads one stretch of a tensor, and `gather.py` many.
"""

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from snapshot._formats.native.read.growing import Growing
from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.encodings import (
    DICTIONARY,
    LINEAR,
    PLAIN,
    Decoder,
    Encoding,
    parse_encoding,
    parse_line,
    signed,
)
from snapshot._formats.native.spec.page_codec import (
    MAX_PAGE_BYTES,
    MIN_ZSTD_FRAME_BYTES,
    PAGE_TABLE,
    PageCodec,
    check_empty_rows,
    parse_codec,
)
from snapshot._formats.native.spec.page_parts import PartDecoder, part_decoder
from snapshot._formats.native.spec.record_framing import dtype_code
from snapshot._model.types.dtypes import Array
from snapshot._proto.native_pb2 import Pages
from snapshot._proto.snapshot_pb2 import TensorMetadata
from snapshot._storage import File
from snapshot._storage.addresses import ORIGIN
from snapshot._text import quote
from snapshot.errors import CorruptError


class _Row(NamedTuple):
    """What the table knows of a tensor. Its size in the file follows from its pages."""

    offset: int
    first_page: int
    page_items: int
    num_items: int
    scheme: int
    base: int  # for a dictionary encoding, the first of its entries
    step: int  # and their number
    num_rows: int
    address: int  # of `offset` in memory, counted from `ORIGIN`, if the file is mapped
    checksum: int  # of all its pages, as a signed integer


# The same, as columns of `TensorTable.tensors`.
OFFSET, FIRST_PAGE, PAGE_ITEMS, NUM_ITEMS, SCHEME, BASE, STEP = range(7)
NUM_ROWS, ADDRESS, CHECKSUM = range(7, 10)
TENSOR_BYTES = 8 * len(_Row._fields)
# A row's members up to `num_items` or `step`, given the table's bytes and the row's offset in them.
unpack_pages = struct.Struct(f"{NUM_ITEMS + 1}q").unpack_from
unpack_tensor = struct.Struct(f"{STEP + 1}q").unpack_from
_PAGE_BYTES = 17  # in `edges`, `checksums` and `is_unread`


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
    # Whether an integer item is `base + step * i + code[i]`, as a plain one is too.
    is_linear: bool
    decode: Decoder | None
    decode_part: PartDecoder

    @property
    def is_plain(self) -> bool:
        """Whether the items lie in a map as they are."""
        return self.is_in_place and self.decode is None


class TensorTable:
    """Tensors are known by their row here. Any thread may read while one other adds."""

    def __init__(self, *, verify: bool, threads: int, expected_pages: int = 0) -> None:
        self.verify = verify
        self.threads = threads
        self.tensors = Growing(np.int64, (len(_Row._fields),))
        self.places: list[Place] = []
        self.schemes: list[Scheme] = []
        self.is_all_plain = True  # of the schemes, kept because each `take` asks for each tensor
        # For each page: the stored bytes of all before it, its checksum, and whether it is unread.
        self.edges = Growing(np.int64, room=expected_pages + 1)
        self.checksums = Growing(np.uint64, room=expected_pages)
        self.is_unread = Growing(np.uint8, room=expected_pages)
        # The entries of all dictionary encodings.
        self.entries = Growing(np.uint8)
        self.edges.view[0] = 0
        self._scheme_numbers: dict[tuple[Any, ...], int] = {}
        self._num_tensors = self._num_pages = self._entry_bytes = 0
        self._first_unread = 0

    @property
    def size_bytes(self) -> int:
        tensor_bytes = self._num_tensors * (TENSOR_BYTES + 8)
        return tensor_bytes + self._num_pages * _PAGE_BYTES + self._entry_bytes

    def is_all_read(self) -> bool:
        """Then nothing that is used in place needs verifying. Each page is looked at once."""
        first, end = self._first_unread, self._num_pages
        if first < end and not self.is_unread.view[first]:
            rest = self.is_unread.array[first:end].view(bool)
            found = int(rest.argmax())
            self._first_unread = first = first + found if rest[found] else end
        return first >= end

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
        self.edges.reserve(known + 1, first_page + 1)[:] = pages["size"]
        np.add.accumulate(edges := self.edges.array[known : first_page + 1], out=edges)
        self.checksums.reserve(known, first_page)[:] = pages["checksum"]
        self.is_unread.reserve(known, first_page).fill(1)
        for row, page_table in zip(rows, tables, strict=True):
            self._check_pages(row, page_table, place.file)
        self.tensors.reserve(first, first + len(rows))[:] = rows
        self.places[first:] = [place] * len(rows)
        self._num_pages, self._num_tensors = first_page, first + len(rows)
        return first

    def _describe(
        self, metadata: TensorMetadata, like: Array, place: Place, first_page: int, table_bytes: int
    ) -> _Row:
        pages, size_bytes = metadata.pages, metadata.tensor_size_bytes
        shape = tuple([dim.size for dim in metadata.tensor_shape.dim[:]])  # a slice is quicker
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
        address, whole = place.file.address + offset - ORIGIN, signed(pages.checksum)
        return _Row(
            offset, first_page, page_items, num_items, number, base, step, shape[0], address, whole
        )

    def _scheme_number(self, pages: Pages, dtype: np.dtype[Any], place: Place) -> int:
        is_mapped = place.file.mapping is not None
        encoding_key = pages.encoding, pages.code_size_bytes, pages.exponent, dtype
        codec_key = pages.codec, pages.delta_stride, pages.compressed_planes, pages.zstd_dictionary
        number = self._scheme_numbers.get(key := (encoding_key, codec_key, is_mapped))
        if number is None:
            encoding = parse_encoding(pages, dtype)
            codec = parse_codec(pages, encoding.code_size, place.find_dictionary)
            is_in_place = is_mapped and not codec.is_compressed
            is_linear, decode = encoding.name in (PLAIN, LINEAR), encoding.decoder()
            scheme = Scheme(encoding, codec, is_in_place, is_linear, decode, part_decoder(codec))
            self.is_all_plain &= scheme.is_plain
            self.schemes.append(scheme)
            number = self._scheme_numbers[key] = len(self.schemes) - 1
        return number

    def _add_entries(self, entries: Array) -> tuple[int, int]:
        """Where they start among all the entries, and how many they are."""
        start = self._entry_bytes
        padded = np.append(entries.view(np.uint8), np.zeros(-entries.nbytes % 8, np.uint8))
        self.entries.reserve(start, start + len(padded))[:] = padded
        self._entry_bytes += len(padded)
        return start // entries.itemsize, len(entries)

    def _check_pages(self, row: _Row, page_table: bytes, file: File) -> None:
        """Reads in place, and allocations, rely on this."""
        codec, edges, first = self.schemes[row.scheme].codec, self.edges.view, row.first_page
        num_pages = len(page_table) // PAGE_TABLE.itemsize
        stored_bytes = edges[first + num_pages] - edges[first]
        if codec.is_compressed:
            fits = stored_bytes >= num_pages * MIN_ZSTD_FRAME_BYTES
        else:
            fits = stored_bytes == row.num_items * codec.code_size
            if fits and num_pages > 1:
                sizes = np.frombuffer(page_table, PAGE_TABLE)["size"].tobytes()
                full_page = (row.page_items * codec.code_size).to_bytes(4, "little")
                fits = sizes.startswith(full_page * (num_pages - 1))
        if not fits:
            raise ValueError("a tensor's pages disagree with its size")
        if row.offset + stored_bytes > file.size:
            raise ValueError("a tensor's pages lie outside the file")

    def are_plain(self, tensors: range) -> bool:
        """Whether all their items lie in a map as they are, and aligned."""
        rows = self.tensors.view
        for tensor in tensors:
            scheme = self.schemes[rows[tensor, SCHEME]]
            if not scheme.is_plain or rows[tensor, OFFSET] % scheme.encoding.code_size:
                return False
        return True

    def column(self, number: int, tensors: Array) -> Array:
        values: Array = self.tensors.array[:, number][tensors]
        return values

    def num_rows(self, tensor: int) -> int:
        count: int = self.tensors.view[tensor, NUM_ROWS]
        return count

    def extent(self, tensor: int) -> tuple[int, int]:
        """A tensor's offset in its file, and its stored size."""
        pages, edges = self.pages_of(tensor), self.edges.view
        return self.tensors.view[tensor, OFFSET], edges[pages.stop] - edges[pages.start]

    def damage(self, tensor: int, reason: str) -> CorruptError:
        return self.places[tensor].damage(reason, self.tensors.view[tensor, OFFSET])

    def bad_offsets(self, tensor: int) -> CorruptError:
        return self.damage(tensor, "offsets are out of order or out of range")

    def bad_page(self, tensor: int, page: int, reason: str = "") -> CorruptError:
        edges, (offset, _) = self.edges.view, self.extent(tensor)
        offset += edges[page] - edges[self.pages_of(tensor).start]
        return self.places[tensor].damage(reason or "a page's checksum does not match", offset)

    def pages_of(self, tensor: int) -> range:
        _, first, page_items, num_items, number, _, _ = unpack_tensor(
            self.tensors.view, tensor * TENSOR_BYTES
        )
        has_pages = self.schemes[number].encoding.code_size
        return range(first, first + -(-num_items // page_items) if has_pages else first)
