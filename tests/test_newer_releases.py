"""What a later release may store is refused by name, and never dropped or taken for damage."""

import shutil
from datetime import timedelta

import pytest

import snapshot
from snapshot._formats.native.write.shard_writer import ShardWriter
from snapshot.errors import UnsupportedError
from tests.forge import forge_batch, forge_metadata

RECORDS = [{"x": number} for number in range(5)]
UNKNOWN_FIELD = b"\xf8\x07\x01"  # number 127, with the value 1


@pytest.fixture
def path(tmp_path):
    snapshot.write(tmp_path / "data", RECORDS)
    return tmp_path / "data"


def files_of(path):
    return {file: file.read_bytes() for file in path.rglob("*") if file.is_file()}


def lose_metadata(path):
    for file in list(path.rglob("*.metadata")):
        file.unlink()


def test_an_unknown_feature_is_refused_at_open(path):
    forge_metadata(path, lambda record: record.manifest.required_features.append("encoding-next"))
    with pytest.raises(UnsupportedError, match="'encoding-next' needs a newer release"):
        snapshot.open(path)


@pytest.mark.parametrize("has_metadata", [True, False])
@pytest.mark.parametrize("member", ["encoding", "codec"])
def test_recover_refuses_an_unknown_encoding(path, tmp_path, member, has_metadata):
    forge_batch(path, lambda batch, _: setattr(batch.tensor_metadata[0].pages, member, "next"))
    assert [problem.kind for problem in snapshot.validate(path).problems] == [UnsupportedError]
    if not has_metadata:
        lose_metadata(path)
    with pytest.raises(UnsupportedError, match="'next' needs a newer release"):
        snapshot.recover(path, tmp_path / "saved")
    assert not (tmp_path / "saved").exists()


def test_a_shards_header_names_its_features_for_recovery(path, tmp_path, monkeypatch):
    def start_with_feature(name, output, header):
        header.required_features.append("next")
        return start(name, output, header)

    start = ShardWriter.start
    monkeypatch.setattr(ShardWriter, "start", start_with_feature)
    shutil.rmtree(path)
    snapshot.write(path, RECORDS)
    lose_metadata(path)
    with pytest.raises(UnsupportedError, match="feature 'next'"):
        snapshot.recover(path, tmp_path / "saved")


@pytest.mark.parametrize(
    "place",
    [
        lambda record: record,
        lambda record: record.manifest,
        lambda record: record.manifest.shards[0],
        lambda record: record.manifest.schema.nodes[1],
    ],
)
def test_an_append_never_drops_an_unknown_field(path, place):
    forge_metadata(path, lambda record: place(record).MergeFromString(UNKNOWN_FIELD))
    before = files_of(path)
    assert list(snapshot.open(path)) == RECORDS
    with pytest.raises(UnsupportedError, match="unknown fields"):
        snapshot.write(path, RECORDS, mode="append")
    assert files_of(path) == before
    part = snapshot.write_part(path, RECORDS, run="later", index=0)
    with pytest.raises(UnsupportedError, match="unknown fields"):
        snapshot.commit(path, [part], mode="append")


@pytest.mark.parametrize(
    "change",
    [
        lambda path: snapshot.write(path, RECORDS, mode="append"),
        lambda path: snapshot.write(path, RECORDS, mode="overwrite"),
        lambda path: snapshot.gc(path, older_than=timedelta(0)),
    ],
)
def test_an_unknown_writer_feature_leaves_a_snapshot_readable_but_unchanged(path, change):
    forge_metadata(path, lambda record: record.manifest.writer_features.append("tags"))
    before = files_of(path)
    assert list(snapshot.open(path)) == RECORDS
    with pytest.raises(UnsupportedError, match="feature 'tags'"):
        change(path)
    assert files_of(path) == before
