"""Gathering gives the same bytes however the messages lie in their buffer."""

import numpy as np
import pytest

from snapshot._formats.tensorflow.spec.cursor import Cursor

DATA = np.random.default_rng(0).integers(0, 256, 200_000, np.uint8)


@pytest.mark.parametrize("size", [0, 1, 7, 20_000])
@pytest.mark.parametrize(
    "starts",
    [[3], [3, 30_003, 60_003], [60_003, 30_003, 3], [3, 30_003, 60_004], [5, 5, 5], [1, 2, 3]],
)
def test_equal_sizes_at_any_steps(starts, size):
    at = np.array(starts)
    gathered = Cursor(DATA, at, at + size).gather()
    assert gathered.tobytes() == b"".join(DATA[start : start + size].tobytes() for start in starts)
    assert gathered.flags.c_contiguous
