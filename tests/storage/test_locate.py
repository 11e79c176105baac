"""Paths, URLs and file systems. No URL here gets as far as a client that could use a network."""

import traceback
from pathlib import Path

import pytest
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

from snapshot._storage import locate
from snapshot._storage.local import LocalFolder
from snapshot._storage.urls import parse_url
from snapshot.errors import StorageError

SECRET = "hush"


def test_local_places_keep_their_maps_and_locks(tmp_path):
    name, local = "é #1 50%", LocalFileSystem()
    inner = SubTreeFileSystem(tmp_path.name, SubTreeFileSystem(str(tmp_path.parent), local))
    for arguments in [
        (tmp_path / name,),
        (f"file://{tmp_path}/{name}",),
        ((tmp_path / name).as_uri(),),
        (tmp_path / name, local),
        ((tmp_path / name).as_uri(), local),
        (name, inner),
        (f"/{name}", inner),
    ]:
        folder = locate(*arguments)
        assert (type(folder), folder.path) == (LocalFolder, str(tmp_path / name))


def test_a_colon_does_not_make_a_url():
    assert locate("run:1/data").path == str(Path("run:1/data").absolute())


def test_a_url_that_went_through_pathlib_is_refused():
    with pytest.raises(ValueError, match="pass it as a str"):
        locate(Path("s3://bucket/data"))


def test_a_subtree_of_a_store(store):
    locate("data/", SubTreeFileSystem("bucket", store.filesystem)).publish("file", b"")
    assert list(store.objects) == ["bucket/data/file"]


def test_children_and_parents(folder):
    parent, name = folder.child("a/b").split()
    assert (parent.path, parent.to_arrow()[1], name) == ("bucket/data/a", "bucket/data/a", "b")
    assert parent.path_of("c") == "bucket/data/a/c"


def test_a_file_system_must_be_one():
    with pytest.raises(TypeError, match="pyarrow.fs or fsspec, not a str"):
        locate("data", "s3")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (f"s3://me:{SECRET}@bucket/a%20b", "s3://bucket/a b"),
        (f"s3://me:a@{SECRET}@bucket/a@b", "s3://bucket/a@b"),
        (f"abfs://box@account.example/a?sig={SECRET}", "abfs://box@account.example/a"),
        (f"abfs://me:{SECRET}@account.example/box", "abfs://account.example/box"),
        ("hdfs://node:8020/a", "hdfs://node:8020/a"),
    ],
)
def test_urls_show_no_credentials(url, shown):
    parsed = parse_url(url)
    assert str(parsed) == repr(parsed) == shown
    assert parsed.reveal().replace("%40", "@") == url


@pytest.mark.parametrize(
    ("url", "filesystem", "reason"),
    [
        (f"nowhere://me:{SECRET}@host/a?token={SECRET}", None, "no file system for this scheme"),
        (f"nowhere://me:a {SECRET}@host/a", None, "not a valid URL"),
        (f"nowhere://me:12/{SECRET}@host/a", None, "%2F"),
        (f"nowhere://me:12?{SECRET}@host/a", None, "%3F"),
        (f"file://me:{SECRET}@host/a", None, "file://host/a"),
        (f"nowhere://me:{SECRET}@host/a", LocalFileSystem(), "not in the URL"),
        (f"nowhere://host/a?token={SECRET}", LocalFileSystem(), "give a path in it"),
        ("nowhere://host/a", LocalFileSystem(), "give a path in it"),
    ],
)
def test_bad_urls_are_explained_without_their_credentials(url, filesystem, reason):
    with pytest.raises(ValueError, match=reason) as caught:
        locate(url, filesystem)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_a_client_s_error_loses_its_credentials(store, folder):
    store.fail("stat", OSError(f"403 for https://me:{SECRET}@host/a?sig={SECRET} \x1b[2J"))
    with pytest.raises(StorageError, match=r"403 for https://host/a \\x1b") as caught:
        folder.stat()
    assert SECRET not in "".join(traceback.format_exception(caught.value))
