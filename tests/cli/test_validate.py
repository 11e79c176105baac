import shutil

import snapshot


def test_a_valid_snapshot(run, data):
    result = run("validate", data)
    assert (result.status, result.out, result.err) == (0, f"{data} is valid: 20 records\n", "")
    found = run("validate", data, "--json").json
    assert (found["ok"], found["num_records"], found["problems"]) == (True, 20, [])


def test_damage_is_listed_with_its_place(run, data):
    (shard,) = data.glob("*/*.shard")
    shard.unlink()
    result = run("validate", data)
    assert result.status == 1
    assert result.out.startswith(f"error: {shard}, byte 0, records 0 to 19: the shard is missing")
    assert result.out.endswith("is not valid: 0 whole records, 1 error\n")
    result = run("validate", data, "--json")
    (problem,) = result.json["problems"]
    assert (result.status, result.json["ok"]) == (1, False)
    assert (problem["file"], problem["kind"]) == (str(shard), "CorruptError")
    assert problem["records"] == {"start": 0, "stop": 20}


def test_a_warning_alone_exits_0(run, data):
    (shard,) = data.glob("*/*.shard")
    shutil.copy(shard, shard.with_name("00000009.shard"))
    result = run("validate", data)
    assert result.status == 0
    assert result.out.startswith("warning: ")
    assert result.out.endswith("is valid: 20 records, 1 warning\n")


def test_what_a_tensorflow_folder_cannot_prove_is_said(run, tmp_path):
    snapshot.write(tmp_path / "s", range(3), format="tensorflow")
    unproven = snapshot.validate(tmp_path / "s").unproven
    lines = run("validate", tmp_path / "s").out.splitlines()
    assert unproven
    assert lines[:-1] == [f"not proven: {limit}" for limit in unproven]


def test_progress_shows_on_a_terminal(run, data, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    result = run("validate", data, "--json")
    assert "Validating" in result.err
    assert result.json["ok"]
