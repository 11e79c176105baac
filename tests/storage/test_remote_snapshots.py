"""Whole snapshots in a store: the requests they cost, faults, and two writers at once."""

import contextlib
import itertools

import numpy as np
import pytest

import snapshot
from snapshot._formats.native.write.part_commit import remove_losers
from snapshot.errors import (
    CorruptError,
    ExistsError,
    StorageError,
    UnfinalizedError,
    UnsupportedError,
)
from tests.support import assert_same

METADATA = "bucket/data/snapshot.metadata"
NUM_BUFFERS = 4  # text has two
SMALL = {"max_batch_bytes": 20_000, "max_shard_bytes": 70_000}


def record(number):
    vector = np.random.default_rng(number).random(64, np.float32)
    return {"label": np.int64(number**2), "vector": vector, "text": "word " * (number % 9 + 1)}


RECORDS = [record(number) for number in range(1000)]


@pytest.fixture
def written(store, folder):
    snapshot.write(folder, RECORDS, **SMALL)
    store.seen()
    return folder


def shards(store):
    return sorted(key for key in store.objects if key.endswith(".shard"))


def numbers(folder, **options):
    with snapshot.open(folder, **options) as snap:
        return [int(number) for number in snap]


def write_all(writer, values):
    for value in values:
        writer.write(value)


@pytest.mark.parametrize("options", [SMALL, {"compression": "none"}, {"format": "tensorflow"}])
def test_round_trip(store, options):
    vectors = [record["vector"] for record in RECORDS]
    snapshot.write("bucket/data", vectors, filesystem=store.filesystem, **options)
    assert not snapshot.validate("bucket/data", filesystem=store.filesystem).problems
    with snapshot.open("bucket/data", filesystem=store.filesystem) as snap:
        assert_same(list(snap), vectors)


def test_the_metadata_appears_after_every_shard(store, folder):
    snapshot.write(folder, RECORDS, **SMALL)
    keys = [request.key for request in store.seen("write", "move")]
    assert len(shards(store)) > 2
    assert set(shards(store)) <= set(keys[: keys.index(METADATA)])


def test_opening_reads_only_the_metadata(store, written):
    assert len(snapshot.open(written)) == len(RECORDS)
    assert {request.key for request in store.requests} == {METADATA}
    assert len(store.seen("read")) == 1


def test_a_record_takes_at_most_one_read_for_each_buffer(store, written):
    snap = snapshot.open(written)
    snap.take(range(0, len(RECORDS), 50))
    for number in range(0, len(RECORDS), 37):
        store.seen()
        assert_same(snap[number], RECORDS[number])
        assert 1 <= len(store.requests) <= NUM_BUFFERS
        assert {request.verb for request in store.requests} == {"read"}


def test_take_reads_shards_at_once_and_joins_their_ranges(store, folder):
    snapshot.write(folder, RECORDS, compression="none", **SMALL)
    snap, indices = snapshot.open(folder), list(range(len(RECORDS) - 1, 0, -7))
    snap.take(indices)
    store.seen()
    store.expect_at_once(3)
    taken = snap.select("vector").take(indices)
    assert_same(taken["vector"], np.stack([RECORDS[number]["vector"] for number in indices]))
    assert sorted(request.key for request in store.seen()) == shards(store)


@pytest.mark.parametrize("read", [lambda place: list(snapshot.open(place)), snapshot.validate])
def test_a_whole_pass_downloads_each_batch_once_in_one_request(store, folder, read):
    wide = [{f"c{n}": record["vector"][n] for n in range(64)} for record in RECORDS]
    snapshot.write(folder, wide, max_batch_bytes=64_000)
    store.seen()
    read(folder)
    reads, (shard,) = store.seen("read"), shards(store)
    assert len(reads) < 20
    assert sum(request.size for request in reads) < 1.3 * len(store.get(shard))


def test_any_one_passing_fault_is_survived(store, folder):
    def round_trip():
        store.objects.clear()
        snapshot.write(folder, range(5))
        assert numbers(folder) == list(range(5))

    round_trip()
    for position in range(len(store.seen())):
        store.hook = failing_from(position, ConnectionResetError(), times=1)
        round_trip()


def test_an_overwrite_that_is_cut_off_anywhere_leaves_the_old_or_the_new(store, folder):
    snapshot.write(folder, [1, 2])
    before, outcomes = dict(store.objects), set()
    store.seen()
    snapshot.write(folder, [3], mode="overwrite")
    for position in range(len(store.seen())):
        store.objects, store.hook = dict(before), failing_from(position, PermissionError())
        with contextlib.suppress(StorageError):
            snapshot.write(folder, [3], mode="overwrite")
        store.hook = None
        outcomes.add(tuple(numbers(folder)))
    assert outcomes == {(1, 2), (3,)}


def failing_from(position, error, times=1000):
    counter = itertools.count()

    def hook(request):
        if position <= next(counter) < position + times:
            raise error

    return hook


def test_a_shard_that_changes_under_a_reader_is_an_error(store, written):
    snap, shard = snapshot.open(written), shards(store)[0]
    snap[0]
    store.put(shard, store.get(shard)[::-1])
    with pytest.raises(CorruptError, match="checksum"):
        snap[1]
    store.put(shard, b"short")
    with pytest.raises(CorruptError, match="replaced or cut"):
        snap[1]


def test_append_is_refused_before_any_change(store, written):
    with pytest.raises(UnsupportedError, match="no locks"):
        snapshot.Writer(written, mode="append")
    assert not store.seen("create", "delete")


def test_of_two_creates_the_later_commit_is_refused(folder):
    with pytest.raises(ExistsError), snapshot.Writer(folder) as slow:
        slow.write(1)
        snapshot.write(folder, [2])
    assert numbers(folder) == [2]


@pytest.mark.parametrize("mode", ["create", "overwrite"])
def test_of_two_commits_at_the_same_moment_the_last_stands_whole(store, folder, mode):
    def let_the_rival_in(request):
        if (request.verb, request.key) == ("move", METADATA):
            store.hook = None
            snapshot.write(folder, [2, 2], mode=mode)

    store.hook = let_the_rival_in
    snapshot.write(folder, [1], mode=mode)
    assert len(shards(store)) == 2
    assert numbers(folder) == [1]
    assert snapshot.validate(folder).ok


def test_a_last_part_that_has_uploaded_nothing_yet_blocks_the_commit(folder):
    def slow():
        with pytest.raises(UnfinalizedError, match="part 1 is missing"):
            snapshot.commit(folder, [first])
        yield 2

    first = snapshot.write_part(folder, [1], run="job", index=0)
    snapshot.commit(folder, [first, snapshot.write_part(folder, slow(), run="job", index=1)])
    assert numbers(folder) == [1, 2]


def test_losing_attempts_stay_since_a_second_driver_may_publish_them(folder):
    ours, theirs = (snapshot.write_part(folder, [n], run="job", index=0) for n in (1, 2))
    snapshot.commit(folder, [ours])
    remove_losers(folder, ours._work)
    snapshot.commit(folder, [theirs], mode="overwrite")
    assert numbers(folder) == [2]


def test_a_reader_outlives_an_overwrite(written):
    snap = snapshot.open(written)
    snapshot.write(written, [1], mode="overwrite")
    assert_same(list(snap), RECORDS)


@pytest.mark.parametrize("winner", [0, 1])
def test_a_writer_that_was_taken_for_dead_spoils_nothing(folder, winner):
    first = snapshot.Writer(folder, resume=True, max_shard_bytes=1, max_batch_bytes=16, threads=1)
    write_all(first, range(3))
    first.checkpoint()
    write_all(first, range(3, 8))
    second = snapshot.Writer(folder, resume=True)
    assert second.num_resumed == 3
    write_all(first, range(8, 10))
    write_all(second, range(3, 10))
    writers = [first, second]
    writers.pop(winner).finalize()
    with pytest.raises(ExistsError):
        writers.pop().finalize()
    assert numbers(folder) == list(range(10))
    assert snapshot.validate(folder).ok


def test_recovery_follows_the_writer_that_checkpointed_last(folder, tmp_path):
    first = snapshot.Writer(folder, resume=True, max_shard_bytes=1, max_batch_bytes=16, threads=1)
    write_all(first, range(3))
    first.checkpoint()
    write_all(first, range(3, 20))
    with contextlib.suppress(KeyError), snapshot.Writer(folder, resume=True) as second:
        write_all(second, range(second.num_resumed, 9))
        raise KeyError
    snapshot.recover(folder, tmp_path / "saved")
    assert numbers(tmp_path / "saved") == list(range(9))
    first.abort()
