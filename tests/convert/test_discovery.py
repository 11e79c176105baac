"""Which files a source stands for. Each message's advice is followed, to see that it works."""

import json
import os
import re
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import snapshot
from snapshot._cli import cli
from snapshot.errors import NotFoundError, UnsupportedError

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CACHED = "cache-96b84fcf64667fb9.arrow"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def put(path, content=b""):
    os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
    with open(path, "wb") as file:
        file.write(content)


def save(*paths):
    """Files of one record each, which holds the file's path."""
    for path in paths:
        table, sink = pa.table({"from": [path]}), pa.BufferOutputStream()
        if path.endswith(".parquet"):
            pq.write_table(table, sink)
        elif path.endswith(".arrow"):
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_table(table)
        else:
            sink.write(json.dumps({"from": path}).encode())
        put(path, sink.getvalue())
    return list(paths)


def files_read(source, **options):
    snapshot.convert(source, "out", mode="overwrite", **options)
    return snapshot.open("out").to_arrow()["from"].to_pylist()


def save_hugging_face(*shards):
    put("in/dataset_info.json", b"{}")
    put("in/state.json", json.dumps({"_data_files": [{"filename": s} for s in shards]}).encode())
    return save(*(f"in/{shard}" for shard in shards))


def test_hugging_face_caches_and_stale_shards_are_not_data():
    save("in/data-00000-of-00002.arrow", f"in/{CACHED}")
    data = save_hugging_face("data-00000-of-00001.arrow")
    assert files_read("in") == files_read("in/**") == data
    with pytest.warns(UserWarning, match=f"reading '{CACHED}', which Hugging Face"):
        assert len(files_read("in/*[9,1].arrow")) == 2


def test_a_hugging_face_download_has_no_list_of_shards():
    put("in/dataset_info.json", b"{}")
    data, _ = save("in/x.arrow", f"in/{CACHED}")
    assert files_read("in") == [data]


def test_a_shard_that_hugging_face_lists_is_missing():
    kept, lost = save_hugging_face("a.arrow", "b.arrow")
    os.remove(lost)
    with pytest.raises(NotFoundError, match="b.arrow: this shard is missing.*with a pattern"):
        files_read("in")
    assert files_read("in/*.arrow") == [kept]


@pytest.mark.parametrize("marker", ["zarr.json", ".zgroup", ".zarray"])
def test_a_zarr_store_among_other_files_is_left_out(marker):
    put(f"in/{marker}", b'{"zarr_format": 3}')
    data = save("a.jsonl")
    with pytest.warns(UserWarning, match="in: leaving out this folder"):
        assert files_read(".") == data


@pytest.mark.parametrize(
    "log",
    [
        "_delta_log/00000000000000000000.json",
        ".hoodie/hoodie.properties",
        "metadata/v2.metadata.json",
        "metadata/00001-5f2f8166-244c-4eae-ac36-384ecdec81fc.metadata.json",
    ],
)
def test_the_files_of_a_table_with_a_log_may_be_stale(log):
    put(f"in/{log}", b"{}")
    data = save("in/data/day=1/a.parquet", "in/data/day=1/b.parquet")
    with pytest.raises(UnsupportedError, match="only its log knows") as refusal:
        files_read("in")
    for source in refusal.value.reason.split()[-1], "in/data", "in/data/day=1/*":
        with pytest.warns(UserWarning, match="deleted and replaced rows are read too"):
            assert files_read(source) == data


@pytest.mark.parametrize("log", ["_spark_metadata/0", "_temporary/0/a.parquet", "_committed_12"])
def test_the_log_of_a_job_is_not_passed_over_in_silence(log):
    put(f"in/{log}")
    data = save("in/a.parquet")
    with pytest.warns(UserWarning, match="unfinished or stale.*list of files"):
        assert files_read("in") == data
    assert files_read(data) == data


@pytest.mark.parametrize(
    "name", [".ipynb_checkpoints/a.jsonl", "._day=1", ".staging=1/a.jsonl", "dataset_infos.json"]
)
def test_what_tools_leave_behind_is_skipped(name):
    data, _ = save("in/a.jsonl", f"in/{name}")
    assert files_read("in") == [data]


@pytest.mark.parametrize("data", ["in/a.jsonl", "in/a.json"])
@pytest.mark.parametrize("name", ["metadata.json", "a.schema.json", "checkpoint-5/config.json"])
def test_a_sidecar_is_not_records(data, name):
    both = save(data, f"in/{name}")
    with pytest.warns(UserWarning, match=f"without '{os.path.basename(name)}'"):
        assert files_read("in") == [data]
    assert files_read(both) == both


def test_records_under_the_name_of_a_sidecar_are_read():
    [data] = save("in/a.json")
    put("in/metadata.json", b'[{"from": "b"}, {"from": "c"}]')
    assert files_read("in") == [data, "b", "c"]


def test_json_beside_json_lines_may_be_a_sidecar():
    both = save("in/a.jsonl", "in/labels.json")
    with pytest.warns(UserWarning, match="reading 'labels.json' as records too"):
        assert files_read("in") == both
    assert files_read("in/*.jsonl") == both[:1]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        ("a.parquet", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("a.parquet", b"PARE" + bytes(20) + b"PARE", "encrypted"),
        ("a.feather", b"FEA1" + bytes(20) + b"FEA1", "Feather 1"),
        ("a.npz", b"PK\x05\x06" + bytes(18), "no arrays"),
        ("a.xlsx", b"PK\x03\x04", "source_format=.* one of .*parquet, arrow[a-z0-9, ]*$"),
    ],
)
def test_an_intact_file_of_another_format_is_not_called_corrupt(name, content, message):
    put(name, content)
    with pytest.raises(UnsupportedError, match=message):
        files_read(name)


@pytest.mark.parametrize("name", ["a.zarr", "a.lance/", "a.safetensors", "a.PT", "a.sqlite"])
def test_a_target_named_like_another_format_is_refused(name):
    [source] = save("a.parquet")
    with pytest.raises(ValueError, match="cannot write a file like.*format="):
        snapshot.convert(source, name)
    assert os.listdir() == [source]
    assert snapshot.convert(source, name, format="snapshot") == 1


@pytest.mark.parametrize(
    "form",
    [
        "in/{}-00000-of-00001.parquet",
        "in/{}/data-00000-of-00001.arrow",
        "in/Split-{}/a.jsonl",
        "in/en/2024_{}.jsonl",
    ],
)
def test_splits_are_joined_with_a_warning(form):
    test, train = save(form.format("test"), form.format("train"))
    with pytest.warns(
        UserWarning, match="joining the splits test, train.*split='train'.*split_field"
    ):
        assert files_read("in") == [test, train]
    assert files_read("in", split="train") == [train]
    with pytest.warns(UserWarning, match="joining the splits.*--split"):
        files_read("in/*")
    assert files_read([train, test]) == [train, test]


def test_splits_may_have_any_names():
    save("in/clean-00000-of-00001.parquet", "in/other-00000-of-00001.parquet")
    save("dict/clean/data.arrow", "dict/other/data.arrow")
    put("dict/dataset_dict.json", b"{}")
    for source in "in", "dict":
        with pytest.warns(UserWarning, match="joining the splits clean, other"):
            files_read(source)
        assert len(files_read(source, split="clean")) == 1


@pytest.mark.parametrize(
    "names",
    [
        ["latest.parquet", "train.parquet"],
        ["split=test/a.parquet", "split=train/a.parquet"],
        ["part-02.parquet", "part-10.parquet"],
        ["10a7.parquet", "9f3c.parquet"],
    ],
)
def test_ordinary_names_give_no_warning(names):
    assert save(*(f"in/{name}" for name in names)) == files_read("in")


def test_two_runs_of_a_job_have_left_their_shards():
    new, *old = save(*(f"in/a-0000{n}-of-0000{of}.jsonl" for n, of in [(0, 1), (0, 2), (1, 2)]))
    with pytest.warns(UserWarning, match="two series of shards") as caught:
        assert len(files_read("in")) == 3
    first, _, second = str(caught[0].message).split()[-3:]
    assert (files_read(first), files_read(second)) == ([new], old)


@pytest.mark.parametrize("form", ["in/part-{}.parquet", "in/month={}/a.parquet"])
def test_numbers_in_text_order_give_a_warning(form):
    two, ten = save(form.format(2), form.format(10))
    with pytest.warns(UserWarning, match="10.*' comes before '.*2.*a list of files"):
        assert files_read("in") == [ten, two]
    assert files_read([two, ten]) == [two, ten]


def test_a_list_keeps_the_partitions_that_tell_its_files_apart():
    snapshot.convert(save("k=0/month=2/a.parquet", "k=0/month=1/a.parquet"), "out")
    assert snapshot.open("out").to_arrow().drop_columns("from").to_pydict() == {"month": [2, 1]}


@pytest.mark.parametrize("name", ["out", "out.jsonl"])
@pytest.mark.parametrize(("source", "parent"), [("in", "alias"), ("alias", "in")])
def test_a_target_inside_the_source_is_known_through_a_link(source, parent, name):
    save("in/a.jsonl")
    os.symlink("in", "alias")
    for _ in range(2):
        assert snapshot.convert(source, f"{parent}/{name}", mode="overwrite") == 1


def test_the_command_takes_several_files():
    paths = save("b.parquet", "a.parquet")
    result = CliRunner().invoke(cli, ["convert", *paths, "out", "--columns", "from", "--json"])
    assert json.loads(result.stdout) == {"source": paths, "target": "out", "num_records": 2}
    assert [record["from"] for record in snapshot.open("out")] == paths


def test_the_pattern_that_picks_one_kind_works_in_folders():
    data, _ = save("in/x/a.parquet", "in/x/a.arrow")
    with pytest.raises(UnsupportedError, match="both Parquet and Arrow") as refusal:
        files_read("in")
    assert files_read("in/" + re.findall("'(.*)'", refusal.value.reason)[0]) == [data]


@pytest.mark.parametrize(
    ("source", "target", "options", "error", "message"),
    [
        ([], "out", {}, ValueError, "empty list"),
        (["a.parquet", "a.jsonl"], "out", {}, UnsupportedError, "a.jsonl: .*before it are Parquet"),
        (["a.parquet", "nope"], "out", {}, NotFoundError, "nope: there is no such file"),
        (["a.parquet", "."], "out", {}, UnsupportedError, "must each be a file"),
        ([{"a": 1}], "out", {}, TypeError, "each file of source is a path, not dict"),
        ({"a": [1]}, "out", {}, TypeError, "use snapshot.write"),
        ("", "out", {}, ValueError, "source is an empty path"),
        ("a.parquet", "", {}, ValueError, "target is an empty path"),
        ("a.parquet", None, {}, TypeError, "target is a path"),
        ("a.parquet", "out", {"progress": True}, TypeError, "progress is a function"),
        ("a.parquet", "out", {"columns": 1}, TypeError, "columns is a list"),
        ("a.parquet", "out.arrow", {"attrs": 1}, TypeError, "attrs is a dict"),
    ],
)
def test_bad_arguments(source, target, options, error, message):
    before = save("a.jsonl", "a.parquet")
    with pytest.raises(error, match=message):
        snapshot.convert(source, target, **options)
    assert sorted(os.listdir()) == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("extension", [".parquet", ".arrow", ".jsonl"])
def test_a_name_that_is_not_utf8(extension):
    data = save("a.parquet")
    snapshot.convert(data, "\udcff" + extension)
    assert files_read("\udcff" + extension) == data
