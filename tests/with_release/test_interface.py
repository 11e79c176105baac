"""Every public name, parameter and flag of a release is still accepted."""

import subprocess
import sys
from inspect import Parameter, Signature

import pytest

import snapshot
from tests.golden import numbered
from tests.support import assert_same
from tests.with_release import surface
from tests.with_release.releases import REPOSITORY
from tests.with_release.support import assert_holds

RECORDS = numbered(0, 3)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@pytest.fixture(scope="module")
def released(release, tmp_path_factory):
    return release.run(surface.public_names, tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    return surface.public_names(tmp_path_factory.mktemp("current"))


def test_every_name_is_still_there(released, current):
    assert {"open", "Snapshot.batches", "LazyTensor.shape", "errors.LimitError"} <= released.keys()
    assert released.keys() - current.keys() == set()


def test_every_call_still_binds(released, current):
    broken = {
        name: reason
        for name, parameters in released.items()
        if parameters is not None and (reason := why_not_accepted(parameters, current[name]))
    }
    assert broken == {}


def why_not_accepted(old, new):
    named = [p for p in old if p.kind not in VARIADIC]
    positional = [p.name for p in named if p.kind is not Parameter.KEYWORD_ONLY]
    if [p.name for p in new[: len(positional)]] != positional:
        return f"it no longer starts with {positional}"
    if {p.kind for p in old if p.kind is Parameter.VAR_POSITIONAL} - {p.kind for p in new}:
        return "it no longer takes any number of arguments"
    try:
        Signature(new).bind(**{p.name: None for p in named})
        Signature(new).bind(**{p.name: None for p in named if p.default is p.empty})
        Signature(new).bind_partial(*positional)
    except TypeError as error:
        return str(error)
    return None


@pytest.fixture
def defaults(released):
    """Gives a function's optional arguments, as the release would fill them in."""

    def of(name, without=()):
        optional = [p for p in released[name] if p.default is not p.empty]
        return {p.name: p.default for p in optional if p.name not in without}

    return of


# Any keyword binds to `**options`, so only a real call shows that it is accepted.


def test_the_options_of_writing_and_opening(path, defaults):
    with snapshot.Writer(path / "first", **defaults("Writer")) as writer:
        writer.write(RECORDS[0])
    snapshot.write(path / "second", RECORDS, **defaults("Writer"))
    assert_same(list(snapshot.open(path / "second", **defaults("open"))), RECORDS)
    assert snapshot.validate(path / "first", **defaults("validate")).ok
    assert snapshot.gc(path / "first", **defaults("gc")).removed == {}


def test_the_options_of_parts(path, defaults):
    part = snapshot.write_part(path, RECORDS, run="job", index=0, **defaults("write_part"))
    snapshot.commit(path, [part], **defaults("commit"))
    assert_holds(path, RECORDS)


def test_the_options_of_build(path, defaults):
    snapshot.build(path, list, [RECORDS], **defaults("build"))
    assert_holds(path, RECORDS)


def test_the_options_of_cache(path, defaults):
    options = defaults("Writer", without=["mode", "format", "resume", "graph_hash"])
    options |= defaults("cache") | {"key": "v1"}
    with snapshot.cache(path, lambda: RECORDS, **options) as snap:
        assert_same(list(snap), RECORDS)


@pytest.mark.parametrize("name", ["recover", "convert"])
def test_the_options_of_copying(path, defaults, name):
    snapshot.write(path / "source", RECORDS)
    options = defaults("Writer") | defaults(name)
    getattr(snapshot, name)(path / "source", path / "target", **options)
    assert_holds(path / "target", RECORDS)


def test_the_options_of_converting_a_tensorflow_folder(path):
    snapshot.write(path / "source", RECORDS, format="tensorflow")
    assert snapshot.convert(path / "source", path / "new", drop_position=False, cycle_length=1) == 3


def test_the_options_of_converting_text(tmp_path, path):
    source = tmp_path / "source.csv"
    source.write_text("title\nid;price;day\n7;1,5;02/03/2001\n8;?;04/03/2001\n", "latin-1")
    snapshot.convert(
        source,
        path,
        encoding="latin-1",
        text_columns=["id"],
        delimiter=";",
        header_line=2,
        quoting=False,
        decimal=",",
        date_format="%d/%m/%Y",
        null_values=["?"],
    )
    found = [(record["id"], record["price"], str(record["day"])) for record in snapshot.open(path)]
    assert found == [("7", 1.5, "2001-03-02"), ("8", None, "2001-03-04")]


@pytest.mark.parametrize("listing", [surface.error_bases, surface.ray_parameters])
def test_nothing_else_is_gone(release, listing):
    released = release.run(listing)
    assert released
    assert released - listing() == set()


def test_every_flag_is_still_accepted(release):
    commands = release.run(surface.command_lines)
    assert "--allow-unfinalized" in commands["head"][0]
    for command, (words, choices) in commands.items():
        # An unknown flag is refused before `--help` takes effect.
        output = run_command(command, *words, "--help")
        assert [choice for choice in choices if choice not in output] == []
    assert snapshot.__version__ in run_command("--version")
    assert "Usage" in run_command("-h")


def run_command(*words):
    command = [sys.executable, "-m", "snapshot", *words]
    result = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout
