"""What eight ranks really ask of a store, through `cache_dir`."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from pyarrow.fs import FileSelector

import snapshot
from tests.with_store.server import _Relay

MIB = 1 << 20
RANKS, RECORDS = 8, 60_000


@pytest.fixture
def downloads(monkeypatch):
    """The size of each reply with bytes of a shard."""
    sizes, reply = [], _Relay.reply

    def count(relay, status, headers, data):
        if relay.command == "GET" and ".shard" in relay.path:
            sizes.append(len(data))
        reply(relay, status, headers, data)

    monkeypatch.setattr(_Relay, "reply", count)
    return sizes


@pytest.mark.parametrize("machines", [1, RANKS])
def test_a_stream_fetches_each_byte_about_once(s3, path, proxy, downloads, tmp_path, machines):
    tokens = np.random.default_rng(0).integers(50_000, size=(RECORDS, 1024), dtype=np.int32)
    tokens[:, 0] = np.arange(RECORDS)
    snapshot.write(path, {"tokens": tokens}, filesystem=s3)
    shards = s3.get_file_info(FileSelector(path, recursive=True))
    stored_bytes = sum(info.size for info in shards if info.is_file)

    def read(epoch, rank):
        snap = snapshot.open(path, filesystem=s3, cache_dir=tmp_path / str(rank % machines))
        ids = []
        for batch in snap.batches(64, shuffle="stream", epoch=epoch, rank=rank, world_size=RANKS):
            assert np.array_equal(batch["tokens"], tokens[batch["tokens"][:, 0]])
            ids += batch["tokens"][:, 0].tolist()
        return ids

    def run(epoch):
        proxy.reset()
        downloads.clear()
        with ThreadPoolExecutor(RANKS) as pool:
            ids = np.concatenate(list(pool.map(partial(read, epoch), range(RANKS))))
        assert np.array_equal(np.sort(ids), np.arange(RECORDS))

    run(0)
    assert 0.9 * stored_bytes < sum(downloads) <= 1.25 * stored_bytes
    assert len(downloads) <= stored_bytes / MIB
    # Whatever its share, a rank also reads the metadata and opens the shard.
    assert len(proxy.requests) - len(downloads) <= 5 * RANKS
    run(1)
    assert not downloads


def test_an_overwrite_is_seen(s3, path, tmp_path):
    for first in 0, 1000:
        snapshot.write(path, range(first, first + 1000), mode="overwrite", filesystem=s3)
        for _ in range(2):
            assert snapshot.open(path, filesystem=s3, cache_dir=tmp_path)[7] == first + 7
