"""The bytes on disk, against the specification and against files that were released."""

import json

import numpy as np
import pyarrow as pa
import pytest
import zstandard

import snapshot
from snapshot._formats.native.spec import zstd
from snapshot._formats.native.spec.features import BASE_FEATURE
from snapshot._formats.native.spec.page_codec import PageCodec
from snapshot._formats.native.spec.page_parts import part_decoder
from snapshot._formats.native.spec.record_framing import padding, tensor_framing
from snapshot._formats.protobuf_wire import field_spans
from snapshot._proto.native_pb2 import ShardIndex
from snapshot._proto.snapshot_pb2 import SnapshotRecord
from tests import spec_reader
from tests.forced import WORDS
from tests.generate import record_type
from tests.golden import FOLDER, to_json
from tests.patterned import required_features

GOLDEN = sorted(path.with_suffix("") for path in FOLDER.glob("*.jsonl"))
each_golden = pytest.mark.parametrize("path", GOLDEN, ids=lambda path: path.name)


def expected_records(path):
    return list(map(json.loads, path.with_suffix(".jsonl").read_text().splitlines()))


@each_golden
def test_golden_snapshots_open(path):
    assert snapshot.validate(path).problems == ()
    snap = snapshot.open(path)
    assert list(map(to_json, snap)) == expected_records(path)
    assert [to_json(snap[n]) for n in range(len(snap))] == expected_records(path)


@each_golden
def test_the_specification_is_enough_to_read_them(path):
    assert list(map(to_json, spec_reader.read_records(path))) == expected_records(path)


def test_the_golden_snapshots_use_every_encoding_and_codec():
    batches = [batch for path in GOLDEN for _, batch, _ in spec_reader.read_batches(path)]
    pages = [tensor.pages for batch in batches for tensor in batch.tensor_metadata]
    assert {page.encoding for page in pages} == {"plain", "linear", "dictionary", "decimal"}
    assert {page.codec for page in pages} == {"raw", "zstd", "filtered-zstd"}
    assert set().union(*map(required_features, GOLDEN)) == spec_reader.FEATURES - {BASE_FEATURE}
    assert max(len(page.table) for page in pages) > 12


def test_golden_revisions_open_and_the_specification_covers_them():
    path = FOLDER / "edited"
    history = snapshot.history(path)
    assert [revision.num_records for revision in history] == [12, *[10] * 7, 9, 10]
    assert (history[8].operation, history[8].message, history[8].tags) == ("delete", "é", ("v1",))
    assert next(path.glob("*/commit-00000009.metadata")).read_bytes()[:4] == b"\x89DIF"
    assert list(map(to_json, snapshot.open(path, revision="v1"))) == expected_records(path)[:-1]
    for number in range(1, 11):
        records = list(map(to_json, snapshot.open(path, revision=number)))
        assert list(map(to_json, spec_reader.read_records(path, number))) == records


def test_golden_metadata_and_arrow_types():
    snap = snapshot.open(FOLDER / "dtypes")
    assert (snap.attrs, snap.metadata.graph_hash) == ({"note": "é"}, "abc")
    table = snapshot.open(FOLDER / "table").to_arrow()
    assert table["when"].type == pa.timestamp("ms", "Europe/Paris")
    assert table["size"].type == pa.dictionary(pa.int8(), pa.string(), ordered=True)
    assert table["size"].chunk(0).dictionary.to_pylist() == ["S", "M"]


@pytest.mark.parametrize("seed", range(30))
def test_the_specification_covers_random_records(tmp_path, seed):
    _, make = record_type(np.random.default_rng([2, seed]))
    records = [make() for _ in range(20)]
    snapshot.write(tmp_path, records, max_batch_bytes=300)
    assert list(map(to_json, spec_reader.read_records(tmp_path))) == list(map(to_json, records))


@each_golden
def test_stock_protobuf_parses_each_batch_as_a_snapshot_record(path):
    for _, batch, tensors in spec_reader.read_batches(path):
        record = SnapshotRecord.FromString(b"".join(part for pair in tensors for part in pair))
        found = [(t.dtype, t.tensor_shape, len(t.tensor_content)) for t in record.tensor]
        assert found == [
            (t.dtype, t.tensor_shape, t.tensor_size_bytes) for t in batch.tensor_metadata
        ]
        assert [t.tensor_content for t in record.tensor] == [content for _, content in tensors]


def test_the_example_in_the_specification(tmp_path):
    snapshot.write(tmp_path, [{"x": np.int16(7)}, {"x": np.int16(9)}], compression="none")
    ((_, batch, [(framing, content)]),) = spec_reader.read_batches(tmp_path)
    tensor = bytes.fromhex("0a0e 0805 1204 1202 0802 2204")
    assert framing == padding(batch.record_offset + len(tensor)) + tensor
    assert padding(32 + len(tensor)) == b"\x7a\x12" + bytes(18)
    assert content == bytes.fromhex("0700 0900")
    assert batch.tensor_metadata[0].pages.offset % 64 == 0


def test_the_example_of_filters_in_the_specification():
    codec = PageCodec(2, is_compressed=True, delta_stride=1, compressed_planes=1)
    codes = np.uint16([0x0110, 0x0120, 0x0230]).view(np.uint8)
    page, _ = codec.encode(codes, 3, effort=1)
    assert (page[:3].hex(), zstandard.decompress(page[3:]).hex()) == ("101010", "010001")


def test_low_bytes_stay_together_before_the_planes():
    codes = np.uint32([0x04030201, 0x08070605]).view(np.uint8)
    page, _ = PageCodec(4, is_compressed=True, compressed_planes=2).encode(codes, 2, effort=1)
    assert (page[:4].hex(), zstandard.decompress(page[4:]).hex()) == ("01020506", "03070408")


@pytest.mark.parametrize("num_rows", [1, 2, 9, 19, 128])
@pytest.mark.parametrize("stride", [0, 1, 32])
@pytest.mark.parametrize("code_size", [1, 2, 4, 8])
def test_every_split_into_planes_decodes_whole_and_in_part(code_size, stride, num_rows):
    count = 32 * num_rows
    codes = np.random.default_rng(0).integers(256, size=3 * count * code_size, dtype=np.uint8)
    for planes in range(code_size + 1):
        codec = PageCodec(code_size, True, stride, planes)
        data, sizes = codec.encode(codes, count, effort=1)
        codec.decode_joined(data, sizes.cumsum() - sizes, found := np.empty_like(codes))
        assert found.tobytes() == codes.tobytes()
        for start, stop in (0, count), (5, 6), (count - 1, count):
            part = part_decoder(codec)(memoryview(data)[: sizes[0]], count, start, stop)
            assert bytes(part) == codes[start * code_size : stop * code_size].tobytes()


@pytest.mark.parametrize("stride", [1, 3, 31, 32, 384, 4097])
@pytest.mark.parametrize("code_size", [1, 2, 4, 8])
def test_one_page_of_deltas_decodes_for_any_number_of_rows(code_size, stride):
    codec, rng = PageCodec(code_size, True, stride), np.random.default_rng(0)
    many = 8192 // stride + 1
    for num_rows in 1, 2, 3, 15, 16, 17, many, 2 * many:
        codes = rng.bytes(code_size * (count := num_rows * stride))
        page, _ = codec.encode(np.frombuffer(codes, np.uint8), count, effort=1)
        part = part_decoder(codec)(page, count, 0, count)
        assert (bytes(part), len(part), part.readonly) == (codes, len(codes), True)
        owner = part.obj if part.obj.base is None else part.obj.base
        assert memoryview(owner).nbytes == len(codes)  # a record keeps no scratch space alive


@pytest.mark.parametrize(("page_codes", "num_pages"), [(999, 600), (1 << 18, 2)])
@pytest.mark.parametrize(("stride", "planes"), [(1, 0), (0, 1), (1, 4)])
def test_megabytes_of_filtered_pages_decode_together(page_codes, num_pages, stride, planes):
    codes = np.random.default_rng(0).integers(4, size=4 * page_codes * num_pages, dtype=np.uint8)
    codec = PageCodec(4, True, stride, planes)
    data, sizes = codec.encode(codes, page_codes, effort=1)
    codec.decode_joined(data, sizes.cumsum() - sizes, found := np.empty_like(codes))
    assert np.array_equal(found, codes)


@pytest.mark.parametrize("dictionary", [None, WORDS])
def test_frames_that_are_not_of_the_expected_size_are_refused(dictionary):
    frames = b"".join(zstd.compress_pages(b"the lazy dog" * 10, 50, dictionary, zstd.QUICK))
    assert zstd.decompress_many(frames, 120, dictionary).tobytes() == b"the lazy dog" * 10
    for data, size in (frames, 119), (frames, 121), (frames[:-1], 120), (frames + b"junk", 120):
        with pytest.raises(ValueError, match="a page"):
            zstd.decompress_many(data, size, dictionary)


def test_batches_are_found_in_an_index_whose_fields_come_in_any_order():
    batches = [ShardIndex.Batch(num_records=n, tensor_metadata=bytes(n)) for n in (200, 1)]
    parts = [
        ShardIndex(batches=batches[:1]),
        ShardIndex(header_size_bytes=300, header_checksum=26, outline=b"\x1a\x00"),
        ShardIndex(batches=batches[1:]),
    ]
    unknown_group = b"\x3b" + parts[0].SerializeToString() + b"\x3c"
    data = unknown_group + b"".join(part.SerializeToString() for part in parts)
    spans = field_spans(data, ShardIndex.BATCHES_FIELD_NUMBER)
    assert [ShardIndex.Batch.FromString(data[start:stop]) for start, stop in spans] == batches


@pytest.mark.parametrize("offset", range(64))
def test_padding_aligns_from_any_offset(offset):
    framing = tensor_framing(np.dtype("u1"), (1,), 1)
    assert (offset + len(padding(offset))) % 64 == 0
    assert (
        SnapshotRecord.FromString(padding(offset) + framing + b"x").tensor[0].tensor_content == b"x"
    )
