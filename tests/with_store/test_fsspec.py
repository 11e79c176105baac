"""fsspec's file systems, as `filesystem=`."""

import pickle
import secrets
from datetime import UTC, datetime

import fsspec
import numpy as np
import pytest
from fsspec.implementations.arrow import ArrowFSWrapper
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.memory import MemoryFileSystem

import snapshot
from snapshot._storage import locate
from snapshot._storage.local import LocalFolder
from snapshot.errors import CorruptError
from tests.support import assert_same

VECTORS = list(np.random.default_rng(0).random((300, 64)))


def check_round_trip(path, filesystem):
    snapshot.write(path, [1], filesystem=filesystem)
    snapshot.write(path, VECTORS, mode="overwrite", max_shard_bytes=50_000, filesystem=filesystem)
    assert snapshot.validate(path, filesystem=filesystem).ok
    snap = pickle.loads(pickle.dumps(snapshot.open(path, filesystem=filesystem)))
    assert_same(list(snap), VECTORS)


def test_in_memory():
    check_round_trip(f"memory://{secrets.token_hex(4)}/data", MemoryFileSystem())


def test_with_real_folders(tmp_path):
    check_round_trip("a/data", DirFileSystem(str(tmp_path), fsspec.filesystem("file")))
    assert_same(list(snapshot.open(tmp_path / "a/data")), VECTORS)


def test_on_the_server(s3, path):
    check_round_trip(path, ArrowFSWrapper(s3))


def test_reads_ask_for_ranges_and_notice_a_cut(monkeypatch):
    filesystem = MemoryFileSystem()
    folder = locate(f"/{secrets.token_hex(4)}", filesystem)
    folder.publish("file", bytes(range(256)))
    with monkeypatch.context() as patch:
        patch.setattr(filesystem, "open", None)
        file = folder.open("file")
        assert file.read(1, 2) == b"\1\2"
    folder.publish("file", b"12")
    with pytest.raises(CorruptError):
        file.read(1, 2)


def test_times_are_read_under_s3fs_s_name_for_them():
    class Dated(MemoryFileSystem):
        def ls(self, path, detail):
            time = datetime.fromtimestamp(1000, UTC)
            return [details | {"LastModified": time} for details in super().ls(path, detail)]

    folder = locate(f"/{secrets.token_hex(4)}", Dated())
    folder.publish("file", b"")
    assert [(entry.name, entry.modified) for entry in folder.entries()] == [("file", 1000)]


def test_the_local_one_keeps_maps_and_locks(tmp_path):
    folder = locate(tmp_path, fsspec.filesystem("file"))
    assert (type(folder), folder.path) == (LocalFolder, str(tmp_path))
