"""Folders of images or sound. The files' contents are their paths, since nothing decodes them."""

import os
import unicodedata
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import snapshot
from snapshot import Field
from snapshot._convert.formats import media
from snapshot.errors import NotFoundError, SchemaError, UnsupportedError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(*names, content=None):
    for name in names:
        path = Path("in", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(name) if content is None else content)


def converted(source="in", **options):
    snapshot.convert(source, "out", mode="overwrite", **options)
    return snapshot.open("out").to_arrow().to_pydict()


def class_names():
    return list(snapshot.open("out").schema["label"].attrs["names"])


@pytest.mark.parametrize(("field", "extension"), [("image", "JPG"), ("audio", "flac")])
def test_class_folders_become_labels(field, extension):
    paths = [f"{name}.{extension}" for name in ("cat/10", "cat/2", "cat/young/1", "dog/1")]
    put(*reversed(paths))
    assert converted() == {field: [p.encode() for p in paths], "path": paths, "label": [0, 0, 0, 1]}
    assert snapshot.open("out").schema == snapshot.Schema(
        {
            field: Field("bytes"),
            "path": Field("text"),
            "label": Field("int64", attrs={"names": ["cat", "dog"]}),
        }
    )


@pytest.mark.parametrize(
    ("paths", "names", "labels"),
    [
        (["images/a/1.png", "images/b/1.png"], ["a", "b"], [0, 1]),
        (["bus/1.png", "train/1.png"], ["bus", "train"], [0, 1]),
        (["1.png", "a/1.png", "b/test.png"], ["a", "b"], [None, 0, 1]),
        (["_noise_/_DSC1.png", "a/1.png", "a/_DSC2.png"], ["_noise_", "a"], [0, 1, 1]),
        (["a/_DSC1.png"], ["a"], [0]),
        (
            ["ant/1.png", "bullet_train/1.png", "cat/1.png", "test_tube/1.png"],
            ["ant", "bullet_train", "cat", "test_tube"],
            [0, 1, 2, 3],
        ),
    ],
)
def test_which_folders_are_classes(paths, names, labels):
    put(*paths)
    columns = converted()
    assert (columns["path"], class_names(), columns["label"]) == (paths, names, labels)


def test_a_flat_folder_has_no_labels_and_no_splits():
    put("test_1.png", "train_1.png")
    assert list(converted()) == ["image", "path"]


def test_litter_is_left_out_in_silence_and_other_files_with_a_warning():
    put("a/1.png", "a/._1.png", ".DS_Store", "a/Thumbs.db", "desktop.ini", "__MACOSX/a/1.png")
    put("a/@eaDir/1.png/thumb.jpg", ".ipynb_checkpoints/1.png", "README.md")
    assert converted()["path"] == ["a/1.png"]
    put("a/1.txt")
    with pytest.warns(UserWarning, match="only the image data, without '1.txt'"):
        assert converted()["path"] == ["a/1.png"]


def test_a_folder_that_only_wraps_a_split_is_no_class():
    put("seg_train/seg_train/sea/1.png", "seg_train/seg_train/sky/1.png")
    put("seg_test/seg_test/sky/1.png", "seg_pred/seg_pred/1.png")
    columns = converted(split_field="split")
    assert columns["split"] == ["seg_pred", "seg_test", "seg_train", "seg_train"]
    assert (class_names(), columns["label"]) == (["sea", "sky"], [None, 1, 0, 1])


def test_a_class_that_is_a_whole_split_and_in_no_other_causes_a_warning():
    put("train/n1/images/1.png", "train/n2/images/1.png", "val/images/1.png")
    with pytest.warns(UserWarning, match="counting 'images', the only folder in 'val', as one"):
        assert converted(split="train")["label"] == [1, 2]
    assert converted("in/train")["label"] == [0, 1]


def test_labels_agree_between_splits():
    put("train/cat/1.png", "train/dog/1.png", "val/dog/1.png", "test/1.png")
    assert converted(split="validation")["label"] == [1]
    assert class_names() == ["cat", "dog"]
    columns = converted(split_field="part", columns=["label"])
    assert columns == {"label": [None, 0, 1, 1], "part": ["test", "train", "train", "val"]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("metadata.csv", "file_name,n\nb/é.png,2\na/1.png,1\n".encode()),
        ("Metadata.CSV", "File Name;n\r\n./b/é.png;2\r\na\\1.png ;1\r\n".encode("utf-16")),
        (
            "metadata.jsonl",
            b'{"n": 2, "file_name": "b/\\u00e9.png"}\n{"file_name":"a/1.png","n":1}',
        ),
    ],
)
def test_metadata_adds_its_columns(name, content):
    put("a/1.png", unicodedata.normalize("NFD", "b/é.png"))
    put(name, content=content)
    assert converted(columns=["n", "label"]) == {"n": [1, 2], "label": [0, 1]}


def test_each_split_has_its_metadata(monkeypatch):
    monkeypatch.setattr(media, "BATCH_BYTES", 1)
    put("train/1.png", "train/2.png", "test/1.png")
    put("train/metadata.csv", content=b"file_name,label\n2.png,b\n1.png,a\n2.png,c\n")
    put("test/metadata.csv", content=b"file_name\n1.png\n")
    columns = converted(split_field="split")
    assert columns["label"] == [None, "a", "b", "c"]
    assert columns["image"] == [b"test/1.png", b"train/1.png", b"train/2.png", b"train/2.png"]


def test_a_file_without_a_row_gets_nulls():
    put("1.png", "2.png")
    put("metadata.csv", content=b"file_name,n\n2.png,5\n")
    with pytest.warns(UserWarning, match="no row describes '1.png'"):
        assert converted()["n"] == [None, 5]


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (b"file_name,n\n../secret.png,1\n", NotFoundError, "'../secret.png', which is not among"),
        (b"file_name,n\n1.png,1\n,2\n", SchemaError, "nothing for its file_name"),
        (b"file_name,path\n1.png,x\n", SchemaError, "'path' has the name of a field"),
        (b"name,n\n1.png,1\n", SchemaError, "no column 'file_name'"),
    ],
)
def test_metadata_that_does_not_fit(content, error, message):
    put("1.png", "../secret.png")
    put("metadata.csv", content=content)
    with pytest.raises(error, match=message):
        converted(source_format="images")
    assert not os.path.exists("out")


@pytest.mark.parametrize("name", ["labels.csv", "metadata.csv"])
def test_a_table_among_images_is_the_data(name):
    put("1.png", "_private.csv")
    put("2.png", content=b"version https://git-lfs.github.com/spec/v1\n")
    put(name, content=b"id,n\n1,2\n")
    with pytest.warns(UserWarning, match="only the CSV data.*source_format='images'"):
        assert converted() == {"id": [1], "n": [2]}


def test_images_and_sound_in_one_folder():
    put("cover.jpg", "1.mp3")
    with pytest.raises(UnsupportedError, match="both image and audio.*source_format="):
        converted()
    with pytest.warns(UserWarning, match="without 'cover.jpg'"):
        assert converted(source_format="audio")["path"] == ["1.mp3"]


def test_a_file_that_git_has_not_fetched():
    put("1.png", content=b"version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UnsupportedError, match="1.png: it is a Git LFS pointer"):
        converted()


def test_a_pattern_to_parquet_with_progress():
    put("a/1.png", "b/1.png", "b/2.jpg")
    reports = []
    snapshot.convert("in/*/*.png", "out.parquet", progress=lambda *report: reports.append(report))
    assert pq.read_table("out.parquet")["path"].to_pylist() == ["a/1.png", "b/1.png"]
    assert reports[-1] == (14, 14)
    assert converted("out.parquet")["label"] == [0, 1]
    assert class_names() == ["a", "b"]


def test_a_snapshot_may_be_named_after_its_codec():
    put("1.opus")
    snapshot.convert("in", "speech.opus")
    assert snapshot.open("speech.opus")[0]["audio"] == b"1.opus"
