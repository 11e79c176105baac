"""A zstd dictionary belongs to one shard, and survives damage and interruption with it."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import snapshot
from snapshot.errors import CorruptError
from tests import patterned, spec_reader
from tests.golden import interrupt
from tests.patterned import required_features, shard_indexes

BATCH = {"max_batch_bytes": 1_200_000}
TEXTS = patterned.prose(np.random.default_rng(0), 3600)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    path = tmp_path_factory.mktemp("original")
    snapshot.write(path, TEXTS, **BATCH)
    return path


@pytest.fixture
def path(original, tmp_path):
    return shutil.copytree(original, tmp_path / "data")


@pytest.mark.parametrize("threads", [1, 4])
def test_a_dictionary_holds_bytes_of_its_own_shard_only(tmp_path, threads):
    rng = np.random.default_rng(0)
    alphabets = ["abcdefghijklmnop", "ABCDEFGHIJKLMNOP", "0123456789+-*/<>"]
    shares = [patterned.prose(rng, letters=letters) for letters in alphabets]
    with snapshot.Writer(tmp_path, max_shard_bytes=1, threads=threads, **BATCH) as writer:
        for share in shares:
            writer.write_batch(share)
    shards = spec_reader.read_metadata(tmp_path).manifest.shards
    texts, with_dictionaries = list(snapshot.open(tmp_path)), 0
    assert texts == [text for share in shares for text in share]
    words = {word.encode() for text in texts for word in text.split()}
    for shard, index in zip(shards, shard_indexes(tmp_path), strict=True):
        own, texts = texts[: shard.num_records], texts[shard.num_records :]
        for dictionary in index.dictionaries:
            found = words.intersection(dictionary.content.split())
            assert found and found <= set(" ".join(own).encode().split())
            with_dictionaries += 1
    assert with_dictionaries >= 3


def spoil(path, offset):
    (shard,) = path.glob("*/*.shard")
    data = bytearray(shard.read_bytes())
    data[offset] ^= 1
    shard.write_bytes(data)


def spoil_the_frame(path, original):
    ((dictionary,),) = [index.dictionaries for index in shard_indexes(original)]
    spoil(path, dictionary.frame_offset + 100)


def spoil_the_header(path, original):
    spoil(path, 50)


def cut_the_index(path, original):
    (shard,) = spec_reader.read_metadata(original).manifest.shards
    os.truncate(path / shard.name, shard.index_offset)


def remove_the_metadata(path, original):
    for file in path.rglob("*.metadata"):
        file.unlink()


@pytest.mark.parametrize(
    "faults",
    [
        [spoil_the_frame],
        [cut_the_index],
        [remove_the_metadata],
        [spoil_the_frame, remove_the_metadata],
        [cut_the_index, remove_the_metadata],
        [spoil_the_frame, spoil_the_header],
    ],
    ids=lambda faults: "+".join(fault.__name__ for fault in faults),
)
def test_either_copy_is_enough_to_recover(path, original, tmp_path, faults):
    for fault in faults:
        fault(path, original)
    assert not snapshot.validate(path).ok
    assert not snapshot.recover(path, tmp_path / "saved").lost
    assert list(snapshot.open(tmp_path / "saved")) == TEXTS


def test_a_damaged_frame_does_not_stop_reading(path, original):
    spoil_the_frame(path, original)
    assert list(snapshot.open(path)) == TEXTS


def test_losing_both_copies_is_reported(path, original, tmp_path):
    spoil_the_frame(path, original)
    cut_the_index(path, original)
    with pytest.raises(CorruptError):
        snapshot.open(path)[0]
    recovery = snapshot.recover(path, tmp_path / "saved")
    assert any("dictionary is missing" in problem.message for problem in recovery.problems)
    kept = [text for n, text in enumerate(TEXTS) if not any(n in gap for gap in recovery.lost)]
    assert recovery.lost and list(snapshot.open(tmp_path / "saved")) == kept


@pytest.mark.parametrize("checkpointed", [10, 1300])
def test_an_interrupted_run_is_read_and_resumed(tmp_path, checkpointed):
    interrupt(tmp_path, TEXTS[:checkpointed], TEXTS[checkpointed:2700], **BATCH)
    (shard,) = tmp_path.glob("*/*.shard")
    assert b"\x89SNPDICT" in shard.read_bytes()
    so_far = snapshot.open(tmp_path, allow_unfinalized=True)
    assert len(so_far) > checkpointed
    assert list(so_far) == TEXTS[: len(so_far)]
    assert list(so_far.take([-1, 0])) == [TEXTS[len(so_far) - 1], TEXTS[0]]
    snapshot.write(tmp_path, TEXTS, resume=True, **BATCH)
    assert snapshot.validate(tmp_path).problems == ()
    assert "zstd-dictionary" in required_features(tmp_path)
    assert list(snapshot.open(tmp_path)) == TEXTS


WITH_THE_SYSTEMS_ZSTD = """
import sys, zstandard

class Compressor:
    def __init__(self, *args, real=zstandard.ZstdCompressor, **options):
        self.compress = real(*args, **options).compress

zstandard.ZstdCompressor, zstandard.backend_features = Compressor, {"buffer_types"}
import snapshot
snapshot.write(sys.argv[2], list(snapshot.open(sys.argv[1])))
"""


def test_a_zstandard_that_cannot_compress_many_pages_at_once(original, tmp_path):
    subprocess.run([sys.executable, "-c", WITH_THE_SYSTEMS_ZSTD, original, tmp_path], check=True)
    assert "zstd-dictionary" in required_features(tmp_path)
    assert list(snapshot.open(tmp_path)) == TEXTS
