import pytest

import snapshot


@pytest.fixture
def edited(data):
    with snapshot.edit(data, message="drop \x1b[31mthree") as edit:
        edit.delete([0, 1, 2])
    return data


def test_log_lists_the_revisions_and_their_tags(run, edited):
    assert run("tag", edited, "v1", "--revision", 1).out == "Tagged revision 1 as v1\n"
    result = run("log", edited)
    assert [[row[0], *row[4:6]] for row in result.rows[1:]] == [
        ["1", "create", "20"],
        ["2", "delete", "17"],
    ]
    assert (result.rows[1][-1], "\x1b" in result.out) == ("v1", False)
    listed = run("log", edited, "--json").json
    assert [(found["number"], found["tags"]) for found in listed] == [(1, ["v1"]), (2, [])]
    assert run("tag", edited, "v1", "--delete").status == 0
    run("tag", edited, "v1", "--delete").assert_fails(1, "there is no tag 'v1'")
    run("tag", edited, "7").assert_fails(2, "would pass for a revision's number")


@pytest.mark.parametrize("revision", ["1", "v1"])
def test_every_command_that_reads_takes_a_revision(run, edited, tmp_path, revision):
    snapshot.tag(edited, "v1", 1)
    old = ["--revision", revision]
    assert run("info", edited, "--json", *old).json["num_records"] == 20
    assert run("head", edited, "--json", *old).json[0]["label"] == 0
    assert run("validate", edited, "--json", *old).json["num_records"] == 20
    assert run("convert", edited, tmp_path / "old", "--json", *old).json["num_records"] == 20
    assert (
        snapshot.open(edited, revision=1).metadata.run_id
        in run("preview", edited, "-o", "-", *old).out
    )
    run("head", edited, "--revision", 3).assert_fails(1, "there is no revision 3")


def test_info_counts_deleted_records_until_a_compaction(run, edited):
    assert ["deleted", "3", "records,"] in [row[:3] for row in run("info", edited).rows]
    assert run("compact", edited).out.startswith("Compacted ")
    assert run("compact", edited).out == "Nothing to compact\n"
    found = run("info", edited, "--json").json
    assert (found["revision"], found["num_records"], found["num_deleted"]) == (3, 17, 0)


def test_restore_makes_a_new_revision(run, edited):
    assert run("restore", edited, 1).out == "Restored 1 as revision 3, with 20 records\n"
    assert snapshot.history(edited)[-1].message == "back to 1"
    run("gc", edited, "--older-than", 0)
    run("restore", edited, 2).assert_fails(1, "removed by gc")
    assert len(snapshot.open(edited)) == 20
