"""Tar shards, made by `tarfile`. Those of WebDataset's own writer are in `with_frameworks`."""

import io
import os
import pickle
import tarfile
from pathlib import Path

import numpy as np
import pytest
import zstandard

import snapshot
from snapshot import Field
from snapshot.errors import CorruptError, SchemaError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pack(path, members, mode="w", **options):
    Path(path).parent.mkdir(exist_ok=True)
    with tarfile.open(path, mode, **options) as archive:
        for name, data in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 1.5
            archive.addfile(info, io.BytesIO(data))
    return path


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def converted(source, **options):
    snapshot.convert(source, "out", mode="overwrite", **options)
    return snapshot.open("out").to_arrow().to_pydict()


@pytest.mark.parametrize("codec", ["", "gz", "bz2", "xz", "zst"])
def test_each_extension_is_a_field(codec):
    members = {
        "d/a.JPG": b"\xff\0",
        "d/a.cls": b"7\n",
        "d/a.txt": "é".encode(),
        "d/a.left.npy": npy(np.ones((1, 2), ">i2")),
        "b.jpg": b"",
        "b.json": b'{"n": 1}',
        "b.left.npy": npy(np.zeros((3, 2), "i2")),
        "b.pyd": pickle.dumps(1),
    }
    path = Path(pack(f"a.tar.{codec}".strip("."), members, "w:" + codec.replace("zst", "")))
    if codec == "zst":
        path.write_bytes(zstandard.compress(path.read_bytes()))
    assert converted(path) == {
        "__key__": ["d/a", "b"],
        "jpg": [b"\xff\0", b""],
        "cls": [7, None],
        "txt": ["é", None],
        "left.npy": [{"data": [1, 1], "shape": [1, 2]}, {"data": [0] * 6, "shape": [3, 2]}],
        "json": [None, '{"n": 1}'],
        "pyd": [None, pickle.dumps(1)],
    }
    schema = snapshot.open("out").schema
    assert (schema["jpg"], schema["left.npy"]) == (Field("bytes"), Field("int16", (None, 2)))


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_long_names(format):
    keys = ["é" * 60 + "/" + "k" * 90, "short"]
    source = pack("a.tar", {f"{key}.cls": b"1" for key in keys}, format=format)
    assert converted(source)["__key__"] == keys


def test_a_member_that_only_a_later_shard_has():
    pack("in/test-0.tar", {"a.jpg": b"a"})
    pack("in/train-0.tar", {"b.jpg": b"b", "b.npy": npy(np.float32(1))})
    expected = {"__key__": ["a", "b"], "jpg": [b"a", b"b"], "npy": [None, 1]}
    assert converted(["in/test-0.tar", "in/train-0.tar"]) == expected
    assert converted("in", split_field="split") == expected | {"split": ["test", "train"]}


def test_what_is_no_member_of_a_sample():
    litter = dict.fromkeys(["._a.jpg", "d/.DS_Store", "__meta__/x.json", "d/Thumbs.db"], b"")
    assert converted(pack("a.tar", {"a.cls": b"1", **litter})) == {"__key__": ["a"], "cls": [1]}
    with pytest.warns(UserWarning, match="leaving out 'LICENSE'"):
        assert converted(pack("a.tar", {"a.cls": b"1", "LICENSE": b""}))["cls"] == [1]
    with pytest.warns(UserWarning, match="members of 'a' are not neighbours"):
        converted(pack("a.tar", {"a.cls": b"1", "b.cls": b"2", "a.jpg": b""}))


@pytest.mark.parametrize(
    ("extension", "first", "second", "message"),
    [
        ("cls", b"1", b"cat", "not an integer"),
        ("txt", b"", b"\xe9", "not UTF-8"),
        ("npy", npy(1), npy(np.array([{}])), "unpickling"),
        ("npy", npy(1), npy(1.5), "expected int64, got float64"),
        ("npy", npy([1]), npy([1])[:-1], "7 bytes of data"),
    ],
)
def test_a_member_that_is_not_what_its_name_says(extension, first, second, message):
    source = pack("a.tar", {f"a.{extension}": first, f"b.{extension}": second})
    with pytest.raises(SchemaError, match=f"a.tar: member 'b.{extension}': .*{message}.*columns="):
        converted(source)
    assert os.listdir() == [source]
    assert converted(source, columns=["__key__"]) == {"__key__": ["a", "b"]}


def test_damage_is_never_taken_for_the_end():
    members = {"a.jpg": b"a" * 600, "b.jpg": b"b"}
    whole = Path(pack("a.tar", members, format=tarfile.GNU_FORMAT)).read_bytes()
    cut = [whole[:size] for size in range(0, 2561, 256)]
    flipped = whole[:1536] + b"c" + whole[1537:]
    zeroed = whole[:1536] + bytes(512) + whole[2048:]
    zipped = [Path(pack("z", members, f"w:{codec}")).read_bytes()[:-5] for codec in ("gz", "xz")]
    twice = Path(pack("z", [("a.jpg", b"")] * 2)).read_bytes()
    for content in *cut, flipped, zeroed, *zipped, twice:
        Path("a.tar").write_bytes(content)
        with pytest.raises(CorruptError, match="a.tar: cannot read it as a tar archive"):
            converted("a.tar")


def test_a_range_in_braces_is_named_as_the_cause(tmp_path):
    with pytest.raises(snapshot.errors.NotFoundError, match="a range in braces is not expanded"):
        snapshot.convert(tmp_path / "train-{000..009}.tar", tmp_path / "out")
