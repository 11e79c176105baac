"""Lists the public names, parameters and flags of whichever `snapshot` this process has."""

import ast
import inspect
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import click
import numpy as np

import snapshot

# Programs get these from functions, and never construct them.
_ONLY_RETURNED = {"Snapshot", "Part"}
_INTERNAL = {f"Field.{name}" for name in ["origin", "item", "is_dense", "fixed_shape", "parts"]}
_PROTOCOLS = {
    *("__len__", "__iter__", "__getitem__", "__getitems__", "__enter__", "__exit__"),
    *("__array__", "__arrow_c_stream__", "_repr_html_"),
}


def public_names(scratch):
    """Each name, with its parameters if it can be called, and otherwise with None."""
    found = {name: getattr(snapshot, name) for name in snapshot.__all__}
    found |= {f"errors.{name}": getattr(snapshot.errors, name) for name in snapshot.errors.__all__}
    found |= dict.fromkeys(_ONLY_RETURNED & found.keys())
    for kind, value in _instances(scratch).items():
        for name in dir(value):
            if not name.startswith("_") or name in _PROTOCOLS:
                member = getattr(value, name)
                is_method = inspect.ismethod(member) and name not in _PROTOCOLS
                found[f"{kind}.{name}"] = member if is_method else None
    return {
        name: parameters(value) if callable(value) else None
        for name, value in found.items()
        if name not in _INTERNAL
    }


def parameters(function):
    """Without their annotations, which name private types."""
    found = inspect.signature(function).parameters.values()
    return [parameter.replace(annotation=parameter.empty) for parameter in found]


def _instances(scratch):
    with snapshot.Writer(scratch / "data") as writer:
        writer.write({"x": np.zeros(3)})
    snap = snapshot.open(scratch / "data")
    return {
        "Writer": writer,
        "Snapshot": snap,
        "Schema": snap.schema,
        "Field": snap.schema["x"],
        "Metadata": snap.metadata,
        "LazyTensor": snap.tensor(0, "x"),
        "Ragged": snapshot.Ragged([1], [[0, 1]]),
        "Sparse": snapshot.Sparse([[0]], [1], [1]),
        "Report": snapshot.validate(scratch / "data"),
        "Problem": snapshot.Problem("error", "bad"),
        "Recovery": snapshot.recover(scratch / "data", scratch / "saved"),
        "Cleanup": snapshot.gc(scratch / "data"),
        "Part": snapshot.write_part(scratch / "parts", [1], run="job", index=0),
        "DispatcherConfig": snapshot.DispatcherConfig(),
        "WorkerConfig": snapshot.WorkerConfig(),
    }


def error_bases():
    """Each error, paired with each class that catches it."""
    errors = [getattr(snapshot.errors, name) for name in snapshot.errors.__all__]
    return {(error.__name__, base.__name__) for error in errors for base in error.__mro__}


def ray_parameters():
    """Pairs of a function and a parameter, from the source, since importing it needs Ray."""
    module = ast.parse(Path(find_spec("snapshot.ray").origin).read_text())
    return {
        (node.name, parameter.arg)
        for node in module.body
        if isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
        for parameter in [*node.args.args, *node.args.kwonlyargs]
    }


def command_lines():
    """For each command, every flag as it would be typed, and the choices that they offer."""
    group = import_module("snapshot._cli").cli
    context = click.Context(group)
    found = {}
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        options = [option for option in command.params if isinstance(option, click.Option)]
        words = [
            word
            for option in options
            for flag in [*option.opts, *option.secondary_opts]
            for word in ([flag] if option.is_flag else [flag, "1"])
        ]
        choices = [choice for option in options for choice in getattr(option.type, "choices", ())]
        found[name] = words, choices
    return found
