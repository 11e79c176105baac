"""The order of `shuffle="block"`, which never changes. The digests come from the first release.

The order depends on the length and on the mean size of a stored record, which each format works
out in its own way. A selection or a cast leaves it as it is.
"""

import hashlib

import numpy as np
import pytest

import snapshot
from tests.golden import FOLDER, SIZED_RECORDS

NATIVE = {
    "tiny": "8c16b0d60a5fae86",
    "small": "15d5b9befced62ee",
    "below_a_power_of_two": "d0206af98b07bf1c",
    "a_power_of_two": "cddc84292485eadf",
    "one_to_a_block": "4d125d25f036bd98",
    "too_large_for_blocks": "e3258c76e0f9abdf",
    "uneven": "42593ceae8c8cc2a",
}
TENSORFLOW = {
    "small": "15d5b9befced62ee",
    "below_a_power_of_two": "d0206af98b07bf1c",
    "a_power_of_two": "cddc84292485eadf",
    "one_to_a_block": "4d125d25f036bd98",
    "too_large_for_blocks": "e3258c76e0f9abdf",
    "uneven": "1f1c91a2025916b9",
}
PLANS = [
    ({"seed": 0}, "717620d6e36152c2"),
    ({"epoch": 1}, "22d51a1914c87430"),
    ({"seed": 1099511627776, "epoch": 9}, "8fac62c08e9e05bc"),
    ({"batch_size": 333}, "246f6bb1005db5be"),
    ({"drop_last": True}, "d7110b22f412d70e"),
    ({"start": 1}, "fd517ddb7be82069"),
    ({"start": 16384}, "642380e0e2edec00"),
    ({"start": 20001}, "c4e6a03bb2cf4136"),
    ({"start": 39990}, "f171c4c09d0c866e"),
    ({"world_size": 3}, "7182a460a2896f00"),
    ({"world_size": 3, "rank": 1}, "21031e0f6ef8b857"),
    ({"world_size": 3, "rank": 2}, "8fe15d066297a99c"),
    ({"world_size": 3, "rank": 1, "drop_last": True}, "53079922c2e73cb0"),
    (
        {"world_size": 4, "rank": 3, "start": 17000, "epoch": 2, "drop_last": True},
        "58cff629f70c150f",
    ),
]


def digest(snap, batch_size=1000, **plan):
    """Stands for the order of the records, and for where each batch ends."""
    state = hashlib.sha256()
    for batch in snap.batches(batch_size, **{"shuffle": "block", "seed": 7, **plan}):
        state.update(np.append(batch["id"], np.int64(-1)).astype("<i8").tobytes())
    return state.hexdigest()[:16]


def assert_order_through_views(snap, expected):
    assert digest(snap) == expected
    assert digest(snap.select("id")) == expected
    assert digest(snap.cast({"id": "int32"})) == expected
    assert digest(snap.select("id").cast({"id": "float64"})) == expected


@pytest.mark.parametrize("name", NATIVE)
def test_a_released_snapshot(name):
    assert_order_through_views(snapshot.open(FOLDER / "sized" / name), NATIVE[name])


@pytest.mark.parametrize("compression", ["auto", "none"])
@pytest.mark.parametrize("name", NATIVE)
def test_the_same_records_written_today(tmp_path, name, compression):
    snapshot.write(tmp_path, SIZED_RECORDS[name](), compression=compression)
    assert digest(snapshot.open(tmp_path)) == NATIVE[name]


@pytest.mark.parametrize("name", TENSORFLOW)
def test_a_tensorflow_folder(tmp_path, name):
    snapshot.write(tmp_path, SIZED_RECORDS[name](), format="tensorflow", compression="none")
    assert_order_through_views(snapshot.open(tmp_path), TENSORFLOW[name])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("plan", "expected"), PLANS)
def test_epochs_ranks_and_starts(plan, expected, threads):
    snap = snapshot.open(FOLDER / "sized/small", threads=threads)
    assert digest(snap.select("id"), **plan) == expected
