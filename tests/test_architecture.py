"""Imports point one way, and heavy packages load only on use."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import snapshot

PACKAGE = Path(snapshot.__file__).parent
# From the top down. Names in one layer may import each other, unless `APART` lists them.
LAYERS = [
    ["__main__", "_cli"],
    ["__init__", "_old_pickles"],
    ["_convert", "_jobs", "ray"],
    ["_api"],
    ["_preview"],
    ["_display"],
    ["_views"],
    ["_arrow"],
    ["_formats"],
    ["_model"],
    ["_storage"],
    ["_progress", "_proto", "_text", "_threads", "errors"],
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
APART = {"snapshot._formats.native", "snapshot._formats.tensorflow"}
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if "_pb2" not in path.name)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer(parts):
    return DEPTH.get(parts[1], DEPTH["__init__"]) if parts[1:] else DEPTH["__init__"]


def test_imports_point_down():
    for path in MODULES:
        own = path.relative_to(PACKAGE.parent).with_suffix("").parts
        assert own[1] in DEPTH, f"{path} is in no layer"
        for name in imports(path):
            parts = name.split(".")
            if parts[0] == "snapshot":
                assert layer(parts) >= layer(own), f"{path} imports {name}"
                assert {".".join(own[:3]), ".".join(parts[:3])} != APART, f"{path} imports {name}"


def test_import_loads_nothing_heavy():
    heavy = {"click", "ml_dtypes", "pandas", "PIL", "pyarrow", "ray", "rich", "tensorflow", "torch"}
    script = "import sys, snapshot; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "snapshot" in loaded
    assert not heavy & set(loaded)


@pytest.mark.parametrize("name", snapshot.__all__)
def test_every_export_is_there_and_documented(name):
    assert getattr(snapshot, name).__doc__
