"""A large index ends with an outline, so that a reader loads only the page tables that it needs."""

import numpy as np
import pytest

import snapshot
from snapshot._formats.native.spec import outline
from snapshot._proto.native_pb2 import ShardIndex
from snapshot.errors import CorruptError
from tests import spec_reader
from tests.support import assert_same


@pytest.fixture
def columns():
    rng = np.random.default_rng(0)
    words = np.array([rng.bytes(4).hex() for _ in range(2000)], object)
    texts = [" ".join(words[row]) for row in rng.zipf(1.2, (3000, 60)) % len(words)]
    return {"id": np.arange(3000), "text": texts, "vector": rng.random((3000, 64))}


@pytest.fixture
def shard(tmp_path, columns, monkeypatch):
    monkeypatch.setattr(outline, "_MIN_INDEX_BYTES", 1)
    snapshot.write(tmp_path, columns)
    (path,) = tmp_path.glob("*/*.shard")
    return path


def index_of(shard):
    (entry,) = spec_reader.read_metadata(shard.parents[1]).manifest.shards
    payload, _, _ = spec_reader.read_frame(shard.read_bytes(), entry.index_offset, b"INDX")
    return ShardIndex.FromString(payload)


def flip(shard, offset):
    data = bytearray(shard.read_bytes())
    data[offset] ^= 1
    shard.write_bytes(data)


def test_every_way_of_reading_goes_through_it(tmp_path, shard, columns):
    assert ShardIndex.FromString(index_of(shard).outline).dictionaries[0].content_extent.size_bytes
    assert snapshot.validate(tmp_path).problems == ()
    assert_same(snapshot.open(tmp_path)[:], columns)
    assert snapshot.open(tmp_path)[7]["text"] == columns["text"][7]
    assert_same(snapshot.open(tmp_path).take([9, 2])["vector"], columns["vector"][[9, 2]])


def test_damage_in_the_bulk_costs_only_the_fields_that_need_it(tmp_path, shard, columns):
    flip(
        shard, ShardIndex.FromString(index_of(shard).outline).dictionaries[0].content_extent.offset
    )
    snap = snapshot.open(tmp_path)
    assert_same(snap.select("vector")[:]["vector"], columns["vector"])
    with pytest.raises(CorruptError, match="index is damaged"):
        snap[0]
    assert not snapshot.validate(tmp_path).ok


@pytest.mark.parametrize("offset", [-1, -9, -17, -18, -26, -27, -60])
def test_damage_in_the_outline_is_caught(tmp_path, shard, offset):
    flip(shard, offset)
    with pytest.raises(CorruptError, match="index is damaged"):
        snapshot.open(tmp_path)[0]


def test_validate_notices_an_outline_that_is_summed_but_wrong(tmp_path, columns, monkeypatch):
    def shifted(index, frame_offset):
        return make_outline(index, frame_offset + 1)

    make_outline = outline.make_outline
    monkeypatch.setattr(outline, "_MIN_INDEX_BYTES", 1)
    monkeypatch.setattr(outline, "make_outline", shifted)
    snapshot.write(tmp_path, columns)
    assert "disagrees with its outline" in snapshot.validate(tmp_path).problems[0].message
