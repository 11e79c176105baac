import numpy as np
import pytest

import snapshot
from snapshot import Ragged, Sparse
from snapshot._api.read.snapshot import source_of
from snapshot._display.spelling import spell
from snapshot._display.wording import format_bytes


@pytest.mark.parametrize(
    ("value", "text", "extent"),
    [
        (np.float32(0.1), "0.1", ""),
        (np.arange(4).reshape(2, 2), "[[0, 1], [2, 3]]", ""),
        (np.empty((2, 0)), "[[], []]", ""),
        (np.arange(1000, 1100), "[1000, 1001, 1002, 1003, 1004, 1005, ...", "shape (100,)"),
        ("None", "'None'", ""),
        ("a" * 99, "'" + "a" * 39 + "...", "99 characters"),
        (b"\0'", 'b"\\x00\'"', ""),
        ([{"a": (1,), "b": None}], "[{'a': (1,), 'b': None}]", ""),
        (["abc"] * 9, "['abc', 'abc', 'abc', 'abc', 'abc', 'abc...", "9 items"),
        (Ragged([1, 2, 3], [[0, 2], [0, 1, 3]]), "[[[1], [2, 3]]]", ""),
        (Sparse([[1]], [5], [9]), "Sparse(indices=[[1]], values=[5], ...", ""),
        (np.datetime64("2024-02-29T08:00"), "2024-02-29T08:00", ""),
    ],
)
def test_values(tmp_path, value, text, extent):
    snapshot.write(tmp_path / "s", [value])
    with snapshot.open(tmp_path / "s") as snap:
        assert spell(source_of(snap).root, snap[0], 40) == (text, extent)


def test_sizes():
    sizes = [0, 1023, 1024, (1 << 20) - 1, 5 << 29]
    assert list(map(format_bytes, sizes)) == ["0 B", "1023 B", "1.0 KiB", "1.0 MiB", "2.5 GiB"]
