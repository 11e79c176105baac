"""The order of `shuffle="stream"`, and what each rank reads of it."""

import numpy as np
import pytest
from xxhash import xxh3_64_hexdigest

import snapshot
from snapshot._api.read import shuffle as orders
from tests.views.support import watch

COUNT = 1003


@pytest.fixture(scope="module")
def snap(tmp_path_factory):
    path = tmp_path_factory.mktemp("snap")
    columns = {"n": np.arange(COUNT), "text": [str(n) for n in range(COUNT)]}
    snapshot.write(path, columns, max_batch_bytes=2000)
    return snapshot.open(path)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(orders, "_MAX_STREAM_BLOCK_RECORDS", 10)
    monkeypatch.setattr(orders, "_STREAM_WINDOW_BLOCKS", 6)


def order(snap, size=37, **options):
    batches = list(snap.batches(size, shuffle="stream", **options))
    assert all(batch["text"] == [str(n) for n in batch["n"]] for batch in batches)
    return [n for batch in batches for n in batch["n"].tolist()]


def lane(stream, number):
    return np.concatenate([window.indices() for window in stream.windows(number, 0)])


def test_the_order_is_the_same_in_every_release(snap):
    assert order(snap, seed=7, epoch=2, streams=3)[:8] == [187, 516, 794, 82, 486, 722, 217, 610]


@pytest.mark.parametrize(
    ("length", "record_bytes", "lanes", "digest"),
    [
        (200_003, 4097, 3, "25fd14752a70a8d0"),
        (2_300_000, 8, 2, "2eaf0abc0309c6a8"),
        (9_001, 5 << 20, 1, "144fffbd435ad499"),
    ],
)
def test_long_orders_are_the_same_in_every_release(length, record_bytes, lanes, digest):
    last = lane(orders.StreamOrder(length, record_bytes, lanes, 7, 2), lanes - 1)
    assert xxh3_64_hexdigest(last.astype("<i8").tobytes()) == digest


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("lanes", [1, 2, 7])
def test_lanes_are_of_equal_length_and_hold_every_record_once(lanes):
    for length in [*range(lanes, 30), *range(30, 1000, 59), 60 * lanes, 60 * lanes + 1]:
        found = [lane(orders.StreamOrder(length, 8, lanes, 0, 0), n) for n in range(lanes)]
        assert list(map(len, found)) == [len(range(n, length, lanes)) for n in range(lanes)]
        assert sorted(np.concatenate(found)) == list(range(length))


def test_the_size_of_a_block_is_the_same_in_every_release():
    sizes = {0: 65_536, 128: 65_536, 129: 32_768, 4096: 2048, 4097: 1024, 9 << 20: 1}
    for record_bytes, block in sizes.items():
        assert orders.StreamOrder(1 << 30, record_bytes, 1, 0, 0).window_records == 16 * block


def test_a_window_deep_in_a_huge_order_is_found_at_once():
    window = next(orders.StreamOrder(10**13, 4096, 8, 0, 0).windows(5, 10**12))
    assert window.first <= 10**12 < window.first + len(window.order)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("world_size", "start"), [(4, 0), (2, 333), (3, 500), (8, 990), (5, 1001)])
def test_ranks_take_turns_at_one_order_from_any_start(snap, world_size, start, drop_last):
    whole = order(snap, streams=4)
    stop = COUNT - (COUNT - start) % (20 * world_size) if drop_last else COUNT
    options = {"streams": 4, "world_size": world_size, "start": start, "drop_last": drop_last}
    for rank in range(world_size):
        expected = [whole[place] for place in range(start, stop) if place % world_size == rank]
        assert order(snap, 20, rank=rank, **options) == expected


@pytest.mark.usefixtures("small_blocks")
def test_the_seed_alone_fixes_a_ranks_records(snap):
    first, second = (order(snap, rank=1, world_size=4, epoch=epoch) for epoch in (0, 1))
    assert first != second
    assert set(first) == set(second) != set(order(snap, rank=1, world_size=4, seed=1))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("streams", [None, 8])
@pytest.mark.parametrize("is_mapped", [False, True])
def test_a_rank_reads_its_own_blocks_once_and_in_runs(snap, streams, is_mapped):
    view, source = watch(snap)
    calls = []
    if is_mapped:
        view = view.map(lambda record: calls.append(1) or record).cast({"n": "int32"})
    source.scans.clear(), calls.clear()
    ours = order(view, rank=2, world_size=4, streams=streams)
    assert sorted(n for run in source.scans for n in run) == sorted(ours)
    assert not source.takes
    assert len(calls) == len(ours) * is_mapped


def test_streams_needs_its_shuffle(snap):
    with pytest.raises(ValueError, match="streams is for shuffle='stream'"):
        snap.batches(2, shuffle=True, streams=2)
