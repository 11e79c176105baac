"""The commands on folders that TensorFlow wrote."""

import tarfile

import pytest

import snapshot
from tests.tensorflow.corpus import ARCHIVES


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    with tarfile.open(max(ARCHIVES)) as archive:
        archive.extractall(folder, filter="data")
    (release,) = folder.iterdir()
    return lambda name: release / name / "data"


def test_the_position_column(run, case):
    path = case("snapshot_none")
    unasked = run("head", path, "--json")
    (warning,) = unasked.err.splitlines()
    assert warning.startswith("warning: ")
    assert "--drop-position or --keep-position" in warning
    dropped, kept = (run("head", path, "--json", f"--{verb}-position") for verb in ("drop", "keep"))
    assert dropped.err == kept.err == ""
    assert dropped.json == unasked.json
    assert kept.json == [[position, *record] for position, record in enumerate(dropped.json)]
    assert len(run("info", path, "--json", "--keep-position").json["fields"]) == len(kept.json[0])


def test_cycle_length(run, tmp_path, case):
    path = case("save_shards_even")
    with snapshot.open(path, cycle_length=1) as snap:
        snapshot.write(tmp_path / "s", iter(snap), schema=snap.schema)
    in_turn = run("head", path, "--json", "--cycle-length", 1).json
    assert in_turn == run("head", tmp_path / "s", "--json").json
    assert in_turn != run("head", path, "--json").json


def test_an_unfinalized_folder(run, case):
    result = run("info", case("save_unfinalized"))
    result.assert_fails(1, "not finalized")
    assert "written so far" in result.out


@pytest.mark.parametrize(
    "name",
    ["save_none_leaves", "save_ragged_kinds", "save_sparse_dtypes", "save_shapes", "legacy_gzip"],
)
@pytest.mark.parametrize("command", [["info"], ["head"], ["head", "--json"], ["preview", "-o-"]])
def test_every_command_reads_it(run, case, name, command):
    result = run(*command, case(name))
    assert (result.status, result.err) == (0, "")
    assert result.out
