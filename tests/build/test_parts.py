"""`write_part` and `commit`."""

import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

import snapshot
from snapshot import Field, Part, Schema, errors
from tests.build.support import assert_equals_serial, flip_a_bit, records_of, shards_of
from tests.support import assert_same, contents


def write_parts(path, count=3, run="job", **options):
    return [
        snapshot.write_part(path, records_of(n), run=run, index=n, **options) for n in range(count)
    ]


def assert_unpublished(path):
    with pytest.raises(errors.UnfinalizedError):
        snapshot.open(path)


def test_parts_in_any_order_equal_a_serial_write_and_nothing_is_copied(tmp_path):
    parts = write_parts(tmp_path, max_batch_bytes=200, max_shard_bytes=1000)
    assert_unpublished(tmp_path)
    before = {shard: shard.stat() for shard in shards_of(tmp_path)}
    count = snapshot.commit(tmp_path, reversed(parts), attrs={"by": "hand"}, graph_hash="v1")

    assert count == sum(part.num_records for part in parts)
    assert_equals_serial(tmp_path, range(3))
    assert len(before) > 3
    assert {s: (s.stat().st_ino, s.stat().st_mtime_ns) for s in shards_of(tmp_path)} == {
        shard: (status.st_ino, status.st_mtime_ns) for shard, status in before.items()
    }
    with snapshot.open(tmp_path) as snap:
        assert (snap.attrs, snap.metadata.graph_hash) == ({"by": "hand"}, "v1")


def test_a_receipt_is_small_and_survives_pickle_text_and_bytes(tmp_path):
    part = snapshot.write_part(tmp_path, {"x": np.arange(1_000_000)}, run="job", index=np.int64(4))
    text = part.to_text()
    assert (part.run, part.index, part.num_records) == ("job", 4, 1_000_000)
    assert repr(part) == "<Part 4 of run 'job': 1,000,000 records>"
    assert len(pickle.dumps(part)) < 400
    assert text.isascii() and text.split() == [text]
    copies = pickle.loads(pickle.dumps(part)), Part.from_text(f"{text}\n")
    assert {*copies, Part.from_text(text.encode())} == {part}


def test_a_cut_or_changed_receipt_is_never_another_receipt(tmp_path):
    [part] = write_parts(tmp_path, 1)
    text = part.to_text().rstrip("=")
    for position in range(len(text) - 1):  # the last character has spare bits
        other = "A" if text[position] != "A" else "B"
        for bad in (
            text[:position],
            part.to_text().replace(text[: position + 1], text[:position] + other),
        ):
            with pytest.raises(errors.CorruptError, match="not a whole receipt"):
                Part.from_text(bad)


def test_schemas_are_joined(tmp_path):
    groups = [
        [{"x": np.zeros(2), "note": None}],
        [],
        [{"note": "keys in another order", "x": np.ones(3)}],
    ]
    parts = [
        snapshot.write_part(tmp_path / "parts", group, run="job", index=n)
        for n, group in enumerate(groups)
    ]
    snapshot.commit(tmp_path / "parts", parts)
    snapshot.write(tmp_path / "serial", [record for group in groups for record in group])
    with snapshot.open(tmp_path / "parts") as snap, snapshot.open(tmp_path / "serial") as serial:
        assert snap.schema == serial.schema
        assert_same(list(snap), list(serial))
        assert_same(snap.take([1, 0]), serial.take([1, 0]))


def test_schemas_that_do_not_join_name_the_part_and_a_given_one_settles_it(tmp_path):
    def write_both(**options):
        return [
            snapshot.write_part(tmp_path, [{"x": value}], run="job", index=n, **options)
            for n, value in enumerate([0.5, 1])
        ]

    with pytest.raises(errors.SchemaError, match=r"part 1 .* field 'x': expected float64.*schema="):
        snapshot.commit(tmp_path, write_both())
    snapshot.commit(tmp_path, write_both(schema=Schema({"x": Field("float32", ())})))
    assert_same(snapshot.open(tmp_path)[:], {"x": np.float32([0.5, 1])})


def test_tables_keep_their_types(tmp_path):
    table = pa.table({"when": pa.array([1, 2], pa.timestamp("ms", "UTC")), "who": ["a", None]})
    parts = [snapshot.write_part(tmp_path, table[n : n + 1], run="job", index=n) for n in (0, 1)]
    snapshot.commit(tmp_path, [Part.from_text(part.to_text()) for part in parts])
    assert snapshot.open(tmp_path).to_arrow().to_pydict() == table.to_pydict()


@pytest.mark.parametrize(
    ("indices", "options", "message"),
    [
        ([1, 2], {}, "part 0 is missing"),
        ([0, 2], {}, "part 1 is missing"),
        ([0, 1], {}, "part 2 is missing: it was started"),
        ([0, 1, 2], {"num_parts": 4}, "part 3 is missing"),
        ([0, 1, 2], {"num_parts": 2}, "there is a part 2"),
        ([0, 1, 1, 2], {}, "part 1 is given twice"),
        ([], {}, "no parts"),
    ],
)
def test_gaps_and_repeats_block_the_commit_and_lose_nothing(tmp_path, indices, options, message):
    parts = write_parts(tmp_path)
    before = contents(tmp_path)
    with pytest.raises((ValueError, errors.UnfinalizedError), match=message):
        snapshot.commit(tmp_path, [parts[n] for n in indices], **options)
    assert contents(tmp_path) == before


def test_a_last_part_that_raised_blocks_the_commit_until_it_is_written(tmp_path):
    parts = write_parts(tmp_path, 2)
    with pytest.raises(ZeroDivisionError):
        snapshot.write_part(tmp_path, (1 // n for n in [0]), run="job", index=2)
    with pytest.raises(errors.UnfinalizedError, match="part 2 is missing"):
        snapshot.commit(tmp_path, parts)
    parts.append(snapshot.write_part(tmp_path, records_of(2), run="job", index=2))
    snapshot.commit(tmp_path, parts)
    assert list(snapshot.open(tmp_path).take([-1])["id"]) == [records_of(2)[-1]["id"]]
    assert snapshot.validate(tmp_path).ok
    assert snapshot.recover(tmp_path, tmp_path.with_name("recovered")).problems == ()
    assert len(snapshot.gc(tmp_path, older_than=timedelta(0)).removed) == 1
    assert_equals_serial(tmp_path, range(3))


@pytest.mark.parametrize(
    ("mode", "error"), [("create", errors.ExistsError), ("append", errors.SchemaError)]
)
def test_a_commit_that_cannot_succeed_is_refused_before_reading_the_parts(tmp_path, mode, error):
    snapshot.write(tmp_path, ["text"])
    parts = write_parts(tmp_path, 1)
    flip_a_bit(shards_of(tmp_path / "job")[0], 100)
    with pytest.raises(error):
        snapshot.commit(tmp_path, parts, mode=mode)


def test_num_parts_can_leave_out_the_last(tmp_path):
    assert snapshot.commit(tmp_path, write_parts(tmp_path)[:1], num_parts=1) == len(records_of(0))


def test_mixed_runs_and_other_paths_are_refused(tmp_path):
    ours, theirs = write_parts(tmp_path / "a"), write_parts(tmp_path / "a", run="other")
    with pytest.raises(ValueError, match="two runs"):
        snapshot.commit(tmp_path / "a", [*ours[:2], theirs[2]])
    with pytest.raises(errors.CorruptError, match=r"part 0 is missing .* another path"):
        snapshot.commit(tmp_path / "b", ours)
    assert not (tmp_path / "b").exists()


def test_of_simultaneous_attempts_only_one_counts(tmp_path):
    def attempt(number):
        return snapshot.write_part(tmp_path, [number] * 100, run="job", index=0)

    with ThreadPoolExecutor(4) as pool:
        attempts = list(pool.map(attempt, range(4)))
    with pytest.raises(ValueError, match="twice"):
        snapshot.commit(tmp_path, attempts[:2])
    snapshot.commit(tmp_path, [attempts[2]])
    with pytest.raises(errors.ExistsError, match="already committed, with other parts"):
        snapshot.commit(tmp_path, [attempts[3]], mode="append")
    assert len(snapshot.gc(tmp_path, older_than=timedelta(0)).removed) == 3
    assert list(snapshot.open(tmp_path)) == [2] * 100


@pytest.mark.parametrize("verify", [True, False])
@pytest.mark.parametrize("harm", ["remove", "cut", "grow", "swap", "index"])
def test_a_missing_or_damaged_shard_blocks_the_commit(tmp_path, harm, verify):
    parts = write_parts(tmp_path)
    shard = shards_of(tmp_path)[1]
    data = shard.read_bytes()
    if harm == "remove":
        shard.unlink()
    elif harm == "swap":
        snapshot.write_part(tmp_path, records_of(1), run="twin", index=1)
        shutil.copy(shards_of(tmp_path / "twin")[0], shard)
    elif harm == "index":
        flip_a_bit(shard, len(data) - 20)
    else:
        shard.write_bytes(data[:-1] if harm == "cut" else data + b"\0")
    with pytest.raises(errors.CorruptError, match=r"part 1 is (missing|damaged)"):
        snapshot.commit(tmp_path, parts, verify=verify)
    assert_unpublished(tmp_path)

    parts[1] = snapshot.write_part(tmp_path, records_of(1), run="job", index=1)
    snapshot.commit(tmp_path, parts)
    assert len(snapshot.open(tmp_path)) == sum(len(records_of(n)) for n in range(3))


def test_a_flipped_bit_blocks_the_commit_unless_the_caller_opts_out(tmp_path):
    part = snapshot.write_part(tmp_path, [b"payload"], run="job", index=0, compression="none")
    [shard] = shards_of(tmp_path)
    for offset in range(0, shard.stat().st_size, 7):
        flip_a_bit(shard, offset)
        with pytest.raises(errors.CorruptError, match="part 0 is damaged"):
            snapshot.commit(tmp_path, [part])
        flip_a_bit(shard, offset)
    flip_a_bit(shard, shard.read_bytes().index(b"payload"))
    snapshot.commit(tmp_path, [part], verify=False)
    with pytest.raises(errors.CorruptError):
        snapshot.open(tmp_path)[0]


@pytest.mark.parametrize("mode", ["create", "append", "overwrite"])
def test_committing_again_adds_nothing(tmp_path, mode):
    parts = write_parts(tmp_path)
    assert snapshot.commit(tmp_path, parts, mode=mode) == snapshot.commit(
        tmp_path, parts, mode=mode
    )
    assert_equals_serial(tmp_path, range(3))


def test_an_append_is_not_repeated_even_after_others(tmp_path):
    snapshot.write(tmp_path, records_of(7))
    parts = write_parts(tmp_path, 2)
    with pytest.raises(errors.ExistsError):
        snapshot.commit(tmp_path, parts)
    snapshot.commit(tmp_path, parts, mode="append")
    snapshot.write(tmp_path, records_of(9), mode="append")
    snapshot.commit(tmp_path, parts, mode="append")
    assert_equals_serial(tmp_path, [7, 0, 1, 9])


def test_an_overwrite_may_use_a_run_name_again(tmp_path):
    snapshot.commit(tmp_path, write_parts(tmp_path, 1))
    with snapshot.open(tmp_path) as old:
        snapshot.commit(tmp_path, write_parts(tmp_path, 2), mode="overwrite")
        assert len(list(old)) == len(records_of(0))
    snapshot.gc(tmp_path, older_than=timedelta(0))
    assert_equals_serial(tmp_path, range(2))


def test_a_commit_waits_its_turn_behind_a_writer(tmp_path):
    parts = write_parts(tmp_path)
    with snapshot.Writer(tmp_path), pytest.raises(errors.LockedError):
        snapshot.commit(tmp_path, parts, mode="append")
    snapshot.commit(tmp_path, parts, mode="append")
    assert_equals_serial(tmp_path, range(3))


def test_gc_leaves_a_run_alone_while_a_part_is_being_written(tmp_path):
    def records():
        assert snapshot.gc(tmp_path, older_than=timedelta(0)).removed == {}
        yield from records_of(1)

    parts = [
        *write_parts(tmp_path, 1),
        snapshot.write_part(tmp_path, records(), run="job", index=1),
    ]
    snapshot.commit(tmp_path, parts)
    assert_equals_serial(tmp_path, range(2))


def test_a_failed_attempt_removes_its_own_shards_only(tmp_path):
    def records():
        yield from ({"x": np.arange(n, n + 100_000)} for n in range(4))
        assert len(shards_of(tmp_path)) > len(kept) + 1
        raise KeyError

    write_parts(tmp_path, 1)
    kept = shards_of(tmp_path)
    sizes = {"max_batch_bytes": 100, "max_shard_bytes": 100, "threads": 1}
    with pytest.raises(KeyError):
        snapshot.write_part(tmp_path, records(), run="job", index=0, **sizes)
    assert [shard for shard in shards_of(tmp_path) if shard.stat().st_size] == kept


@pytest.mark.parametrize(
    "options",
    [
        *({"run": run} for run in ["", "..", "a/b", "-a", "a\n", "é", "snapshot.metadata", None]),
        *({"index": index} for index in [-1, 1.0, True, "0", 1 << 63]),
        {"compression": "gzip"},
        {"max_shard_bytes": 0},
        {"schema": 5},
    ],
)
def test_bad_options_create_nothing(tmp_path, options):
    with pytest.raises((TypeError, ValueError)):
        snapshot.write_part(tmp_path / "s", [1], **{"run": "job", "index": 0} | options)
    assert not (tmp_path / "s").exists()


def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(errors.ExistsError, match="notes.txt"):
        snapshot.write_part(tmp_path, [1], run="job", index=5)
