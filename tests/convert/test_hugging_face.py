"""Hugging Face's files, without `datasets`. `with_frameworks` checks the layout against it."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import snapshot
from snapshot import Field

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
MEDIA = pa.struct({"bytes": pa.binary(), "path": pa.string()})
CARD = """---
configs:
- config_name: default
  data_files:
  - split: easy
    path: a/**
  - split: hard
    path: [b/*.parquet]
dataset_info:
  features:
  - name: n
    dtype:
      class_label:
        names: {'1': 'yes', '0': 'no'}
---
# A data set
"""


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, features=None, **columns):
    path = Path("in", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(columns, metadata=metadata), path)


def converted(**options):
    snapshot.convert("in", "out", mode="overwrite", **options)
    return snapshot.open("out")


def labels(*names):
    return {"_type": "ClassLabel", "names": names}


def test_features_give_names_and_shapes():
    features = {
        "label": labels("no", "yes"),
        "objects": {"_type": "Sequence", "feature": {"kind": labels("cat")}},
        "grid": {"_type": "Array2D", "shape": [None, 2], "dtype": "int64"},
    }
    columns = {"label": [1, -1], "objects": [{"kind": [0]}] * 2, "grid": [[[1, 2]], None]}
    save("data/train-00000-of-00001.parquet", features, **columns)
    snap = converted()
    assert snap[:]["label"].tolist() == [1, -1]
    assert (snap[0]["grid"].tolist(), snap[1]["grid"]) == ([[1, 2]], None)
    assert snap.schema["label"] == Field("int64", attrs={"names": ["no", "yes"]})
    assert snap.schema["objects", "kind"] == Field("int64", (None,), attrs={"names": ["cat"]})
    assert snap.schema["grid"] == Field("int64", (None, 2), nullable=True)
    assert converted(source_format="parquet").schema["label"] == Field("int64")


def test_class_names_that_differ_are_left_out():
    save("1.parquet", {"n": labels("a", "b")}, n=[0])
    save("2.parquet", {"n": labels("b", "a")}, n=[0])
    with pytest.warns(UserWarning, match="2.parquet: its feature 'n' differs"):
        assert converted().schema["n"] == Field("int64")


def test_the_card_names_splits_and_classes():
    save("a/x/1.parquet", n=[0])
    save("b/1.parquet", n=[1])
    Path("in/README.md").write_text(CARD, "utf-8-sig", newline="\r\n")
    snap = converted(split_field="split")
    assert list(snap) == [{"n": 0, "split": "easy"}, {"n": 1, "split": "hard"}]
    assert snap.schema["n"] == Field("int64", attrs={"names": ["no", "yes"]})


@pytest.mark.parametrize("text", ["configs: [", "configs: 3", "dataset_info: {features: [{}]}"])
def test_a_card_that_cannot_be_read_is_no_obstacle(text):
    save("1.parquet", n=[0])
    Path("in/README.md").write_text(f"---\n{text}\n---\n")
    with pytest.warns(UserWarning, match="README.md: its splits and features cannot be read"):
        assert list(converted()) == [{"n": 0}]


def test_a_path_is_read_only_within_the_source():
    paths = ["_a.png", str(Path("in/_a.png").resolve()), "../secret", str(Path("secret").resolve())]
    rows = [[{"path": path}, None] for path in [*paths, "https://example.invalid/a", "gone"]]
    features = {"images": {"_type": "List", "feature": {"_type": "Image"}}}
    save("data/1.parquet", features, images=pa.array(rows, pa.list_(MEDIA)))
    Path("in/_a.png").write_bytes(b"picture")
    Path("secret").write_bytes(b"secret")
    with pytest.warns(UserWarning, match="secret: a row holds only this path"):
        found = [record["images"][0]["bytes"] for record in converted(source_format="huggingface")]
    assert found == [b"picture", b"picture", None, None, None, None]


def test_a_folder_of_a_dataset_dict_is_the_split_that_it_is_named():
    save("test/data.parquet", n=[1])
    Path("in/test/state.json").write_text('{"_split": "train"}')
    Path("in/dataset_dict.json").write_text('{"splits": ["test"]}')
    snapshot.convert("in/test", "out", split_field="split")
    assert list(snapshot.open("out")) == [{"n": 1, "split": "test"}]
