"""TFDS's layouts, made by hand. tests/with_tensorflow has the library make them."""

import json
import zlib

import numpy as np
import pytest

import snapshot
from snapshot import Field
from snapshot.errors import CorruptError, NotFoundError, SchemaError, UnsupportedError

TEXT = {"text": {}}
SHARD = "tiny-train.tfrecord-00000-of-00001"


def members(**features):
    return {"featuresDict": {"features": features}}


def sequence(feature):
    return {"sequence": {"feature": feature, "length": "-1"}}


def tensor(dtype, *shape, **more):
    return {"tensor": {"dtype": dtype, "shape": {"dimensions": list(map(str, shape))}, **more}}


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "tiny").mkdir()
    return folder


@pytest.fixture
def load(tmp_path, folder):
    def load(features, stored):
        snapshot.write(tmp_path / "stored", [stored])
        snapshot.convert(tmp_path / "stored", folder / SHARD, format="tfrecord")
        if features is not None:
            (folder / "features.json").write_text(json.dumps(features))
        snapshot.convert(folder, tmp_path / "out", source_format="tfds")
        return snapshot.open(tmp_path / "out")

    return load


def test_types_nesting_and_names(load, folder, tmp_path):
    (folder / "objects-kind.labels.txt").write_text("cat\ndog\n")
    features = members(
        objects=sequence(members(kind={"classLabel": {}})),
        mask=tensor("bool", -1, -1, encoding="zlib"),
        hash=tensor("uint64"),
        words=sequence(sequence(TEXT)),
    )
    stored = {
        "objects/kind": [1, 0],
        "mask": {"value": zlib.compress(b"\1\0"), "shape": [2, 1]},
        "hash": -1,
        "words": {"ragged_flat_values": ["a", "é"], "ragged_row_lengths_0": [0, 2]},
    }
    snap = load(features, stored)
    expected = {"objects": {"kind": [1, 0]}, "mask": [[True], [False]], "words": [[], ["a", "é"]]}
    np.testing.assert_equal(snap[0], expected | {"hash": (1 << 64) - 1})
    assert snap.schema["objects"]["kind"] == Field("int64", [None], attrs={"names": ["cat", "dog"]})
    with pytest.warns(UserWarning, match="pass source_format='tfds'"):
        snapshot.convert(folder, tmp_path / "plain")
    assert snapshot.open(tmp_path / "plain")[0]["hash"].tolist() == [-1]


def test_the_older_spelling(load):
    content = json.dumps(members(name=TEXT)["featuresDict"])
    features = {"type": "x", "proto_cls": "tensorflow_datasets.FeaturesDict", "content": content}
    assert load(features, {"name": "a"})[0] == {"name": "a"}


def test_a_feature_of_the_authors_own_is_left_out(load):
    with pytest.warns(UserWarning, match="leaving out 'odd'"):
        snap = load(members(name=TEXT, odd={"jsonFeature": {}}), {"name": "a", "odd": 1})
    assert snap[0] == {"name": "a"}


@pytest.mark.parametrize(
    ("features", "stored", "error", "message"),
    [
        (None, {"x": 1}, NotFoundError, "features.json"),
        (members(x={"tensor": {}}), {"x": 1}, CorruptError, "features.json"),
        (TEXT, {"x": 1}, UnsupportedError, "no dict"),
        (members(x=tensor("int8", 2)), {"x": 1}, SchemaError, "field 'x'"),
        (members(x=tensor("int8", 2, encoding="zlib")), {"x": b"a"}, SchemaError, "field 'x'"),
        (
            members(x=sequence(sequence(TEXT))),
            {"x": {"ragged_flat_values": ["a"], "ragged_row_lengths_0": [2]}},
            SchemaError,
            "field 'x': the lengths of its rows do not add up",
        ),
    ],
)
def test_what_does_not_agree_is_named(load, features, stored, error, message):
    with pytest.raises(error, match=message):
        load(features, stored)
