"""A reader written from docs/format.md. It shares only the generated messages with the package."""

import decimal
import math
import re
import struct
from itertools import accumulate, pairwise

import ml_dtypes
import numpy as np
import zstandard
from xxhash import xxh3_64_intdigest as checksum

from snapshot._proto.native_pb2 import Difference, Node, Schema, ShardHeader, ShardIndex
from snapshot._proto.snapshot_pb2 import SnapshotMetadataRecord, SnapshotTensorMetadata

FEATURES = {
    "edits",
    "revision-tags",
    "tensor-snapshot",
    "decimal",
    "delta",
    "planes",
    "zstd-dictionary",
    "coded-strings",
}


def read_copy(folder, run, generation):
    """The metadata that a commit published."""
    (file,) = folder.glob(f"{run}/commit-{generation:08d}.metadata")
    data = file.read_bytes()
    if data[:4] != b"\x89DIF":
        return data
    assert data[4:12] == struct.pack("<Q", checksum(data[12:]))
    difference = Difference.FromString(data[12:])
    earlier = read_copy(folder, difference.lineage.parent_run_id, generation - 1)
    dictionary = zstandard.ZstdCompressionDict(earlier, zstandard.DICT_TYPE_RAWCONTENT)
    data = zstandard.ZstdDecompressor(dictionary).decompress(difference.frame)
    assert data[2:10] == struct.pack("<Q", difference.checksum)
    return data


def read_metadata(folder, revision=None):
    latest = folder / "snapshot.metadata"
    data = latest.read_bytes() if revision is None else read_copy(folder, "*", revision)
    assert data[:10] == b"\x81\x7d" + struct.pack("<Q", checksum(data[10:]))
    metadata = SnapshotMetadataRecord.FromString(data)
    assert (metadata.version, metadata.finalized) == (100, True)
    assert {"tensor-snapshot"} <= set(metadata.manifest.required_features) <= FEATURES
    return metadata


def read_frame(data, offset, kind):
    """The payload, the checksum and the end of a frame."""
    magic, found, marker, own_offset, _, size = struct.unpack_from("<4s4s16sQQQ", data, offset)
    assert (magic, found, marker, own_offset) == (b"\x89SNP", kind, data[8:24], offset)
    end = offset + 48 + size
    (stored,) = struct.unpack_from("<Q", data, end)
    assert checksum(data[offset:end]) == stored
    return data[offset + 48 : end], stored, end + 8


def read_index(folder, shard):
    """A shard's bytes and its index."""
    data = (folder / shard.name).read_bytes()
    payload, stored, end = read_frame(data, shard.index_offset, b"INDX")
    assert (stored, end, len(data)) == (shard.checksum, shard.size_bytes, shard.size_bytes)
    return data, ShardIndex.FromString(payload)


def read_batches(folder, shards=None):
    """Each batch as its shard's header, its index, and a framing and a content for each tensor."""
    for shard in read_metadata(folder).manifest.shards if shards is None else shards:
        data, index = read_index(folder, shard)
        payload, stored, offset = read_frame(data, 0, b"HEAD")
        assert (stored, offset) == (index.header_checksum, index.header_size_bytes)
        header = ShardHeader.FromString(payload)
        copies = {entry.frame_offset: entry.content for entry in index.dictionaries}
        dictionaries = {}
        for entry in index.batches:
            while offset in copies:
                payload, _, end = read_frame(data, offset, b"DICT")
                assert payload == copies.pop(offset)
                dictionaries[checksum(payload)], offset = payload, end
            batch = SnapshotTensorMetadata.FromString(entry.tensor_metadata)
            assert batch.record_offset == offset
            tensors = []
            for tensor in batch.tensor_metadata:
                framing = data[offset : tensor.pages.offset]
                codes, offset = read_pages(data, tensor, dictionaries)
                tensors.append((framing, decode(codes, tensor)))
            assert checksum(b"".join(framing for framing, _ in tensors)) == batch.framing_checksum
            payload, _, offset = read_frame(data, offset, b"BTCH")
            assert payload == entry.tensor_metadata
            yield header, batch, tensors
        assert offset == shard.index_offset and not copies


def read_pages(data, tensor, dictionaries):
    pages = tensor.pages
    codes, offset = b"", pages.offset
    for size, expected in struct.iter_unpack("<IQ", pages.table):
        page, offset = data[offset : offset + size], offset + size
        assert checksum(page) == expected
        if pages.codec == "filtered-zstd":
            width = code_size(tensor)
            count = min(pages.page_size_bytes // width, item_count(tensor) - len(codes) // width)
            codes += unfilter(page, pages, count, width, dictionaries)
        else:
            codes += {"raw": bytes, "zstd": zstandard.decompress}[pages.codec](page)
    assert checksum(data[pages.offset : offset]) == pages.checksum
    return codes, offset


def item_count(tensor):
    return math.prod(dim.size for dim in tensor.tensor_shape.dim)


def code_size(tensor):
    if tensor.pages.encoding == "plain":
        return tensor.tensor_size_bytes // item_count(tensor)
    return tensor.pages.code_size_bytes


def split(codes, count, width):
    return [int.from_bytes(codes[i * width : (i + 1) * width], "little") for i in range(count)]


def join(numbers, width):
    return b"".join((number % 256**width).to_bytes(width, "little") for number in numbers)


def unfilter(page, pages, count, width, dictionaries):
    """The `count` codes of one page."""
    dictionary = None
    if pages.HasField("zstd_dictionary"):
        dictionary = zstandard.ZstdCompressionDict(dictionaries[pages.zstd_dictionary])
    low = width - pages.compressed_planes if pages.compressed_planes else 0
    decompress = zstandard.ZstdDecompressor(dictionary).decompress
    codes = decompress(page[low * count :], allow_extra_data=False)
    assert len(codes) == count * (width - low)
    if pages.compressed_planes:
        codes = b"".join(page[low * i : low * (i + 1)] + codes[i::count] for i in range(count))
    if stride := pages.delta_stride:
        assert count % stride == 0
        numbers = split(codes, count, width)
        for i in range(stride, count):
            numbers[i] += numbers[i - stride]
        codes = join(numbers, width)
    return codes


def decode(codes, tensor):
    pages = tensor.pages
    if pages.encoding == "plain":
        return codes
    size = tensor.tensor_size_bytes // item_count(tensor)
    numbers = split(codes, item_count(tensor), pages.code_size_bytes)
    if pages.encoding == "dictionary":
        return b"".join(pages.dictionary[code * size : (code + 1) * size] for code in numbers)
    if pages.encoding == "decimal":
        real = {4: np.float32, 8: np.float64}[size]
        base = real(np.uint64(pages.base).view(np.int64))
        return ((base + np.array(numbers).astype(real)) / real(10**pages.exponent)).tobytes()
    assert pages.encoding == "linear"
    return join((pages.base + pages.step * i + code for i, code in enumerate(numbers)), size)


def spell_out_strings(batch, tensors):
    """Each tensor's shape and content, with offsets and bytes in the place of coded strings."""
    shapes = ([dim.size for dim in t.tensor_shape.dim] for t in batch.tensor_metadata)
    stored = enumerate(zip(shapes, (content for _, content in tensors), strict=True))
    sizes = {coded.tensor: coded.size_bytes for coded in batch.coded_strings}
    for position, (shape, content) in stored:
        if position not in sizes:
            yield shape, content
            continue
        (_, (_, offsets)), (_, (_, joined)) = next(stored), next(stored)
        distinct = [joined[start:stop] for start, stop in pairwise(np.frombuffer(offsets, "<i8"))]
        strings = [distinct[code] for code in np.frombuffer(content, "<i4")]
        assert sum(map(len, strings)) == sizes[position]
        yield [len(strings) + 1], join(accumulate(map(len, strings), initial=0), 8)
        yield [sizes[position]], b"".join(strings)


def tree(nodes):
    node = next(nodes)
    return node, [tree(nodes) for _ in range(node.num_children)]


def is_string(dtype):
    return dtype.startswith(("text", "bytes", "decimal"))


def numpy_dtype(dtype):
    if match := re.match(r"(datetime|time)\w*\[(\w+)", dtype):
        return np.dtype(f"{'M' if match[1] == 'datetime' else 'm'}8[{match[2]}]")
    return np.dtype(getattr(ml_dtypes, dtype, dtype))


def string_value(dtype, data):
    if match := re.fullmatch(r"decimal\(\d+, (.+)\)", dtype):
        return decimal.Decimal(f"{int.from_bytes(data, 'little', signed=True)}E{-int(match[1])}")
    return data.decode() if dtype == "text" else data


class Columns:
    """Consumes a batch's tensors in order. Each method returns one column, as a list of values."""

    def __init__(self, batch, tensors):
        self.tensors = spell_out_strings(batch, tensors)

    def tensor(self, dtype):
        shape, content = next(self.tensors)
        return np.frombuffer(content, np.uint8).view(numpy_dtype(dtype)).reshape(shape)

    def runs(self, read_rows):
        offsets = self.tensor("int64")
        rows = read_rows()
        return [rows[start:stop] for start, stop in pairwise(offsets)]

    def items(self, dtype):
        if not is_string(dtype):
            return self.tensor(dtype)
        strings = self.runs(lambda: self.tensor("uint8").tobytes())
        return np.array([string_value(dtype, data) for data in strings], object)

    def dense(self, dtype, shape):
        if shape is not None and -1 not in shape and not is_string(dtype):
            return list(self.tensor(dtype))
        if shape == []:
            return list(self.items(dtype))
        if shape is None:
            shapes = self.runs(lambda: self.tensor("int64"))
        elif shape != [-1] and -1 in shape:
            shapes = self.tensor("int64")
        else:
            return [run.reshape(shape) for run in self.runs(lambda: self.items(dtype))]
        runs = self.runs(lambda: self.items(dtype))
        return [run.reshape(sizes)[()] for run, sizes in zip(runs, shapes, strict=True)]

    def column(self, layout, named):
        if layout[0].nullable:
            return [
                run[0] if run else None for run in self.runs(lambda: self.values(layout, named))
            ]
        return self.values(layout, named)

    def values(self, layout, named):
        node, children = layout
        shape = None if node.unknown_rank else list(node.shape)
        # The header's type may still have been open here.
        inner = named[1] or [named] * len(children)
        if node.kind == Node.LIST:
            return self.runs(lambda: self.column(children[0], inner[0]))
        if node.kind == Node.DENSE:
            return self.dense(node.dtype, shape)
        if node.kind == Node.RAGGED:
            values = self.dense(node.dtype, shape and [-1, *shape[node.ragged_rank + 1 :]])
            levels = [self.dense(node.splits_dtype, [-1]) for _ in range(node.ragged_rank)]
            return [("ragged", *parts) for parts in zip(values, *levels, strict=True)]
        if node.kind == Node.SPARSE:
            types = [("int64", [-1, -1]), (node.dtype, [-1]), ("int64", [-1])]
            return [
                ("sparse", *parts) for parts in zip(*[self.dense(*t) for t in types], strict=True)
            ]
        members = [self.column(*pair) for pair in zip(children, inner, strict=False)]
        rows = list(zip(*members, strict=True)) if children else [()] * len(self.tensor("uint8"))
        if node.kind == Node.DICT:
            return [dict(zip((c[0].name for c in named[1]), row, strict=True)) for row in rows]
        return rows


def widen(value, final):
    """The value as the snapshot's type has it."""
    node, children = final
    if isinstance(value, dict):
        return {child[0].name: widen(value[child[0].name], child) for child in children}
    if node.kind == Node.TUPLE and value is not None:
        return tuple(map(widen, value, children))
    if node.kind == Node.LIST and value is not None:
        return [widen(item, children[0]) for item in value]
    if node.kind == Node.DENSE and isinstance(value, list):
        shape = [0, *(max(size, 0) for size in node.shape[1:])]
        return np.empty(shape, object if is_string(node.dtype) else numpy_dtype(node.dtype))
    return value


def deleted_rows(folder, shard):
    if not shard.HasField("deletions"):
        return set()
    listed = shard.deletions
    data = (folder / listed.name).read_bytes()[listed.offset :][: listed.size_bytes]
    assert checksum(data) == listed.checksum
    bitmap = zstandard.decompress(data)
    rows = {row for row in range(shard.num_records) if bitmap[row // 8] >> row % 8 & 1}
    assert (len(bitmap), len(rows)) == (-(-shard.num_records // 8), listed.num_rows)
    return rows


def read_shard(folder, shard):
    """Its rows that are not deleted, as they are stored."""
    rows, deleted = [], deleted_rows(folder, shard)
    for header, batch, tensors in read_batches(folder, [shard]):
        layout = tree(iter(Schema.FromString(batch.layout).nodes))
        values = Columns(batch, tensors).column(layout, tree(iter(header.schema.nodes)))
        assert len(values) == batch.num_records
        rows += values
    return [row for number, row in enumerate(rows) if number not in deleted]


def read_records(folder, revision=None):
    """Ragged and sparse values come as a tuple of their kind and their arrays."""
    manifest = read_metadata(folder, revision).manifest
    final = tree(iter(manifest.schema.nodes))
    if not manifest.edits.field_maps:
        return [widen(row, final) for s in manifest.shards for row in read_shard(folder, s)]
    columns = {child[0].name: [] for child in final[1]}
    for shard in manifest.shards:
        names = zip(columns, columns, strict=True)
        if shard.field_map:
            supplied = manifest.edits.field_maps[shard.field_map - 1]
            names = zip(supplied.names, supplied.stored_names, strict=True)
        rows = read_shard(folder, shard)
        for name, stored_name in names:
            columns[name] += [row[stored_name] for row in rows]
    records = zip(*columns.values(), strict=True)
    return [widen(dict(zip(columns, values, strict=True)), final) for values in records]
