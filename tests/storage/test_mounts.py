"""Folders without locks or renames, and `nolock://`."""

import errno
import fcntl
import os
import pickle
from pathlib import Path

import pytest

import snapshot
from snapshot._storage import locks, mounts
from snapshot.errors import StorageError, UnsupportedError


def refuse(monkeypatch, module, name, code=errno.ENOSYS):
    def refused(*arguments):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(module, name, refused)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
@pytest.mark.parametrize(
    ("module", "name", "call"), [(fcntl, "flock", "flock"), (os, "replace", "rename")]
)
def test_the_error_s_advice_works(tmp_path, monkeypatch, module, name, call, code):
    refuse(monkeypatch, module, name, code)
    with pytest.raises(StorageError, match=f"not support {call} .*put nolock:// before") as caught:
        snapshot.write(tmp_path, [1])
    assert caught.value.errno == code
    snapshot.write(f"nolock://{tmp_path}", [1])
    snapshot.write(f"nolock://{tmp_path}", [2], mode="overwrite")
    assert list(snapshot.open(tmp_path)) == [2]
    assert not list(tmp_path.rglob("*.staged-*"))


def test_it_follows_the_rules_of_a_store(tmp_path, monkeypatch):
    refuse(monkeypatch, fcntl, "flock")
    refuse(monkeypatch, os, "ftruncate")
    path = f"nolock://{tmp_path}/data"
    with pytest.raises(KeyError), snapshot.Writer(path, resume=True) as writer:
        writer.write(0)
        writer.checkpoint()
        raise KeyError
    with snapshot.Writer(path, resume=True) as writer:
        writer.write(writer.num_resumed)
    assert list(pickle.loads(pickle.dumps(snapshot.open(path)))) == [0, 1]
    with pytest.raises(UnsupportedError, match="cannot append"):
        snapshot.write(path, [2], mode="append")
    snapshot.convert(path, f"nolock://{tmp_path}/copy", format="tensorflow")
    assert list(snapshot.open(tmp_path / "copy")) == [0, 1]
    assert not snapshot.gc(path).removed


def test_a_prefix_that_went_through_pathlib_is_refused():
    with pytest.raises(ValueError, match="pass it as a str"):
        snapshot.write(Path("nolock:///data"), [1])


def test_a_filled_cache_opens_without_locks(tmp_path, monkeypatch):
    def unsupported(*arguments, **options):  # as on Windows
        raise UnsupportedError("no flock")

    refuse(monkeypatch, fcntl, "flock")
    with pytest.raises(StorageError, match="nolock://"):
        snapshot.cache(tmp_path, lambda: [0], key="k")
    assert list(snapshot.cache(f"nolock://{tmp_path}", lambda: [1], key="k")) == [1]
    assert list(snapshot.cache(tmp_path, lambda: [2], key="k")) == [1]
    monkeypatch.setattr(locks.FileLock, "__init__", unsupported)
    assert list(snapshot.cache(tmp_path, lambda: [3], key="k")) == [1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("source", "kind"), [("b", "fuse.gcsfuse"), ("mountpoint-s3", "fuse")])
def test_a_plain_write_to_a_mounted_bucket_warns(tmp_path, monkeypatch, source, kind):
    table = tmp_path / "mounts"
    table.write_text(f"/dev/a / ext4 rw 0 0\n{source} {tmp_path}/a\\040b {kind} rw 0 0\n")
    monkeypatch.setattr(mounts, "_MOUNT_TABLE", table)
    monkeypatch.setattr(mounts, "_mounted_buckets", mounts._mounted_buckets.__wrapped__)
    with pytest.warns(UserWarning, match="a b is a mounted bucket.*nolock://"):
        snapshot.write(tmp_path / "a b/data", [1])
    snapshot.write(f"nolock://{tmp_path}/a b/other", [1])
    snapshot.write(tmp_path / "a bc", [1])
