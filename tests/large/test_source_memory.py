"""Folders of files are converted in a bounded heap."""

import io
import json
import os
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import snapshot
from tests.large.heap import MIB, peak_heap

BOUND = 300 * MIB
COUNT, IMAGE = 5_000, os.urandom(200_000)  # 1 GB


def images(folder):
    with (folder / "metadata.jsonl").open("w") as metadata:
        for n in reversed(range(COUNT)):
            (folder / f"{n}.jpg").write_bytes(IMAGE)
            print(json.dumps({"file_name": f"{n}.jpg", "text": "x" * 80_000}), file=metadata)


def shard(folder):
    with tarfile.open(folder / "0.tar.gz", "w:gz", compresslevel=0) as archive:
        for n in range(COUNT):
            member = tarfile.TarInfo(f"{n}.jpg")
            member.size = len(IMAGE)
            archive.addfile(member, io.BytesIO(IMAGE))


def rows_of_paths(folder):
    (folder / "_.jpg").write_bytes(IMAGE)
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    metadata = {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})}
    table = pa.table({"image": pa.array([{"path": "_.jpg"}] * COUNT, kind)}, metadata=metadata)
    pq.write_table(table, folder / "0.parquet")


def convert(path):
    yield
    assert snapshot.convert(path / "in", path / "out") == COUNT


@pytest.mark.parametrize("lay_out", [images, shard, rows_of_paths])
def test_the_heap_stays_bounded(scratch, lay_out):
    (scratch / "in").mkdir()
    lay_out(scratch / "in")
    _, peak = peak_heap(convert, scratch)
    print(f"{lay_out.__name__}: {peak // MIB} MiB")
    assert peak < BOUND
