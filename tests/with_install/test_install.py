"""The package as users get it: installed outside the checkout, with no extras."""

import json
import subprocess
import sys

import pytest

from tests.examples import ROOT, code_in


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_library_and_the_command_work(tmp_path, origin):
    requirement = f"git+{ROOT.as_uri()}"
    if origin == "wheel":
        run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (requirement,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    python, command = tmp_path / "env/bin/python", tmp_path / "env/bin/snapshot"
    run(python, "-m", "pip", "install", "--quiet", requirement, cwd=tmp_path)
    assert list(tmp_path.glob("env/lib/*/site-packages/snapshot/py.typed"))

    run(python, "-c", code_in("README.md"), cwd=tmp_path)
    run(command, "convert", "train", "train.parquet", cwd=tmp_path)
    run(command, "convert", "train.parquet", "again", cwd=tmp_path)
    run(command, "preview", "again", "-o", "page.html", cwd=tmp_path)
    assert json.loads(run(command, "validate", "--json", "again", cwd=tmp_path))["ok"]
    heads = [run(command, "head", "--json", name, cwd=tmp_path) for name in ("train", "again")]
    assert heads[0] == heads[1]
    assert "label" in run(python, "-m", "snapshot", "info", "again", cwd=tmp_path)
