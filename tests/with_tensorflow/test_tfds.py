"""`source_format="tfds"` on a folder that TensorFlow Datasets has prepared."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import snapshot
from snapshot import Field
from tests.with_tensorflow.prepare_tfds import SPLITS, example


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    isolated = [sys.executable, "-m", "tests.with_ray.isolate"]
    prepare = [sys.executable, "-m", "tests.with_tensorflow.prepare_tfds", folder]
    subprocess.run([*isolated, *prepare], cwd=Path(__file__).parents[2], check=True)
    return folder / "tiny"


@pytest.mark.parametrize("split", SPLITS)
def test_records_are_those_that_were_given(prepared, tmp_path, split):
    snapshot.convert(prepared, tmp_path, source_format="tfds", split=split)
    for record, n in zip(snapshot.open(tmp_path), SPLITS[split], strict=True):
        record["image"] = np.asarray(Image.open(io.BytesIO(record["image"])))[..., None]
        objects = {"kind": [1] * n, "box": np.full((n, 4), 0.25)}
        np.testing.assert_equal(record, example(n) | {"label": n % 2, "objects": objects})


def test_types_names_and_splits(prepared, tmp_path):
    snapshot.convert(prepared / "1.0.0", tmp_path, source_format="tfds", split_field="split")
    snap = snapshot.open(tmp_path)
    expected = {
        "id": Field("int32"),
        "label": Field("int64", attrs={"names": ["cat", "dog"]}),
        "text": Field("text"),
        "matrix": Field("int16", (2, 2)),
        "frames": Field("float64", (None, 2)),
        "ok": Field("bool"),
        "hash": Field("uint64"),
        "maybe": Field("int64", nullable=True),
        "mask": Field("bool", (None, None)),
        "sound": Field("int64", (None,), attrs={"sample_rate": 8000}),
    }
    assert {name: snap.schema[name] for name in expected} == expected
    assert snap.schema["objects"]["kind"].attrs == {"names": ["a", "b"]}
    splits = {int(record["id"]): record["split"] for record in snap}
    assert splits == {n: split for split, numbers in SPLITS.items() for n in numbers}


def test_without_the_option_features_are_as_stored(prepared, tmp_path):
    with pytest.warns(UserWarning, match="pass source_format='tfds'"):
        snapshot.convert(prepared / "1.0.0/*train*", tmp_path)
    assert snapshot.open(tmp_path).schema["matrix"] == Field("int64", (4,))
