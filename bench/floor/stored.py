"""A snapshot's tensors and pages as they lie in its files."""

import math
import mmap
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from snapshot._formats.native.read.shard import dictionaries_of, open_shard_file, read_index
from snapshot._formats.native.spec.manifest import read_manifest
from snapshot._formats.native.spec.page_codec import PAGE_TABLE
from snapshot._proto.snapshot_pb2 import SnapshotTensorMetadata, TensorMetadata
from snapshot._storage import locate


@dataclass(frozen=True)
class Scheme:
    """How a tensor is stored, in the terms of docs/format.md."""

    encoding: str
    item_size: int
    code_size: int
    exponent: int
    is_compressed: bool
    delta_stride: int
    compressed_planes: int
    zstd_dictionary: bytes

    @property
    def low_bytes(self) -> int:
        return self.code_size - self.compressed_planes if self.compressed_planes else 0


class Tensor:
    def __init__(self, metadata: TensorMetadata, batch: "Batch") -> None:
        self.pages = pages = metadata.pages
        self.batch = batch
        self.num_rows, *row_shape = (dim.size for dim in metadata.tensor_shape.dim)
        self.row_items = math.prod(row_shape)
        self.num_items = self.num_rows * self.row_items
        item_size = metadata.tensor_size_bytes // self.num_items
        self.scheme = Scheme(
            pages.encoding,
            item_size,
            item_size if pages.encoding == "plain" else pages.code_size_bytes,
            pages.exponent,
            pages.codec != "raw",
            pages.delta_stride,
            pages.compressed_planes,
            batch.dictionaries.get(pages.zstd_dictionary, b""),
        )
        self.page_items = pages.page_size_bytes // max(self.scheme.code_size, 1)
        sizes = np.frombuffer(pages.table, PAGE_TABLE)["size"].tolist()
        self.edges: list[int] = np.cumsum([pages.offset, *sizes]).tolist()

    @property
    def stored(self) -> memoryview:
        return self.batch.file[self.edges[0] : self.edges[-1]]


@dataclass(frozen=True)
class Page:
    tensor: Tensor
    number: int

    @property
    def offset(self) -> int:
        return self.tensor.edges[self.number]

    @property
    def stored(self) -> memoryview:
        return self.tensor.batch.file[self.offset : self.tensor.edges[self.number + 1]]

    @property
    def first_item(self) -> int:
        return self.number * self.tensor.page_items

    @property
    def num_items(self) -> int:
        return min(self.tensor.page_items, self.tensor.num_items - self.first_item)

    @property
    def frame(self) -> memoryview:
        return self.stored[self.num_items * self.tensor.scheme.low_bytes :]


@dataclass(frozen=True)
class Span:
    """Consecutive items of a tensor."""

    tensor: Tensor
    start: int
    stop: int

    @classmethod
    def whole(cls, tensor: Tensor) -> "Span":
        return cls(tensor, 0, tensor.num_items)

    @cached_property
    def pieces(self) -> list[tuple[Page, int, int]]:
        """Each page that it touches, with its start and stop there."""
        if not self.tensor.scheme.code_size:
            return []
        size = self.tensor.page_items
        pages = [Page(self.tensor, n) for n in range(self.start // size, -(-self.stop // size))]
        return [
            (page, max(self.start - page.first_item, 0), min(self.stop - page.first_item, size))
            for page in pages
        ]


@dataclass(eq=False)
class Batch:
    path: Path
    file: memoryview
    dictionaries: dict[int, bytes]
    index: Any

    def __len__(self) -> int:
        return int(self.index.num_records)

    @cached_property
    def tensors(self) -> list[Tensor]:
        described = SnapshotTensorMetadata.FromString(self.index.tensor_metadata)
        return [Tensor(metadata, self) for metadata in described.tensor_metadata]


class Stored:
    def __init__(self, path: Path) -> None:
        folder = locate(path, None)
        self.batches: list[Batch] = []
        self._maps = []
        for entry in read_manifest(folder).shards:
            index = read_index(open_shard_file(folder, entry), entry)
            dictionaries = {key: found.content for key, found in dictionaries_of(index).items()}
            with (path / entry.name).open("rb") as file:
                self._maps.append(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
            view = memoryview(self._maps[-1])
            self.batches += [Batch(path / entry.name, view, dictionaries, b) for b in index.batches]

    @property
    def tensors(self) -> list[Tensor]:
        return [tensor for batch in self.batches for tensor in batch.tensors]

    def unmap_pages(self) -> None:
        """Have the next reads fault their pages in, as those of a newly opened file do."""
        for mapping in self._maps:
            mapping.madvise(mmap.MADV_DONTNEED)
