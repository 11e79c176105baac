"""The quirks of each store's client, on stand-ins that never use a network."""

import secrets
import threading
from datetime import timedelta

import fsspec
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from fsspec.implementations.memory import MemoryFileSystem
from pyarrow.fs import FileInfo, FileType, PyFileSystem

import snapshot
from snapshot._storage import locate
from snapshot._storage.ranges import MAX_GAP_BYTES
from tests.storage.fake_store import FakeStore


def posing_as(kind, store):
    return type("Client", (PyFileSystem,), {"type_name": kind})(store)


class GoogleStore(FakeStore):
    """Lists objects alone. One whose name ends in a slash marks a folder."""

    def get_file_info_selector(self, selector):
        base = f"{selector.base_dir}/"
        return [
            FileInfo(key[:-1], FileType.Directory) if key.endswith("/") else self._info(key)
            for key in self.objects
            if key.startswith(base) and (selector.recursive or "/" not in key[len(base) : -1])
        ]


def test_google_s_folders_are_listed_with_and_without_marks():
    store = GoogleStore()
    for name in ("", "file", "bare/a", "bare/deep/b", "marked/", "marked/c", "vacant/"):
        store.put(f"bucket/data/{name}", b"")
    store.put("bucket/data2/other", b"")
    entries = locate("bucket/data", posing_as("gcs", store)).entries()
    assert [(entry.name, entry.is_folder) for entry in entries] == [
        ("bare", True),
        ("file", False),
        ("marked", True),
        ("vacant", True),
    ]


@pytest.mark.parametrize("kind", ["abfs", "gcs", "s3"])
def test_a_bucket_is_never_made_or_removed(store, monkeypatch, kind):
    monkeypatch.setattr(store, "_info", lambda key: FileInfo(key, FileType.Directory))
    bucket = locate("bucket", posing_as(kind, store))
    bucket.child("data").make()
    parent, name = bucket.split()
    parent.remove(name)
    assert not store.seen("make", "delete")


def test_fsspec_makes_no_bucket_either():
    class Buckets(MemoryFileSystem):
        protocol = ("s3", "s3a")

        def mkdir(self, path, **options):
            raise AssertionError("this would create the bucket")

    path = f"/{secrets.token_hex(4)}/data"
    snapshot.write(path, [1], filesystem=Buckets())
    assert list(snapshot.open(path, filesystem=Buckets())) == [1]


@pytest.mark.parametrize("name", ["a[1]", "a?", "a*", "a[:80%]"])
@pytest.mark.parametrize("kind", ["memory", "inside", "disk"])
def test_fsspec_takes_no_key_for_a_pattern(tmp_path, name, kind):
    root = str(tmp_path)
    base = fsspec.filesystem("file" if kind == "disk" else "memory")

    def at(name):
        if kind == "memory":
            return locate(f"{root}/{name}/data", base)
        return locate("data", DirFileSystem(f"{root}/{name}", base))

    for place in (at("a1"), at(name)):
        snapshot.write(place, [1])
        snapshot.write(place, [2], mode="overwrite")
        place.child("vacant").make()
    bystander = base.find(f"{root}/a1", withdirs=True)
    snapshot.gc(at(name), older_than=timedelta(0))
    assert list(snapshot.open(at(name))) == [2]
    at(name).remove("vacant")
    at(name).remove("snapshot.metadata")
    assert not {"vacant", "snapshot.metadata"} & {entry.name for entry in at(name).entries()}
    assert base.find(f"{root}/a1", withdirs=True) == bystander


def test_reads_of_one_python_file_overlap(store, folder):
    store.put("bucket/data/file", bytes(range(256)) * 4096)
    file, barrier = folder.open("file"), threading.Barrier(3, timeout=20)
    store.hook = lambda request: request.verb == "read" and barrier.wait()
    ranges = [(2 * MAX_GAP_BYTES * number + number, 1) for number in range(3)]
    assert file.read_many(ranges) == [b"\0", b"\1", b"\2"]
