"""Imports point one way, and heavy packages load only on use."""

import ast
import inspect
import re
import subprocess
import sys
from collections import defaultdict
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest

import snapshot
from snapshot._api.options import OpenOptions, WriterOptions

PACKAGE = Path(snapshot.__file__).parent
# From the top down. Names in one layer may import each other, unless `APART` lists them.
LAYERS = [
    ["__main__", "_cli"],
    ["__init__", "_old_pickles"],
    ["_convert", "_jobs", "ray", "torch"],
    ["_torch"],
    ["_api"],
    ["_preview"],
    ["_display"],
    ["_views"],
    ["_arrow"],
    ["_formats"],
    ["_model"],
    ["_storage"],
    ["_cached", "_progress", "_proto", "_text", "_threads", "errors"],
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
APART = {"snapshot._formats.native", "snapshot._formats.tensorflow"}
MODULES = sorted(path for path in PACKAGE.rglob("*.py") if "_pb2" not in path.name)


@cache
def nodes_of(path):
    return list(ast.walk(ast.parse(path.read_text())))


def imports(path):
    for node in nodes_of(path):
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


def test_each_format_has_one_door():
    for path in MODULES:
        own = ".".join(path.relative_to(PACKAGE.parent).parts[:3])
        for name in imports(path):
            package, *inside = name.rsplit(".", max(name.count(".") - 2, 0))
            if package in APART - {own} and inside:
                assert inside[0] in import_module(package).__all__, f"{path} imports {name}"


def private_names(path):
    """The names with an underscore that a module defines or assigns."""
    for node in nodes_of(path):
        if isinstance(node, ast.FunctionDef):
            yield node.name
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            yield getattr(node, "attr", getattr(node, "id", ""))


def test_no_package_touches_the_private_attributes_of_another():
    owners = defaultdict(set)
    for path in MODULES:
        for name in private_names(path):
            owners[name].add(path.parent)
    for path in MODULES:
        for node in nodes_of(path):
            if isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr):
                is_ours = node.attr in owners and node.attr != "_replace"  # a named tuple's
                assert not is_ours or path.parent in owners[node.attr], f"{path}: {node.attr}"


def test_the_typed_options_are_those_of_the_calls():
    def keywords(function):
        return set(inspect.signature(function).parameters) - {"path"}

    assert WriterOptions.__optional_keys__ == keywords(snapshot.Writer)
    assert OpenOptions.__optional_keys__ | {"threads"} == keywords(snapshot.open)


def test_import_loads_nothing_heavy():
    heavy = {"click", "ml_dtypes", "pandas", "PIL", "pyarrow", "ray", "rich", "tensorflow", "torch"}
    script = "import sys, snapshot; snapshot.open, snapshot.write; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "snapshot" in loaded
    assert not heavy & set(loaded)


@pytest.mark.parametrize("name", snapshot.__all__)
def test_every_export_is_there_and_documented(name):
    assert getattr(snapshot, name).__doc__
