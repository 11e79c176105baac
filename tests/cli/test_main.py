"""What all commands share: help, exit statuses, errors, warnings and escaping."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest

import snapshot
from snapshot._cli import SUMMARIES

READERS = [["info"], ["head"], ["validate"], ["preview", "-o", "-"]]
COMMAND = [sys.executable, "-m", "snapshot"]


@pytest.mark.parametrize("name", SUMMARIES)
def test_every_command_is_listed_and_has_help(run, name):
    assert [name, *SUMMARIES[name].split()] in run("--help").rows
    result = run(name, "-h")
    assert result.status == 0
    assert result.out.startswith(f"Usage: snapshot {name} ")


def test_version(run):
    assert run("--version").out == f"snapshot {snapshot.__version__}\n"


def test_no_command_shows_help(run):
    result = run()
    assert (result.status, result.out) == (2, "")
    assert "Commands:" in result.err


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["inspect"], "No such command 'inspect'"),
        (["info"], "Missing argument 'PATH'"),
        (["info", "PATH", "--jsn"], "--json"),
        (["head", "PATH", "-n", "-1"], "snapshot head --help"),
        (["head", "PATH", "--cycle-length", "0"], "--cycle-length"),
        (["head", "PATH", "--columns", "lable"], "there is no field 'lable'; that level has 'im"),
        (["preview", "PATH"], "--output"),
    ],
)
def test_wrong_usage_exits_2(run, data, args, words):
    run(*[data if arg == "PATH" else arg for arg in args]).assert_fails(2, words)


@pytest.mark.parametrize("command", READERS)
def test_a_path_without_a_snapshot_exits_1(run, tmp_path, command):
    run(*command, tmp_path / "nothing").assert_fails(1, "there is no such folder")
    run(*command, tmp_path).assert_fails(1, "there is no snapshot here")
    (tmp_path / "file").touch()
    run(*command, tmp_path / "file").assert_fails(1, "this is a file")


def failing(monkeypatch, error):
    def fail(*args, **options):
        raise error

    monkeypatch.setattr(snapshot, "open", fail)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (snapshot.errors.SchemaError("also a ValueError"), "also a ValueError"),
        (PermissionError(13, "Permission denied", "x"), "x: Permission denied"),
        (MemoryError(), "out of memory"),
        (RuntimeError("two\nlines"), r"RuntimeError: two\nlines"),
    ],
)
def test_other_failures_exit_1(run, monkeypatch, error, words):
    failing(monkeypatch, error)
    run("head", "x").assert_fails(1, words)


def test_ctrl_c_is_quiet(run, monkeypatch):
    failing(monkeypatch, KeyboardInterrupt())
    result = run("head", "x")
    assert (result.status, result.out, result.err) == (130, "", "")


def test_a_warning_is_one_line_that_names_flags(run, data, monkeypatch):
    real = snapshot.open

    def warn_and_open(*args, **options):
        warnings.warn("pass drop_position=True or False\nnow", stacklevel=1)
        return real(*args, **options)

    monkeypatch.setattr(snapshot, "open", warn_and_open)
    result = run("head", data)
    assert result.status == 0
    assert result.err == "warning: pass --drop-position or --keep-position\\nnow\n"


@pytest.mark.skipif(os.name == "nt", reason="file names there hold no control characters")
@pytest.mark.parametrize("command", [["info"], ["head"], ["validate"], ["head", "--columns", "x"]])
def test_stored_text_stays_text(run, tmp_path, command):
    text = "[red]\x1b[2J\x9b\r\u202e"
    snapshot.write(tmp_path / text, [{text: text}], attrs={text: text}, graph_hash=text)
    result = run(*command, tmp_path / text)
    printed = result.out + result.err
    assert printed.replace("\n", "").isprintable()
    assert r"[red]\x1b[2J\x9b\r\u202e" in printed
    assert run(*command, "--json", tmp_path / text).out.replace("\n", "").isprintable()


def test_a_closed_pipe_is_quiet(tmp_path):
    snapshot.write(tmp_path / "s", [{"é": np.arange(100_000)}] * 3)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "head", "--json", tmp_path / "s"], **pipes) as process:
        assert process.stdout.readline().strip() == b"["
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


def test_text_that_the_terminal_cannot_encode_is_spelled_out(tmp_path):
    snapshot.write(tmp_path / "s", ["日"])
    environment = os.environ | {"PYTHONIOENCODING": "latin-1"}
    out = subprocess.check_output([*COMMAND, "head", tmp_path / "s"], env=environment)
    assert rb"'\u65e5'" in out


def test_help_and_info_import_little(data):
    program = """if True:
        import contextlib, sys
        from snapshot._cli import main
        for args in ["--help"], ["info", sys.argv[1]]:
            with contextlib.suppress(SystemExit):
                main(args)
            print(*sys.modules, file=sys.stderr)
    """
    done = subprocess.run([sys.executable, "-c", program, data], capture_output=True, text=True)
    for_help, for_info = (set(line.split()) for line in done.stderr.splitlines())
    assert not for_help & {f"snapshot._cli.{name}" for name in SUMMARIES}
    assert "snapshot._cli.info" in for_info
    assert not for_info & {"rich", "pandas", "PIL", "pyarrow.parquet", "snapshot._cli.convert"}
