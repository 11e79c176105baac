"""The public API and the command line, on a real S3 server."""

import subprocess
import sys
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow.fs import FileSelector, SubTreeFileSystem

import snapshot
from snapshot.errors import ExistsError, NotFoundError, UnfinalizedError
from tests.support import assert_same
from tests.with_store.server import SECRET_KEY

SMALL = {"max_batch_bytes": 30_000, "max_shard_bytes": 100_000}
RECORDS = [
    {"id": np.int64(n), "text": f"record {n}", "x": np.random.default_rng(n).random(n % 90)}
    for n in range(1000)
]


def read(path, **options):
    with snapshot.open(path, **options) as snap:
        return list(snap)


def shards(s3, path):
    found = s3.get_file_info(FileSelector(path, recursive=True))
    return sorted(info.path for info in found if info.is_file and info.extension == "shard")


def test_write_validate_and_shuffle(s3, path, tmp_path):
    snapshot.write(path, RECORDS, filesystem=s3, **SMALL)
    snapshot.write(tmp_path, RECORDS, **SMALL)
    assert len(shards(s3, path)) > 2
    assert not snapshot.validate(path, filesystem=s3).problems
    assert_same(read(path, filesystem=s3), RECORDS)
    for shuffle in (True, "block"):
        remote, local = (
            [batch["id"] for batch in snap.batches(100, shuffle=shuffle, seed=3)]
            for snap in (snapshot.open(path, filesystem=s3), snapshot.open(tmp_path))
        )
        assert_same(remote, local)
        order = np.concatenate(remote).tolist()
        assert order != sorted(order) == list(range(len(RECORDS)))


def test_modes(s3, path):
    with pytest.raises(NotFoundError, match=f"s3://{path}"):
        snapshot.open(path, filesystem=s3)
    snapshot.write(path, [1, 2], filesystem=s3)
    with pytest.raises(ExistsError):
        snapshot.write(path, [3], filesystem=s3)
    snapshot.write(path, [3], mode="overwrite", filesystem=s3)
    assert len(shards(s3, path)) == 2
    snapshot.gc(path, older_than=timedelta(0), filesystem=s3)
    assert len(shards(s3, path)) == 1
    assert read(path, filesystem=s3) == [3]


def test_a_killed_writer_resumes(url_of, path):
    script = """
import os, sys, snapshot
writer = snapshot.Writer(sys.argv[1], resume=True)
for number in range(100):
    writer.write(number)
    if number == 59:
        writer.checkpoint()
os._exit(9)
"""
    url = url_of(path)
    assert subprocess.run([sys.executable, "-c", script, url]).returncode == 9
    with pytest.raises(UnfinalizedError):
        snapshot.open(url)
    assert read(url, allow_unfinalized=True) == list(range(60))
    with snapshot.Writer(url, resume=True) as writer:
        assert writer.num_resumed == 60
        writer.write_batch(np.arange(60, 100))
    assert read(url) == list(range(100))
    assert not snapshot.validate(url).problems


def test_every_way_to_name_a_place(s3, url_of, path):
    path += "/é #1"
    snapshot.write(url_of(f"{path}/"), [1])
    bucket, _, key = path.partition("/")
    for place, filesystem in [
        (url_of(path), None),
        (path, s3),
        (f"s3://{path}", s3),
        (key, SubTreeFileSystem(bucket, s3)),
    ]:
        with snapshot.open(place, filesystem=filesystem) as snap:
            assert list(snap) == [1]
            assert f"s3://{path}" in repr(snap) and SECRET_KEY not in repr(snap)


@pytest.mark.parametrize("command", ["info", "head", "validate", "gc"])
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_commands_take_urls_and_show_no_secret(url_of, path, capsys, command, flags):
    from snapshot._cli import main

    snapshot.write(url_of(path), RECORDS[:3])
    for place, status in [(path, 0), (f"{path}/missing", 1)]:
        with pytest.raises(SystemExit) as stopped:
            main([command, url_of(place), *flags])
        output = "".join(capsys.readouterr())
        assert (stopped.value.code or 0) == status, output
        assert output and SECRET_KEY not in output


def test_damage_is_found_and_the_rest_recovered(s3, path):
    snapshot.write(f"{path}/a", RECORDS, filesystem=s3, **SMALL)
    shard = shards(s3, path)[1]
    data = bytearray(s3.open_input_file(shard).read())
    data[len(data) // 2] ^= 1
    with s3.open_output_stream(shard) as stream:
        stream.write(data)
    (problem,) = snapshot.validate(f"{path}/a", filesystem=s3).problems
    assert problem.file == f"s3://{shard}"
    snapshot.recover(f"{path}/a", f"{path}/b", filesystem=s3)
    kept = [record for record in RECORDS if int(record["id"]) not in problem.records]
    assert 0 < len(RECORDS) - len(kept) < 200
    assert_same(read(f"{path}/b", filesystem=s3), kept)


def test_convert_to_within_and_from_the_store(url_of, path, tmp_path):
    table = pa.table({"id": range(500), "text": [f"row {n}" for n in range(500)]})
    pq.write_table(table, tmp_path / "in.parquet")
    source = tmp_path / "in.parquet"
    for name in ("native", "a.parquet", "a.jsonl.gz", "a.arrow"):
        snapshot.convert(source, source := url_of(f"{path}/{name}"))
    snapshot.convert(url_of(f"{path}/*.arrow"), tmp_path / "out")
    assert snapshot.open(tmp_path / "out").to_arrow().to_pydict() == table.to_pydict()


def test_parts_and_a_commit(s3, path):
    def write_part(index):
        records = RECORDS[500 * index : 500 * (index + 1)]
        return snapshot.write_part(path, records, run="job", index=index, filesystem=s3)

    parts = [write_part(1), write_part(0)]
    write_part(0)  # a second attempt, which does not count
    snapshot.commit(path, parts, filesystem=s3)
    assert_same(read(path, filesystem=s3), RECORDS)


def test_build(url_of, path):
    url = url_of(path)
    snapshot.build(url, lambda n: range(n, n + 10), [0, 10, 20], num_workers=2, progress=False)
    assert read(url) == list(range(30))


def test_cache(s3, path):
    assert list(snapshot.cache(path, lambda: [1, 2], key="v1", filesystem=s3)) == [1, 2]
    assert list(snapshot.cache(path, pytest.fail, key="v1", filesystem=s3)) == [1, 2]


@pytest.mark.parametrize("compression", ["none", "gzip", "snappy"])
def test_tensorflow_s_format(s3, path, compression):
    records = [(record["id"], record["x"]) for record in RECORDS]
    options = {"format": "tensorflow", "compression": compression, "filesystem": s3}
    snapshot.write(path, [], schema=pa.schema({"id": pa.int64()}), **options)
    assert read(path, filesystem=s3) == []
    for expected in (records[:5], records):
        snapshot.write(path, expected, mode="overwrite", **options)
        assert_same(read(path, filesystem=s3), expected)
    assert not snapshot.validate(path, filesystem=s3).problems
