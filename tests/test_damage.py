"""Damage fails validation, and reading gives right data or a `SnapshotError`."""

import os
import shutil
import struct
import tracemalloc

import numpy as np
import pytest

import snapshot
from snapshot._formats.native.read import run
from snapshot._formats.native.spec.page_codec import PageCodec
from snapshot._formats.native.write import encoders
from snapshot._formats.native.write.recipe import Recipe
from snapshot._proto.native_pb2 import Node, Schema
from snapshot.errors import CorruptError, LimitError, UnsupportedError
from tests import forced
from tests.forge import forge_batch, forge_metadata
from tests.golden import FOLDER
from tests.patterned import batch_indexes
from tests.support import assert_same, contents

RECORDS = [{"n": np.int8(n), "t": "ab" * 20 * n} for n in range(3)]
READS = [list, lambda snap: snap[2], lambda snap: snap.__getitems__([2, 0])]


def assert_caught(path, records=RECORDS):
    assert not snapshot.validate(path, threads=1).ok
    try:
        snap = snapshot.open(path, threads=1)
    except snapshot.SnapshotError:
        return
    for read, expected in zip(READS, [records, records[2], [records[2], records[0]]], strict=True):
        try:
            found = read(snap)
        except snapshot.SnapshotError:
            continue
        assert_same(found, expected)


@pytest.fixture(params=["snapshot.metadata", "*/*.shard"])
def victim(request, tmp_path):
    """A file of a snapshot that has raw and zstd pages, and padding."""
    snapshot.write(tmp_path, RECORDS)
    (path,) = tmp_path.glob(request.param)
    return path


@pytest.mark.parametrize(
    "bit", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 8))]
)
def test_every_flipped_bit(tmp_path, victim, bit):
    with victim.open("r+b", buffering=0) as file:
        for offset, byte in enumerate(victim.read_bytes()):
            os.pwrite(file.fileno(), bytes([byte ^ 1 << bit]), offset)
            assert_caught(tmp_path)
            os.pwrite(file.fileno(), bytes([byte]), offset)
    assert snapshot.validate(tmp_path).ok


def test_every_cut_and_a_byte_too_many(tmp_path, victim):
    size = victim.stat().st_size
    for length in [size + 1, *reversed(range(size))]:
        os.truncate(victim, length)
        assert_caught(tmp_path)


@pytest.fixture
def shards(tmp_path):
    """Four shards of two batches of 500 records."""
    values = np.random.default_rng(0).random(4000)
    snapshot.write(tmp_path / "snap", values, max_batch_bytes=4000, max_shard_bytes=8000)
    return sorted(tmp_path.glob("snap/*/*.shard"))


def test_every_problem_is_listed_with_its_place(tmp_path, shards):
    data = bytearray(shards[0].read_bytes())
    data[6000] ^= 1
    shards[0].write_bytes(data)
    shards[1].unlink()
    os.truncate(shards[3], 6000)
    before = contents(tmp_path)
    report = snapshot.validate(tmp_path / "snap")
    assert contents(tmp_path) == before
    assert [(problem.file, problem.records) for problem in report.problems] == [
        (str(shards[0]), range(500, 1000)),
        (str(shards[1]), range(1000, 2000)),
        (str(shards[3]), range(3000, 4000)),
        (str(shards[3]), range(3500, 4000)),
    ]
    assert 6000 - 4000 < report.problems[0].offset <= 6000
    assert report.num_records == 2000
    with pytest.raises(CorruptError, match=r"00000000.shard, byte \d+, records 500 to 999"):
        report.raise_if_invalid()
    snap = snapshot.open(tmp_path / "snap")
    assert snap[499] == np.random.default_rng(0).random(500)[-1]
    with pytest.raises(CorruptError, match="records 1000 to 1999: the shard is missing"):
        snap[1000]


def test_swapped_and_foreign_shards(tmp_path, shards):
    shutil.copy(shards[2], tmp_path / "third")
    shutil.copy(shards[1], shards[2])
    shutil.copy(tmp_path / "third", shards[1])
    snapshot.write(tmp_path / "twin", np.ones(1000), max_batch_bytes=4000, compression="none")
    shutil.copy(next(tmp_path.glob("twin/*/*.shard")), shards[0])
    report = snapshot.validate(tmp_path / "snap")
    assert {problem.file for problem in report.problems} == set(map(str, shards[:3]))
    for index in 0, 1000, 2000:
        with pytest.raises(CorruptError):
            snapshot.open(tmp_path / "snap")[index]


def test_an_unlisted_shard_is_a_warning(tmp_path, shards):
    shutil.copy(shards[0], shards[0].with_name("00000009.shard"))
    report = snapshot.validate(tmp_path / "snap")
    assert report.ok
    assert [problem.severity for problem in report.problems] == ["warning"]


def test_verify_false_skips_the_checksums_of_pages(tmp_path):
    snapshot.write(tmp_path, [np.frombuffer(b"original", np.uint8)], compression="none")
    (shard,) = tmp_path.glob("*/*.shard")
    shard.write_bytes(shard.read_bytes().replace(b"original", b"modified"))
    assert snapshot.open(tmp_path, verify=False)[0].tobytes() == b"modified"
    with pytest.raises(CorruptError, match="checksum"):
        snapshot.open(tmp_path)[0]


def set_field(path, value):
    """A change that sets one field of a message; `path` is its names and positions."""

    def change(message, *_):
        for step in path[:-1]:
            message = message[step] if isinstance(step, int) else getattr(message, step)
        setattr(message, path[-1], value)

    return change


def assert_refused(path, kind, message):
    report = snapshot.validate(path)
    assert message in " ".join(problem.message for problem in report.problems)
    assert not report.ok
    for read in READS:
        with pytest.raises(kind):
            read(snapshot.open(path))


def nest_deeply(record):
    for _ in range(10_000):
        record.manifest.schema.nodes.insert(0, type(record.manifest.schema.nodes[0])(kind=3))


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        (set_field(["version"], 101), UnsupportedError, "version 101"),
        (lambda r: r.manifest.required_features.append("lz9"), UnsupportedError, "'lz9'"),
        (set_field(["manifest", "schema", "nodes", 1, "dtype"], "int3"), UnsupportedError, "int3"),
        (set_field(["manifest", "schema", "nodes", 1, "name"], "t"), CorruptError, "name"),
        (set_field(["manifest", "schema", "nodes", 1, "name"], "m"), CorruptError, "disagrees"),
        (set_field(["manifest", "shards", 0, "name"], "../x.shard"), CorruptError, "this folder"),
        (set_field(["manifest", "shards", 0, "name"], "/tmp/x.shard"), CorruptError, "this folder"),
        (set_field(["num_elements"], 4), CorruptError, "count"),
        (set_field(["manifest", "attrs_json"], "[" * 100_000), CorruptError, "attributes"),
        (nest_deeply, LimitError, "nested"),
    ],
)
def test_metadata_that_is_summed_but_wrong(tmp_path, change, kind, message):
    snapshot.write(tmp_path, RECORDS)
    forge_metadata(tmp_path, change)
    assert_refused(tmp_path, kind, message)


def overwrite(tensor, offset, new):
    def change(batch, data):
        start = batch.tensor_metadata[tensor].pages.offset + offset
        data[start : start + len(new)] = new

    return change


def claim_terabytes(batch, data):
    text = batch.tensor_metadata[2]
    text.tensor_shape.dim[0].size = text.tensor_size_bytes = 1 << 42


FIRST = ["tensor_metadata", 0]


@pytest.mark.parametrize(
    ("change", "kind", "message"),
    [
        (set_field([*FIRST, "pages", "encoding"], "delta"), UnsupportedError, "'delta'"),
        (set_field([*FIRST, "pages", "codec"], "lz9"), UnsupportedError, "'lz9'"),
        (set_field([*FIRST, "pages", "offset"], 1 << 63), CorruptError, "outside the file"),
        (set_field([*FIRST, "dtype"], 4), CorruptError, "dtype"),
        (set_field([*FIRST, "tensor_size_bytes"], 2), CorruptError, "size"),
        (claim_terabytes, CorruptError, "pages disagree"),
        (overwrite(1, 24, struct.pack("<q", 1 << 40)), CorruptError, "offsets"),
        (overwrite(1, 16, struct.pack("<q", -1)), CorruptError, "offsets"),
        (overwrite(2, 50, b"\xff"), CorruptError, "UTF-8"),
    ],
)
def test_a_batch_that_is_summed_but_wrong(tmp_path, change, kind, message):
    snapshot.write(tmp_path, RECORDS, compression="none")
    forge_batch(tmp_path, change)
    assert_refused(tmp_path, kind, message)


@pytest.mark.parametrize("sizes", [(4088, 4104, 4096), (4096, 4104, 4088), (4096, 4088, 4104)])
def test_raw_pages_of_the_right_total_but_uneven_sizes(tmp_path, sizes):
    snapshot.write(tmp_path, {"x": np.arange(3 * 512)}, compression="none")
    table = b"".join(struct.pack("<IQ", size, 0) for size in sizes)
    forge_batch(tmp_path, set_field([*FIRST, "pages", "table"], table))
    assert_refused(tmp_path, CorruptError, "pages disagree")


@pytest.fixture
def filters(tmp_path):
    """A snapshot of one small batch that has every feature."""
    return shutil.copytree(FOLDER / "filters", tmp_path / "filters")


@pytest.mark.parametrize("name", ["filters", "low_bytes"])
def test_flipped_bits_and_cuts_among_filters(tmp_path, name):
    filters = shutil.copytree(FOLDER / name, tmp_path / name)
    records, (shard,) = list(snapshot.open(FOLDER / name)), filters.glob("*/*.shard")
    data = shard.read_bytes()
    with shard.open("r+b", buffering=0) as file:
        for offset in range(0, len(data), 7):
            os.pwrite(file.fileno(), bytes([data[offset] ^ 1 << offset % 8]), offset)
            assert_caught(filters, records)
            os.pwrite(file.fileno(), data[offset : offset + 1], offset)
    for length in reversed(range(0, len(data), 41)):
        os.truncate(shard, length)
        assert_caught(filters, records)


# The positions of the tensors in that batch.
PRICE, TENTHS, WAVE, WEIGHTS, _, TEXT, CODES, LABEL_OFFSETS, LABEL_BYTES = range(9)


def set_pages(tensor, **values):
    def change(batch, data):
        for name, value in values.items():
            setattr(batch.tensor_metadata[tensor].pages, name, value)

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (set_pages(PRICE, exponent=23), "decimal encoding does not suit"),
        (set_pages(TENTHS, exponent=11), "decimal encoding does not suit"),
        (set_pages(TENTHS, code_size_bytes=0), "decimal encoding does not suit"),
        (set_pages(TENTHS, code_size_bytes=2), "pages disagree"),
        (set_pages(CODES, encoding="decimal", code_size_bytes=1), "decimal encoding does not suit"),
        (set_pages(LABEL_BYTES, encoding="linear", table=b""), "linear encoding does not suit"),
        (set_pages(TENTHS, encoding="dictionary"), "not in its dictionary"),
        (set_pages(WAVE, delta_stride=3), "deltas do not fit"),
        (set_pages(WAVE, delta_stride=(1 << 32) - 1), "deltas do not fit"),
        (set_pages(WAVE, compressed_planes=3), "filters do not suit"),
        (set_pages(WAVE, compressed_planes=2), "wrong size"),
        (set_pages(WEIGHTS, compressed_planes=1), "wrong size"),
        (set_pages(WEIGHTS, page_size_bytes=44), "wrong size"),
        (set_pages(WEIGHTS, page_size_bytes=0), "page size"),
        (set_pages(WEIGHTS, codec="raw"), "pages disagree"),
        (set_pages(TEXT, zstd_dictionary=0), "dictionary is missing"),
        (set_pages(TEXT, codec="zstd"), "does not decompress"),
        (set_pages(CODES, offset=1 << 62), "outside the file"),
        (set_field(["coded_strings", 0, "tensor"], WAVE), "not those of strings"),
        (set_field(["coded_strings", 0, "tensor"], 99), "not those of strings"),
        (set_field(["coded_strings", 0, "size_bytes"], 1 << 40), "size limit"),
        (lambda batch, _: batch.ClearField("coded_strings"), "number of tensors"),
        (overwrite(CODES, 8, struct.pack("<i", 3)), "names no string"),
        (overwrite(CODES, 8, struct.pack("<i", -1)), "names no string"),
        (overwrite(LABEL_OFFSETS, 24, struct.pack("<q", 1 << 40)), "offsets"),
    ],
)
def test_filters_that_are_summed_but_wrong(filters, change, message):
    forge_batch(filters, change)
    assert_refused(filters, CorruptError, message)


def test_a_few_codes_cannot_stand_for_gigabytes(tmp_path):
    def name_the_long_string(batch, data):
        pages = batch.tensor_metadata[1].pages
        data[pages.offset : pages.offset + 4 * 3000] = bytes(4 * 3000)

    strings = np.array([b"a" * 100_000, *[b""] * 999], object)
    records = [strings, strings[1:], strings[1:], strings[1:3]]
    with forced.forcing(lambda _: (encoders.as_plain, 4096, PageCodec), lambda _: True):
        snapshot.write(tmp_path, records, schema=snapshot.Field("bytes", (None,)), threads=1)
    assert_same(snapshot.open(tmp_path).__getitems__([0, 0, 2]), [strings, strings, strings[1:]])
    forge_batch(tmp_path, name_the_long_string)
    tracemalloc.start()
    try:
        assert_refused(tmp_path, CorruptError, "size limit")
        assert tracemalloc.get_traced_memory()[1] < 10 << 20
    finally:
        tracemalloc.stop()


def test_oversized_metadata_is_refused_unread(tmp_path):
    snapshot.write(tmp_path, RECORDS)
    os.truncate(tmp_path / "snapshot.metadata", 1 << 40)
    assert_refused(tmp_path, LimitError, "limit")


def test_a_shard_that_is_a_pipe_does_not_hang(tmp_path, shards):
    shards[0].unlink()
    os.mkfifo(shards[0])
    assert "not a regular file" in snapshot.validate(tmp_path / "snap").problems[0].message


def test_a_batch_whose_values_have_no_type(tmp_path):
    def forget_the_type(batch, data):
        layout = Schema.FromString(batch.layout)
        layout.nodes[1].kind = Node.UNKNOWN
        batch.layout = layout.SerializeToString()

    snapshot.write(tmp_path, [{"x": ()}] * 3)
    forge_batch(tmp_path, forget_the_type)
    assert_refused(tmp_path, CorruptError, "values but no type")


def assert_loses_only(path, column, tensor, page, item_ranges):
    """Damage a raw page. `item_ranges` has the bytes of its tensor that each record needs."""
    pages = next(iter(batch_indexes(path))).tensor_metadata[tensor].pages
    low, high = page * pages.page_size_bytes, (page + 1) * pages.page_size_bytes
    (shard,) = path.glob("*/*.shard")
    data = bytearray(shard.read_bytes())
    data[pages.offset + low] ^= 1
    shard.write_bytes(data)
    starts, stops = item_ranges
    is_lost = (starts < high) & (stops > low)
    # In order, a record that reaches into the page starts in one that is verified.
    for order in np.arange(len(column)), np.random.default_rng(page).permutation(len(column)):
        snap = snapshot.open(path)
        for index in order.tolist():
            if is_lost[index]:
                with pytest.raises(CorruptError, match="checksum"):
                    snap[index]
            else:
                assert np.array_equal(snap[index]["x"], column[index])
        with pytest.raises(CorruptError, match="checksum"):
            snap.take([int(is_lost.argmax())])


NUMBERS = np.arange(9 * 512)
RAW_COLUMNS = {
    "numbers": NUMBERS,
    "rows": NUMBERS.reshape(-1, 24),
    "rows of one": NUMBERS[:, None],
    # The 17th row has one byte in the second page.
    "rows of 241": np.resize(NUMBERS.astype(np.uint8), (153, 241)),
    "text": [f"{number:096}" for number in range(400)],
    "vectors": np.split(NUMBERS, np.arange(5, len(NUMBERS), 24)),
}


@pytest.mark.parametrize("page", [0, 1, 8])
@pytest.mark.parametrize("kind", RAW_COLUMNS)
def test_a_damaged_raw_page_costs_only_its_own_records(tmp_path, monkeypatch, kind, page):
    # The format lets rows cross pages, although the writer avoids that.
    monkeypatch.setattr(Recipe, "page_items", lambda _, tensor: 4096 // tensor.itemsize)
    monkeypatch.setattr(run, "_MIN_AHEAD_BYTES", 0)
    column = RAW_COLUMNS[kind]
    snapshot.write(tmp_path, {"x": column}, compression="none")
    edges = np.cumsum([0, *(len(v) if kind == "text" else v.nbytes for v in column)])
    assert_loses_only(tmp_path, column, -1, page, (edges[:-1], edges[1:]))


@pytest.mark.parametrize("page", [0, 1, 2])
def test_damaged_raw_offsets_cost_only_their_own_records(tmp_path, page):
    column = [str(number) for number in range(1100)]
    snapshot.write(tmp_path, {"x": column}, compression="none")
    starts = 8 * np.arange(len(column))
    assert_loses_only(tmp_path, column, 0, page, (starts, starts + 16))


@pytest.mark.parametrize("page", [0, 1, 3])
@pytest.mark.parametrize("is_ragged", [False, True])
def test_damaged_integer_codes_cost_only_their_own_records(tmp_path, is_ragged, page):
    numbers = np.arange(500).reshape(100, 5) * 7 - 9
    column = [row[: 3 + n % 3] for n, row in enumerate(numbers)] if is_ragged else numbers[:, 0]
    with forced.forcing(lambda _: (encoders.above_minimum, 64, PageCodec), lambda _: False):
        snapshot.write(tmp_path, {"x": column})
    starts = 2 * np.arange(len(column))
    assert_loses_only(tmp_path, column, 0, page, (starts, starts + (4 if is_ragged else 2)))


@pytest.mark.parametrize("offset", [-1, 1, 9, 1 << 62])
@pytest.mark.parametrize("read", READS[1:])
def test_raw_offsets_are_checked_even_without_checksums(tmp_path, offset, read):
    snapshot.write(tmp_path, {"x": ["ab", "cd", "ef", "gh"]}, compression="none")
    pages = next(iter(batch_indexes(tmp_path))).tensor_metadata[0].pages
    (shard,) = tmp_path.glob("*/*.shard")
    with shard.open("r+b") as file:
        os.pwrite(file.fileno(), struct.pack("<q", offset), pages.offset + 3 * 8)
    snap = snapshot.open(tmp_path, verify=False)
    assert snap[0] == {"x": "ab"}
    with pytest.raises(CorruptError, match="offsets are out of order or out of range"):
        read(snap)
