"""Folders that TensorFlow 2.12 and 2.22 wrote give their expected values, structure and order."""

import tarfile

import pytest

from snapshot._formats.tensorflow.read import bulk_decoder, shards
from snapshot._formats.tensorflow.spec.cursor import Irregular
from tests.tensorflow.corpus import ARCHIVES, check_case


def case_names(path):
    with tarfile.open(path) as archive:
        return sorted(n.rpartition("/")[0] for n in archive.getnames() if "expected.json" in n)


CASES = [name for path in ARCHIVES for name in case_names(path)]


def test_both_releases_are_whole():
    assert len(CASES) == 122


@pytest.mark.parametrize("name", CASES)
def test_case(corpora, name):
    check_case(corpora / name)


@pytest.mark.parametrize(
    "name",
    ["save_dtypes_common", "save_dtypes_small", "save_ragged_dtypes", "save_ragged_kinds"],
)
def test_the_general_decoder_agrees_with_the_fast_one(corpora, monkeypatch, name):
    def decline(*_):
        raise Irregular(0)

    monkeypatch.setattr(bulk_decoder, "read_column", decline)
    check_case(corpora / "corpus-2.22" / name)


@pytest.mark.parametrize("window", [16, 150])
@pytest.mark.parametrize(
    "name",
    [
        "assembled_v0_snappy",
        "assembled_v1_snappy",
        "distributed_many_chunks",
        "save_checkpoint_resumed_gzip",
        "save_shards_uneven_gzip",
        "save_snappy_oversize_block",
        "snapshot_auto",
        "snapshot_shard_func_zlib",
    ],
)
def test_records_may_span_any_number_of_reads(corpora, monkeypatch, name, window):
    monkeypatch.setattr(shards, "BLOCK_BYTES", window)
    check_case(corpora / "corpus-2.22" / name)
