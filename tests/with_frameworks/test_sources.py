"""Data sets that Hugging Face and WebDataset have written, against what those read from them."""

import json
import os
from pathlib import Path

import datasets
import numpy as np
import pyarrow.parquet as pq
import pytest
import webdataset
from datasets.info import DatasetInfosDict
from huggingface_hub import DatasetCardData
from PIL import Image

import snapshot
from snapshot import Field, Schema

FEATURES = datasets.Features(
    label=datasets.ClassLabel(names=["no", "yes"]),
    tags=datasets.List(datasets.ClassLabel(names=["O", "B"])),
    grid=datasets.Array2D((2, 3), "float32"),
    frames=datasets.Array3D((None, 1, 2), "int8"),
    objects=datasets.List({"mask": datasets.Array2D((1, 2), "uint8")}),
    image=datasets.Image(),
)
SCHEMA = Schema(
    {
        "label": Field("int64", attrs={"names": ["no", "yes"]}),
        "tags": Field("int64", (None,), attrs={"names": ["O", "B"]}),
        "grid": Field("float32", (2, 3)),
        "frames": Field("int8", (None, 1, 2)),
        "objects": [{"mask": Field("uint8", (1, 2))}],
        "image": {"bytes": Field("bytes"), "path": Field("text")},
    }
)


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def picture(path, shade):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (2, 2), shade).save(path)
    return path


def dataset(numbers):
    rows = [
        {
            "label": n % 2,
            "tags": [1] * n,
            "grid": np.full((2, 3), n),
            "frames": np.ones((n + 1, 1, 2)),
            "objects": [{"mask": [[n, 0]]}],
            "image": picture(f"{n}.png", n),
        }
        for n in numbers
    ]
    return datasets.Dataset.from_list(rows, FEATURES)


def converted(source, **options):
    snapshot.convert(source, "out", mode="overwrite", **options)
    return snapshot.open("out")


def check(snap, numbers):
    assert snap.schema == SCHEMA
    for record, n in zip(snap, numbers, strict=True):
        assert (record["label"], record["tags"].tolist()) == (n % 2, [1] * n)
        assert record["grid"].tolist() == [[n] * 3] * 2
        assert record["frames"].tolist() == [[[1, 1]]] * (n + 1)
        assert record["objects"][0]["mask"].tolist() == [[n, 0]]
        assert record["image"] == {"bytes": Path(f"{n}.png").read_bytes(), "path": f"{n}.png"}


def test_save_to_disk_and_write_give_the_same():
    splits = datasets.DatasetDict(train=dataset(range(5)), holdout=dataset([7]))
    splits.save_to_disk("saved", num_shards={"train": 2, "holdout": 1})
    check(converted("saved", split="train"), range(5))
    check(converted("saved/holdout"), [7])
    assert list(converted("saved", split_field="s")[:]["s"]) == ["holdout"] + ["train"] * 5
    snapshot.write("written", splits["train"].select([3, 1]))
    check(snapshot.open("written"), [3, 1])


def test_an_array_with_a_null_among_its_numbers_is_written_as_lists():
    features = datasets.Features(grid=datasets.Array2D((1, 2), "int32"))
    snapshot.write("out", datasets.Dataset.from_dict({"grid": [[[1, None]]]}, features))
    assert list(snapshot.open("out")) == [{"grid": [[1, None]]}]


def test_a_row_whose_file_is_gone():
    rows = dataset([1])
    os.remove("1.png")
    with pytest.warns(UserWarning, match="1.png: a row holds only this path"):
        snapshot.write("out", rows)
    assert snapshot.open("out")[0]["image"] == {"bytes": None, "path": "1.png"}


@pytest.mark.parametrize("described_by", ["files", "card"])
def test_a_hub_repository(described_by):
    for split, numbers in {"train": range(3), "test_hard": [4]}.items():
        dataset(numbers).save_to_disk(split)  # which puts the images' bytes in, as a push does
        path = f"repo/data/{split}-00000-of-00001.parquet"
        os.makedirs("repo/data", exist_ok=True)
        datasets.load_from_disk(split).to_parquet(path)
        if described_by == "card":
            pq.write_table(pq.read_table(path).replace_schema_metadata(), path, store_schema=False)
    if described_by == "card":
        card = DatasetCardData()
        DatasetInfosDict(default=datasets.DatasetInfo(features=FEATURES)).to_dataset_card_data(card)
        Path("repo/README.md").write_text(f"---\n{card}\n---\n")
    check(converted("repo", split="train"), range(3))
    check(converted("repo", split="test_hard"), [4])


@pytest.mark.parametrize("metadata", [None, "csv", "jsonl"])
def test_an_image_folder(metadata, tmp_path):
    names = ["dog/1.png", "cat/2.png", "cat/1.png"]
    for split in "train", "test":
        for shade, name in enumerate(names):
            picture(f"in/{split}/{name}", shade + len(split))
        if metadata == "csv":
            lines = ["file_name,n", *(f"{name},{n}" for n, name in enumerate(names))]
        else:
            lines = [json.dumps({"file_name": name, "n": n}) for n, name in enumerate(names)]
        if metadata:
            Path(f"in/{split}/metadata.{metadata}").write_text("\n".join(lines))
    theirs = datasets.load_dataset("imagefolder", data_dir="in", cache_dir=str(tmp_path / "cache"))
    theirs = theirs["train"].cast_column("image", datasets.Image(decode=False))
    ours, column = converted("in", split="train"), "n" if metadata else "label"
    expected = {Path(row["image"]["path"]).read_bytes(): row[column] for row in theirs}
    assert {record["image"]: record[column] for record in ours} == expected
    if not metadata:
        assert list(ours.schema["label"].attrs["names"]) == theirs.features["label"].names


@pytest.mark.parametrize("extension", ["tar", "tar.gz"])
def test_webdataset_shards(extension):
    os.mkdir("in")
    with webdataset.ShardWriter(f"in/%06d.{extension}", maxcount=4, verbose=0) as writer:
        for n in range(10):
            sample = {
                "__key__": f"part/{n:03d}",
                "png": np.full((2, 2, 3), n, np.uint8),
                "cls": n,
                "json": {"n": n},
                "depth.npy": np.arange(n, dtype=np.float16),
            }
            writer.write(sample | ({"txt": "é" * n} if n % 3 else {}))
    shards = sorted(map(str, Path("in").iterdir()))
    for ours, theirs in zip(
        converted("in"), webdataset.WebDataset(shards, shardshuffle=False).decode(), strict=True
    ):
        for name in "__key__", "png", "cls", "txt":
            assert ours[name] == theirs.get(name)
        assert json.loads(ours["json"]) == theirs["json"]
        np.testing.assert_array_equal(ours["depth.npy"], theirs["depth.npy"], strict=True)
