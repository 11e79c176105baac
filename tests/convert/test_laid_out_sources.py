"""What every conversion promises, for the sources that are laid out as folders."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

import snapshot
from snapshot._convert.formats import media
from tests.convert.test_webdataset import pack

SPLITS, NUMBERS = ("test", "train"), range(3)
EXPECTED = [{"cls": n, "split": split} for split in SPLITS for n in NUMBERS]
OPTIONS = {"columns": ["cls"], "split_field": "split"}


def images(folder):
    for n in NUMBERS:
        (folder / f"{n}.png").write_bytes(b"image")
    (folder / "metadata.csv").write_text("file_name,cls\n2.png,2\n1.png,1\n0.png,0\n")


def shards(folder):
    for n in NUMBERS:
        pack(folder / f"{n}.tar.gz", {f"{n}.cls": b"%d" % n}, "w:gz")


def hub(folder):
    features = {"cls": {"_type": "ClassLabel", "names": list("abc")}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    for n in NUMBERS:
        pq.write_table(pa.table({"cls": [n]}, metadata=metadata), folder / f"{n}.parquet")


@pytest.fixture(params=[images, shards, hub], autouse=True)
def _source(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(media, "BATCH_BYTES", 1)
    for split in SPLITS:
        (folder := Path("in", split)).mkdir(parents=True)
        request.param(folder)


def test_on_another_file_system(tmp_path):
    store = SubTreeFileSystem(str(tmp_path), LocalFileSystem())
    snapshot.convert("in", "out", filesystem=store, **OPTIONS)
    assert list(snapshot.open("out")) == EXPECTED


def test_an_interrupted_conversion_resumes():
    def interrupt(done, total):
        if done > 0.9 * total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        snapshot.convert("in", "out", resume=True, progress=interrupt, **OPTIONS)
    assert len(snapshot.open("out", allow_unfinalized=True)) > 0
    assert snapshot.convert("in", "out", resume=True, **OPTIONS) == len(EXPECTED)
    assert list(snapshot.open("out")) == EXPECTED
