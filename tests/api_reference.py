"""Makes docs/api.md from the docstrings: `python -m tests.api_reference`."""

import ast
import inspect
import re
import textwrap
from importlib import import_module
from pathlib import Path

import snapshot

PACKAGE = Path(snapshot.__file__).parent
PAGE = PACKAGE.parent / "docs" / "api.md"
# These import heavy packages, so their source is read without running it.
ADAPTERS = ["ray", "torch"]
INTRODUCTION = """\
# API reference

Every public name of the library. The [guide](guide.md) shows them at work, and the
[glossary](glossary.md) defines the terms. A `Location` is a path, as a `str` or a `pathlib.Path`,
or a URL. A field is named by a `Key`, which is its name or its position in a tuple, or by a `Path`,
which is a tuple of keys.

This page is made from the docstrings. To change it, edit those and run
`python -m tests.api_reference`.
"""
_LINE_CHARACTERS = 96


def definitions(file):
    return {node.name: node for node in ast.parse(file.read_text()).body if hasattr(node, "name")}


def definition_of(value):
    return definitions(Path(inspect.getsourcefile(value)))[value.__name__]


def signature(name, function):
    parameters = ast.unparse(function.args)
    parameters = re.sub(r"^(self|cls)\b(, )?", "", parameters)
    parameters = re.sub(r"\*\*options: Unpack\[\w+\]", "**options", parameters)
    returns = "" if function.name == "__init__" else f" -> {ast.unparse(function.returns)}"
    text = re.sub(r"(?<=[\w\]'])=(?=\S)", " = ", f"{name}({parameters}){returns}")
    text = re.sub(r"(?<=: |> )'([\w.]*[A-Z][^']*)'", r"\1", text).replace("'", '"')
    if len(text) > _LINE_CHARACTERS:
        # Break only between parameters.
        words = re.split(r", (?=\*|\w+: )", text)
        lines = [words[0]]
        for word in words[1:]:
            if len(lines[-1]) + len(word) + 2 > _LINE_CHARACTERS:
                lines[-1] += ","
                lines.append(f"    {word}")
            else:
                lines[-1] += f", {word}"
        text = "\n".join(lines)
    return f"```python\n{text}\n```"


def prose(node):
    """The docstring, with its `Args:` or `Attributes:` as a list."""

    def as_list(match):
        entries = re.split(r"\n(?=\S)", textwrap.dedent(match[1]).strip())
        items = (re.sub(r"^([\w*]+):", r"- `\1`:", " ".join(entry.split())) for entry in entries)
        return "\n".join(textwrap.fill(item, 100, subsequent_indent="  ") for item in items) + "\n"

    docstring = ast.get_docstring(node) or ""
    section = re.compile(r"^(?:Args|Attributes):\n((?: {4}.*\n?)+)", re.M)
    return section.sub(as_list, docstring).strip()


def is_property(function):
    return any("property" in ast.unparse(decorator) for decorator in function.decorator_list)


def describe_class(name, node, internal):
    methods = [member for member in node.body if isinstance(member, ast.FunctionDef)]
    for method in methods:
        if method.name == "__init__" and "__init__" not in internal:
            yield signature(name, method)
    yield prose(node)
    fields = [m for m in node.body if isinstance(m, ast.AnnAssign) and m.target.id[0] != "_"]
    bare = [m for m in methods if is_property(m) and not ast.get_docstring(m)]
    names = [field.target.id for field in fields] + [method.name for method in bare]
    listed = re.findall(r"^- `(\w+)`", prose(node), re.M)
    hidden = {*internal, *listed}
    if shown := [f"`{name}`" for name in names if name not in hidden and name[0] != "_"]:
        yield textwrap.fill(f"Attributes: {', '.join(shown)}.", 100)
    for method in [method for method in methods if method not in bare]:
        is_special = method.name.startswith("__") and ast.get_docstring(method)
        if (is_special or method.name[0] != "_") and method.name not in internal:
            yield f"### `{node.name}.{method.name}`"
            yield "" if is_property(method) else signature(method.name, method)
            yield prose(method)


# What callers cannot use, though the name does not say so.
INTERNAL = {
    "Batches": {"__init__", "of"},
    "Field": {"origin", "item", "is_dense", "fixed_shape", "parts"},
    "LazyTensor": {"__init__"},
    "Metadata": {"from_message"},
    "Problem": {"from_error"},
    "Snapshot": {"__init__"},
}


def describe(name, node):
    yield f"## `{name}`"
    if isinstance(node, ast.ClassDef):
        yield from describe_class(name, node, INTERNAL.get(node.name, ()))
    else:
        yield signature(name, node)
        yield prose(node)


def public_definitions():
    for name in sorted(
        set(snapshot.__all__) - {"errors", "SnapshotError"}, key=lambda name: (name.lower(), name)
    ):
        yield f"snapshot.{name}", definition_of(getattr(snapshot, name))
    errors = import_module("snapshot.errors")
    for name in errors.__all__:
        yield f"snapshot.errors.{name}", definition_of(getattr(errors, name))
    for adapter in ADAPTERS:
        file = PACKAGE / f"{adapter}.py"
        exported = ast.literal_eval(re.search(r"^__all__ = (.*)$", file.read_text(), re.M)[1])
        for name in exported:
            yield f"snapshot.{adapter}.{name}", definitions(file)[name]


def render():
    blocks = (block for name, node in public_definitions() for block in describe(name, node))
    page = "\n\n".join([INTRODUCTION.strip(), *filter(None, blocks)]) + "\n"
    return re.sub(r",\s+origin: ArrowOrigin \| None = None", "", page)


if __name__ == "__main__":
    PAGE.write_text(render())
