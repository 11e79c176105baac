import os
import shutil
import struct
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import snapshot
from snapshot import Field, Schema, errors
from snapshot._formats.tensorflow.folder_layout import find_layout
from snapshot._formats.tensorflow.read import blocks, interleave, shards
from snapshot._proto.tensor_pb2 import DT_FLOAT, DT_INT32, DT_INT64, DT_STRING, DT_UINT8, DT_VARIANT
from snapshot._storage import locate
from tests.support import assert_same, contents
from tests.tensorflow.build import (
    COMPRESS,
    frame,
    integers,
    make_folder,
    snappy_stream,
    tensor,
    tensor_spec,
)

SCALAR = tensor_spec(DT_INT64)


def interleaved(lists, cycle_length):
    """TensorFlow's order, a turn at a time."""
    waiting, slots, order = [list(items) for items in lists], [None] * cycle_length, []
    while waiting or any(slot is not None for slot in slots):
        for number in range(cycle_length):
            if slots[number] is None and waiting:
                slots[number] = waiting.pop(0)
            if slots[number]:
                order.append(slots[number].pop(0))
            else:
                slots[number] = None
    return order


@pytest.mark.parametrize("seed", range(12))
def test_every_way_of_reading_gives_the_interleaved_order(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(shards, "BLOCK_BYTES", int(rng.integers(20, 600)))
    monkeypatch.setattr(interleave, "BLOCK_BYTES", int(rng.integers(20, 2000)))
    lists = np.split(np.arange(150), np.sort(rng.integers(0, 150, rng.integers(7))))
    compress = list(COMPRESS.values())[seed % 4]
    make_folder(
        tmp_path, [compress(integers(*items)) for items in lists], spec=SCALAR, num_elements=150
    )
    before = contents(tmp_path)
    for cycle_length in (None, 1, 2, np.int64(3)):
        expected = np.array(interleaved(lists, cycle_length or len(lists)))
        snap = snapshot.open(tmp_path, cycle_length=cycle_length)
        assert_same(np.concatenate(list(snap.batches(16))), expected)
        assert_same(np.concatenate(list(snap.batches(16, start=37))), expected[37:])
        assert_same(snap[40:120], expected[40:120])
        indices = rng.integers(0, 150, 40)
        assert_same(snap.take(indices), expected[indices])
        assert snap.to_arrow().column(0).to_pylist() == expected.tolist()
    assert contents(tmp_path) == before


def test_random_access_passes_over_snappy_blocks(tmp_path):
    make_folder(tmp_path, [snappy_stream(integers(*range(200)), 77)], spec=SCALAR)
    snap = snapshot.open(tmp_path)
    assert [snap[i] for i in (100, 199, 3, 150, 149)] == [100, 199, 3, 150, 149]


@pytest.mark.parametrize("codec", COMPRESS)
def test_threads_share_a_snapshot(tmp_path, codec):
    make_folder(tmp_path, [COMPRESS[codec](integers(*range(300)))], spec=SCALAR)
    snap, indices = snapshot.open(tmp_path), np.random.default_rng(0).permutation(300).tolist()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(snap.__getitem__, indices)) == indices


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("codec", COMPRESS)
def test_an_iterator_goes_on_in_a_forked_child(tmp_path, monkeypatch, codec):
    monkeypatch.setattr(shards, "_MIN_THREADED_WINDOW_BYTES", 0)
    monkeypatch.setattr(shards, "BLOCK_BYTES", 200)
    monkeypatch.setattr(interleave, "BLOCK_BYTES", 200)
    make_folder(tmp_path, [COMPRESS[codec](integers(*range(99)))], spec=SCALAR)
    records = iter(snapshot.open(tmp_path, threads=2))
    assert next(records) == 0
    if not (pid := os.fork()):
        try:
            os._exit(list(records) != list(range(1, 99)))
        finally:
            os._exit(2)
    assert os.waitpid(pid, 0)[1] == 0


@pytest.mark.parametrize("codec", COMPRESS)
def test_many_shards_are_read_without_holding_a_record_of_each(tmp_path, monkeypatch, codec):
    monkeypatch.setattr(shards, "_ALL_WINDOWS_BYTES", 1 << 20)
    image = frame(tensor(DT_UINT8, [250_000], tensor_content=bytes(250_000)))
    make_folder(tmp_path, [COMPRESS[codec](image * 2)] * 100, [DT_UINT8])
    descriptors, snap = len(os.listdir("/dev/fd")), snapshot.open(tmp_path, threads=1)
    tracemalloc.start()
    try:
        assert sum(len(os.listdir("/dev/fd")) == descriptors for _ in snap) == 200
        assert tracemalloc.get_traced_memory()[1] < 16 << 20  # a record of each is 25 MB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("num_shards", [1, 4])
def test_wider_records_do_not_make_more_blocks(tmp_path, monkeypatch, num_shards):
    """Each block costs some calls for each field, so more of them would be quadratic."""
    monkeypatch.setattr(blocks, "_FIELDS_PER_BLOCK", 4)
    for module in shards, interleave:
        monkeypatch.setattr(module, "BLOCK_BYTES", 2000)

    def count_blocks(width):
        files = [integers(*range(width)) * (200 // num_shards)] * num_shards
        layout = find_layout(locate(make_folder(tmp_path / str(width), files, [DT_INT64] * width)))
        return len(list(shards.Reading(layout, True, None, None).blocks(0, threads=1)))

    assert count_blocks(60) <= 2 * count_blocks(4)


def test_short_lists_of_items_are_padded_like_tensorflow_does(tmp_path):
    tensors = [
        tensor(DT_INT32, [4], int_val=[1, -2]),
        tensor(DT_FLOAT, [2]),
        tensor(DT_STRING, [2], string_val=[b"a"]),
    ]
    make_folder(tmp_path, [b"".join(map(frame, tensors))], [DT_INT32, DT_FLOAT, DT_STRING])
    expected = np.int32([1, -2, -2, -2]), np.float32([0, 0]), np.array([b"a", b"a"], object)
    assert_same(snapshot.open(tmp_path)[0], expected)


def test_a_nan_in_a_list_of_floats_keeps_its_bits(tmp_path):
    signalling = struct.pack("<I", 0x7F800001)
    make_folder(tmp_path, [frame(tensor(DT_FLOAT, [2]) + b"\x2a\x04" + signalling)], [DT_FLOAT])
    assert snapshot.open(tmp_path)[0][0].tobytes() == signalling * 2


def test_a_nested_dataset_fails_only_when_selected(tmp_path):
    members = {"id": SCALAR, "window": {"type_spec_value": {"type_spec_class": 5}}}
    spec = {"dict_value": {"fields": members}}
    make_folder(tmp_path, [integers(5) + frame(tensor(DT_VARIANT))], [DT_INT64, DT_VARIANT], spec)
    snap = snapshot.open(tmp_path)
    with pytest.raises(errors.UnsupportedError, match="field 'window' is a nested dataset"):
        snap[0]
    assert list(snap.select("id")) == [{"id": 5}]
    report = snapshot.validate(tmp_path)
    assert report.ok and "field 'window'" in report.problems[0].message


def test_a_schema_names_and_shapes_flat_components(case):
    path = case("assembled_no_spec")
    flat = list(snapshot.open(path))
    width = len(flat[0][1])
    schema = Schema({"row": Field("int64"), "x": Field("float32", (width,)), "s": Field("bytes")})
    snap = snapshot.open(path, schema=schema)
    assert snap.schema == schema
    assert_same(list(snap), [dict(zip(schema, record, strict=True)) for record in flat])
    assert snap[:]["x"].shape == (len(flat), width)


def test_a_schema_may_list_a_dict_in_another_order_than_tensorflow_stores(case):
    path = case("legacy_snappy_composite")
    schema = {
        "text": Field("bytes", (2,)),
        "id": Field("int64"),
        "sp": Field("float64", (None,), sparse=True),
        "rag": Field("int32", (None, None), ragged_rank=1),
    }
    expected = dict(zip(sorted(schema), snapshot.open(path)[1], strict=True))
    assert_same(snapshot.open(path, schema=schema)[1], expected)


def test_a_schema_that_fits_in_two_orders_warns(tmp_path):
    make_folder(tmp_path, [integers(1, 2)], [DT_INT64] * 2)
    with pytest.warns(UserWarning, match="order written") as caught:
        snap = snapshot.open(tmp_path, schema={"y": Field("int64"), "x": Field("int64")})
    assert snap[0] == {"y": 1, "x": 2} and caught[0].filename == __file__


@pytest.mark.parametrize(
    ("name", "schema", "message"),
    [
        ("assembled_no_spec", (Field("int64"),), "1 fields, but a record has 3"),
        ("assembled_no_spec", (Field("int32"),) * 3, "field 0: expected int32, got int64"),
        ("assembled_no_spec", (Field("int64"), Field("float32", (9,)), Field("bytes")), "shape"),
        ("assembled_no_spec", (Field("int64"), Field("float32", None), Field("text")), "UTF-8"),
        ("save_scalar", Field("int64", (2,)), r"expected int64\[2\], got int64"),
        ("save_none", {"id": Field("int64")}, "no such field"),
    ],
)
def test_a_schema_that_does_not_fit_is_refused(case, name, schema, message):
    with pytest.raises(errors.SchemaError, match=message):
        list(snapshot.open(case(name), schema=schema))


def make_cached(path, shards):
    """A folder like that of `Dataset.snapshot`, whose shards have these first components."""
    files = {s: integers(*(n for p in held for n in (p, -p))) for s, held in shards.items()}
    return make_folder(path, files, [DT_INT64] * 2, graph_hash="1", num_elements=0)


def test_positions_are_dropped_with_a_warning_unless_settled(tmp_path):
    make_cached(tmp_path, {0: [0, 2], 1: [1]})
    with pytest.warns(UserWarning, match="drop_position=") as caught:
        assert list(snapshot.open(tmp_path)) == [(0,), (-1,), (-2,)]
    assert caught[0].filename == __file__
    assert list(snapshot.open(tmp_path, drop_position=True)) == [(0,), (-1,), (-2,)]
    assert list(snapshot.open(tmp_path, drop_position=False)) == [(0, 0), (1, -1), (2, -2)]
    assert list(snapshot.open(tmp_path, schema=Field("int64"))) == [0, -1, -2]


def test_a_first_component_that_is_no_position_stays(tmp_path):
    make_cached(tmp_path, {0: [0, 1], 1: [5]})
    assert list(snapshot.open(tmp_path)) == [(0, 0), (5, -5), (1, -1)]


@pytest.mark.parametrize(
    ("held", "message"),
    [
        ({0: [0, 3], 2: [2, 5]}, "00000001.shard: the shard is missing"),
        ({0: [0, 2, 4]}, "00000001.shard: the shard is missing"),
        ({0: [0, 2, 4], 1: [1]}, "ends too soon: no record has position 3"),
        ({0: [*range(2000), 2001]}, "position 2000, got 2001"),
    ],
)
def test_positions_show_lost_records(tmp_path, held, message):
    make_cached(tmp_path, held)
    with pytest.raises(errors.CorruptError, match=message):
        list(snapshot.open(tmp_path, drop_position=True))
    with pytest.raises(errors.CorruptError, match=message):
        snapshot.validate(tmp_path).raise_if_invalid()
    assert len(snapshot.open(tmp_path, drop_position=False)) == sum(map(len, held.values()))


def test_a_first_component_that_only_starts_like_positions_is_not_lost(tmp_path):
    ids = [*range(2000), 7777, 3]
    path = make_cached(tmp_path / "cache", {0: ids})
    report = snapshot.validate(path)
    assert report.num_records == len(ids) and len(report.problems) == 1
    recovery = snapshot.recover(path, tmp_path / "out")
    assert "field 0 is kept" in recovery.problems[0].message
    assert list(snapshot.open(tmp_path / "out")) == [(n, -n) for n in ids]


def test_a_top_folder_opens_its_one_finished_fingerprint(case):
    top = case("legacy_none")
    expected = list(snapshot.open(top))
    shutil.copytree(case("snapshot_unfinalized"), top, dirs_exist_ok=True)
    assert_same(list(snapshot.open(top)), expected)
    (finished,) = case("snapshot_none").iterdir()
    shutil.move(finished, top)
    with pytest.raises(snapshot.SnapshotError, match=f"2 finished snapshots.*{finished.name}"):
        snapshot.open(top)


def test_a_folder_of_saves_is_not_a_snapshot(tmp_path):
    make_folder(tmp_path / "0", [integers(1)], spec=SCALAR)
    with pytest.raises(errors.NotFoundError):
        snapshot.open(tmp_path)


def test_an_unfinalized_folder_gives_its_whole_records(tmp_path):
    make_folder(tmp_path, [integers(1, 2, 3)[:-5]], spec=SCALAR, finalized=False)
    assert list(snapshot.open(tmp_path, allow_unfinalized=True)) == [1, 2]


@pytest.mark.parametrize(
    "options", [{"cycle_length": 0}, {"cycle_length": True}, {"drop_position": "yes"}]
)
def test_bad_options_are_named(case, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        snapshot.open(case("save_scalar"), **options)
