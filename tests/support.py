"""Helpers that tests share."""

import numpy as np

from snapshot import Ragged, Sparse


def assert_same(actual, expected, path="value"):
    """Assert the same structure, types, shapes and bits."""
    assert type(actual) is type(expected), f"{path}: {actual!r} is not like {expected!r}"
    if isinstance(expected, Ragged | Sparse):
        assert_same(vars(actual), vars(expected), path)
    elif isinstance(expected, dict):
        assert actual.keys() == expected.keys(), path
        for key, member in expected.items():
            assert_same(actual[key], member, f"{path}[{key!r}]")
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected), f"{path}: {len(actual)} items, not {len(expected)}"
        for position, member in enumerate(expected):
            assert_same(actual[position], member, f"{path}[{position}]")
    elif isinstance(expected, np.ndarray | np.generic):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), path
        if expected.dtype == object:
            assert_same(actual.tolist(), expected.tolist(), path)
        else:
            assert actual.tobytes() == expected.tobytes(), f"{path}: {actual!r} != {expected!r}"
    else:
        assert actual == expected, f"{path}: {actual!r} != {expected!r}"


def contents(folder):
    """Every file below a folder, by relative name."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
