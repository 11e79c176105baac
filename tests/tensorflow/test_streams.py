"""Threads change how fast a file is decompressed, and nothing else."""

import gzip
import threading

import numpy as np
import pytest

import snapshot
from snapshot._formats.tensorflow.read import shards
from snapshot._formats.tensorflow.spec.snappy_blocks import expand_ahead
from snapshot._formats.tensorflow.spec.streams import Codec, open_stream
from snapshot._proto.tensor_pb2 import DT_INT64
from snapshot._storage import locate
from snapshot.errors import StorageError
from tests.tensorflow.build import integers, make_folder, snappy_stream, tensor_spec

WINDOW = 32
NOISE = np.random.default_rng(0).bytes(400)
SMALL_BLOCKS = snappy_stream(NOISE[:100] + bytes(100), 20) + snappy_stream(NOISE[:120], 120)
FILES = {
    Codec.GZIP: gzip.compress(NOISE[:100] + bytes(300)) + gzip.compress(NOISE[:50]),
    Codec.SNAPPY: SMALL_BLOCKS + snappy_stream(NOISE[:200]) + snappy_stream(NOISE[:30], 20),
}


def stored(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    return locate(tmp_path).open("file")


def read_all(file, codec, threads):
    stream, content = open_stream(file, file.size, codec, WINDOW, threads), b""
    while len(piece := stream.read(50)):
        content += piece.tobytes()
        stream.rest()
    return content, str(stream.damage), stream.is_cut


@pytest.mark.parametrize("codec", FILES)
def test_threads_find_the_same_bytes_and_the_same_damage(tmp_path, codec):
    whole = FILES[codec]
    cut = [whole[:n] for n in range(0, len(whole), 3)]
    flipped = [whole[:n] + bytes([whole[n] ^ 0x90]) + whole[n + 1 :] for n in range(len(whole))]
    for content in [whole, *cut, *flipped]:
        file = stored(tmp_path, content)
        assert read_all(file, codec, 3) == read_all(file, codec, 1)


def test_gzip_that_was_read_early_is_used_and_not_read_again(tmp_path, monkeypatch):
    file = stored(tmp_path, gzip.compress(NOISE))
    stream, read, offsets = open_stream(file, file.size, Codec.GZIP, WINDOW), file.read, []
    monkeypatch.setattr(file, "read", lambda at, size: offsets.append(at) or read(at, size))
    stream.read_early()
    stream.read_early()
    assert offsets == [32, 40, 48, 56]
    assert stream.read(500).tobytes() == NOISE
    assert sorted(offsets) == list(range(0, file.size, 8))


def test_a_failed_early_read_of_gzip_is_repeated_when_it_is_due(tmp_path, monkeypatch):
    file = stored(tmp_path, gzip.compress(NOISE))
    read, refused = file.read, []

    def read_unless_early(offset, size):
        if threading.current_thread() is threading.main_thread():
            refused.append(offset)
            raise StorageError("the store is busy")
        return read(offset, size)

    monkeypatch.setattr(file, "read", read_unless_early)
    assert read_all(file, Codec.GZIP, 2) == (NOISE, "None", False)
    assert refused


def test_snappy_blocks_are_expanded_ahead_until_one_is_too_large(tmp_path):
    file = stored(tmp_path, FILES[Codec.SNAPPY])
    contents = [content for _, content in expand_ahead(file, file.size, WINDOW, 3)]
    assert b"".join(contents) == NOISE[:100] + bytes(100) + NOISE[:120]


@pytest.mark.parametrize("compress", [gzip.compress, lambda data: snappy_stream(data, 100)])
def test_shards_are_decompressed_ahead_side_by_side(tmp_path, monkeypatch, compress):
    monkeypatch.setattr(shards, "BLOCK_BYTES", 200)
    monkeypatch.setattr(shards, "_MIN_THREADED_WINDOW_BYTES", 0)
    files = [compress(integers(*range(shard, 300, 3))) for shard in range(3)]
    make_folder(tmp_path, files, spec=tensor_spec(DT_INT64))
    assert list(snapshot.open(tmp_path, threads=4)) == list(range(300))
