"""A path means what it means to the system, and places are compared by where they lead."""

import os
from pathlib import Path

import fsspec
import pytest
from pyarrow.fs import LocalFileSystem

import snapshot
from snapshot._storage import locate


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("real/project/inner").mkdir(parents=True)
    Path("link").symlink_to("real/project")


@pytest.mark.parametrize(
    ("path", "meant"),
    [
        ("link/../data", "real/data"),
        ("link/.//../data/", "real/data"),
        ("link/inner/../../data", "real/data"),
        ("link/../../link/..", "real"),
        # A link that no `..` leaves keeps its name, which cache fingerprints are made from.
        ("link/inner/../data", "link/data"),
        ("real/../link/a..b", "link/a..b"),
    ],
)
def test_dots_after_a_link(tmp_path, path, meant):
    for arguments in [
        (path,),
        (f"{tmp_path}/{path}",),
        (f"file://{tmp_path}/{path}",),
        (f"nolock://{path}",),
        (path, LocalFileSystem()),
        (path, fsspec.filesystem("file")),
    ]:
        assert locate(*arguments).path == str(tmp_path / meant)
    assert os.path.realpath(path) == os.path.realpath(meant)


def test_an_overwrite_spares_the_snapshot_beside_the_link():
    snapshot.write("data", ["bystander"])
    snapshot.write("link/../data", ["meant"], mode="overwrite")
    assert [snapshot.open(path)[0] for path in ("data", "real/data")] == ["bystander", "meant"]


@pytest.mark.parametrize("path", ["", "nolock://"])
def test_an_empty_path_is_refused(path):
    with pytest.raises(ValueError, match="path is empty"):
        snapshot.write(path, [1])


def test_what_contains_what(store):
    assert locate("real").contains(locate("link/new"))
    assert locate("/").contains(locate("link"))
    assert locate("nolock://link").is_same(locate("real/project"))
    assert not locate("real/pro").contains(locate("link"))
    remote = locate(os.getcwd(), store.filesystem)
    assert remote.contains(remote.child("a"))
    assert not remote.contains(locate("link"))


def test_recover_sees_a_target_inside_its_source():
    snapshot.write("real/project/data", [1])
    with pytest.raises(ValueError, match="outside the source"):
        snapshot.recover("real/project/data", "link/data/copy")


def test_build_sees_a_work_dir_inside_its_target():
    dispatcher = snapshot.DispatcherConfig(work_dir="link/data/work")
    with pytest.raises(ValueError, match="outside the snapshot"):
        snapshot.build("real/project/data", list, [], dispatcher=dispatcher)


def test_a_cache_knows_its_root_by_any_name():
    with pytest.raises(ValueError, match="cannot be an input"):
        snapshot.cache("link", lambda: [1], inputs="real/project")
    Path("real/input").write_text("text")
    assert list(snapshot.cache("link/cache", lambda: [1], inputs="real")) == [1]
    assert list(snapshot.cache("real/project/cache", lambda: [2], inputs="real")) == [1]


def test_a_failed_write_leaves_the_link_that_it_went_through():
    Path("empty").symlink_to("real/project/inner")
    with pytest.raises(snapshot.SnapshotError):
        snapshot.write("empty", [1, "text"])
    assert Path("empty").is_symlink()
